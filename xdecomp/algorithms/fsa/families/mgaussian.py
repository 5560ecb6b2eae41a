"""Least squares of several responses, which share their features."""

from __future__ import annotations

from .base import Family
from .gaussian import Gaussian
from .target import Target, check_varies


class SeveralGaussian(Gaussian):
    on_several_columns = None

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        y, offset = target.responses(), target.offset(per_response=True)
        check_varies(target, y, offset)
        return cls._with(target, y, offset)

"""Least squares of several responses, which share their features."""

from __future__ import annotations

from .base import Family, Target, check_varies
from .gaussian import Gaussian


class SeveralGaussian(Gaussian):
    on_several_columns = None

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        y, offset = target.responses(), target.offset(per_response=True)
        check_varies(target, y, offset)
        return cls._with(target, y, offset)

"""Least squares."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ....matrix import Array
from .base import Family, Terms, cluster_factor
from .target import Target, check_varies


class Gaussian(Family):
    """Half the squared residual, summed over the responses."""

    is_quadratic = True
    on_several_columns: ClassVar[str | None] = " For several responses use family='mgaussian'."

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        y, offset = target.numbers(), target.offset()
        check_varies(target, y, offset)
        return cls._with(target, y, offset)

    def row_terms(self, link: Array) -> Terms:
        residuals = link - self.y
        losses = residuals * residuals / 2
        return losses.sum(axis=-2) if self.responses else losses, residuals, np.ones(len(self.weights))

    def intercept_guess(self) -> Any:
        return (self.y - self.link(np.zeros(1))) @ self.weights

    def centred(self) -> tuple[Family, Array]:
        # Squares of targets far from 0 would lose the residual's digits.
        level = np.asarray(self.intercept_guess())
        return replace(self, y=self.y - self.link(level[..., None]), offset=None), level

    @property
    def annealing_ridge(self) -> float:
        return 0.1

    @property
    def least_dispersion(self) -> float:
        return 0.0

    def sandwich_factor(self, n_units: int, n_fitted: int) -> float:
        return cluster_factor(n_units, self.n_rows, n_fitted / math.prod(self.responses))

    @property
    def measures(self) -> tuple[str, ...]:
        return "mse", "deviance", "mae"

    def scores(self, measure: str, etas: Array) -> Array:
        return super().scores("deviance" if measure == "mse" else measure, etas)

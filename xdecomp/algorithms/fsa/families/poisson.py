"""Counts and rates."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....matrix import Array, effective_rows
from ....runtime.caching import cached_property
from .base import Family, Terms
from .gaussian import Gaussian
from .target import Target, not_negative

# exp() of this times any count, summed over any number of rows, is still finite.
LARGEST_EXPONENT = 300.0


class Poisson(Family):
    """Half the unit deviance, y·log(y / μ) − y + μ, with μ = exp(link)."""

    ratio = "rate_ratio"

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        y = not_negative(target, "counts")
        if not (target.is_new or y.any()):
            raise ValueError("y is zero throughout, so a model of counts has nothing to fit.")
        return cls._with(target, y, target.offset(of_log=True))

    @cached_property
    def _log_y(self) -> Array:
        return np.log(np.where(self.y > 0, self.y, 1))

    def row_terms(self, link: Array) -> Terms:
        # In this form nothing cancels near a fit, however large the counts.
        excess = np.minimum(link - self._log_y, LARGEST_EXPONENT)
        means = np.exp(excess + self._log_y)
        return np.where(self.y > 0, self.y * (np.expm1(excess) - excess), means), means - self.y, means

    def _means(self, intercept: float) -> Array:
        return np.exp(np.minimum(self.link(self.constant(intercept)), 2 * LARGEST_EXPONENT))

    def intercept_guess(self) -> Any:
        return np.log(self.y @ self.weights / (self._means(0) @ self.weights))

    @staticmethod
    def response(link: Any, own: Any = None) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(link)

    @property
    def outcomes(self) -> dict[str, Array]:
        return {"count above 0": self.y > 0}

    @cached_property
    def step_curvature(self) -> Array:
        """The fitted means travel from the constant model's toward the counts."""
        return (self._means(self.intercept_guess()) + self.y) / 2 * self.weights

    @cached_property
    def _are_counts(self) -> bool:
        return bool((self.y % 1 == 0).all())

    @property
    def unit(self) -> float:
        return 1.0 if self._are_counts else float(self.y @ self.weights)

    @property
    def annealing_ridge(self) -> float:
        return float(self.step_curvature.sum())

    def second_start(self) -> Family | None:
        """Least squares on log(1 + rate), if a few rows hold most of the counts and would steer every step."""
        if effective_rows(self.y * self.weights) > self.count / 8:
            return None
        rates = self.y / self._means(0)
        logs = np.log1p(rates / rates[(rates > 0) & (self.weights > 0)].min())
        return Gaussian(logs - logs @ self.weights, self.weights, None, self.count)

    @property
    def least_dispersion(self) -> float | None:
        """Counts vary at least as much as Poisson's law says. Rates have no scale of their own."""
        return float(self._are_counts)

    def noise_variance(self, eta: Array, dispersion: float) -> Array:
        """The negative binomial's: what Poisson's law leaves unexplained grows with the squared mean."""
        means, least = super().noise_variance(eta, dispersion), float(self._are_counts)
        return means * (least + max(dispersion - least, 0) * means / (means @ self.weights))

"""Cox's partial likelihood, with Breslow's rule for ties."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...linalg.selection import largest
from ...matrix import Array
from ...runtime.caching import cached_property
from .losses import Loss, Poisson, Product
from .risk_sets import RiskSets, Shares

# The mean of a risk set drifts smoothly with time, so a few periods capture nearly all of that drift.
_PERIODS = 8


@dataclass(eq=False)
class Cox(Loss):
    """−Σ w·log P[e, e] over the events e, where P[e, i] is row i's share of the risk in e's risk set.

    `y` has four rows: the times, the 0/1 status, the entry times (−∞ for none) and the strata's codes.
    """

    # One Newton step asks several times about the same predictor.
    _latest: tuple[Any, ...] = field(default=(None,), init=False)

    by_row = False

    @property
    def responses(self) -> tuple[int, ...]:
        return ()

    @property
    def annealing_ridge(self) -> float:
        return 2.0

    @cached_property
    def risk_sets(self) -> RiskSets:
        stop, status, start, strata = self.y
        return RiskSets(stop, status, start, strata, self.weights > 0)

    @cached_property
    def _log_weights(self) -> Array:
        return self.shifted(np.log(np.where(self.weights > 0, self.weights, 1)))

    def _at(self, eta: Array) -> tuple[Shares, Array, Array]:
        """The shares, the events' weights, and each row's expected events."""
        if (latest := self._latest)[0] is not eta:
            shares = Shares(self.risk_sets, eta + self._log_weights)
            # An event that holds all the risk of its set has no derivatives, only rounding as large as its values.
            weights = self.weights[self.risk_sets.events] * (shares.surprise > 1e-13)
            latest = self._latest = eta, shares, weights, shares.spread(weights)
        return latest[1:]

    def value(self, eta: Array) -> float:
        shares, weights, _ = self._at(eta)
        return float(shares.surprise @ weights)

    def slope(self, eta: Array) -> Array:
        _, weights, expected = self._at(eta)
        return expected - np.bincount(self.risk_sets.events, weights, len(eta))

    def curvature(self, eta: Array) -> Array:
        """The expected events. The second derivative is their diagonal matrix less Pᵀ·diag(w)·P."""
        return self._at(eta)[2]

    def hessian_product(self, eta: Array) -> Product:
        shares, weights, expected = self._at(eta)
        return lambda change: expected * change - shares.spread(weights * shares.means(change))

    def hessian(self, eta: Array, columns: Array) -> Array:
        """The exact one, for a design of shape (columns, rows)."""
        shares, weights, expected = self._at(eta)
        centred = columns - (columns @ expected / (expected.sum() or 1))[:, None]
        means = shares.means(centred) * np.sqrt(weights)
        centred *= np.sqrt(expected)
        return centred @ centred.T - means @ means.T

    def coupling(self, eta: Array) -> Array:
        """A few rows C with Cᵀ·C close to Pᵀ·diag(w)·P: the events pooled by period, less any that stand out."""
        shares, weights, _ = self._at(eta)
        periods = np.arange(len(weights)) * _PERIODS // len(weights)
        dominant = largest(np.where(weights > 0, -shares.surprise, -np.inf), _PERIODS) & (shares.surprise < 1)
        periods[dominant] = _PERIODS + np.arange(np.count_nonzero(dominant))
        pooled = (periods == np.arange(periods.max() + 1)[:, None]) * weights
        return shares.spread(pooled / np.sqrt(pooled.sum(axis=1, keepdims=True) + 1e-300))

    def with_baseline_of(self, eta: Array) -> Poisson:
        """The full likelihood with the baseline hazard held at its best for `eta`. It is a sum over rows."""
        hazards = np.log(np.maximum(self.curvature(eta), 1e-300)) - eta - self._log_weights
        return Poisson(self.y[1], self.weights, self.shifted(hazards), self.count)

    def log_hazards(self, eta: Array) -> Array:
        """The log of the step in Breslow's cumulative baseline hazard at each event."""
        return -self._at(eta)[0].surprise - self.shifted(eta)[self.risk_sets.events]

    @cached_property
    def step_curvature(self) -> Array:
        return (self.curvature(self.constant(0)) + self.y[1] * self.weights) / 2

    def intercept_guess(self) -> Any:
        return 0.0

    def deviance(self, eta: Array, total_weight: float) -> float:
        """Minus twice the log partial likelihood, whose risk sets hold the weights as they were given."""
        weights = self.weights[self.risk_sets.events]
        return 2 * total_weight * (self.value(eta) + float(np.log(total_weight * weights) @ weights))

    def separates(self, eta: Array) -> bool:
        return self.value(eta) < 1e-6 * self.null_value

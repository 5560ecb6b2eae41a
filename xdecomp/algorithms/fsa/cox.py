"""Cox's partial likelihood, with Breslow's rule for ties."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ...matrix import Array
from .losses import Loss, Product

_TINY = 1e-150


class Cox(Loss):
    """`y` has two rows: the times, and the 0/1 status.

    With the rows in order of falling time, each event's risk set is a prefix, so every sum over risk sets
    is one cumulative sum.
    """

    by_row = False
    annealing_ridge = 2.0

    def __init__(self, y: Array, weights: Array, offset: Array | None = None) -> None:
        super().__init__(y, weights, offset)
        time, status = y
        self._observed = status * weights
        self._order = np.argsort(-time, kind="stable")
        self._events = self._order[self._observed[self._order] > 0]
        self._event_weights = weights[self._events]
        # The last row of each event's risk set; and for each row, how many events it is at risk for.
        self._last_at_risk = np.searchsorted(-time[self._order], -time[self._events], side="right") - 1
        self._exposures = len(self._events) - np.searchsorted(-time[self._events], -time, side="left")
        self._latest: tuple[Array | None, Any] = None, None
        with np.errstate(divide="ignore"):
            self._log_weights = np.log(weights) if offset is None else np.log(weights) + offset

    @property
    def responses(self) -> tuple[int, ...]:
        return ()

    def _over_risk_sets(self, values: Array) -> Array:
        return values.take(self._order, axis=-1).cumsum(axis=-1).take(self._last_at_risk, axis=-1)

    def _over_exposures(self, values: Array) -> Array:
        running = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        values[..., ::-1].cumsum(axis=-1, out=running[..., 1:])
        return running.take(self._exposures, axis=-1)

    def _risks(self, eta: Array) -> tuple[Array, Array, Array]:
        """Each row's weighted risk, its log, and the total of each event's risk set, on a common scale."""
        # One Newton step asks four times about the same predictor.
        known, risks = self._latest
        if known is not eta:
            log_risk = eta + self._log_weights
            log_risk -= log_risk.max()
            risk = np.exp(log_risk)
            risks = risk, log_risk, self._over_risk_sets(risk) + _TINY
            self._latest = eta, risks
        return risks

    def value(self, eta: Array) -> float:
        _, log_risk, totals = self._risks(eta)
        return float((np.log(totals) - log_risk[self._events]) @ self._event_weights)

    def curvature(self, eta: Array) -> Array:
        """Each row's expected events, which bound the second derivative from above."""
        risk, _, totals = self._risks(eta)
        return risk * self._over_exposures(self._event_weights / totals)

    def slope(self, eta: Array) -> Array:
        return self.curvature(eta) - self._observed

    @cached_property
    def step_curvature(self) -> Array:
        return (self.curvature(np.zeros(len(self.weights))) + self._observed) / 2

    def hessian_product(self, eta: Array) -> Product:
        risk, _, totals = self._risks(eta)
        hazard = self._event_weights / totals
        expected, factor = risk * self._over_exposures(hazard), hazard / totals

        def product(change: Array) -> Array:
            return expected * change - risk * self._over_exposures(
                factor * self._over_risk_sets(risk * change)
            )

        return product

    def intercept_guess(self) -> Any:
        return 0.0

    def deviance(self, eta: Array, total_weight: float) -> float:
        """Minus twice the log partial likelihood, whose risk sets hold the weights as they were given."""
        constant = np.log(total_weight * self._event_weights) @ self._event_weights
        return 2 * total_weight * (self.value(eta) + float(constant))

    def classes_apart(self, eta: Array) -> bool:
        """Whether each event has the one highest predictor of its risk set."""
        ranked = np.where(self.weights > 0, eta, -np.inf)[self._order]
        highest = np.maximum.accumulate(ranked)[self._last_at_risk]
        own = eta[self._events]
        return bool((own == highest).all() and (np.diff(own) > 0).all() and len(own) > 1)

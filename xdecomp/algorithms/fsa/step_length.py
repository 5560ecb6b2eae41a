"""The length η of a gradient step: 1/L, where L is the largest eigenvalue of the loss's curvature bound."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...linalg.selection import first_best
from ...matrix import Array
from .losses import Loss
from .settings import Settings


class StepLength:
    """L comes from power iteration, which goes on from its last vector as the design shrinks."""

    def __init__(self, settings: Settings, loss: Loss) -> None:
        self.settings, self.loss, self.eta, self.backoffs = settings, loss, math.nan, 0
        self.vector: Array | None = None
        #: L is estimated again once the design is this narrow.
        self.due = math.inf

    def estimate(
        self, times: Callable[[Array], Array], start: Array, units: Array, ridge: Array, rounds: int
    ) -> None:
        """`times` multiplies by the curvature, and a coefficient is stepped as ``coef / units``, or not at 0."""
        settings = self.settings
        vector = units * _largest_row(start) if self.vector is None else self.vector * (units > 0)
        if not 0 < (norm := float(np.linalg.norm(vector))) < math.inf:
            vector, norm = 1.0 * (units > 0), math.sqrt(np.count_nonzero(units))
        # Heavy-ball steps are stable up to 2(1 + mom) / L, so a rough L will do. Nesterov's need a close one.
        for _ in range(8 if settings.nesterov or settings.mom < 0.5 else rounds):
            vector = vector * (units / (norm or 1))
            vector = (times(vector) + ridge * vector) * units
            norm = float(np.linalg.norm(vector))
        squares, curvature = units * units, self.loss.step_curvature.sum()
        bound = max(norm, squares.max() * curvature, (squares * ridge).max())
        if 0 < settings.minibatch < self.loss.n_rows:
            # A batch's own curvature scatters about the mean, and momentum adds that noise up.
            noise = 1 / settings.minibatch - 1 / self.loss.n_rows
            bound += curvature * squares.sum() * noise * 2 / (1 - settings.mom)
        self.eta, self.vector = self._allowed(1 / bound), vector

    def _allowed(self, natural: float) -> float:
        settings = self.settings
        if settings.eta is None or self.backoffs:
            return min(natural, settings.eta or natural) / 2**self.backoffs
        # Half of the stable limit, because L is estimated from below.
        limit = natural if settings.nesterov else (1 + settings.mom) * natural
        return min(settings.eta, limit) if settings.cap else settings.eta

    def back_off(self, gradient: Array) -> None:
        """Halve the steps. What blew up lies along a direction that the last estimate missed."""
        self.backoffs += 1
        self.vector, self.due = _largest_row(np.nan_to_num(gradient)), math.inf


def _largest_row(values: Array) -> Array:
    return values if values.ndim == 1 else values[first_best(np.abs(values).sum(axis=1))]

"""Swapping features of a finished support for better ones outside it.

The quadratic model of the loss prices every swap at once, with the other coefficients re-fitted. The
best are tried, and kept only if the exact solve confirms the gain.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ...matrix import Array
from .anneal import Model
from .objective import LocalModel, Objective
from .ranking import coarse, highest, magnitudes
from .solve import ROUGH, solve

_SCANS = 3
_ROUNDS = 8
_SMALLEST_POOL = 32
# Pricing every swap takes arrays of (rows + features) × k. Past this, candidates go by their gradient.
_PRICING_CELLS = 2**22
_JITTER = 1e-9
# In log-likelihood. A smaller gain is not worth a solve.
_LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Fit:
    """A model at its optimum, and the value there."""

    model: Model
    value: float


@dataclass(frozen=True)
class Search:
    """`ridge` and `protected` run over the whole design, of which `candidates` holds `coordinates`.

    `chance_gain` is the log-likelihood that the best of many useless features would bring. `null_value`
    is the constant model's loss.
    """

    candidates: Objective
    coordinates: Array
    ridge: Array
    protected: Array
    chance_gain: float
    null_value: float

    def fit(self, objective: Objective, support: Array, start: Array) -> Fit:
        objective = objective.with_loss(self.candidates.loss).condensed()
        solution = solve(objective, self.ridge[support], start, ROUGH)
        return Fit(Model(objective, support, solution.coef), solution.value)

    def improve(self, fit: Fit) -> Fit:
        """Scan all the candidates, then swap within a pool of the promising ones, until nothing changes."""
        width, size, loss = self.candidates.width, len(fit.model.support), self.candidates.loss
        pool_size = max(size, _SMALLEST_POOL)
        if width == size or size >= loss.count or self.protected[fit.model.support].all():
            return fit
        if width <= size + 2 * pool_size:
            return self._swap(fit)
        priced = (len(loss.weights) + width) * size <= _PRICING_CELLS
        for _ in range(_SCANS if priced else 1):
            if priced:
                merit = -self._prices(fit)[0].min(axis=0)
                if merit.max() <= 0:
                    break
            else:
                merit = self._pull(fit)
            inside = self._inside(fit)
            merit[inside] = -np.inf
            pool = np.union1d(inside, highest(merit, pool_size))
            narrowed = replace(
                self, candidates=self.candidates.take(pool).condensed(), coordinates=self.coordinates[pool]
            )
            before, fit = fit, narrowed._swap(fit)
            if fit is before:
                break
        return fit

    def _inside(self, fit: Fit) -> Array:
        return self.coordinates.searchsorted(fit.model.support)

    def _pull(self, fit: Fit) -> Array:
        loss, model = self.candidates.loss, fit.model
        return (
            magnitudes(
                self.candidates.design.correlate(loss.slope(model.objective.design.predict(model.coef)))
            )
            ** 2
        )

    def _prices(self, fit: Fit) -> tuple[Array, Array]:
        """For each swap, the forecast change in the objective plus its hurdle; and the hurdle."""
        model, inside, loss = fit.model, self._inside(fit), self.candidates.loss
        local = self.candidates.local_model(inside, model.objective, model.coef)
        prices = swap_changes(local, inside, model.coef, self.ridge[self.coordinates])
        # Among many unrelated features one fits by luck. A close substitute has few rivals, and needs less.
        variances = local.diagonal + 1e-300
        unrelated = np.maximum(1 - local.cross**2 / variances / variances[inside, None] / 0.5, 0)
        unit = loss.dispersion(fit.value, len(inside)) / loss.count
        hurdles = unrelated * (self.chance_gain * unit) + (_LEAST_GAIN * unit + 1e-11 * self.null_value)
        prices += hurdles
        prices[self.protected[model.support]] = prices[:, inside] = np.inf
        return prices, hurdles

    def _swap(self, fit: Fit) -> Fit:
        for _ in range(_ROUNDS):
            prices, hurdles = self._prices(fit)
            leaving, entering = _disjoint_pairs(coarse(prices))
            count = len(leaving)
            # The forecasts hold for one swap at a time, so a batch that fails is halved.
            while count:
                trial = self._swapped(fit, leaving[:count], entering[:count])
                if trial.value < fit.value - hurdles[leaving[:count], entering[:count]].sum():
                    break
                count //= 2
            if not count:
                break
            fit = trial
        return fit

    def _swapped(self, fit: Fit, leaving: list[int], entering: list[int]) -> Fit:
        inside, start = self._inside(fit), fit.model.coef.copy()
        inside[leaving], start[..., leaving] = entering, 0
        order = inside.argsort()
        inside = inside[order]
        return self.fit(self.candidates.take(inside), self.coordinates[inside], start[..., order])


def swap_changes(local: LocalModel, inside: Array, coef: Array, ridge: Array) -> Array:
    """The quadratic model's change when coordinate `inside[i]` leaves and j enters, at [i, j].

    With C the support's inverse Hessian, B = C·cross, and d what the support leaves of each diagonal entry,
    it is (d_j·|β_i|² + 2·B_ij·β_i·g_j − C_ii·|g_j|²) / 2(C_ii·d_j + B_ij²).
    """
    diagonal = local.diagonal + ridge
    jitter = _JITTER * local.diagonal.max() + 1e-300
    hessian = local.cross[:, inside]
    hessian.flat[:: len(inside) + 1] += ridge[inside] + jitter
    factor, failed = dpotrf(hessian)
    if failed:
        return np.full(local.cross.shape, np.inf)
    root = dtrtri(factor)[0]
    inverse = root @ root.T
    regression, freedom = inverse @ local.cross, inverse.diagonal()[:, None]
    unexplained = np.maximum(diagonal - np.einsum("ij,ij->j", regression, local.cross), jitter)
    coef, gradient = coef.reshape(-1, len(inside)), local.gradient.reshape(-1, len(diagonal))
    changes = (coef.T @ gradient) * regression
    halves = np.column_stack([(coef * coef).sum(axis=0), -freedom]) / 2
    changes += halves @ np.array([unexplained, (gradient * gradient).sum(axis=0)])
    return changes / (freedom * unexplained + regression * regression)


def _disjoint_pairs(prices: Array) -> tuple[list[int], list[int]]:
    """The swaps with a negative price, best first, no two of which share a feature."""
    leaving: list[int] = []
    entering: list[int] = []
    while prices.flat[best := int(prices.argmin())] < 0:
        row, column = divmod(best, prices.shape[1])
        leaving.append(row)
        entering.append(column)
        prices[row] = prices[:, column] = np.inf
    return leaving, entering


def chance_gain(n_rows: int, n_features: int, n_responses: int) -> float:
    """About the most that one of so many useless features gains, fading out once the rows outnumber them."""
    return (math.log(n_features) + n_responses - 1) * n_features / (n_features + n_rows)

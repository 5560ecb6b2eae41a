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
from .ranking import highest, magnitudes
from .solve import ROUGH, solve

_SCANS = 3
_ROUNDS = 8
_SMALLEST_POOL = 32
# Pricing every swap takes rows × features × k operations, and arrays of features × k. Past about these,
# the candidates are first cut down by their gradient.
_PRICING_WORK, _PRICING_CELLS = 2**27, 2**19
_JITTER, _TIE = 1e-9, 1e-4
# The squared correlation from which one feature is a close substitute for another.
_SUBSTITUTE = 0.5
# A smaller gain, in log-likelihood or as a share of the loss, is not worth a solve.
_LEAST_GAIN, _LEAST_SHARE = 0.01, 1e-4


@dataclass(frozen=True)
class Fit:
    """A model at its optimum, and the value there."""

    model: Model
    value: float


@dataclass(frozen=True)
class Chance:
    """Among p useless features the best adds about log p to the log-likelihood, by luck. Swaps must beat that.

    `worth` is what a newcomer must be worth to the model, so that noise is not traded for noise. `gain` is
    what it must gain over an unrelated feature; a close substitute has few rivals, and needs none of it.
    Both fade out where there are few features to search.
    """

    worth: float
    gain: float

    @classmethod
    def of(cls, n_rows: float, n_features: int, n_responses: int) -> Chance:
        luck = math.log(n_features) + n_responses - 1
        return cls(luck * n_features**2 / (n_features**2 + 100**2), luck * n_features / (n_features + n_rows))


@dataclass(frozen=True)
class Search:
    """`ridge` and `protected` run over the whole design, of which `candidates` holds `coordinates`.

    `null_value` is the constant model's loss.
    """

    candidates: Objective
    coordinates: Array
    ridge: Array
    protected: Array
    chance: Chance
    null_value: float

    def fit(self, objective: Objective, support: Array, start: Array) -> Fit:
        objective = objective.with_loss(self.candidates.loss).condensed()
        solution = solve(objective, self.ridge[support], start, ROUGH)
        return Fit(Model(objective, support, solution.coef), solution.value)

    def improve(self, fit: Fit) -> Fit:
        """Scan the candidates, then swap within a pool of the promising ones, until nothing changes."""
        width, size, loss = self.candidates.width, len(fit.model.support), self.candidates.loss
        pool_size = max(size, _SMALLEST_POOL)
        if width == size or size >= loss.count or self.protected[fit.model.support].all():
            return fit
        if width <= size + 2 * pool_size:
            return self._swap(fit)
        affordable = max(min(_PRICING_WORK // len(loss.weights), _PRICING_CELLS) // size, pool_size)
        if width > size + 2 * affordable:
            gradient = self.candidates.gradient_at(self._inside(fit), fit.model.objective, fit.model.coef)
            return self._narrowed(fit, magnitudes(gradient), affordable).improve(fit)
        for _ in range(_SCANS):
            merit = -self._prices(fit, None)[0].min(axis=0)
            if merit.max() <= 0:
                break
            before, fit = fit, self._narrowed(fit, merit, pool_size)._swap(fit)
            if fit is before:
                break
        return fit

    def _inside(self, fit: Fit) -> Array:
        return self.coordinates.searchsorted(fit.model.support)

    def _narrowed(self, fit: Fit, merit: Array, count: int) -> Search:
        inside = self._inside(fit)
        merit[inside] = -np.inf
        kept = np.union1d(inside, highest(merit, count))
        return replace(self, candidates=self.candidates.take(kept), coordinates=self.coordinates[kept])

    def _prices(self, fit: Fit, gram: Array | None) -> tuple[Array, Array]:
        """For each swap, the forecast change in the objective plus its hurdle; and the hurdle.

        `gram` tells how alike the candidates are. In a scan the Hessian stands in for it.
        """
        model, inside, loss = fit.model, self._inside(fit), self.candidates.loss
        local = self.candidates.local_model(inside, model.objective, model.coef)
        prices, worth = swap_changes(local, inside, self.ridge[self.coordinates])
        cross, squares = (local.cross, local.diagonal) if gram is None else (gram[inside], gram.diagonal())
        unit, squares = loss.dispersion(fit.value, len(inside)) / loss.count, squares + 1e-300
        least = max(_LEAST_GAIN * unit, _LEAST_SHARE * fit.value, 1e-11 * self.null_value)
        # A newcomer is worth what the leaver was, plus the gain.
        floor = np.maximum(self.chance.worth * unit - worth, least)[:, None]
        hurdles = cross * cross
        hurdles *= -1 / (_SUBSTITUTE * squares)
        hurdles /= squares[inside, None]
        hurdles += 1
        hurdles *= self.chance.gain * unit
        np.maximum(hurdles, floor, out=hurdles)
        prices += hurdles
        prices[self.protected[model.support]] = prices[:, inside] = np.inf
        return prices, hurdles

    def _swap(self, fit: Fit) -> Fit:
        pool = replace(self, candidates=self.candidates.condensed())
        gram = pool.candidates.column_gram()
        for _ in range(_ROUNDS):
            prices, hurdles = pool._prices(fit, gram)
            leaving, entering = _disjoint_pairs(prices)
            count = len(leaving)
            # The forecasts hold for one swap at a time, so a batch that fails is halved.
            while count:
                trial = pool._swapped(fit, leaving[:count], entering[:count])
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


def swap_changes(local: LocalModel, inside: Array, ridge: Array) -> tuple[Array, Array]:
    """The quadratic model's change when `inside[i]` leaves and j enters, at [i, j]; and when it only leaves.

    With C the support's inverse Hessian, B = C·cross, and d what the support leaves of each diagonal entry,
    it is (d_j·|β_i|² + 2·B_ij·β_i·g_j − C_ii·|g_j|²) / 2(C_ii·d_j + B_ij²).
    """
    diagonal = local.diagonal + ridge
    jitter = _JITTER * local.diagonal.max() + 1e-300
    hessian = local.cross[:, inside]
    hessian.flat[:: len(inside) + 1] += ridge[inside] + jitter
    factor, failed = dpotrf(hessian)
    if failed:
        return np.full(local.cross.shape, np.inf), np.zeros(len(inside))
    root = dtrtri(factor)[0]
    inverse = root @ root.T
    regression, freedom = inverse @ local.cross, inverse.diagonal()[:, None]
    unexplained = np.maximum(diagonal - np.einsum("ij,ij->j", regression, local.cross), jitter)
    coef, gradient = local.coef.reshape(-1, len(inside)), local.gradient.reshape(-1, len(diagonal))
    changes = (coef.T @ gradient) * regression
    halves = np.column_stack([(coef * coef).sum(axis=0), -freedom]) / 2
    changes += halves @ np.array([unexplained, (gradient * gradient).sum(axis=0)])
    regression *= regression
    regression += freedom * unexplained
    changes /= regression
    return changes, halves[:, 0] / freedom[:, 0]


def _disjoint_pairs(prices: Array) -> tuple[list[int], list[int]]:
    """The swaps with a negative price, best first, no two of which share a feature."""
    leaving: list[int] = []
    entering: list[int] = []
    while (best := prices.min()) < 0:
        # Duplicates differ in price by rounding alone. The later one leaves, and the earlier one enters.
        rows, columns = np.nonzero(prices <= best * (1 - _TIE))
        row = int(rows[-1])
        column = int(columns[rows.searchsorted(row)])
        leaving.append(row)
        entering.append(column)
        prices[row] = prices[:, column] = np.inf
    return leaving, entering

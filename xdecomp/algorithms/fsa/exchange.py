"""Our addition to the paper: swapping features of an annealed support for better ones outside it.

The quadratic model of the loss prices every swap at once. The best are tried, and kept if a solve confirms them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...matrix import Array
from .design import gram_width
from .losses import Binomial, Gaussian
from .model import Model
from .objective import Quadratic, shared_curvature
from .solve import Solution, solve
from .swap_prices import Expansion, feature_swaps, group_swaps

# Searches of all the candidates, and rounds of swaps among those that one shortlists. More change little.
_SCANS, _ROUNDS, _SMALLEST_SHORTLIST = 4, 8, 32
# Pricing takes rows × candidates × k operations, and arrays of candidates × k. Past about these, the candidates
# are first cut down by their gradient.
_PRICING_WORK, _PRICING_CELLS = 2**27, 2**19
# Supports are compared under a normal prior of this precision, which keeps separating coefficients finite.
_COMPARING_PRECISION = 0.1
# The squared correlation from which one feature is a close substitute for another.
_SUBSTITUTE = 0.5


@dataclass(frozen=True)
class Exchange:
    """`n_features` counts all the features, or groups, that the fit chose from."""

    s: float
    n_features: int

    def run(self, candidates: Model, annealed: Model, allows_flips: bool = True) -> Model:
        """A support of the same size among the candidates, at about its optimum."""
        loss = candidates.loss.smooth()
        fit = self._improve(candidates.with_loss(loss), self.solve(annealed.with_loss(loss).local()))
        if allows_flips and isinstance(loss, Binomial):
            robust = loss.allowing_flips(fit.model.objective.predict(fit.model.coef))
            if robust is not None:
                fit = self._improve(
                    candidates.with_loss(robust), self.solve(fit.model.with_loss(robust).local())
                )
        return fit.model

    def solve(self, model: Model) -> Solution:
        return solve(model, self._ridge(model), rough=True)

    def _ridge(self, model: Model) -> Array:
        loss = model.loss
        return model.ridge(self.s, 0 if isinstance(loss, Gaussian) else _COMPARING_PRECISION * loss.unit)

    def _improve(self, candidates: Model, fit: Solution) -> Solution:
        """Shortlist the candidates, and swap within that pool, until nothing changes."""
        model, size, rows = fit.model, fit.model.columns.size, fit.model.loss.n_rows
        if model.coef.shape[-1] >= model.loss.count or model.columns.always_kept.all():
            return fit
        # With under four rows a feature, a support fits mostly noise, and is not worth pricing a large design for.
        is_priced = (
            model.is_small and model.columns.groups is None and (candidates.is_small or rows > 4 * size)
        )
        length = max(size, _SMALLEST_SHORTLIST)
        affordable = max(min(_PRICING_WORK // rows, _PRICING_CELLS) // size, length)
        if is_priced and candidates.columns.size > size + 2 * affordable:
            candidates = self._shortlist(candidates, model, affordable, is_priced=False)
        elif not model.is_small:
            # The gradient is a poorer guide than the prices, so it gets a longer list.
            length = max(size, gram_width(rows, self.n_features) * size // (2 * model.coef.shape[-1]))
        is_short = candidates.columns.size <= size + 2 * length
        # A scan of a large design takes two reads, and four in a Cox model.
        for _ in range(
            1
            if is_short and candidates.is_small
            else _SCANS
            if model.loss.by_row or is_priced
            else _SCANS // 2
        ):
            before = fit.model
            pool = candidates if is_short else self._shortlist(candidates, before, length, is_priced)
            if pool.columns.size == size:
                break
            fit = self._swap(pool.starting_at(before.columns.positions, before.coef).local(), fit)
            if np.array_equal(fit.model.columns.positions, before.columns.positions):
                break
        return fit

    def _shortlist(self, candidates: Model, fit: Model, length: int, is_priced: bool) -> Model:
        """The support and the most promising of the others; or the support alone, if no price is promising."""
        columns, inside = candidates.columns, np.zeros(candidates.coef.shape[-1], bool)
        inside[candidates.index_of(fit.columns.positions)] = True
        if is_priced:
            merit = -self._prices(candidates, fit, None)[0].min(axis=0)
            if merit.max() <= 0:
                return fit
        else:
            start = candidates.starting_at(fit.columns.positions, fit.coef)
            merit = columns.signed_squares(-candidates.objective.at(start.coef).gradient)
        return candidates.take(np.flatnonzero(columns.strongest(merit, fit.columns.size + length, inside)))

    def _swap(self, pool: Model, fit: Solution) -> Solution:
        """Swap within a pool, best first, until no swap is confirmed."""
        objective, codes = pool.objective, _codes(pool)
        if isinstance(objective, Quadratic):
            # An expansion's values compare only with its own.
            fit, gram = self.solve(pool.take(pool.index_of(fit.model.columns.positions))), objective.gram
        elif pool.columns.groups is None:
            gram = objective.design.products(pool.loss.weights, pool.loss.weights[None])[1][0]
        else:
            gram = None
        for _ in range(_ROUNDS):
            prices, thresholds = self._prices(pool, fit.model, gram)
            inside = np.unique(codes[pool.index_of(fit.model.columns.positions)])
            leaving, entering = _disjoint_pairs(prices)
            start, count = pool.starting_at(fit.model.columns.positions, fit.model.coef), len(leaving)
            # The forecasts hold for one swap at a time, so a set that fails is halved.
            while count:
                kept = np.zeros(codes.max() + 1, bool)
                kept[inside], kept[inside[leaving[:count]]], kept[entering[:count]] = True, False, True
                trial = self.solve(start.take(np.flatnonzero(kept[codes])))
                if trial.value < fit.value - thresholds[leaving[:count], entering[:count]].sum():
                    break
                count //= 2
            if not count:
                break
            fit = trial
        return fit

    def _prices(self, candidates: Model, fit: Model, gram: Array | None) -> tuple[Array, Array]:
        """For each swap, the forecast change in the objective plus the gain that it must reach; and that gain.

        `gram` tells how alike the candidates are. Where there is none, the Hessian stands in for it.
        """
        columns, ridge, codes = candidates.columns, self._ridge(candidates), _codes(candidates)
        if columns.groups is not None and not isinstance(candidates.objective, Quadratic):
            point = candidates.objective.at(
                candidates.starting_at(fit.columns.positions, fit.coef).coef, shared_curvature
            )
            candidates = replace(candidates, objective=Quadratic.at_point(candidates.objective, point))
            gram = point.grams[0]
        local, loss = Expansion.of(candidates, fit), fit.loss
        inside, value = np.unique(codes[local.inside]), fit.objective.at(fit.coef).value
        unit = loss.dispersion(value, len(local.inside)) / loss.count
        if columns.groups is None:
            prices, worth = feature_swaps(local, ridge, columns.signs)
            cross, squares = (
                (local.cross, local.diagonal) if gram is None else (gram[inside], gram.diagonal())
            )
            likeness = cross * cross / (squares + 1e-300) / (squares[inside, None] + 1e-300)
            thresholds = self._swap_thresholds(worth, likeness, unit, value, fit)
        else:
            assert gram is not None
            (prices, worth), sizes = group_swaps(local, ridge, gram, codes), np.bincount(codes)
            # Each coefficient gains half a unit of log-likelihood by chance.
            surplus = (sizes - sizes[inside, None]) * (unit * math.prod(loss.responses) / 2)
            # Groups are few beside their features, so a newcomer need only be worth its place.
            thresholds = self._swap_thresholds(worth, np.ones(prices.shape), unit, value, fit) + surplus
        prices += thresholds
        prices[np.bincount(codes, columns.always_kept)[inside] > 0] = prices[:, inside] = np.inf
        return prices, thresholds

    def _swap_thresholds(self, worth: Array, likeness: Array, unit: float, value: float, fit: Model) -> Array:
        """Of p useless features, the best adds about log p to the log-likelihood, whose unit is `unit`.

        A newcomer must be worth that much, so that noise is not traded for noise. It must also gain about that
        much, unless it is a close substitute, which has few competitors. Both fade out as p gets small.
        """
        p, loss = self.n_features, fit.loss
        chance = (math.log(p) + math.prod(loss.responses) - 1) * unit
        worth_a_solve = max(0.01 * unit, 1e-4 * value, 1e-11 * loss.null_value)
        # A newcomer is worth what the leaver was, plus the gain.
        floors = np.maximum(chance * p**2 / (p**2 + 100**2) - worth, worth_a_solve)[:, None]
        return np.maximum(chance * p / (p + loss.count) * (1 - likeness / _SUBSTITUTE), floors)


def _codes(model: Model) -> Array:
    """What enters and leaves together, for each column. Each fixed column has a code of its own."""
    count = model.columns.n_fixed
    return np.append(np.arange(count), count + model.columns.codes)


def _disjoint_pairs(prices: Array) -> tuple[list[int], list[int]]:
    """The swaps with a negative price, best first, no two of which share a feature."""
    leaving: list[int] = []
    entering: list[int] = []
    while (best := prices.min()) < 0:
        # The prices of duplicates differ by the jitter alone. The later one leaves, and the earlier one enters.
        rows, columns = np.nonzero(prices <= best * (1 - 1e-4))
        leaving.append(int(rows[-1]))
        entering.append(int(columns[rows.searchsorted(rows[-1])]))
        prices[leaving[-1]] = prices[:, entering[-1]] = np.inf
    return leaving, entering

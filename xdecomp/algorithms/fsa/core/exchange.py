"""Our addition to the paper: swapping features of a support for better ones in the pool.

The quadratic model of the loss prices every swap. The best are made, and kept if Newton's method confirms them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....matrix import Array
from ....runtime import report
from . import exchange_loops
from .design import Point
from .hessian import contrasts
from .model import Model
from .newton import Solution, solve
from .objective import TRUSTED_MOVE, Quadratic, shared_curvature

# The most quadratic models for one support. More change little.
_SCANS = 4
# Supports are compared under a normal prior of this precision, which keeps separating coefficients finite.
_COMPARING_PRECISION = 0.1
# Forward selection fits more noise than annealing, so each feature that it brings must gain this share of chance.
_FORWARD_BAR = 0.25
# This share of the curvature is added to it, so that duplicated features can be priced.
_JITTER = 1e-10


class Bars(NamedTuple):
    """What a swap must reach. A unit of log-likelihood is ``max(share * value, least_unit)`` of the loss.

    Of p useless features, the best adds about log p units. A newcomer must be worth `to_enter` of them, so that
    noise is not traded for noise. Unless it is a close substitute, which has few competitors, it must also gain
    `to_gain` over the leaver. Both fade out as p gets small. No gain under `rounding` counts.
    """

    share: float
    least_unit: float
    to_enter: float
    to_gain: float
    rounding: float


class Proposal(NamedTuple):
    """A support with the model's optimum and value on it, and the gain that its swaps must show."""

    inside: Array
    coef: Array
    n_swaps: int
    value: float
    cleared: float


def comparing_ridge(model: Model, s: float) -> Array:
    return model.ridge(s, 0 if model.family.is_quadratic else _COMPARING_PRECISION * model.family.unit)


def roughly_solved(model: Model, s: float) -> Solution:
    return solve(model, comparing_ridge(model, s), rough=0.0)


def _expanded_near(pool: Model, fits: Sequence[Solution]) -> list[Model]:
    """Where each fit was last evaluated, since its predictor is known there. All have the first one's Hessian."""
    if fits[0].point is None:
        return [pool.starting_at(fit.model).expanded() for fit in fits]
    objective = pool.objective.exact

    def evaluated(fit: Solution) -> Point:
        assert fit.point is not None
        coef = pool.starting_at(fit.model.with_coef(fit.point.coef)).coef
        return objective.design.at_predictor(
            pool.family, coef, fit.eta, shared_curvature if fit is fits[0] else None
        )

    points = pool.each(evaluated, fits)
    return [
        Model(Quadratic.at_point(objective, point._replace(grams=points[0].grams)), pool.columns, point.coef)
        for point in points
    ]


def _alike(fits: Sequence[Solution]) -> list[list[int]]:
    """Runs of fits whose predictors are so near the first one's that its Hessian serves them all.

    On tall data that is every size beyond the true one, and a Hessian for each would be most of a path's cost.
    """
    runs = [[0]]
    for number, fit in enumerate(fits[1:], 1):
        first = fits[runs[-1][0]]
        if fit.point and np.sum((fit.eta - first.eta) ** 2 @ fit.model.family.weights) < TRUSTED_MOVE:
            runs[-1].append(number)
        else:
            runs.append([number])
    return runs


class Exchange:
    """Within one `pool`, under the ridge `s`. `n_features` counts all the features, or groups, that it came from."""

    def __init__(self, pool: Model, s: float, n_features: int) -> None:
        self.pool, self.s, self.n_features, self.ridge = pool, s, n_features, comparing_ridge(pool, s)

    def run(self, fits: Sequence[Solution], others: Sequence[Sequence[Solution]]) -> list[Solution]:
        """A support of each fit's size. It starts from the best of that fit and those of the `others`."""
        pool = self.pool

        def improve(number: int, local: Model | None) -> Solution:
            fit = self._of_one_size(fits[number], local, [own[number].model for own in others])
            report("exchange", number + 1, len(fits))
            return fit

        def improve_all(numbers: list[int]) -> list[Solution]:
            if len(numbers) == 1:
                return [improve(numbers[0], None)]
            models = _expanded_near(pool, [fits[number] for number in numbers])
            return pool.each(lambda pair: improve(*pair), list(zip(numbers, models, strict=True)))

        return [fit for run in pool.each(improve_all, _alike(fits)) for fit in run]

    def _of_one_size(self, fit: Solution, local: Model | None, others: list[Model]) -> Solution:
        pool = self.pool
        for other in others:
            start = pool.on(other.columns.positions)
            trial = roughly_solved(start.with_coef(start.constant()), self.s)
            if trial.value < fit.value - self._chance(fit):
                fit, local = trial, None
        if fit.model.width >= pool.family.count or fit.model.width == pool.width:
            return fit
        fit = self._improve(pool, fit, local)
        if pool.family.is_quadratic:
            return self._from_forward_selection(fit)
        if (robust := pool.family.robust(fit.eta)) is not None:
            fit = self._improve(
                pool.with_family(robust), roughly_solved(fit.model.with_family(robust), self.s)
            )
        return fit

    def _bars(self, fit: Solution) -> Bars:
        family, p, least = fit.model.family, self.n_features, fit.model.family.least_dispersion
        responses = math.prod(family.responses)
        share = 0.0 if least is None else 2 / max(family.count - fit.model.width, 1) / responses
        chance = math.log(p) + responses - 1
        to_enter, to_gain = chance * p**2 / (p**2 + 100**2), chance * p / (p + family.count)
        least_unit = (1 if least is None else least) / family.count
        return Bars(share, least_unit, to_enter, to_gain, 1e-11 * family.null_value)

    def _chance(self, fit: Solution) -> float:
        """What one useless feature can gain."""
        bars = self._bars(fit)
        return max(max(bars.share * fit.value, bars.least_unit) * bars.to_enter, bars.rounding)

    def _inside(self, fit: Solution) -> Array:
        inside = np.zeros(self.pool.width, bool)
        inside[self.pool.index_of(fit.model.columns.positions)] = True
        return inside

    def _improve(self, pool: Model, fit: Solution, known: Model | None = None) -> Solution:
        for _ in range(1 if pool.family.is_quadratic and not pool.columns.signs.any() else _SCANS):
            local, known = known or _expanded_near(pool, [fit])[0], None
            before, most = fit, 4 * fit.model.columns.size
            # A forecast is the less sure the more it changes, so after a failure half as many swaps are tried.
            while most and fit is before:
                proposal = self._propose(local, fit, self._inside(fit), most)
                fit = self._confirmed(pool, fit, proposal) if proposal.n_swaps else fit
                most = proposal.n_swaps // 2
            if fit is before:
                break
        return fit

    def _from_forward_selection(self, fit: Solution) -> Solution:
        """Where features nearly cancel, as in spectra, gradient steps cannot see what they are worth together.

        It needs a model that holds all the way from no feature. With the others it only fitted more noise.
        """
        pool = self.pool
        proposal = self._propose(pool, fit, pool.columns.always_kept.copy(), 4 * fit.model.columns.size)
        bar = _FORWARD_BAR * np.count_nonzero(proposal.inside & ~self._inside(fit)) * self._chance(fit)
        is_promising = bar and proposal.value < fit.value - bar
        return self._confirmed(pool, fit, proposal._replace(cleared=bar)) if is_promising else fit

    def _confirmed(self, pool: Model, fit: Solution, proposal: Proposal) -> Solution:
        coef = proposal.coef * (proposal.coef * pool.columns.signs >= 0)
        trial = roughly_solved(pool.with_coef(coef).take(np.flatnonzero(proposal.inside)), self.s)
        return trial if trial.value < fit.value - proposal.cleared else fit

    def _propose(self, local: Model, fit: Solution, inside: Array, most: int) -> Proposal:
        quadratic, columns, ridge = local.objective, local.columns, self.ridge
        assert isinstance(quadratic, Quadratic)
        moments, constant, back = np.atleast_2d(quadratic.moments), quadratic.constant, None
        if quadratic.classes is not None:
            # In these contrasts the classes share one Hessian. The ridge keeps its slope at the fit.
            values, vectors = contrasts(quadratic.classes)
            back = vectors.T / np.sqrt(values)
            coef = vectors @ local.coef * np.sqrt(values)[:, None]
            moments = back.T @ (moments - ridge * local.coef) + ridge * coef
            constant += float(np.vdot(ridge * coef, coef) - np.vdot(ridge * local.coef, local.coef)) / 2
        model = quadratic.gram, ridge + (_JITTER * quadratic.gram.diagonal().max() + 1e-300), moments
        groups, size = (
            (columns.starts, columns.signs, columns.always_kept),
            columns.n_fixed + fit.model.columns.size,
        )
        bars, coef = tuple(self._bars(fit)), np.zeros(moments.shape)
        outcome = exchange_loops.exchange(model, constant, inside, groups, size, bars, most, coef)
        return Proposal(inside, coef.reshape(local.coef.shape) if back is None else back @ coef, *outcome)

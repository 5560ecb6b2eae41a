"""Our addition to the paper: swapping features of a support for better ones in the pool.

The quadratic model of the loss prices every swap. The best are made, and kept if Newton's method confirms them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....matrix import Array
from ....runtime import report
from . import exchange_loops
from .design import Point
from .hessian import contrasts
from .model import Model
from .newton import Solution, solve
from .objective import Quadratic, shared_curvature

# The most quadratic models for one support. More change little.
_SCANS = 4
# A support grows by this many columns, or half of what the rows leave, before it is cut back.
_GROWTH = 32
# With this many effective rows for each column of a support, an earlier Hessian finds the swaps that its own would.
_ROWS_PER_COLUMN = 30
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
    """A support with the model's optimum and value on it, the gain that its swaps must show, and what one more
    group would gain.
    """

    inside: Array
    coef: Array
    n_swaps: int
    value: float
    cleared: float
    next_gain: float


def comparing_ridge(model: Model, s: float) -> Array:
    return model.ridge(s, 0 if model.family.is_quadratic else _COMPARING_PRECISION * model.family.unit)


def roughly_solved(model: Model, s: float) -> Solution:
    return solve(model, comparing_ridge(model, s), rough=0.0)


def _inside(pool: Model, fit: Solution) -> Array:
    inside = np.zeros(pool.width, bool)
    inside[pool.index_of(fit.model.columns.positions)] = True
    return inside


def _evaluated(pool: Model, fit: Solution) -> Array:
    """The pool's coefficients where the fit was last evaluated, since its predictor is known there."""
    assert fit.point is not None
    return pool.starting_at(fit.model.with_coef(fit.point.coef)).coef


def _expanded_near(pool: Model, fit: Solution) -> Model:
    if fit.point is None:
        return pool.starting_at(fit.model).expanded()
    objective, coef = pool.objective.exact, _evaluated(pool, fit)
    point = objective.design.at_predictor(pool.family, coef, fit.eta, shared_curvature)
    return Model(Quadratic.at_point(objective, point), pool.columns, coef)


def _gradients(pool: Model, fits: Sequence[Solution]) -> Array:
    """Along all of the pool's columns, from one read."""
    return pool.objective.exact.design.products(np.array([pool.family.slope(fit.eta) for fit in fits]))[0]


def _has_steady_hessian(fit: Solution) -> bool:
    """Whether so many rows share the curvature that the Hessian changes little from fit to fit, but for its scale."""
    if fit.point is None:
        return False
    curvature = fit.model.family.curvature(fit.eta)
    return bool(curvature.sum() ** 2 > _ROWS_PER_COLUMN * fit.model.width * (curvature @ curvature))


class Exchange:
    """Within one `pool`, under the ridge `s`. `earlier` is a quadratic model on most of its columns.

    `n_features` counts all the features, or groups, that the pool came from. Rows that depend on each other raise
    what chance can gain by the factor `inflation`.
    """

    def __init__(self, pool: Model, earlier: Model, s: float, n_features: int, inflation: float) -> None:
        self.pool, self.earlier, self.s, self.ridge = pool, earlier, s, comparing_ridge(pool, s)
        self.n_features, self.inflation = n_features, inflation

    def run(self, fits: Sequence[Solution], others: Sequence[Sequence[Solution]]) -> list[Solution]:
        """A support of each fit's size. It starts from the best of that fit and those of the `others`."""
        pool, numbers = self.pool, range(len(fits))
        fits = pool.each(lambda n: self._best_start(fits[n], [own[n].model for own in others]), numbers)
        steady = [number for number in numbers if _has_steady_hessian(fits[number])]
        gradients = (
            dict(zip(steady, _gradients(pool, [fits[n] for n in steady]), strict=True)) if steady else {}
        )

        def improve(number: int) -> Solution:
            fit = self._of_one_size(fits[number], gradients.get(number))
            report("exchange", number + 1, len(fits))
            return fit

        return pool.each(improve, numbers)

    def _best_start(self, fit: Solution, others: list[Model]) -> Solution:
        for other in others:
            start = self.pool.on(other.columns.positions)
            trial = roughly_solved(start.with_coef(start.constant()), self.s)
            fit = trial if trial.value < fit.value - self._chance(fit) else fit
        return fit

    def _of_one_size(self, fit: Solution, gradient: Array | None) -> Solution:
        pool = self.pool
        if fit.model.width >= pool.family.count or fit.model.width == pool.width:
            return fit
        fit = self._improve(pool, fit, gradient)
        if fit.point and (robust := pool.family.robust(fit.eta)) is not None:
            pool, fit = pool.with_family(robust), roughly_solved(fit.model.with_family(robust), self.s)
            fit = self._improve(pool, fit, None)
        return fit

    def _with_earlier_hessian(self, pool: Model, fit: Solution, gradient: Array | None) -> Model:
        """Scaled to the fit's curvature. Columns that it lacks count as uncorrelated."""
        earlier, index = self.earlier.objective, pool.index_of(self.earlier.columns.positions)
        assert isinstance(earlier, Quadratic)
        gram = np.eye(pool.width)
        gram[np.ix_(index, index)] = earlier.gram / (earlier.curvature or 1)
        gradient = _gradients(pool, [fit])[0] if gradient is None else gradient
        coef, (value, _, curvature) = _evaluated(pool, fit), pool.family.terms(fit.eta)
        point = Point(coef, value, gradient, gram[None] * curvature.sum(), fit.eta)
        return Model(Quadratic.at_point(pool.objective.exact, point), pool.columns, coef)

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

    def _improve(self, pool: Model, fit: Solution, gradient: Array | None) -> Solution:
        """`gradient` is the pool's at this fit, if that is known.

        New Hessians would be most of a long record's cost, so the earlier one serves until a forecast fails.
        """
        is_trusted = _has_steady_hessian(fit)
        for _ in range(_SCANS):
            local = (
                self._with_earlier_hessian(pool, fit, gradient) if is_trusted else _expanded_near(pool, fit)
            )
            before, gradient, has_failed = fit, None, False
            for proposal in self._proposals(local, fit):
                fit = self._confirmed(pool, before, proposal)
                has_failed = is_trusted and fit is before
                if has_failed or fit is not before:
                    break
            if has_failed:
                is_trusted = False
            elif fit is before:
                break
        return fit

    def _proposals(self, local: Model, fit: Solution) -> Iterator[Proposal]:
        """Each is tried if those before it have failed."""
        inside = _inside(local, fit)
        proposal = self._propose(local, fit, inside)
        while proposal.n_swaps:
            yield proposal
            # A forecast is the less sure the more it changes.
            proposal = self._propose(local, fit, inside, proposal.n_swaps // 2)
        if proposal.next_gain > self.inflation * self._chance(fit):
            # A blend of several true features leaves only once they have all come. So add some, and drop as many.
            room = min(_GROWTH, (local.family.count - fit.model.width) / 2)
            larger = self._propose(
                local, fit, inside, 0, round(room * local.columns.size / local.width)
            ).inside
            yield from self._if_promising(fit, self._propose(local, fit, larger), self.inflation)
        if local.family.is_quadratic:
            # Where features nearly cancel, as in spectra, gradient steps cannot see what they are worth together.
            # This needs a model that holds all the way from no feature. With the others it only fitted more noise.
            forward = self._propose(local, fit, local.columns.always_kept)
            yield from self._if_promising(fit, forward, _FORWARD_BAR)

    def _if_promising(self, fit: Solution, proposal: Proposal, share: float) -> Iterator[Proposal]:
        """Each column that it brings must gain this share of chance."""
        bar = share * np.count_nonzero(proposal.inside & ~_inside(self.pool, fit)) * self._chance(fit)
        if bar and proposal.value < fit.value - bar:
            yield proposal._replace(cleared=bar)

    def _confirmed(self, pool: Model, fit: Solution, proposal: Proposal) -> Solution:
        coef = proposal.coef * (proposal.coef * pool.columns.signs >= 0)
        trial = roughly_solved(pool.with_coef(coef).take(np.flatnonzero(proposal.inside)), self.s)
        return trial if trial.value < fit.value - proposal.cleared else fit

    def _propose(
        self, local: Model, fit: Solution, start: Array, most: int | None = None, extra: int = 0
    ) -> Proposal:
        """From the columns that `start` marks to the fit's size plus `extra`, and then at `most` so many swaps."""
        quadratic, columns, ridge = local.objective, local.columns, self.ridge
        inside, most = start.copy(), 4 * fit.model.columns.size if most is None else most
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
        outcome = exchange_loops.exchange(model, constant, inside, groups, size + extra, bars, most, coef)
        coef = coef.reshape(local.coef.shape) if back is None else back @ coef
        return Proposal(inside, coef, *outcome)

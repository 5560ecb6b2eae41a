"""Our addition to the paper: swapping features of a support for better ones in the pool.

The quadratic model of the loss prices every swap. The best are made, and kept if Newton's method confirms them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....matrix import Array
from . import exchange_loops
from .hessian import contrasts
from .model import Model
from .newton import Solution, solve
from .objective import Quadratic

# The most quadratic models for one support. More change little.
_SCANS = 4
# Supports are compared under a normal prior of this precision, which keeps separating coefficients finite.
_COMPARING_PRECISION = 0.1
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


@dataclass(frozen=True)
class Exchange:
    """`n_features` counts all the features, or groups, that the fit chose from."""

    s: float
    n_features: int

    def solve(self, model: Model) -> Solution:
        return solve(model, self._ridge(model), rough=0.0)

    def run(self, pool: Model, fit: Solution, others: list[Model]) -> Solution:
        """A support of the fit's size in the pool. It starts from the best of the fit and the `others`."""
        for other in others:
            trial = self.solve(other)
            fit = trial if trial.value < fit.value - self._chance(fit) else fit
        if fit.model.width >= pool.family.count or fit.model.width == pool.width:
            return fit
        fit = self._improve(pool, fit, forward=True)
        if fit.point is not None and (robust := pool.family.robust(fit.eta)) is not None:
            fit = self._improve(
                pool.with_family(robust), self.solve(fit.model.with_family(robust)), forward=False
            )
        return fit

    def _ridge(self, model: Model) -> Array:
        return model.ridge(
            self.s, 0 if model.family.is_quadratic else _COMPARING_PRECISION * model.family.unit
        )

    def _bars(self, fit: Solution) -> Bars:
        family, p, least = fit.model.family, self.n_features, fit.model.family.least_dispersion
        responses = math.prod(family.responses)
        share = 0.0 if least is None else 2 / max(family.count - fit.model.width, 1) / responses
        chance = math.log(p) + responses - 1
        to_enter, to_gain = chance * p**2 / (p**2 + 100**2), chance * p / (p + family.count)
        return Bars(
            share,
            (1 if least is None else least) / family.count,
            to_enter,
            to_gain,
            1e-11 * family.null_value,
        )

    def _chance(self, fit: Solution) -> float:
        """What one useless feature can gain."""
        bars = self._bars(fit)
        return max(max(bars.share * fit.value, bars.least_unit) * bars.to_enter, bars.rounding)

    def _improve(self, pool: Model, fit: Solution, forward: bool) -> Solution:
        is_exact = pool.family.is_quadratic and not pool.columns.signs.any()
        for scan in range(1 if is_exact else _SCANS):
            local, inside = pool.starting_at(fit.model).expanded(), np.zeros(pool.width, bool)
            inside[pool.index_of(fit.model.columns.positions)] = True
            before, most = fit, 4 * fit.model.columns.size
            # A forecast is the less sure the more it changes, so after a failure half as many swaps are tried.
            while most and fit is before:
                proposal = self._propose(local, fit, inside, most)
                fit, most = (
                    self._confirmed(pool, fit, proposal) if proposal.n_swaps else fit,
                    proposal.n_swaps // 2,
                )
            if forward and not scan and FORWARD:
                fit = self._from_forward_selection(pool, local, fit)
            if fit is before:
                break
        return fit

    def _from_forward_selection(self, pool: Model, local: Model, fit: Solution) -> Solution:
        """Where features nearly cancel, as in spectra, gradient steps cannot see what they are worth together."""
        proposal = self._propose(local, fit, pool.columns.always_kept, 4 * fit.model.columns.size)
        newcomers = np.count_nonzero(proposal.inside) - np.count_nonzero(
            proposal.inside[pool.index_of(fit.model.columns.positions)]
        )
        bar = FORWARD * newcomers * self._chance(fit)
        if newcomers and proposal.value < fit.value - bar:
            return self._confirmed(pool, fit, proposal._replace(cleared=bar))
        return fit

    def _confirmed(self, pool: Model, fit: Solution, proposal: Proposal) -> Solution:
        coef = proposal.coef * (proposal.coef * pool.columns.signs >= 0)
        trial = self.solve(pool.with_coef(coef).take(np.flatnonzero(proposal.inside)))
        return trial if trial.value < fit.value - proposal.cleared else fit

    def _propose(self, local: Model, fit: Solution, inside: Array, most: int) -> Proposal:
        quadratic, columns, ridge = local.objective, local.columns, self._ridge(local)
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
        inside, coef = inside.copy(), np.zeros(moments.shape)
        groups, size = (
            (columns.starts, columns.signs, columns.always_kept),
            columns.n_fixed + fit.model.columns.size,
        )
        outcome = exchange_loops.exchange(
            model, constant, inside, groups, size, tuple(self._bars(fit)), most, coef
        )
        return Proposal(inside, coef.reshape(local.coef.shape) if back is None else back @ coef, *outcome)


FORWARD = 0.25

"""The optimum on one support, by Newton's method. Each iteration is one read of the design."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ....matrix import Array
from ..families import Family
from ..families.base import Product
from .design import Point
from .hessian import class_inverse, conjugate_gradients, inverse, pair_inverse, within_signs
from .model import Model
from .objective import Objective, Quadratic, exact_curvature, padded

# A rough solve ends on a step that gains less log-likelihood than this, which its forecast then stands for.
_ROUGH_GAIN = 0.1
# An exact one ends on a step that gains under the first share of the loss, and moves no predictor by more than
# the second. Taking it squares that error. One that gains under the third and still moves is going to infinity.
_SMALL_GAIN, _SMALL_MOVE, _NO_GAIN = 1e-9, 3e-5, 1e-14
# So is one that has moved for this many steps with small gains, which each fall by a factor e but for rounding.
_MAX_SMALL_STEPS, _MAX_STEPS = 15, 500
# A fit that has no optimum gets a normal prior of this precision on its standardised coefficients.
_SEPARATED_PRECISION = 0.01
# Where the Hessian is only close, as Cox's is on many rows, this many steps with it are usually enough.
_PLAIN_STEPS = 6


@dataclass(frozen=True)
class Solution:
    """`value` includes the ridge term. With `unbounded` there is no optimum, and `model` is where it stopped.

    `point` is where the loss was last evaluated, which after a rough solve is one step short of `model`.
    """

    model: Model
    value: float
    point: Point | None = None
    converged: bool = True
    unbounded: bool = False

    @property
    def eta(self) -> Array:
        assert self.point is not None
        return self.point.eta


def solve(model: Model, ridge: Array, rough: float | None = None, point: Point | None = None) -> Solution:
    """Minimise the loss plus ``Σ ridge·β² / 2``, within the columns' signs, from the model or a `point` of it.

    A `rough` solve also takes on trust a step that moves the predictor by a mean square under that.
    """
    model = model.condensed()
    if isinstance(objective := model.objective, Quadratic):
        return _solve_quadratic(model, objective, ridge, rough is not None)
    for family in objective.family.continuation():
        solution = _newton(model, objective.with_family(family), ridge, rough, point)
        model = solution.model
        if solution.unbounded:
            break
    return solution


def solve_or_regularize(model: Model, ridge: Array) -> Solution:
    """The optimum or, where there is none, the one under a weak prior, which is still marked `unbounded`."""
    solution = solve(model, ridge)
    if not solution.unbounded:
        return solution
    prior = np.append(
        0, np.full(len(ridge) - 1, _SEPARATED_PRECISION * model.family.unit / model.family.count)
    )
    return replace(solve(model, ridge + prior), unbounded=True)


def with_predictors(source: Model, solutions: Sequence[Solution]) -> list[Solution]:
    """Solutions on some of the source's columns, with their `eta`. Those of a quadratic share one read for it."""
    if all(solution.point is not None for solution in solutions):
        return list(solutions)
    models = [solution.model for solution in solutions]
    coefs = [padded(model.coef, source.index_of(model.columns.positions), source.width) for model in models]
    return [
        replace(own, point=Point(own.model.coef, own.value, np.empty(0), None, eta))
        for own, eta in zip(solutions, source.objective.predict(np.array(coefs)), strict=True)
    ]


def _solve_quadratic(model: Model, objective: Quadratic, ridge: Array, is_rough: bool) -> Solution:
    # Lazily, since most fits never need the data.
    times = None if is_rough else lambda rows: objective.exact.step_product(rows)
    coef = inverse(objective.gram, ridge, times)(objective.moments)
    if (signs := model.columns.signs).any():
        hessian = partial(np.add, objective.gram, np.diag(ridge))
        coef = -within_signs(-coef, np.zeros_like(coef), -objective.moments, hessian, signs)
    value = objective.constant - float(np.vdot(coef, objective.moments)) / 2
    return Solution(model.with_coef(coef + 0.0), max(value, 0))


def _newton(
    model: Model, objective: Objective, ridge: Array, rough: float | None, point: Point | None
) -> Solution:
    family = objective.family
    point = point or objective.at(model.coef, exact_curvature)
    if not point.value <= 2 * family.null_value:
        # Wild steps have left the start further off than the constant model is.
        point = objective.at(model.constant(), exact_curvature)
    may_diverge, small_steps = family.is_likelihood and not ridge[1:].all(), 0

    def stop(point: Point, **outcome: bool) -> Solution:
        return Solution(
            model.with_coef(point.coef), _penalised(point.value, point.coef, ridge), point, **outcome
        )

    for number in range(_MAX_STEPS):
        if model.width > 1 and not ridge.any() and family.separates(point.eta):
            return stop(point, unbounded=True)
        value, gradient = _penalised(point.value, point.coef, ridge), point.gradient + ridge * point.coef
        step = _newton_step(objective, point, gradient, ridge, model.columns.signs, number, rough is not None)
        gain = float(np.vdot(gradient, step))
        if rough is not None:
            slight = _ROUGH_GAIN * family.dispersion(value, model.width) / family.count
            if gain < slight or (rough and gain < rough * family.curvature(point.eta).sum()):
                return Solution(model.with_coef(point.coef - step), value - gain / 2, point)
        if is_close := gain <= _SMALL_GAIN * value:
            eta = objective.predict(point.coef - step)
            trial = Point(point.coef - step, family.value(eta), np.empty(0), None, eta)
            if _move(family, point.eta, eta) < _SMALL_MOVE:
                return stop(trial)
        else:
            trial = objective.at(point.coef - step, exact_curvature)
        # So small a gain may be lost in the rounding of the loss.
        length = _line_search(family, point, trial, ridge, gain, value * (1 + 10 * _SMALL_GAIN * is_close))
        small_steps += is_close
        if not length or gain <= _NO_GAIN * value or small_steps > _MAX_SMALL_STEPS * family.is_likelihood:
            return stop(
                point, unbounded=may_diverge and _move(family, point.eta, trial.eta) > 30 * _SMALL_MOVE
            )
        point = (
            trial
            if length == 1 and not is_close
            else objective.at(point.coef - length * step, exact_curvature)
        )
    return stop(point, converged=False)


def _penalised(value: float, coef: Array, ridge: Array) -> float:
    return value + float(np.vdot(coef * ridge, coef)) / 2


def _newton_step(
    objective: Objective,
    point: Point,
    gradient: Array,
    ridge: Array,
    signs: Array,
    number: int,
    is_rough: bool,
) -> Array:
    family, gram, times = objective.family, point.grams[0], partial(objective.hessian_product, point.eta)

    def refined(approximate: Product) -> Array:
        return conjugate_gradients(lambda rows: times(rows) + ridge * rows, approximate, gradient)

    if family.couples_responses:
        if len(point.grams) > 1:
            return pair_inverse(point.grams, ridge, len(gradient), None if is_rough else times)(gradient)
        return refined(class_inverse(family.class_curvature(point.eta), gram, ridge))
    approximate = inverse(gram, ridge, None if is_rough else times)
    step = approximate(gradient) if family.by_row or number < _PLAIN_STEPS else refined(approximate)
    if not signs.any():
        return step
    return within_signs(step, point.coef, gradient, partial(np.add, gram, np.diag(ridge)), signs)


def _move(family: Family, before: Array, after: Array) -> float:
    """The largest relative change in a row's predictor, measured from the typical row's."""
    before, after = (eta.compress(family.weights > 0, axis=-1) for eta in (before, after))
    before, after = (eta - np.median(eta, axis=-1, keepdims=True) for eta in (before, after))
    return float((np.abs(after - before) / (1 + np.abs(before))).max())


def _line_search(
    family: Family, point: Point, trial: Point, ridge: Array, gain: float, value: float
) -> float:
    """The share of the step to take, by Armijo's rule, or 0 if none gains. It reads nothing."""
    if _penalised(trial.value, trial.coef, ridge) < value - 1e-4 * gain:
        return 1.0
    change, step = trial.eta - point.eta, trial.coef - point.coef

    def at(length: float) -> float:
        return _penalised(family.value(point.eta + length * change), point.coef + length * step, ridge)

    def slope(length: float) -> float:
        coef = point.coef + length * step
        return float(np.vdot(family.slope(point.eta + length * change), change) + np.vdot(ridge * coef, step))

    length = next((t for t in 0.5 ** np.arange(1, 60) if at(t) < value - 1e-4 * t * gain), 0.0)
    if length and not family.is_likelihood and slope(length) < 0 < slope(2 * length):
        from scipy.optimize import brentq

        # Halving stops short of the kink that blocks the step, and the next step would meet it again.
        return min(length, brentq(slope, length, 2 * length, xtol=1e-10 * length, disp=False), key=at)
    return length

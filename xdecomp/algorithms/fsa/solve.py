"""The optimum on one support, by Newton's method. Each iteration is one read of the design."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...matrix import Array
from .cox import Cox
from .design import SmallDesign
from .hessian import class_inverse, conjugate_gradients, inverse, pair_inverse, within_signs
from .losses import Gaussian, Loss, Multinomial, Product
from .model import Model
from .objective import Objective, Point, Quadratic, shared_curvature

# A rough solve ends on a step that gains less log-likelihood than this, which its forecast then stands for.
_ROUGH_GAIN = 0.1
# An exact one ends on a step that gains under the first share of the loss, and moves no predictor by more than
# the second. Taking it squares that error. One that gains under the third and still moves is going to infinity.
_SMALL_GAIN, _SMALL_MOVE, _NO_GAIN = 1e-9, 3e-5, 1e-14
# So is one that has moved for this many steps with small gains, which each fall by a factor e but for rounding.
_MAX_SMALL_STEPS, _MAX_STEPS = 15, 500
# A fit that has no optimum gets a normal prior of this precision on its standardised coefficients.
_SEPARATED_PRECISION = 0.01
# The exact Hessian takes a Gram matrix for each pair of classes. Past this, conjugate gradients are quicker.
_MOST_PAIRED_CLASSES = 12


@dataclass(frozen=True)
class Solution:
    """`value` includes the ridge term. With `unbounded` there is no optimum, and `model` is where it stopped.

    `eta` is the predictor, where it is known.
    """

    model: Model
    value: float
    eta: Any = None
    converged: bool = True
    unbounded: bool = False


def solve(model: Model, ridge: Array, rough: bool = False) -> Solution:
    """Minimise the loss plus ``Σ ridge·β² / 2``, from the model's coefficients, within its columns' signs."""
    if isinstance(model.loss, Gaussian):
        model = model.local()
    if isinstance(objective := model.objective, Quadratic):
        return _solve_quadratic(model, objective, ridge, rough)
    for loss in objective.loss.continuation():
        solution = _newton(model, objective.with_loss(loss), ridge, rough)
        model = solution.model
        if solution.unbounded:
            break
    return solution


def solve_or_regularize(model: Model, ridge: Array) -> Solution:
    """The optimum or, where there is none, the one under a weak prior, which is still marked `unbounded`."""
    solution = solve(model, ridge)
    if not solution.unbounded:
        return solution
    prior = np.append(0, np.full(len(ridge) - 1, _SEPARATED_PRECISION * model.loss.unit / model.loss.count))
    return replace(solve(model, ridge + prior), unbounded=True)


def _solve_quadratic(model: Model, objective: Quadratic, ridge: Array, rough: bool) -> Solution:
    if objective.classes is not None:
        coef = class_inverse(objective.classes, objective.gram, ridge)(objective.moments)
    else:
        times = None if rough else lambda rows: objective.exact.hessian_product(np.empty(0), rows)
        coef = inverse(objective.gram, ridge, times)(objective.moments)
    if (signs := model.columns.signs) is not None:
        hessian = partial(np.add, objective.gram, np.diag(ridge))
        coef = -within_signs(-coef, np.zeros_like(coef), -objective.moments, hessian, signs)
    value = objective.constant - float(np.vdot(coef, objective.moments)) / 2
    return Solution(replace(model, coef=coef + 0.0), max(value, 0))


def _newton(model: Model, objective: Objective, ridge: Array, rough: bool) -> Solution:
    loss, design = objective.loss, objective.design
    by_pairs = isinstance(loss, Multinomial) and len(loss.y) <= _MOST_PAIRED_CLASSES
    gram_weights = Multinomial.pair_curvature if by_pairs else shared_curvature
    point = objective.at(model.coef, gram_weights)
    if not point.value <= 2 * loss.null_value:
        # Wild steps have left the start further off than the constant model is.
        start = np.zeros_like(model.coef)
        start[..., 0] = loss.intercept_guess() * design.constant
        point = objective.at(start, gram_weights)
    may_diverge, small_steps = not ridge[1:].all() and loss.is_likelihood, 0

    def stop(point: Point, **outcome: bool) -> Solution:
        value = _penalised(point.value, point.coef, ridge)
        return Solution(replace(model, coef=point.coef), value, point.eta, **outcome)

    for number in range(_MAX_STEPS):
        if design.width > 1 and not ridge.any() and loss.separates(point.eta):
            return stop(point, unbounded=True)
        value, gradient = _penalised(point.value, point.coef, ridge), point.gradient + ridge * point.coef
        step = _newton_step(objective, point, gradient, ridge, model.columns.signs, number, rough)
        gain = float(np.vdot(gradient, step))
        if rough and gain < _ROUGH_GAIN * loss.dispersion(value, design.width) / loss.count:
            return Solution(replace(model, coef=point.coef - step), value - gain / 2)
        is_close = gain <= _SMALL_GAIN * value
        trial = (
            objective.value_at(point.coef - step)
            if is_close
            else objective.at(point.coef - step, gram_weights)
        )
        move = _move(loss, point.eta, trial.eta) if is_close else np.inf
        if move < _SMALL_MOVE:
            return stop(trial)
        # So small a gain may be lost in the rounding of the loss.
        length = _line_search(loss, point, trial, ridge, gain, value * (1 + 10 * _SMALL_GAIN * is_close))
        small_steps += is_close
        if not length or gain <= _NO_GAIN * value or small_steps > _MAX_SMALL_STEPS * loss.is_likelihood:
            return stop(point, unbounded=may_diverge and _move(loss, point.eta, trial.eta) > 30 * _SMALL_MOVE)
        point = (
            trial if length == 1 and not is_close else objective.at(point.coef - length * step, gram_weights)
        )
    return stop(point, converged=False)


def _penalised(value: float, coef: Array, ridge: Array) -> float:
    return value + float(np.vdot(coef * ridge, coef)) / 2


def _newton_step(
    objective: Objective,
    point: Point,
    gradient: Array,
    ridge: Array,
    signs: Array | None,
    number: int,
    rough: bool,
) -> Array:
    loss, design, gram = objective.loss, objective.design, point.grams[0]
    times = partial(objective.hessian_product, point.eta)

    def refined(approximate: Product) -> Array:
        return conjugate_gradients(lambda rows: times(rows) + ridge * rows, approximate, gradient)

    if isinstance(loss, Multinomial):
        if len(point.grams) > 1:
            return pair_inverse(point.grams, ridge, len(loss.y), None if rough else times)(gradient)
        return refined(class_inverse(loss.class_curvature(point.eta), gram, ridge))
    approximate = inverse(gram, ridge, None if rough else times)
    # On a large design Cox's Hessian is only close. A few steps with it are usually enough.
    is_exact = not isinstance(loss, Cox) or isinstance(design, SmallDesign)
    step = approximate(gradient) if is_exact or number < 6 else refined(approximate)
    if signs is None:
        return step
    return within_signs(step, point.coef, gradient, partial(np.add, gram, np.diag(ridge)), signs)


def _move(loss: Loss, before: Array, after: Array) -> float:
    """The largest relative change in a row's predictor, measured from the typical row's."""
    before, after = (eta.compress(loss.weights > 0, axis=-1) for eta in (before, after))
    before, after = (eta - np.median(eta, axis=-1, keepdims=True) for eta in (before, after))
    return float((np.abs(after - before) / (1 + np.abs(before))).max())


def _line_search(loss: Loss, point: Point, trial: Point, ridge: Array, gain: float, value: float) -> float:
    """The share of the step to take, by Armijo's rule, or 0 if none gains. It reads nothing."""
    if _penalised(trial.value, trial.coef, ridge) < value - 1e-4 * gain:
        return 1.0
    change, step = trial.eta - point.eta, trial.coef - point.coef

    def at(length: float) -> float:
        return _penalised(loss.value(point.eta + length * change), point.coef + length * step, ridge)

    def slope(length: float) -> float:
        coef = point.coef + length * step
        return float(np.vdot(loss.slope(point.eta + length * change), change) + np.vdot(ridge * coef, step))

    length = next((t for t in 0.5 ** np.arange(1, 60) if at(t) < value - 1e-4 * t * gain), 0.0)
    if length and not loss.is_likelihood and slope(length) < 0 < slope(2 * length):
        from scipy.optimize import brentq

        # Halving stops short of the kink that blocks the step, and the next step would meet it again.
        return min(length, brentq(slope, length, 2 * length, xtol=1e-10 * length, disp=False), key=at)
    return length

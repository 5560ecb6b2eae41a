"""The exact solve on one support."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ...matrix import Array
from .design import Design
from .losses import Loss, Multinomial, Product
from .objective import Objective, Quadratic

# Tolerances on Newton's step, as the most that it moves any linear predictor. The step is then taken too,
# which squares the error.
EXACT, ROUGH = 1e-5, 0.1

# A rough solve also ends on a step that gains this little log-likelihood, which its forecast then stands for.
_ROUGH_GAIN = 0.1

# No fit has standardised coefficients this large, so such a start comes from a user's wild steps.
_WILD_START = 300.0
# Losses that are no likelihood have flat stretches, along which steps stay long and gain nothing.
_NO_GAIN = 1e-10
_MAX_STEPS = 500
_MAX_HALVINGS = 60
# After a step this short the Hessian is not worth computing again.
_SAME_CURVATURE = 2e-3
# Where it only guides conjugate gradients, it serves until the steps add up to this.
_SAME_PRECONDITIONER = 2.0
_MAX_INNER_STEPS = 100
# Below this share of its own variance, what a column adds to the others is rounding.
_DEPENDENT = 1e-12
# A long step that gains this little log-likelihood for its squared length is on its way to infinity.
_FLAT_GAIN, _FLAT_MOVE = 1e-6, 0.3


@dataclass(frozen=True)
class Solution:
    """`value` includes the ridge term. With `unbounded` there is no optimum, and `coef` is where it stopped."""

    coef: Array
    value: float
    converged: bool = True
    unbounded: bool = False


def solve(objective: Objective, ridge: Array, start: Array, tolerance: float = EXACT) -> Solution:
    """Minimise the loss plus ``Σ ridge · coef² / 2``. Dependent columns share their effect evenly."""
    objective = objective.condensed()
    if isinstance(objective, Quadratic):
        coef = _inverse(objective.gram, ridge)(objective.moments)
        return Solution(coef, max(objective.square - np.vdot(coef, objective.moments), 0) / 2)
    start = _sane(objective, ridge, start)
    for loss in objective.loss.approach():
        solution = _newton(objective.design, loss, ridge, start, tolerance)
        if solution.unbounded:
            break
        start = solution.coef
    return solution


def _sane(objective: Objective, ridge: Array, start: Array) -> Array:
    """The start, unless wild steps have left it further off than the constant model is."""
    design, loss = objective.design, objective.loss
    in_range = np.abs(start).max() < _WILD_START
    if in_range and not loss.unbounded:
        return start
    null = np.zeros_like(start)
    null[..., 0] = loss.intercept_guess() * design.constant
    value = loss.value(design.predict(start)) + np.vdot(start * ridge, start) / 2
    return start if in_range and value < loss.value(design.predict(null)) else null


def _inverse(gram: Array, ridge: Array) -> Callable[[Array], Array]:
    """The pseudo-inverse of ``gram + diag(ridge)``, as a function of row vectors."""
    hessian = gram.copy()
    diagonal = hessian.reshape(-1)[:: len(gram) + 1]
    diagonal += ridge
    # A coordinate with no curvature, such as an absent intercept, has no gradient either.
    diagonal += diagonal <= 0
    factor, failed = dpotrf(hessian, clean=False)
    if not failed and (factor.diagonal() ** 2 / diagonal).min() > 100 * _DEPENDENT:
        return lambda rows: dpotrs(factor, rows.T)[0].T
    scale = 1 / np.sqrt(diagonal)
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    kept = values > _DEPENDENT
    root = vectors[:, kept] * scale[:, None] / np.sqrt(values[kept])
    return lambda rows: rows @ root @ root.T


def _newton(design: Design, loss: Loss, ridge: Array, coef: Array, tolerance: float) -> Solution:
    def penalised(eta: Array, coef: Array) -> float:
        return loss.value(eta) + float(np.vdot(coef * ridge, coef)) / 2

    eta = design.predict(coef)
    value, free = penalised(eta, coef), design.width > 1 and not ridge.any()
    counted = None if loss.n_rows == design.height else loss.weights > 0
    least_gain = 0 if loss.is_likelihood else _NO_GAIN * loss.resolution
    if tolerance == ROUGH:
        least_gain = _ROUGH_GAIN / loss.count
    tolerance *= loss.resolution
    move = drift = np.inf
    for _ in range(_MAX_STEPS):
        if free and loss.classes_apart(eta):
            return Solution(coef, value, unbounded=True)
        gradient = design.correlate(loss.slope(eta)) + ridge * coef
        if move > _SAME_CURVATURE or not loss.is_likelihood:
            product = loss.hessian_product(eta)
            if product is None or drift > _SAME_PRECONDITIONER:
                inverse, drift = _curvature_inverse(design, loss, ridge, eta), 0
            newton_step = inverse if product is None else _iterated(design, product, ridge, inverse)
        step = newton_step(gradient)
        change, gain = design.predict(step), np.vdot(gradient, step)
        move = np.abs(change if counted is None else change * counted).max()
        drift += move
        if move < tolerance or gain < least_gain:
            return Solution(coef - step if move < 1 else coef, value - gain / 2)
        if free and move > _FLAT_MOVE and gain * loss.count < _FLAT_GAIN * move**2 and loss.is_likelihood:
            return Solution(coef, value, unbounded=True)
        for halvings in range(_MAX_HALVINGS):  # noqa: B007
            next_eta, next_coef = eta - change, coef - step
            next_value = penalised(next_eta, next_coef)
            if next_value <= value - 1e-4 * gain:
                break
            step, change, gain = step / 2, change / 2, gain / 2
        if halvings and not loss.is_likelihood:
            # Halving stops short of the kink that blocks the step, and the next step would meet it again.
            length = _line_minimum(loss, ridge, next_eta, change, next_coef, step)
            past = next_eta - length * change, next_coef - length * step
            if (past_value := penalised(*past)) < next_value:
                (next_eta, next_coef), next_value = past, past_value
        if not next_value < value:
            # The gain is lost in rounding.
            return Solution(coef, value, unbounded=free and move > _FLAT_MOVE and loss.is_likelihood)
        eta, coef, value = next_eta, next_coef, next_value
    return Solution(coef, value, converged=False)


def _line_minimum(loss: Loss, ridge: Array, eta: Array, change: Array, coef: Array, step: Array) -> float:
    """Where the objective turns upward within one more step, or 0 if it does not."""
    from scipy.optimize import brentq

    def descent(length: float) -> float:
        return float(
            np.vdot(loss.slope(eta - length * change), change) + np.vdot(ridge * (coef - length * step), step)
        )

    return brentq(descent, 0, 1, xtol=1e-10, disp=False) if descent(0) > 0 > descent(1) else 0.0


def _curvature_inverse(design: Design, loss: Loss, ridge: Array, eta: Array) -> Product:
    """The inverse Hessian, if the loss's second derivative were diagonal."""
    curvature = loss.curvature(eta)
    if isinstance(loss, Multinomial):
        return _by_class([_inverse(design.gram(weights), ridge) for weights in curvature])
    return _inverse(design.gram(curvature), ridge)


def _iterated(design: Design, product: Product, ridge: Array, precondition: Product) -> Product:
    """The inverse Hessian, for a second derivative that is known as a `product`."""

    def hessian_times(direction: Array) -> Array:
        return design.correlate(product(design.predict(direction))) + ridge * direction

    return partial(_conjugate_gradients, hessian_times, precondition)


def _by_class(inverses: list[Product]) -> Product:
    def precondition(rows: Array) -> Array:
        solved = np.array([inverse(row) for inverse, row in zip(inverses, rows, strict=True)])
        # Adding the same to every class changes nothing, so the coefficients are kept summing to zero.
        return solved - solved.mean(axis=0)

    return precondition


def _conjugate_gradients(hessian_times: Product, precondition: Product, gradient: Array) -> Array:
    """Roughly while the optimum is far, and ever more closely as it nears."""
    step, residual = np.zeros_like(gradient), gradient
    direction = precondition(residual)
    size = np.vdot(residual, direction)
    goal = size * np.clip(size**0.5 if size > 0 else 0, 1e-6, 0.03)
    for _ in range(_MAX_INNER_STEPS):
        image = hessian_times(direction)
        curvature = np.vdot(direction, image)
        if not curvature > 0:
            break
        step += size / curvature * direction
        residual = residual - size / curvature * image
        preconditioned = precondition(residual)
        previous, size = size, np.vdot(residual, preconditioned)
        if size <= goal:
            break
        direction = preconditioned + size / previous * direction
    return step

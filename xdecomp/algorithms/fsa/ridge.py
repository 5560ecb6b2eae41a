"""The ridge of the final fit. Coefficients fitted to the rows that chose their features are too large."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import betaln

from ...matrix import Array
from ...validation import ridge_candidates
from .core.model import Model
from .core.newton import Solution, solve
from .core.objective import TRUSTED_MOVE, exact_curvature
from .families import Family
from .saddlepoint import calibrated_ratio
from .screen.problem import Problem, Task

# A fit keeps s = 0 if a ridge would shrink it by under the first share, or save under the second in deviance a row.
_SLIGHT_SHRINKAGE, _SLIGHT_SAVING = 0.05, 0.005
# A model of all the features also keeps it, given this many rows for each, unless its outcomes nearly separate:
# Wald's statistic is then well under this share of the likelihood ratio.
_ROWS_A_COEFFICIENT, _COLLAPSED = 5, 0.2
# From one ridge to the next, so many rows double the trusted move: they choose a slight ridge wherever the
# predictor is large.
_DOUBLING_ROWS = 1000
# The precision of the weakest prior worth telling from none, where outcomes can separate.
_WEAKEST_PRECISION = 0.03


def ridge_path(start: Model) -> tuple[Array, Array]:
    """Falling ridges that span the model's own spectrum and end at 0, and about its optimum under each.

    `start` is near the optimum with no ridge. The ridges are powers of √10, so that those of different folds agree.
    """
    model = start.with_family(start.family.smooth()).condensed()
    family, point = model.family, model.objective.at(model.coef, exact_curvature)
    ridges, trusted = (
        _candidates(model, point.grams.mean(axis=0)),
        TRUSTED_MOVE * (1 + family.count / _DOUBLING_ROWS),
    )
    plain = solve(model, model.ridge(0), 0.0, point)
    coefs: list[Array] = []
    point = point if plain.unbounded else plain.point or point
    for s in ridges[::-1]:
        fit = solve(model, model.ridge(s), trusted, point)
        point, coefs = fit.point or point, [fit.model.coef, *coefs]
    return np.append(ridges, 0), np.array([*coefs, coefs[-1] if plain.unbounded else plain.model.coef])


def _candidates(model: Model, hessian: Array) -> Array:
    family, penalty = model.family, model.columns.penalty
    scale = 1 / np.sqrt(np.where(penalty > 0, penalty, penalty.max()), dtype=float)
    # A strong ridge takes the fit back to where the curvature is the constant model's.
    spectrum = np.linalg.eigvalsh(hessian * scale * scale[:, None]) * family.step_curvature.sum()
    ridges = ridge_candidates(spectrum / (hessian.diagonal().mean() or 1))[:-1]
    if not family.is_quadratic:
        weakest = _WEAKEST_PRECISION * family.unit / family.count / penalty.max()
        ridges = np.append(ridges.max(initial=weakest), weakest)
    top, bottom = np.round(2 * np.log10(ridges[[0, -1]]))
    return 10 ** (np.arange(max(top, bottom), bottom - 1, -1) / 2)


def _chance_deviance(n_candidates: int, size: int, n_coef: int) -> float:
    """About what the best `size` of so many useless features gain: 2·log C(p, k), and 1 for each coefficient."""
    return n_coef - 2 * (math.log(n_candidates + 1) + betaln(n_candidates - size + 1, size + 1))


def informative_rows(task: Task) -> float:
    """The independent rows, of balanced classes, that would tell as much."""
    family = task.family
    curvature = (
        family.curvature(family.constant(family.intercept_guess())).sum() if family.is_likelihood else 1.0
    )
    return family.count * min(4 * curvature / family.unit, 1) / task.inflation


def _is_ordinary(task: Task, size: int, n_candidates: int, n_coef: int) -> bool:
    """Whether nothing was selected, and the rows are enough for the plain estimates that users expect then."""
    return size == n_candidates and informative_rows(task) >= _ROWS_A_COEFFICIENT * n_coef


def may_overfit(task: Task, size: int) -> bool:
    """`overfits`, guessed before any fit, for a moderate signal."""
    count, p = task.family.count, task.matrix.shape[1]
    chance = task.inflation * _chance_deviance(p, size, size * math.prod(task.family.responses))
    return not _is_ordinary(task, size, p, size) and _is_worth_shrinking(chance, count / 10, count)


def overfits(problem: Problem, fit: Solution) -> bool:
    """Whether chance accounts for more than a slight share of the evidence for this fit's features."""
    family, columns, base, width = problem.family.smooth(), fit.model.columns, problem.base, fit.model.width
    n_coef, n_kept = int(np.sum(~columns.always_kept)), base.model.columns.size
    if not n_coef or fit.unbounded:
        return bool(n_coef)
    chance = _chance_deviance(
        problem.size - n_kept, columns.size - n_kept, n_coef * math.prod(family.responses)
    )
    ratio = family.likelihood_ratio(family.value(base.eta), family.value(fit.eta), width)
    if family.least_dispersion is None:
        evidence = min(_wald(family, base.eta, fit.eta), ratio)
        # The 2 keeps a fit with next to no evidence from passing for a separation.
        is_sound = evidence + 2 > _COLLAPSED * ratio
    else:
        # Under heavy tails, chance gains more.
        evidence, is_sound = ratio, True
        chance *= max(ratio / max(calibrated_ratio(family, base.eta, fit.eta, width), 1), 1)
    if is_sound and _is_ordinary(problem.task, columns.size, problem.size, n_coef):
        return False
    return _is_worth_shrinking(problem.task.inflation * chance, evidence, family.count)


def _wald(family: Family, before: Array, after: Array) -> float:
    """Wald's statistic, which, unlike the likelihood ratio, collapses as the outcomes come near to separating."""
    change = after - before
    change = change - np.average(change, axis=-1, weights=family.curvature(after) + 1e-300, keepdims=True)
    return family.count * float(np.vdot(change, family.hessian_product(after)(change)))


def _is_worth_shrinking(chance: float, evidence: float, count: float) -> bool:
    """The best shrinkage is about chance / evidence, and it saves that share of `chance`."""
    return chance > _SLIGHT_SHRINKAGE * evidence and chance**2 > _SLIGHT_SAVING * count * evidence

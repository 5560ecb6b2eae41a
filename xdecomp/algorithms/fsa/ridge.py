"""The ridge of the final fit. Coefficients fitted to the rows that chose their features are too large."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import betaln

from ...matrix import Array
from .losses import Loss
from .problem import Problem, Task
from .saddlepoint import calibrated_ratio
from .solve import Solution, solve

# A fit keeps s = 0 if a ridge would shrink it by under the first share, or save under the second in deviance a row.
_SLIGHT_SHRINKAGE, _SLIGHT_SAVING = 0.05, 0.005
# A model of all the features also keeps it, given this many rows for each, unless its outcomes nearly separate:
# Wald's statistic is then well under this share of the likelihood ratio.
_ROWS_A_COEFFICIENT, _COLLAPSED = 5, 0.2
# The shares of a large model at which its loss is measured. Near separation it curves most near 0.
_SHARES = np.array([0, 1 / 64, 1 / 24, 0.1, 0.2, 0.35, 0.55, 0.75, 1])


def null_curvature(loss: Loss) -> float:
    return float(loss.curvature(loss.constant(loss.intercept_guess())).sum()) if loss.is_likelihood else 1.0


def candidate_ridges(task: Task) -> Array:
    """Two a decade, from one that leaves almost nothing of a coefficient to a weak prior."""
    scale = null_curvature(task.loss)
    if not task.settings.standardize:
        scale *= float(np.median(task.features.scale**2 * task.weighted.column_squares())) / task.loss.n_rows
    top, bottom = (round(2 * math.log10(scale * bound)) for bound in (30, 0.05 / task.loss.count))
    return 10 ** (np.arange(top, bottom - 1, -1) / 2)


def chance_deviance(n_candidates: int, size: int, n_coef: int) -> float:
    """About what the best `size` of so many useless features gain: 2·log C(p, k), and 1 for each coefficient."""
    return n_coef - 2 * (math.log(n_candidates + 1) + betaln(n_candidates - size + 1, size + 1))


def informative_rows(task: Task) -> float:
    """The independent rows, of balanced classes, that would tell as much."""
    loss = task.loss
    return loss.count * min(4 * null_curvature(loss) / loss.unit, 1) / task.inflation


def _is_ordinary(task: Task, size: int, n_candidates: int, n_coef: int) -> bool:
    """Whether nothing was selected, and the rows are enough for the plain estimates that users expect then."""
    return size == n_candidates and informative_rows(task) >= _ROWS_A_COEFFICIENT * n_coef


def may_overfit(task: Task, size: int) -> bool:
    """`overfits`, guessed before any fit, for a moderate signal."""
    count, p = task.loss.count, task.matrix.shape[1]
    chance = task.inflation * chance_deviance(p, size, size * math.prod(task.loss.responses))
    return not _is_ordinary(task, size, p, size) and _is_worth_shrinking(chance, count / 10, count)


def overfits(problem: Problem, fit: Solution) -> bool:
    """Whether chance accounts for more than a slight share of the evidence for this fit's features."""
    loss, columns, whole, base = problem.loss.smooth(), fit.model.columns, problem.whole.columns, problem.base
    n_coef, n_kept = int(np.sum(~columns.always_kept)), base.model.columns.size
    if not n_coef or fit.unbounded:
        return bool(n_coef)
    chance = chance_deviance(whole.size - n_kept, columns.size - n_kept, n_coef * math.prod(loss.responses))
    evidence = loss.likelihood_ratio(loss.value(base.eta), loss.value(fit.eta), len(columns.positions))
    is_ordinary = _is_ordinary(problem.task, columns.size, whole.size, n_coef)
    if loss.least_dispersion is None:
        wald = _wald(loss, base.eta, fit.eta)
        # The 2 keeps a fit with next to no evidence from passing for a separation.
        if is_ordinary and wald + 2 > _COLLAPSED * evidence:
            return False
        evidence = wald
    elif is_ordinary:
        return False
    else:
        # Under heavy tails, chance gains more.
        chance *= max(evidence / max(calibrated_ratio(loss, base.eta, fit.eta, len(columns.positions)), 1), 1)
    return _is_worth_shrinking(problem.task.inflation * chance, evidence, loss.count)


def _wald(loss: Loss, before: Array, after: Array) -> float:
    """Wald's statistic, which, unlike the likelihood ratio, collapses as the outcomes come near to separating."""
    change = after - before
    change = change - np.average(change, axis=-1, weights=loss.curvature(after) + 1e-300, keepdims=True)
    return loss.count * float(np.vdot(change, loss.hessian_product(after)(change)))


def _is_worth_shrinking(chance: float, evidence: float, count: float) -> bool:
    """The best shrinkage is about chance / evidence, and it saves that share of `chance`."""
    return chance > _SLIGHT_SHRINKAGE * evidence and chance**2 > _SLIGHT_SAVING * count * evidence


def ridge_path(problem: Problem, fit: Solution, ridges: Array) -> Iterator[Array]:
    """The predictor under each of these falling ridges, on the support of a fit that has none."""
    model, base = fit.model, problem.base
    start = model.starting_at(base.model.columns.positions, base.model.coef)
    if not len(ridges) or model.columns.always_kept.all():
        yield from [fit.eta] * len(ridges)
    elif model.is_small:
        coefs, start = [], start.with_loss(problem.loss.smooth())
        for s in ridges:
            start = replace(start, coef=solve(start, start.ridge(s), rough=True).model.coef)
            coefs.append(start.coef)
        yield from map(model.objective.exact.predict, coefs)
    else:
        # Each solve would take reads, so a large model is only scaled toward the base, by the best share for s.
        change = fit.eta - base.eta
        slopes = [np.vdot(problem.loss.slope(base.eta + share * change), change) for share in _SHARES]
        penalty = np.vdot(model.coef * model.ridge(1), model.coef)
        for s in ridges:
            yield base.eta + np.interp(0, slopes + s * penalty * _SHARES, _SHARES) * change

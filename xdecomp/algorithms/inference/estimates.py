"""Coefficients with robust standard errors, and joint tests."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import stats

from ...matrix import Array
from ...validation import Sampling
from .errors import Units, mean_test, quantile, units_of
from .regression import Optimum, Regression, determined, inverse

# A coefficient that rests on a single row or group has no degrees of freedom, and its residual is 0.
_FEWEST_CARRIERS = 1.5


class Estimates(NamedTuple):
    """NaN where the rows do not tell. `df` holds the degrees of freedom of each interval."""

    coef: Array
    se: Array
    lower: Array
    upper: Array
    p: Array
    df: Array


def estimates(
    model: Regression, optimum: Optimum, wanted: Array, sampling: Sampling, level: float
) -> Estimates:
    """Of the parameters at the positions `wanted`. Of several kinds of unit, the widest interval counts."""
    scores, hessian = model.derivatives(optimum.parameters)
    directions = inverse(hessian, optimum.basis)[wanted]
    coef = np.where(optimum.unknown | optimum.unbounded, np.nan, optimum.parameters)[wanted]
    influences = directions @ scores
    information = model.information(directions, optimum.parameters)
    own = model.family.held_at(model.eta(optimum.parameters)).own
    errors, freedoms, fitted = [], [], optimum.basis.shape[1] + (0 if own is None else len(own))
    for units in units_of(sampling, influences):
        # Satterthwaite's count of the units that carry each coefficient, which is small for a rare level.
        shares = units.sums(information)
        carriers = shares.sum(axis=1) ** 2 / (np.sum(shares**2, axis=1) + 1e-300)
        if units.are_blocks:
            variances, freedom = (
                _jackknife(model, optimum, units)[wanted],
                np.full(len(wanted), units.count - 1.0),
            )
        else:
            # The diagonal of the sandwich, H⁻¹·Var(scores)·H⁻¹.
            variances = np.sum(units.sums(influences) ** 2, axis=1) * model.family.sandwich_factor(
                units.count, fitted
            )
            # Each coefficient that is fitted uses up a unit, unless it varies within them.
            freedom = (carriers - 1) * max(1 - fitted / len(model.blocks) / units.count, 0.5)
        is_known = (carriers >= _FEWEST_CARRIERS) & ~np.isnan(coef)
        errors.append(np.where(is_known, np.sqrt(variances), np.nan))
        freedoms.append(np.where(is_known, freedom, np.nan))
    widest = np.argmax(errors * quantile(0.95, np.array(freedoms)), axis=0), np.arange(len(wanted))
    se, df = np.array(errors)[widest], np.array(freedoms)[widest]
    reach = se * quantile(level, df)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Estimates(coef, se, coef - reach, coef + reach, 2 * stats.t.sf(np.abs(coef / se), df), df)


def _jackknife(model: Regression, optimum: Optimum, units: Units) -> Array:
    """From one Newton step without each unit. Smooth features absorb so much of a smooth residual that a sandwich
    over blocks of time is far too small.
    """
    steps = []
    for unit in range(units.count):
        scores, hessian = model.on_rows(np.flatnonzero(units.codes != unit)).derivatives(optimum.parameters)
        steps.append(inverse(hessian, determined(hessian, hessian)) @ scores.sum(axis=1))
    return (units.count - 1) * np.var(steps, axis=0)


def joint_test(model: Regression, tested: Array, sampling: Sampling) -> float:
    """The p-value for the hypothesis that the parameters in this mask are all 0."""
    return score_test(*model.derivatives(model.maximise(~tested).parameters), tested, sampling)


def score_test(scores: Array, hessian: Array, tested: Array, sampling: Sampling) -> float:
    """The robust score test (Boos 1992), from the derivatives at the optimum of the other parameters.

    Wald's test would fail where a level has one row or no event, since its standard error is then about 0.
    """
    others = determined(hessian * np.outer(~tested, ~tested), hessian)
    efficient = np.eye(len(hessian))[tested] - hessian[tested] @ inverse(hessian, others)
    basis = determined(efficient @ hessian @ efficient.T, hessian)
    if not basis.size:
        return np.nan
    values = basis.T @ efficient @ scores
    return float(np.max([mean_test(values, units) for units in units_of(sampling, values, len(values))]))


def assumption_tests(
    model: Regression, optimum: Optimum, sets: Array, sampling: Sampling
) -> dict[str, Array]:
    """For each of the family's assumptions, a p-value for each set of columns. `sets` holds their masks."""
    checks = model.family.checks(model.eta(optimum.parameters), model.blocks[0].columns)
    found = {}
    for name, (scores, hessian) in checks.items():
        kept = (np.flatnonzero(np.append(np.ones(model.size), own)) for own in sets)
        tests = (
            score_test(scores[own], hessian[np.ix_(own, own)], own >= model.size, sampling) for own in kept
        )
        found[name] = np.fromiter(tests, float)
    return found

"""Intervals for any measure of a fixed model, by leaving out independent parts of the rows in turn."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...matrix import Array
from ...validation import Sampling
from .errors import quantile, units_of

_FEWEST_PARTS, _MOST_PARTS = 20, 200
# Parts get fewer as they cost more, which widens an interval by up to 7%. A call costs as much as 2,000 rows.
_ROWS_IN_ALL, _ROWS_PER_CALL = 500_000, 2000


def intervals(
    measure: Callable[[Array], Array],
    trials: Array,
    residuals: Array,
    sampling: Sampling,
    level: float,
    n_models: int = 1,
    are_losses: bool = False,
) -> Array:
    """The values of ``measure(rows)`` on all the rows, and their lower and upper limits, along a first axis.

    Where a measure is a share, `trials` counts the independent units behind it; elsewhere it is 0. `residuals`
    (series, rows) show how long the memory in time is.
    """
    count = residuals.shape[1]
    values, limits = measure(np.arange(count)), []
    most = int(np.clip(_ROWS_IN_ALL / (count + _ROWS_PER_CALL) / n_models, _FEWEST_PARTS, _MOST_PARTS))
    for units in units_of(sampling, residuals):
        # At random, since every m-th row of a sorted table would make parts more alike than chance does.
        parts = (np.random.default_rng(0).permutation(units.count) % most)[units.codes]
        freedom = int(parts.max())
        others = np.array([measure(np.flatnonzero(parts != part)) for part in range(freedom + 1)])
        squares = (others - others.mean(axis=0)) ** 2
        # Satterthwaite's degrees of freedom, which are few where a few large errors make up the variance.
        with np.errstate(divide="ignore", invalid="ignore"):
            carriers = np.fmin(2 * squares.mean(axis=0) ** 2 / squares.var(axis=0), 1) * freedom
        reach = quantile(level, np.where(trials > 0, freedom, carriers))
        limits.append(_limits(values, freedom * squares.mean(axis=0), trials, reach, are_losses))
    return np.array([values, np.min(limits, axis=0)[0], np.max(limits, axis=0)[1]])


def _limits(values: Array, variances: Array, trials: Array, reach: Array, are_losses: bool) -> Array:
    """Wilson's for a share, with the trials that would give its variance. Losses are symmetric in the logarithm."""
    sides = np.array([-reach, reach])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        spread = values * (1 - values)
        # With no mistake among them, the rows show no variance, and only their number can tell.
        weight = reach**2 * np.where((spread > 1e-12) & ~np.isnan(variances), variances / spread, 1 / trials)
        wilson = (values + weight / 2 + np.sign(sides) * np.sqrt(weight * (spread + weight / 4))) / (
            1 + weight
        )
        errors = sides * np.sqrt(variances)
        others = np.where(
            are_losses & (values > errors[1]), values * np.exp(errors / values), values + errors
        )
    return np.where(trials > 0, wilson.clip(0, 1), others)

"""The folds of `cur`, from `cv`, `groups` and `time`, and what a result says of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...algorithms.cur.approximation import Projection
from ...algorithms.cur.folds import FoldData
from ...algorithms.cur.regression import Estimator, HeldOut
from ...algorithms.cur.sensors import Sensors, affordable_folds
from ...algorithms.cur.spectrum import SHORT_RECORD
from ...matrix import Array
from ...validation import Curve
from .problem import CurProblem

# The leading modes, whose scores tell how long the data remembers.
MEMORY_MODES = 10


def fold_data(problem: CurProblem, count: int) -> FoldData | None:
    """For this many picked columns. There are no folds for ``cv=0``, or where the rows cannot be split."""
    settings, sampling, whole = problem.settings, problem.sampling, problem.whole
    if settings.cv == 0:
        return None
    if sampling.time is not None:
        sampling = sampling.spaced_for(problem.scores(MEMORY_MODES).T)
    elif sampling.count <= SHORT_RECORD:
        # So few rows would give another error if they stood in another order.
        sampling = sampling.ordered_by(problem.data.T.column_squares())
    if not (splits := sampling.splits(settings.cv, settings.random_state)):
        if settings.groups is not None:
            raise ValueError("groups puts every observation in one group, so none can be held out.")
        return None
    return FoldData(
        whole.matrix,
        problem.data if whole is problem.prepared else whole.weighted,
        problem.row_weights,
        splits if settings.cv is not None else splits[affordable_folds(count, len(splits))],
        settings.center,
        settings.standardize,
        settings.random_state,
        problem.targets,
        problem.pairwise,
        None if settings.method == "greedy" else problem.scores(problem.k),
    )


def held_out_variables(
    problem: CurProblem,
    data: FoldData,
    errors: HeldOut,
    sensors: Sensors,
    projection: Projection,
    loadings: Array,
) -> tuple[dict[str, Any], Array]:
    """The curve of root mean squares, and the error of each flat feature of the whole table, in its own units.

    Feature weights weigh the mean over the targets. `loadings` is Qcᵀ times all the prepared columns.
    """
    whole, targets, n = problem.whole, data.target_columns, problem.shape[0]
    weights = np.ones(len(whole.center)) if whole.weights is None else whole.weights
    counts = ~np.isnan(whole.center) & (weights != 0)
    if problem.target is not None:
        counts &= np.isin(np.arange(len(counts)), problem.target.positions)
    curve, total = Curve.of(errors.by_count, data.splits, data.weights), np.sum(weights[counts] ** 2)
    spread, squares = errors.spread, problem.joined.column_squares()
    if spread is None:
        span, picks = projection.columns, sensors.columns
        estimator = Estimator(span.right * span.values, n * errors.ridge, n * sensors.rule.noise[picks])
        spread = estimator.fitted_errors(picks, loadings, squares)[targets]
    # Rounding sets a floor, which also keeps a pick's own error from being divided by as zero.
    spread = np.maximum(spread, np.finfo(float).eps * squares[targets])
    deviations, own = np.where(counts, 0, np.nan), whole.layout.features.positions[targets]
    # The final picks have seen the held-out rows, so their errors are scaled up to the honest total.
    deviations[own] = np.sqrt(spread / spread.sum() * curve.mean[-1]) * np.abs(
        whole.scale[own] / weights[own]
    )
    variables = {
        "cv_error": ("n_selected", np.sqrt(curve.mean / total)),
        "cv_error_sd": ("n_selected", replace(curve, losses=np.sqrt(curve.losses / total)).error),
    }
    return variables, deviations

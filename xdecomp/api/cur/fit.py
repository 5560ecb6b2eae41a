"""`cur`: the columns and rows that matter most."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...algorithms.cur.approximation import Projection, check_selection_size, project
from ...algorithms.cur.mixture import MAX_COMPONENTS, MODELS
from ...algorithms.cur.regression import Estimator, HeldOut, ridge_by_gcv
from ...algorithms.cur.selection import Selection
from ...algorithms.cur.sensors import MOST_VALIDATED, FoldsOf, Sensors, choose, validated
from ...algorithms.cur.spectrum import greedy_columns, select_columns, sharing_reads
from ...algorithms.cur.stages import smallest_within
from ...arguments import shared_arguments
from ...labels import Axis, Dim, Variables
from ...labels.fitting.pairwise import MissingOrPairwise
from ...matrix import Array
from ...runtime import Callback, report, running
from .problem import CurProblem
from .settings import CurSettings


@shared_arguments
def cur(
    data: Any,
    k: float | None = None,
    *,
    columns: float | None = None,
    rows: float | None = None,
    n_columns: int | None = None,
    n_rows: int | None = None,
    method: str = "greedy",
    center: bool = True,
    standardize: bool = False,
    cv: Any = None,
    groups: Any = None,
    noise: Any = None,
    include: Any = None,
    exclude: Any = None,
    cost: Any = None,
    max_cost: float | None = None,
    feature_groups: Any = None,
    per_group: Any = None,
    correlation: Any = None,
    correlation_type: str = "partial",
    correlation_method: str = "pearson",
    max_error: float | None = None,
    weights: Any = None,
    dim: Dim = None,
    variables: Variables = None,
    missing: MissingOrPairwise = "raise",
    feature_weights: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """Select the columns C and the rows R that stand for the data A best, as A ≈ C U R with U = C⁺ A R⁺.

    The result predicts every feature of new observations from the selected ones, and gives the error to expect.

    Parameters
    ----------
    k : int or float, optional
        How many singular vectors the leverage scores use, or the proportion of the variance, in (0, 1),
        that they must reach. With "greedy" or "deim" it follows the number of columns, if that is given.
        Otherwise the default is 0.8.
    columns, rows : float, optional
        The proportions to select, in (0, 1], rounded up. ``rows=1`` keeps every row.
    n_columns, n_rows : int, optional
        The same as counts. With neither form, k columns and 2k rows are selected.
    method : {"greedy", "deim", "leverage", "mixture", "random"}
        Take, one at a time, whatever lowers the error most; the interpolation points of the singular
        vectors; the top leverage scores; those above a quantile of a Gaussian mixture fitted to them; or a
        sample weighted by them. Only the first two avoid near-duplicates.
    center : bool
        Subtract each feature's mean.
    cv : int or scikit-learn splitter, optional
        The folds that choose the ridges and measure the error. The default is 5, which are contiguous
        blocks along time. 0 gives plain least squares, with no held-out error.
    groups : str or labelled array, optional
        Observations to hold out together, such as ``"time.year"``.
    noise : float or labelled array, optional
        The standard deviation of future readings, in the data's units: one, or one for each feature.
    include, exclude : labels, (lat, lon) tuples or a boolean mask, optional
        Features that are always selected, and count toward the size; and ones that never are, but are
        still predicted.
    cost : str or labelled array, optional
        Each feature's price. Greedy then picks by gain for the price.
    max_cost : float, optional
        The most to spend, included features too. A column size then is an upper limit.
    feature_groups : str or labelled array, optional
        Each feature's group, such as the scale of a questionnaire's item.
    per_group : int or dict, optional
        The most picks from one group: one number, or one for each group. Without a column size, each
        group gives that many.
    correlation : str or labelled array, optional
        An external variable. Each column's leverage is divided by 1 − ρ², where ρ is their correlation
        given all the other columns.
    correlation_type : {"partial", "semipartial"}
        Whether the other columns are removed from both, or from the external variable only.
    correlation_method : {"pearson", "spearman", "kendall"}
        The rank correlations hold the data in memory.
    max_error : float, optional
        With "greedy", select the fewest columns whose relative error is at most this. A column
        size then is an upper limit, and without a row size there are twice as many rows as columns.
    weights : str or labelled array, optional
        The observations' weights. Only their proportions matter.
    missing : {"raise", "drop", "drop_features", "mean", "pairwise"}
        What to do about scattered NaN: raise, drop those observations, drop those features, fill in the
        feature's mean, or take each covariance from the observations that have both features.

    Returns
    -------
    xarray.Dataset
        `column_order` (1 is the first pick, 0 is not selected), `column_leverage` and `prediction_sd` over
        the features; `cv_error` and `cv_error_sd` along `n_selected`; `row_order` and `row_leverage` over
        the observations; `U`, `relative_error`, `absolute_error`, `svd_error` and `explained_variance_ratio`.
        Its accessor has `summary`, `selected`, `transform`, `predict`, `score`, `factors`, `reconstruct`
        and `plot`.

    Examples
    --------
    >>> fit = xdecomp.datasets.load_breast_cancer().decomp.cur(n_columns=5, standardize=True)
    >>> fit.decomp.selected()
    """
    settings = CurSettings(
        k=k,
        columns=columns,
        rows=rows,
        n_columns=n_columns,
        n_rows=n_rows,
        method=method,
        center=center,
        standardize=standardize,
        cv=cv,
        groups=groups,
        noise=noise,
        include=include,
        exclude=exclude,
        cost=cost,
        max_cost=max_cost,
        feature_groups=feature_groups,
        per_group=per_group,
        correlation=correlation,
        correlation_type=correlation_type,
        correlation_method=correlation_method,
        max_error=max_error,
        weights=weights,
        dim=dim,
        variables=variables,
        missing=missing,
        feature_weights=feature_weights,
        random_state=random_state,
    )
    with running("cur", progress, callback):
        return fit_cur(data, settings)


def check_size(problem: CurProblem, k: int) -> None:
    # These two make the size an upper limit, which may be far off.
    if problem.settings.max_error is None and problem.settings.max_cost is None:
        columns, rows = problem.counts(k)
        check_selection_size(problem.shape, int(columns[0]), int(rows[0]))


def fit_cur(data: Any, settings: CurSettings, in_sample: bool = False) -> xr.Dataset:
    """With `in_sample`, the picks are those of `dcur`, which judges by the error on the fitted rows."""
    problem = CurProblem(data, settings, check_size)
    matrix, (folds, gappy) = problem.matrix, problem.folds()
    sensors, known_rows = select_sensors(problem, None if in_sample else folds)
    order, (n, _), k = sensors.selection.order, problem.shape, problem.k
    row_counts = problem.counts(k)[1] if known_rows is None else known_rows.counts
    check_selection_size(problem.shape, len(order), int(row_counts[0]))
    is_too_many = settings.cv is None and len(order) > MOST_VALIDATED
    steps: list[Callable[[], Any]] = [
        lambda: known_rows or problem.select_rows(range(k, k + 1), row_counts)[0],
        lambda: (
            sensors if folds is None or is_too_many else validated(sensors, problem.spectrum, folds, gappy)
        ),
    ]
    # Tall data is read for its left singular vectors, and the folds share that read.
    rows, sensors = sharing_reads(steps, matrix) if n > matrix.shape[1] else (step() for step in steps)
    shares, svd_errors = problem.shares_and_errors()
    cross = sensors.search.cross if sensors.search and len(sensors.search.picks) == len(order) else None
    mean_square = problem.spectrum.mean_square
    sensors = replace(sensors, search=None, folds=None)
    problem.release_vectors()

    report("approximating", 0, 1)
    every_row = len(rows.order) == n and problem.pairwise is None
    projection = project(
        matrix, order, None if every_row else problem.data.take(rows=rows.order), cross=cross
    )
    if is_too_many:
        explained = np.vecdot(projection.loadings, projection.loadings)
        ridge = ridge_by_gcv(projection.columns.values, explained, matrix.squared_norm(), n, mean_square)
        sensors = replace(sensors, ridge=ridge)
    return _result(problem, sensors, rows, projection, shares, svd_errors[-1])


def select_sensors(problem: CurProblem, folds: FoldsOf | None) -> tuple[Sensors, Selection | None]:
    """The columns; and with `max_error`, the rows that were chosen with them."""
    settings, rule, spectrum, k = problem.settings, problem.rule, problem.spectrum, problem.k
    columns, rows = problem.counts(k)
    if settings.max_error is None:
        return choose(rule, spectrum, int(columns[0]), folds), None

    def select(column_counts: Array, row_counts: Array) -> tuple[Selection, Selection]:
        search = greedy_columns(rule, spectrum, int(column_counts[-1]), 0.0)
        (rows,) = problem.select_rows(range(k, k + 1), row_counts)
        return select_columns(rule, spectrum, k, column_counts, search), rows

    most = int(columns[0]) if settings.column_size.is_given else rule.constraints.most_picks()
    sizes = max(len(rule.constraints.include), 1), most
    fixed_rows = int(rows[0]) if settings.row_size.is_given else None
    found = smallest_within(problem.matrix, problem.data, select, settings.max_error, sizes, fixed_rows)
    return Sensors(rule, found[0], None), found[1]


def _result(
    problem: CurProblem,
    sensors: Sensors,
    rows: Selection,
    projection: Projection,
    shares: Array,
    svd_error: float,
) -> xr.Dataset:
    layout, columns, weights = problem.layout, sensors.selection, problem.prepared.row_weights
    linking = projection.linking_matrix(rows.order)
    variables = {
        **_selection_variables("column", columns, layout.features),
        **_selection_variables("row", rows, layout.observations),
        # With the rows' weights folded in, C U R takes the observations as they are.
        "U": (
            ("selected_column", "selected_row"),
            linking if weights is None else linking * np.sqrt(weights[rows.order]),
        ),
        "relative_error": np.sqrt(projection.residual / problem.matrix.squared_norm()),
        "absolute_error": np.sqrt(projection.residual),
        "svd_error": svd_error,
        "explained_variance_ratio": ("component", shares),
        "basis_weights": (("selected_column", "basis"), projection.whitening),
        "basis_loadings": layout.features.wrap(projection.loadings, "basis"),
        "ridge": sensors.ridge,
        "selection_ridge": sensors.selection_ridge,
        **_given_by_feature(problem, columns.order),
    }
    coords = {
        "k": problem.k,
        "n_columns": len(columns.order),
        "n_rows": len(rows.order),
        "component": np.arange(1, problem.k + 1),
        "basis": np.arange(1, projection.columns.rank + 1),
        "selected_column": _pick_labels(layout.features, columns.order),
        "selected_row": _pick_labels(layout.observations, rows.order),
    }
    if sensors.held_out is not None:
        variables |= _held_out_variables(problem, sensors, sensors.held_out, projection)
        coords["n_selected"] = np.arange(len(columns.order) + 1)
    if columns.mixture is not None:
        coords |= {"mixture_size": np.arange(1, MAX_COMPONENTS + 1), "mixture_model": list(MODELS)}
    return problem.result("cur", variables, coords)


def _given_by_feature(problem: CurProblem, order: Array) -> dict[str, Any]:
    given, features = problem.by_feature, problem.layout.features
    everywhere, picks = replace(features, kept=None), features.positions[order]
    variables: dict[str, Any] = {}
    if given.noise is not None:
        variables["noise"] = everywhere.wrap(given.noise)
    if given.cost is not None:
        variables |= {"cost": everywhere.wrap(given.cost), "total_cost": given.cost[picks].sum()}
    if given.groups is not None:
        labels = np.array([*map(str, given.group_labels), ""])
        variables["selected_column_group"] = "selected_column", labels[given.groups[picks]]
    return variables


def _held_out_variables(
    problem: CurProblem, sensors: Sensors, errors: HeldOut, projection: Projection
) -> dict[str, Any]:
    """Root mean squares. Feature weights weigh the mean over the features, and leave the units as they are."""
    prepared, features = problem.prepared, problem.layout.features
    weights = np.ones(features.size) if prepared.weights is None else prepared.weights
    squares = errors.by_count / np.sum(weights[~np.isnan(prepared.center)] ** 2)
    by_fold, spread = np.sqrt(squares), 1 - errors.weights @ errors.weights
    variance = errors.weights @ (by_fold - errors.weights @ by_fold) ** 2 / (spread or np.nan)
    column_squares, column_errors, n = problem.matrix.column_squares(), errors.spread, problem.shape[0]
    if column_errors is None:
        order, span = sensors.selection.order, projection.columns
        estimator = Estimator(span.right * span.values, n * sensors.ridge, n * sensors.rule.noise[order])
        column_errors = estimator.fitted_errors(order, projection.loadings, column_squares)
    deviations = np.where(np.isnan(prepared.center) | (weights == 0), np.nan, 0)
    deviations[features.positions] = np.sqrt(errors.by_column(column_errors, column_squares)) * np.abs(
        prepared.scale[features.positions] / weights[features.positions]
    )
    prediction_sd = replace(features, kept=None).wrap(deviations)
    # Saved results without this mark hold it on the standardised scale.
    prediction_sd.attrs["scale"] = "data"
    return {
        "cv_error": ("n_selected", np.sqrt(errors.weights @ squares)),
        "cv_error_sd": ("n_selected", np.sqrt(variance / len(by_fold))),
        "prediction_sd": prediction_sd,
    }


def _pick_labels(axis: Axis, order: Array) -> Array:
    """The labels of a selection; where one label takes several coordinates, the picks' numbers."""
    keys = axis.flat_keys(axis.positions[order])
    return keys.popitem()[1] if len(keys) == 1 else np.arange(1, len(order) + 1)


def _selection_variables(name: str, selection: Selection, axis: Axis) -> dict[str, Any]:
    order = np.zeros(len(selection.leverage), dtype=np.int64)
    order[selection.order] = np.arange(1, len(selection.order) + 1)
    variables: dict[str, Any] = {
        f"{name}_leverage": axis.wrap(selection.leverage),
        f"{name}_order": axis.wrap(order),
        f"selected_{name}_order": (f"selected_{name}", order[selection.order]),
    }
    if (mixture := selection.mixture) is not None and selection.cutoffs is not None:
        padding = np.full(MAX_COMPONENTS - len(mixture.weights), np.nan)
        parameters = {"weight": mixture.weights, "mean": mixture.means, "sd": mixture.deviations}
        variables |= {
            f"{name}_bic": (("mixture_size", "mixture_model"), mixture.bic),
            f"{name}_mixture_model": mixture.model,
            f"{name}_mixture_size": len(mixture.weights),
            **{
                f"{name}_mixture_{key}": ("mixture_component", np.append(values, padding))
                for key, values in parameters.items()
            },
            f"{name}_cutoff": selection.cutoffs[0],
        }
    return variables

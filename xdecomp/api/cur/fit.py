"""`cur`: the columns and rows that matter most."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import xarray as xr

from ...algorithms.cur.approximation import check_selection_size, project
from ...algorithms.cur.search import greedy_columns, select_columns
from ...algorithms.cur.seasons import share_left_by_months
from ...algorithms.cur.selection import Selection
from ...algorithms.cur.sensors import Sensors, choose, validated
from ...algorithms.cur.spectrum import sharing_reads
from ...algorithms.cur.stages import smallest_within
from ...arguments import shared_arguments
from ...labels import Dim, Variables
from ...labels.fitting.folds import warn_if_ordered
from ...labels.fitting.pairwise import MissingOrPairwise
from ...labels.fitting.seasons import months_of
from ...matrix import Array, Matrix
from ...runtime import Callback, report, running
from .folds import MEMORY_MODES, fold_data
from .problem import CurProblem
from .result import Checks, cur_result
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
    adjust: Any = None,
    target: Any = None,
    together: Any = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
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
    target : mask, labels, name of a field, or labelled object, optional
        What the picks should predict, in place of every feature: part of the data, or another object on the
        same observations. `cv_error`, `predict` and `score` then speak of it. Part of the data may itself be
        picked, unless it is in `exclude`.
    together : name, list of names, or labelled array, optional
        A dimension or level along which features are picked whole, such as "variable" or "depth"; or another
        coordinate or array, whose equal values are. Each such site counts once, at its dearest feature's cost.
    cv : int or scikit-learn splitter, optional
        The folds that choose the ridge and measure the error. The default is 5, which are blocks along time.
        0 gives plain least squares, with no held-out error.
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
    settings = CurSettings.of(locals())
    with running("cur", progress, callback):
        return fit_cur(data, settings)


def check_size(problem: CurProblem, k: int) -> None:
    # These two make the size an upper limit, which may be far off.
    if problem.settings.max_error is None and problem.settings.max_cost is None:
        columns, rows = problem.counts(k)
        check_selection_size(problem.shape, problem.in_columns(int(columns[0])), int(rows[0]))


def fit_cur(data: Any, settings: CurSettings, in_sample: bool = False) -> xr.Dataset:
    """With `in_sample`, the picks are those of `dcur`, which judges by the error on the fitted rows."""
    problem = CurProblem(data, settings, check_size)
    if in_sample:
        problem.rule = replace(problem.rule, uptime=None)
    sensors, known_rows = select_sensors(problem, settings.cv != 0 and not in_sample)
    columns, n, k = sensors.columns, problem.shape[0], problem.k
    row_counts = problem.counts(k)[1] if known_rows is None else known_rows.counts
    check_selection_size(problem.shape, len(columns), int(row_counts[0]))
    folds = fold_data(problem, len(columns))

    def select_rows() -> tuple[Selection, Matrix | None]:
        rows = known_rows or problem.select_rows(range(k, k + 1), row_counts)[0]
        is_all = len(rows.order) == n and problem.pairwise is None
        return rows, None if is_all else problem.data.take(rows=rows.order)

    steps: dict[str, Callable[[], Any]] = {"rows": select_rows}
    if folds is not None:
        steps["errors"] = partial(validated, sensors, problem.spectrum, folds)
        if (months := months_of(problem.table, problem.layout.observations)) is not None:
            steps["seasonal"] = partial(share_left_by_months, folds, months)
    done = dict(zip(steps, sharing_reads(list(steps.values()), problem.data), strict=True))
    (rows, row_values), checks = done["rows"], None
    if folds is not None:
        warn_if_ordered(problem.sampling, settings.time, problem.scores(MEMORY_MODES).T, cv=settings.cv)
        checks = Checks(replace(folds, scores=None), done["errors"], done.get("seasonal"))
    shares, svd_errors = problem.shares_and_errors()
    search, sensors = sensors.search, replace(sensors, search=None)
    cross = search.cross if search and len(search.picks) == len(sensors.selection.order) else None
    del search, folds, steps
    problem.release_vectors()

    report("approximating", 0, 1)
    projection = project(problem.matrix, columns, row_values, cross=cross)
    return cur_result(problem, sensors, rows, projection, checks, shares, svd_errors[-1])


def select_sensors(problem: CurProblem, with_ridge: bool) -> tuple[Sensors, Selection | None]:
    """The columns; and with `max_error`, the rows that were chosen with them."""
    settings, rule, spectrum, k = problem.settings, problem.rule, problem.spectrum, problem.k
    columns, rows = problem.counts(k)
    if settings.max_error is None:
        return choose(rule, spectrum, int(columns[0]), with_ridge), None

    def select(column_counts: Array, row_counts: Array) -> tuple[Selection, Selection]:
        search = greedy_columns(rule, spectrum, int(column_counts[-1]), 0.0)
        (rows,) = problem.select_rows(range(k, k + 1), row_counts)
        return select_columns(rule, spectrum, k, column_counts, search), rows

    most = int(columns[0]) if settings.column_size.is_given else rule.constraints.most_picks()
    sizes = max(len(rule.constraints.include), 1), most
    fixed_rows = int(rows[0]) if settings.row_size.is_given else None
    found = smallest_within(problem.matrix, problem.data, select, settings.max_error, sizes, fixed_rows)
    return Sensors(rule, found[0]), found[1]

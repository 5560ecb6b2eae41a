"""`cur`: the columns and rows that matter most."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.cur.approximation import check_selection_size, project
from ..algorithms.cur.mixture import MAX_COMPONENTS, MODELS
from ..algorithms.cur.selection import Selection
from ..algorithms.cur.stages import smallest_within
from ..arguments import check_number, shared_arguments
from ..labels import Axis, Dim, Missing, Variables
from ..matrix import Array
from ..runtime import Callback, report, running
from .cur_problem import CurProblem, Size


@shared_arguments
def cur(
    data: Any,
    k: float | None = None,
    *,
    columns: float | None = None,
    rows: float | None = None,
    n_columns: int | None = None,
    n_rows: int | None = None,
    method: str = "leverage",
    center: bool = False,
    standardize: bool = False,
    correlation: Any = None,
    correlation_type: str = "partial",
    correlation_method: str = "pearson",
    max_error: float | None = None,
    dim: Dim = None,
    variables: Variables = None,
    missing: Missing = "raise",
    feature_weights: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """Approximate the data A by some of its own columns C and rows R, as C U R with U = C⁺ A R⁺.

    Parameters
    ----------
    k : int or float, optional
        How many singular vectors the leverage scores use, or the proportion of the variance, in (0, 1),
        that they must reach. The default is 0.8.
    columns, rows : float, optional
        The proportions to select, in (0, 1], rounded up. ``rows=1`` keeps every row.
    n_columns, n_rows : int, optional
        The same as counts. With neither form, k columns and 2k rows are selected.
    method : {"leverage", "mixture", "random", "deim", "greedy"}
        Take the top leverage scores; those above a quantile of a Gaussian mixture fitted to them; a
        sample weighted by them; the pivots of QR on the singular vectors; or, one at a time, whatever
        lowers the error most. The last two avoid near-duplicates, and leave much smaller errors on
        smooth fields.
    center : bool
        Subtract each feature's mean.
    correlation : str or labelled array, optional
        An external variable. Each column's leverage is divided by 1 − ρ², where ρ is their correlation
        given all the other columns.
    correlation_type : {"partial", "semipartial"}
        Whether the other columns are removed from both, or from the external variable only.
    correlation_method : {"pearson", "spearman", "kendall"}
        The rank correlations hold the data in memory.
    max_error : float, optional
        With ``method="greedy"``, select the fewest columns whose relative error is at most this. A column
        size then is an upper limit, and without a row size there are twice as many rows as columns.

    Returns
    -------
    xarray.Dataset
        `column_leverage` and `column_order` over the features (1 is the first pick, 0 is not selected),
        `row_leverage` and `row_order` over the observations, `U`, `relative_error`, `absolute_error`,
        `svd_error` and `explained_variance_ratio`. Its accessor has `summary`, `selected`, `transform`,
        `factors`, `reconstruct`, `predict` and `plot`.

    Examples
    --------
    >>> fit = xdecomp.datasets.load_breast_cancer().decomp.cur(k=5, standardize=True)
    >>> fit.decomp.selected()
    """
    given = dict(locals())
    sizes = Size.checked("columns", columns, n_columns), Size.checked("rows", rows, n_rows)
    if max_error is not None:
        max_error = check_number("max_error", max_error, "(0, 1)")
        if method != "greedy":
            raise ValueError(f"max_error={max_error} needs method='greedy', but method is {method!r}.")
    with running("cur", progress, callback):
        return _fit(
            CurProblem(given, sizes, _check_size if max_error is None else lambda problem, k: None), max_error
        )


def _check_size(problem: CurProblem, k: int) -> None:
    columns, rows = problem.counts(k)
    check_selection_size(problem.shape, int(columns[0]), int(rows[0]))


def _fit(problem: CurProblem, max_error: float | None) -> xr.Dataset:
    matrix, layout = problem.matrix, problem.layout
    n_columns, n_rows = (int(counts[0]) for counts in problem.counts(problem.k))
    if max_error is not None:
        most, fixed_rows = (
            n_columns if problem.sizes[0].is_given else matrix.shape[1],
            n_rows if problem.sizes[1].is_given else None,
        )
        n_columns, n_rows = smallest_within(matrix, problem.selectors, problem.k, max_error, most, fixed_rows)
        check_selection_size(matrix.shape, n_columns, n_rows)
    columns, rows = (
        selector.select(problem.k, np.array([count]))
        for selector, count in zip(problem.selectors, (n_columns, n_rows), strict=True)
    )
    shares, svd_errors = problem.spectrum()
    problem.release_vectors()
    report("approximating", 0, 1)
    projection = project(matrix, columns.order, None if len(rows.order) == matrix.shape[0] else rows.order)
    variables = {
        **_selection_variables("column", columns, layout.features),
        **_selection_variables("row", rows, layout.observations),
        "U": (("selected_column", "selected_row"), projection.linking_matrix(rows.order)),
        "relative_error": np.sqrt(projection.residual / matrix.squared_norm()),
        "absolute_error": np.sqrt(projection.residual),
        "svd_error": svd_errors[-1],
        "explained_variance_ratio": ("component", shares),
        "basis_weights": (("selected_column", "basis"), projection.whitening),
        "basis_loadings": layout.features.wrap(projection.loadings, "basis"),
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
    if columns.mixture is not None:
        coords |= {
            "mixture_size": np.arange(1, MAX_COMPONENTS + 1),
            "mixture_model": list(MODELS),
        }
    return problem.result("cur", variables, coords)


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

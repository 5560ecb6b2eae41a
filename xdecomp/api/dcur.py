"""`dcur`: the error of CUR over a grid of ranks, column counts and row counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.cur.search import greedy_columns, select_columns
from ..algorithms.cur.stages import check_grid_size, stage_errors
from ..arguments import check_flag, check_number, rounded_up, shared_arguments
from ..labels import Dim, Variables
from ..labels.fitting.pairwise import MissingOrPairwise
from ..matrix import Array, side_by_side
from ..runtime import Callback, running
from .cur.problem import CurProblem
from .cur.settings import CurSettings

_FIRST_PROPORTION = 0.01


@shared_arguments
def dcur(
    data: Any,
    k: float | None = None,
    *,
    columns: float | None = None,
    rows: float | None = None,
    n_columns: int | Sequence[int] | None = None,
    n_rows: int | Sequence[int] | None = None,
    dynamic_columns: bool = False,
    dynamic_rows: bool = False,
    skip: float = 0.05,
    method: str = "leverage",
    center: bool = True,
    standardize: bool = False,
    adjust: Any = None,
    include: Any = None,
    exclude: Any = None,
    correlation: Any = None,
    correlation_type: str = "partial",
    correlation_method: str = "pearson",
    weights: Any = None,
    dim: Dim = None,
    variables: Variables = None,
    missing: MissingOrPairwise = "raise",
    feature_weights: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """Dynamic CUR: the error of `cur` at every rank up to k, crossed with several selection sizes.

    One SVD serves the whole grid, and the data is read no more often than for a single stage.

    Parameters
    ----------
    k : int or float, optional
        The largest rank, or the proportion of the variance that sets it. The default is 0.8.
    columns, rows : float, optional
        The largest proportions to select, in (0, 1].
    n_columns, n_rows : int or list of int, optional
        The same as counts. A list is that axis's grid.
    dynamic_columns, dynamic_rows : bool
        Also try the proportions 0.01, 0.01 + skip, ... that lie below the requested one.
    skip : float
        The step between those proportions.
    method, center, include, exclude, correlation, correlation_type, correlation_method, weights, missing
        As in `cur`, except that the default method is "leverage", whose picks depend on k.

    Returns
    -------
    xarray.Dataset
        `relative_error` over (`k`, `n_columns`, `n_rows`), and `svd_error` and `explained_variance_ratio`
        over `k`. With ``method="mixture"``, `columns_kept` and `rows_kept` give the counts that each
        cut-off leaves. Its accessor has `optimal_stage`, `refit`, `summary` and `plot`.
    """
    settings = CurSettings.of(locals(), is_dynamic=True)
    dynamic = check_flag("dynamic_columns", dynamic_columns), check_flag("dynamic_rows", dynamic_rows)
    skip = check_number("skip", skip, "(0, 1]")

    def grids(problem: CurProblem, k: int) -> list[Array]:
        columns, rows = (
            _ladder(int(counts[0]), total, skip) if is_dynamic and len(counts) == 1 else counts
            for counts, total, is_dynamic in zip(problem.counts(k), problem.totals, dynamic, strict=True)
        )
        return [np.unique(np.maximum(columns, len(problem.constraints.include))), rows]

    def check_size(problem: CurProblem, k: int) -> None:
        columns, rows = grids(problem, k)
        spanned_rows = 0 if rows[0] == problem.shape[0] else int(rows[-1])
        check_grid_size(problem.shape, (k, len(columns), len(rows)), int(columns[-1]), spanned_rows)

    with running("dcur", progress, callback):
        problem = CurProblem(data, settings, check_size)
        return _fit(problem, *grids(problem, problem.k))


def _ladder(top: int, total: int, skip: float) -> Array:
    """The distinct counts that the proportions 0.01, 0.01 + skip, ... give, up to `top`."""
    if skip * total < 1:
        return np.arange(min(rounded_up(_FIRST_PROPORTION, total), top), top + 1)
    counts = [rounded_up(proportion, total) for proportion in np.arange(_FIRST_PROPORTION, top / total, skip)]
    return np.unique(np.minimum([*counts, top], top))


def _fit(problem: CurProblem, column_counts: Array, row_counts: Array) -> xr.Dataset:
    matrix, rule, spectrum, ranks = problem.matrix, problem.rule, problem.spectrum, range(1, problem.k + 1)
    search = greedy_columns(rule, spectrum, int(column_counts[-1]), 0.0) if rule.method == "greedy" else None
    columns = side_by_side(lambda k: select_columns(rule, spectrum, k, column_counts, search), ranks, matrix)
    rows = problem.select_rows(ranks, row_counts)
    shares, svd_errors = problem.shares_and_errors()
    variables: dict[str, Any] = {
        "relative_error": (("k", "n_columns", "n_rows"), stage_errors(matrix, problem.data, columns, rows)),
        "svd_error": ("k", svd_errors),
        "explained_variance_ratio": ("k", shares),
    }
    if rule.method == "mixture":
        variables["columns_kept"] = ("k", "n_columns"), [selection.counts for selection in columns]
        variables["rows_kept"] = ("k", "n_rows"), [selection.counts for selection in rows]
    if problem.variable is not None:
        variables["correlation_target"] = replace(problem.layout.observations, kept=None).wrap(
            problem.variable
        )
    coords = {"k": np.array(ranks), "n_columns": column_counts, "n_rows": row_counts}
    return problem.result("dcur", variables, coords)

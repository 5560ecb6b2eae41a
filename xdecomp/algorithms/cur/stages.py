"""Dynamic CUR: the error of many nested selections for the reads of one, and the stage to settle on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...linalg.orthogonal import NestedBasis, nested_bases
from ...linalg.svd import ZERO_SHARE
from ...matrix import Array, Matrix, parallel_map
from ...runtime import check_fits, report
from .approximation import PSEUDO_INVERSE_CUTOFF, project
from .selection import Selection, Selector

_PARALLEL_OPERATIONS = 5e9
# Where less than this share is left, subtracting what is explained would lose too many digits.
_CANCELS = 1e-2
# Errors under this are rounding, and their ups and downs mean nothing.
_ERROR_FLOOR = 1e-10


def check_grid_size(shape: tuple[int, int], grid: tuple[int, int, int], columns: int, rows: int) -> None:
    """`columns` and `rows` count the lines that any stage selects."""
    (n, p), (ranks, column_stages, row_stages) = shape, grid
    spans = min(columns, n) * (p + columns) + (min(rows, p) * (rows + 5 * min(rows, p)) if rows else 0)
    check_fits(
        8 * (3 * ranks * column_stages * row_stages + ranks * (n + p) + spans),
        f"A grid of {ranks:,} × {column_stages:,} × {row_stages:,} stages, "
        f"over {columns:,} columns and {rows or n:,} rows,",
        "Lower k, columns or rows, pass a larger skip",
    )


def stage_errors(matrix: Matrix, columns: Sequence[Selection], rows: Sequence[Selection]) -> Array:
    """Relative errors of shape (selections, column stages, row stages).

    The matrix is projected once, on everything that any stage selects. The rest is small arrays.
    """
    all_rows = all(selection.counts.min() == matrix.shape[0] for selection in rows)
    column_union = np.unique(np.concatenate([selection.order for selection in columns]))
    row_union = None if all_rows else np.unique(np.concatenate([selection.order for selection in rows]))
    grid = len(columns), len(columns[0].counts), len(rows[0].counts)
    check_grid_size(matrix.shape, grid, len(column_union), 0 if row_union is None else len(row_union))
    # Rows that are about as many as they are long gain nothing from a basis of their own.
    as_they_are = row_union is None or 2 * len(row_union) > matrix.shape[1]
    projection = project(matrix, column_union, None if as_they_are else row_union, ZERO_SHARE)
    core, row_coordinates = projection.core, None
    if projection.rows is not None:
        row_coordinates = projection.rows.right * projection.rows.values
    elif row_union is not None:
        row_coordinates = np.ascontiguousarray(matrix.select(rows=row_union).to_dense())
    else:
        core = np.transpose(np.linalg.qr(core.T, mode="r"))
    shared = core, projection.residual, projection.columns.right * projection.columns.values, row_coordinates
    items = [
        (
            np.searchsorted(column_union, c.order),
            c.counts,
            r.order if row_union is None else np.searchsorted(row_union, r.order),
            r.counts,
        )
        for c, r in zip(columns, rows, strict=True)
    ]
    work = len(columns[0].order) * core.shape[0] ** 2
    work += 0 if all_rows else len(rows[0].order) * core.shape[1] ** 2
    if len(items) * work > _PARALLEL_OPERATIONS:
        inside = parallel_map(_inner_residuals, items, *shared)
    else:
        inside = []
        for item in items:
            inside.append(_inner_residuals(item, *shared))
            report("stages", len(inside), len(items))
    return np.sqrt((projection.residual + np.array(inside)) / matrix.squared_norm())


def _inner_residuals(
    item: tuple[Array, ...], core: Array, outside: float, columns: Array, rows: Array | None
) -> Array:
    """What each stage leaves of the core. `outside` is what lies beyond it."""
    column_order, column_counts, row_order, row_counts = item
    if rows is None:
        stages = np.arange(len(row_counts))
        row_bases = [NestedBasis(np.eye(core.shape[1]), None, np.full(len(stages), core.shape[1]), stages)]
    else:
        row_bases = nested_bases(rows[row_order].T, row_counts, PSEUDO_INVERSE_CUTOFF)
    total, residuals = np.vdot(core, core), np.empty((len(column_counts), len(row_counts)))
    for left in nested_bases(columns[column_order].T, column_counts, PSEUDO_INVERSE_CUTOFF):
        half = left.onto(core)
        for right in row_bases:
            inner = right.onto(half.T)
            remaining = total - _sums_before(_sums_before(inner**2, right.sizes).T, left.sizes)
            if remaining.min() + outside < _CANCELS * total:
                remaining = _added_up(core, left, half, right, inner)
            residuals[left.stages[:, None], right.stages] = remaining
    return residuals


def _added_up(core: Array, left: NestedBasis, half: Array, right: NestedBasis, inner: Array) -> Array:
    """The same from squares alone, so that nothing cancels."""
    beyond_columns = np.sum((core - left.combined(half)) ** 2) + _sums_from(np.vecdot(half, half), left.sizes)
    beyond_rows = np.sum((half.T - right.combined(inner)) ** 2, axis=0) + _sums_from(inner**2, right.sizes)
    return beyond_columns[:, None] + _sums_before(beyond_rows.T, left.sizes)


def _sums_before(values: Array, ends: Array) -> Array:
    """For each end, the sum of the entries before it on the first axis."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=sums[1:])
    return sums[ends]


def _sums_from(values: Array, starts: Array) -> Array:
    return _sums_before(values[::-1], len(values) - starts)


def smallest_within(
    matrix: Matrix,
    selectors: tuple[Selector, Selector],
    k: int,
    max_error: float,
    most_columns: int,
    rows: int | None,
) -> tuple[int, int]:
    """The first number of columns whose error is at most `max_error`, and its rows: `rows`, or twice as many."""
    size = 0
    while size < most_columns:
        sizes = np.arange(size + 1, min(max(2 * size, 32), most_columns) + 1)
        row_sizes = np.minimum(2 * sizes, matrix.shape[0]) if rows is None else np.array([rows])
        errors = stage_errors(matrix, [selectors[0].select(k, sizes)], [selectors[1].select(k, row_sizes)])[0]
        errors = errors.diagonal() if rows is None else errors[:, 0]
        if (errors <= max_error).any():
            first = int(np.argmax(errors <= max_error))
            return int(sizes[first]), rows or int(row_sizes[first])
        size = int(sizes[-1])
    raise ValueError(
        f"max_error={max_error} is out of reach: {size:,} columns and {row_sizes[-1]:,} rows leave a relative "
        f"error of {errors[-1]:.4g}. Allow more columns or rows (rows=1 keeps them all), or raise max_error."
    )


@dataclass(frozen=True)
class OptimalStage:
    """Positions in the grid, and the mean errors by column and by row count that led there."""

    position: tuple[int, int, int]
    by_columns: Array
    by_rows: Array


def optimal_stage(errors: Array, limit: float) -> OptimalStage:
    by_columns, by_rows = errors.mean(axis=(0, 2)), errors.mean(axis=(0, 1))
    column, row = _elbow(by_columns, limit), _elbow(by_rows, limit)
    by_rank = errors[:, column, row]
    return OptimalStage(
        (int(np.argmax(by_rank <= by_rank.min() + _ERROR_FLOOR)), column, row), by_columns, by_rows
    )


def _elbow(errors: Array, limit: float) -> int:
    """The first position by which the relative drops add up to `limit` percent of their total."""
    errors = np.maximum(errors, _ERROR_FLOOR)
    running = np.append(0, np.cumsum(1 - errors[1:] / errors[:-1]))
    return int(np.argmax(running >= running[-1] * limit / 100 - _ERROR_FLOOR))

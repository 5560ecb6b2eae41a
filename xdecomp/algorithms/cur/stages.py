"""Dynamic CUR: the error of many nested selections for the reads of one, and the stage to settle on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...linalg import Svd
from ...linalg.orthogonal import NestedBasis, nested_bases
from ...linalg.svd import ZERO_SHARE
from ...matrix import Array, Matrix, side_by_side
from ...runtime import check_fits
from .approximation import PSEUDO_INVERSE_CUTOFF, project
from .selection import Selection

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


def stage_errors(
    matrix: Matrix, data: Matrix, columns: Sequence[Selection], rows: Sequence[Selection]
) -> Array:
    """Relative errors of shape (selections, column stages, row stages). The rows are those of `data`.

    The matrix is projected once, on everything that any stage selects. Within that core, each selection's
    stages are nested, so one ordered orthogonalisation on each axis gives them all.
    """
    all_rows = all(selection.counts.min() == data.shape[0] for selection in rows)
    column_union = np.unique(np.concatenate([selection.order for selection in columns]))
    row_union = np.empty(0, np.intp) if all_rows else np.unique(np.concatenate([each.order for each in rows]))
    grid = len(columns), len(columns[0].counts), len(rows[0].counts)
    check_grid_size(data.shape, grid, len(column_union), len(row_union))
    projection = project(matrix, column_union, None if all_rows else data.take(rows=row_union), ZERO_SHARE)
    # With every row kept, only the products of the core's rows count.
    core = np.transpose(np.linalg.qr(projection.core.T, mode="r")) if all_rows else projection.core

    def bases(span: Svd, union: Array, selection: Selection) -> list[NestedBasis]:
        coordinates = span.right[np.searchsorted(union, selection.order)] * span.values
        return nested_bases(coordinates.T, selection.counts, PSEUDO_INVERSE_CUTOFF)

    def residuals(number: int) -> Array:
        left_over = np.empty(grid[1:])
        whole = NestedBasis(np.eye(core.shape[1]), None, np.full(grid[2], core.shape[1]), np.arange(grid[2]))
        row_bases = [whole] if projection.rows is None else bases(projection.rows, row_union, rows[number])
        for left, right in product(bases(projection.columns, column_union, columns[number]), row_bases):
            left_over[left.stages[:, None], right.stages] = _residuals(core, left, right)
        return left_over

    inside = side_by_side(residuals, range(len(columns)), matrix, 6 * core.nbytes)
    return np.sqrt((projection.residual + np.array(inside)) / matrix.squared_norm())


def _residuals(core: Array, left: NestedBasis, right: NestedBasis) -> Array:
    """What each pair of stages leaves of the core. It is added up from squares, so that nothing cancels."""
    half = left.onto(core)
    inner = right.onto(half.T)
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
    data: Matrix,
    select: Callable[[Array, Array], tuple[Selection, Selection]],
    max_error: float,
    column_range: tuple[int, int],
    rows: int | None,
) -> tuple[Selection, Selection]:
    """The fewest columns whose error is at most `max_error`, and their rows: `rows`, or twice as many."""
    size, most_columns = column_range[0] - 1, column_range[1]
    while size < most_columns:
        sizes = np.arange(size + 1, min(max(2 * size, 32), most_columns) + 1)
        row_sizes = np.minimum(2 * sizes, data.shape[0]) if rows is None else np.array([rows])
        by_column, by_row = select(sizes, row_sizes)
        errors = stage_errors(matrix, data, [by_column], [by_row])[0]
        errors = errors.diagonal() if rows is None else errors[:, 0]
        if (errors <= max_error).any():
            first = int(np.argmax(errors <= max_error))
            return by_column.first(sizes[first]), by_row.first(rows or row_sizes[first])
        size = int(sizes[-1])
    raise ValueError(
        f"max_error={max_error} is out of reach: {len(by_column.order):,} columns and {row_sizes[-1]:,} rows "
        f"leave a relative error of {errors[-1]:.4g}. Allow more columns or rows "
        "(rows=1 keeps them all), or raise max_error."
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

"""What each of the view's operations does to one tile."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from . import blocks
from .blocks import TILE_CELLS, Array, Block, scale_rows, times
from .store import Partial, pick


class Response(NamedTuple):
    """What `Matrix.sweep` takes from each block of rows, and gives back merged.

    `back` has one row for each row of the block, and returns as ``A.T @ back``. `totals` and `stacks` merge
    as in `Partial`.
    """

    back: Any = None
    totals: tuple[Any, ...] = ()
    stacks: tuple[Array, ...] = ()
    curvature: Any = None
    squares: Any = None


def low_rank(left: Array, right: Array) -> Array:
    """``left @ right``, or an array that broadcasts to it."""
    if len(right) != 1:
        return left @ right
    # With an inner dimension of one, `@` leaves BLAS for a slow loop. Centring needs no product at all.
    if left[0, 0] == 1 and (left == 1).all():
        return right
    return np.multiply.outer(left[:, 0], right[0])


def stack_product(product: Array) -> Response:
    return Response(stacks=(product,))


def send_back(product: None, operand: Array) -> Response:
    return Response(operand)


def fused(tile: Block, row_scale: Array | None, left: Array | None, *operands: Any) -> Partial:
    *per_row, forward, correction, respond = operands
    product = None
    if forward is not None:
        product = scale_rows(times(tile, forward), row_scale)
        if left is not None:
            product -= low_rank(left, correction)
    back, totals, stacks, curvature, squares = respond(product, *per_row)
    stacks = (*stacks, *(np.empty((tile.shape[0], 0)) if w is None else w for w in (curvature, squares)))
    if back is None:
        return Partial((0, 0, *totals), stacks)
    return Partial(
        (times(tile.T, scale_rows(back, row_scale)), 0 if left is None else left.T @ back, *totals), stacks
    )


def gram(tile: Block, row_scale: Array | None, *operands: Array | None) -> Partial:
    tile = scale_rows(tile, row_scale)
    return Partial(
        (blocks.gram(tile), *(0 if operand is None else times(tile.T, operand) for operand in operands))
    )


def gram_columns(tile: Block, row_scale: Any, left: Any, columns: Array, *by_column: Any) -> Partial:
    chosen = _entries(tile[:, columns], row_scale, left, *by_column)
    return Partial((tile.T @ scale_rows(chosen, row_scale), 0 if left is None else left.T @ chosen))


def moments_by_rows(tile: Block, operand: Array, weights: Array) -> Partial:
    return Partial(totals=(times(tile.T, operand), blocks.squared(tile).T @ weights))


def moments_by_columns(tile: Block, operand: Array, weights: Array) -> Partial:
    return Partial(stacks=(times(tile, operand), blocks.squared(tile) @ weights))


def _entries(tile: Block, row_scale: Any, left: Any, column_scale: Any, right: Any) -> Array:
    entries = scale_rows(scale_rows(blocks.densify(tile), row_scale).T, column_scale).T
    if left is None:
        return entries
    # Scaling has made a copy, which is ours to change.
    return np.subtract(entries, low_rank(left, right.T), out=None if column_scale is None else entries)


def dense(tile: Block, *view: Any) -> Partial:
    return Partial(stacks=(_entries(tile, *view),))


def _entries_in_strips(
    tile: Block, row_scale: Any, left: Any, *by_column: Any
) -> Iterator[tuple[slice, Array]]:
    """Strips small enough to stay in cache."""
    step = max(TILE_CELLS // 8 // tile.shape[1], 1)
    for start in range(0, tile.shape[0], step):
        rows = slice(start, start + step)
        yield rows, _entries(tile[rows], pick(row_scale, rows), pick(left, rows), *by_column)


def norm(tile: Block, *view: Any) -> Partial:
    return Partial((sum(np.einsum("ij,ij->", strip, strip) for _, strip in _entries_in_strips(tile, *view)),))


def rough_gram(tile: Block, *view: Any) -> Partial:
    single = np.empty_like(tile, dtype=np.float32)
    for rows, strip in _entries_in_strips(tile, *view):
        single[rows] = strip
    return Partial(((single.T @ single).astype(np.float64),))

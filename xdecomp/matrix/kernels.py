"""The arithmetic on one tile, in the tile's own namespace. Operands and outcomes are NumPy arrays."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from . import planner
from .blocks import Array, Block, cut, densify, with_values
from .device import beside, namespace, on_device, to_host


def rows_times(rows: Array, array: Array) -> Array:
    """``rows @ array``, for one row or several, and a NumPy array."""
    if rows.ndim == 2 and planner.takes_vectors_in_turn(len(rows), array.size):
        return np.matmul(np.ascontiguousarray(rows)[:, None], array)[:, 0]
    return rows @ array


def times(tile: Block, operand: Array) -> Array:
    """``tile @ operand``."""
    if isinstance(tile, np.ndarray):
        return rows_times(operand.T, tile.T).T
    return tile @ operand if sp.issparse(tile) else to_host(tile @ beside(operand, tile))


def strips(tile: Block, width: int = 0, breadth: int | None = None) -> Iterator[slice]:
    """Runs of rows that are small enough to copy, and thick enough for a product with `width` vectors."""
    rows = tile.shape[0]
    step = planner.copied_thickness(rows, breadth or tile.shape[1], width, tile)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def columns_times(tile: Block, columns: Array | None, operand: Array) -> Array:
    """``tile[:, columns] @ operand``."""
    if columns is None or sp.issparse(tile):
        return times(tile if columns is None else cut(tile, slice(None), columns), operand)
    pieces = [times(cut(tile, own, columns), operand) for own in strips(tile, breadth=len(columns))]
    return np.concatenate(pieces)


def elementwise(operation: str, strip: Block, operand: Block, spent: Block = None) -> Block:
    """Into `spent` where it fits. Dask's workers hand freed memory straight back, so a new strip is slow there."""
    if isinstance(spent, np.ndarray) and len(spent) >= len(strip):
        return getattr(np, operation)(strip, operand, out=spent[: len(strip)])
    return getattr(namespace(strip), operation)(strip, beside(operand, strip))


def squares_times(tile: Block, weights: Array) -> Array:
    """``(tile * tile) @ weights``."""
    if sp.issparse(tile):
        return with_values(tile, tile.data**2) @ weights
    width = weights.shape[1]
    if isinstance(tile, np.ndarray) and tile.strides[0] < tile.strides[1]:
        # Strips follow the layout in memory.
        return sum(times(squares.T, weights[own]) for own, squares in _squared_strips(tile.T, width))  # type: ignore[return-value]
    return np.concatenate([times(squares, weights) for _, squares in _squared_strips(tile, width)])


def _squared_strips(tile: Block, width: int) -> Iterator[tuple[slice, Block]]:
    """Each is overwritten by the next."""
    squares = None
    for own in strips(tile, width):
        squares = elementwise("multiply", tile[own, :], tile[own, :], squares)
        yield own, squares


def gram(tile: Block, weights: Array, columns: Array | None = None) -> Array:
    """``B.T @ diag(weights) @ B``, for B these columns of the tile. Rows of weight 0 are skipped."""
    chosen = slice(None) if columns is None else columns
    if sp.issparse(tile):
        tile, chosen = cut(tile.tocsr(), slice(None), chosen), slice(None)
        if tile.nnz < planner.DENSE_GRAM_DENSITY * tile.shape[0] * tile.shape[1]:
            weighted = with_values(tile, tile.data * np.repeat(np.sqrt(weights), np.diff(tile.indptr)))
            weighted = weighted if weights.all() else weighted[np.flatnonzero(weights)]
            return (weighted.T @ weighted).toarray()
    elif columns is None and np.all(weights == 1):
        return to_host(tile.T @ tile)
    size = tile.shape[1] if columns is None else len(columns)
    total, scaled = np.zeros((size, size)), None
    for own in strips(tile, size, size):
        roots = np.sqrt(weights[own])
        if size * np.mean(roots == 0) > planner.GATHER_VECTORS:
            strip, roots = cut(tile, own.start + np.flatnonzero(roots), chosen), roots[roots > 0]
        else:
            strip = cut(tile, own, chosen)
        scaled = elementwise(
            "multiply", strip if on_device(strip) else densify(strip), roots[:, None], scaled
        )
        total += to_host(scaled.T @ scaled)
    return total

"""The first read of a store: column statistics, missing values and, on request, the Gram matrix."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from . import blocks
from .blocks import Array, Block
from .store import Partial, Store


@dataclass(frozen=True)
class Survey:
    """Statistics of each column over its values that are not NaN.

    `scatter` is the sum of squared deviations from `mean`; an infinity makes it non-finite. `stored`
    counts explicit values. `gram` is the centred Gram matrix, and holds where NaN fill whole lines only.
    """

    count: Array
    mean: Array
    scatter: Array
    stored: Array
    missing_per_row: Array
    gram: Array | None = None


@dataclass(frozen=True)
class _Moments:
    count: Any
    mean: Array
    scatter: Array
    stored: Any

    def __add__(self, other: _Moments) -> _Moments:
        """Chan's update, which never subtracts large sums."""
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            gap = other.mean - self.mean
            # In place, because there may be millions of columns.
            mean = gap * share
            gap *= mean
            gap *= self.count
            gap += self.scatter
            gap += other.scatter
            mean += self.mean
            return _Moments(count, mean, gap, self.stored + other.stored)


class _Scratch(threading.local):
    """One buffer a thread. Dask's workers hand freed memory straight back, so a new one a tile is slow."""

    buffer = np.empty(0)

    def like(self, tile: Array) -> Array:
        if self.buffer.size < tile.size:
            self.buffer = np.empty(tile.size)
        return self.buffer[: tile.size].reshape(
            tile.shape, order="F" if tile.strides[0] < tile.strides[1] else "C"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _Scratch, ()


def survey(store: Store, with_gram: bool = False) -> Survey:
    rows, columns = store.shape
    with_gram = with_gram and not store.is_sparse and store.can_sweep(0)
    if store.natural_axis == 1 and not with_gram:
        (missing,), (count, mean, scatter, stored) = store.sweep(1, _column_tile, shared=(_Scratch(),))
        return Survey(count, mean, scatter, stored, np.broadcast_to(missing, rows))
    totals, (missing,) = store.sweep(
        0, _row_tile, shared=(with_gram, _Scratch()), width=columns if with_gram else 0
    )
    moments = totals[0]
    count, stored = np.broadcast_to(moments.count, columns), np.broadcast_to(moments.stored, columns)
    gram = _centred_gram(totals[1], totals[2], moments.mean) if with_gram else None
    return Survey(count, moments.mean, moments.scatter, stored, missing, gram)


def _row_tile(tile: Block, with_gram: bool, scratch: _Scratch) -> Partial:
    moments, missing, anchored = _measure(blocks.densify(tile) if with_gram else tile, with_gram, scratch)
    return Partial((moments, *anchored), (np.broadcast_to(missing, tile.shape[0]),))


def _column_tile(tile: Block, scratch: _Scratch) -> Partial:
    moments, missing, _ = _measure(tile.T, False, scratch)
    count, stored = (np.broadcast_to(part, tile.shape[0]) for part in (moments.count, moments.stored))
    return Partial((missing,), (count, moments.mean, moments.scatter, stored))


def _measure(tile: Block, with_gram: bool, scratch: _Scratch) -> tuple[_Moments, Any, tuple[Any, ...]]:
    """Deviations are taken from a value of the column itself, so a constant one gives exactly zero."""
    stored: Any
    with np.errstate(invalid="ignore", over="ignore"):
        if sp.issparse(tile):
            count, stored, missing, anchor, sums, squares = _sparse_sums(tile)
            anchored: tuple[Any, ...] = ()
        else:
            count, missing, anchor, deviations, sums = _dense_deviations(tile, scratch.like(tile))
            stored = len(tile)
            if with_gram:
                gram = blocks.gram(deviations)
                squares, anchored = gram.diagonal(), (gram, [(anchor, sums, np.max(count))])
            else:
                squares, anchored = np.einsum("ij,ij->j", deviations, deviations), ()
        offset = sums / np.maximum(count, 1)
        scatter = sums * offset
        np.maximum(np.subtract(squares, scatter, out=scatter), 0, out=scatter)
        offset += anchor
        return _Moments(count, offset, scatter, stored), missing, anchored


def _dense_deviations(tile: Array, deviations: Array) -> tuple[Any, Any, Array, Array, Array]:
    ones, anchor = np.ones(len(tile)), tile[0].copy()
    np.subtract(tile, anchor, out=deviations)
    sums = ones @ deviations
    if not np.isnan(sums).any():
        return len(tile), 0, anchor, deviations, sums
    absent = np.isnan(tile)
    count = len(tile) - absent.sum(axis=0)
    late = np.flatnonzero(absent[0])
    anchor[late] = np.where(count[late] > 0, tile[absent[:, late].argmin(axis=0), late], 0)
    np.subtract(tile, anchor, out=deviations)
    np.copyto(deviations, 0, where=absent)
    return count, absent.sum(axis=1), anchor, deviations, ones @ deviations


def _sparse_sums(tile: Block) -> tuple[Any, Array, Any, Array, Array, Array]:
    rows, columns = tile.shape
    values, ones = tile.data, np.ones(rows)
    stored = (ones @ blocks.with_values(tile, np.ones(len(values)))).astype(np.int64)
    count: Any = rows
    missing: Any = 0
    anchor, absent = np.zeros(columns), np.isnan(values)
    if (full := stored == rows).any():
        column = blocks.value_positions(tile, 1)
        usable = full[column] & ~absent
        anchor[column[usable]] = values[usable]
        values = values - anchor[column]
    if absent.any():
        count = rows - np.bincount(blocks.value_positions(tile, 1)[absent], minlength=columns)
        missing = np.bincount(blocks.value_positions(tile, 0)[absent], minlength=rows)
        values = np.where(absent, 0, values)
    sums, squares = (ones @ blocks.with_values(tile, part) for part in (values, values * values))
    return count, stored, missing, anchor, sums, squares


def _centred_gram(gram: Array, tiles: list[tuple[Array, Array, int]], mean: Array) -> Array:
    """Move each tile's products from its own anchor to the common mean, in one low-rank update."""
    anchors, sums, counts = (np.array(part) for part in zip(*tiles, strict=True))
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = anchors - mean
        halves = sums + gaps * (counts[:, None] / 2)
        gram += np.vstack([gaps, halves]).T @ np.vstack([halves, gaps])
        return gram

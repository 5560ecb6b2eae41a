"""Knots that follow each column's distribution, from sums alone, so that any storage gives the same ones.

They are the nested means: a column is split at its mean, each part at its own mean, and so on. That lies between
quantiles and equal steps, so the bulk and the tails both get knots, and it needs no sorting.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..runtime.compiling import kernel
from . import kernels
from .basis import matrix_as_stored
from .blocks import Array, Block, densify, value_positions
from .store import Partial, Store
from .view import Matrix

# A value that equals a mean must fall on the same side of it whatever the order of the sum.
_TIE = 1e-9


class Knots(NamedTuple):
    """`places` (columns, m) are values of the data, from the least to the greatest, and may repeat.

    `gram` (columns, m, m) holds the weighted mean products of the hat functions on them, so that of two
    functions with the values f and g there is ``f @ gram @ g``.
    """

    places: Array
    gram: Array

    def distinct(self, column: int) -> tuple[Array, Array]:
        """One column's knots without repeats, and the share of the weight that each one's hat holds."""
        places, codes = np.unique(self.places[column], return_inverse=True)
        shares = np.bincount(codes, self.gram[column].sum(axis=1))
        return places, shares / (shares.sum() or 1)

    def coarser(self, step: int) -> tuple[Knots, Array]:
        """Every so-manyth knot; and what takes values at those to values at all, (columns, m, fewer)."""
        places, fine = self.places[:, ::step], np.arange(self.places.shape[1])
        below = np.minimum(fine // step, places.shape[1] - 2)
        gaps = np.diff(places, axis=1)[:, below]
        upper = np.divide(self.places - places[:, below], gaps, out=np.zeros_like(gaps), where=gaps > 0)
        spread = np.zeros((*self.places.shape, places.shape[1]))
        spread[:, fine, below], spread[:, fine, below + 1] = 1 - upper, upper
        return Knots(places, spread.mT @ self.gram @ spread), spread


@dataclass(frozen=True)
class _Bins:
    """(columns, bins, 5): Σw, Σw·d and Σw·d², for d the distance from the bin's origin; the least and the greatest."""

    table: Array

    def __add__(self, other: _Bins) -> _Bins:
        table = self.table + other.table
        np.minimum(self.table[..., 3], other.table[..., 3], out=table[..., 3])
        np.maximum(self.table[..., 4], other.table[..., 4], out=table[..., 4])
        return _Bins(table)


def nested_means(matrix: Matrix, weights: Array, depth: int) -> Knots:
    """2**depth + 1 knots for each column, from the rows that have weight, in depth + 1 reads."""
    store, scale, offset = matrix_as_stored(matrix)
    splits, weights = np.empty((len(scale), 0)), weights / weights.sum()
    for level in range(depth + 1):
        # Each bin measures from a split beside it, which keeps the digits of its squares.
        origins = np.hstack([splits[:, :1], splits]) if level else np.zeros((len(scale), 1))
        weight, first, second, low, high = np.moveaxis(_binned(store, weights, origins), -1, 0)
        is_empty = weight == 0
        mean = origins + first / np.where(is_empty, 1, weight)
        low, high = np.where(is_empty, origins, low), np.where(is_empty, origins, high)
        if level < depth:
            splits = np.sort(np.hstack([splits, np.clip(mean + _TIE * (high - low), low, high)]), axis=1)
    places = np.maximum.accumulate(np.hstack([low[:, :1], np.where(is_empty, -np.inf, high)]), axis=1)
    # With u the place of a value between its two knots, its hats are 1 − u and u.
    lead, gaps = origins - places[:, :-1], np.diff(places, axis=1)
    inverse = np.divide(1, gaps, out=np.zeros_like(gaps), where=gaps > 0)
    u, uu = (first + lead * weight) * inverse, (second + 2 * lead * first + lead**2 * weight) * inverse**2
    gram, left = np.zeros((*places.shape, places.shape[1])), np.arange(gaps.shape[1])
    gram[:, left, left] = weight - 2 * u + uu
    gram[:, left + 1, left + 1] += uu
    gram[:, left, left + 1] = gram[:, left + 1, left] = u - uu
    return Knots(places * scale[:, None] - offset[:, None], gram)


def _binned(store: Store, weights: Array, origins: Array) -> Array:
    if store.natural_axis:
        return store.sweep(1, _column_tile, (origins,), (weights,), 1).stacks[0]
    return store.sweep(0, _row_tile, (weights,), (origins,), 5 * origins.shape[1]).totals[0].table


def _row_tile(tile: Block, weights: Array, origins: Array) -> Partial:
    return Partial((_Bins(_measure(tile, weights, origins)),))


def _column_tile(tile: Block, origins: Array, weights: Array) -> Partial:
    return Partial(stacks=(_measure(tile.T, weights, origins),))


def _measure(tile: Block, weights: Array, origins: Array) -> Array:
    table, count = np.zeros((*origins.shape, 5)), tile.shape[1]
    table[..., 3:] = np.inf, -np.inf

    def add(values: Array, columns: Array, by_row: Array, by_column: Array) -> None:
        arrays = (np.array(each, float, order="C") for each in (values, by_row, by_column, origins))
        _add_to_bins(table, columns.astype(np.intp), *arrays)

    if sp.issparse(tile):
        columns, own = value_positions(tile, 1), weights[value_positions(tile, 0)]
        add(tile.data[None], columns, np.ones(1), own)
        has_zeros = np.bincount(columns, own > 0, count) < np.count_nonzero(weights)
        of_zeros = np.maximum(weights.sum() - np.bincount(columns, own, count), 1e-300) * has_zeros
        add(np.zeros((1, count)), np.arange(count), np.ones(1), of_zeros)
        return table
    for rows in kernels.strips(tile):
        add(densify(tile[rows, :]), np.arange(count), weights[rows], np.ones(count))
    return table


@kernel
def _add_to_bins(
    table: Array, columns: Array, x: Array, by_row: Array, by_column: Array, origins: Array
) -> None:
    """The origins after the first are the splits."""
    for row in range(len(x)):
        for place, column in enumerate(columns):
            weight, value, part = by_row[row] * by_column[place], x[row, place], 0
            if weight == 0 or np.isnan(value):
                continue
            for split in range(1, origins.shape[1]):
                part += value > origins[column, split]
            distance = value - origins[column, part]
            table[column, part, 0] += weight
            table[column, part, 1] += weight * distance
            table[column, part, 2] += weight * distance**2
            table[column, part, 3] = min(table[column, part, 3], value)
            table[column, part, 4] = max(table[column, part, 4], value)

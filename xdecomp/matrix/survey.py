"""One read of a store: column statistics, missing values and, on request, the Gram matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from . import kernels
from .blocks import Array, Block, value_positions, with_values
from .device import beside, namespace, to_host
from .store import Partial, Store


@dataclass(frozen=True)
class Survey:
    """Statistics of each column over its values that are not NaN, under the rows' weights.

    `scatter` is the sum of squared deviations from `mean`; an infinity makes it non-finite. `count` and
    `stored`, which counts explicit values, ignore the weights. `gram` is the centred Gram matrix, and holds
    where NaN fill whole rows or columns only.
    """

    count: Array
    mean: Array
    scatter: Array
    stored: Array
    missing_per_row: Array
    gram: Array | None = None


@dataclass(frozen=True)
class Moments:
    """Of each column, over some rows: the total weight, the mean and the scatter, and perhaps the centred Gram."""

    weight: Any
    mean: Array
    scatter: Array
    gram: Array | None = None

    def __add__(self, other: Moments) -> Moments:
        """Chan's update, which never subtracts large sums."""
        weight = self.weight + other.weight
        share = other.weight / np.where(weight > 0, weight, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            gap, gram = other.mean - self.mean, None
            if self.gram is not None:
                gram = np.outer(gap * share * self.weight, gap)
                gram += self.gram
                gram += other.gram
            # In place, because there may be millions of columns.
            mean = gap * share
            gap *= mean
            gap *= self.weight
            gap += self.scatter
            gap += other.scatter
            mean += self.mean
            return Moments(weight, mean, gap, gram)


def survey(store: Store, with_gram: bool = False, weights: Array | None = None) -> Survey:
    rows, columns = store.shape
    with_gram = with_gram and store.can_sweep(0)
    if store.natural_axis == 1 and not with_gram:
        (missing,), (count, mean, scatter, stored) = store.sweep(1, _column_tile, shared=(weights,))
        return Survey(count, mean, scatter, stored, np.broadcast_to(missing, rows))
    width = 0 if store.is_sparse else 1
    (moments, count, stored), (missing,) = store.sweep(
        0, _row_tile, (weights,), (with_gram,), columns if with_gram else width
    )
    count, stored = np.broadcast_to(count, columns), np.broadcast_to(stored, columns)
    return Survey(count, moments.mean, moments.scatter, stored, missing, moments.gram)


def _row_tile(tile: Block, weights: Array | None, with_gram: bool) -> Partial:
    moments, count, stored, missing = _measure(tile, weights, with_gram)
    return Partial((moments, count, stored), (np.broadcast_to(missing, tile.shape[0]),))


def _column_tile(tile: Block, weights: Array | None) -> Partial:
    moments, count, stored, missing = _measure(tile.T, weights, False)
    count, stored = (np.broadcast_to(part, tile.shape[0]) for part in (count, stored))
    return Partial((missing,), (count, moments.mean, moments.scatter, stored))


def _measure(tile: Block, weights: Array | None, with_gram: bool) -> tuple[Moments, Any, Any, Any]:
    """Deviations are taken from an anchor, a value of the column itself, so a constant one gives exactly zero."""
    weights = np.ones(tile.shape[0]) if weights is None else weights
    with np.errstate(invalid="ignore", over="ignore"):
        measure = _sparse_sums if sp.issparse(tile) else _dense_sums
        (count, stored, missing), weight, anchor, sums, squares, gram = measure(tile, weights, with_gram)
        offset = sums / np.where(weight > 0, weight, 1)
        if gram is not None:
            gram -= np.outer(sums, offset)
        scatter = np.maximum(squares - sums * offset, 0)
        return Moments(weight, offset + anchor, scatter, gram), count, stored, missing


def _dense_sums(tile: Block, weights: Array, with_gram: bool) -> tuple[Any, ...]:
    xp, (rows, columns) = namespace(tile), tile.shape
    count, missing = np.full(columns, rows), np.zeros(rows, np.int64)
    (weight, anchor, sums, squares), gram, deviations = np.zeros((4, columns)), None, None
    for own in kernels.strips(tile, columns if with_gram else 0):
        strip, own_weights = tile[own, :], weights[own]
        # A column takes its anchor from the first strip where it has a value in a row with weight.
        first = int(own_weights.argmax())
        if own_weights[first] and not weight.all():
            values = to_host(strip[first, :])
            np.copyto(anchor, values, where=(weight == 0) & np.isfinite(values))
        deviations = kernels.elementwise("subtract", strip, anchor, deviations)
        own_sums, own_weight = kernels.times(deviations.T, own_weights), own_weights.sum()
        if np.isnan(own_sums).any():
            absent = xp.isnan(strip)
            gaps = to_host(xp.count_nonzero(absent, axis=0))
            count -= gaps
            missing[own] = to_host(xp.count_nonzero(absent, axis=1))
            late = np.flatnonzero((weight == 0) & (gaps < strip.shape[0]) & to_host(absent[first, :]))
            if late.size:
                values = to_host(xp.take(strip, beside(late, strip), axis=1))
                usable = np.isfinite(values) & (own_weights[:, None] > 0)
                anchor[late] = np.where(
                    usable.any(axis=0), values[usable.argmax(axis=0), range(late.size)], 0
                )
                deviations = kernels.elementwise("subtract", strip, anchor, deviations)
            deviations[absent] = 0.0
            own_sums = kernels.times(deviations.T, own_weights)
            if np.ptp(own_weights):
                own_weight = kernels.times(xp.astype(~absent, xp.float64).T, own_weights)
            else:
                own_weight = (strip.shape[0] - gaps) * own_weights[0]
        weight += own_weight
        sums += own_sums
        if with_gram:
            own_gram = kernels.gram(deviations, own_weights)
            gram = own_gram if gram is None else np.add(gram, own_gram, out=gram)
        else:
            deviations *= deviations
            squares += kernels.times(deviations.T, own_weights)
    return (
        (count, rows, missing),
        weight,
        anchor,
        sums,
        squares if gram is None else gram.diagonal().copy(),
        gram,
    )


def _sparse_sums(tile: Block, weights: Array, with_gram: bool) -> tuple[Any, ...]:
    (rows, columns), values = tile.shape, tile.data
    stored = (np.ones(rows) @ with_values(tile, np.ones(len(values)))).astype(np.int64)
    count: Any = rows
    missing: Any = 0
    weight = weights.sum()
    anchor, absent = np.zeros(columns), np.isnan(values)
    if (full := stored == rows).any():
        column = value_positions(tile, 1)
        usable = full[column] & np.isfinite(values) & (weights[value_positions(tile, 0)] > 0)
        anchor[column[usable]] = values[usable]
        values = values - anchor[column]
    if absent.any():
        row, column = (value_positions(tile, axis)[absent] for axis in (0, 1))
        count, missing = rows - np.bincount(column, minlength=columns), np.bincount(row, minlength=rows)
        present = np.count_nonzero(weights) > np.bincount(column, weights[row] > 0, columns)
        weight = (weight - np.bincount(column, weights[row], columns)) * present
        values = np.where(absent, 0, values)
    sums, squares = (weights @ with_values(tile, part) for part in (values, values * values))
    gram = kernels.gram(with_values(tile, values), weights) if with_gram else None
    return (count, stored, missing), weight, anchor, sums, squares, gram

"""Sums over the rows in which both of two columns are present."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from . import blocks, kernels
from .blocks import Array, Block
from .device import to_host
from .store import Partial, Store


def pair_sums(store: Store, shift: Array, weights: Sequence[Array]) -> list[Array]:
    """For each set of row weights w, an array (4, p, p), from one read of a store that may hold NaN.

    With x the values less `shift`, entry (i, j) holds Σw, Σw², Σw·xᵢ and Σw·xᵢ·xⱼ over the rows that have both.
    """
    return list(store.sweep(0, _step, (np.column_stack(weights),), (shift,), store.shape[1]).totals)


def _step(tile: Block, weights: Array, shift: Array) -> Partial:
    tile = to_host(tile)
    tile = sp.csr_array(tile) if sp.issparse(tile) else tile
    return Partial(tuple(_sums(tile[np.flatnonzero(w)], w[w != 0], shift) for w in weights.T))


def _sums(rows: Block, weights: Array, shift: Array) -> Array:
    """Sums over all the rows less those over the gaps, so that sparse rows stay sparse."""
    gaps: Any
    if not len(weights):
        return np.zeros((4, len(shift), len(shift)))
    if is_sparse := sp.issparse(rows):
        absent = np.isnan(rows.data)
        values, gaps = blocks.with_values(rows, np.where(absent, 0, rows.data)), rows.copy()
        gaps.data = absent.astype(float)
        gaps.eliminate_zeros()
    else:
        absent = np.isnan(rows)
        values, gaps = np.where(absent, 0, rows - shift), absent.astype(float)

    def present(w: Array) -> Array:
        lost = w @ gaps
        return w.sum() - lost - lost[:, None] + kernels.gram(gaps, w)

    counts = present(weights)
    squared = counts if np.all(weights == 1) else present(weights**2)
    sums = (weights @ values)[:, None] - blocks.densify(values.T @ (gaps * weights[:, None]))
    products = kernels.gram(values, weights)
    if is_sparse:
        products += counts * np.outer(shift, shift) - sums * shift - sums.T * shift[:, None]
        sums -= counts * shift[:, None]
    return np.array([counts, squared, sums, products])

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

# Under this share of gaps, a sparse product with them beats BLAS.
_SPARSE_GAPS = 0.1


def pair_sums(store: Store, shift: Array, weights: Sequence[Array]) -> list[Array]:
    """For each set of row weights w, an array (4, p, p), from one read of a store that may hold NaN.

    With x the values less `shift`, entry (i, j) holds Σw, Σw², Σw·xᵢ and Σw·xᵢ·xⱼ over the rows that have both.
    """
    totals = store.sweep(0, _step, (np.column_stack(weights),), (shift,), store.shape[1]).totals
    none = np.zeros((store.shape[1],) * 2)
    return [np.array([none + part for part in (w, w + excess, *rest)]) for w, excess, *rest in totals]


def _step(tile: Block, weights: Array, shift: Array) -> Partial:
    tile = to_host(tile)
    tile = sp.csr_array(tile) if sp.issparse(tile) else tile
    return Partial(
        tuple(_sums(tile if w.all() else tile[np.flatnonzero(w)], w[w != 0], shift) for w in weights.T)
    )


def _sums(rows: Block, weights: Array, shift: Array) -> tuple[Any, ...]:
    """Σw, Σ(w² − w) and the rest: sums over all the rows less those over the gaps, so that sparse rows stay sparse."""
    gaps: Any
    if not len(weights):
        return 0.0, 0.0, 0.0, 0.0
    if is_sparse := sp.issparse(rows):
        absent = np.isnan(rows.data)
        values, gaps = blocks.with_values(rows, np.where(absent, 0, rows.data)), rows.copy()
        gaps.data = absent.astype(float)
        gaps.eliminate_zeros()
    else:
        absent = np.isnan(rows)
        values = np.subtract(rows, shift, out=np.zeros(rows.shape), where=~absent)
        gaps = sp.csr_array(absent, dtype=float) if absent.mean() < _SPARSE_GAPS else absent.astype(float)

    def present(w: Array) -> Array:
        if not is_sparse and np.all(w == 1):
            # Single precision holds a tile's counts exactly.
            marks = (~absent).astype(np.float32)
            return (marks.T @ marks).astype(float)
        lost = w @ gaps
        return w.sum() - lost - lost[:, None] + kernels.gram(gaps, w)

    counts = present(weights)
    excess = 0.0 if np.all(weights == 1) else present(weights**2) - counts
    sums = (weights @ values)[:, None] - blocks.densify((gaps * weights[:, None]).T @ values).T
    products = kernels.gram(values, weights)
    if is_sparse:
        products += counts * np.outer(shift, shift) - sums * shift - sums.T * shift[:, None]
        sums -= counts * shift[:, None]
    return counts, excess, sums, products

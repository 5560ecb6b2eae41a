"""Ranking that does not depend on the last digits, which differ between kinds of storage.

Hundreds of steps widen those differences past `linalg.ties.TIE`, and each step ranks, so rounding serves here.
"""

from __future__ import annotations

import numpy as np

from ...matrix import Array

_HALF, _KEPT_BITS = np.array(2**27), np.array(-(2**28))


def coarse(values: Array) -> Array:
    """Rounded to about seven digits, whatever their size, so that duplicated features tie."""
    return ((values.view(np.int64) + _HALF) & _KEPT_BITS).view(np.float64)


def lowest(scores: Array, count: int) -> Array:
    """The positions of the `count` lowest scores. In a tie the later ones count as lower."""
    rounded = coarse(scores)
    if count == 1:
        return len(scores) - 1 - rounded[::-1].argmin(0, keepdims=True)
    cut = np.partition(rounded, count - 1)[count - 1]
    (positions,) = (rounded <= cut).nonzero()
    if surplus := len(positions) - count:
        return np.delete(positions, np.flatnonzero(rounded[positions] == cut)[:surplus])
    return positions


def highest(scores: Array, count: int) -> Array:
    """The positions of the `count` highest scores. In a tie the earlier ones count as higher."""
    return len(scores) - 1 - lowest(-scores[::-1], count)


def magnitudes(coef: Array) -> Array:
    """Each coordinate's absolute value, or its norm over the responses."""
    return np.abs(coef) if coef.ndim == 1 else np.sqrt(np.einsum("rj,rj->j", coef, coef))

"""Choices among entries that rounding must not decide: which are the largest, and a vector's sign."""

from __future__ import annotations

import numpy as np

from ..matrix import Array

# Values this close are equal. Their order would depend on how the data is stored.
TIE = 1e-9


def near_largest(values: Array, tie: float = TIE) -> Array:
    """A mask of the non-negative values that tie for the largest, along the last axis."""
    return values >= (1 - tie) * values.max(axis=-1, keepdims=True)


def largest(values: Array, count: int) -> Array:
    """A mask of the `count` largest non-negative values along the last axis. Ties go to the earlier."""
    size = values.shape[-1]
    if count >= size:
        return np.ones(values.shape, dtype=bool)
    edge = np.partition(values, size - count, axis=-1)[..., size - count, None]
    chosen = values >= (1 - TIE) * edge
    if np.count_nonzero(chosen) == count * edge.size:
        return chosen
    above = values > (1 + TIE) * edge
    tied = chosen & ~above
    return above | (tied & (tied.cumsum(axis=-1) <= count - above.sum(axis=-1, keepdims=True)))


def leading_signs(rows: Array) -> Array:
    """For each row, the factor ±1 that makes its largest entry positive."""
    leading = near_largest(np.abs(rows)).argmax(axis=1)
    return np.where(rows[np.arange(len(rows)), leading] < 0, -1.0, 1.0)

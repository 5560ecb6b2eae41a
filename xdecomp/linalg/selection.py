"""The best of some scores, under one rule for ties: the earlier position wins. Rounding decides nothing."""

from __future__ import annotations

import numpy as np

from ..matrix import Array

# Scores this close, relatively, are equal. Storage and threads change the last digits, and an iteration or
# a downdate widens that to about 1e-9.
TIE = 1e-8


def _lowest_tied(values: Array) -> Array:
    return values * (1 - TIE * np.sign(values))


def near_largest(values: Array) -> Array:
    """A mask of the values that tie for the largest, along the last axis."""
    return values >= _lowest_tied(values.max(axis=-1, keepdims=True))


def first_best(scores: Array) -> int:
    return int(near_largest(scores).argmax())


def largest(values: Array, count: int) -> Array:
    """A mask of the `count` largest values along the last axis. They may be negative or infinite."""
    size = values.shape[-1]
    if not 0 < count < size:
        return np.full(values.shape, count > 0)
    edge = np.partition(values, size - count, axis=-1)[..., size - count, None]
    # A scalar's arithmetic is several times quicker, and annealing comes here at every step.
    edge = edge[0] if values.ndim == 1 else edge
    chosen = values >= _lowest_tied(edge)
    if np.count_nonzero(chosen) == count * edge.size:
        return chosen
    above = values > -_lowest_tied(-edge)
    tied = chosen & ~above
    return above | (tied & (tied.cumsum(axis=-1) <= count - above.sum(axis=-1, keepdims=True)))


def best_first(scores: Array, count: int | None = None) -> Array:
    """The positions of the `count` largest scores, or of all, from the largest down."""
    # Scores that are zero but for rounding tie as well.
    scores = np.where(
        np.abs(scores) < TIE**2.5 * np.abs(scores[np.isfinite(scores)]).max(initial=0), 0, scores
    )
    chosen = np.flatnonzero(largest(scores, len(scores) if count is None else count))
    order = chosen[np.argsort(-scores[chosen])]
    ranks = np.cumsum(np.append(False, scores[order[1:]] < _lowest_tied(scores[order[:-1]])))
    return order[np.lexsort((order, ranks[: len(order)]))]


def leading_signs(rows: Array) -> Array:
    """For each row, the factor ±1 that makes its largest entry positive."""
    leading = near_largest(np.abs(rows)).argmax(axis=1)
    return np.where(rows[np.arange(len(rows)), leading] < 0, -1.0, 1.0)

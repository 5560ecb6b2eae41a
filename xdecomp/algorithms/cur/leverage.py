"""Leverage scores, and ranking that rounding cannot decide."""

from __future__ import annotations

import numpy as np

from ...linalg.ties import TIE, near_largest
from ...matrix import Array


def leverage_scores(vectors: Array) -> Array:
    """The mean squared entry of each row of the leading singular vectors. The scores sum to 1."""
    return np.einsum("ij,ij->i", vectors, vectors) / vectors.shape[1]


def best_first(scores: Array, count: int) -> Array:
    """The positions of the `count` largest scores. Ties go to the earlier position."""
    # Scores that are zero but for rounding tie as well.
    slack = 1e-20 * scores.max()
    candidates = np.arange(len(scores))
    if len(scores) > 2048 and 2 * count < len(scores):
        last = np.partition(scores, -count)[-count]
        candidates = np.flatnonzero(scores >= last * (1 - 100 * TIE) - slack)
    order = candidates[np.argsort(-scores[candidates])]
    ranked = scores[order]
    lower = ranked[1:] < ranked[:-1] * (1 - TIE) - slack
    if not lower.all():
        order = order[np.argsort(np.append(0, np.cumsum(lower)) * len(scores) + order)]
    return order[:count]


def first_best(scores: Array, tie: float = TIE) -> int:
    return int(near_largest(scores, tie).argmax())

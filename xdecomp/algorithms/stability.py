"""How selections differ between subsamples (Meinshausen and Bühlmann 2010; Nogueira, Sechidis and Brown 2018).

`selected` is a mask (subsamples, columns).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..linalg.selection import best_first
from ..matrix import Array, Matrix
from ..runtime import memory_budget, report

#: The correlation, of either sign, from which one feature stands in for another.
SUBSTITUTE_CORRELATION = 0.8
_NAMED_SUBSTITUTES = 3


def nogueira_index(selected: Array) -> float:
    """1 − mean(s²) / (q·(1 − q)), where s² is a column's variance and q the share that is selected.

    It is 1 if every subsample selects the same, and about 0 if they select at random.
    """
    frequency, count = selected.mean(axis=0), len(selected)
    variance, share = (frequency * (1 - frequency)).mean() * count / (count - 1), frequency.mean()
    return float(1 - variance / (share * (1 - share))) if variance else 1.0


class Substitutes(NamedTuple):
    """For each column, the share of subsamples that select it or a substitute.

    `commonest` lists, for each column of the support, the substitutes most often selected in its absence.
    """

    frequency: Array
    commonest: dict[int, Array]


def substitutes(centred: Matrix, selected: Array, support: Array) -> Substitutes:
    """Only correlations with the columns that were ever selected are needed, and those a few at a time."""
    ever, members = np.flatnonzero(selected.any(axis=0)), np.flatnonzero(support)
    norms = np.sqrt(centred.column_squares())
    norms = np.where(norms > 0, norms, np.inf)
    # A bit for each subsample, so that the subsamples of several columns are joined by one operation.
    packed = np.packbits(selected, axis=0).T
    covered, close = packed.copy(), np.zeros((len(members), len(ever)), bool)
    step = max(min(memory_budget() // 64, 2**23) // len(norms), 1)
    for start in range(0, len(ever), step):
        block = ever[start : start + step]
        # One column at a time stays in cache.
        for place, products in enumerate(centred.gram_columns(block).T, start):
            near = np.abs(products) >= SUBSTITUTE_CORRELATION * norms[ever[place]] * norms
            covered[np.flatnonzero(near)] |= packed[ever[place]]
            close[:, place] = near[members]
        report("substitutes", start + len(block), len(ever))
    commonest = {}
    for member, neighbours in zip(members.tolist(), close, strict=True):
        counts = selected[np.ix_(~selected[:, member], ever[neighbours])].sum(axis=0)
        commonest[member] = ever[neighbours][
            best_first(1.0 * counts, min(_NAMED_SUBSTITUTES, int(np.sum(counts > 0))))
        ]
    return Substitutes(np.bitwise_count(covered).sum(axis=1) / len(selected), commonest)


def component_frequency(matrix: Matrix, whole: Array, subsamples: Sequence[Array]) -> Array:
    """The share of subsamples in which each column belongs to each of the `whole` fit's components.

    Components are matched by the covariance of their scores, since two may share no feature and be the same.
    """
    from scipy.optimize import linear_sum_assignment

    images = matrix.normal(whole.T)
    images = images / np.sqrt(np.maximum(np.einsum("kj,jk->k", whole, images), 1e-300))
    counts = np.zeros(whole.shape)
    for weights in subsamples:
        likeness = np.abs(weights @ images)
        own, matched = linear_sum_assignment(
            likeness / (np.linalg.norm(likeness, axis=1)[:, None] + 1e-300), True
        )
        counts[matched] += weights[own] != 0
    return counts / len(subsamples)

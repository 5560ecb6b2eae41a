"""How often a predictor puts two observations in the right order: Harrell's C, and the AUC."""

from __future__ import annotations

import numpy as np

from ....matrix import Array


def concordance(
    time: Array,
    event: Array,
    risk: Array,
    weights: Array,
    start: Array | None = None,
    strata: Array | None = None,
) -> float:
    """Harrell's C: of the pairs whose order of failure is known, the share that `risk` orders rightly.

    An event is paired with those of its stratum who had entered before it and outlived it, as someone censored
    at its time did. Equal risks count a half. NaN without any pair.
    """
    start, strata = (
        np.full(len(time), -np.inf) if start is None else start,
        0 * time if strata is None else strata,
    )
    clock = np.unique([start, time], return_inverse=True)[1].reshape(2, -1)
    entry, exit_ = 2 * (clock + strata.astype(np.int64) * (clock.max() + 1))
    # Each row is counted from its exit back to its entry. Longest survivors come first, so that those who
    # outlived an event are a prefix, in which the later strata have cancelled.
    keys, signed, risks = exit_ + ~event, weights, risk
    if np.isfinite(start).any() or strata.any():
        keys, signed, risks = np.append(keys, entry + 1), np.append(weights, -weights), np.tile(risk, 2)
    order, ranks = np.argsort(-keys, kind="stable"), np.unique(risks, return_inverse=True)[1]
    ends = np.searchsorted(-keys[order], -exit_[event])
    pairs = np.append(0, signed[order].cumsum())[ends] @ weights[event]
    if pairs <= 1e-12 * weights.sum() * weights[event].sum():
        return float("nan")
    limits = ranks[: len(time)][event] + np.arange(2)[:, None]
    return float(
        _weight_below(ranks[order], signed[order], limits, ends).mean(axis=0) @ weights[event] / pairs
    )


def _weight_below(ranks: Array, weights: Array, limits: Array, ends: Array) -> Array:
    """For each limit, the weight of the first `ends` entries whose rank is under it, in O(n log² n).

    The ranks under a limit are one block of 2ᵇ ranks for each bit b that is set in it.
    """
    size, total = len(ranks), np.zeros(limits.shape)
    for bit in range(int(limits.max()).bit_length()):
        keys = (ranks >> bit) * size + np.arange(size)
        order = keys.argsort()
        keys, running, first = (
            keys[order],
            np.append(0, weights[order].cumsum()),
            ((limits >> bit) - 1) * size,
        )
        total += (limits >> bit & 1) * (
            running[keys.searchsorted(first + ends)] - running[keys.searchsorted(first)]
        )
    return total

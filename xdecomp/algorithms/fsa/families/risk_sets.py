"""Sums over the risk sets of survival data, which neither overflow nor cancel, whatever the risks.

Number the events by stratum and time. A row is at risk for a run of them. Its risk is entered in a list, in
which every risk set is a few stretches that start where a segment does, so that running sums give them all.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ....matrix import Array
from ....runtime.compiling import kernel


class RiskSets:
    """`events` lists the rows that have one. A row is at risk at the times in (start, stop] of its stratum."""

    def __init__(self, stop: Array, status: Array, start: Array, strata: Array, counted: Array) -> None:
        clock = np.unique([start, stop], return_inverse=True)[1].reshape(2, -1)
        entry, exit_ = clock + strata.astype(np.int64) * (clock.max() + 1)
        events = np.flatnonzero(counted & (status > 0))
        self.events = events = events[np.argsort(exit_[events], kind="stable")]
        first, last = (
            exit_[events].searchsorted(entry, "right"),
            exit_[events].searchsorted(exit_, "right") - 1,
        )
        rows = np.flatnonzero(counted & (first <= last))
        first, last, count = first[rows], last[rows], len(events)
        if np.isneginf(start).all():
            # Every run starts with its stratum, which is one segment, from the longest survivor down.
            keys = first * count + (count - 1 - last)
            own = np.arange(count)
            wanted = (exit_[events].searchsorted(entry[events], "right") * count + (count - 1 - own))[None]
        else:
            rows, keys, wanted = _halved_runs(rows, first, last, count)
        order = np.argsort(keys, kind="stable")
        self.rows, keys = rows[order], keys[order]
        self.starts = np.append(True, np.diff(keys // count) != 0)
        # For each level and event, the last entry of its stretch, or −1 if it has none.
        ends = keys.searchsorted(wanted, "right") - 1
        self.ends = np.where(keys[ends] // count == wanted // count, ends, -1)


def _halved_runs(rows: Array, first: Array, last: Array, count: int) -> tuple[Array, Array, Array]:
    """A disjoint sparse table: cut each run at the multiple of the highest power of two within it.

    The left part then reaches the end of a block of that size, and the right part starts with one, so each
    block is a segment. An event lies in one block of each size. Subtracting the rows that have not yet entered
    would be simpler, but one large risk among them would wipe out the rest.
    """

    def key(level: Array, event: Array) -> Array:
        block = event >> np.maximum(level - 1, 0)
        return (level * count + block) * count + np.where(block & 1, count - 1 - event, event)

    levels = np.frexp(first ^ last)[1].astype(np.int64)
    cut = levels > 0
    keys = np.append(key(levels, first), key(levels[cut], last[cut]))
    return np.append(rows, rows[cut]), keys, key(np.unique(levels)[:, None], np.arange(count))


class Shares:
    """P[e, i]: row i's share of the total risk in event e's risk set, as products with P and with Pᵀ."""

    def __init__(self, sets: RiskSets, log_risk: Array) -> None:
        self.n_rows, self.n_events = len(log_risk), len(sets.events)
        #: `surprise` is minus the log of each event's own share.
        *factors, self.surprise = _running_risks(sets.rows, sets.starts, sets.ends, sets.events, log_risk)
        self._factors = sets.rows, sets.ends, *factors

    def means(self, values: Array) -> Array:
        """``values @ P.T``: the mean of values for each row over each risk set."""
        return self._product(_means, values, self.n_events)

    def spread(self, values: Array) -> Array:
        """``values @ P``: values for each event, shared out over its risk set."""
        return self._product(_spread, values, self.n_rows)

    def _product(self, loop: Callable[..., None], values: Array, length: int) -> Array:
        flat = np.ascontiguousarray(values, float).reshape(math.prod(values.shape[:-1]), values.shape[-1])
        product = np.zeros((len(flat), length))
        loop(*self._factors, flat, product)
        return product.reshape(*values.shape[:-1], length)


@kernel
def _running_risks(
    rows: Array, starts: Array, ends: Array, events: Array, log_risk: Array
) -> tuple[Array, Array, Array, Array]:
    """A running sum is held relative to the largest risk so far in its segment: sᵢ = carryᵢ·sᵢ₋₁ + riskᵢ.

    Times `scale`, the sum at the end of a stretch is a share of its risk set's total. Also gives `surprise`.
    """
    risk, carry, peaks, sums = (
        np.empty(len(rows)),
        np.empty(len(rows)),
        np.empty(len(rows)),
        np.empty(len(rows)),
    )
    peak, total = 0.0, 0.0
    for i in range(len(rows)):
        own = log_risk[rows[i]]
        if starts[i] or own > peak:
            risk[i], carry[i], peak = 1.0, 0.0 if starts[i] else np.exp(peak - own), own
        else:
            risk[i], carry[i] = np.exp(own - peak), 1.0
        total = carry[i] * total + risk[i]
        peaks[i], sums[i] = peak, total
    scale, surprise = np.empty(ends.shape), np.empty(len(events))
    for e in range(len(events)):
        peak, total = -np.inf, 0.0
        for level in range(len(ends)):
            if ends[level, e] >= 0:
                peak = max(peak, peaks[ends[level, e]])
        for level in range(len(ends)):
            scale[level, e] = np.exp(peaks[ends[level, e]] - peak) if ends[level, e] >= 0 else 0.0
            total += scale[level, e] * sums[ends[level, e]]
        for level in range(len(ends)):
            scale[level, e] /= total
        surprise[e] = np.log(total) + (peak - log_risk[events[e]])
    return risk, carry, scale, surprise


@kernel
def _means(
    rows: Array, ends: Array, risk: Array, carry: Array, scale: Array, values: Array, means: Array
) -> None:
    sums = np.empty(len(rows))
    for r in range(len(values)):
        total = 0.0
        for i in range(len(rows)):
            sums[i] = total = carry[i] * total + risk[i] * values[r, rows[i]]
        for level in range(len(ends)):
            for e in range(ends.shape[1]):
                means[r, e] += scale[level, e] * sums[ends[level, e]]


@kernel
def _spread(
    rows: Array, ends: Array, risk: Array, carry: Array, scale: Array, values: Array, spread: Array
) -> None:
    """The steps of `_means`, in reverse."""
    parts = np.empty(len(rows))
    for r in range(len(values)):
        for i in range(len(rows)):
            parts[i] = 0.0
        for level in range(len(ends)):
            for e in range(ends.shape[1]):
                parts[ends[level, e]] += scale[level, e] * values[r, e]
        total = 0.0
        for i in range(len(rows) - 1, -1, -1):
            total += parts[i]
            spread[r, rows[i]] += risk[i] * total
            total *= carry[i]

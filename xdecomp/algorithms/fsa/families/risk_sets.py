"""Sums over the risk sets of survival data, which neither overflow nor cancel, whatever the risks.

Number the events by stratum and time. A row is at risk for a run of them. Its risk is entered in a list, in
which every risk set is a few stretches that start where a segment does, so that running sums give them all.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dtbtrs

from ....matrix import Array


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
        # For each level and event, the last entry of its stretch, if `reached`.
        self.ends = keys.searchsorted(wanted, "right") - 1
        self.reached = (self.ends >= 0) & (keys[self.ends] // count == wanted // count)
        self.to_rows = _adder(self.rows, len(stop))
        self.to_entries = _adder(self.ends.ravel() % len(keys), len(keys))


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


def _adder(targets: Array, size: int) -> sp.csc_array:
    return sp.csc_array((np.ones(len(targets)), targets, np.arange(len(targets) + 1)), (size, len(targets)))


class Shares:
    """P[e, i]: row i's share of the total risk in event e's risk set, as products with P and with Pᵀ."""

    def __init__(self, sets: RiskSets, log_risk: Array) -> None:
        self.sets, entries = sets, log_risk[sets.rows]
        # Each running sum is held relative to the largest risk so far in its segment.
        lift = sets.starts.cumsum() * (np.ptp(entries) + 1) if sets.starts[1:].any() else 0
        peak = np.maximum.accumulate(entries + lift) - lift
        self._risk, self._carry = np.exp(entries - peak), np.zeros((2, len(peak)), order="F")
        self._carry[1, :-1] = -np.exp(np.where(sets.starts[1:], -np.inf, -np.diff(peak)))
        peaks = np.where(sets.reached, peak[sets.ends], -np.inf)
        highest = peaks.max(axis=0)
        self._scale = np.exp(peaks - highest)
        totals = self.means(np.ones(len(log_risk)))
        self._scale /= totals
        #: Minus the log of each event's own share.
        self.surprise = np.log(totals) + (highest - log_risk[sets.events])

    def _running(self, values: Array, transposed: str) -> Array:
        """sᵢ = aᵢ·sᵢ₋₁ + vᵢ is a bidiagonal system."""
        return dtbtrs(self._carry, values, uplo="L", trans=transposed, diag="U", overwrite_b=True)[0]

    def means(self, values: Array) -> Array:
        """``values @ P.T``: the mean of values for each row over each risk set."""
        sums = self._running((values.take(self.sets.rows, axis=-1) * self._risk).T, "N").T
        return (sums.take(self.sets.ends, axis=-1) * self._scale).sum(axis=-2)

    def spread(self, values: Array) -> Array:
        """``values @ P``: values for each event, shared out over its risk set."""
        scaled = (values[..., None, :] * self._scale).reshape(*values.shape[:-1], -1)
        sums = self._running(self.sets.to_entries @ scaled.T, "T").T
        return (self.sets.to_rows @ (sums * self._risk).T).T

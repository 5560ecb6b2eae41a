"""One number for each position of an axis, and how to keep what matters of too many."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis

from .style import shorten

MOST_MARKS = 2000
_LINE_BINS = 1000


@dataclass(frozen=True)
class Layer:
    """`values` runs over the flat positions of `axis`. `marked` lists the selected ones, best first.

    It is None where nothing is selected or passed over, as with dense loadings. `also` holds more
    figures for a bar's hover, by caption, and `behind` one that gets pale bars. `ranks` numbers the marks
    from 1. `ceiling`, the largest value that there can be, ends the bars' axis. A map leaves the cells
    that are `blank` white, which tells them from masked ones.
    """

    axis: Axis
    values: Array
    title: str
    quantity: str
    marked: Array | None = None
    signed: bool = field(default=True, kw_only=True)
    also: Mapping[str, Array] = field(default_factory=dict, kw_only=True)
    behind: tuple[str, Array] | None = field(default=None, kw_only=True)
    ranks: Array | None = field(default=None, kw_only=True)
    ceiling: float | None = field(default=None, kw_only=True)
    blank: Array | None = field(default=None, kw_only=True)

    @property
    def marks(self) -> Array:
        return np.empty(0, dtype=np.intp) if self.marked is None else self.marked[:MOST_MARKS]

    def mark_name(self) -> str:
        many = self.marked is not None and len(self.marked) > MOST_MARKS
        return f"first {MOST_MARKS:,} selected" if many else "selected"

    def part(self, name: str, axis: Axis, positions: Array) -> Layer:
        """The same over some ascending flat positions, which `axis` labels."""
        marked = self.marked
        if marked is not None:
            marked = np.searchsorted(positions, marked[np.isin(marked, positions)])
        title = f"{shorten(name, 16)} · {self.title}" if name else self.title
        also = {caption: values[positions] for caption, values in self.also.items()}
        behind = self.behind and (self.behind[0], self.behind[1][positions])
        ranks = None if self.ranks is None else self.ranks[positions]
        parts: dict[str, Any] = {"marked": marked, "also": also, "behind": behind, "ranks": ranks}
        parts["blank"] = None if self.blank is None else self.blank[positions]
        return replace(self, axis=axis, values=self.values[positions], title=title, **parts)


def magnitude(values: Array) -> Array:
    """Absolute values, with gaps below them all."""
    return np.fmax(np.abs(values), -1)


def strongest(values: Array, count: int) -> Array:
    """The positions of the largest magnitudes, largest first, without gaps."""
    sizes = magnitude(values)
    # Partitioning is slow among the many equal zeros of a sparse vector.
    found = np.flatnonzero(sizes > 0)
    if len(found) > count:
        found = np.sort(found[np.argpartition(-sizes[found], count - 1)[:count]])
    elif len(found) < count:
        found = np.append(found, np.flatnonzero(sizes == 0)[: count - len(found)])
    return found[np.argsort(-sizes[found], kind="stable")]


def nonzero(values: Array) -> Array:
    """The positions that are neither zero nor missing, largest first."""
    return strongest(values, int(np.count_nonzero(magnitude(values) > 0)))


def outline(values: Array) -> Array:
    """Positions that draw the same line as all of them would: the lowest and highest of each short run."""
    if len(values) <= 2 * _LINE_BINS:
        return np.arange(len(values))
    run = -(-len(values) // _LINE_BINS)
    runs = np.append(values, np.full(-len(values) % run, np.nan)).reshape(-1, run)
    starts = np.arange(0, len(values), run)
    lowest, highest = np.fmin(runs, np.inf).argmin(axis=1), np.fmax(runs, -np.inf).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], starts + lowest, starts + highest]))


def thinned(values: Array, most: int) -> Array:
    """At most this many positions without gaps: the strongest, and an even spread of the others."""
    present = np.flatnonzero(~np.isnan(values))
    if len(present) <= most:
        return present
    spread = present[np.linspace(0, len(present) - 1, most - most // 10).astype(int)]
    return np.union1d(spread, strongest(values, most // 10))

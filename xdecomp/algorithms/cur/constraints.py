"""What a selection must hold, and what it may not: fixed picks, barred ones, a budget, and quotas by group."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...linalg.selection import TIE
from ...matrix import Array

# Cheap picks can use up a budget that dearer ones would spend better (Leskovec et al. 2007).
BUDGET_POWERS = (1, 0.5, 0)


@dataclass(frozen=True)
class Constraints:
    """`include` lists positions. `allowed`, `cost` and `groups` have an entry for each column.

    `quotas[g]` is the most picks from the group with the code g. Included columns count toward it, and toward
    `max_cost`. Greedy tries gain / price ** power for each of `price_powers`, and keeps the best selection.
    """

    include: Array
    allowed: Array
    cost: Array | None = None
    max_cost: float = np.inf
    groups: Array | None = None
    quotas: Array | None = None
    price_powers: tuple[float, ...] = (1,)

    @classmethod
    def none(cls, size: int) -> Constraints:
        return cls(np.empty(0, np.intp), np.ones(size, bool))

    def within(self, columns: Array) -> Constraints:
        """The same for these ascending positions, numbered anew."""
        return replace(
            self,
            include=np.flatnonzero(np.isin(columns, self.include)),
            allowed=self.allowed[columns],
            cost=None if self.cost is None else self.cost[columns],
            groups=None if self.groups is None else self.groups[columns],
        )

    def doubled(self) -> Constraints:
        """With twice the budget and the quotas, for a shortlist that leaves a choice."""
        return replace(
            self, max_cost=2 * self.max_cost, quotas=None if self.quotas is None else 2 * self.quotas
        )

    @property
    def prices(self) -> Array | float:
        """What a gain is divided by. Free columns come before all others, and go by their gain."""
        if self.cost is None or not self.cost.any():
            return 1.0
        return np.maximum(self.cost / self.cost[self.cost > 0].min(), TIE)

    @property
    def has_free_columns(self) -> bool:
        return self.cost is not None and not self.cost[self.open_after(list(self.include))].all()

    def open_after(self, picks: list[int]) -> Array:
        """A mask of the columns that may be picked next."""
        is_open = self.allowed.copy()
        is_open[picks] = False
        if self.cost is not None:
            is_open &= self.cost[picks].sum() + self.cost <= self.max_cost * (1 + TIE)
        if self.groups is not None and self.quotas is not None:
            is_open &= (np.bincount(self.groups[picks], minlength=len(self.quotas)) < self.quotas)[
                self.groups
            ]
        return is_open

    def completed(self, picks: list[int], order: Array, count: int) -> Array:
        """`picks`, and then the columns in `order` that the constraints admit, up to `count` in all."""
        chosen = np.append(np.array(picks, np.intp), order[self.open_after(picks)[order]])
        if self.groups is not None and self.quotas is not None:
            chosen = chosen[turns(self.groups[chosen]) < self.quotas[self.groups[chosen]]]
        if self.cost is not None:
            chosen = chosen[np.cumsum(self.cost[chosen]) <= self.max_cost * (1 + TIE)]
        return chosen[:count]

    def most_picks(self) -> int:
        """The size of the largest selection that keeps to the constraints."""
        size = len(self.allowed)
        cheapest_first = np.arange(size) if self.cost is None else np.argsort(self.cost)
        return len(self.completed(list(self.include), cheapest_first, size))


def turns(codes: Array) -> Array:
    """For each entry, how many before it have the same code."""
    order = np.argsort(codes, kind="stable")
    counts = np.empty(len(codes), np.intp)
    counts[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return counts

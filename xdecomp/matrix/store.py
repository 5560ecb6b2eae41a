"""What every kind of storage provides: one sweep over its tiles, and selection."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .blocks import Array, Positions


class Partial(NamedTuple):
    """What a step gives for one tile. Stacks are joined along their first axis.

    Totals are added up in place, so each must be the step's own new object.
    """

    totals: tuple[Any, ...] = ()
    stacks: tuple[Array, ...] = ()


Step = Callable[..., Partial]


def add_totals(first: Sequence[Any], second: Sequence[Any], in_place: bool = False) -> tuple[Any, ...]:
    add = operator.iadd if in_place else operator.add
    return tuple(add(a, b) for a, b in zip(first, second, strict=True)) if first else tuple(second)


def pick(operand: Any, positions: Positions | None) -> Any:
    """Index an operand; a missing operand or selection passes through."""
    return operand if operand is None or positions is None else operand[positions]


@dataclass(frozen=True)
class Recipe:
    """What happens to stored values as they are read: select, replace NaN by `fill`, subtract `shift`.

    `fill` and `shift` hold one value for each selected column.
    """

    rows: Array | None = None
    columns: Array | None = None
    fill: Array | None = None
    shift: Array | None = None

    def then(self, later: Recipe) -> Recipe:
        """This recipe followed by another. A store is filled at most once, and then shifted at most once."""
        return Recipe(
            later.rows if self.rows is None else pick(self.rows, later.rows),
            later.columns if self.columns is None else pick(self.columns, later.columns),
            pick(self.fill, later.columns) if later.fill is None else later.fill,
            pick(self.shift, later.columns) if later.shift is None else later.shift,
        )

    def shape_of(self, source: Sequence[int]) -> tuple[int, int]:
        return (
            source[0] if self.rows is None else len(self.rows),
            source[1] if self.columns is None else len(self.columns),
        )

    @property
    def is_empty(self) -> bool:
        return self.rows is None and self.columns is None and self.fill is None and self.shift is None


class Store(ABC):
    """Stored numbers, read as float64 tiles. Never modified."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    is_sparse: bool
    in_memory: bool = True

    @property
    @abstractmethod
    def n_values(self) -> int:
        """How many values are stored; for a sparse source not yet read, an upper bound."""

    @property
    def nbytes(self) -> int:
        """The size as float64, with 32-bit indices where sparse."""
        return self.n_values * (12 if self.is_sparse else 8)

    @property
    def is_streamed(self) -> bool:
        """Whether every pass reads a lazy source anew."""
        return False

    @property
    @abstractmethod
    def natural_axis(self) -> int:
        """The axis that is cheapest to cut into tiles."""

    def can_sweep(self, axis: int) -> bool:
        """Whether a tile can span the whole of the other axis at a sensible cost."""
        return axis == self.natural_axis

    @abstractmethod
    def sweep(
        self, axis: int, step: Step, along: Sequence[Any] = (), shared: Sequence[Any] = (), width: int = 0
    ) -> Partial:
        """Merge ``step(tile, *along, *shared)`` over tiles cut along `axis`, in one read.

        A tile has the swept axis first, so column tiles arrive transposed. Each of `along` is cut to
        match. `width`, the number of vectors that the step multiplies by, sets how thick tiles are. A step that
        copies its tile leaves it at 0.
        """

    @abstractmethod
    def apply(self, recipe: Recipe) -> Store:
        """The store as the recipe changes it. Positions must be distinct. Reads nothing that is lazy."""

    @abstractmethod
    def settle(self) -> Store:
        """The same values, moved to where reading them again is cheapest, as far as the budget allows."""

    def counted(self, values_per_column: Array) -> Store:
        """The store, now knowing how many values each column holds."""
        return self

    def map_rows(self, step: Step, shared: Sequence[Any], width: int) -> Any:
        """The one stack, `width` wide, that `step` gives over row tiles: lazily, if the store is lazy."""
        return self.sweep(0, step, shared=shared, width=width).stacks[0]

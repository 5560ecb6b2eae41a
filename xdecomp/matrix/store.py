"""What every kind of storage provides: one sweep over its tiles, and selection."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .blocks import Array, Block, Positions, densify


class Partial(NamedTuple):
    """What a step gives for one tile. Stacks are joined along their first axis.

    Totals are added up in place, so each must be the step's own new object, or None, or a tuple of these.
    """

    totals: tuple[Any, ...] = ()
    stacks: tuple[Array, ...] = ()


Step = Callable[..., Partial]


def stacked_tile(tile: Block) -> Partial:
    return Partial(stacks=(densify(tile),))


class Pass(NamedTuple):
    """The arguments of `Store.sweep`."""

    store: Store
    axis: int
    step: Step
    along: Sequence[Any] = ()
    shared: Sequence[Any] = ()
    width: int = 0

    @property
    def key(self) -> int:
        return self.store.key


def add_totals(first: Any, second: Any, in_place: bool = True) -> Any:
    if first is None:
        return second
    if type(first) is tuple:
        return tuple(add_totals(a, b, in_place) for a, b in zip(first, second, strict=True))
    if not in_place:
        return first + second
    first += second
    return first


def pick(operand: Any, positions: Positions | None) -> Any:
    """Index an operand; a missing operand or selection passes through."""
    return operand if operand is None or positions is None else operand[positions]


def within(outer: Array | None, inner: Array | None) -> Array | None:
    """The positions that one selection after another leaves."""
    return inner if outer is None else pick(outer, inner)


class Baseline(NamedTuple):
    """``design @ coef.T``: a value for each cell, from the rows' covariates and the columns' coefficients."""

    design: Array
    coef: Array


def window(values: Any, rows: Positions | None, columns: Positions | None) -> Any:
    """The part of a recipe's `fill` or `shift` for these rows and columns."""
    if isinstance(values, Baseline):
        return Baseline(pick(values.design, rows), pick(values.coef, columns))
    return pick(values, columns)


@dataclass(frozen=True)
class Recipe:
    """What happens to stored values as they are read: select, replace NaN by `fill`, subtract `shift`.

    `fill` and `shift` hold one value for each selected column, or a `Baseline` for the selected cells. To
    subtract one of those fills a sparse tile, so it is for a few columns.
    """

    rows: Array | None = None
    columns: Array | None = None
    fill: Array | Baseline | None = None
    shift: Array | Baseline | None = None

    @classmethod
    def selecting(cls, axis: int, along: Array | None, across: Array | None = None) -> Recipe:
        return cls(across, along) if axis else cls(along, across)

    def then(self, later: Recipe) -> Recipe:
        """This recipe followed by another, whose `fill` and `shift` take the place of these."""
        return Recipe(
            within(self.rows, later.rows),
            within(self.columns, later.columns),
            window(self.fill, later.rows, later.columns) if later.fill is None else later.fill,
            window(self.shift, later.rows, later.columns) if later.shift is None else later.shift,
        )

    @property
    def is_empty(self) -> bool:
        return self.rows is None and self.columns is None and self.fill is None and self.shift is None


class Store(ABC):
    """The numbers of `source`, read through `recipe` as float64 tiles. Never modified.

    `counts`, where known, is the number of values in each column of a sparse source.
    """

    is_sparse: bool
    in_memory: bool = True
    #: Whether every pass reads a lazy source anew. A cluster's own blocks cost only a round trip.
    is_streamed: bool = False
    #: An array of the kind that the tiles are, which tells their device.
    example: Any = None

    def __init__(self, source: Any, dtype: np.dtype[Any], counts: Array | None = None) -> None:
        self.source, self.dtype, self.counts, self.recipe = source, dtype, counts, Recipe()

    @property
    def key(self) -> int:
        """Stores with the same key can share a read."""
        return id(self.source)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns, whole = self.recipe.rows, self.recipe.columns, self.source.shape
        return whole[0] if rows is None else len(rows), whole[1] if columns is None else len(columns)

    def column_counts(self) -> Array:
        """The values in each column, given `counts`. For a selection of rows it is an estimate."""
        counts = pick(self.counts, self.recipe.columns)
        return counts if self.recipe.rows is None else counts * (self.shape[0] / self.source.shape[0])

    @property
    def n_values(self) -> int:
        """How many values are stored; for a sparse source not yet read, an upper bound."""
        return self.shape[0] * self.shape[1] if self.counts is None else int(self.column_counts().sum())

    @property
    def nbytes(self) -> int:
        """The size as float64, with 32-bit indices where sparse."""
        return self.n_values * (12 if self.is_sparse else 8)

    def apply(self, recipe: Recipe) -> Self:
        """The store as the recipe changes it. Positions must be distinct. Reads nothing."""
        return self if recipe.is_empty else self.read_as(self.recipe.then(recipe))

    def read_as(self, recipe: Recipe) -> Self:
        """The same source, through another recipe."""
        store = copy.copy(self)
        store.recipe = recipe
        return store

    def counted(self, values_per_column: Array) -> Self:
        """The store, now knowing how many values each of its columns holds."""
        if not self.is_sparse:
            return self
        store, columns = copy.copy(self), self.recipe.columns
        # Rows and columns that are left out are taken to be like the rest.
        rows, share = self.source.shape[0], values_per_column / self.shape[0]
        counts = np.where(share > 1 - 1e-12, rows, np.minimum(np.ceil(share * rows - 1e-6), rows - 1))
        store.counts = np.full(self.source.shape[1], counts.mean()).astype(
            np.min_scalar_type(int(counts.max()))
        )
        store.counts[slice(None) if columns is None else columns] = counts
        return store

    @property
    @abstractmethod
    def natural_axis(self) -> int:
        """The axis that is cheapest to cut into tiles."""

    @abstractmethod
    def can_sweep(self, axis: int) -> bool:
        """Whether a tile can span the whole of the other axis at a sensible cost."""

    def tiles_are_views(self, axis: int) -> bool:
        """Whether making a tile costs nothing."""
        return False

    @abstractmethod
    def sweep(
        self, axis: int, step: Step, along: Sequence[Any] = (), shared: Sequence[Any] = (), width: int = 0
    ) -> Partial:
        """Merge ``step(tile, *along, *shared)`` over tiles cut along `axis`, in one read.

        A tile has the swept axis first, so column tiles arrive transposed. Each of `along` is cut to
        match. `width`, the number of vectors that the step multiplies by, sets how thick tiles are. A step that
        copies its tile leaves it at 0.
        """

    def sweep_together(self, passes: Sequence[Pass]) -> list[Any]:
        """Passes over stores with this one's key, along one axis. A lazy source is read once for all."""
        return [store.sweep(*arguments) for store, *arguments in passes]  # type: ignore[arg-type]

    def settle(self) -> Store:
        """The same values, moved to where reading them again is cheapest, if that pays and fits the budget.

        A copy keeps its gaps, and fills them as it is read, because each fold fills them from its own rows.
        """
        recipe = self.recipe
        if recipe.fill is None:
            return self._moved()
        unfilled = self.read_as(Recipe(recipe.rows, recipe.columns))
        held = unfilled._moved()
        return self if held is unfilled else held.apply(Recipe(fill=recipe.fill, shift=recipe.shift))

    @abstractmethod
    def _moved(self) -> Store:
        """`settle`, with the whole recipe written into the copy."""

    def map_rows(self, step: Step, shared: Sequence[Any], width: int) -> Any:
        """The one stack, `width` wide, that `step` gives over row tiles: lazily, if the store is lazy."""
        return self.sweep(0, step, shared=shared, width=width).stacks[0]

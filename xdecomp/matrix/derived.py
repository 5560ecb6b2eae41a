"""Columns that are functions of another store's, made a tile at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from ..runtime.lockstep import submit
from . import planner
from .blocks import Array, Block, cut, densify
from .memory import InMemory, Sparse, in_memory
from .products import serve
from .store import Partial, Pass, Recipe, Step, Store, add_totals, pick, stacked_tile

#: ``derive(tile, columns, places)`` gives those derived columns. `places` says where their inputs are in the tile.
Derive: TypeAlias = Callable[[Block, Array, Array], Block]


class _Source(NamedTuple):
    store: Store
    inputs: Array
    derive: Derive

    @property
    def shape(self) -> tuple[int, int]:
        return self.store.shape[0], self.inputs.shape[1]


class _Job(NamedTuple):
    """What a tile needs to become derived columns: the arguments of `derive`, and the recipe that follows it."""

    derive: Derive
    columns: Array
    places: Array
    recipe: Recipe
    is_sparse: bool

    def on(self, tile: Block, own: Any = slice(None)) -> InMemory:
        tile = tile if self.is_sparse else densify(tile)
        values = in_memory(self.derive(tile, self.columns[own], self.places[:, own]))
        return values.apply(Recipe(fill=pick(self.recipe.fill, own), shift=pick(self.recipe.shift, own)))


class Derived(Store):
    """Column j is a function of the columns ``inputs[:, j]`` of `store`, which `derive` computes.

    With one input a column, a sparse store stays sparse, so `derive` must take 0 to 0. Passes over all the stores
    that are derived from one lazy source share its reads.
    """

    def __init__(self, store: Store, inputs: Array, derive: Derive) -> None:
        super().__init__(_Source(store, inputs, derive), np.dtype(np.float64))
        self.is_sparse = store.is_sparse and len(inputs) == 1
        self.in_memory, self.is_streamed = store.in_memory, store.is_streamed

    @property
    def natural_axis(self) -> int:
        return self.source.store.natural_axis if len(self.source.inputs) == 1 else 0

    def can_sweep(self, axis: int) -> bool:
        return self.source.store.can_sweep(axis) if len(self.source.inputs) == 1 else axis == 0

    @property
    def n_values(self) -> int:
        if not self.is_sparse or self.counts is not None:
            return super().n_values
        store = self._narrowed()[0]
        return int(store.n_values * self.shape[1] / max(store.shape[1], 1))

    def _narrowed(self) -> tuple[Store, _Job]:
        """The part of the other store that this one reads."""
        (store, inputs, derive), recipe = self.source, self.recipe
        columns = pick(np.arange(inputs.shape[1]), recipe.columns)
        is_used = np.bincount(inputs[:, columns].ravel(), minlength=store.shape[1]) > 0
        store = store.apply(Recipe(recipe.rows, None if is_used.all() else np.flatnonzero(is_used)))
        places = (is_used.cumsum() - 1)[inputs[:, columns]]
        return store, _Job(derive, columns, places, replace(recipe, rows=None, columns=None), self.is_sparse)

    def _translated(
        self, axis: int, step: Step, along: Sequence[Any], shared: Sequence[Any], width: int
    ) -> Pass:
        store, job = self._narrowed()
        if axis == 0:
            return Pass(store, 0, _over_rows, along, (job, step, shared, width), width)
        return Pass(
            store, 1, _over_columns, (np.arange(store.shape[1]),), (job, step, along, shared, width), width
        )

    def sweep(
        self, axis: int, step: Step, along: Sequence[Any] = (), shared: Sequence[Any] = (), width: int = 0
    ) -> Partial:
        if axis and len(self.source.inputs) > 1:
            return in_memory(self.sweep(0, stacked_tile).stacks[0]).sweep(axis, step, along, shared, width)
        passes = [Pass(self, axis, step, along, shared, width)]
        return (self.sweep_together(passes) if self.in_memory else submit(passes, serve))[0]

    def sweep_together(self, passes: Sequence[Pass]) -> list[Any]:
        inner = [store._translated(*arguments) for store, *arguments in passes]  # type: ignore[attr-defined]
        merged = super().sweep_together(inner) if self.in_memory else submit(inner, serve)
        return [_in_order(own) if sweep.axis else own for sweep, own in zip(passes, merged, strict=True)]

    def map_rows(self, step: Step, shared: Sequence[Any], width: int) -> Any:
        store, job = self._narrowed()
        return store.map_rows(_over_rows, (job, step, shared, width), width)

    def _moved(self) -> Store:
        (read, job), moved = self._narrowed(), self
        if (store := read.settle()) is not read:
            inputs = np.zeros_like(self.source.inputs)
            inputs[:, job.columns] = job.places
            moved = Derived(store, inputs, job.derive).read_as(replace(self.recipe, rows=None))
        # Derived columns outnumber the stored ones, so they are held only while they add little to the caller's data.
        room = max(planner.COPY_SHARE * self.source.store.read_as(Recipe()).nbytes, 128 * planner.TILE_CELLS)
        if not store.in_memory or moved.nbytes > room or not planner.fits_budget(moved):
            return moved
        if isinstance(store, Sparse) and self.is_sparse:
            return in_memory(job.on(store.block().astype(np.float64)).block()).settle()
        values = moved.sweep(moved.natural_axis, stacked_tile).stacks[0]
        return in_memory(values.T if moved.natural_axis else values)


def _strips(tile: Block, job: _Job, across: int, width: int) -> list[slice]:
    """Runs of the tile's rows whose derived values are few enough to copy."""
    length, growth = tile.shape[0], len(job.columns) / (job.places.max() + 1)
    breadth = max(growth * (tile.nnz / length if job.is_sparse and sp.issparse(tile) else tile.shape[1]), 1)
    # Each strip gives dense totals as long as the other axis, so it must hold more values than that.
    step = max(planner.copied_thickness(length, breadth, width, None), int(4 * across / breadth))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _over_rows(tile: Block, *operands: Any) -> Partial:
    *along, job, step, shared, width = operands
    totals: Any = None
    stacks = []
    for rows in _strips(tile, job, len(job.columns), width):
        own, pieces = job.on(cut(tile, rows)).sweep(
            0, step, [pick(each, rows) for each in along], shared, width
        )
        totals = add_totals(totals, own)
        stacks.append(pieces)
    return Partial(totals, tuple(map(np.concatenate, zip(*stacks, strict=True))))


def _over_columns(
    tile: Block, inputs: Array, job: _Job, step: Step, along: Sequence[Any], shared: Sequence[Any], width: int
) -> Partial:
    """The stacks have a row for each derived column, not for each of the tile's, so they travel among the totals."""
    totals, stacks, places = None, [], job.places[0]
    for span in _strips(tile, job, tile.shape[1], width):
        own = np.flatnonzero(np.isin(places, inputs[span]))
        local = np.zeros(places.max() + 1, np.intp)
        local[inputs[span]] = np.arange(span.stop - span.start)
        values = job._replace(places=local[job.places]).on(cut(tile, span).T, own)
        total, pieces = values.sweep(1, step, [pick(each, own) for each in along], shared, width)
        totals = add_totals(totals, total)
        stacks.append((own, *pieces))
    return Partial((totals, stacks))


def _in_order(merged: Partial) -> Partial:
    totals, stacks = merged.totals
    positions, *joined = map(np.concatenate, zip(*stacks, strict=True))
    order = positions.argsort()
    return Partial(totals, tuple(stack[order] for stack in joined))

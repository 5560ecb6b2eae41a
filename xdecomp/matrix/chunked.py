"""The lazy store: each band of a dask source becomes an in-memory store inside one task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..runtime import format_bytes, machine_memory, memory_budget, return_freed_memory, single_threaded
from .bands import Band, Held, Source, assemble, restoring_order
from .blocks import Array, Block, join
from .memory import Dense, InMemory, in_memory
from .scheduler import Parcel, Send, active_client, capacity, compute, in_graph, keep_on_workers, task
from .store import Partial, Recipe, Step, Store, add_totals, pick

_LARGEST_BAND_BYTES = 2**27
# On a cluster, joining chunks may move them between workers, so only small ones are joined.
_LARGEST_CLUSTER_BAND_BYTES = 2**24
_SMALLEST_BAND_BYTES = 2**16
# On a cluster, data this small costs less to fetch than one round trip of tasks does.
_CLIENT_BYTES = 2**25
# A selection is taken to be read often. Up to this size, the client reads it within one round trip's time.
_CLIENT_SELECTION_BYTES = 2**29
_MERGE_FAN_IN, _MERGE_RUN = 4, 64


class _Piece(NamedTuple):
    """A band's selected lines: their positions in the store, and in the band (None for all of it)."""

    band: Band
    positions: Array
    local: Array | None


class Chunked(Store):
    in_memory = False

    def __init__(
        self,
        source: Source,
        dtype: np.dtype[Any],
        is_sparse: bool,
        recipe: Recipe | None = None,
        counts: Array | None = None,
        source_density: float = 1.0,
    ) -> None:
        self.source, self.dtype, self.is_sparse, self.recipe = source, dtype, is_sparse, recipe or Recipe()
        self.counts, self.source_density = counts, source_density
        self.shape = self.recipe.shape_of(source.shape)

    @property
    def n_values(self) -> int:
        return self.shape[0] * self.shape[1] if self.counts is None else int(self.counts.sum())

    @property
    def is_streamed(self) -> bool:
        return not isinstance(self.source, Held)

    def _line_bytes(self, axis: int) -> float:
        return max(self.source.shape[1 - axis] * self.source_density * (12 if self.is_sparse else 8), 1)

    def _band_bytes(self, axis: int) -> float:
        return self.source.thickest(axis) * self._line_bytes(axis)

    @property
    def natural_axis(self) -> int:
        return int(self._band_bytes(1) < self._band_bytes(0))

    def can_sweep(self, axis: int) -> bool:
        if axis == self.natural_axis:
            return True
        # Bands across the chunks would pull a cluster's data together on one worker.
        return active_client() is None and self._band_bytes(axis) <= memory_budget() / 8

    def apply(self, recipe: Recipe) -> Chunked:
        counts = pick(self.counts, recipe.columns)
        if counts is not None and recipe.rows is not None:
            counts = counts * (len(recipe.rows) / self.shape[0])
        return Chunked(
            self.source, self.dtype, self.is_sparse, self.recipe.then(recipe), counts, self.source_density
        )

    def counted(self, values_per_column: Array) -> Chunked:
        if not self.is_sparse:
            return self
        density = values_per_column.sum() / (self.shape[0] * self.shape[1])
        return Chunked(self.source, self.dtype, True, self.recipe, values_per_column, density)

    def sweep(
        self, axis: int, step: Step, along: Sequence[Any] = (), shared: Sequence[Any] = (), width: int = 0
    ) -> Partial:
        pieces = self._pieces(axis)
        # Each level of the tree is a round trip, so the last few small totals are added up here.
        fetched = np.clip(_CLIENT_BYTES // (32 * self.shape[1 - axis] * max(width, 1)), 1, _MERGE_FAN_IN**2)

        def build(send: Send) -> list[Any]:
            tasks = self._tasks(send, axis, pieces, _sweep_band, along, (axis, step, shared, width))
            if active_client() is None:
                # In one process, running totals hold fewer wide results at once than a tree does.
                runs = range(0, len(tasks), _MERGE_RUN)
                tasks = [reduce(partial(task, _merge), tasks[start : start + _MERGE_RUN]) for start in runs]
            while len(tasks) > fetched:
                groups = range(0, len(tasks), _MERGE_FAN_IN)
                tasks = [task(_merge, *tasks[start : start + _MERGE_FAN_IN]) for start in groups]
            return tasks

        totals, stacked = _merge(*self._read(build, axis))
        stacks = tuple(np.empty((self.shape[axis], *s.shape[1:]), s.dtype) for s in stacked[0])
        for piece, parts in zip(pieces, stacked, strict=True):
            for stack, part in zip(stacks, parts, strict=True):
                stack[piece.positions] = part
        return Partial(totals, stacks)

    def map_rows(self, step: Step, shared: Sequence[Any], width: int) -> Any:
        pieces = self._pieces(0)
        tasks = self._tasks(in_graph, 0, pieces, _map_band, (), (step, shared, width))
        meta = np.empty((0, 0))
        parts = [
            da.from_delayed(outcome, (len(piece.positions), width), meta=meta)
            for outcome, piece in zip(tasks, pieces, strict=True)
        ]
        return pick(da.concatenate(parts), restoring_order([piece.positions for piece in pieces]))

    def settle(self) -> Store:
        axis, untouched = self.natural_axis, self.recipe.is_empty
        size = self.n_values * self.dtype.itemsize if untouched and not self.is_sparse else self.nbytes
        if self.is_sparse and self.recipe.fill is None and self.recipe.shift is None:
            # Selected sparse values keep their type.
            size = self.n_values * (self.dtype.itemsize + 4)
        on_cluster = active_client() is not None
        worth_fetching = _CLIENT_BYTES if self.recipe.columns is None else _CLIENT_SELECTION_BYTES
        fetch = size <= min(memory_budget() / 2, worth_fetching if on_cluster else np.inf)
        if not fetch:
            workers, threads, budget = capacity()
            # A second copy of what the cluster already holds has to be much smaller to be worth it.
            room = workers * budget if self.is_streamed else self.source.shape[axis] * self._line_bytes(axis)
            if not on_cluster or size > room / 2 or (untouched and not self.is_streamed):
                return self
        pieces = self._pieces(axis)

        def build(send: Send) -> list[Any]:
            return self._tasks(send, axis, pieces, _band_block, (), ())

        if fetch:
            order = restoring_order([piece.positions for piece in pieces])
            store = in_memory(join(self._read(build, axis), axis, order))
            self._tidy()
            if isinstance(store, Dense) and not untouched:
                # A gathered selection is our own copy, so it may go on shrinking at once.
                store.copy_limit = max(store.copy_limit, size)
            return store
        held, owners = keep_on_workers(build)
        # One task for a worker's neighbouring blocks saves scheduling. Sparse ones would have to be copied.
        most = 1 if self.is_sparse else max(len(held) // (2 * workers * threads), 1)
        by_owner: dict[str, list[tuple[Array, Any]]] = {}
        for piece, block, owner in zip(pieces, held, owners, strict=True):
            by_owner.setdefault(owner, []).append((piece.positions, block))
        bands = [own[start : start + most] for own in by_owner.values() for start in range(0, len(own), most)]
        dtype = self.dtype if untouched else np.dtype(np.float64)
        density = self.n_values / (self.shape[0] * self.shape[1])
        return Chunked(Held(bands, axis, self.shape), dtype, self.is_sparse, None, self.counts, density)

    def _read(self, build: Callable[[Send], list[Any]], axis: int) -> list[Any]:
        self._tidy()
        outcomes = compute(build, self._threads(axis))
        self._tidy()
        return outcomes

    def _tidy(self) -> None:
        # Only wide sparse data has working vectors that are large beside the budget.
        if self.is_sparse and 8 * self.source.shape[1] > memory_budget() / 100:
            return_freed_memory()

    def _threads(self, axis: int) -> int | None:
        """As many as keep the bands in flight, and their working copies, within the budget."""
        if active_client() is not None or (self.is_sparse and self.counts is None):
            return None
        _, threads, budget = capacity()
        return int(np.clip(budget // (2 * self._band_bytes(axis)), 1, threads))

    def _pieces(self, axis: int) -> list[_Piece]:
        workers, threads, budget = capacity()
        if not self.is_sparse and self._band_bytes(axis) > max(machine_memory(), budget):
            raise ValueError(
                f"One band of chunks across all the {'observations' if axis else 'features'} takes "
                f"{format_bytes(self._band_bytes(axis))}, more than this machine's memory. Open the data "
                "with smaller chunks along the observations, or along the features."
            )
        # A few bands a thread: fewer would leave threads idle, and more would only add overhead.
        even_share = self.source.shape[axis] * self._line_bytes(axis) / (4 * workers * threads)
        largest = _LARGEST_BAND_BYTES if active_client() is None else _LARGEST_CLUSTER_BAND_BYTES
        size = min(max(even_share, _SMALLEST_BAND_BYTES), largest, budget / (8 * threads))
        bands = self.source.bands(axis, int(size / self._line_bytes(axis)))
        selection = self.recipe.columns if axis else self.recipe.rows
        if selection is None:
            return [_Piece(band, band.positions, None) for band in bands]
        destination = np.full(self.source.shape[axis], -1)
        destination[selection] = np.arange(len(selection))
        pieces = []
        for band in bands:
            positions = destination[band.positions]
            local = np.flatnonzero(positions >= 0)
            if local.size:
                pieces.append(_Piece(band, positions[local], None if local.size == positions.size else local))
        return pieces

    def _tasks(
        self,
        send: Send,
        axis: int,
        pieces: list[_Piece],
        work: Callable[..., Any],
        along: Sequence[Any],
        shared: Sequence[Any],
    ) -> list[Any]:
        """One task a band. What spans the other axis is sent once, and the rest is cut to the band."""
        recipe = self.recipe
        common = Recipe(rows=recipe.rows) if axis else replace(recipe, rows=None)
        job = send((work, pieces[0].band.plan, common, shared), everywhere=True)
        tasks = []
        for band, positions, local in pieces:
            own = Recipe(local)
            if axis:
                own = Recipe(None, local, pick(recipe.fill, positions), pick(recipe.shift, positions))
            operands = [pick(operand, positions) for operand in along]
            tasks.append(task(_run_band, job, send((own, operands)), *band.chunks))
        return tasks


def _run_band(job: Parcel, piece: Parcel, *chunks: Any) -> Any:
    (work, plan, common, shared), (own, along) = job.content, piece.content
    with single_threaded():
        return work(in_memory(assemble(plan, chunks)).apply(common.then(own)), along, *shared)


def _band_block(store: InMemory, along: Sequence[Any]) -> Block:
    return store.block()


def _sweep_band(
    store: InMemory, along: Sequence[Any], axis: int, step: Step, shared: Sequence[Any], width: int
) -> tuple[tuple[Any, ...], list[tuple[Array, ...]]]:
    totals, stacks = store.sweep(axis, step, along, shared, width)
    return totals, [stacks]


def _map_band(store: InMemory, along: Sequence[Any], step: Step, shared: Sequence[Any], width: int) -> Array:
    return store.map_rows(step, shared, width)


def _merge(*outcomes: tuple[tuple[Any, ...], list[Any]]) -> tuple[tuple[Any, ...], list[Any]]:
    totals: tuple[Any, ...] = ()
    for outcome in outcomes:
        totals = add_totals(totals, outcome[0])
    return totals, [stacks for outcome in outcomes for stacks in outcome[1]]

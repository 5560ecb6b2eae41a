"""The lazy store: each band of a dask source becomes an in-memory store inside one task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ..runtime import format_bytes, limited, machine_memory, memory_budget, return_freed_memory
from ..runtime.cluster import active_client
from ..runtime.lockstep import submit
from ..runtime.options import current_options, options_of, whole_budget
from . import planner
from .bands import Band, Fields, Held, assemble, in_order, restoring_order
from .blocks import Array
from .joined import Joined, join
from .memory import in_memory
from .products import serve
from .scheduler import Capacity, Graph, Parcel, capacity, compute, keep_on_workers, lazy_array
from .store import Baseline, Partial, Pass, Recipe, Step, Store, add_totals, pick, window

# For each band, the positions that a store takes from it: in the store, and in the band (None for all of it).
_Pieces = dict[int, tuple[Array, Array | None]]


def _gather(*nothing: Any) -> Any:
    """Stands for the step of a pass that brings each band's values to the client."""


def _keep(*nothing: Any) -> Any:
    """Likewise, for a pass that leaves them on the workers."""


class Chunked(Store):
    in_memory = False

    def __init__(self, source: Fields | Held, dtype: np.dtype[Any], is_sparse: bool, example: Any) -> None:
        super().__init__(source, dtype)
        self.example, self.is_sparse, self.is_streamed = example, is_sparse, isinstance(source, Fields)

    def _band_bytes(self, axis: int, thickness: int | None = None) -> float:
        rows, columns = self.source.shape
        values = rows * columns if self.counts is None else float(self.counts.sum())
        each = max(values / self.source.shape[axis] * (12 if self.is_sparse else 8), 1)
        return each * (thickness or self.source.thickest(axis))

    @property
    def natural_axis(self) -> int:
        rows, columns = self.source.shape
        return int(self.source.thickest(1) * rows < self.source.thickest(0) * columns)

    def can_sweep(self, axis: int) -> bool:
        # Bands across the chunks would pull a cluster's data together on one worker.
        is_thin = active_client() is None and self._band_bytes(axis) <= whole_budget() / 8
        return axis == self.natural_axis or is_thin

    def sweep(
        self, axis: int, step: Step, along: Sequence[Any] = (), shared: Sequence[Any] = (), width: int = 0
    ) -> Any:
        return submit([Pass(self, axis, step, along, shared, width)], serve)[0]

    def sweep_together(self, passes: Sequence[Pass]) -> list[Any]:
        axis, room = passes[0].axis, capacity()
        bands = self._bands(axis, room)
        if room.client is None and not (self.is_sparse and self.counts is None):
            # As many threads as keep the bands in flight, their working copies and their totals within the budget.
            totals = sum(8 * sweep.store.shape[1 - axis] * sweep.width for sweep in passes)
            most = planner.budget_beside(self.example) // (2 * self._band_bytes(axis) + 5 * totals)
            room = room._replace(threads=int(np.clip(most, 1, room.threads)))
        outcomes: dict[int, Any] = {}
        for run, kept in ((self._merged, False), (self._kept, True)):
            if chosen := {at: sweep for at, sweep in enumerate(passes) if (sweep.step is _keep) == kept}:
                pieces = [_pieces(sweep.store, axis, bands) for sweep in chosen.values()]
                build = partial(self._add_tasks, bands, list(chosen.values()), pieces, room)
                outcomes.update(zip(chosen, run(build, list(chosen.values()), pieces, room), strict=True))
        return [outcomes[at] for at in range(len(passes))]

    def _bands(self, axis: int, room: Capacity) -> list[Band]:
        if not self.is_sparse and self._band_bytes(axis) > max(machine_memory(), room.budget):
            raise ValueError(
                f"One band of chunks across all the {'observations' if axis else 'features'} takes "
                f"{format_bytes(self._band_bytes(axis))}, more than this machine's memory. Open the data "
                "with smaller chunks along the observations, or along the features."
            )
        total, tasks = self._band_bytes(axis, self.source.shape[axis]), max(room.workers, 1) * room.threads
        size = planner.band_bytes(total, tasks, room.budget / room.threads, room.client is not None)
        return self.source.bands(axis, int(size / self._band_bytes(axis, 1)))

    def _add_tasks(
        self, bands: list[Band], passes: list[Pass], pieces: list[_Pieces], room: Capacity, graph: Graph
    ) -> dict[int, Any]:
        """One task for each band that any pass needs. What spans the other axis is sent once."""
        needed = sorted(set().union(*pieces))
        common, own = [], defaultdict[int, list[Any]](list)
        for (store, axis, step, along, shared, width), its_pieces in zip(passes, pieces, strict=True):
            recipe = store.recipe
            # What varies along the bands goes with each band.
            parts = recipe.fill, recipe.shift
            varying = [part if axis or isinstance(part, Baseline) else None for part in parts]
            fixed = [part if moved is None else None for part, moved in zip(parts, varying, strict=True)]
            across = (recipe.rows, None) if axis else (None, recipe.columns)
            common.append((Recipe(*across, *fixed), step, shared, width))
            for band in needed:
                if band not in its_pieces:
                    own[band].append(None)
                    continue
                positions, local = its_pieces[band]
                span, inside = (
                    ((None, positions), (None, local)) if axis else ((positions, None), (local, None))
                )
                cut = Recipe(*inside, *(window(part, *span) for part in varying))
                # A run of positions is cut without a copy.
                run = slice(positions[0], positions[-1] + 1) if np.all(np.diff(positions) == 1) else positions
                own[band].append((cut, [pick(operand, run) for operand in along]))
        setting = bands[0].plan, passes[0].axis, current_options(), room.budget // room.threads, common
        (job,), parcels = graph.send([setting], everywhere=True), graph.send([own[band] for band in needed])
        graph.tasks |= self.source.graph([chunk for band in needed for chunk in bands[band].chunks])
        return {
            band: graph.add(_run_band, job, parcel, *bands[band].chunks)
            for band, parcel in zip(needed, parcels, strict=True)
        }

    def _merged(self, add_tasks: Any, passes: list[Pass], pieces: list[_Pieces], room: Capacity) -> list[Any]:
        totals = sum(8 * sweep.store.shape[1 - sweep.axis] * max(sweep.width, 1) for sweep in passes)
        is_gathering = any(sweep.step is _gather for sweep in passes)

        def build(graph: Graph) -> list[Any]:
            keys = list(add_tasks(graph).values())
            if room.client is None:
                # In one process, running totals hold fewer wide results at once than a tree does.
                runs = [keys[start : start + 64] for start in range(0, len(keys), 64)]
                keys = [reduce(partial(graph.add, _merge, True), run) for run in runs]
            # Each level of the tree is a round trip, so the last few totals are added up here.
            while len(keys) > max(min(planner.CLIENT_BYTES / 4 / totals, 64), 1) and not is_gathering:
                keys = [
                    graph.add(_merge, False, *keys[start : start + 4]) for start in range(0, len(keys), 4)
                ]
            return keys

        self._tidy()
        merged = _merge(False, *compute(build, room))
        self._tidy()
        return [_assembled(*each) for each in zip(passes, pieces, merged, strict=True)]

    def _kept(self, add_tasks: Any, passes: list[Pass], pieces: list[_Pieces], room: Capacity) -> list[Any]:
        def build(graph: Graph) -> list[Any]:
            keys = add_tasks(graph)
            return [graph.add(_block, keys[band], at) for at, own in enumerate(pieces) for band in own]

        kept, outcomes = iter(keep_on_workers(build, room.client)), []
        for own in pieces:
            by_worker: dict[str, list[tuple[Array, Any]]] = defaultdict(list)
            for (positions, _), (future, worker) in zip(own.values(), kept, strict=False):
                by_worker[worker].append((positions, future))
            # One task for each thread of a worker saves scheduling. Sparse blocks would have to be copied.
            count = len(own) if self.is_sparse or self.example is not None else room.threads
            outcomes.append(
                [held[at::count] for held in by_worker.values() for at in range(min(count, len(held)))]
            )
        return outcomes

    def _tidy(self) -> None:
        # Only wide sparse data has working vectors that are large beside the budget.
        if self.is_sparse and 8 * self.source.shape[1] > memory_budget() / 100:
            return_freed_memory()

    def map_rows(self, step: Step, shared: Sequence[Any], width: int) -> Any:
        room, graph = capacity(), Graph()
        bands = self._bands(0, room)
        pieces = _pieces(self, 0, bands)
        keys = self._add_tasks(bands, [Pass(self, 0, step, (), shared, width)], [pieces], room, graph)
        positions = [positions for positions, _ in pieces.values()]
        tasks, shape = [(_stack, keys[band]) for band in pieces], (self.shape[0], width)
        stack = lazy_array(graph.tasks, tasks, shape, tuple(map(len, positions)), float)
        return pick(stack, restoring_order(positions))

    def _moved(self) -> Store:
        if self.is_sparse and self.counts is None and self.recipe.is_empty:
            # Until it is read, a sparse source is taken to be full.
            size, dense = self.n_values * (self.dtype.itemsize + 4), False
        else:
            size = planner.held_bytes(self)
            dense = self.is_sparse and self.counts is not None and planner.is_held_dense(self)
        axis, on_cluster = self.natural_axis, active_client() is not None
        store: Store
        if size <= min(
            planner.budget_beside(self.example) / 2, planner.CLIENT_BYTES if on_cluster else np.inf
        ):
            store = in_memory(self.sweep(axis, _gather, shared=(dense,)))
            self._tidy()
        elif on_cluster and self._is_worth_keeping(size):
            is_copied = dense or not (self.recipe.is_empty or self.is_sparse)
            held = Held(self.sweep(axis, _keep, shared=(dense,)), axis, self.shape)
            store = Chunked(
                held, np.dtype(float) if is_copied else self.dtype, self.is_sparse and not dense, self.example
            )
        else:
            return self
        return store if self.counts is None else store.counted(self.column_counts())

    def _is_worth_keeping(self, size: float) -> bool:
        whole = planner.held_bytes(self.read_as(Recipe()))
        if not self.is_streamed and size > planner.COPY_SHARE * whole:
            return False
        room = capacity()
        return size <= max(room.workers, 1) * room.budget / 2


def _pieces(store: Store, axis: int, bands: list[Band]) -> _Pieces:
    selection = store.recipe.columns if axis else store.recipe.rows
    if selection is None:
        return {number: (band.positions, None) for number, band in enumerate(bands)}
    destination = np.full(store.source.shape[axis], -1)
    destination[selection] = np.arange(len(selection))
    pieces: _Pieces = {}
    for number, band in enumerate(bands):
        positions = destination[band.positions]
        if (local := np.flatnonzero(positions >= 0)).size:
            pieces[number] = positions[local], None if local.size == positions.size else local
    return pieces


def _run_band(job: Parcel, own: Parcel, *chunks: Any) -> list[tuple[Any, list[Any]]]:
    """For each pass, its totals, and a list of the one band's stacks or block."""
    plan, axis, options, budget, passes = job.content
    outcomes: list[tuple[Any, list[Any]]] = []
    with options_of(options), limited(1, budget):
        band = in_memory(assemble(plan, chunks))
        for (recipe, step, shared, width), piece in zip(passes, own.content, strict=True):
            if piece is None:
                outcomes.append((None, []))
                continue
            store = band.apply(recipe.then(piece[0]))
            if step in (_gather, _keep):
                outcomes.append((None, [store.block(*shared)]))
            else:
                totals, stacks = store.sweep(axis, step, piece[1], shared, width)
                outcomes.append((totals, [stacks]))
    return outcomes


def _block(outcomes: list[Any], number: int) -> Any:
    return outcomes[number][1][0]


def _stack(outcomes: list[Any]) -> Array:
    return _block(outcomes, 0)[0]


def _merge(in_place: bool, *bands: list[tuple[Any, list[Any]]]) -> list[tuple[Any, list[Any]]]:
    """Never in place on a cluster, which may run a task again on the same inputs."""
    return [
        (
            reduce(
                partial(add_totals, in_place=in_place), [total for total, _ in own if total is not None], None
            ),
            [part for _, parts in own for part in parts],
        )
        for own in zip(*bands, strict=True)
    ]


def _assembled(sweep: Pass, pieces: _Pieces, merged: tuple[Any, list[Any]]) -> Any:
    (totals, parts), positions = merged, [positions for positions, _ in pieces.values()]
    if sweep.step is _gather:
        # Small pieces would have to be joined again at every pass.
        is_fine = sum(part.size for part in parts) < planner.TILE_CELLS // 4 * len(parts)
        whole = join(parts, sweep.axis)
        whole = whole[:, :] if is_fine and isinstance(whole, Joined) else whole
        return in_order(whole, sweep.axis, restoring_order(positions))
    stacks = tuple(np.empty((sweep.store.shape[sweep.axis], *s.shape[1:]), s.dtype) for s in parts[0])
    for own, part in zip(positions, parts, strict=True):
        for stack, piece in zip(stacks, part, strict=True):
            stack[own] = piece
    return Partial(totals, stacks)

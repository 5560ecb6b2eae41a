"""Grouping the chunks of dask arrays into bands: runs of whole rows, or of whole columns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.utils import ensure_dict

from ..runtime.caching import cached_property
from .blocks import Array, Block, as_block, is_sparse
from .device import dtype_of, on_device, refuse_sparse_on_device
from .joined import Joined, join
from .memory import in_memory
from .store import Recipe


class Plan(NamedTuple):
    """How chunks make a band: each run of `per_strip` is joined `across` and put in `order`, then stacked."""

    across: int
    row_dims: int
    per_strip: int
    order: Array | None


class Band(NamedTuple):
    """Where a band lies on its axis, and the keys or futures of its chunks."""

    positions: Array
    chunks: list[Any]
    plan: Plan


def assemble(plan: Plan, chunks: Sequence[Any]) -> Block:
    blocks = [chunk if isinstance(chunk, Joined) else as_block(chunk, plan.row_dims) for chunk in chunks]
    starts = range(0, len(blocks), plan.per_strip)
    strips = [join(blocks[start : start + plan.per_strip], plan.across) for start in starts]
    return in_order(join(strips, 1 - plan.across), plan.across, plan.order)


def in_order(block: Block, axis: int, order: Array | None) -> Block:
    return in_memory(block).apply(Recipe.selecting(axis, order)).block()


def restoring_order(pieces: Sequence[Array]) -> Array | None:
    positions = np.concatenate(pieces)
    return None if np.all(np.diff(positions) > 0) else np.argsort(positions)


class Held:
    """Bands that a cluster already holds. Each group lists the positions and the futures of one band's blocks."""

    def __init__(
        self, groups: Sequence[Sequence[tuple[Array, Any]]], axis: int, shape: tuple[int, int]
    ) -> None:
        plan, self.axis, self.shape = Plan(1 - axis, 1, 1, None), axis, shape
        self._bands = [
            Band(np.concatenate([p for p, _ in group]), [held for _, held in group], plan) for group in groups
        ]

    def thickest(self, axis: int) -> int:
        """The most rows or columns in a band that cannot be split."""
        return max(len(band.positions) for band in self._bands) if axis == self.axis else self.shape[axis]

    def bands(self, axis: int, thickness: int) -> list[Band]:
        if axis == self.axis:
            return self._bands
        chunks = [chunk for band in self._bands for chunk in band.chunks]
        plan = Plan(self.axis, 1, len(chunks), restoring_order([band.positions for band in self._bands]))
        return [Band(np.arange(self.shape[axis]), chunks, plan)]

    def graph(self, chunks: list[Any]) -> dict[Any, Any]:
        return {}


def _cells(chunks: Sequence[Sequence[int]], offset: int = 0) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each non-empty chunk of a grid, with the flat positions that it covers."""
    stop = offset + math.prod(map(sum, chunks))
    flat = np.arange(offset, stop, dtype=np.int32 if stop < 2**31 else int).reshape(list(map(sum, chunks)))
    edges = [np.cumsum([0, *sizes]) for sizes in chunks]
    for index in product(*(np.flatnonzero(sizes).tolist() for sizes in chunks)):
        window = tuple(slice(edge[i], edge[i + 1]) for edge, i in zip(edges, index, strict=True))
        yield index, flat[window].ravel()


class Fields:
    """Arrays that share their first `row_dims` axes, as one matrix. Chunks are flattened one by one."""

    def __init__(self, fields: Sequence[Any], row_dims: int) -> None:
        chunked = [field for field in fields if hasattr(field, "__dask_graph__")]
        row_chunks = max((field.chunks[:row_dims] for field in chunked), key=lambda c: math.prod(map(len, c)))
        self.fields = [_with_row_chunks(field, row_chunks) for field in fields]
        self.row_dims, self.rows = row_dims, list(_cells(row_chunks))
        self.columns: list[tuple[int, tuple[int, ...], Array]] = []
        width = 0
        for number, field in enumerate(self.fields):
            self.columns += [(number, *cell) for cell in _cells(field.chunks[row_dims:], width)]
            width += math.prod(field.shape[row_dims:])
        self.shape = math.prod(map(sum, row_chunks)), width
        examples = [da.utils.meta_from_array(field) for field in self.fields]
        for example in examples:
            refuse_sparse_on_device(example)
        self.dtype = np.result_type(*set(map(dtype_of, examples)))
        self.is_sparse = any(map(is_sparse, examples))
        self.example = next(filter(on_device, examples), None)

    @cached_property
    def _tasks_and_keys(self) -> tuple[dict[Any, Any], list[Any]]:
        """Optimised as one graph, so that fields cut from one source share its reads."""
        keys, graphs = zip(*((f.__dask_keys__(), f.__dask_graph__()) for f in self.fields), strict=True)
        # As one layer, because dask culls many in time that grows with the square of their number.
        graph = ensure_dict(HighLevelGraph.merge(*graphs)) if graphs[1:] else graphs[0]
        tasks = ensure_dict(self.fields[0].__dask_optimize__(graph, list(keys)))
        # Optimising drops the futures of a persisted array.
        return tasks | {key: graph[key] for key in flatten(list(keys)) if key not in tasks}, list(keys)

    def graph(self, chunks: list[Any]) -> dict[Any, Any]:
        """The tasks that make these chunks."""
        return cull(self._tasks_and_keys[0], chunks)[0]

    def thickest(self, axis: int) -> int:
        return max(len(cell[-1]) for cell in (self.columns if axis else self.rows))

    def bands(self, axis: int, thickness: int) -> list[Band]:
        """Bands of about this many rows or columns, where the chunks allow it."""
        cells: Sequence[Any] = self.columns if axis else self.rows
        others: Sequence[Any] = self.rows if axis else self.columns
        plan = Plan(1 - axis, self.row_dims, len(others), restoring_order([other[-1] for other in others]))
        groups: list[list[Any]] = [[]]
        size = 0
        for cell in cells:
            if groups[-1] and size + len(cell[-1]) > thickness:
                groups.append([])
                size = 0
            groups[-1].append(cell)
            size += len(cell[-1])
        return [
            Band(
                np.concatenate([cell[-1] for cell in group]),
                [
                    self._key(*((other, cell) if axis else (cell, other)))
                    for cell in group
                    for other in others
                ],
                plan,
            )
            for group in groups
        ]

    def _key(self, row: Any, column: Any) -> Any:
        return reduce(getitem, row[0] + column[1], self._tasks_and_keys[1][column[0]])


def _with_row_chunks(field: Any, row_chunks: tuple[tuple[int, ...], ...]) -> Any:
    if not hasattr(field, "__dask_graph__"):
        whole = (-1,) * (field.ndim - len(row_chunks))
        return da.from_array(field, chunks=row_chunks + whole, name=False, asarray=False)
    if field.chunks[: len(row_chunks)] == row_chunks:
        return field
    return field.rechunk(dict(enumerate(row_chunks)))

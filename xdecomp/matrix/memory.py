"""The two in-memory stores, dense and sparse. Chunked storage runs these same two on each band."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..runtime import map_threads, memory_budget, report_reading, thread_count
from .blocks import (
    FEW_VECTORS,
    SMALL_CELLS,
    TILE_CELLS,
    Array,
    Block,
    Joined,
    cut,
    value_positions,
    with_values,
)
from .store import Partial, Recipe, Step, Store, add_totals, pick

# A copy that replaces another briefly doubles, and the two must stay well under the input's size.
_COPY_SHARE = 0.35
_SPARSE_TILE_VALUES = 2**20
_SHARED_CACHE_CELLS = 5 * 2**18


def in_memory(block: Block) -> InMemory:
    return Sparse(block) if sp.issparse(block) else Dense(block)


class InMemory(Store):
    @abstractmethod
    def apply(self, recipe: Recipe) -> InMemory: ...

    @abstractmethod
    def block(self) -> Block:
        """All the values as one block. Untouched storage is returned as it is."""

    @abstractmethod
    def _edges(self, axis: int, width: int) -> list[int]: ...

    @abstractmethod
    def _tile(self, axis: int, start: int, stop: int) -> Block: ...

    def sweep(
        self, axis: int, step: Step, along: Sequence[Any] = (), shared: Sequence[Any] = (), width: int = 0
    ) -> Partial:
        edges = self._edges(axis, width)
        if len(edges) == 2:
            return step(self._tile(axis, *edges), *along, *shared)
        spans, stacks, lock, abandoned = list(pairwise(edges)), list[Array](), threading.Lock(), list[bool]()

        def run(share: list[tuple[int, int]]) -> tuple[Any, ...]:
            totals: tuple[Any, ...] = ()
            for done, (start, stop) in enumerate(share, 1):
                if abandoned:
                    break
                operands = [pick(operand, slice(start, stop)) for operand in along]
                partial = step(self._tile(axis, start, stop), *operands, *shared)
                totals = add_totals(totals, partial.totals, in_place=True)
                with lock:
                    if not stacks:
                        stacks.extend(np.empty((edges[-1], *s.shape[1:]), s.dtype) for s in partial.stacks)
                for stack, piece in zip(stacks, partial.stacks, strict=True):
                    stack[start:stop] = piece
                del partial
                report_reading(done, len(share))
            return totals

        # Fixed shares, merged in order, give the same rounding on every run.
        threads = min(thread_count(), len(spans))
        bounds = [len(spans) * thread // threads for thread in range(threads + 1)]
        try:
            shares = map_threads(run, [spans[first:last] for first, last in pairwise(bounds)])
        finally:
            abandoned.append(True)
        totals: tuple[Any, ...] = ()
        while shares:
            totals = add_totals(totals, shares.pop(0), in_place=True)
        return Partial(totals, tuple(stacks))


def _tile_count(size: int, tile_size: int, length: int) -> int:
    """Enough tiles, in a multiple of the threads so that all finish together."""
    threads = thread_count()
    return min(-(-size // (tile_size * threads)) * threads, length)


class Dense(InMemory):
    is_sparse = False

    def __init__(self, source: Block, recipe: Recipe | None = None, copy_limit: float | None = None) -> None:
        self.source, self.recipe, self.dtype = source, recipe or Recipe(), source.dtype
        self.shape = self.recipe.shape_of(source.shape)
        own_limit = max(_COPY_SHARE * source.size * source.dtype.itemsize, 8 * SMALL_CELLS)
        self.copy_limit = own_limit if copy_limit is None else copy_limit

    @property
    def n_values(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def natural_axis(self) -> int:
        # Cutting the long axis leaves the short operand in cache.
        rows, columns = self.shape
        if max(rows, columns) > 4 * min(rows, columns):
            return int(columns > rows)
        if isinstance(self.source, Joined):
            return self.source.axis
        return int(abs(self.source.strides[1]) > abs(self.source.strides[0]))

    def can_sweep(self, axis: int) -> bool:
        many_parts = isinstance(self.source, Joined) and len(self.source.parts) > self.shape[axis]
        return axis == self.natural_axis or not many_parts

    def apply(self, recipe: Recipe) -> Dense:
        return Dense(self.source, self.recipe.then(recipe), self.copy_limit)

    def settle(self) -> Dense:
        ready = self.recipe.is_empty and self.dtype == np.float64 and isinstance(self.source, np.ndarray)
        if ready or self.nbytes > min(self.copy_limit, max(memory_budget() / 2, 8 * SMALL_CELLS)):
            return self
        return Dense(self._copy(), copy_limit=self.copy_limit)

    def block(self) -> Block:
        return self.source if self.recipe.is_empty else self._copy()

    def _copy(self) -> Array:
        axis = self.natural_axis
        (values,) = self.sweep(axis, lambda tile: Partial(stacks=(tile,))).stacks
        return values.T if axis else values

    def _tiles_fit_parts(self, axis: int) -> bool:
        """Whether the source is joined along this axis, from parts that each fill a tile."""
        source = self.source
        whole = source.axis == axis and self.shape[axis] == source.shape[axis]
        return whole and self.n_values >= TILE_CELLS * len(source.parts)

    def _tiles_are_views(self, axis: int) -> bool:
        source = self.source
        if not self.recipe.is_empty or self.dtype != np.float64:
            return False
        return self._tiles_fit_parts(axis) if isinstance(source, Joined) else source.flags.forc

    def _edges(self, axis: int, width: int) -> list[int]:
        length, breadth = self.shape[axis], self.shape[1 - axis]
        cells = TILE_CELLS
        if 0 < width <= FEW_VECTORS and self._tiles_are_views(axis):
            # A product with a vector is over too soon to repay the handling of small tiles.
            cells = _SHARED_CACHE_CELLS // (width if length * breadth > _SHARED_CACHE_CELLS else 1)
        if length * breadth <= (TILE_CELLS if isinstance(self.source, Joined) else cells):
            return [0, length]
        # Thick enough to repay handling the operand, and thin enough to be a small share of the data.
        thickness = max(cells // breadth, min(16 * max(width, 1), 2048, max(length // 16, 2 * width)), 1)
        if isinstance(self.source, Joined) and self.source.axis != axis:
            thickness = max(thickness, min(4096 * len(self.source.parts) // breadth, length // 16))
        elif isinstance(self.source, Joined) and self._tiles_fit_parts(axis):
            # A tile within one part is a view, and one across two is a copy.
            parts = [
                np.linspace(a, b, -(-(b - a) // thickness), endpoint=False)
                for a, b in pairwise(self.source.edges)
            ]
            return [*np.concatenate(parts).astype(int).tolist(), length]
        count = _tile_count(length, thickness, length)
        return [length * tile // count for tile in range(count + 1)]

    def _tile(self, axis: int, start: int, stop: int) -> Array:
        span, recipe = slice(start, stop), self.recipe
        spans = (slice(None), span) if axis else (span, slice(None))
        rows = spans[0] if recipe.rows is None else recipe.rows[spans[0]]
        columns = spans[1] if recipe.columns is None else recipe.columns[spans[1]]
        source = self.source
        tile = source[rows, columns] if isinstance(source, Joined) else cut(source, rows, columns)
        if recipe.fill is not None:
            tile = np.where(np.isnan(tile), recipe.fill[spans[1]], tile)
        if recipe.shift is not None:
            tile = np.subtract(tile, recipe.shift[spans[1]], dtype=np.float64)
        elif tile.dtype != np.float64 or min(tile.strides) != tile.itemsize:
            tile = tile.astype(np.float64)
        return tile.T if axis else tile


class Sparse(InMemory):
    is_sparse = True

    def __init__(self, source: Block) -> None:
        self.source, self.shape, self.dtype = source, source.shape, source.dtype

    @property
    def n_values(self) -> int:
        return int(self.source.nnz)

    @property
    def natural_axis(self) -> int:
        return int(self.source.format == "csc")

    def apply(self, recipe: Recipe) -> Sparse:
        block = self.source
        selections = [(0, recipe.rows), (1, recipe.columns)]
        for axis, positions in selections[::-1] if self.natural_axis else selections:
            if positions is not None:
                block = _select(block, axis, positions)
        if recipe.fill is not None:
            fill = recipe.fill[value_positions(block, 1)]
            block = with_values(block, np.where(np.isnan(block.data), fill, block.data))
        if recipe.shift is not None:
            # Only columns without an implicit zero are ever shifted.
            block = with_values(block, block.data - recipe.shift[value_positions(block, 1)])
        return Sparse(block)

    def settle(self) -> Sparse:
        if self.dtype == np.float64 or self.n_values > SMALL_CELLS:
            return self
        return Sparse(with_values(self.source, self.source.data.astype(np.float64)))

    def block(self) -> Block:
        return self.source

    @cached_property
    def _other_layout(self) -> Block:
        return self.source.tocsr() if self.natural_axis else self.source.tocsc()

    def _by_rows(self, axis: int) -> Block:
        block = self.source if axis == self.natural_axis else self._other_layout
        return block.T if axis else block

    def _edges(self, axis: int, width: int) -> list[int]:
        length, breadth = self.shape[axis], self.shape[1 - axis]
        if self.n_values <= TILE_CELLS:
            return [0, length]
        width = max(width, 1)
        # Each tile gives dense totals as long as the other axis, so it must hold more values than that.
        # Its product is dense too, so a wide operand calls for fewer rows.
        values = min(_SPARSE_TILE_VALUES, max(TILE_CELLS * self.n_values // (length * width), 1))
        count = _tile_count(self.n_values, max(values, 4 * breadth, breadth * min(width, 16)), length)
        marks = np.arange(1, count) * (self.n_values // count)
        indptr = self._by_rows(axis).indptr
        return sorted({0, *np.searchsorted(indptr, marks.astype(indptr.dtype)).tolist(), length})

    def _tile(self, axis: int, start: int, stop: int) -> Block:
        block = self._by_rows(axis)
        if stop - start == block.shape[0] and block.dtype == np.float64:
            return block
        first, last = block.indptr[start], block.indptr[stop]
        # Through a memoryview, because SciPy copies any array that is a small view of a larger one.
        indices = np.asarray(memoryview(block.indices[first:last]))
        values = np.asarray(memoryview(block.data[first:last]), dtype=np.float64)
        indptr = block.indptr[start : stop + 1] - first
        return sp.csr_array((values, indices, indptr), shape=(stop - start, block.shape[1]))


def _select(block: Block, axis: int, positions: Array) -> Block:
    size = block.shape[axis]
    if axis == (block.format == "csr") and 8 * len(positions) > size:
        lookup = np.full(size, -1, dtype=block.indices.dtype)
        lookup[positions] = np.arange(len(positions))
        indices = lookup[block.indices]
        if indices.min(initial=0) >= 0:
            # Only empty lines are dropped, so the values can be shared.
            shape = (block.shape[0], len(positions)) if axis else (len(positions), block.shape[1])
            return type(block)((block.data, indices, block.indptr), shape=shape)
    return block[:, positions] if axis else block[positions]

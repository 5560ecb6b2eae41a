"""The two in-memory stores, dense and sparse. Chunked storage runs these same two on each band."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..runtime import blas_threads, map_threads, report_reading
from . import planner
from .blocks import Array, Block, concatenate, cut, value_positions, with_values
from .device import beside, dtype_of, namespace, on_device, working_on
from .joined import Joined
from .store import Baseline, Partial, Step, Store, add_totals, pick, stacked_tile, window


def in_memory(block: Block) -> InMemory:
    return Sparse(block) if sp.issparse(block) else Dense(block)


def _in_full(values: Array | Baseline) -> Array:
    return values.design @ values.coef.T if isinstance(values, Baseline) else values


class InMemory(Store):
    @abstractmethod
    def block(self, dense: bool = False) -> Block:
        """All the values as one block. Untouched storage is returned as it is."""

    @abstractmethod
    def _adjusted(self, tile: Block, fill: Any, shift: Any) -> Block:
        """In double precision, filled and shifted."""

    def _edges(self, axis: int, start: int, stop: int, count: int) -> list[int]:
        """Where to cut these rows or columns into about `count` equal pieces."""
        return sorted({start + (stop - start) * piece // count for piece in range(count + 1)})

    def _tile_edges(self, axis: int, start: int, stop: int, thickness: int) -> list[int]:
        return self._edges(axis, start, stop, -(-(stop - start) // thickness))

    def _tile(self, axis: int, start: int, stop: int, adjusted: bool = True) -> Block:
        span, recipe = slice(start, stop), self.recipe
        rows, columns = (slice(None), span) if axis else (span, slice(None))
        tile = cut(
            self.source,
            rows if recipe.rows is None else recipe.rows[rows],
            columns if recipe.columns is None else recipe.columns[columns],
        )
        if adjusted:
            tile = self._adjusted(
                tile, window(recipe.fill, rows, columns), window(recipe.shift, rows, columns)
            )
        return tile.T if axis else tile

    def sweep(
        self, axis: int, step: Step, along: Sequence[Any] = (), shared: Sequence[Any] = (), width: int = 0
    ) -> Partial:
        length, (threads, thickness) = self.shape[axis], planner.tiling(self, axis, width)
        stacks: dict[int, Array] = {}

        def run(share: tuple[int, int]) -> Any:
            totals, edges = None, self._tile_edges(axis, *share, thickness)
            for done, (start, stop) in enumerate(pairwise(edges)):
                report_reading(done, len(edges) - 1)
                operands = [pick(operand, slice(start, stop)) for operand in along]
                own, pieces = step(self._tile(axis, start, stop), *operands, *shared)
                totals = add_totals(totals, own)
                for number, piece in enumerate(pieces):
                    if number not in stacks:
                        stacks.setdefault(number, np.empty((length, *piece.shape[1:]), piece.dtype))
                    stacks[number][start:stop] = piece
                del own, pieces
            return totals

        # Where the budget has room for only one thread's totals, BLAS can still use the others.
        with working_on(self.source), blas_threads(threads == 1 and width > 256):
            if threads == 1 and thickness >= length and not isinstance(self.source, Joined):
                return step(self._tile(axis, 0, length), *along, *shared)
            totals = map_threads(run, list(pairwise(self._edges(axis, 0, length, threads))))
        # In pairs, on the threads. Fixed shares and a fixed order give the same rounding on every run.
        while len(totals) > 1:
            pairs = [totals[first : first + 2] for first in range(0, len(totals), 2)]
            totals = map_threads(lambda pair: add_totals(*pair) if pair[1:] else pair[0], pairs)
        return Partial(totals[0], tuple(stacks[number] for number in range(len(stacks))))

    def _moved(self) -> InMemory:
        if not planner.is_worth_copying(self):
            return self
        block = self.block(dense=planner.is_held_dense(self))
        if planner.is_small(self) and not on_device(block) and not isinstance(block, Joined):
            block = block.astype(np.float64, copy=False)
        return in_memory(block)


class Dense(InMemory):
    is_sparse = False

    def __init__(self, source: Block) -> None:
        super().__init__(source, dtype_of(source))
        self.example = source

    @property
    def natural_axis(self) -> int:
        # Cutting the long axis leaves the short operand in cache.
        (rows, columns), source = self.shape, self.source
        if max(rows, columns) > 4 * min(rows, columns):
            return int(columns > rows)
        if isinstance(source, np.ndarray):
            return int(abs(source.strides[1]) > abs(source.strides[0]))
        return source.axis if isinstance(source, Joined) else 0

    def can_sweep(self, axis: int) -> bool:
        many_parts = isinstance(self.source, Joined) and len(self.source.parts) > self.shape[axis]
        return axis == self.natural_axis or not many_parts

    def tiles_are_views(self, axis: int) -> bool:
        source = self.source
        if not self.recipe.is_empty or self.dtype != np.float64:
            return False
        if isinstance(source, Joined):
            is_coarse = source.axis == axis and source.size >= planner.TILE_CELLS // 4 * len(source.parts)
            return is_coarse and all(Dense(part).tiles_are_views(axis) for part in source.parts)
        return on_device(source) or min(source.strides) == source.itemsize

    def _tile_edges(self, axis: int, start: int, stop: int, thickness: int) -> list[int]:
        if not isinstance(self.source, Joined):
            return super()._tile_edges(axis, start, stop, thickness)
        if self.tiles_are_views(axis):
            # A tile within one part is a view, and one across two is a copy.
            seams = self.source.edges[(start < self.source.edges) & (self.source.edges < stop)].tolist()
            within = super()._tile_edges
            return sorted(
                {edge for span in pairwise([start, *seams, stop]) for edge in within(axis, *span, thickness)}
            )
        if self.source.axis != axis:
            # Each tile takes a piece of every part, which must be long enough to repay the call.
            pieces = 4096 * len(self.source.parts) // self.source.shape[1 - axis]
            thickness = max(thickness, min(pieces, self.shape[axis] // 16))
        return super()._tile_edges(axis, start, stop, thickness)

    def _adjusted(self, tile: Block, fill: Any, shift: Any) -> Block:
        xp = namespace(tile)
        is_plain = tile.dtype == xp.float64 and (xp is not np or min(tile.strides) == tile.itemsize)
        # NumPy converts as it subtracts.
        if not is_plain and (shift is None or xp is not np or tile.itemsize > 8):
            tile = xp.astype(tile, xp.float64)
        if fill is not None:
            tile = xp.where(xp.isnan(tile), beside(_in_full(fill), tile), tile)
        return tile if shift is None else tile - beside(_in_full(shift), tile)

    def block(self, dense: bool = False) -> Block:
        if self.recipe.is_empty:
            return self.source
        if on_device(self.source):
            with working_on(self.source):
                return self._tile(0, 0, self.shape[0])
        values = self.sweep(self.natural_axis, stacked_tile).stacks[0]
        return values.T if self.natural_axis else values


class Sparse(InMemory):
    is_sparse = True

    def __init__(self, source: Block) -> None:
        super().__init__(source, source.dtype)

    @property
    def n_values(self) -> int:
        source, recipe = self.source, self.recipe
        if recipe.columns is not None and self.counts is not None:
            return super().n_values
        axis = self.natural_axis
        chosen = recipe.columns if axis else recipe.rows
        values = source.nnz if chosen is None else (source.indptr[chosen + 1] - source.indptr[chosen]).sum()
        return int(values * (self.shape[1 - axis] / max(source.shape[1 - axis], 1)))

    @property
    def natural_axis(self) -> int:
        return int(self.source.format == "csc")

    def can_sweep(self, axis: int) -> bool:
        return axis == self.natural_axis

    def tiles_are_views(self, axis: int) -> bool:
        return self.recipe.is_empty and self.dtype == np.float64

    def sweep(
        self, axis: int, step: Step, along: Sequence[Any] = (), shared: Sequence[Any] = (), width: int = 0
    ) -> Partial:
        if axis == self.natural_axis:
            return super().sweep(axis, step, along, shared, width)
        return Sparse(self.block().asformat("csc" if axis else "csr")).sweep(axis, step, along, shared, width)

    def _edges(self, axis: int, start: int, stop: int, count: int) -> list[int]:
        if count == 1 or (self.recipe.columns if axis else self.recipe.rows) is not None:
            return super()._edges(axis, start, stop, count)
        indptr = self.source.indptr
        marks = np.linspace(indptr[start], indptr[stop], count + 1)[1:-1].astype(indptr.dtype)
        return sorted({start, *np.searchsorted(indptr, marks).clip(start, stop).tolist(), stop})

    def _adjusted(self, tile: Block, fill: Any, shift: Any) -> Block:
        values = tile.data.astype(np.float64, copy=False)
        if fill is not None and (gaps := np.flatnonzero(np.isnan(values))).size:
            values = values.copy()
            own = window(fill, value_positions(tile, 0)[gaps], value_positions(tile, 1)[gaps])
            values[gaps] = np.vecdot(*own) if isinstance(own, Baseline) else own
        if isinstance(shift, Baseline):
            return type(tile)(with_values(tile, values).toarray() - _in_full(shift))
        if shift is not None:
            # Only columns without an implicit zero are ever shifted.
            values = values - shift[value_positions(tile, 1)]
        return tile if values is tile.data else with_values(tile, values)

    def block(self, dense: bool = False) -> Block:
        axis = self.natural_axis
        if dense:
            values = self.sweep(axis, stacked_tile).stacks[0]
            return values.T if axis else values
        if self.recipe.is_empty:
            return self.source
        # Values that are only selected keep their type.
        adjusted = self.recipe.fill is not None or self.recipe.shift is not None
        shares = list(pairwise(self._edges(axis, 0, self.shape[axis], planner.tiling(self, axis, 0)[0])))
        block = concatenate(map_threads(lambda share: self._tile(axis, *share, adjusted), shares), 0)
        return block.T if axis else block

    def _moved(self) -> InMemory:
        store = super()._moved()
        return store if store is self or self.counts is None else store.counted(self.column_counts())

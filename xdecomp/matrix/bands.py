"""Grouping the chunks of dask arrays into bands: runs of whole rows, or of whole columns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Protocol

import dask
import dask.array as da
import numpy as np

from .blocks import Array, Block, as_block, is_sparse, join


class Band(NamedTuple):
    """Where a band lies on its axis, and the tasks that make its blocks."""

    positions: Array
    chunks: list[Any]
    plan: Any = None


class Source(Protocol):
    shape: tuple[int, int]

    def thickest(self, axis: int) -> int:
        """The most lines in a band that cannot be split."""

    def bands(self, axis: int, thickness: int) -> list[Band]:
        """Bands of about this many lines, where the chunks allow it."""


class Held:
    """Bands that a cluster already holds."""

    def __init__(
        self, groups: Sequence[Sequence[tuple[Array, Any]]], axis: int, shape: tuple[int, int]
    ) -> None:
        """Each group lists the positions and the tasks of blocks that make one band."""
        plan = _Plan(1 - axis, 1, 1, None)
        self._bands = [
            Band(np.concatenate([p for p, _ in group]), [held for _, held in group], plan) for group in groups
        ]
        self.axis, self.shape = axis, shape

    def thickest(self, axis: int) -> int:
        return max(len(band.positions) for band in self._bands) if axis == self.axis else self.shape[axis]

    def bands(self, axis: int, thickness: int) -> list[Band]:
        if axis == self.axis:
            return self._bands
        plan = _Plan(
            self.axis, 1, len(self._bands), restoring_order([band.positions for band in self._bands])
        )
        return [Band(np.arange(self.shape[axis]), [band.chunks[0] for band in self._bands], plan)]


class _Plan(NamedTuple):
    """How chunks make a band: each run of `per_strip` is joined `across` and put in `order`, then stacked."""

    across: int
    row_dims: int
    per_strip: int
    order: Array | None


def assemble(plan: _Plan | None, chunks: Sequence[Any]) -> Block:
    if plan is None:
        return chunks[0]
    strips = []
    for start in range(0, len(chunks), plan.per_strip):
        blocks = [as_block(chunk, plan.row_dims) for chunk in chunks[start : start + plan.per_strip]]
        strips.append(join(blocks, plan.across, plan.order))
    return join(strips, 1 - plan.across)


def _cells(chunks: Sequence[Sequence[int]], offset: int = 0) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each non-empty chunk of a grid, with the flat positions that it covers."""
    flat = np.arange(offset, offset + math.prod(map(sum, chunks))).reshape([sum(sizes) for sizes in chunks])
    edges = [np.cumsum([0, *sizes]) for sizes in chunks]
    for index in product(*(np.flatnonzero(sizes).tolist() for sizes in chunks)):
        window = tuple(slice(edge[i], edge[i + 1]) for edge, i in zip(edges, index, strict=True))
        yield index, flat[window].ravel()


def restoring_order(pieces: Sequence[Array]) -> Array | None:
    positions = np.concatenate(pieces)
    return None if np.all(np.diff(positions) > 0) else np.argsort(positions)


class Fields:
    """Arrays that share their first `row_dims` axes, as one matrix. Chunks are flattened one by one."""

    def __init__(self, fields: Sequence[Any], row_dims: int) -> None:
        chunked = [field for field in fields if isinstance(field, da.Array)]
        row_chunks = max((field.chunks[:row_dims] for field in chunked), key=lambda c: math.prod(map(len, c)))
        self.fields = [_with_row_chunks(field, row_chunks) for field in fields]
        self.row_dims, self.rows = row_dims, list(_cells(row_chunks))
        self.columns: list[tuple[int, tuple[int, ...], Array]] = []
        width = 0
        for number, field in enumerate(self.fields):
            self.columns += [(number, *cell) for cell in _cells(field.chunks[row_dims:], width)]
            width += math.prod(field.shape[row_dims:])
        self.shape = math.prod(map(sum, row_chunks)), width
        self.dtype = np.result_type(*{field.dtype for field in fields})
        self.is_sparse = any(is_sparse(field._meta) for field in self.fields)

    @cached_property
    def _chunks(self) -> list[Any]:
        # Optimised together, so that fields cut from one source share its reads.
        return [field.to_delayed(optimize_graph=False) for field in dask.optimize(*self.fields)]

    def thickest(self, axis: int) -> int:
        return max(len(cell[-1]) for cell in (self.columns if axis else self.rows))

    def bands(self, axis: int, thickness: int) -> list[Band]:
        cells: Sequence[Any] = self.columns if axis else self.rows
        others: Sequence[Any] = self.rows if axis else self.columns
        order = restoring_order([other[-1] for other in others])
        groups: list[list[Any]] = [[]]
        lines = 0
        for cell in cells:
            if groups[-1] and lines + len(cell[-1]) > thickness:
                groups.append([])
                lines = 0
            groups[-1].append(cell)
            lines += len(cell[-1])
        return [
            Band(
                np.concatenate([cell[-1] for cell in group]),
                [
                    self._chunk(*((other, cell) if axis else (cell, other)))
                    for cell in group
                    for other in others
                ],
                _Plan(1 - axis, self.row_dims, len(others), order),
            )
            for group in groups
        ]

    def _chunk(self, row: Any, column: Any) -> Any:
        return self._chunks[column[0]][row[0] + column[1]]


def _with_row_chunks(field: Any, row_chunks: tuple[tuple[int, ...], ...]) -> Any:
    if not isinstance(field, da.Array):
        whole = (-1,) * (field.ndim - len(row_chunks))
        return da.from_array(field, chunks=row_chunks + whole, name=False, asarray=False)
    if field.chunks[: len(row_chunks)] == row_chunks:
        return field
    return field.rechunk(dict(enumerate(row_chunks)))

"""Dense blocks side by side, such as a Dataset's variables, cut into tiles with no copy of the whole."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from . import planner
from .blocks import Array, Block, Positions, concatenate, cut


def join(blocks: Sequence[Block], axis: int) -> Block:
    """Blocks side by side. Large NumPy blocks are not copied."""
    if len(blocks) == 1:
        return blocks[0]
    blocks = [part for block in blocks for part in _parts(block, axis)]
    are_numpy = all(isinstance(block, np.ndarray | Joined) for block in blocks)
    if not are_numpy or sum(block.size for block in blocks) <= planner.TILE_CELLS:
        return concatenate([block[:, :] if isinstance(block, Joined) else block for block in blocks], axis)
    are_vectors = axis == 1 and all(block.shape[1] == 1 for block in blocks)
    return Vectors(blocks, axis) if are_vectors else Joined(blocks, axis)


def _parts(block: Block, axis: int) -> Sequence[Block]:
    return block.parts if isinstance(block, Joined) and block.axis == axis else [block]


class Joined:
    def __init__(self, parts: Sequence[Block], axis: int) -> None:
        self.parts, self.axis = parts, axis
        self.edges = np.cumsum([0, *(part.shape[axis] for part in parts)])
        length, breadth = int(self.edges[-1]), parts[0].shape[1 - axis]
        self.shape = (breadth, length) if axis else (length, breadth)
        self.size = length * breadth
        self.dtype = np.result_type(*{part.dtype for part in parts})

    def __getitem__(self, key: tuple[Positions, Positions]) -> Array:
        along, across = key[self.axis], key[1 - self.axis]
        if isinstance(along, slice):
            start, stop, _ = along.indices(self.edges[-1])
            first, last = np.searchsorted(self.edges, [start, stop - 1], side="right") - 1
            edges = self.edges[first : last + 1].tolist()
            pieces = [
                self._piece(part, slice(max(start - edge, 0), stop - edge), across)
                for part, edge in enumerate(edges, first)
            ]
            return concatenate(pieces, self.axis)
        order = np.argsort(along, kind="stable")
        ordered = along[order]
        bounds = np.searchsorted(ordered, self.edges)
        pieces = [
            self._piece(part, ordered[bounds[part] : bounds[part + 1]] - self.edges[part], across)
            for part in np.flatnonzero(np.diff(bounds)).tolist()
        ]
        tile = concatenate(pieces, self.axis)
        return tile if np.array_equal(ordered, along) else tile.take(np.argsort(order), axis=self.axis)

    def __sizeof__(self) -> int:
        """A dask scheduler that took this for a small object would move it between workers."""
        return int(self.size * self.dtype.itemsize)

    def _piece(self, part: int, along: Positions, across: Positions) -> Array:
        return cut(self.parts[part], *((across, along) if self.axis else (along, across)))


class Vectors(Joined):
    """Single columns side by side. There may be tens of thousands, so each must cost next to nothing."""

    def __init__(self, parts: Sequence[Block], axis: int) -> None:
        super().__init__(parts, axis)
        self.vectors = [part[:, 0] if isinstance(part, np.ndarray) else part[:, :][:, 0] for part in parts]

    def __getitem__(self, key: tuple[Positions, Positions]) -> Array:
        rows, columns = key
        chosen = (
            self.vectors[columns]
            if isinstance(columns, slice)
            else [self.vectors[j] for j in columns.tolist()]
        )
        if not (isinstance(rows, slice) and rows == slice(None)):
            chosen = [vector[rows] for vector in chosen]
        return np.concatenate(chosen).reshape(len(chosen), -1).T

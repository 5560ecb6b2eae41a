"""Two-dimensional blocks: NumPy arrays, and SciPy CSR or CSC arrays. Both support ``@`` and ``.T``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Block: TypeAlias = Any
Positions: TypeAlias = slice | Array

# Cells in a tile that stays in a core's cache, and in a matrix that is cheaper to copy than to view.
TILE_CELLS = 2**18
SMALL_CELLS = 2**19

# A matrix product first repacks its large operand. For this few vectors, taking them in turn is twice as fast,
# if the operand is large enough for that to matter and small enough to stay in the shared cache.
FEW_VECTORS, _REPACKED_CELLS, _CACHED_CELLS = 4, 2**13, 2**21

# Above this density, BLAS on zeros beats a sparse-sparse product.
DENSE_GRAM_DENSITY = 0.04


def is_sparse(array: Any) -> bool:
    """Whether this is a SciPy or pydata-sparse array; importing pydata-sparse to ask would load numba."""
    return sp.issparse(array) or any(cls.__module__.startswith("sparse.") for cls in type(array).__mro__)


def as_block(chunk: Any, row_dims: int = 1) -> Block:
    """Flatten the first `row_dims` axes into rows and the rest into columns, sharing memory if possible."""
    if type(chunk) is np.ndarray and chunk.ndim == row_dims == 1:
        # A Dataset may hold many thousands of these.
        return chunk[:, None]
    shape = math.prod(chunk.shape[:row_dims]), math.prod(chunk.shape[row_dims:])
    if isinstance(chunk, Joined):
        return chunk
    if isinstance(chunk, np.ma.MaskedArray):
        chunk = np.ma.filled(chunk.astype(np.result_type(chunk.dtype, np.float32)), np.nan)
    if not is_sparse(chunk):
        # A chunk that came over the network may be unaligned, and NumPy would then copy it for every product.
        return np.require(np.asarray(chunk), requirements="A").reshape(shape)
    if not sp.issparse(chunk):
        chunk = _from_pydata(chunk, shape)
    if chunk.shape != shape:
        chunk = chunk.reshape(shape)
    block = sp.csc_array(chunk) if chunk.format == "csc" else sp.csr_array(chunk)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def _from_pydata(chunk: Any, shape: tuple[int, int]) -> Block:
    if chunk.fill_value != 0:
        raise ValueError(
            f"The sparse data has fill_value {chunk.fill_value}, but only 0 is supported. Arithmetic such as "
            "`x + 1`, `.where` and `from_series(sparse=True)` sets it. Use `.fillna(0)` for NaN, and "
            "center=True or standardize=True in place of shifting the data."
        )
    if chunk.shape == shape and getattr(chunk, "compressed_axes", None) in ((0,), (1,)):
        layout = sp.csr_array if chunk.compressed_axes == (0,) else sp.csc_array
        return layout((chunk.data, chunk.indices, chunk.indptr), shape=shape)
    entries = chunk.asformat("coo")
    flat = np.ravel_multi_index(tuple(entries.coords), entries.shape)
    index_type = sp.get_index_dtype(maxval=max(*shape, flat.size))
    positions = tuple(index.astype(index_type) for index in np.divmod(flat, max(shape[1], 1)))
    return sp.coo_array((entries.data, positions), shape=shape)


def densify(block: Block) -> Array:
    return block.toarray() if sp.issparse(block) else block


def with_values(block: Block, values: Array) -> Block:
    """A sparse block with the same pattern and other values."""
    return type(block)((values, block.indices, block.indptr), shape=block.shape)


def value_positions(block: Block, axis: int) -> Array:
    """The row (axis 0) or column (axis 1) of each stored value of a sparse block."""
    if axis == (block.format == "csr"):
        return block.indices
    return np.repeat(np.arange(block.shape[axis]), np.diff(block.indptr))


def squared(block: Block) -> Block:
    return with_values(block, block.data**2) if sp.issparse(block) else block * block


def scale_rows(block: Block, scale: Array | None) -> Block:
    if scale is None:
        return block
    if sp.issparse(block):
        return with_values(block, block.data * scale[value_positions(block, 0)])
    return block * (scale if block.ndim == 1 else scale[:, None])


def rows_times(rows: Array, array: Array) -> Array:
    """``rows @ array``, for one row or several, and a dense array."""
    if rows.ndim == 1 or len(rows) > FEW_VECTORS or not _REPACKED_CELLS <= array.size <= _CACHED_CELLS:
        return rows.dot(array)
    return np.matmul(np.ascontiguousarray(rows)[:, None], array)[:, 0]


def times(tile: Block, operand: Array) -> Array:
    """``tile @ operand``."""
    if operand.ndim == 2 and 1 < operand.shape[1] <= FEW_VECTORS and isinstance(tile, np.ndarray):
        return rows_times(operand.T, tile.T).T
    return tile @ operand


def gram(block: Block) -> Array:
    """``block.T @ block`` as a dense array."""
    if not sp.issparse(block):
        return block.T @ block
    rows, columns = block.shape
    if block.nnz < DENSE_GRAM_DENSITY * rows * columns:
        return (block.T @ block).toarray()
    total, step, block = np.zeros((columns, columns)), max(TILE_CELLS // columns, 256), block.tocsr()
    for start in range(0, rows, step):
        total += gram(block[start : start + step].toarray())
    return total


def cut(array: Block, rows: Positions, columns: Positions) -> Block:
    """The given rows and columns of a dense array, copying no more than the result."""
    if isinstance(rows, slice) and not isinstance(columns, slice) and array.flags.c_contiguous:
        return array[rows].take(columns, axis=1)
    if isinstance(columns, slice) and not isinstance(rows, slice) and array.strides[0] < array.strides[1]:
        return cut(array.T, columns, rows).T
    if isinstance(rows, slice) or isinstance(columns, slice):
        return array[rows, columns]
    return array[np.ix_(rows, columns)]


def concatenate(blocks: Sequence[Block], axis: int) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sp.issparse, blocks)):
        parts = [block if sp.issparse(block) else sp.csr_array(block) for block in blocks]
        layout = "csc" if all(part.format == "csc" for part in parts) else "csr"
        return (sp.hstack if axis else sp.vstack)(parts, format=layout)
    if axis == 1 and all(block.shape[1] == 1 for block in blocks):
        # Column-major, so that each source is one contiguous copy.
        return np.concatenate([block.T for block in blocks]).T
    return np.concatenate(blocks, axis=axis)


def join(blocks: Sequence[Block], axis: int, order: Array | None = None) -> Block:
    """Blocks side by side, with their lines in `order`. Large dense blocks are not copied."""
    small = sum(block.size for block in blocks) <= 4 * SMALL_CELLS
    if order is not None and not small and (runs := _runs_in_order(blocks, axis, order)):
        blocks, order = runs, None
    if order is None and len(blocks) == 1:
        return blocks[0]
    if order is None and not small and not any(map(sp.issparse, blocks)):
        are_vectors = axis == 1 and all(block.shape[1] == 1 for block in blocks)
        return Vectors(blocks, axis) if are_vectors else Joined(blocks, axis)
    whole = concatenate([block[:, :] if isinstance(block, Joined) else block for block in blocks], axis)
    if order is None:
        return whole
    return whole[:, order] if axis else whole[order]


def _runs_in_order(blocks: Sequence[Block], axis: int, order: Array) -> list[Array] | None:
    """Views of the stretches that `order` leaves together; None unless they are plain arrays, and long."""
    edges = np.cumsum([0, *(block.shape[axis] for block in blocks)])
    starts = np.flatnonzero((np.diff(order, prepend=-2) != 1) | np.isin(order, edges))
    are_long = len(starts) * TILE_CELLS <= 4 * sum(block.size for block in blocks)
    if not (are_long and all(isinstance(block, np.ndarray) for block in blocks)):
        return None
    runs = []
    for first, length in zip(order[starts], np.diff(starts, append=len(order)), strict=True):
        number = edges.searchsorted(first, side="right") - 1
        span = slice(first - edges[number], first - edges[number] + length)
        runs.append(blocks[number][:, span] if axis else blocks[number][span])
    return runs


class Joined:
    """Dense blocks side by side, such as a Dataset's variables, cut into tiles with no copy of the whole."""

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
        source = self.parts[part]
        key = (across, along) if self.axis else (along, across)
        return source[key] if isinstance(source, Joined) else cut(source, *key)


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

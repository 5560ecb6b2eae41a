"""Two-dimensional blocks: dense arrays, on the host or a device, and SciPy's CSR or CSC arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .device import beside, namespace, on_device, refuse_sparse_on_device, to_host, working_on

Array: TypeAlias = NDArray[Any]
Block: TypeAlias = Any
Positions: TypeAlias = slice | Array


def is_sparse(array: Any) -> bool:
    """Whether this is a SciPy or pydata-sparse array; importing pydata-sparse to ask would load numba."""
    return sp.issparse(array) or any(cls.__module__.startswith("sparse.") for cls in type(array).__mro__)


def as_block(chunk: Any, row_dims: int = 1) -> Block:
    """Flatten the first `row_dims` axes into rows and the rest into columns, sharing memory if possible."""
    if type(chunk) is np.ndarray and chunk.ndim == row_dims == 1:
        # A Dataset may hold many thousands of these.
        return chunk[:, None]
    shape = math.prod(chunk.shape[:row_dims]), math.prod(chunk.shape[row_dims:])
    refuse_sparse_on_device(chunk)
    if on_device(chunk):
        with working_on(chunk):
            return namespace(chunk).reshape(chunk, shape)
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
    """As a NumPy array."""
    return block.toarray() if sp.issparse(block) else to_host(block)


def with_values(block: Block, values: Array) -> Block:
    """A sparse block with the same pattern and other values."""
    return type(block)((values, block.indices, block.indptr), shape=block.shape)


def value_positions(block: Block, axis: int) -> Array:
    """The row (axis 0) or column (axis 1) of each stored value of a sparse block."""
    if axis == (block.format == "csr"):
        return block.indices
    return np.repeat(np.arange(block.shape[axis]), np.diff(block.indptr))


def scale_rows(values: Array, scale: Array | None) -> Array:
    return values if scale is None else values * (scale if values.ndim == 1 else scale[:, None])


def cut(block: Block, rows: Any, columns: Any = slice(None)) -> Block:
    """The given rows and columns, copying no more than the result where that can be done."""
    if sp.issparse(block):
        return _cut_sparse(block, rows, columns) if block.format == "csr" else cut(block.T, columns, rows).T
    if on_device(block):
        block = block[tuple(key if isinstance(key, slice) else slice(None) for key in (rows, columns))]
        gathers = [(axis, key) for axis, key in enumerate((rows, columns)) if not isinstance(key, slice)]
        for axis, key in sorted(gathers, key=lambda gather: len(gather[1]) / block.shape[gather[0]]):
            block = namespace(block).take(block, beside(key, block), axis=axis)
        return block
    if not isinstance(block, np.ndarray) or (isinstance(rows, slice) and isinstance(columns, slice)):
        return block[rows, columns]
    if block.strides[0] < block.strides[1]:
        return cut(block.T, columns, rows).T
    if block.flags.c_contiguous and not isinstance(columns, slice):
        # The positions are known to be valid, and "clip" skips checking them.
        if isinstance(rows, slice):
            return block[rows].take(columns, axis=1, mode="clip")
        return block.take(
            np.add.outer(np.multiply(rows, block.shape[1], dtype=np.intp), columns), mode="clip"
        )
    return block[rows, columns] if slice in (type(rows), type(columns)) else block[np.ix_(rows, columns)]


def _cut_sparse(block: Block, rows: Positions, columns: Positions) -> Block:
    if not isinstance(rows, slice):
        block = block[rows]
    elif (span := rows.indices(block.shape[0])[:2]) != (0, block.shape[0]):
        first, last = block.indptr[span[0]], block.indptr[span[1]]
        # Through a memoryview, because SciPy copies any array that is a small view of a larger one.
        values, indices = (np.asarray(memoryview(part[first:last])) for part in (block.data, block.indices))
        indptr = block.indptr[span[0] : span[1] + 1] - first
        block = sp.csr_array((values, indices, indptr), shape=(len(indptr) - 1, block.shape[1]))
    return block if isinstance(columns, slice) and columns == slice(None) else block[:, columns]


def concatenate(blocks: Sequence[Block], axis: int) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sp.issparse, blocks)):
        parts = [block if sp.issparse(block) else sp.csr_array(block) for block in blocks]
        layout = "csc" if all(part.format == "csc" for part in parts) else "csr"
        return (sp.hstack if axis else sp.vstack)(parts, format=layout)
    if devices := [block for block in blocks if on_device(block)]:
        xp = namespace(devices[0])
        with working_on(devices[0]):
            parts = [beside(block, devices[0]) for block in blocks]
            if len({part.dtype for part in parts}) > 1:
                parts = [xp.astype(part, xp.float64) for part in parts]
            return xp.concat(parts, axis=axis)
    if axis == 1 and all(block.shape[1] == 1 for block in blocks):
        # Column-major, so that each source is one contiguous copy.
        return np.concatenate([block.T for block in blocks]).T
    return np.concatenate(blocks, axis=axis)

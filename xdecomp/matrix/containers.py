"""SciPy's blocks inside pydata-sparse containers, which xarray and dask compute with correctly."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from .blocks import as_block


def as_gcxs(matrix: Any) -> Any:
    """A SciPy matrix as a GCXS that shares its memory."""
    import sparse

    block = as_block(matrix)
    parts = block.data, block.indices, block.indptr
    return sparse.GCXS(parts, shape=block.shape, compressed_axes=(int(block.format == "csc"),))


def as_chunk(matrix: Any) -> Any:
    """The same, as a chunk of a dask array whose meta is `chunk_meta`."""
    _register_with_dask()
    return as_gcxs(matrix)


def chunk_meta(dtype: np.dtype[Any]) -> Any:
    """Dask makes the zeros for xarray's NaN-skipping sums from its meta, and GCXS cannot broadcast them."""
    import sparse

    return sparse.zeros((0, 0), dtype, format="coo")


@cache
def _register_with_dask() -> None:
    """Dask knows only COO, and without these fails on a mean of GCXS chunks. Each process needs them."""
    import sparse
    from dask.array.dispatch import concatenate_lookup, nannumel_lookup, numel_lookup

    concatenate_lookup.register(sparse.GCXS, _concatenate_chunks)
    for lookup in (numel_lookup, nannumel_lookup):
        lookup.register(sparse.GCXS, lookup.dispatch(sparse.COO))


def _concatenate_chunks(chunks: Sequence[Any], axis: int = 0) -> Any:
    """Dask also joins along the axis that has one chunk, for which pydata-sparse would re-sort it twice."""
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks, axis=axis)

"""SciPy's blocks inside pydata-sparse containers, which xarray and dask compute with correctly."""

from __future__ import annotations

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
    from .gcxs_chunk import GCXSChunk

    return GCXSChunk(as_gcxs(matrix))


def chunk_meta(dtype: np.dtype[Any]) -> Any:
    """Dask makes the zeros for xarray's NaN-skipping sums from its meta, and GCXS cannot broadcast them."""
    import sparse

    return sparse.zeros((0, 0), dtype, format="coo")

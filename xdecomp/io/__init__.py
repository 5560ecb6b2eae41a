"""Sparse matrices on disk: AnnData's layout and svmlight text."""

from xdecomp.io.reader import open_sparse
from xdecomp.io.svmlight import read_svmlight
from xdecomp.io.writer import to_sparse_zarr

__all__ = ["open_sparse", "read_svmlight", "to_sparse_zarr"]

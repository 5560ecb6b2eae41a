"""Opening a sparse matrix in AnnData's layout as a lazy DataArray."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import xarray as xr

from xdecomp.io.annotations import read_labels
from xdecomp.io.containers import FORMAT, check_chunks, is_group, marker_file, member, opened, read
from xdecomp.io.lazy import (
    PathLike,
    Snapshot,
    block_bytes,
    index_dtype,
    lazy_matrix,
    local_path,
    sparse_dtype,
)
from xdecomp.matrix.blocks import Array, Block

_COMPRESSED_AXIS = {"csr_matrix": 0, "csc_matrix": 1}


def open_sparse(
    path: PathLike, *, layer: str | None = None, block_size: int | str | None = None
) -> xr.DataArray:
    """Open a sparse matrix in AnnData's layout, reading its labels now and its values on demand.

    Parameters
    ----------
    path : str or pathlib.Path
        A ``.zarr`` folder or an ``.h5ad`` file, from anndata or :func:`to_sparse_zarr`.
    layer : str, optional
        One of the store's ``layers``, in place of ``X``.
    block_size : int or str, optional
        The memory that one block should take, in bytes or as text such as ``"8MB"``. The default is 32 MiB,
        or a sixteenth of the memory budget if that is less.

    Returns
    -------
    xarray.DataArray
        A dask array of ``sparse.GCXS`` blocks: whole rows for CSR, whole columns for CSC. The dimensions are
        ``observation`` and ``variable``, or those that :func:`to_sparse_zarr` was given. The columns of
        ``obs`` and ``var`` are coordinates.

    Raises
    ------
    ValueError
        If the store is truncated, inconsistent, dense or of a newer format. Damage inside a block is raised
        when that block is read.
    """
    from dask.base import tokenize

    path, size = local_path(path), block_bytes(block_size)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if (marker := marker_file(path)) is None:
        raise ValueError(
            f"Cannot read {path}: the folder is not a zarr group, or its writing was interrupted."
        )
    snapshot = Snapshot.of(marker)
    with opened(path) as root:
        ours = _is_ours(root)
        matrix, indptr = _inspect(path, snapshot, root, _matrix_key(root, layer), ours)
        labels = read_labels(root, matrix.shape, complete=ours)
    edges = _block_edges(indptr, matrix.dtype.itemsize + index_dtype(max(matrix.shape)).itemsize, size)
    values = lazy_matrix(
        [partial(matrix.read_block, start, stop) for start, stop in pairwise(edges)],
        np.diff(edges).tolist(),
        axis=matrix.axis,
        breadth=matrix.breadth,
        dtype=matrix.dtype,
        name=f"open-sparse-{tokenize(repr(matrix), edges)}",
    )
    # Otherwise xarray would name the array after its dask task.
    return xr.DataArray(values, **labels).rename(labels["name"])


@dataclass(frozen=True)
class _StoredMatrix:
    """Where a matrix is and how to read it. It holds no handle, so it travels to workers."""

    path: Path
    snapshot: Snapshot
    key: str
    shape: tuple[int, int]
    axis: int
    dtype: np.dtype[Any]
    has_all_pointers: bool

    @property
    def breadth(self) -> int:
        return self.shape[1 - self.axis]

    def read_block(self, start: int, stop: int) -> Block:
        self.snapshot.check()
        with opened(self.path) as root:
            group = member(root, self.key) if self.key else root
            indptr = _read_pointers(member(group, "indptr"), start, stop, self.has_all_pointers)
            first, last = int(indptr[0]), int(indptr[-1])
            indices = read(member(group, "indices"), first, last, complete=self.breadth > 1)
            data = read(member(group, "data"), first, last, complete=True)
            return self._assemble(data, indices, indptr - first)

    def _assemble(self, data: Array, indices: Array, indptr: Array) -> Block:
        length, breadth = len(indptr) - 1, self.breadth
        # SciPy's kernels follow indices without a check.
        for extreme in (indices.min(), indices.max()) if indices.size else ():
            if not 0 <= extreme < breadth:
                lines = ("columns", "rows")[self.axis]
                raise ValueError(f"indices holds {extreme}, but the matrix has {breadth} {lines}.")
        index_type = index_dtype(max(length, breadth, len(data)))
        parts = (
            data.astype(self.dtype, copy=False),
            indices.astype(index_type, copy=False),
            indptr.astype(index_type),
        )
        block = sp.csr_array(parts, shape=(length, breadth))
        return block.T if self.axis else block


def _is_ours(root: Any) -> bool:
    version = root.attrs.get("xdecomp_format")
    if version is not None and version != FORMAT:
        raise ValueError(
            f"it has format {version}, and this version of xdecomp reads format {FORMAT}. Upgrade xdecomp."
        )
    return version is not None


def _matrix_key(root: Any, layer: str | None) -> str:
    if layer is None:
        return "" if root.attrs.get("encoding-type") in _COMPRESSED_AXIS else "X"
    layers = sorted(root["layers"]) if "layers" in root else []
    if layer not in layers:
        raise ValueError(f"it has no layer {layer!r}. Its layers are {layers}.")
    return f"layers/{layer}"


def _inspect(path: Path, snapshot: Snapshot, root: Any, key: str, ours: bool) -> tuple[_StoredMatrix, Array]:
    """Check everything that can be checked without reading the values."""
    group = member(root, key) if key else root
    if not is_group(group):
        raise ValueError(f"{key} is dense. Load it with anndata, and pass the AnnData as the data.")
    kind = group.attrs.get("encoding-type")
    if kind not in _COMPRESSED_AXIS:
        raise ValueError(
            f"{key} has encoding-type {kind!r}, not 'csr_matrix' or 'csc_matrix'. Its writing was "
            "interrupted, or it comes from an old anndata and needs saving again."
        )
    shape, axis = np.asarray(group.attrs.get("shape", ())), _COMPRESSED_AXIS[kind]
    if shape.shape != (2,) or shape.dtype.kind not in "iu" or shape.min() < 0:
        raise ValueError(f"the shape attribute must be two counts, but is {shape.tolist()}.")
    data, indices, pointers = (member(group, name) for name in ("data", "indices", "indptr"))
    for array, kinds in ((data, "biufc"), (indices, "iu"), (pointers, "iu")):
        if array.ndim != 1 or array.dtype.kind not in kinds:
            raise ValueError(f"{array.name} cannot have type {array.dtype} and shape {array.shape}.")
    if pointers.shape[0] != shape[axis] + 1:
        raise ValueError(
            f"indptr has {pointers.shape[0]} entries, but shape {shape.tolist()} needs {shape[axis] + 1}."
        )
    check_chunks(data, 0, data.shape[0], complete=True)
    # Only where 0 is the one possible index is an absent chunk sure to have held zeros.
    check_chunks(indices, 0, indices.shape[0], complete=shape[1 - axis] > 1)
    has_all_pointers = check_chunks(pointers, 0, pointers.shape[0], complete=ours)
    indptr = _read_pointers(pointers, 0, shape[axis], has_all_pointers)
    if indptr[0] != 0 or not indptr[-1] == indices.shape[0] == data.shape[0]:
        raise ValueError(
            f"indptr runs from {indptr[0]} to {indptr[-1]}, but indices has {indices.shape[0]} entries "
            f"and data has {data.shape[0]}."
        )
    rows, columns = shape.tolist()
    dtype = sparse_dtype(data.dtype)
    return _StoredMatrix(path, snapshot, key, (rows, columns), axis, dtype, has_all_pointers), indptr


def _read_pointers(pointers: Any, start: int, stop: int, complete: bool) -> Array:
    """The pointers that bound lines `start` to `stop`."""
    indptr = read(pointers, start, stop + 1, complete=complete).astype(np.int64)
    if not complete and indptr.any():
        # Pointers never fall, so a zero that is on disk vouches for the absent chunks before it.
        last_zero = start + max(int(np.argmax(indptr != 0)) - 1, 0)
        check_chunks(pointers, last_zero, stop + 1, complete=True)
    if (indptr[1:] < indptr[:-1]).any():
        raise ValueError("indptr decreases, so it is damaged.")
    return indptr


def _block_edges(indptr: Array, value_bytes: int, size: int) -> list[int]:
    """Cut the lines into blocks of about equal bytes, none more than one line over `size`."""
    n_lines = len(indptr) - 1
    used = indptr * value_bytes + np.arange(n_lines + 1) * indptr.itemsize
    n_blocks = min(-(-int(used[-1]) // size), n_lines)
    inner = np.unique(np.searchsorted(used, np.linspace(0, used[-1], n_blocks + 1)[1:-1]))
    return [0, *inner[inner < n_lines].tolist(), n_lines]

"""Opening a matrix in AnnData's layout as a lazy DataArray."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import xarray as xr

from xdecomp.io.annotations import read_labels
from xdecomp.io.containers import (
    FORMAT,
    ChunkFiles,
    attribute,
    check_chunks,
    is_group,
    marker_file,
    member,
    opened,
    read,
)
from xdecomp.io.lazy import (
    PathLike,
    Snapshot,
    block_bytes,
    index_dtype,
    lazy_matrix,
    local_path,
    sparse_dtype,
)
from xdecomp.labels.reading.frame import LAYER
from xdecomp.matrix.blocks import Array, Block

_COMPRESSED_AXIS = {"csr_matrix": 0, "csc_matrix": 1}

# A stored array, and the stretch of it that each block reads.
_Stretches = tuple[Any, list[tuple[int, int]]]
# A matrix, the edges of its blocks, and the arrays that they read.
_Inspected = tuple["_StoredMatrix", list[int], list[_Stretches]]


def open_sparse(
    path: PathLike, *, layer: str | None = None, block_size: int | str | None = None
) -> xr.DataArray:
    """Open a matrix in AnnData's layout, reading its labels now and its values on demand.

    Parameters
    ----------
    path : str or pathlib.Path
        A ``.zarr`` folder, a ``.zarr.zip`` or an ``.h5ad`` file, from anndata or :func:`to_sparse_zarr`.
    layer : str, optional
        One of the store's ``layers``, in place of ``X``; or ``"raw"`` for ``raw.X``, with its own variables.
    block_size : int or str, optional
        The memory that one block should take, in bytes or as text such as ``"8MB"``. The default is 32 MiB,
        or a sixteenth of the memory budget if that is less.

    Returns
    -------
    xarray.DataArray
        A dask array of ``sparse.GCXS`` blocks: whole rows for CSR, whole columns for CSC. A dense matrix
        gives NumPy blocks of whole rows. The dimensions are
        ``observation`` and ``variable``, or those that :func:`to_sparse_zarr` was given. The columns of
        ``obs`` and ``var`` are coordinates.

    Raises
    ------
    ValueError
        If the store is truncated, inconsistent or of a newer format. Damage inside a block is raised
        when that block is read.
    """
    from dask.base import tokenize

    (path, inner), size = _container_of(local_path(path)), block_bytes(block_size)
    if (marker := marker_file(path)) is None:
        raise ValueError(
            f"Cannot read {path}: the folder is not a zarr group, or its writing was interrupted."
        )
    snapshot = Snapshot.of(marker)
    with opened(path) as root:
        ours, top = _is_ours(root), member(root, inner) if inner else root
        key = _matrix_key(top, layer)
        element, location = member(top, key) if key else top, "/".join(filter(None, (inner, key)))
        inspect = _inspect_sparse if is_group(element) else _inspect_dense
        matrix, edges, stretches = inspect(path, location, element, ours, size)
        labels = read_labels(top, matrix.shape, complete=ours, var="raw/var" if key == "raw/X" else "var")
        # A file is rewritten as a whole, but a folder chunk by chunk.
        files = _snapshots(stretches) if path.is_dir() else [[] for _ in edges[1:]]
    loaders = [
        partial(_read_unchanged, [snapshot, *own], matrix.read_block, start, stop)
        for own, (start, stop) in zip(files, pairwise(edges), strict=True)
    ]
    values = lazy_matrix(
        loaders,
        np.diff(edges).tolist(),
        axis=matrix.axis,
        breadth=matrix.breadth,
        dtype=matrix.dtype,
        name=f"open-sparse-{tokenize(repr((matrix, snapshot, files)), edges)}",
        dense=isinstance(matrix, _DenseMatrix),
    )
    # Otherwise xarray would name the array after its dask task.
    array = xr.DataArray(values, **labels).rename(labels["name"])
    return array if layer is None else array.assign_attrs({LAYER: key})


def _container_of(path: Path) -> tuple[Path, str]:
    """The file or folder to open, and the rest of a path such as ``cells.h5ad/raw/X``."""
    if path.exists():
        return path, ""
    if (file := next((parent for parent in path.parents if parent.is_file()), None)) is None:
        raise FileNotFoundError(f"{path} does not exist.")
    return file, path.relative_to(file).as_posix()


def _snapshots(stretches: list[_Stretches]) -> list[list[Snapshot]]:
    """For each block, the files that it is read from."""
    blocks: list[list[Snapshot]] = [[] for _ in stretches[0][1]]
    for array, bounds in stretches:
        files = ChunkFiles(array)
        for block, (start, stop) in zip(blocks, bounds, strict=True):
            behind = (files.metadata, *files.behind(start, stop).values())
            block += [Snapshot.of(file) for file in behind if file.exists()]
    return blocks


def _read_unchanged(files: list[Snapshot], read_block: Callable[..., Block], start: int, stop: int) -> Block:
    for file in files:
        file.check()
    return read_block(start, stop)


@dataclass(frozen=True)
class _StoredMatrix:
    """Where a matrix is and how to read it. It holds no handle, so it travels to workers."""

    path: Path
    key: str
    shape: tuple[int, int]
    axis: int
    dtype: np.dtype[Any]
    # Whether every chunk of the dense values, or of the pointers, is on disk.
    complete: bool

    @property
    def breadth(self) -> int:
        return self.shape[1 - self.axis]

    def read_block(self, start: int, stop: int) -> Block:
        with opened(self.path) as root:
            return self._read(member(root, self.key) if self.key else root, start, stop)

    def _read(self, element: Any, start: int, stop: int) -> Block:
        raise NotImplementedError


class _DenseMatrix(_StoredMatrix):
    def _read(self, element: Any, start: int, stop: int) -> Block:
        return read(element, start, stop, complete=self.complete).astype(self.dtype, copy=False)


class _SparseMatrix(_StoredMatrix):
    def _read(self, element: Any, start: int, stop: int) -> Block:
        indptr = _read_pointers(member(element, "indptr"), start, stop, self.complete)
        first, last = int(indptr[0]), int(indptr[-1])
        indices = read(member(element, "indices"), first, last, complete=self.breadth > 1)
        data = read(member(element, "data"), first, last, complete=True)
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
    version = attribute(root, "xdecomp_format")
    if version is not None and version != FORMAT:
        raise ValueError(
            f"it has format {version}, and this version of xdecomp reads format {FORMAT}. Upgrade xdecomp."
        )
    return version is not None


def _matrix_key(root: Any, layer: str | None) -> str:
    is_bare = not is_group(root) or attribute(root, "encoding-type") in _COMPRESSED_AXIS
    layers = sorted(root["layers"]) if not is_bare and "layers" in root else []
    keys = {name: f"layers/{name}" for name in layers}
    if not is_bare and "raw" in root and is_group(root["raw"]) and "X" in root["raw"]:
        keys.setdefault("raw", "raw/X")
    if layer is None and keys and "X" not in root:
        raise ValueError(f"it has no X. Choose one of its layers {list(keys)} with `layer`.")
    if layer is None:
        return "" if is_bare else "X"
    if layer not in keys:
        raise ValueError(f"it has no layer {layer!r}. Its layers are {list(keys)}.")
    return keys[layer]


def _inspect_dense(path: Path, key: str, array: Any, ours: bool, size: int) -> _Inspected:
    if array.ndim != 2 or array.dtype.kind not in "biufc":
        raise ValueError(f"{array.name} is no matrix: it has type {array.dtype} and shape {array.shape}.")
    (rows, columns), dtype = array.shape, array.dtype.newbyteorder("=")
    step, stored = max(size // max(columns * dtype.itemsize, 1), 1), (array.chunks or (1,))[0]
    # A stored chunk that two blocks share is decoded twice.
    edges = [*range(0, max(rows, 1), step - step % stored or step), rows]
    matrix = _DenseMatrix(path, key, (rows, columns), 0, dtype, check_chunks(array, 0, rows, complete=ours))
    return matrix, edges, [(array, list(pairwise(edges)))]


def _inspect_sparse(path: Path, key: str, group: Any, ours: bool, size: int) -> _Inspected:
    """Check everything that can be checked without reading the values."""
    kind = attribute(group, "encoding-type")
    if kind not in _COMPRESSED_AXIS:
        raise ValueError(
            f"{key} has encoding-type {kind!r}, not 'csr_matrix' or 'csc_matrix'. Its writing was "
            "interrupted, or it comes from an old anndata and needs saving again."
        )
    shape, axis = np.asarray(attribute(group, "shape", ())), _COMPRESSED_AXIS[kind]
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
    edges = _block_edges(indptr, dtype.itemsize + index_dtype(max(rows, columns)).itemsize, size)
    lines, values = (
        [(start, stop + 1) for start, stop in pairwise(edges)],
        list(pairwise(indptr[edges].tolist())),
    )
    matrix = _SparseMatrix(path, key, (rows, columns), axis, dtype, has_all_pointers)
    return matrix, edges, [(pointers, lines), (indices, values), (data, values)]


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

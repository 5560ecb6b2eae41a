"""Writing a matrix as a sparse zarr store, all or nothing."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from xdecomp.io.annotations import write_labels, write_table
from xdecomp.io.columns import NOTES
from xdecomp.io.containers import FORMAT, ArrayWriter, array_settings, encoding, marker_file, write
from xdecomp.io.lazy import PathLike, block_bytes, index_dtype, local_path, sparse_dtype
from xdecomp.labels import as_dataarray
from xdecomp.labels.reading.values import plain_values, units_of
from xdecomp.matrix.blocks import Array, as_block, concatenate, is_sparse
from xdecomp.matrix.opening import computed

# Consecutive lines of a compressed matrix: data, indices and indptr.
_Band = tuple[Array, Array, Array]


def to_sparse_zarr(data: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a matrix as a sparse zarr store in AnnData's layout, block by block.

    The store is built beside `path` and moved there once complete, so a failed or interrupted write leaves
    `path` as it was. It is CSR, or CSC for dask data with more chunks along the columns than along the rows.

    Parameters
    ----------
    data : DataArray, Dataset, DataFrame, AnnData or array
        Two-dimensional numbers: dense, sparse or dask. A Dataset holds one matrix, or 1-D variables, and
        its other variables become coordinates.
        Dimension names, coordinates, the name and attributes are kept, and so is every part of an AnnData.
    path : str or pathlib.Path
        The folder to create.
    overwrite : bool
        Whether to replace a zarr store at `path`. Nothing else is ever replaced.
    """
    import zarr

    path, is_anndata = local_path(path).resolve(), type(data).__name__ == "AnnData"
    matrix = _as_matrix(data)
    _check_target(path, overwrite)
    with _workspace(path) as workspace:
        root = zarr.create_group(workspace / "new", zarr_format=3)
        if is_anndata:
            root.attrs[NOTES] = {"dims": [str(dim) for dim in matrix.dims]}
            _write_anndata(root, data, workspace)
        else:
            write_labels(root, matrix)
        root.update_attributes({**encoding("anndata", "0.1.0"), "xdecomp_format": FORMAT})
        # Last, because no reader opens a store whose X is unfinished.
        _write_matrix(root, "X", matrix, workspace)
        _check_target(path, overwrite)
        if path.exists():
            path.rename(workspace / "previous")
        (workspace / "new").rename(path)


def _write_matrix(parent: Any, key: str, matrix: xr.DataArray, workspace: Path) -> None:
    if matrix.chunks is None:
        axis, bands = 0, _memory_bands(matrix.data)
    else:
        axis = int(len(matrix.chunks[1]) > len(matrix.chunks[0]))
        bands = _dask_bands(matrix.data, axis, workspace)
    group = parent.create_group(key)
    _write_bands(group, bands, sparse_dtype(matrix.dtype), matrix.shape[1 - axis])
    # Last, because no reader takes the group for a matrix without it.
    group.update_attributes(
        {**encoding(("csr_matrix", "csc_matrix")[axis], "0.1.0"), "shape": list(matrix.shape)}
    )


def _write_anndata(root: Any, adata: Any, workspace: Path) -> None:
    """Everything but X. What xdecomp does not read is left to anndata to write."""
    write_table(root, "obs", adata.obs)
    write_table(root, "var", adata.var)
    for key in ("obsm", "varm", "obsp", "varp", "uns"):
        _write_element(root, key, dict(getattr(adata, key)))
    layers = root.create_group("layers", attributes=encoding("dict", "0.1.0"))
    for name, layer in adata.layers.items():
        if name is None:  # From anndata 0.13 on, X is listed among the layers.
            continue
        if "/" in name:
            raise ValueError(f"A store cannot hold a layer called {name!r}. Rename it without the slash.")
        if isinstance(layer, np.ndarray) and not np.ma.isMaskedArray(layer):
            _write_element(layers, name, layer)
        else:
            _write_matrix(layers, name, _as_matrix(layer), workspace)
    if adata.raw is not None:
        if adata.isbacked and adata.is_view:
            raise ValueError("This AnnData is a slice of a file. Load the slice with .to_memory() first.")
        raw = root.create_group("raw", attributes=encoding("raw", "0.1.0"))
        write_table(raw, "var", adata.raw.var)
        _write_element(raw, "varm", dict(adata.raw.varm))
        _write_matrix(raw, "X", _as_matrix(adata.raw), workspace)


def _write_element(group: Any, key: str, element: Any) -> None:
    import anndata

    try:
        anndata.io.write_elem(group, key, element, dataset_kwargs=array_settings())
    except OSError:
        raise
    except Exception as error:  # anndata has exception types of its own.
        raise TypeError(
            f"anndata cannot store the AnnData's {key!r}: {error}. Convert or delete that entry, or pass "
            "xdecomp.as_dataarray(adata) to store X, obs and var alone."
        ) from error


def _as_matrix(data: Any) -> xr.DataArray:
    matrix = _dataset_matrix(data) if isinstance(data, xr.Dataset) else as_dataarray(data)
    if units := units_of(matrix.data, {}):
        matrix = matrix.copy(data=plain_values(matrix.data)).assign_attrs(units=units)
    if matrix.ndim != 2:
        raise ValueError(f"data must have two dimensions, got {matrix.dims}. Combine some with .stack first.")
    if matrix.dtype.kind not in "biufc":
        raise TypeError(f"data must hold numbers, got {matrix.dtype}. Make text and dates coordinates first.")
    if np.isnan(matrix.shape).any():
        raise ValueError(
            "data has chunks of unknown size. Call compute_chunk_sizes() on the dask array first."
        )
    return matrix


def _dataset_matrix(data: xr.Dataset) -> xr.DataArray:
    """Variables that are no part of the matrix become its coordinates, as a DataFrame's text columns do."""
    numeric = {name: data.variables[name] for name in data.data_vars if _holds_numbers(data.variables[name])}
    most_dims = max((variable.ndim for variable in numeric.values()), default=0)
    others = [name for name in data.data_vars if name not in numeric or numeric[name].ndim < most_dims]
    matrix = as_dataarray(data.set_coords(others))
    if lost := [name for name in data.data_vars if not set(data.variables[name].dims) <= set(matrix.dims)]:
        raise ValueError(
            f"The variables {lost} lie along other dimensions than the matrix's {matrix.dims}, and a store "
            f"has no place for them. Leave them out with data.drop_vars({lost})."
        )
    return matrix.assign_attrs(data.attrs | matrix.attrs)


def _holds_numbers(variable: xr.Variable) -> bool:
    if not pd.api.types.is_object_dtype(variable.dtype):
        return variable.dtype.kind in "biufc"
    return pd.api.types.is_numeric_dtype(pd.Series(variable.values.ravel()).convert_dtypes())


def _check_target(path: Path, overwrite: bool) -> None:
    if path.suffix == ".h5ad":
        raise ValueError(f"to_sparse_zarr writes zarr, so path should end in .zarr, got {path}.")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not path.is_dir() or marker_file(path) is None:
        raise FileExistsError(
            f"{path} exists and is not a zarr store, so it is never replaced. Choose another path."
        )
    if not overwrite:
        raise FileExistsError(f"{path} already exists. Pass overwrite=True to replace it.")


@contextmanager
def _workspace(path: Path) -> Iterator[Path]:
    """A scratch folder on the file system of `path`. A store moved out of the way is put back on failure."""
    path.parent.mkdir(parents=True, exist_ok=True)
    workspace = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent))
    try:
        yield workspace
    finally:
        if (workspace / "previous").exists() and (workspace / "new").exists():
            (workspace / "previous").rename(path)
        shutil.rmtree(workspace, ignore_errors=True)


def _compress(chunks: Sequence[Any], axis: int) -> _Band:
    """The chunks that hold some whole rows (axis 0) or whole columns (axis 1), as one band."""
    blocks = (as_block(chunk).T if axis else as_block(chunk) for chunk in chunks)
    parts = [sp.csr_array(block.astype(sparse_dtype(block.dtype), copy=False)) for block in blocks]
    band = concatenate(parts, axis=1)
    return band.data, band.indices, band.indptr


def _memory_bands(values: Any) -> Iterator[_Band]:
    if is_sparse(values):
        yield _compress([values], 0)
        return
    step = max(1, block_bytes(None) // max(values[:1].nbytes, 1))
    for start in range(0, max(len(values), 1), step):
        yield _compress([values[start : start + step]], 0)


def _dask_bands(values: Any, axis: int, folder: Path) -> Iterator[_Band]:
    """Compute the bands in one pass, in whatever order dask likes, then hand them over in order.

    A band's place in the store depends on all earlier bands, so each waits in a file and not in memory.
    """
    import dask.array as da

    # One layer for all bands: a delayed call each makes dask's optimiser take quadratic time.
    band_index, numbers = "ij"[axis], da.arange(values.numblocks[axis], chunks=1)
    parked = da.blockwise(
        partial(_park, axis=axis, folder=folder),
        band_index,
        *(values, "ij", numbers, band_index),
        adjust_chunks={band_index: 1},
        align_arrays=False,
        meta=np.empty(0, int),
    )
    for number in computed(parked):
        file = folder / f"band-{number}"
        with file.open("rb") as stream:
            band = np.load(stream), np.load(stream), np.load(stream)
        file.unlink()
        yield band


def _park(chunks: Sequence[Any], number: Array, axis: int, folder: Path) -> Array:
    band = _compress(chunks, axis)
    with (folder / f"band-{number.item()}").open("wb") as stream:
        for part in band:
            np.save(stream, part)
    return number


def _write_bands(group: Any, bands: Iterable[_Band], dtype: np.dtype[Any], breadth: int) -> None:
    data_writer = ArrayWriter(group, "data", dtype)
    index_writer = ArrayWriter(group, "indices", index_dtype(breadth))
    pointers, total = [np.zeros(1, np.int64)], 0
    for data, indices, indptr in bands:
        if not np.can_cast(data.dtype, dtype):
            raise TypeError(
                f"data is declared as {dtype}, but a chunk holds {data.dtype}. Correct its dtype."
            )
        data_writer.append(data)
        index_writer.append(indices)
        pointers.append(indptr[1:].astype(np.int64) + total)
        total += len(data)
    data_writer.finish()
    index_writer.finish()
    write(group, "indptr", np.concatenate(pointers), index_dtype(max(total, breadth)))

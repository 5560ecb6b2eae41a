"""Any accepted input as a DataArray."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ..matrix.containers import as_chunk, as_gcxs, chunk_meta
from ..matrix.opening import is_lazy
from .axis import listing
from .fields import choose_fields
from .frame import labelled, table_numbers


def as_dataarray(data: Any) -> xr.DataArray:
    """Turn a table or matrix into a DataArray, without densifying or loading it.

    Parameters
    ----------
    data : DataFrame, ndarray, SciPy sparse matrix, dask array, AnnData, DataArray or Dataset
        Unnamed axes become ``observation`` and ``variable``. A DataFrame's text and date columns, and an
        AnnData's annotations, become coordinates. A Dataset's fields must share their dimensions.

    Returns
    -------
    xarray.DataArray
        Sparse input is held as a ``sparse.GCXS`` that shares its memory.
    """
    if isinstance(data, xr.DataArray):
        return data
    if isinstance(data, xr.Dataset):
        return _stack_dataset(data)
    source = labelled(data)
    values, coords, (rows, columns) = source.values, dict(source.frame.coords), source.dims
    if isinstance(values, pd.DataFrame):
        values, numeric = table_numbers(data, range(data.shape[1]))
        coords = {
            name: coord[numeric] if coord.dims == (columns,) else coord for name, coord in coords.items()
        }
        for position in sorted(set(range(data.shape[1])).difference(numeric)):
            name = str(data.columns[position])
            coords[name + "_" * (name in coords)] = xr.Variable(rows, np.asarray(data.iloc[:, position]))
    array = xr.DataArray(_in_container(values), dims=source.dims, coords=coords)
    return array.set_index(dict(source.frame.levels)) if source.frame.levels else array


def _in_container(values: Any) -> Any:
    """xarray cannot hold SciPy's matrices, and gives wrong answers on dask arrays of them."""
    if is_lazy(values) and sp.issparse(values._meta):
        return values.map_blocks(as_chunk, meta=chunk_meta(values.dtype))
    if sp.issparse(values):
        return as_gcxs(values)
    return np.asarray(values) if isinstance(values, np.matrix) else values


def _stack_dataset(data: xr.Dataset) -> xr.DataArray:
    dims, fields = choose_fields(data, None, None, ())
    if len({frozenset(variable.dims) for variable in fields.values()}) > 1:
        raise ValueError(f"The fields {listing(fields)} differ in shape, so they make no single DataArray.")
    numeric = xr.Dataset(
        fields, data.drop_dims(set(data.dims).difference(*(v.dims for v in fields.values()))).coords
    )
    if len(fields) == 1 and len(numeric.dims) > len(dims):
        return numeric[next(iter(fields))]
    return numeric.to_dataarray("variable").transpose(*dims, ...)

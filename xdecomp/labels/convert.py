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
from .reading.categories import without_categorical
from .reading.dataframes import is_table, table_columns, table_numbers
from .reading.fields import choose_fields
from .reading.frame import LAYER, as_coordinate, from_anndata, is_anndata, labelled, layer_keys


def as_dataarray(data: Any, layer: str | None = None) -> xr.DataArray:
    """Turn a table or matrix into a DataArray, without densifying or loading it.

    Parameters
    ----------
    data : DataFrame, ndarray, SciPy sparse matrix, dask array, AnnData or its `raw`, DataArray or Dataset
        Unnamed axes become ``observation`` and ``variable``. A table's text, categorical and date columns,
        and an AnnData's annotations, become coordinates. A Dataset's fields must share their dimensions.
    layer : str, optional
        One of an AnnData's layers, or ``"raw"``, in place of its `X`. A fit remembers this, and reads the
        same matrix of any AnnData that it is applied to.

    Returns
    -------
    xarray.DataArray
        Sparse input is held as a ``sparse.GCXS`` that shares its memory.
    """
    if layer is not None and not is_anndata(data):
        raise TypeError(f"layer={layer!r} is only for an AnnData, not a {type(data).__name__}.")
    if isinstance(data, xr.DataArray):
        return data
    if isinstance(data, xr.Dataset):
        return _stack_dataset(data)
    if layer is not None and layer not in layer_keys(data):
        raise ValueError(
            f"layer={layer!r} is not in this AnnData, whose layers are: {listing(layer_keys(data)) or 'none'}."
        )
    source = labelled(data) if layer is None else from_anndata(data, layer_keys(data)[layer])
    values, coords, (rows, columns) = source.values, dict[Any, Any](source.frame.coords), source.dims
    if is_table(table := values):
        values, numeric = table_numbers(table, range(len(table.columns)))
        coords = {
            name: coord[numeric] if coord.dims == (columns,) else coord for name, coord in coords.items()
        }
        if others := sorted(set(range(len(table.columns))).difference(numeric)):
            for name, column in table_columns(table, others).items():
                coords[f"{name}{'_' * (name in coords)}"] = as_coordinate(rows, column)
    coords = {name: _plain(coord) for name, coord in coords.items()}
    if source.frame.numbered:
        coords[rows] = pd.RangeIndex(source.frame.sizes[rows])
    attrs = {name: value for name, value in {"units": source.units, LAYER: source.layer}.items() if value}
    array = xr.DataArray(_in_container(values), dims=source.dims, coords=coords, attrs=attrs).rename(None)
    return array.set_index(dict(source.frame.levels)) if source.frame.levels else array


def _plain(coord: xr.Variable) -> xr.Variable:
    return xr.Variable(coord.dims, *without_categorical(coord.data, coord.attrs))


def _in_container(values: Any) -> Any:
    """xarray cannot hold SciPy's matrices, and gives wrong answers on dask arrays of them."""
    if is_lazy(values) and sp.issparse(values._meta):
        return values.map_blocks(as_chunk, meta=chunk_meta(values.dtype))
    if sp.issparse(values):
        return as_gcxs(values)
    return np.asarray(values) if isinstance(values, np.matrix) else values


def _stack_dataset(data: xr.Dataset) -> xr.DataArray:
    dims, fields, others = choose_fields(data, None, None, ())
    if len({frozenset(variable.dims) for variable in fields.values()}) > 1:
        raise ValueError(f"The fields {listing(fields)} differ in shape, so they make no single DataArray.")
    numeric = xr.Dataset(
        fields, data.drop_dims(set(data.dims).difference(*(v.dims for v in fields.values()))).coords
    )
    numeric = numeric.assign_coords(
        {name: _plain(data.variables[name]) for name in others if set(data.variables[name].dims) <= set(dims)}
    )
    if len(fields) == 1 and len(numeric.dims) > len(dims):
        return numeric[next(iter(fields))]
    return numeric.to_dataarray("variable").transpose(*dims, ...)

"""What each kind of input holds, so that `Reuse` notices when it is edited in place."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...matrix.device import checksum, on_device, to_host
from ...matrix.opening import is_lazy
from ...runtime.reuse import contents
from .dataframes import as_pandas
from .frame import Labelled, is_anndata
from .values import column_array, is_quantity, is_unread


@contents.register
def _(data: xr.Dataset) -> Any:
    return dict(data.variables)


@contents.register
def _(data: xr.DataArray) -> Any:
    return data.name, data.variable, dict(data.coords.variables)


@contents.register
def _(variable: xr.Variable) -> Any:
    return variable.dims, str(variable.attrs), None if is_unread(variable) else variable.data


@contents.register
def _(table: pd.DataFrame) -> Any:
    # Where the columns are of one type, they are mostly one array.
    whole = (
        len(set(table.dtypes)) == 1 and table.shape[1] > 100 and isinstance(table.dtypes.iloc[0], np.dtype)
    )
    return (
        table.index,
        table.columns,
        table.to_numpy() if whole else [column_array(c) for _, c in table.items()],
    )


@contents.register
def _(column: pd.Series) -> Any:
    return column.name, column.index, column_array(column)


@contents.register
def _(index: pd.Index) -> Any:
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    return list(index.names), [column_array(level) for level in levels]


@contents.register
def _(values: pd.api.extensions.ExtensionArray) -> Any:
    if isinstance(values, pd.arrays.SparseArray):
        return values.sp_values, values.sp_index.to_int_index().indices, values.fill_value
    return repr(values.dtype), getattr(values, "categories", None), pd.util.hash_array(values)


@contents.register
def _(data: Labelled) -> Any:
    return data.values, data.units, dict(data.frame.coords)


@contents.register(object)
def _(data: Any) -> Any:
    """The kinds that are optional, or slow to import."""
    if is_quantity(data):
        return str(data.units), data.magnitude
    if is_lazy(data):
        return data.__dask_keys__()[:1]
    if is_anndata(data):
        return getattr(data, "obs", None), data.var, None if getattr(data, "isbacked", False) else data.X
    if sp.issparse(data) or hasattr(data, "fill_value"):
        data = data if hasattr(data, "indptr") or hasattr(data, "coords") else data.tocoo()
        return data.shape, [getattr(data, part, None) for part in ("data", "indices", "indptr", "coords")]
    if on_device(data):
        # A tensor in the host's memory is hashed exactly, and without a copy.
        return to_host(data) if str(getattr(data, "device", "")) == "cpu" else checksum(data)
    return None if (table := as_pandas(data)) is data else table

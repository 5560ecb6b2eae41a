"""Anything given for each observation or each feature, lined up with that axis."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from ...matrix.blocks import densify, is_sparse
from ...matrix.device import to_host
from ...matrix.opening import computed, is_lazy
from ..axis import Axis, listing
from ..reading.categories import with_categorical
from ..reading.dataframes import as_pandas, table_columns
from ..reading.frame import frame_of, frame_of_indexes
from ..reading.values import is_dictionary, native, plain_values
from .axes import match
from .units import joined, with_units


def aligned(spec: Any, axis: Axis, argument: str, required: Array | None = None) -> pd.DataFrame:
    """A labelled object or a plain array, with one row for each flat position of `axis`.

    Positions other than those `required` are NaN where it lacks their labels. None requires them all.
    """
    spec = as_pandas(spec)
    if isinstance(spec, xr.Dataset):
        if not spec.data_vars:
            raise ValueError(f"{argument} is a Dataset with no variables.")
        return joined([aligned(array, axis, argument) for array in spec.data_vars.values()])
    if isinstance(spec, xr.DataArray):
        source, values = _from_dataarray(spec, axis, argument)
    elif isinstance(spec, pd.Series | pd.DataFrame):
        values = spec.to_frame(argument if spec.name is None else spec.name) if spec.ndim == 1 else spec
        source = _onto(spec.index, axis)
    else:
        return with_units(_plainly_typed(_from_plain(spec, axis, argument)), spec, {})
    values = _plainly_typed(values)
    positions = match(source, axis, argument, required, one_to_one=False)
    _refuse_row_numbers(source, axis, positions, argument)
    values = values.iloc[np.maximum(positions, 0)].reset_index(drop=True)
    values = values if positions.min(initial=0) >= 0 else values[positions >= 0].reindex(values.index)
    return with_units(values, spec.data, spec.attrs) if isinstance(spec, xr.DataArray) else values


def _plainly_typed(values: pd.DataFrame) -> pd.DataFrame:
    """pandas cannot gather big-endian columns, and does not follow the order of Arrow's categories."""
    if any(is_dictionary(dtype) or not getattr(dtype, "isnative", True) for dtype in set(values.dtypes)):
        return table_columns(values, np.arange(values.shape[1]))
    return values


def _refuse_row_numbers(source: Axis, axis: Axis, positions: Array, argument: str) -> None:
    """pandas numbers the rows of a table that is rebuilt or stacked, and those numbers then look like labels."""
    if np.array_equal(positions, np.arange(len(positions))) or len(axis.dims) > 1:
        return
    by_position = f"If their rows already correspond, pass {argument}.to_numpy()."
    if axis.numbered and source.key_names(axis.dims[0]) == axis.key_names(axis.dims[0]):
        raise ValueError(
            f"The data has pandas' default RangeIndex, and {argument} has its numbers in another order, so it is "
            f"unclear which rows go together. {by_position} To match them by label, pass {argument}.sort_index()."
        )
    if source.numbered and source.size == axis.size and np.bincount(positions[positions >= 0]).max() > 1:
        raise ValueError(
            f"The data has duplicated labels, and {argument} has pandas' default RangeIndex, so it is unclear "
            f"which rows go together. {by_position} To match them by label, pass {argument}.loc[data.index]."
        )


def _onto(index: pd.Index, axis: Axis) -> Axis:
    """A pandas index as an axis, whatever it is called."""
    frame = frame_of_indexes(index)
    source = frame.axis(list(frame.sizes))
    if len(axis.dims) == 1:
        return source.renamed(axis.dims[0])
    if index.nlevels == 1:
        return source if index.name in axis.dims else source.renamed(axis.dims[0])
    return source.renamed("point")


def _from_dataarray(spec: xr.DataArray, axis: Axis, argument: str) -> tuple[Axis, pd.DataFrame]:
    frame = frame_of(spec)
    # A list of points also lies along the dimensions that its points came from.
    known = (*axis.dims, *(axis.key_names("feature") if axis.is_flat else ()))
    shared: list[Hashable] = [dim for dim in spec.dims if dim in known]
    if not shared and (len(axis.dims) > 1 or not spec.ndim):
        raise ValueError(
            f"{argument} must lie along {listing(axis.dims)}, but its dimensions are {listing(spec.dims) or 'none'}."
        )
    along = shared or list(spec.dims[:1])
    others = [dim for dim in spec.dims if dim not in along]
    source = frame.axis(along) if shared else frame.axis(along).renamed(axis.dims[0])
    values = _in_memory(spec.variable.transpose(*along, *others).data)
    if not others:
        flat = with_categorical(values.reshape(-1), spec.attrs) if isinstance(values, np.ndarray) else values
        return source, pd.DataFrame({argument if spec.name is None else spec.name: flat})
    return source, pd.DataFrame(values.reshape(source.size, -1), columns=frame.axis(others).labels())


def _in_memory(values: Any) -> Any:
    values = plain_values(values)
    values = plain_values(computed(values)) if is_lazy(values) else values
    if is_sparse(values):
        return values.todense() if hasattr(values, "fill_value") else densify(values)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    return native(np.asarray(to_host(values)))


def _from_plain(spec: Any, axis: Axis, argument: str) -> pd.DataFrame:
    if isinstance(spec, pd.Index | pd.api.extensions.ExtensionArray) and len(spec) == axis.size:
        return pd.DataFrame({argument: pd.Series(spec).array})
    values = np.asarray(_in_memory(spec))
    if values.shape[: len(axis.shape)] == axis.shape:
        values = values.reshape(axis.size, *values.shape[len(axis.shape) :])
    if values.ndim not in (1, 2) or len(values) != axis.size:
        raise ValueError(
            f"{argument} has shape {values.shape}, but a plain array is matched by position and needs "
            f"{axis.size:,} entries, one for each along {listing(axis.dims)}."
        )
    return pd.DataFrame({argument: values}) if values.ndim == 1 else pd.DataFrame(values)

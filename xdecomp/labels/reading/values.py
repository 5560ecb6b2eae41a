"""What kind of thing an array holds, and the forms of it that arithmetic and files accept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from ...matrix.device import dtype_of, to_host
from ...matrix.opening import computed, is_lazy
from ...runtime import memory_budget, warn

_CHUNK_BYTES = 2**26
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}


def is_real(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def column_array(column: pd.Series | pd.Index) -> Any:
    """A column's NumPy array, or its extension array, which keeps nullable and categorical types."""
    if is_dictionary(column.dtype):
        import pyarrow

        return from_arrow(pyarrow.array(column.array))
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def is_dictionary(dtype: Any) -> bool:
    """Whether this is a categorical that Arrow holds, whose order pandas does not follow."""
    return isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered")


def from_arrow(array: Any) -> Any:
    """An Arrow array's values. Unordered categories are sorted, since rows set their order."""
    values = array.to_pandas()
    if isinstance(values.dtype, pd.CategoricalDtype) and not values.cat.ordered:
        values = values.cat.reorder_categories(values.cat.categories.sort_values())
    return column_array(values)


def is_quantity(values: Any) -> bool:
    return hasattr(type(values), "magnitude") and hasattr(type(values), "units")


def plain_values(values: Any, units: str | None = None) -> Any:
    """An array less what wraps it: masked entries become gaps, and a pint quantity its magnitude in `units`."""
    if type(values) is np.ndarray:
        return values
    if is_quantity(values):
        values = (values if units is None else values.to(units)).magnitude
    if is_lazy(values) and isinstance(getattr(values, "_meta", None), np.ma.MaskedArray):
        return values.map_blocks(_masked_as_nan, meta=_masked_as_nan(values._meta))
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    if values.dtype.kind in "biuf" and (values.dtype.kind == "f" or values.ndim > 1):
        return _masked_as_nan(values)
    if values.dtype.kind in "mM":
        return values.filled(values.dtype.type("NaT"))
    # Objects keep class labels as they are, where floats would turn 1 into 1.0.
    return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))


def _masked_as_nan(values: Any) -> Array:
    return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32), copy=False), np.nan)


def native(values: Any) -> Any:
    """In this machine's byte order, which pandas needs. netCDF 3 and FITS files hold the other."""
    dtype = values.dtype
    return (
        values.astype(dtype.newbyteorder("="))
        if isinstance(dtype, np.dtype) and not dtype.isnative
        else values
    )


def units_of(values: Any, attrs: Mapping[Any, Any], wanted: str | None = None) -> str | None:
    """The units of what `plain_values` gives: a pint quantity's, or those that the attributes name."""
    if type(values) is not np.ndarray and is_quantity(values):
        return wanted or str(values.units)
    units = attrs["units"] if isinstance(attrs.get("units"), str) else None
    if units and wanted and units != wanted:
        warn(
            f"The data's units are {units!r}, but the fit's were {wanted!r}, and only pint quantities are converted. "
            "Convert the data or, if these are the same, give it the fit's spelling."
        )
    return units


def as_numbers(values: Any, name: object) -> Any:
    """The array with a NumPy dtype and NaN for its gaps, or None for text, dates and categories."""
    dtype = dtype_of(values)
    if is_real(dtype):
        return values
    if isinstance(dtype, pd.CategoricalDtype):
        return None
    if dtype.kind == "c":
        raise TypeError(f"{name!r} is complex. Pass its real and imaginary parts, or its modulus.")
    if isinstance(dtype, np.dtype):
        if dtype.kind != "O" or not isinstance(values, np.ndarray):
            return None
        if pd.api.types.infer_dtype(values.ravel(), skipna=True) not in _NUMBERS:
            return None
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    if not (pd.api.types.is_numeric_dtype(dtype) or pd.api.types.is_bool_dtype(dtype)):
        return None
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def label_text(label: Any) -> str:
    """One spelling for a name or a level, so that 2 and 2.0 agree."""
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return str(int(label) if isinstance(label, float | np.floating) and float(label).is_integer() else label)


def portable_labels(values: Any) -> Array:
    """Labels that netCDF and zarr store and give back unchanged. Anything exotic becomes its text."""
    values = native(np.asarray(values))
    if values.dtype.kind in "UT":
        return values.astype(object)
    if values.dtype.kind != "O" or not values.size:
        return values
    flat = values.ravel()
    if pd.api.types.infer_dtype(flat, skipna=False) == "string" or type(flat[0]).__module__.startswith(
        "cftime"
    ):
        return values
    kind, absent = pd.api.types.infer_dtype(flat, skipna=True), pd.isna(flat)
    if kind in ("integer", "boolean") and not absent.any():
        return np.array(values.tolist())
    if kind in _NUMBERS:
        return as_numbers(values, None)
    if kind in ("datetime", "datetime64", "date"):
        return pd.to_datetime(flat, utc=True).tz_localize(None).to_numpy().reshape(values.shape)
    text = ["" if gap else str(label) for label, gap in zip(flat, absent, strict=True)]
    return np.array(text, dtype=object).reshape(values.shape)


def portable_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """The attributes that netCDF accepts. CF bounds are left behind, so their pointers go too."""
    return {
        name: value
        for name, value in attrs.items()
        if isinstance(name, str)
        and name not in ("bounds", "climatology")
        and isinstance(value, str | int | float | np.number)
        and not isinstance(value, bool)
    }


def portable(variable: xr.Variable) -> xr.Variable:
    values = portable_labels(to_host(computed(plain_values(variable.data))))
    attrs = portable_attrs(variable.attrs)
    if values.dtype.kind in "mM":
        # Saving sets these itself, and refuses to overwrite them.
        attrs = {name: value for name, value in attrs.items() if name not in ("units", "calendar")}
    return xr.Variable(variable.dims, values, attrs, fastpath=values.ndim > 0)


def chunk_bytes() -> int:
    """The size of the chunks in which a file is read."""
    return int(min(_CHUNK_BYTES, memory_budget() / 16))


def is_unread(variable: xr.Variable) -> bool:
    """Whether a variable lies in a file that was opened without `chunks`."""
    # xarray has no public way to ask, and counts sparse, dask and pint arrays as not in memory.
    held = getattr(variable, "_in_memory", True) or hasattr(
        getattr(variable, "_data", None), "__array_function__"
    )
    return not held


def array_of(variable: xr.Variable, siblings: int = 1) -> Any:
    """A variable's array. A file opened without `chunks` is chunked if loading it would break the budget."""
    _warn_if_undecoded(variable.attrs)
    if not is_unread(variable) or variable.nbytes * siblings <= memory_budget() / 2:
        return variable.data
    lines = max(chunk_bytes() * variable.shape[0] // (variable.nbytes * siblings), 1)
    return variable.chunk({variable.dims[0]: lines}).data


def _warn_if_undecoded(attrs: Mapping[Any, Any]) -> None:
    """Decoding moves these attributes away, and turns the values that they name into NaN."""
    for name in ("_FillValue", "missing_value"):
        if name in attrs and not np.all(pd.isna(attrs[name])):
            return warn(
                f"The data has the attribute {name}={attrs[name]}, so its gaps may still hold that number, which "
                "would be fitted as a value. Decode it with xarray.decode_cf, or delete the attribute."
            )

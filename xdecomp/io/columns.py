"""One coordinate as one column of AnnData's ``obs`` or ``var``, and back."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xdecomp.io.containers import attribute, check_chunks, encoding, is_group, member, read, write
from xdecomp.io.lazy import sparse_dtype
from xdecomp.labels.reading.categories import CATEGORIES, with_categorical, without_categorical

# The attribute that holds what AnnData's layout has no place for.
NOTES = "xdecomp"


def plain_attrs(attrs: Mapping[Any, Any], owner: str) -> dict[str, Any]:
    """Attributes as JSON's types, with NumPy values as numbers and lists."""
    plain = {}
    for key, value in attrs.items():
        try:
            plain[str(key)] = json.loads(json.dumps(value, default=lambda numpy_value: numpy_value.tolist()))
        except (TypeError, AttributeError):
            raise TypeError(
                f"Attribute {key!r} of {owner} is a {type(value).__name__}, which cannot be stored. "
                "Convert it to text or numbers, or delete it."
            ) from None
    return plain


def write_column(group: Any, key: str, name: Hashable, coordinate: xr.Variable | pd.Series) -> None:
    notes: dict[str, Any] = {
        "name": str(name),
        "attrs": plain_attrs(
            {k: v for k, v in coordinate.attrs.items() if k != CATEGORIES}, f"coordinate {name!r}"
        ),
    }
    values = _as_index(coordinate)
    if isinstance(values.dtype, pd.CategoricalDtype):
        notes["categorical"] = True
    if values.dtype == object:
        values = values.infer_objects()
    if isinstance(values, pd.IntervalIndex):
        # As from pandas.cut. anndata can read their text.
        values = values.astype(str).where(values.notna())
    if values.dtype.kind in "mM":
        zone = getattr(values, "tz", None)
        instants = (values.tz_convert(None) if zone else values).to_numpy()
        notes |= {"dtype": str(instants.dtype), "zone": zone and str(zone)}
        values = pd.Index(instants.view(np.int64))
    elif values.dtype == object and len(values) and hasattr(values[0], "calendar"):
        encoded = xr.coders.CFDatetimeCoder().encode(xr.Variable("time", values.to_numpy()))
        notes["calendar"], values = encoded.attrs, pd.Index(encoded.values)
    _write_values(group, key, name, values).attrs[NOTES] = notes


def _as_index(coordinate: xr.Variable | pd.Series) -> pd.Index:
    if isinstance(coordinate, pd.Series):
        values = coordinate.array
    else:
        values = coordinate.data if coordinate.ndim else coordinate.values.reshape(1)
        values = (
            with_categorical(np.asarray(values), coordinate.attrs)
            if CATEGORIES in coordinate.attrs
            else values
        )
    # A pandas index cannot hold half precision or the other byte order.
    if values.dtype.kind in "iuf" and not pd.api.types.is_extension_array_dtype(values.dtype):
        values = np.asarray(values, sparse_dtype(np.dtype(coordinate.dtype)))
    return pd.Index(values, tupleize_cols=False)


def _write_values(group: Any, key: str, name: Hashable, values: pd.Index) -> Any:
    present = values.dropna()
    is_text = present.inferred_type == "string" or (present.empty and values.dtype.kind == "O")
    if isinstance(values.dtype, pd.CategoricalDtype) or (is_text and values.hasnans):
        categorical = pd.Categorical(values)
        element = group.create_group(
            key, attributes={**encoding("categorical"), "ordered": bool(categorical.ordered)}
        )
        _write_values(element, "codes", name, pd.Index(categorical.codes))
        write_column(element, "categories", name, categorical.categories.to_series())
        return element
    if is_text:
        return write(group, key, values.to_numpy(object), str).update_attributes(encoding("string-array"))
    if values.dtype.kind not in "biufc" and present.inferred_type != "boolean":
        raise TypeError(
            f"Coordinate {name!r} holds {values.inferred_type} values, but a store takes numbers, text or "
            "times. Convert it with .astype(str), or leave it out with .drop_vars."
        )
    if values.hasnans and not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "fc"):
        if values.dtype.kind == "f":
            return _write_values(group, key, name, pd.Index(values.to_numpy(float, na_value=np.nan)))
        is_boolean = present.inferred_type == "boolean"
        kind, dtype = (
            ("nullable-boolean", bool) if is_boolean else ("nullable-integer", present.to_numpy().dtype)
        )
        element = group.create_group(key, attributes=encoding(kind, "0.1.0"))
        filled = np.zeros(len(values), dtype)
        filled[values.notna()] = present.to_numpy(dtype)
        _write_values(element, "values", name, pd.Index(filled))
        _write_values(element, "mask", name, pd.Index(values.isna()))
        return element
    numbers = values.to_numpy()
    return write(group, key, numbers, numbers.dtype).update_attributes(encoding("array"))


def read_column(group: Any, key: str, *, complete: bool) -> tuple[str, Any, dict[str, Any]]:
    """A column's name, values and attributes. Missing values are NaN."""
    element = member(group, key)
    notes = attribute(element, NOTES, {})
    # Another tool may have added the column to a store of ours.
    values = _decoded(element, complete and bool(notes))
    return notes.get("name", key), *without_categorical(values, notes.get("attrs", {}))


def _decoded(element: Any, complete: bool) -> Any:
    notes, values = attribute(element, NOTES, {}), _read_values(element, complete)
    if "dtype" in notes:
        values = values.view(notes["dtype"])
        if notes["zone"]:
            values = pd.DatetimeIndex(values, tz="UTC").tz_convert(notes["zone"])
    elif "calendar" in notes:
        encoded = xr.Variable("time", values, notes["calendar"])
        values = xr.coders.CFDatetimeCoder(use_cftime=True).decode(encoded).values
    elif notes and "categorical" not in notes and _is_text_with_gaps(values):
        values = np.asarray(values, object)
    return values


def _is_text_with_gaps(values: Any) -> bool:
    """Such text is stored as categories, since every anndata reads those."""
    is_unordered = isinstance(values, pd.Categorical) and not values.ordered
    return is_unordered and values.isna().any() and values.categories.inferred_type in ("string", "empty")


def check_labels(element: Any) -> None:
    """Names and categories tell things apart, so an absent chunk of several is a lost one, and not blanks."""
    labels = member(element, "values") if is_group(element) and "values" in element else element
    if not is_group(labels):
        check_chunks(labels, 0, labels.shape[0], complete=labels.shape[0] > 1)


def _read_values(element: Any, complete: bool) -> Any:
    if not is_group(element):
        values = read(element, complete=complete)
        return values.astype(
            object if values.dtype.kind in "TUS" else values.dtype.newbyteorder("="), copy=False
        )
    kind = attribute(element, "encoding-type")
    if kind == "categorical":
        codes = _read_values(member(element, "codes"), complete)
        check_labels(member(element, "categories"))
        categories = _decoded(member(element, "categories"), complete)
        if codes.size and not -1 <= codes.min() <= codes.max() < len(categories):
            raise ValueError(f"{element.name} has codes beyond its {len(categories)} categories.")
        return pd.Categorical.from_codes(codes, categories, ordered=bool(attribute(element, "ordered")))
    if kind in ("nullable-integer", "nullable-boolean", "nullable-string-array"):
        values, mask = (_read_values(member(element, part), complete) for part in ("values", "mask"))
        return np.where(mask, np.nan, values) if mask.any() else values
    raise ValueError(f"{element.name} has the unknown encoding-type {kind!r}.")

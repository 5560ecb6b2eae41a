"""A DataArray's labels as AnnData's ``obs``, ``var`` and ``uns``, and back."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xdecomp.io.columns import NOTES, check_labels, plain_attrs, read_column, write_column
from xdecomp.io.containers import ArrayWriter, attribute, encoding, is_group, member
from xdecomp.io.lazy import DIMS

_TABLES = ("obs", "var")
_INDEX = "_index"
# What can name a folder on any file system, and is not zarr's or ours.
_SAFE_KEY = re.compile(r'(?![_. ]|zarr\.json$)[^\x00-\x1f/\\:*?"<>|]{1,60}(?<![. ])')

# Evenly spaced labels are written out only for anndata, which makes a string of each and holds no more.
_LONGEST_WRITTEN_RANGE = 2**27


def write_labels(root: Any, data: xr.DataArray) -> None:
    coords = dict(data.coords.variables)
    if spanning := [name for name, coordinate in coords.items() if coordinate.ndim > 1]:
        raise ValueError(
            f"Coordinates {spanning} vary along both dimensions, and a store has no place for them. "
            f"Leave them out with data.drop_vars({spanning})."
        )
    for table, dim in zip(_TABLES, data.dims, strict=True):
        columns = {name: column for name, column in coords.items() if column.dims == (dim,) and name != dim}
        group = root.create_group(table)
        notes = _write_index(group, data, dim)
        keys = _write_columns(group, columns.items())
        group.update_attributes(
            {**encoding("dataframe"), "_index": _INDEX, "column-order": keys, NOTES: notes}
        )
    scalars = {name: coordinate for name, coordinate in coords.items() if not coordinate.ndim}
    root.attrs[NOTES] = {
        "dims": [str(dim) for dim in data.dims],
        "name": None if data.name is None else str(data.name),
        "attrs": plain_attrs(data.attrs, "the data"),
        "scalars": _write_columns(
            root.create_group("uns", attributes=encoding("dict", "0.1.0")), scalars.items()
        ),
    }


def write_table(root: Any, key: str, table: pd.DataFrame) -> None:
    """One of an AnnData's own tables."""
    group, name = root.create_group(key), table.index.name
    keys = _write_columns(group, table.items())
    # anndata takes the name of the index from its key.
    is_free = (
        isinstance(name, str) and _SAFE_KEY.fullmatch(name) and name.casefold() not in map(str.casefold, keys)
    )
    index = name if is_free else _INDEX
    write_column(group, index, index, table.index.to_series())
    group.update_attributes({**encoding("dataframe"), "_index": index, "column-order": keys})


def _write_index(group: Any, data: xr.DataArray, dim: Hashable) -> dict[str, Any]:
    """Write the labels of one dimension, and return what restores them."""
    index = data.indexes.get(dim)
    positions = range(data.sizes[dim])
    notes: dict[str, Any]
    if dim not in data.coords:
        notes = {"index": "none"}
    elif isinstance(index, pd.MultiIndex):
        notes = {"index": "levels", "levels": [str(level) for level in index.names]}
        # The order of a level's labels decides what unstack gives, such as a descending latitude.
        for number, level in enumerate(index.levels):
            write_column(group, f"_level_{number}", level.name, xr.Variable(dim, level.to_numpy()))
    elif isinstance(index, pd.RangeIndex):
        positions = range(index.start, index.stop, index.step)
        attrs = plain_attrs(data.coords.variables[dim].attrs, f"coordinate {dim!r}")
        notes = {"index": "range", "range": [index.start, index.stop, index.step], "attrs": attrs}
    else:
        write_column(group, _INDEX, dim, data.coords.variables[dim])
        return {}
    if len(positions) <= _LONGEST_WRITTEN_RANGE:
        writer = ArrayWriter(group, _INDEX, np.int64)
        for start in range(0, max(len(positions), 1), writer.CHUNK_LENGTH):
            part = positions[start : start + writer.CHUNK_LENGTH]
            writer.append(np.arange(part.start, part.stop, part.step))
        writer.finish().update_attributes(encoding("array"))
    return notes


def _write_columns(group: Any, columns: Iterable[tuple[Hashable, Any]]) -> list[str]:
    keys: dict[str, str] = {}
    for name, column in columns:
        # A key is a folder's name, on file systems that may ignore case.
        usable = _SAFE_KEY.fullmatch(str(name)) and str(name).casefold() not in keys
        key = str(name) if usable else f"_column_{len(keys)}"
        keys[key.casefold()] = key
        write_column(group, key, name, column)
    return list(keys.values())


def read_labels(root: Any, shape: tuple[int, int], *, complete: bool, var: str) -> dict[str, Any]:
    """The dims, coords, name and attrs of the stored DataArray, whose columns the table `var` describes."""
    notes = root.attrs.get(NOTES, {})
    dims = tuple(notes.get("dims", DIMS))
    variables: dict[Hashable, Any] = {}
    indexes: dict[Hashable, Any] = {}
    for table, location, dim, length in zip(_TABLES, ("obs", var), dims, shape, strict=True):
        if not is_group(root) or (location not in root and attribute(root, "encoding-type") != "anndata"):
            continue
        group = member(root, location)
        if not is_group(group) or attribute(group, "encoding-version") != "0.2.0":
            raise ValueError(
                f"{table} is not a table as anndata 0.8 and later write it. Save it again with anndata."
            )
        columns = _read_index(group, dim, complete)
        keys = attribute(group, "column-order")
        for key in [keys] if isinstance(keys, str) else keys:
            name, values, attrs = read_column(group, key, complete=complete)
            # Scanpy gives obs and var columns of the same name, such as total_counts.
            while name in variables or name in columns or name in dims:
                name = f"{table}_{name}"
            columns[name] = (dim, values, attrs)
        for label, (_, values, _) in columns.items():
            if len(values) != length:
                raise ValueError(
                    f"{table} has {len(values)} values of {label!r}, but the matrix has shape {shape}."
                )
        variables |= columns
        if names := group.attrs.get(NOTES, {}).get("levels"):
            stacked = _read_stacked(group, dim, {name: columns[name] for name in names})
            variables |= stacked.variables
            indexes |= stacked.xindexes
    for key in notes.get("scalars", ()):
        name, values, attrs = read_column(member(root, "uns"), key, complete=complete)
        variables[name] = ((), np.asarray(values).reshape(()), attrs)
    plain = xr.Coordinates({name: column for name, column in variables.items() if name not in indexes})
    coords = xr.Coordinates({**variables, **plain.variables}, {**indexes, **plain.xindexes})
    return {"dims": dims, "coords": coords, "name": notes.get("name"), "attrs": notes.get("attrs")}


def _read_stacked(group: Any, dim: str, columns: dict[str, Any]) -> xr.Coordinates:
    levels = [pd.Index(read_column(group, f"_level_{i}", complete=True)[1]) for i in range(len(columns))]
    codes = [level.get_indexer(column[1]) for level, column in zip(levels, columns.values(), strict=True)]
    stacked = xr.Coordinates.from_pandas_multiindex(pd.MultiIndex(levels, codes, names=list(columns)), dim)
    for name, (_, _, attrs) in columns.items():
        stacked.variables[name].attrs = attrs
    return stacked


def _read_index(group: Any, dim: str, complete: bool) -> dict[Hashable, Any]:
    notes = group.attrs.get(NOTES, {})
    if notes.get("index") == "range":
        return {dim: (dim, pd.RangeIndex(*notes["range"]), notes["attrs"])}
    if notes:  # No labels, or the levels of a stacked dimension, which are columns.
        return {}
    key = attribute(group, "_index")
    check_labels(member(group, key))
    _, values, attrs = read_column(group, key, complete=complete)
    return {dim: (dim, values, attrs)}

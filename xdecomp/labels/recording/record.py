"""What a result records about its own fit, so that it stays right after it is joined, sliced or saved.

`xr.concat` keeps only the first result's attributes, and pads and sorts labels that differ. So format 2
repeats all that in the attributes of a marker: a scalar variable that is named after its checksum. A join keeps
every fit's marker, with NaN for the other fits. A text variable would do as well, but for breaking `where`,
`mean` and `astype`.
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import xxhash

from ..axis import label_bytes
from ..reading.values import label_text
from .grid import flattened

FORMAT = 3
RECORD = "xdecomp_record"
_IDENTITY = {"xdecomp_method", "xdecomp_format", "xdecomp_layout"}
# netCDF takes no slash or control character, no leading punctuation, and no trailing space.
_UNSTORABLE = re.compile(r"[/\\\x00-\x1f\x7f]|^[^\w\x80-\U0010ffff]|\s$|^$")


def method_of(result: Any) -> str:
    """The method that made a result. Anything else, or a newer format, is an error."""
    if not isinstance(result, xr.Dataset) or "xdecomp_method" not in result.attrs:
        raise TypeError(
            "This is not an xdecomp result: it has no xdecomp_method attribute. Fit first, as in "
            "fit = data.decomp.cur(k=5), and call this on the whole Dataset that comes back."
        )
    if (version := result.attrs.get("xdecomp_format")) not in range(1, FORMAT + 1):
        raise ValueError(
            f"This result has format {version}, but this version of xdecomp reads formats up to {FORMAT}. "
            "Upgrade xdecomp to open a newer one."
        )
    return str(result.attrs["xdecomp_method"])


def recorded(result: xr.Dataset, own: Collection[Any], facts: Mapping[str, Any]) -> xr.Dataset:
    """The result with its record, under names that files accept. `own` names the method's own coordinates.

    The record leaves out floats, traces and the order of the features, so that fits that agree also compare equal.
    """
    variables = result.variables
    along = {dim for name in result.data_vars for dim in variables[name].dims}
    coords = {name: variables[name] for name in own}
    names = _storable_names([*result.coords, *result.dims], {*variables, *result.dims})
    record = {
        "attrs": {name: value for name, value in result.attrs.items() if name not in _IDENTITY},
        "method": _base_method(method_of(result)),
        "kinds": {
            name: variables[name].dtype.kind
            for name in result.data_vars
            if "iteration" not in variables[name].dims
        },
        "scalars": {
            name: coord.values.item()
            for name, coord in coords.items()
            if not coord.ndim and coord.dtype.kind in "Obi"
        },
        # Numbers along which variables lie, such as k, are the user's to reorder.
        "labels": {
            name: [label_text(label) for label in coord.values]
            for name, coord in coords.items()
            if coord.dims == (name,) and (coord.dtype.kind == "O" or name not in along)
        },
        "lists": {
            str(dim): _list_checksum(result, dim)
            for dim in sorted(along - {*variables, *facts["dims"]}, key=str)
        },
        "names": {stored: name for name, stored in names.items()},
        **facts,
    }
    text = json.dumps(record, sort_keys=True, separators=(",", ":"), default=lambda v: np.asarray(v).tolist())
    marker = f"{RECORD}_{xxhash.xxh3_64_hexdigest(text.encode())[:12]}"
    result[marker] = xr.Variable((), np.array(1.0), {"record": text}, fastpath=True)
    return result.rename(names) if names else result


def _list_checksum(result: xr.Dataset, dim: Any) -> list[int]:
    """The length of a dimension that has no labels, such as a baseline hazard's, and a checksum of its coordinates."""
    coords = [result.variables[name] for name in sorted(map(str, result.coords))]
    parts = [label_bytes(np.sort(coord.values)) for coord in coords if coord.dims == (dim,)]
    return [result.sizes[dim], zlib.crc32(b"".join(parts))]


def _base_method(method: str) -> str:
    """A step of a path is a result of the plain method."""
    return method.removeprefix("cv_").removesuffix("_path")


def _storable_names(names: Iterable[Any], taken: set[Any]) -> dict[str, str]:
    changed = {}
    for name in dict.fromkeys(names):
        if (stored := _UNSTORABLE.sub("_", name)) != name:
            while stored in taken:
                stored += "_"
            changed[name] = stored
            taken.add(stored)
    return changed


def record_of(result: xr.Dataset) -> Mapping[str, Any]:
    """The record of a `restored` result. Format 1 has none."""
    return result.attrs.get(RECORD, {})


def layout_record(result: xr.Dataset) -> dict[str, Any]:
    """All that a `restored` result says of its data."""
    return json.loads(result.attrs["xdecomp_layout"]) | dict(record_of(result))


def restored(result: Any) -> xr.Dataset:
    """A result as its fit made it, less what the user cut away. Its record and grids move into the attributes."""
    method_of(result)
    layout = json.loads(result.attrs["xdecomp_layout"])
    if markers := [name for name in result.variables if str(name).startswith(f"{RECORD}_")]:
        record = _only_record(result, [result.variables[name] for name in markers])
        stale = set(layout.get("attrs", result.attrs)) - _IDENTITY
        attrs = {name: value for name, value in result.attrs.items() if name not in stale}
        if _base_method(layout.get("method", "")) != record["method"]:
            attrs["xdecomp_method"] = record["method"]
        result = result.drop_vars(markers)
        result.attrs = {**attrs, **record["attrs"], RECORD: record}
        names = {old: new for old, new in record["names"].items() if old in (*result.variables, *result.dims)}
        result = flattened(_unjoined(result.rename(names) if names else result, record))
    # netCDF lists coordinates with spaces between them, so one with a space in its name reopens as a variable.
    spaced = [name for name in result.data_vars if " " in str(name)]
    return result.set_coords(spaced) if spaced else result


def _only_record(result: xr.Dataset, markers: list[xr.Variable]) -> dict[str, Any]:
    present = [marker for marker in markers if marker.notnull().any()]
    if not present or not all("record" in marker.attrs for marker in present):
        raise ValueError(
            "This result has lost its record, as one in format 1 does when it is joined to a newer one, and "
            "its attributes may be another fit's. Use the result as it was before."
        )
    records = [json.loads(marker.attrs["record"]) for marker in present]
    # Fits that were joined along one of their settings, such as k, make a path, though only some may have needed folds.
    first, *others = (
        [
            {name: value for name, value in record["attrs"].items() if name != "folds"},
            record["labels"],
            {n: v for n, v in record["scalars"].items() if n not in result.dims},
        ]
        for record in records
    )
    if any(other != first for other in others):
        along = f" along {markers[0].dims[0]!r}" if markers[0].dims else ""
        raise ValueError(f"This Dataset holds several fits{along}. Choose one with .sel or .isel first.")
    return records[0]


def _unjoined(result: xr.Dataset, record: Mapping[str, Any]) -> xr.Dataset:
    """Undo what a join added: other fits' variables, labels and settings, and padding."""
    variables, kinds = result.variables, record["kinds"]
    foreign = [name for name in result.data_vars if name not in kinds and variables[name].isnull().all()]
    used = {dim for name in result.data_vars if name not in foreign for dim in variables[name].dims}
    known = {*used, *record["labels"], *record["dims"]}
    foreign += [dim for dim in result.dims if dim not in known and dim in variables]
    result = result.drop_vars(foreign) if foreign else result
    if indexers := _own_positions(result, record):
        result = result.isel(indexers)
    _check_whole(result, record, used)
    variables = result.variables
    changed = {
        name: variables[name].astype(bool if kind == "b" else np.int64)
        for name, kind in kinds.items()
        if kind in "bi"
        and name in variables
        and variables[name].dtype.kind in "fO"
        and variables[name].notnull().all()
    }
    scalars = {
        name: value
        for name, value in record["scalars"].items()
        if name in variables and not variables[name].ndim and variables[name].values != value
    }
    return result.assign(changed).assign_coords(scalars) if changed or scalars else result


def _check_whole(result: xr.Dataset, record: Mapping[str, Any], used: Collection[Any]) -> None:
    """Entries that are known only by their place, such as a model's two classes, must all be there."""
    sizes = {dim: len(labels) for dim, labels in record["labels"].items() if dim not in used}
    changed = [dim for dim, size in sizes.items() if result.sizes.get(dim, size) < size]
    changed += [
        dim
        for dim, own in record["lists"].items()
        if dim in result.dims and _list_checksum(result, dim) != own
    ]
    if changed:
        raise ValueError(
            f"This result was cut along {changed[0]!r}, or took another fit's coordinates there in a join. Use the "
            "whole result, and join results with coords='different'."
        )


def _own_positions(result: xr.Dataset, record: Mapping[str, Any]) -> dict[str, Any]:
    """Along the method's own dimensions, where this fit's entries are, if they are not simply all of them."""
    indexers, variables = {}, result.variables
    for dim in result.dims:
        if dim in record["dims"] or dim not in variables:
            continue
        if wanted := record["labels"].get(dim):
            found = [label_text(label) for label in variables[dim].values]
            if found != wanted and set(wanted) <= set(found) and len(set(found)) == len(found):
                indexers[str(dim)] = pd.Index(found).get_indexer(pd.Index(wanted))
            continue
        filled = np.zeros(result.sizes[dim], bool)
        along = [variables[name] for name in result.data_vars if dim in variables[name].dims]
        for variable in sorted(along, key=lambda variable: variable.size):
            known = np.moveaxis(pd.notna(variable.values), variable.get_axis_num(dim), 0)
            filled |= known.any(axis=tuple(range(1, known.ndim)))
            if filled.all():
                break
        if filled.any() and not filled.all():
            indexers[str(dim)] = np.flatnonzero(filled)
    return indexers

"""What an axis's coordinates mean for drawing: text for hover, places along a line, places on the globe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray as Array

from xdecomp.labels import Axis
from xdecomp.labels.conventions import geographic_kind

from .style import inert, plain, shorten

_TIMES = {"time", "t", "year", "month", "week", "day", "hour", "step", "lag", "age"}
_CHARACTERS_ACROSS = 48
_LEAST_SAVED_DEGREES = 90
_LISTS = {"variable", "feature", "observation", "index"}


def texts(values: Array) -> list[str]:
    """Labels as people write them. Gaps are empty."""
    if values.dtype.kind == "f":
        return ["" if value != value else f"{value:.6g}" for value in values.tolist()]
    if values.dtype.kind in "mM":
        return list(pd.Index(values).astype(str).fillna("").str.replace("NaT", ""))
    if _is_cftime(values):
        return [str(value).removesuffix(" 00:00:00") for value in values]
    return [inert(value.decode(errors="replace") if isinstance(value, bytes) else value) for value in values]


def rounded(coordinate: Array) -> Array:
    """An evenly spaced coordinate without the noise of single precision, which makes the equator 7.6e-06."""
    if (
        coordinate.dtype.kind != "f"
        or len(steps := np.diff(np.unique(coordinate[np.isfinite(coordinate)]))) < 2
    ):
        return coordinate
    step = np.median(steps)
    if steps.min() < 0.9 * step:
        return coordinate
    # Adding zero turns -0 into 0.
    return coordinate.astype(float).round(3 - int(np.floor(np.log10(step)))) + 0.0


def unwrapped(longitudes: Array) -> Array:
    """Longitudes shifted by whole turns, so that a region across 0° or the date line is in one piece."""
    places = np.unique(longitudes[np.isfinite(longitudes)])
    if len(places) < 2:
        return longitudes
    gaps = np.diff(places, append=places[0] + 360)
    widest = int(gaps.argmax())
    # A global grid or network stays as it is.
    if gaps[widest] - gaps[-1] < _LEAST_SAVED_DEGREES or gaps[widest] <= 2 * np.median(
        np.delete(gaps, widest)
    ):
        return longitudes
    is_east = longitudes > places[widest]
    return longitudes - 360.0 * is_east + (360 if places[widest + 1] < 180 else 0)


def labels(axis: Axis, positions: Array, located: bool = False, bare: bool = False) -> Array:
    """The text that names each flat position. With `located`, its latitude and longitude too.

    `bare` leaves out the names of the coordinates, where there are several.
    """
    axis = replace(axis, coords={name: _rounded(coord) for name, coord in axis.coords.items()})
    keys = axis.flat_keys(positions)
    if located and (place := geographic(axis)):
        coords = axis.subset(positions, "point").coords
        keys |= {name: coords[name].values for name in reversed(place)}
    columns = [texts(values) for values in keys.values()]
    if len(columns) == 1:
        return np.array(columns[0], dtype=object)
    prefixes = ["" if bare or name == "variable" else f"{inert(name)} " for name in keys]
    joined = [
        ", ".join(prefix + part for prefix, part in zip(prefixes, parts, strict=True) if part)
        for parts in zip(*columns, strict=True)
    ]
    return np.array(joined, dtype=object)


def _rounded(coordinate: xr.Variable) -> xr.Variable:
    if coordinate.dtype.kind != "f":
        return coordinate
    return xr.Variable(coordinate.dims, rounded(coordinate.values), coordinate.attrs)


def distinct(names: Array, length: int = 28) -> list[str]:
    """Short names that differ, since equal ones would share a bar or a colour."""
    taken: dict[str, None] = {}
    for name in names:
        short = shorten(name, length)
        trials = (short if copy == 1 else f"{short} ({copy})" for copy in count(1))
        taken[next(trial for trial in trials if trial not in taken)] = None
    return list(taken)


def caption(axis: Axis, name: str) -> str:
    """An axis title, from the coordinate's CF attributes where it has them."""
    attrs = axis.coords[name].attrs if name in axis.coords else {}
    title = str(attrs.get("long_name") or attrs.get("standard_name") or name)
    units = str(attrs.get("units", "")).replace("degrees_east", "°E").replace("degrees_north", "°N")
    return f"{title} ({units})" if units and units != "1" else title


def geographic(axis: Axis) -> tuple[str, str] | None:
    """The names of the longitude and latitude coordinates, if there are both."""
    longitude, latitude = (_named(axis, standard) for standard in ("longitude", "latitude"))
    return (longitude, latitude) if longitude and latitude else None


def listed_along(axis: Axis) -> str | None:
    """The one dimension of the longitudes and latitudes, where they are a list: of stations, or along a track."""
    dims = {dim for name in geographic(axis) or () for dim in axis.coords[name].dims}
    return str(dims.pop()) if len(dims) == 1 else None


def has_stations(axis: Axis) -> bool:
    """A track has a scale of its own, and is drawn along that."""
    return (dim := listed_along(axis)) is not None and not ruler(axis, dim).is_scale


def _named(axis: Axis, standard: str) -> str | None:
    matches = (
        name for name, coord in axis.coords.items() if coord.ndim and geographic_kind(name, coord) == standard
    )
    return next(matches, None)


@dataclass(frozen=True)
class Ruler:
    """Where each position of one dimension lies. Unless `is_scale`, the places only count the positions."""

    places: Array
    title: str
    is_scale: bool


def ruler(axis: Axis, dim: str) -> Ruler:
    """Measurements and times are a scale. Names, identifiers and row numbers are not."""
    counting = np.arange(axis.shape[axis.dims.index(dim)])
    if list(axis.key_names(dim)) != [dim]:
        return Ruler(counting, dim, dim.lower() in _TIMES and not axis.key_names(dim))
    values, title = axis.coords[dim].values, caption(axis, dim)
    if _is_cftime(values):
        return Ruler(np.asarray(xr.DataArray(values).dt.decimal_year), f"{dim} (year)", True)
    if values.dtype.kind not in "iufmM" or pd.isna(values).any():
        return Ruler(counting, dim, False)
    if values.dtype.kind == "m":
        unit, name = ("D", "days") if np.ptp(values) > np.timedelta64(3, "D") else ("h", "hours")
        return Ruler(values / np.timedelta64(1, unit), f"{dim} ({name})", True)  # type: ignore[call-overload]
    if values.dtype.kind in "iu" and dim.lower() not in _TIMES and "units" not in axis.coords[dim].attrs:
        index = pd.Index(values)
        numbered = values[0] in (0, 1) and np.array_equal(values - values[0], counting)
        named = dim.lower() in _LISTS or dim.lower().endswith("id")
        if numbered or named or not (index.is_monotonic_increasing or index.is_monotonic_decreasing):
            return Ruler(values if numbered else counting, dim, False)
    return Ruler(unwrapped(values) if dim == _named(axis, "longitude") else values, title, True)


def ticks(
    places: Array, names: Sequence[str], most: int, length: int = 20, side_by_side: bool = False
) -> list[tuple[float, str]]:
    """At most this many evenly spread ticks, each with its name. Long names side by side get fewer."""
    if side_by_side:
        most = min(most, _CHARACTERS_ACROSS // (min(max(map(len, names)), length) + 2))
    step = -(-len(places) // most)
    return [
        (int(place), plain(shorten(name, length)))
        for place, name in zip(places[::step], names[::step], strict=True)
    ]


def fields(axis: Axis) -> Iterator[tuple[str, Axis, Array]]:
    """Fields of different shapes, each with its name, its own grid and its flat positions.

    The fields that are single numbers come last, together, as one table.
    """
    codes, names = pd.factorize(axis.coords["variable"].values)
    sizes = np.bincount(codes)
    for code in np.flatnonzero(sizes > 1):
        positions = np.flatnonzero(codes == code)
        yield str(names[code]), _grid_of(axis, positions), positions
    if (positions := np.flatnonzero(sizes[codes] == 1)).size:
        table = xr.Variable("variable", axis.coords["variable"].values[positions])
        yield "", Axis(("variable",), (len(positions),), {"variable": table}, {}), positions


def _grid_of(axis: Axis, positions: Array) -> Axis:
    """The grid whose points these are, in C order; where they are not one, a list of the points."""
    coords, changes = {}, {}
    for name, values in axis.flat_keys(positions).items():
        if len(unique := pd.unique(values)) > 1:
            coords[name] = xr.Variable(name, unique, axis.coords[name].attrs)
            changes[name] = np.count_nonzero(values[1:] != values[:-1])
    dims = tuple(sorted(coords, key=changes.__getitem__))
    grid = Axis(dims, tuple(coords[dim].size for dim in dims), coords, {})
    return grid if dims and grid.size == len(positions) else axis.subset(positions, "point")


def holds_dates(values: Array) -> bool:
    return values.dtype.kind == "M" or _is_cftime(values)


def _is_cftime(values: Array) -> bool:
    return bool(values.size) and type(values.flat[0]).__module__.startswith("cftime")

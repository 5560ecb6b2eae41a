"""What a coordinate means, by the CF conventions and by its name."""

from __future__ import annotations

import re
from collections.abc import Iterable

import xarray as xr

_NAMES = {
    "longitude": ({"lon", "long", "longitude", "nav_lon", "xlong"}, "degrees_east"),
    "latitude": ({"lat", "latitude", "nav_lat", "xlat"}, "degrees_north"),
}
_ENSEMBLE = re.compile(r"ens|ensembles?|(ens(emble)?[_ ]?)?(members?|reali[sz]ations?)([_ ]?(id|number))?")


def is_time(coord: xr.Variable) -> bool:
    """Whether a coordinate holds dates, cftime or durations, or CF marks it as the time axis."""
    attrs = coord.attrs
    marked = attrs.get("axis") == "T" or attrs.get("standard_name") == "time"
    is_cftime = coord.dtype.kind == "O" and coord.size > 0 and hasattr(coord.values.flat[0], "calendar")
    return marked or " since " in str(attrs.get("units")) or coord.dtype.kind in "mM" or is_cftime


def geographic_kind(name: str, coord: xr.Variable) -> str | None:
    """Whether a coordinate is a "latitude" or a "longitude"."""
    attrs = coord.attrs
    for kind, (names, units) in _NAMES.items():
        if name.lower() in names or attrs.get("standard_name") == kind or attrs.get("units") == units:
            return kind if coord.dtype.kind in "iuf" else None
    return None


def is_ensemble(dim: str, coords: Iterable[xr.Variable]) -> bool:
    """Whether a dimension runs over an ensemble's members, by its name or by a mark on one of its coordinates."""
    marks = [coord.attrs for coord in coords if coord.dims == (dim,)]
    names = [
        dim,
        *(own.get(key) for own in marks for key in ("standard_name", "long_name", "_CoordinateAxisType")),
    ]
    return any(_ENSEMBLE.fullmatch(str(name).lower()) for name in names) or any(
        own.get("axis") == "E" for own in marks
    )

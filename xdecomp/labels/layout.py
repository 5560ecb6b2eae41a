"""Both axes of a fit, and how a result Dataset records them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from .axis import Axis
from .frame import Frame, frame_of

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Layout:
    """`form` tells where the features came from: "array", or a Dataset's "field", "stacked" or "flat"."""

    observations: Axis
    features: Axis
    form: str
    name: str | None = None

    def dataset(self, variables: Mapping[str, Any], coords: Mapping[str, Any], *axes: Axis) -> xr.Dataset:
        """Variables over these axes, with the method's own coordinates and the user's."""
        variables = {name: _as_variable(name, value) for name, value in variables.items()}
        merged = {name: _as_variable(name, value) for name, value in coords.items()}
        own = {*variables, *merged}
        for dims in {variable.dims for variable in (*variables.values(), *merged.values())}:
            own.update(_own_dims(dims, axes))
        for axis in axes:
            labelling = {name for dim in axis.dims for name in (dim, *axis.key_names(dim))}
            if clashes := sorted(labelling & own):
                raise ValueError(
                    f"The data's dimension or index {clashes[0]!r} has a name that the result needs for itself. "
                    f"Rename it first, as in data.rename({clashes[0]}='{clashes[0]}_')."
                )
            own |= labelling
            merged |= {name: axis.coords[name] for name in labelling & axis.coords.keys()}
        for axis in axes:
            # An auxiliary coordinate labels nothing, so it can give way.
            for name, coord in axis.coords.items():
                if merged.get(name) is not coord:
                    merged[f"data_{name}" if name in own or name in merged else name] = coord
        return xr.Dataset(variables, merged)

    def attrs(self, method: str) -> dict[str, Any]:
        record = {
            "observations": self.observations.dims,
            "features": self.features.dims,
            "levels": {**self.observations.levels, **self.features.levels},
            "form": self.form,
            "name": self.name,
        }
        return {"xdecomp_method": method, "xdecomp_format": FORMAT, "xdecomp_layout": json.dumps(record)}

    @classmethod
    def of_result(cls, result: xr.Dataset) -> Layout:
        method_of(result)
        record = json.loads(result.attrs["xdecomp_layout"])
        frame = frame_of(result)
        frame = Frame(frame.sizes, frame.coords, record["levels"])
        if lost := [dim for dim in record["features"] if dim not in frame.sizes]:
            raise ValueError(f"This result has lost its feature dimension {lost[0]!r}. Use the whole result.")
        # A result need not hold anything by observation, and then remembers only these dimensions' names.
        sizes = dict.fromkeys(record["observations"], 0) | dict(frame.sizes)
        observations = Frame(sizes, frame.coords, frame.levels).axis(record["observations"])
        return cls(observations, frame.axis(record["features"]), record["form"], record["name"])


def _as_variable(name: str, value: Any) -> xr.Variable:
    """What Dataset's constructor would make of this, at a fraction of its cost for plain numbers."""
    if isinstance(value, xr.Variable | xr.DataArray):
        return value.variable if isinstance(value, xr.DataArray) else value
    dims, values, *attrs = value if isinstance(value, tuple) else (name if np.ndim(value) else (), value)
    values = np.asarray(values)
    # Text is held as objects, which every file format gives back unchanged.
    values = values.astype(object) if values.dtype.kind == "U" else values
    return xr.Variable(dims, values, attrs[0] if attrs else None, fastpath=True)


def _own_dims(dims: Any, axes: tuple[Axis, ...]) -> list[Any]:
    """A variable's dims less one of each of the user's, so that a repeated name shows as a clash."""
    rest = list(dims)
    for axis in axes:
        if set(axis.dims) <= set(rest):
            for dim in axis.dims:
                rest.remove(dim)
    return [dim for dim in rest if not any(dim in axis.dims for axis in axes) or dims.count(dim) > 1]


def method_of(result: Any) -> str:
    """The method that made a result. Anything else, or a newer format, is an error."""
    if not isinstance(result, xr.Dataset) or "xdecomp_method" not in result.attrs:
        raise TypeError(
            "This is not an xdecomp result: it has no xdecomp_method attribute. Fit first, as in "
            "fit = data.decomp.cur(k=5), and call this on the whole Dataset that comes back."
        )
    if (version := result.attrs.get("xdecomp_format")) != FORMAT:
        raise ValueError(
            f"This result has format {version}, but this version of xdecomp reads format {FORMAT}. "
            "Upgrade xdecomp to open a newer one."
        )
    return str(result.attrs["xdecomp_method"])

"""The grid of a second field, such as a target: a list of cells to the methods, and maps to the user.

A method works along one flat dimension, such as "response". `Grid.spread` puts its result on the grid, `flattened`
takes it off again for the verbs, and `on_grids` puts their answers back.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from ...matrix import Array
from ...matrix.opening import reshaped
from ..axis import Axis, listing
from ..matching.axes import match
from ..reading.frame import Frame, frame_of
from ..reading.values import label_text, plain_values

if TYPE_CHECKING:
    from .layout import Layout

_GRIDS = "xdecomp_grids"


@dataclass(frozen=True, eq=False)
class Grid:
    """`axis` keeps the cells that are not masked, which the method lists along `dim`."""

    axis: Axis
    dim: str
    name: str | None = None
    units: str | None = None

    @property
    def labels(self) -> Array:
        """Each kept cell as text, such as "lat=-20, lon=150"."""
        keys = self.axis.flat_keys(self.axis.positions)
        parts = [[f"{key}=" * (len(keys) > 1) + label_text(v) for v in keys[key]] for key in keys]
        return np.array([", ".join(cell) for cell in zip(*parts, strict=True)], object)

    def describe(self) -> str:
        name = "a field" if self.name is None else repr(self.name)
        return f"{len(self.axis.positions):,} cells of {name}, along {listing(self.axis.dims)}"

    def flat(self, field: Any, argument: str) -> Any:
        """The kept cells of a field along `dim`, matched by label. A plain array has the grid's axes last."""
        dims, cells = self.axis.dims, self.axis.positions
        if not isinstance(field, xr.DataArray):
            fits = isinstance(field, np.ndarray) and field.shape[-len(dims) :] == self.axis.shape
            return field.reshape(-1, self.axis.size)[:, cells] if fits else field
        if len(dims) == 1 and self.dim in field.dims:
            field = field.drop_vars(dims, errors="ignore").rename({self.dim: dims[0]})
        if not set(dims) <= set(field.dims):
            raise ValueError(
                f"{argument} must lie on the fitted grid of {listing(dims)}, but has {listing(field.dims) or 'none'}."
            )
        source, rest = frame_of(field).axis(dims), [dim for dim in field.dims if dim not in dims]
        found = match(source, replace(self.axis, kept=None), argument, cells)[cells]
        values = plain_values(field.variable.transpose(*rest, *dims).data, self.units)
        values = reshaped(values, (*values.shape[: len(rest)], source.size))[..., found]
        flat = xr.DataArray(
            values, field.coords.to_dataset().drop_dims(dims, errors="ignore").coords, (*rest, self.dim)
        )
        return flat.assign_coords({self.dim: self.labels})

    def spread(
        self, variables: Mapping[str, Any], coords: Mapping[str, Any], layout: Layout
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments `variables` and `coords` of a result, with what lay along `dim` on the grid.

        A name that the data or the result uses already gets a prefix, as in "response_lat".
        """
        axes = layout.observations, layout.features
        taken = {*variables, *coords, *(name for axis in axes for name in (*axis.dims, *axis.coords))}
        names = self._names(taken)
        dims = tuple(names[dim] for dim in self.axis.dims)
        spread = {}
        for name, value in variables.items():
            own = xr.Variable(*value) if isinstance(value, tuple) else value
            spread[name] = self._on_grid(own, dims) if self.dim in getattr(own, "dims", ()) else value
        described = {
            "dims": self.axis.dims,
            "levels": self.axis.levels,
            "names": names,
            "name": self.name,
            "units": self.units,
        }
        is_kept = self.axis.wrap(np.ones(len(self.axis.positions), bool)).values
        spread[f"has_{self.dim}"] = xr.Variable(dims, is_kept, {"xdecomp_grid": json.dumps(described)})
        own_coords = {name: value for name, value in coords.items() if name != self.dim}
        return spread, own_coords | self._coords(names)

    def _names(self, taken: Collection[str] = ()) -> dict[str, str]:
        """A list of cells goes by the flat dimension's name, whether or not it has a mask."""
        names = {
            name: f"{self.dim}_{name}" if name in taken else name
            for name in (*self.axis.dims, *self.axis.coords)
        }
        return names | ({self.axis.dims[0]: self.dim} if len(self.axis.dims) == 1 else {})

    def _coords(self, names: Mapping[str, str]) -> dict[str, xr.Variable]:
        return {
            names[name]: xr.Variable([names[str(dim)] for dim in coord.dims], coord.values, coord.attrs)
            for name, coord in self.axis.coords.items()
        }

    def _on_grid(self, variable: xr.Variable, dims: tuple[str, ...]) -> xr.Variable:
        """Masked cells are NaN, or 0 where the type has none. Lazy values stay lazy."""
        at, places = variable.get_axis_num(self.dim), np.full(self.axis.size, -1)
        places[self.axis.positions] = np.arange(len(self.axis.positions))
        if self.axis.kept is not None:
            blank = np.nan if variable.dtype.kind in "fO" else variable.dtype.type(0)
            variable = variable.isel({self.dim: places}).where(xr.Variable(self.dim, places >= 0), blank)
        before, after = slice(at), slice(at + 1, None)
        values = reshaped(variable.data, (*variable.shape[before], *self.axis.shape, *variable.shape[after]))
        return xr.Variable((*variable.dims[before], *dims, *variable.dims[after]), values, variable.attrs)


def flattened(result: xr.Dataset) -> xr.Dataset:
    """A result as its method made it, before `Grid.spread`. `grid_of` then gives the grids."""
    for marker in [name for name in map(str, result.data_vars) if name.startswith("has_")]:
        if "xdecomp_grid" in (mask := result.variables[marker]).attrs:
            result = _off_grid(result.drop_vars(marker), marker.removeprefix("has_"), mask)
    return result


def _off_grid(result: xr.Dataset, dim: str, mask: xr.Variable) -> xr.Dataset:
    described = json.loads(mask.attrs["xdecomp_grid"])
    stored = described["names"]
    dims, own = [stored[name] for name in described["dims"]], {new: old for old, new in stored.items()}
    if not set(dims) <= set(mask.dims):
        raise ValueError(
            f"This result has lost one of the dimensions {listing(dims)}. Select with a list or a slice."
        )
    # `concat` repeats the mask along its new dimension.
    is_kept = (
        (mask == 1).any([name for name in mask.dims if name not in dims]).transpose(*dims).values.ravel()
    )
    coords = {
        own[name]: xr.Variable([own[d] for d in coord.dims], coord.values, coord.attrs)
        for name in own
        if (coord := result.variables.get(name)) is not None
    }
    frame = Frame({own[name]: mask.sizes[name] for name in dims}, coords, described["levels"])
    axis = frame.axis(described["dims"]).keeping(is_kept, ~is_kept)
    grid, variables = Grid(axis, dim, described["name"], described["units"]), {}
    for name in result.data_vars:
        if set(dims) <= set((variable := result.variables[name]).dims):
            rest = [d for d in variable.dims if d not in dims]
            values = variable.transpose(*rest, *dims).values.reshape(
                *(variable.sizes[d] for d in rest), axis.size
            )
            order = dict.fromkeys(dim if d in dims else d for d in variable.dims)
            variables[name] = xr.Variable((*rest, dim), values[..., is_kept], variable.attrs).transpose(
                *order
            )
    result = result.drop_dims(dims, errors="ignore").assign(variables).assign_coords({dim: grid.labels})
    return result.assign_attrs({_GRIDS: {**result.attrs.get(_GRIDS, {}), dim: grid}})


def grid_of(result: xr.Dataset, dim: str) -> Grid | None:
    """The grid behind this dimension of a `restored` result, if it has one."""
    return result.attrs.get(_GRIDS, {}).get(dim)


def on_grids(result: xr.Dataset, array: xr.DataArray) -> xr.DataArray:
    """What a verb gave along a flat dimension of a `restored` result, on its field's grid and under its names."""
    for grid in result.attrs.get(_GRIDS, {}).values():
        if grid.dim in array.dims:
            kept = array.coords.to_dataset().drop_dims(grid.dim, errors="ignore").coords
            names = grid._names({*array.dims, *kept})
            variable = grid._on_grid(array.variable, tuple(names[dim] for dim in grid.axis.dims))
            array = xr.DataArray(variable, {**kept.variables, **grid._coords(names)}, name=array.name)
            array = array.assign_attrs({"units": grid.units} if grid.units else {})
    return array

"""A whole field as a target or as covariates: one column for each cell outside its mask."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..axis import listing
from ..reading.frame import frame_of
from ..reading.values import plain_values, units_of
from ..recording.grid import Grid
from ..table import Table
from .targets import observation_values
from .units import in_units, with_units


def as_field(spec: Any, data: Any) -> Any:
    """The DataArray that `spec` is, or names in `data`. Several on one grid are joined along "variable"."""
    names = [spec] if isinstance(spec, str) else spec if isinstance(spec, list | tuple) else []
    if (
        isinstance(data, xr.Dataset)
        and names
        and all(isinstance(n, str) and n in data.data_vars for n in names)
    ):
        arrays = [data[name] for name in names]
    elif isinstance(spec, xr.Dataset) and spec.data_vars:
        arrays = list(spec.data_vars.values())
    else:
        return spec
    if len(arrays) == 1:
        return arrays[0]
    first = arrays[0]
    if all(set(array.dims) == set(first.dims) and array.dtype.kind in "biuf" for array in arrays):
        return xr.Dataset({array.name: array for array in arrays}).to_dataarray("variable")
    return spec


def field_values(
    table: Table, spec: Any, argument: str, dim: str, grid: Grid | None = None
) -> tuple[pd.DataFrame, Grid | None]:
    """`observation_values`, less the cells that are NaN throughout, with their grid. Or those of a fitted `grid`.

    There is no grid for a table, or for a list of cells without a mask, which need only their labels.
    """
    observations, data = table.layout.observations, _data(table)
    field = _field(spec, data, observations.dims)
    if grid is not None:
        flat = grid.flat(as_field(spec, data) if field is None else field, argument)
        return observation_values(table, flat, argument), grid
    if field is None:
        values = observation_values(table, spec, argument)
        # Fields among other covariates have no grid to go back to, but their masks count.
        is_cell = np.array([isinstance(name, tuple) for name in values.columns], bool)
        is_masked = is_cell & values.isna().to_numpy().all(axis=0)
        return (values.loc[:, ~is_masked] if is_masked.any() else values), None
    axis = frame_of(field).axis(_cell_dims(field, observations.dims))
    values = observation_values(
        table, field.drop_attrs(deep=False).copy(data=plain_values(field.data)), argument
    )
    gaps = values.isna().to_numpy()
    is_masked = gaps.all(axis=0)
    if is_masked.all():
        raise ValueError(f"{argument} is NaN throughout, at the data's observations.")
    gaps = gaps[:, ~is_masked]
    if np.count_nonzero(~gaps.any(axis=1)) < 2 <= np.count_nonzero(~gaps.all(axis=1)):
        cells = np.flatnonzero(~is_masked)[gaps[~gaps.all(axis=1)].any(axis=0)]
        raise ValueError(
            f"{argument} has gaps in {len(cells):,} cells besides its mask, such as {axis.describe(cells[:1])}, and "
            "almost no observation is complete. Fill the gaps in, or mask those cells throughout, as with "
            f"{argument}.where({argument}.notnull().all({listing(observations.dims[:1])}))."
        )
    if len(axis.dims) == 1 and not is_masked.any():
        return with_units(values, field.data, field.attrs), None
    name = field.name if isinstance(field.name, str) else None
    grid = Grid(axis.keeping(~is_masked, is_masked), dim, name, units_of(field.data, field.attrs))
    return values.iloc[:, grid.axis.positions].set_axis(pd.Index(grid.labels, object), axis=1), grid


def beside_field(table: Table, spec: Any, argument: str, grid: Grid | None) -> pd.DataFrame:
    """Values that go with a field's, such as an offset: one for each cell of its grid, or one for all."""
    field = as_field(spec, _data(table))
    if grid is None:
        return observation_values(table, spec, argument)
    if isinstance(field, xr.DataArray) and set(field.dims) <= set(table.layout.observations.dims):
        return in_units(observation_values(table, spec, argument), [grid.units], argument)
    return field_values(table, spec, argument, grid.dim, grid)[0]


def _data(table: Table) -> Any:
    return table.source if table.beside is None else table.beside


def _field(spec: Any, data: Any, dims: tuple[str, ...]) -> xr.DataArray | None:
    """Only what has dimensions besides the observations'."""
    first = spec[0] if isinstance(spec, list | tuple) and spec else spec
    if isinstance(first, str):
        first = data.variables.get(first) if isinstance(data, xr.Dataset) else None
        first = first if first is not None and set(first.dims) & set(dims) else None
    elif isinstance(first, xr.Dataset):
        first = next(iter(first.data_vars.values()), None)
    if not isinstance(first, xr.Variable | xr.DataArray) or not _cell_dims(first, dims):
        return None
    if not isinstance(field := as_field(spec, data), xr.DataArray):
        return None
    if isinstance(spec, xr.DataArray | xr.Dataset):
        return field
    # The data's own variables need no matching, so duplicates among the observations' labels do no harm.
    return field.drop_vars([name for name, coord in field.coords.items() if set(coord.dims) & set(dims)])


def _cell_dims(field: xr.Variable | xr.DataArray, dims: tuple[str, ...]) -> list[Any]:
    """Those besides the observations', whose one dimension may come first under another name."""
    others = [dim for dim in field.dims if dim not in dims]
    return others if len(others) < field.ndim else others[1:] * (len(dims) == 1)

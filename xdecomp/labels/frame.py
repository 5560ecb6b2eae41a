"""Every accepted kind of array, seen the same way."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasMultiIndex

from ..matrix.blocks import is_sparse
from ..matrix.opening import is_lazy
from ..runtime import warn
from .axis import Axis, listing
from .values import array_of, as_numbers, column_array, is_real, portable, portable_labels


@dataclass(frozen=True)
class Frame:
    """Dimensions and coordinates without values: what arrays, DataFrames and Datasets have in common."""

    sizes: Mapping[Any, int]
    coords: Mapping[Any, xr.Variable] = field(default_factory=dict)
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def axis(self, dims: Sequence[Hashable], scalars: bool = False) -> Axis:
        if odd := [dim for dim in dims if not isinstance(dim, str)]:
            raise TypeError(f"Dimension names must be text, not {odd[0]!r}. Rename it first.")
        wanted = set(dims)
        coords = {
            str(name): portable(coord)
            for name, coord in self.coords.items()
            if wanted.issuperset(coord.dims) and (coord.ndim or scalars) and name not in self.levels
        }
        levels = {dim: names for dim, names in self.levels.items() if dim in wanted}
        return Axis(tuple(map(str, dims)), tuple(self.sizes[dim] for dim in dims), coords, levels)


def frame_of(data: xr.Dataset | xr.DataArray) -> Frame:
    levels = {
        str(name): [str(level) for level in index.index.names]
        for name, index in data.xindexes.items()
        if isinstance(index, PandasMultiIndex) and name == index.dim
    }
    # Asking a Dataset for all its coordinates at once walks through every variable.
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    return Frame(dict(data.sizes), {name: variables[name] for name in data.coords}, levels)


def frame_of_indexes(*indexes: pd.Index) -> Frame:
    sizes: dict[str, int] = {}
    coords: dict[str, xr.Variable] = {}
    levels = {}
    for index, default in zip(indexes, ("observation", "variable"), strict=False):
        named = isinstance(index.name, str) and index.name not in sizes
        dim = str(index.name) if named else default + "_" * (default in sizes)
        sizes[dim] = len(index)
        if isinstance(index, pd.MultiIndex):
            names = [
                name if isinstance(name, str) else f"{dim}_level_{i}" for i, name in enumerate(index.names)
            ]
            levels[dim] = [
                f"{name}_level" if name in (*sizes, *coords, "variable") else name for name in names
            ]
            for level, name in enumerate(levels[dim]):
                coords[name] = xr.Variable(dim, portable_labels(index.get_level_values(level)))
        else:
            coords[dim] = xr.Variable(dim, portable_labels(index), fastpath=True)
    return Frame(sizes, coords, levels)


@dataclass(frozen=True)
class Labelled:
    """One array with its frame. `values` is a DataFrame where the columns differ in kind."""

    values: Any
    frame: Frame
    name: Hashable = None
    attrs: Mapping[Any, Any] = field(default_factory=dict)

    @property
    def dims(self) -> tuple[Any, ...]:
        return tuple(self.frame.sizes)


def labelled(data: Any) -> Labelled:
    if isinstance(data, Labelled):
        return data
    if isinstance(data, xr.DataArray):
        return Labelled(array_of(data.variable), frame_of(data), data.name, data.attrs)
    if isinstance(data, pd.DataFrame):
        return Labelled(data, frame_of_indexes(data.index, data.columns))
    if type(data).__name__ == "AnnData":
        return _from_anndata(data)
    if not (isinstance(data, np.ndarray) or is_sparse(data) or (is_lazy(data) and hasattr(data, "chunks"))):
        raise TypeError(
            "data must be a Dataset, a DataArray, a DataFrame, an AnnData, or a NumPy, SciPy sparse or dask "
            f"array, not {type(data).__name__}."
        )
    if data.ndim != 2:
        raise ValueError(
            f"data must have two axes, observations and variables, but its shape is {data.shape}. "
            "Reshape it, or name its axes with xarray.DataArray."
        )
    return Labelled(data, Frame(dict(zip(("observation", "variable"), data.shape, strict=True))))


def _from_anndata(data: Any) -> Labelled:
    if data.X is None or data.isbacked:
        raise TypeError("This AnnData has no X in memory. Open its file with xdecomp.open_sparse(path).")
    frame = frame_of_indexes(data.obs_names, data.var_names)
    coords = dict(frame.coords)
    for dim, table in zip(frame.sizes, (data.obs, data.var), strict=True):
        for name in table.columns:
            coords.setdefault(name, xr.Variable(dim, np.asarray(table[name])))
    return Labelled(data.X, Frame(frame.sizes, coords))


def table_numbers(table: pd.DataFrame, positions: Sequence[int]) -> tuple[Any, list[int]]:
    """The numeric ones among these columns as one array, and their positions."""
    dtypes = table.dtypes.to_numpy()[list(positions)]
    if len(dtypes) and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return table.iloc[:, positions].sparse.to_coo(), list(positions)
    converted = {
        position: as_numbers(column_array(table.iloc[:, position]), table.columns[position])
        for position, dtype in zip(positions, dtypes, strict=True)
        if not is_real(dtype)
    }
    numeric = [position for position in positions if converted.get(position, True) is not None]
    if all(values is None for values in converted.values()):
        common = np.result_type(bool, *{dtype for dtype in dtypes if is_real(dtype)})
        whole = numeric == list(range(table.shape[1]))
        return (table if whole else table.iloc[:, numeric]).to_numpy(dtype=common), numeric
    columns = [
        converted[position] if position in converted else column_array(table.iloc[:, position])
        for position in numeric
    ]
    return np.stack(columns).T, numeric


def warn_left_out(names: Sequence[Any]) -> None:
    if len(names):
        warn(
            f"Left out because they hold text, categories or dates: {listing(names, most=20)}. Convert any "
            "that should be numbers (pandas.to_numeric), or choose the features with `variables`."
        )

"""Every accepted kind of array, seen the same way."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from xarray.indexes import PandasIndex, PandasMultiIndex

from ...matrix.blocks import is_sparse
from ...matrix.device import on_device, refuse_sparse_on_device
from ...matrix.opening import computed, is_lazy
from ..axis import Axis, listing
from .dataframes import UNLABELLED, as_pandas, is_numeric_column, is_table, row_labels
from .spreadsheets import refuse_wrong_separator
from .values import (
    array_of,
    as_numbers,
    chunk_bytes,
    column_array,
    native,
    plain_values,
    portable,
    portable_labels,
    units_of,
)

# The attribute by which a DataArray remembers which of an AnnData's matrices it is.
LAYER = "xdecomp_layer"


@dataclass(frozen=True)
class Frame:
    """Dimensions and coordinates without values: what arrays, DataFrames and Datasets have in common.

    `numbered` names the dimension whose labels are pandas' default row numbers.
    """

    sizes: Mapping[Any, int]
    coords: Mapping[Any, xr.Variable] = field(default_factory=dict)
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    numbered: str | None = None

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
        shape = tuple(self.sizes[dim] for dim in dims)
        return Axis(tuple(map(str, dims)), shape, coords, levels, numbered=wanted == {self.numbered})


def frame_of(data: xr.Dataset | xr.DataArray) -> Frame:
    indexes = dict(data.xindexes)
    levels = {
        str(name): [str(level) for level in index.index.names]
        for name, index in indexes.items()
        if isinstance(index, PandasMultiIndex) and name == index.dim
    }
    # Asking a Dataset for all its coordinates at once walks through every variable.
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    for name, index in indexes.items():
        # An index from `set_xindex` labels a dimension that has no coordinate of its own.
        if isinstance(index, PandasIndex) and index.dim not in variables:
            levels.setdefault(str(index.dim), []).append(str(name))
    # This is the name under which `as_dataarray` passes on a DataFrame's default index.
    rows = getattr(indexes.get("observation"), "index", None)
    numbered = "observation" if is_default_index(rows) else None
    return Frame(dict(data.sizes), {name: variables[name] for name in data.coords}, levels, numbered)


def is_default_index(index: Any) -> bool:
    return isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)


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
                coords[name] = as_coordinate(dim, index.get_level_values(level))
        elif index.name is not UNLABELLED:
            coords[dim] = as_coordinate(dim, index)
    numbered = is_default_index(indexes[0]) and indexes[0].name is None
    return Frame(sizes, coords, levels, next(iter(sizes)) if numbered else None)


@dataclass(frozen=True)
class Labelled:
    """One array with its frame. A table's `values` are a pandas or dask DataFrame.

    `layer` says which of an AnnData's matrices it is, as a file names them: "layers/counts" or "raw/X".
    """

    values: Any
    frame: Frame
    name: Hashable = None
    units: str | None = None
    layer: str | None = None

    @property
    def dims(self) -> tuple[Any, ...]:
        return tuple(self.frame.sizes)


def _is_array(data: Any) -> bool:
    """NumPy's, or any that follows its protocols or the array standard; SciPy's sparse ones; and dask's."""
    refuse_sparse_on_device(data)
    is_dense = hasattr(data, "__array_function__") or on_device(data)
    return is_dense or is_sparse(data) or (is_lazy(data) and hasattr(data, "chunks"))


def is_anndata(data: Any) -> bool:
    return any(kind.__module__.startswith("anndata") for kind in type(data).__mro__) and hasattr(data, "var")


def labelled(data: Any, units: str | None = None) -> Labelled:
    """A pint quantity is converted to `units`."""
    if isinstance(data, Labelled):
        return data
    if isinstance(data, xr.DataArray):
        values = array_of(data.variable)
        units, layer = units_of(values, data.attrs, units), data.attrs.get(LAYER)
        return Labelled(plain_values(values, units), frame_of(data), data.name, units, layer)
    if is_anndata(data):
        return from_anndata(data)
    if is_table(data := as_pandas(data, lazy=True)):
        index = row_labels(computed(data.index)) if is_lazy(data) else data.index
        if not is_lazy(data):
            refuse_wrong_separator(data)
        return Labelled(data, frame_of_indexes(index, data.columns))
    data, units = plain_values(data, units), units_of(data, {}, units)
    if not _is_array(data):
        raise TypeError(
            "data must be a Dataset, a DataArray, a DataFrame, an AnnData, or a NumPy, SciPy sparse or dask "
            f"array, not {type(data).__name__}."
        )
    if data.ndim != 2:
        raise ValueError(
            f"data must have two axes, observations and variables, but its shape is {data.shape}. "
            "Reshape it, or name its axes with xarray.DataArray."
        )
    return Labelled(data, Frame(dict(zip(("observation", "variable"), data.shape, strict=True))), None, units)


def layer_keys(adata: Any) -> dict[str, str]:
    """The names that `layer` may take for an AnnData, with the matrices that they stand for."""
    raw = {} if getattr(adata, "raw", None) is None else {"raw": "raw/X"}
    return raw | {name: f"layers/{name}" for name in getattr(adata, "layers", ()) if name is not None}


def from_anndata(data: Any, layer: str | None = None) -> Labelled:
    """An AnnData, or its `raw`. `layer` is one of its `layer_keys`. The annotations keep their categories."""
    if type(data).__name__ == "Raw":
        cells, layer = _cells_of_raw(data), "raw/X"
    else:
        cells, data = data.obs, data.raw if layer == "raw/X" else data
    values = data.X if layer in (None, "raw/X") else data.layers[str(layer).removeprefix("layers/")]
    if values is None:
        raise TypeError(
            f"This AnnData has no X. Choose from {listing(layer_keys(data))} with as_dataarray(adata, layer=...)."
        )
    # The tables of a lazy AnnData are not pandas'.
    cells, genes = (own if isinstance(own, pd.DataFrame) else own.to_memory() for own in (cells, data.var))
    frame = frame_of_indexes(cells.index, genes.index)
    coords = dict(frame.coords)
    for dim, table, prefix in zip(frame.sizes, (cells, genes), ("obs_", "var_"), strict=True):
        for name, column in table.items():
            if name != dim:
                coords[f"{prefix}{name}" if name in coords else name] = as_coordinate(dim, column)
    values = plain_values(values) if _is_array(values) else _from_file(values)
    return Labelled(values, replace(frame, coords=coords), layer=layer)


def _cells_of_raw(raw: Any) -> Any:
    """`raw` gives its cells' annotations only through a copy without its genes, which a file's cannot make."""
    return raw[:, :0].to_adata().obs if _is_array(raw.X) else pd.DataFrame(index=raw.obs_names)


def in_layer(data: Any, layer: str | None) -> Any:
    """Of an AnnData, the matrix that a fit was made on. Anything else, a `raw` too, says what it is itself."""
    if layer is None or not is_anndata(data) or type(data).__name__ == "Raw":
        return data
    if layer not in layer_keys(data).values() and not (layer == "raw/X" and data.raw is not None):
        what = "`raw`" if layer == "raw/X" else f"the layer {layer.removeprefix('layers/')!r}"
        raise ValueError(
            f"The fit was made on {what}, which this AnnData lacks. If its X holds the same kind of values, pass "
            "xdecomp.as_dataarray(adata)."
        )
    return from_anndata(data, layer)


def _from_file(values: Any) -> Any:
    """The matrix of a backed AnnData, read a block of rows at a time, or of columns where it is stored so."""
    import dask.array as da

    kind = getattr(values, "format", None)
    meta = np.empty((0, 0), values.dtype) if kind is None else sp.csr_array((0, 0), dtype=values.dtype)
    lines = max(chunk_bytes() // (8 * values.shape[0 if kind == "csc" else 1]), 1)
    chunks = (-1, lines) if kind == "csc" else (lines, -1)
    return da.from_array(values, chunks=chunks, name=False, meta=meta, asarray=False, lock=True)


def as_coordinate(dim: Hashable, column: pd.Series | pd.Index) -> xr.Variable:
    """Categories keep their type and order, which decide a covariate's coding and a target's positive class."""
    if isinstance(values := column_array(column), pd.Categorical):
        return xr.Variable(dim, values)
    if isinstance(column, pd.Index):
        # Periods become text that sorts in order, which CF's mark keeps a time axis.
        attrs = {"axis": "T"} if isinstance(column, pd.PeriodIndex) else {}
        return xr.Variable(dim, portable_labels(column), attrs, fastpath=True)
    values = native(values)
    numbers = as_numbers(values, column.name) if is_numeric_column(column.dtype) and column.hasnans else None
    return xr.Variable(dim, np.asarray(values) if numbers is None else numbers)

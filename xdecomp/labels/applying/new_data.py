"""New data matched to a result's features, and what can be computed from it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...matrix import Array, Partial, Store, open_store
from ...matrix.blocks import Block, cut, densify, with_values
from ...matrix.containers import as_gcxs
from ...matrix.kernels import times
from ...matrix.memory import Sparse
from ...matrix.opening import reshaped
from ...matrix.store import Baseline, Recipe
from ...runtime import memory_budget
from ...runtime.caching import cached_property
from ..axis import Axis, is_positions, listing
from ..matching.axes import match
from ..reading.dataframes import as_pandas, is_table
from ..reading.dummy_coding import as_fitted
from ..reading.fields import choose_fields
from ..reading.frame import frame_of, in_layer, is_default_index, labelled
from ..reading.values import label_text, portable_labels
from ..recording.layout import Layout, Units, units_of_field
from ..table import Table, array_table, dataset_table
from .fitted import Fitted


class NewData:
    """`data`, which must hold the fitted features at the flat positions `needed`, in any order.

    Its other dimensions are its observations. `store` has those features as its columns. With `whole`,
    the other fitted features are located too, for `in_own_form`. `adjust` is the user's argument, for
    covariates that cannot be found by name.
    """

    def __init__(
        self, fitted: Fitted, data: Any, needed: Array, whole: bool = False, adjust: Any = None
    ) -> None:
        self.fitted, self.data, self.needed, self.adjust = fitted, data, needed, adjust
        wanted = np.arange(fitted.features.size) if whole else needed
        if not len(wanted) and (rows := _only_rows(data, fitted)) is not None:
            self.table = rows
        elif isinstance(data, xr.Dataset):
            table = _open_dataset(_coded(data, fitted, needed), fitted, needed, wanted)
            self.table = replace(table, beside=data)
        else:
            self.table = _open_array(data, fitted, needed, wanted)
        self.table = replace(self.table, wanted_units=fitted.argument_units)
        self.observations, source = self.table.layout.observations, self.table.layout.features
        if len(source.dims) == len(fitted.features.dims) == 1 and not fitted.features.is_flat:
            source = source.renamed(fitted.features.dims[0])
        fitted.check_order(source)
        self.positions = match(source, fitted.features, "The data", needed)
        columns = self.positions[needed]
        untouched = len(columns) == source.size and np.array_equal(columns, np.arange(source.size))
        fill: Any = None if fitted.imputed is None else fitted.imputed[needed]
        fill = (
            fill
            if fill is None or fitted.adjustment is None
            else Baseline(self.design, fitted.baseline(needed).T)
        )
        self.store: Store = self.table.store.apply(Recipe(columns=None if untouched else columns, fill=fill))

    @cached_property
    def covariates(self) -> Array | None:
        """Of shape (observations, q), less their means in the fit. None if it had none."""
        return self.fitted.covariates_in(self.table, self.adjust)

    @property
    def design(self) -> Array:
        """Ones, and then any covariates."""
        ones = np.ones((self.observations.size, 1))
        return ones if self.covariates is None else np.hstack([ones, self.covariates])

    @property
    def adjusted(self) -> Store:
        """`store` less the covariates' effects. It is for a few features, since sparse tiles become dense."""
        if self.covariates is None:
            return self.store
        return self.store.apply(
            Recipe(shift=Baseline(self.covariates, self.fitted.baseline(self.needed)[1:].T))
        )

    def project(self, weights: Array, offset: Array | float = 0.0) -> Any:
        """``data @ weights + offset``, of shape (observations, m), for weights of shape (needed, m).

        The data is taken less the effects of any covariates.
        It is lazy for dask data. An observation that is NaN throughout gives NaN. So does one with
        gaps if the fit dropped such observations; if it filled them in, so does this; else they raise.
        """
        describe = partial(_describe, self.fitted.features, self.needed)
        shared = weights, offset, self.fitted.missing != "drop", describe
        product = self.store.map_rows(_project_rows, shared, weights.shape[1])
        if self.covariates is None:
            return product
        return product - self.covariates @ (self.fitted.baseline(self.needed)[1:] @ weights)

    def project_gaps(self, weights: Array) -> Any:
        """``isnan(data) @ weights``, as in `project`."""
        store = self.store
        return store.read_as(replace(store.recipe, fill=None)).map_rows(
            _gap_rows, (weights,), weights.shape[1]
        )

    def columns(self) -> Any:
        """The needed features as they are, of shape (observations, needed).

        They are lazy for dask data, and stay sparse where they would otherwise fill the budget.
        """
        store = self.store
        if isinstance(store, Sparse) and 8 * store.shape[0] * store.shape[1] > memory_budget() / 2:
            return as_gcxs(store.block())
        return store.map_rows(_dense_rows, (), len(self.needed))

    def wrap(
        self, values: Any, coords: Mapping[str, Any], name: Hashable = None, units: str | None = None
    ) -> xr.DataArray:
        """Values of shape (observations, ...) as a DataArray; `coords` labels each of the other axes."""
        observations = self.observations
        variable = xr.Variable(
            (*observations.dims, *coords), reshaped(values, (*observations.shape, *values.shape[1:]))
        )
        variable.attrs = {"units": units} if units else {}
        return self.fitted.layout.dataset({"values": variable}, coords, observations)["values"].rename(name)

    def selection(self) -> xr.DataArray:
        """The needed features, in their order, along their own dimension, or `feature` for a grid."""
        features = self.fitted.features
        dim = features.dims[0] if len(features.dims) == 1 else "feature"
        layout, selected = self.fitted.layout, features.subset(self.needed, dim)
        return on_axes(
            self.columns(), self.observations, selected, layout.name, self.table.layout.units or layout.units
        )

    def places(self, positions: Array) -> Array:
        """Where this data has the fitted observations at these flat positions, found by label."""
        fitted, source = self.fitted.observations, self.observations
        if len(source.dims) == len(fitted.dims) == 1:
            source = source.renamed(fitted.dims[0])
        return match(source, fitted, "The data", positions)[positions]


def on_axes(
    values: Any, rows: Axis, columns: Axis, name: Hashable = None, units: Units = None
) -> xr.DataArray:
    """Units that differ between fields become a coordinate, and otherwise an attribute."""
    coords, attrs = {**rows.coords, **columns.coords}, {"units": units} if isinstance(units, str) else {}
    if isinstance(units, Mapping) and (fields := columns.coords.get("variable")) is not None:
        own = [units.get(label_text(field), "") for field in fields.values]
        coords.setdefault("units", xr.Variable(fields.dims, np.array(own, dtype=object)))
    dims = (*rows.dims, *columns.dims)
    return xr.DataArray(reshaped(values, rows.shape + columns.shape), coords, dims, name, attrs).rename(name)


def _describe(features: Axis, needed: Array, columns: Array) -> str:
    return features.describe(needed[columns])


def _dense_rows(tile: Block) -> Partial:
    return Partial(stacks=(densify(tile),))


def _gap_rows(tile: Block, weights: Array) -> Partial:
    gaps = with_values(tile, np.isnan(tile.data)) if sp.issparse(tile) else np.isnan(densify(tile))
    return Partial(stacks=(gaps @ weights,))


def _project_rows(tile: Block, weights: Array, offset: Any, strict: bool, describe: Any) -> Partial:
    with np.errstate(invalid="ignore"):
        product = times(tile, weights) + offset
    suspects = np.flatnonzero(~np.isfinite(product).all(axis=1))
    for start in range(0, len(suspects), 256):
        values = densify(cut(tile, suspects[start : start + 256]))
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise ValueError(f"The data has infinite values in {describe(np.flatnonzero(infinite))}.")
        absent = np.isnan(values)
        if strict and (gappy := absent[~absent.all(axis=1)].any(axis=0)).any():
            raise ValueError(
                f"The data has missing values (NaN) in {describe(np.flatnonzero(gappy))}, which the fit needs. "
                "Fill them in, or fit with missing='mean', or with missing='drop' to get NaN for those observations."
            )
    return Partial(stacks=(product,))


def _coded(data: Any, fitted: Fitted, needed: Array) -> Any:
    """A table with the dummies that the fit made of its columns. A matrix must hold them already."""
    if not fitted.layout.coding or not (isinstance(data, xr.Dataset) or is_table(data.values)):
        return data
    names = {label for labels in fitted.features.flat_keys(needed).values() for label in labels}
    return as_fitted(data, fitted.layout.coding, fitted.layout.level_counts, names)


def _only_rows(data: Any, fitted: Fitted) -> Table | None:
    """A table's observations, for a model that needs none of its columns, whatever those hold."""
    source = data if isinstance(data, xr.Dataset) else as_pandas(data, lazy=True)
    if isinstance(source, xr.Dataset):
        frame = frame_of(source)
        dims = [dim for dim in fitted.observations.dims if dim in data.sizes]
        dims = dims or [
            dim for dim in frame.sizes if dim not in (*fitted.features.dims, *fitted.features.coords)
        ]
    elif is_table(source):
        source = labelled(source)
        frame, dims = source.frame, [dim for dim in source.dims if dim not in fitted.features.dims][:1]
    else:
        return None
    layout = replace(fitted.layout, observations=frame.axis(dims, scalars=True))
    zeros = np.broadcast_to(0.0, (layout.observations.size, fitted.features.size))
    return Table(open_store([zeros]), layout, source)


def _open_array(data: Any, fitted: Fitted, needed: Array, wanted: Array) -> Table:
    features = fitted.features
    if isinstance(data, np.ndarray) and data.ndim > 1 and len(features.dims) > 1:
        if data.shape[-1] != features.size and data.shape[1:] != features.shape:
            raise ValueError(
                f"The data has shape {data.shape}, but each observation must have the shape {features.shape}."
            )
        data = xr.DataArray(data.reshape(-1, *features.shape), dims=("observation", *features.dims))
    layout = fitted.layout
    given = labelled(in_layer(data, layout.layer), units_of_field(layout.units, layout.name))
    source = _coded(given, fitted, needed)
    is_frame = is_table(source.values)
    others: list[Hashable] = [dim for dim in features.dims if dim in source.dims]
    if not isinstance(data, xr.DataArray):
        transposed = others == [source.dims[0]] and is_frame
        others = [source.dims[0 if transposed else 1]]
    elif len(others) < len(features.dims):
        if "feature" not in source.dims:
            raise ValueError(
                f"The data must have the fitted feature dimensions {listing(features.dims)}, "
                f"but it has {listing(source.dims)}."
            )
        others = ["feature"]
    positions = None
    if is_frame and len(features.dims) == 1 and len(features.key_names(features.dims[0])) == 1:
        labels = source.frame.axis(others).labels()
        if others == [source.dims[1]] and is_default_index(source.values.columns):
            _refuse_column_numbers(labels, features)
        # Only a pandas table of one type is a single array, which costs nothing to take whole.
        whole = isinstance(data, pd.DataFrame) and len(set(source.values.dtypes)) == 1
        found = labels.isin(labels if whole or labels.dtype.kind == "f" else features.labels(wanted))
        # Columns that are not wanted may hold anything.
        positions = np.flatnonzero(found) if found.any() and not found.all() else None
    table = array_table(
        source, [dim for dim in source.dims if dim not in others], others, positions, strict=True
    )
    table = replace(table, source=given)
    if features.is_flat and not table.layout.features.coords and table.store.shape[1] == features.size:
        return replace(table, layout=replace(table.layout, features=features))
    return table


def _refuse_column_numbers(labels: pd.Index, features: Axis) -> None:
    fitted = features.labels()
    if fitted.dtype.kind in "iu" and len(fitted) == len(labels) and not fitted.isin(labels).all():
        raise ValueError(
            f"The data has pandas' default column numbers, from 0, but the fit's features are {listing(fitted)}. "
            "Name the columns as in the fit, or pass data.to_numpy() to match them by position."
        )


def _open_dataset(data: xr.Dataset, fitted: Fitted, needed: Array, wanted: Array) -> Table:
    """The features are either in one field, or are themselves the Dataset's variables."""
    features, layout, names = fitted.features, fitted.layout, list(data.data_vars)
    fields = []
    if features.dims[0] in data.sizes:
        fields = [name for name in names if set(features.dims) <= set(data.variables[name].dims)]
    if layout.form != "field" and not fields:
        return _open_variables(data, layout, needed, wanted)
    chosen = [name for name in names if str(name) == layout.name] or (
        [] if layout.form == "field" else fields
    )
    if len(chosen) != 1:
        raise ValueError(
            f"The data must hold the fitted field {layout.name or ''!r}, but it has {listing(names)}. "
            "To use another, pass it as a DataArray."
        )
    return _open_array(data[chosen[0]], fitted, needed, wanted)


def _open_variables(data: xr.Dataset, layout: Layout, needed: Array, wanted: Array) -> Table:
    features = layout.features
    are_columns = len(features.dims) == 1 and not features.is_flat
    key, names = features.dims[0] if are_columns else "variable", list(data.data_vars)
    if key not in features.coords:
        raise ValueError(f"The data must have the fitted feature dimensions {listing(features.dims)}.")
    labels = pd.Index(portable_labels(pd.Index(names, tupleize_cols=False)))
    required = pd.Index(pd.unique(features.flat_keys(needed)[key]))
    if len(lacking := required[~required.isin(labels)]):
        raise ValueError(
            f"The data lacks {len(lacking):,} of the variables that the fit needs: {listing(lacking)}."
        )
    chosen = list(compress(names, labels.isin(features.flat_keys(wanted)[key])))
    grid = () if are_columns else features.coords if features.is_flat else features.dims
    dims = [str(dim) for dim in data.variables[chosen[0]].dims if dim not in grid]
    # Without observation dimensions, the data is one observation.
    fields = (
        choose_fields(data, dims, chosen, ())[1] if dims else {name: data.variables[name] for name in chosen}
    )
    for dim in {str(dim) for field in fields.values() for dim in field.dims if features.is_flat} - set(dims):
        coord = features.coords[dim]
        if (
            is_positions(coord)
            and not features.coords.keys() & set(data[dim].coords)
            and data.sizes[dim] != coord.max() + 1
        ):
            raise ValueError(
                f"The data has {data.sizes[dim]:,} entries along {dim!r}, but {int(coord.max()) + 1:,} are needed. "
                "Without labels, entries are matched by position."
            )
    return dataset_table(data, dims, fields, "flat" if features.is_flat else "stacked", layout.units)

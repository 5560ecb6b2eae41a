"""The user's data as observations by features, before anything is read."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..matrix import Array, Store, open_store
from ..matrix.opening import is_lazy
from ..matrix.store import Recipe
from ..runtime import reusable
from .axis import Axis, listing
from .fields import Dim, Variables, choose_fields, feature_axis, locate, not_numeric, observation_dims
from .frame import Labelled, frame_of, labelled, table_numbers, warn_left_out
from .identifiers import warn_of_identifiers
from .layout import Layout
from .values import array_of, as_numbers, is_real


@dataclass(frozen=True, eq=False)
class Table:
    """A store with its labels. `source` is the Dataset or the `Labelled` array that it came from.

    `fields` gives the feature dims of each of a Dataset's variables, in the store's order. `reserved`
    holds the names that were kept from being features.
    """

    store: Store
    layout: Layout
    source: xr.Dataset | Labelled
    fields: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    reserved: Collection[Hashable] = ()


@reusable
def open_table(
    data: Any, dim: Dim = None, variables: Variables = None, reserved: Collection[Hashable] = ()
) -> Table:
    """`reserved` names targets and weights, which are no features unless `variables` asks for them."""
    if isinstance(data, xr.Dataset):
        data = _field_with_labels(data, dim, variables, reserved)
    if isinstance(data, xr.Dataset):
        table = dataset_table(data, *choose_fields(data, dim, variables, reserved))
    else:
        table = _choose_columns(labelled(data), dim, variables, reserved)
    if variables is None and (table.layout.form == "stacked" or isinstance(data, pd.DataFrame)):
        warn_of_identifiers(table.store, table.layout.features)
    return replace(table, reserved=frozenset(reserved)) if variables is None and reserved else table


def _field_with_labels(
    data: xr.Dataset, dim: Dim, variables: Variables, reserved: Collection[Hashable]
) -> xr.Dataset | xr.DataArray:
    """The Dataset's one matrix, if the names given are labels of its columns; otherwise the Dataset."""
    names = list(reserved)
    if isinstance(variables, slice):
        names += [end for end in (variables.start, variables.stop) if end is not None]
    elif isinstance(variables, str | list | tuple | np.ndarray | pd.Index | xr.DataArray):
        names += (
            [variables]
            if isinstance(variables, str)
            else np.asarray(variables, dtype=object).ravel()[:1].tolist()
        )
    if not (unknown := [name for name in names if name not in data.variables]):
        return data
    for labels in data.indexes:
        holders = [
            name
            for name in data.data_vars
            if labels in data.variables[name].dims and data.variables[name].ndim > 1
        ]
        if len(holders) == 1 and labels != dim and any(name in data.indexes[labels] for name in unknown):
            return data.set_coords([name for name in reserved if name in data.data_vars])[holders[0]]
    return data


def _choose_columns(
    source: Labelled, dim: Dim, variables: Variables, reserved: Collection[Hashable]
) -> Table:
    dims = observation_dims(dim, source.dims)
    others = [name for name in source.dims if name not in dims]
    if not others:
        raise ValueError(
            f"The data has no feature dimension: its dimensions are {listing(source.dims) or 'none'}, and "
            "observations take them all. Add one with expand_dims, or pass fewer in `dim`."
        )
    features, positions = source.frame.axis(others), None
    if variables is not None:
        if len(others) > 1:
            raise ValueError(
                f"variables={variables!r} needs one feature dimension, but the data has {listing(others)}. "
                "Select with .sel first."
            )
        positions = locate(variables, features.labels())
    elif (
        len(others) == 1
        and others[0] in features.coords
        and (names := set(reserved) - set(source.frame.coords))
    ):
        unreserved = ~features.labels().isin(names)
        positions = None if unreserved.all() else np.flatnonzero(unreserved)
    return array_table(source, dims, others, positions, strict=variables is not None)


def array_table(
    source: Labelled,
    dims: Sequence[Hashable],
    others: Sequence[Hashable],
    positions: Array | None,
    strict: bool,
) -> Table:
    """`positions` picks along a single feature dimension. With `strict`, one that holds text is an error."""
    values, features, pending = source.values, source.frame.axis(others), positions
    order = [source.dims.index(name) for name in (*dims, *others)]
    if isinstance(values, pd.DataFrame):
        values = values if order == [0, 1] else values.T
        order, dtypes = [0, 1], set(values.dtypes)
        if len(dtypes) == 1 and is_real(dtypes.pop()):
            values = values.to_numpy()
        else:
            chosen = list(range(values.shape[1])) if positions is None else positions.tolist()
            names, (values, numeric) = values.columns, table_numbers(values, chosen)
            left_out = list(names[sorted(set(chosen).difference(numeric))])
            if left_out and (strict or not numeric):
                raise not_numeric(left_out)
            warn_left_out(left_out)
            positions, pending = np.array(numeric, dtype=np.intp), None
    elif (values := as_numbers(values, source.name or "data")) is None:
        raise not_numeric([source.name or "data"])
    if positions is not None:
        subset = features.subset(positions, features.dims[0])
        features = replace(subset, levels=features.levels)
    # xarray names an array after its dask graph if the user does not.
    is_named = isinstance(source.name, str) and not (is_lazy(values) and source.name == values.name)
    name = str(source.name) if is_named else None
    layout = Layout(source.frame.axis(dims, scalars=True), features, "array", name)
    store = _open([_transposed(values, order)], layout)
    return Table(store if pending is None else store.apply(Recipe(columns=pending)), layout, source)


def dataset_table(
    data: xr.Dataset,
    dims: Sequence[Hashable],
    fields: Mapping[Hashable, xr.Variable],
    form: str | None = None,
) -> Table:
    frame = frame_of(data)
    grids: dict[frozenset[Hashable], tuple[Hashable, ...]] = {}
    orders: dict[tuple[Hashable, ...], tuple[tuple[Hashable, ...], list[int]]] = {}
    for own in dict.fromkeys(variable.dims for variable in fields.values()):
        # Fields on one grid follow the first of them, however each is transposed.
        grid = grids.setdefault(frozenset(own), tuple(name for name in own if name not in dims))
        orders[own] = grid, [own.index(name) for name in (*dims, *grid)]
    field_dims = {name: orders[variable.dims][0] for name, variable in fields.items()}
    features, form = feature_axis(frame, field_dims, form)
    name = str(next(iter(fields))) if form == "field" else None
    layout = Layout(frame.axis(dims, scalars=True), features, form, name)
    arrays = [
        _transposed(array_of(variable, len(fields)), orders[variable.dims][1]) for variable in fields.values()
    ]
    return Table(_open(arrays, layout), layout, data, field_dims)


def _transposed(values: Any, order: list[int]) -> Any:
    if order == sorted(order):
        return values
    return values.T if len(order) == 2 else values.transpose(order)


def _open(arrays: Sequence[Any], layout: Layout) -> Store:
    for what, axis in (("observations", layout.observations), ("features", layout.features)):
        if np.isnan(axis.size):
            raise ValueError(
                "The dask array's chunk sizes are unknown. Call its compute_chunk_sizes() first."
            )
        if not axis.size:
            raise ValueError(f"The data is empty: it has no {what} ({_sizes(axis)}).")
    return open_store(arrays, len(layout.observations.dims))


def _sizes(axis: Axis) -> str:
    return ", ".join(f"{dim}: {size}" for dim, size in zip(axis.dims, axis.shape, strict=True))

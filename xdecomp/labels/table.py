"""The user's data as observations by features, before anything is read."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..matrix import Array, Store, open_store
from ..matrix.device import namespace, on_device
from ..matrix.opening import is_lazy
from ..matrix.store import Recipe
from .axis import Axis
from .reading.dataframes import is_table, table_numbers
from .reading.dummy_coding import SOURCE
from .reading.fields import feature_axis, not_numeric
from .reading.frame import LAYER, Labelled, frame_of
from .reading.spreadsheets import warn_left_out
from .reading.values import array_of, as_numbers, is_real, label_text, plain_values, units_of
from .recording.layout import Layout, Units, units_of_field

# Why a table's columns are no features, as results record it.
AS_ARGUMENTS = "given as targets or weights"
NOT_NUMBERS = "of text, categories or dates"


@dataclass(frozen=True, eq=False)
class Table:
    """A store with its labels. `source` is the Dataset or the `Labelled` array that it came from.

    `fields` gives the feature dims of each of a Dataset's variables, in the store's order. Where the source
    is one field of a Dataset, `beside` is that Dataset, whose other variables can be named as targets.
    `omitted` names the text and dates that dummy coding left out. For new data, `wanted_units` holds the units
    that each argument's columns had in the fit.
    """

    store: Store
    layout: Layout
    source: xr.Dataset | Labelled
    fields: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    beside: xr.Dataset | None = None
    omitted: Sequence[Hashable] = ()
    wanted_units: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def source_columns(self) -> Array | None:
        """Where columns were dummy-coded, a name for each flat feature, which the dummies of one column share."""
        features = self.layout.features
        if not self.layout.coding:
            return None
        if len(keys := features.flat_keys()) == 1:
            return features.flat_coord(SOURCE)
        points = zip(*{**keys, "variable": features.flat_coord(SOURCE)}.values(), strict=True)
        names = [" ".join(label_text(part) for part in point if pd.notna(part)).strip() for point in points]
        return np.array(names, dtype=object)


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
    left_out = []
    if is_table(values):
        if is_lazy(values) and order != [0, 1]:
            raise ValueError("The observations of a dask DataFrame must be its rows. Leave out `dim`.")
        values = values if order == [0, 1] else values.T
        order, dtypes = [0, 1], set(values.dtypes)
        # A table may hold its columns apart, and then a few are cheaper to copy than all.
        most = positions is None or 4 * len(positions) > len(values.columns)
        if most and not is_lazy(values) and len(dtypes) == 1 and is_real(dtypes.pop()):
            values = values.to_numpy()
        else:
            chosen = list(range(len(values.columns))) if positions is None else positions.tolist()
            table, (values, numeric) = values, table_numbers(values, chosen)
            left_out = sorted(set(chosen).difference(numeric))
            if left_out and (strict or not numeric):
                raise not_numeric(list(table.columns[left_out]), any_numbers=strict)
            warn_left_out({table.columns[j]: None if is_lazy(table) else table.iloc[:, j] for j in left_out})
            positions, pending = np.array(numeric, dtype=np.intp), None
    elif (values := as_numbers(values, source.name or "data")) is None:
        raise not_numeric([source.name or "data"])
    if positions is not None:
        subset = features.subset(positions, features.dims[0])
        features = replace(subset, levels=features.levels)
    # xarray names an array after its dask graph if the user does not.
    is_named = isinstance(source.name, str) and not (is_lazy(values) and source.name == values.name)
    name = str(source.name) if is_named else None
    layout = Layout(source.frame.axis(dims, scalars=True), features, "array", name, source.units)
    layout = replace(layout, layer=source.layer, not_features={NOT_NUMBERS: len(left_out)})
    store = _open([_transposed(values, order)], layout)
    return Table(store if pending is None else store.apply(Recipe(columns=pending)), layout, source)


def dataset_table(
    data: xr.Dataset,
    dims: Sequence[Hashable],
    fields: Mapping[Hashable, xr.Variable],
    form: str | None = None,
    units: Units = None,
) -> Table:
    """Fields that are pint quantities are converted to `units`."""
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
    arrays, own_units = [], {}
    for key, variable in fields.items():
        values, wanted = array_of(variable, len(fields)), units_of_field(units, key)
        arrays.append(_transposed(plain_values(values, wanted), orders[variable.dims][1]))
        own_units[key] = units_of(values, variable.attrs, wanted)
    distinct = set(own_units.values())
    units = (
        distinct.pop()
        if len(distinct) == 1
        else {label_text(key): unit for key, unit in own_units.items() if unit}
    )
    layer = next(iter(fields.values())).attrs.get(LAYER) if form == "field" else None
    layout = Layout(frame.axis(dims, scalars=True), features, form, name, units, layer)
    return Table(_open(arrays, layout), layout, data, field_dims)


def _transposed(values: Any, order: list[int]) -> Any:
    if order == sorted(order):
        return values
    if on_device(values):
        return namespace(values).permute_dims(values, tuple(order))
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

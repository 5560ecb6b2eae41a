"""Deciding what the observations and the features of the user's data are."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from ...runtime import format_bytes, machine_memory, reusable
from ..axis import Axis, listing
from ..conventions import is_ensemble, is_time
from ..matching.alignment import aligned
from ..matching.namesakes import true_targets
from ..matching.targets import column_labels
from ..reading.dataframes import as_pandas, is_numeric_column, is_table
from ..reading.dummy_coding import (
    SOURCE,
    DummyCoding,
    as_columns,
    column_names,
    learn_coding,
    not_numbers,
    with_dummies,
)
from ..reading.fields import Dim, Variables, candidate_fields, choose_fields, locate, observation_dims
from ..reading.frame import Labelled, frame_of, labelled
from ..reading.spreadsheets import check_totals, warn_left_out, warn_of_gap_codes, warn_of_identifiers
from ..table import AS_ARGUMENTS, NOT_NUMBERS, Table, array_table, dataset_table

# Its label, its statistics and its part of the result, at the peak of a fit.
_BYTES_PER_FEATURE = 100


@reusable
def open_table(
    data: Any,
    dim: Dim = None,
    variables: Variables = None,
    reserved: Collection[Hashable] = (),
    dummy_code: bool = False,
    excluded: Collection[str] = (),
) -> Table:
    """`reserved`, from `names_in`, names targets and weights, which are no features unless `variables` lists them.

    With `dummy_code`, text and categorical columns become features such as "season=JJA". Those that
    are `excluded` by name may hold anything, and are left out.
    """
    original, variables = data, as_pandas(variables)
    if isinstance(variables, list | tuple | pd.Index | pd.Series) and not len(variables):
        raise ValueError(
            "variables is empty, as after a selection that kept nothing. Name at least one feature, or leave it "
            "out. In FSA, k=0 is the model with no feature."
        )
    data = data if isinstance(data, xr.Dataset) else labelled(data)
    variables, mask = _split_mask(data, variables)
    if dummy_code and (isinstance(data, xr.Dataset) or is_table(data.values)):
        variables = as_columns(variables, data)
    if variables is None:
        reserved = true_targets(_field_with_labels(data, dim, None, reserved), dim, reserved)
    source = _field_with_labels(data, dim, variables, reserved)
    if mask is not None:
        source, mask = _masked(source, dim, mask, reserved)
    if isinstance(source, xr.Dataset):
        table = _choose_fields(source, dim, variables, reserved, dummy_code, excluded)
    else:
        table = _choose_columns(source, dim, variables, reserved, mask, dummy_code, excluded)
    if dim is None:
        _refuse_unlikely_features(table)
    layout = table.layout
    is_frame = isinstance(source, Labelled) and is_table(source.values)
    if is_frame or (layout.form == "stacked" and len(layout.features.dims) == 1):
        numbers = np.arange(layout.features.size)
        if layout.coding:
            numbers = numbers[~pd.Index(layout.features.flat_coord(SOURCE)).isin(list(layout.coding))]
        check_totals(table.store, layout.observations, numbers)
        warn_of_gap_codes(table.store, layout.features)
        if variables is None:
            warn_of_identifiers(table.store, layout.features)
    return replace(table, beside=original) if isinstance(original, xr.Dataset) else table


def _refuse_unlikely_features(table: Table) -> None:
    """Dates and the members of an ensemble are features only where `dim` says so."""
    source = table.source
    frame = frame_of(source) if isinstance(source, xr.Dataset) else source.frame
    observations = table.layout.observations.dims
    dims = dict.fromkeys(dim for own in table.fields.values() for dim in own) or table.layout.features.dims
    axes = {str(dim): frame.axis([dim]) for dim in dims if frame.sizes.get(dim, 0) > 1}
    dates = [dim for dim, axis in axes.items() if _holds_dates(axis, dim)]
    members = [dim for dim, axis in axes.items() if is_ensemble(dim, axis.coords.values())]
    first, everything = observations[0], [*observations, *dates, *members]
    if members:
        raise ValueError(
            f"The dimension {members[0]!r} holds the members of an ensemble, but would be taken for features. Say "
            f"which dimensions are the observations: dim={everything} to pool the members, or dim={first!r} to "
            f"keep each one's features apart. Or fit data.mean({members[0]!r})."
        )
    if dates:
        apart = f" The first keeps each member's features apart, so consider data.mean({first!r}) too."
        raise ValueError(
            f"The dimension {dates[0]!r} holds dates, but would be taken for features. Say which dimensions are the "
            f"observations: dim={dates[0]!r}, dim={everything}, or dim={first!r} to keep the dates as features."
            + apart
            * is_ensemble(first, table.layout.observations.coords.values())
        )


def _holds_dates(axis: Axis, dim: str) -> bool:
    names = axis.key_names(dim) or [name for name in axis.coords if "time" in f"{dim} {name}".lower()]
    # Durations, such as lags or lead times, are ordinary features.
    return any(is_time(axis.coords[name]) and axis.coords[name].dtype.kind != "m" for name in names)


def _field_with_labels(
    data: xr.Dataset | Labelled, dim: Dim, variables: Variables, reserved: Collection[Hashable]
) -> xr.Dataset | Labelled:
    """A Dataset's one matrix, if the names given are labels of its columns; otherwise the data itself."""
    if not isinstance(data, xr.Dataset):
        return data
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
        field = _only_field(data, labels, reserved)
        if field is not None and labels != dim and any(name in data.indexes[labels] for name in unknown):
            return labelled(field)
    return data


def _only_field(data: xr.Dataset, dim: Hashable, reserved: Collection[Hashable]) -> xr.DataArray | None:
    variables = data.variables
    holders = [name for name in data.data_vars if dim in variables[name].dims and variables[name].ndim > 1]
    if len(holders) != 1:
        return None
    return data.set_coords([name for name in reserved if name in data.data_vars and name != holders[0]])[
        holders[0]
    ]


def _split_mask(data: xr.Dataset | Labelled, variables: Any) -> tuple[Any, Any]:
    """`variables` as names, or else as a mask, which may be named by its coordinate."""
    coords = data.coords.variables if isinstance(data, xr.Dataset) else data.frame.coords
    if isinstance(variables, str) and variables in coords and coords[variables].dtype.kind == "b":
        return None, xr.DataArray(coords[variables].to_base_variable())
    if isinstance(variables, xr.Dataset):
        variables = variables.to_dataarray("variable")
    if isinstance(variables, list | tuple) and {type(entry) for entry in variables} in ({bool}, {np.bool_}):
        variables = np.array(variables)
    is_mask = getattr(getattr(variables, "dtype", None), "kind", None) == "b"
    return (None, variables) if is_mask else (variables, None)


def _mask_values(mask: Any, features: Axis, required: Array) -> Array:
    values = aligned(mask, features, "The mask in variables", np.flatnonzero(required))
    if values.shape[1] != 1:
        raise ValueError(f"The mask in variables must lie along {listing(features.dims)} alone.")
    if not (kept := values.iloc[:, 0].astype("boolean").to_numpy(dtype=bool, na_value=False)).any():
        raise ValueError("The mask in variables is False throughout, which leaves no feature.")
    return kept


def _masked(
    source: xr.Dataset | Labelled, dim: Dim, mask: Any, reserved: Collection[Hashable]
) -> tuple[xr.Dataset | Labelled, Any]:
    """A mask over a Dataset's variables keeps those. One along a field's columns is left for that field."""
    if not isinstance(source, xr.Dataset):
        return source, mask
    fields = choose_fields(source, dim, None, reserved)[1]
    is_matrix = len(fields) == 1 and next(iter(fields.values())).ndim > 1
    if is_matrix or (isinstance(mask, xr.DataArray) and "variable" not in mask.dims):
        if len(fields) > 1:
            raise ValueError(f"A mask in variables needs one field, not {listing(fields)}. Use .where(mask).")
        return labelled(source[next(iter(fields))]), mask
    names = list(source.data_vars)
    axis = labelled(
        pd.DataFrame(np.empty((0, len(names))), columns=pd.Index(names, tupleize_cols=False))
    ).frame.axis(["variable"])
    kept = _mask_values(mask, axis, np.array([name in fields for name in names]))
    return source.drop_vars([name for name in compress(names, ~kept) if name not in reserved]), None


def _choose_fields(
    data: xr.Dataset,
    dim: Dim,
    variables: Variables,
    reserved: Collection[Hashable],
    dummy_code: bool,
    excluded: Collection[str],
) -> Table:
    targets = 0 if variables is not None else sum(name in data.data_vars for name in reserved)
    coded, coding = data, DummyCoding()
    if dummy_code and (text := set(not_numbers(data))):
        names = _codable_fields(data, dim, variables, reserved)
        coding = learn_coding(data, [name for name in names if name in text], variables is not None, excluded)
        if coding.levels or coding.unusable:
            coded, variables = with_dummies(data, coding.levels), _some(coding.features(names))
    dims, fields, others = choose_fields(coded, dim, variables, reserved)
    warn_left_out(
        {name: data.variables[name].data if data.variables[name].ndim == 1 else None for name in others}
    )
    table = _counting(dataset_table(coded, dims, fields), targets, {NOT_NUMBERS: len(others)})
    return _recording(table, data, coding)


def _codable_fields(
    data: xr.Dataset, dim: Dim, variables: Variables, reserved: Collection[Hashable]
) -> list[Hashable]:
    """The features by name, where they are listed, or are a table's columns. Text beside a matrix annotates it."""
    if variables is not None:
        names = column_names(data)
        within = names[: len(data.data_vars)] if isinstance(variables, slice) else names
        return list(names[locate(variables, within)])
    dims, candidates = candidate_fields(data, dim, None, reserved)
    along = {name: own for name, own in candidates.items() if dims and set(dims) <= set(own.dims)}
    return list(along) if all(own.ndim == len(dims) for own in along.values()) else []


def _some(features: Any) -> Any:
    if not len(features):
        raise ValueError(
            "No column of the table can be a feature. If it was read from a file, check the separator, the "
            "decimal mark and the header rows."
        )
    return features


def _recording(table: Table, source: xr.Dataset | Labelled, coding: DummyCoding) -> Table:
    """The table of the dummies, with how they were made, and with the data as it was given for its source."""
    layout = table.layout
    if coding.unusable:
        unusable = {"of dates or unused text": len(coding.unusable)}
        layout = replace(layout, not_features={**layout.not_features, **unusable})
    if coding.levels:
        features = replace(
            layout.features, coords={**layout.features.coords, SOURCE: coding.sources(layout.features)}
        )
        layout = replace(layout, features=features, coding=coding.levels, level_codes=coding.codes)
    return replace(table, layout=layout, source=source, omitted=tuple(coding.unusable))


def _counting(table: Table, targets: int, others: dict[str, int]) -> Table:
    counts = {AS_ARGUMENTS: targets, **others, **table.layout.not_features}
    return replace(table, layout=replace(table.layout, not_features={c: n for c, n in counts.items() if n}))


def _choose_columns(
    source: Labelled,
    dim: Dim,
    variables: Variables,
    reserved: Collection[Hashable],
    mask: Any,
    dummy_code: bool,
    excluded: Collection[str],
) -> Table:
    dims = observation_dims(dim, source.dims)
    others: Sequence[Hashable] = [name for name in source.dims if name not in dims]
    if not others:
        raise ValueError(
            f"The data has no feature dimension: its dimensions are {listing(source.dims) or 'none'}, and "
            "observations take them all. Add one with expand_dims, or pass fewer in `dim`."
        )
    if len(others) > 1 and (variables is not None or mask is not None):
        raise ValueError(
            f"variables needs one feature dimension, but the data has {listing(others)}. Select with .sel "
            "first, or with .where(mask), since what is NaN throughout is left out."
        )
    size, most = (
        math.prod(source.frame.sizes[name] for name in others),
        machine_memory() // _BYTES_PER_FEATURE,
    )
    if size > most:
        raise ValueError(
            f"The data has {size:,} features, and {format_bytes(machine_memory())} of memory sets a limit of "
            f"{most:,}: a fit holds about {_BYTES_PER_FEATURE} bytes for each, even if it is empty. Select "
            "the features first, or number them without gaps."
        )
    features, is_asked_for, targets = source.frame.axis(others), variables is not None, 0
    are_columns = is_table(source.values) and others[0] == source.dims[1]
    positions: Array | None
    if variables is not None:
        positions = locate(variables, features.labels())
    else:
        kept, names = np.ones(features.size, bool), set(reserved) - set(source.frame.coords)
        if names and len(labels := column_labels(source, dims)):
            kept = ~labels.isin(names)
        targets = int(np.count_nonzero(~kept))
        if mask is not None:
            numeric = np.array([*map(is_numeric_column, source.values.dtypes)]) if are_columns else True
            kept &= _mask_values(mask, features, kept & numeric)
        positions = None if kept.all() else np.flatnonzero(kept)
    coded, coding = source, DummyCoding()
    if dummy_code and are_columns and source.values.columns.nlevels == 1 and (text := not_numbers(source)):
        positions = np.arange(features.size) if positions is None else positions
        chosen = source.values.columns[positions]
        coding = learn_coding(source, list(chosen[chosen.isin(text)]), is_asked_for, excluded)
        positions = _some(positions[~chosen.isin(list(coding.unusable))])
        if coding.levels:
            only = replace(source, values=source.values.iloc[:, positions])
            coded, positions = with_dummies(only, coding.levels), None
    table = array_table(coded, dims, others, positions, strict=is_asked_for)
    return _recording(_counting(table, targets, {}), source, coding)

"""What orders the observations in time: the argument `time`, or else what the labels say."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from ...validation.sampling import FEWEST_UNITS
from ..axis import Axis
from ..conventions import is_time
from ..reading.dataframes import is_table, table_columns
from ..table import Table

# From the coarsest, as the parts of a date are compared. A word may be part of a name, as in "valid_time".
_WORDS = (
    "year",
    "month",
    "week",
    "date",
    "day",
    "time",
    "datetime",
    "timestamp",
    "timestep",
    "timepoint",
    "hour",
    "minute",
)
_SHORT = {"yr": "year", "t": "time", "min": "minute"}
_PROBED = 20
_ISO_DATE = re.compile(r"\d{4}[-/](0\d|1[012])([-/]\d\d.*)?")


def parsed_dates(values: pd.Series) -> pd.Series:
    """Text that holds ISO dates, as the labels of a PeriodIndex do, as dates. Anything else stays as it is."""
    if pd.api.types.infer_dtype(values) != "string" or not _holds_dates(values.array):
        return values
    dates = pd.to_datetime(values, format="ISO8601", errors="coerce")
    return dates if dates.count() == values.count() else values


def ranks_of(columns: list[Any]) -> Array:
    """Each row's rank from 0, by the first column and then by the next ones. Ties share a rank."""
    # Categories with no order of their own sort by their values.
    columns = [column if getattr(column.dtype, "ordered", True) else np.asarray(column) for column in columns]
    codes = [pd.factorize(column, sort=True, use_na_sentinel=False)[0] for column in columns]
    return codes[0] if len(codes) == 1 else np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1]


def sorts_in_time(values: Any) -> bool:
    """Text does only if it starts with the year and has one width, as ISO dates do."""
    values = pd.Series(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return bool(values.cat.ordered) or sorts_in_time(np.asarray(values))
    if pd.api.types.infer_dtype(values) != "string":
        return True
    return bool(values.str.match(r"\d{4}").all()) and values.str.len().nunique() == 1


def positions_along(observations: Axis, dim: str) -> Array:
    return np.unravel_index(observations.positions, observations.shape)[observations.dims.index(dim)]


def labelled_time(table: Table, observations: Axis) -> Array | None:
    """The kept rows' ranks in time, from the first kind of label that has them."""
    rows, coords = observations.positions, observations.coords
    keys = [name for dim in observations.dims for name in observations.key_names(dim) or [dim]]
    if marked := [name for name in keys if name in coords and is_time(coords[name])]:
        # A forecast's date says more than its lead time.
        name = min(marked, key=lambda name: coords[name].dtype.kind == "m")
        ranks = ranks_of([observations.flat_keys(rows)[name]])
        return ranks if ranks.any() else None
    for ranks in _guesses(table, observations, keys):
        # A few dates that many rows share are batches or visits, and too few to make folds of.
        if ranks.max() + 1 >= min(FEWEST_UNITS, len(rows)):
            return ranks
    return None


def may_be_time(observations: Axis) -> bool:
    """Whether these labels hold dates, or are named as a time."""
    coords = observations.coords
    return any(
        is_time(coords[name]) or _words(name).intersection(_WORDS) or _holds_dates(coords[name].values)
        for dim in observations.dims
        for name in observations.key_names(dim)
    )


def observation_dates(table: Table, observations: Axis) -> xr.DataArray | None:
    """The kept rows' dates, from the first coordinate, variable or column that has one for each."""
    for dims, values in _dates(table, observations):
        own = xr.Variable(dims, values).set_dims(observations.sizes).values.ravel()[observations.positions]
        if not pd.isna(own).any() and hasattr(getattr(dates := xr.DataArray(own), "dt", None), "month"):
            return dates
    return None


def _guesses(table: Table, observations: Axis, keys: list[str]) -> Iterator[Array]:
    rows = observations.positions
    if named := [name for word in _WORDS for name in keys if word in _words(name)]:
        labels = observations.flat_keys(rows)
        yield ranks_of([labels[n] if sorts_in_time(labels[n]) else pd.factorize(labels[n])[0] for n in named])
    for dims, values in _dates(table, observations):
        codes = pd.Series(pd.factorize(values.ravel(), sort=True)[0])
        # A row without a date stands with its neighbour.
        codes = codes.where(codes >= 0).ffill().bfill()
        if codes.is_monotonic_increasing or codes.is_monotonic_decreasing:
            own = xr.Variable(dims, codes.to_numpy().reshape(values.shape))
            yield ranks_of([own.set_dims(observations.sizes).values.ravel()[rows]])


def _words(name: str) -> set[str]:
    name = _SHORT.get(name.lower(), name)
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}


def _dates(table: Table, observations: Axis) -> Iterator[tuple[Any, Array]]:
    """The dimensions and values of the coordinates, variables and columns that date the observations."""
    source, dims = table.source, set(observations.dims)
    beside = () if table.beside is None else table.beside.variables.values()
    for variable in (*observations.coords.values(), *beside):
        # The types of a device's arrays have no kind.
        kind = getattr(variable.dtype, "kind", "f")
        is_along = kind in "MOU" and variable.ndim and dims.issuperset(variable.dims)
        if is_along and (variable.dtype.kind == "M" or _holds_dates(variable.values.ravel())):
            yield variable.dims, variable.values
    if not isinstance(source, xr.Dataset) and is_table(frame := source.values) and source.dims[0] in dims:
        for position, dtype in enumerate(frame.dtypes):
            # A lazy table's text would cost a read to look at.
            is_text = dtype.kind in "OU" and isinstance(frame, pd.DataFrame)
            if dtype.kind == "M" or (is_text and _holds_dates(frame.iloc[:, position].array)):
                yield source.dims[:1], np.asarray(table_columns(frame, [position]).iloc[:, 0].values)


def _holds_dates(values: Any) -> bool:
    first = next(iter(pd.Series(values[:_PROBED]).dropna()), None)
    if isinstance(first, str):
        return bool(_ISO_DATE.fullmatch(first)) and pd.api.types.infer_dtype(np.asarray(values)) == "string"
    is_date = isinstance(first, date | pd.Period) or hasattr(first, "calendar")
    return is_date and len(set(map(type, pd.Series(values).dropna()))) == 1

"""From the labels to what ties the rows together: their weights, their groups and their order in time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from ...validation import Sampling
from ..axis import Axis
from ..conventions import is_time
from ..matching.targets import known_names, numeric_values, observation_values
from ..table import Table


def single_column(table: Table, spec: Any, argument: str) -> pd.DataFrame:
    """One value for each flat observation. A name may be one of xarray's virtual ones, such as "time.year"."""
    base, _, field = spec.rpartition(".") if isinstance(spec, str) else ("", "", "")
    if base and spec not in (known := known_names(table)) and base in known:
        dates = observation_values(table, base, argument).iloc[:, 0]
        # Zoned times keep their local clock.
        dates = dates.dt.tz_localize(None) if isinstance(dates.dtype, pd.DatetimeTZDtype) else dates
        parts = getattr(xr.DataArray(dates.to_numpy()), "dt", None)
        if not hasattr(parts, field):
            remedy = f"{base!r} holds no dates" if parts is None else f"Try '{base}.year'"
            raise ValueError(f"{argument}={spec!r} is no part of a date. {remedy}.")
        return pd.DataFrame({spec: getattr(parts, field).values})
    values = observation_values(table, spec, argument)
    if values.shape[1] != 1:
        raise ValueError(f"{argument} must have one value for each observation, not {values.shape[1]}.")
    return values


def observation_weights(table: Table, spec: Any) -> Array | None:
    """The argument `weights`, for each flat observation, with NaN for its gaps."""
    if spec is None:
        return None
    observations = table.layout.observations
    weights = numeric_values(single_column(table, spec, "weights"), observations, "weights")[:, 0]
    if (negative := np.flatnonzero(weights < 0)).size:
        raise ValueError(
            f"weights is negative at {observations.describe(negative)}. Pass weights of 0 or more."
        )
    if not (weights > 0).any():
        raise ValueError("weights is zero throughout. At least two observations need a positive weight.")
    return weights


def sampling_of(table: Table, observations: Axis, groups: Any = None, time: Any = None) -> Sampling:
    """`observations` is the prepared axis, which knows the rows that were kept."""
    rows, codes = observations.positions, None
    if groups is not None:
        codes = _codes(single_column(table, groups, "groups").iloc[rows, 0], observations, "groups", "group")
    places = np.full(observations.size, -1)
    places[rows] = np.arange(len(rows))
    return Sampling(len(rows), codes, _time_ranks(table, observations, time), places=places)


def _time_ranks(table: Table, observations: Axis, time: Any) -> Array | None:
    rows = observations.positions
    if isinstance(time, bool | np.bool_):
        return np.arange(len(rows)) if time else None
    if time is not None:
        return _codes(single_column(table, time, "time").iloc[rows, 0], observations, "time", "time")
    names = [name for dim in observations.dims for name in observations.key_names(dim)]
    if (clock := next((name for name in names if is_time(observations.coords[name])), None)) is None:
        return None
    return pd.factorize(observations.flat_keys(rows)[clock], sort=True, use_na_sentinel=False)[0]


def _codes(values: pd.Series, observations: Axis, argument: str, what: str) -> Array:
    codes = pd.factorize(values, sort=argument == "time")[0]
    if (gaps := observations.positions[codes < 0]).size:
        raise ValueError(
            f"{argument} has {len(gaps):,} missing values, at {observations.describe(gaps)}. Give each a {what}."
        )
    return codes

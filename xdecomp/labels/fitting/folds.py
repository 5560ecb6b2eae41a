"""From the labels to what ties the rows together: their weights, their groups and their order in time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...arguments import gives_splits
from ...matrix import Array, Matrix
from ...runtime import warn
from ...validation import Sampling
from ...validation.dependence import follows_order
from ..axis import Axis
from ..matching.targets import known_names, numeric_values, observation_values
from ..table import Table
from .clock import labelled_time, parsed_dates, positions_along, ranks_of, sorts_in_time

_PROBED_ROWS, _PROBED_COLUMNS = 2000, 41


def single_column(table: Table, spec: Any, argument: str) -> pd.DataFrame:
    """One value for each flat observation. A name may be one of xarray's virtual ones, such as "time.year"."""
    base, _, field = spec.rpartition(".") if isinstance(spec, str) else ("", "", "")
    if base and spec not in (known := known_names(table)) and base in known:
        dates = parsed_dates(observation_values(table, base, argument).iloc[:, 0])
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
        codes = pd.factorize(
            _complete(single_column(table, groups, "groups"), observations, "groups").iloc[:, 0]
        )[0]
    places = np.full(observations.size, -1)
    places[rows] = np.arange(len(rows))
    return Sampling(len(rows), codes, _time_ranks(table, observations, time), places=places)


def _time_ranks(table: Table, observations: Axis, time: Any) -> Array | None:
    if time is None:
        return labelled_time(table, observations)
    if isinstance(time, bool | np.bool_):
        return np.arange(len(observations.positions)) if time else None
    if isinstance(time, str) and time in observations.dims and time not in observations.coords:
        return ranks_of([positions_along(observations, time)])
    values = (single_column if isinstance(time, str) else observation_values)(table, time, "time")
    columns = [column for _, column in _complete(values, observations, "time").items()]
    if unordered := [column for column in columns if not sorts_in_time(column)]:
        raise ValueError(
            f"time holds text whose order is not known, such as {unordered[0].iloc[0]!r}. Convert it to dates "
            "(pandas.to_datetime) or to numbers, or pass time=True if the observations are in order."
        )
    if not (ranks := ranks_of(columns)).any():
        raise ValueError("time is the same for every observation, so it orders nothing. Pass time=False.")
    return ranks


def _complete(values: pd.DataFrame, observations: Axis, argument: str) -> pd.DataFrame:
    """The kept rows' values."""
    values = values.iloc[observations.positions]
    if (gaps := observations.positions[values.isna().to_numpy().any(axis=1)]).size:
        raise ValueError(
            f"{argument} has {len(gaps):,} missing values, at {observations.describe(gaps)}. "
            f"Give each a {argument.removesuffix('s')}."
        )
    return values


def warn_if_ordered(
    sampling: Sampling, time: Any, features: Matrix | Array, target: Array | None = None, cv: Any = None
) -> None:
    """Warn where random folds would put each held-out row's likeness among the training rows.

    `target` is (rows) or (series, rows), and so is an array of `features`, such as the leading scores. A matrix
    is read only if the target leaves a doubt, and then only a corner of it.
    """
    if time is not None or sampling.time is not None or sampling.groups is not None or gives_splits(cv):
        return
    start = max(sampling.count - _PROBED_ROWS, 0) // 2
    rows = np.arange(start, min(start + _PROBED_ROWS, sampling.count))
    if target is not None and not follows_order(target[..., rows]):
        return
    if isinstance(features, Matrix):
        columns = np.unique(np.linspace(0, features.shape[1] - 1, _PROBED_COLUMNS).astype(np.intp))
        series = features.select(rows, columns).to_dense().T
    else:
        series = features[..., rows]
    if follows_order(series):
        warn(
            f"The {'features' if target is None else 'target and the features'} change smoothly from each "
            "observation to the next, as in a record in time, but nothing names a time. So the observations are "
            "held out at random, which can make a fit look far better than it is. Pass time=True if they are in "
            "order, or the name of their time. Pass time=False if they are independent."
        )

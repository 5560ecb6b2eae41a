"""Arguments that speak of features: sets of them, their groups, and a number for each."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..arguments import plain
from ..matrix import Array
from .axis import Axis
from .fields import locate, unknown_names
from .table import Table
from .targets import aligned


def feature_positions(features: Axis, argument: str, spec: Any) -> Array:
    """The flat positions of features given by label, as (lat, lon) tuples, or by a boolean mask."""
    if spec is None:
        return np.empty(0, np.intp)
    if isinstance(spec, list) and spec and all(isinstance(entry, bool | np.bool_) for entry in spec):
        spec = np.array(spec)
    if getattr(spec, "dtype", None) == "bool":
        return np.flatnonzero(aligned(spec, features, argument).iloc[:, 0])
    if isinstance(spec := plain(spec), Sized) and not isinstance(spec, str) and not len(spec):
        return np.empty(0, np.intp)
    labels = features.labels()
    is_point = isinstance(spec, tuple) and labels.nlevels > 1 and not isinstance(spec[0], tuple)
    return np.unique(locate([spec] if is_point else spec, labels, argument))


def feature_column(table: Table, argument: str, spec: Any) -> pd.Series:
    """One value for each flat feature, from a coordinate's name, a dict by label, or a labelled or plain array."""
    features, source = table.layout.features, table.source
    if isinstance(spec, str) and spec in features.coords:
        spec = xr.DataArray(features.coords[spec].to_base_variable())
    elif isinstance(spec, str):
        if not isinstance(source, xr.Dataset) or spec not in source.variables:
            raise unknown_names(argument, [spec], features.coords)
        spec = source[spec]
    values = aligned(pd.Series(spec) if isinstance(spec, dict) else spec, features, argument)
    if values.shape[1] != 1:
        raise ValueError(f"{argument} must hold one value for each feature, not {values.shape[1]}.")
    return values.iloc[:, 0]


def feature_group_codes(table: Table, spec: Any) -> tuple[Array, pd.Index]:
    """`feature_groups` as a code for each flat feature, which is -1 where it has no group; and the groups' labels."""
    codes, labels = pd.factorize(feature_column(table, "feature_groups", spec))
    return codes, pd.Index(labels)

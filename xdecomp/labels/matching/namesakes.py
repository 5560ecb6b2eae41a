"""Telling a target that is a column of the data from one that only bears a column's name."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...runtime import warn
from ..axis import listing
from ..reading.dataframes import as_pandas
from ..reading.fields import Dim, candidate_fields, observation_dims
from ..reading.frame import Labelled, frame_of
from ..reading.values import as_numbers, column_array, label_text
from .alignment import aligned
from .targets import column_labels, named_values

# A column that went through single precision is still the same column.
_SAME = 1e-6
# In fewer rows, two columns may rise together by chance.
_FEWEST_ROWS = 10


def names_in(*specs: Any) -> dict[Hashable, list[Any]]:
    """The names that these arguments give, for `open_table` to reserve.

    Each maps to the labelled objects that bear it, with None for a name that was given as such.
    """
    names: dict[Hashable, list[Any]] = {}
    for spec in map(as_pandas, specs):
        named: Any = ()
        if isinstance(spec, str | int) and not isinstance(spec, bool):
            named = [(spec, None)]
        elif isinstance(spec, xr.DataArray | pd.Series) and spec.name is not None:
            named = [(spec.name, spec)]
        elif isinstance(spec, xr.Dataset | pd.DataFrame):
            named = spec.items()
        elif isinstance(spec, list | tuple) and all(isinstance(name, str) for name in spec):
            named = [(name, None) for name in dict.fromkeys(spec)]
        for name, bearer in named:
            names.setdefault(name, []).append(bearer)
    return names


def true_targets(data: xr.Dataset | Labelled, dim: Dim, reserved: Collection[Hashable]) -> list[Hashable]:
    """The reserved names, less those whose bearers differ from the data's column of that name."""
    bearers = reserved if isinstance(reserved, Mapping) else {}
    doubtful = {name: own for name, own in bearers.items() if not any(bearer is None for bearer in own)}
    certain = [name for name in reserved if name not in doubtful]
    if not doubtful:
        return certain
    if isinstance(data, xr.Dataset):
        # A field's mean keeps the field's name, and the field is too large to read just to see that it differs.
        names = [
            name
            for name, own in doubtful.items()
            if name in data.data_vars and data.variables[name].ndim <= max(map(_dimensions, own))
        ]
        if not names:
            return certain
        others = len(data.data_vars) > len({*certain, *names})
        dims = candidate_fields(data, dim, None, [*certain, *names] if others else ())[0]
        names = [name for name in names if set(data.variables[name].dims) & set(dims)]
        observations = frame_of(data).axis(dims)
    else:
        dims = observation_dims(dim, data.dims)
        labels = column_labels(data, dims)
        certain += [name for name in doubtful if name in data.frame.coords]
        names = [name for name in doubtful if name not in data.frame.coords and name in labels]
        if not names:
            return certain
        observations = data.frame.axis(dims)
    derived = []
    for name, column in zip(names, named_values(data, observations, names, "y"), strict=True):
        for bearer in doubtful[name]:
            try:
                values = aligned(bearer, observations, "y")
            except ValueError:
                # Reading the argument raises this again, under the argument's own name.
                certain.append(name)
                break
            relation = _relation(column, values)
            # Two values that are only coded anew, as in `status == 2`, are still the same column.
            is_recoded = relation == "derived" and np.max(column.nunique()) == 2
            certain += [name] * bool(relation == "same" or is_recoded)
            derived += [name] * (relation == "derived")
    if derived := [name for name in derived if name not in certain]:
        warn(
            f"{listing(derived)} stays among the features, because the argument of that name has other values. "
            "But one only rises or falls with the other, as after a log or a threshold, so the feature may give "
            "the target away. Drop it from the data, or list the features in `variables`."
        )
    return list(dict.fromkeys(certain))


def _dimensions(bearer: xr.DataArray | pd.Series) -> int:
    return bearer.index.nlevels if isinstance(bearer, pd.Series) else bearer.ndim


def _relation(columns: pd.DataFrame, values: pd.DataFrame) -> str:
    """ "same", "derived" or "other", judged where both are present."""
    if values.shape[1] != columns.shape[1]:
        return "other"
    if values.shape[1] > 1 and values.columns.is_unique and set(values.columns) == set(columns.columns):
        values = values[columns.columns]
    relations = {_column_relation(columns.iloc[:, j], values.iloc[:, j]) for j in range(values.shape[1])}
    return relations.pop() if len(relations) == 1 else "other"


def _column_relation(column: pd.Series, target: pd.Series) -> str:
    present = column.notna().to_numpy() & target.notna().to_numpy()
    column, target = column[present], target[present]
    ours, theirs = (_numbers(values) for values in (column, target))
    if ours is None or theirs is None:
        pairs = pd.DataFrame({"column": column, "target": target}).drop_duplicates()
        if all(label_text(first) == label_text(second) for first, second in pairs.to_numpy()):
            return "same"
        # Categories that are only coded anew or merged, as in `diagnosis == "M"`, would give the target away.
        if ours is None and len(column) >= _FEWEST_ROWS and pairs["column"].is_unique:
            return "same"
    elif np.allclose(ours, theirs, rtol=_SAME, atol=0) and (
        np.abs(ours - theirs).max(initial=0) <= 1e3 * _SAME * np.ptp(np.append(ours, ours[:1].sum()))
    ):
        return "same"
    if ours is None or len(ours) < _FEWEST_ROWS:
        return "other"
    order = np.argsort(ours, kind="stable")
    steps = np.diff(pd.factorize(target.iloc[order])[0] if theirs is None else theirs[order])
    is_function = not steps[np.diff(ours[order]) == 0].any()
    return "derived" if is_function and (steps.min() >= 0) != (steps.max() <= 0) else "other"


def _numbers(values: pd.Series) -> Any:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.dtype.categories.dtype)
    numbers = as_numbers(column_array(values), values.name)
    return None if numbers is None else numbers.astype(np.float64)

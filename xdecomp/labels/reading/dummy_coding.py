"""Text and categorical columns as features, coded in the same way when fitting and when predicting."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix.opening import is_lazy
from ...runtime import check_fits
from ..axis import Axis, listing
from .categories import CATEGORIES, with_categorical
from .dataframes import is_numeric_column, is_table, table_columns
from .fields import locate
from .frame import Labelled, frame_of_indexes
from .levels import dummies, dummy_names, level_codes, levels_of
from .values import is_real, label_text

# The feature coordinate that names the column which each feature came from.
SOURCE = "source_column"


@dataclass(frozen=True)
class DummyCoding:
    """The levels of each coded column, the baseline first; and the features, with the dummies in their places.

    `codes` gives each observation's place among a column's levels, or -1 for a gap.
    """

    levels: Mapping[str, Sequence[str]]
    variables: Sequence[Hashable]
    codes: Mapping[str, xr.Variable]

    def sources(self, features: Axis) -> xr.Variable:
        names = features.coords["variable" if "variable" in features.coords else features.dims[0]]
        origins = {dummy: name for name, levels in self.levels.items() for dummy in dummy_names(name, levels)}
        return xr.Variable(names.dims, np.array([origins.get(n, n) for n in names.values], dtype=object))


def _column_names(data: xr.Dataset | Labelled) -> pd.Index:
    """A Dataset's coordinates follow its variables, so that a slice of those never takes them in."""
    if isinstance(data, xr.Dataset):
        return pd.Index([*data.data_vars, *data.coords], dtype=object, tupleize_cols=False)
    return data.values.columns if is_table(data.values) and data.values.columns.nlevels == 1 else pd.Index([])


def _column(data: xr.Dataset | Labelled, name: Hashable) -> pd.Series:
    if isinstance(data, xr.Dataset):
        variable = data.variables[name].compute()
        # One entry of a categorical is a Categorical of no dimensions, which pandas cannot use.
        values = variable.data if variable.ndim == 1 else np.ravel(variable.values)
        return pd.Series(with_categorical(values, variable.attrs), name=name)
    return table_columns(data.values, locate([name], data.values.columns)).iloc[:, 0]


def learn_coding(data: xr.Dataset | Labelled, variables: Any) -> DummyCoding | None:
    """None if `variables` names no text or categories."""
    names = _column_names(data)
    if isinstance(data, xr.Dataset):
        numeric = [
            is_real(one.dtype) and CATEGORIES not in one.attrs
            for one in map(data.variables.__getitem__, names)
        ]
        within = names[: len(data.data_vars)] if isinstance(variables, slice) else names
    else:
        numeric, within = [*map(is_numeric_column, data.values.dtypes)] if len(names) else [], names
    if all(numeric):
        return None
    try:
        chosen = locate(variables, within)
    except ValueError:
        # They may be labels along a field's columns. If not, choosing the features gives the error.
        return None
    levels, codes, features = {}, {}, list[Hashable]()
    for name, position in zip(names[chosen], chosen, strict=True):
        column = None if numeric[position] else _column(data, name)
        if column is None or (own := levels_of(column, f"The column {name!r}", "variables")) is None:
            features.append(name)
            continue
        if len(own) > max(len(column) / 2, 10):
            raise ValueError(
                f"The column {name!r} has {len(own):,} levels in {len(column):,} rows: {listing(own)}. If it holds "
                "numbers, convert it (pandas.to_numeric); if it is an ID, leave it out of `variables`."
            )
        check_fits(
            16 * len(column) * len(own), f"Dummy-coding {name!r}, with {len(own):,} levels,", "Merge levels"
        )
        levels[label_text(name)] = own
        places = level_codes(column, f"The column {name!r}", own)
        like = data.variables[name] if isinstance(data, xr.Dataset) else xr.Variable(data.dims[0], places)
        codes[label_text(name)] = xr.Variable(like.dims, places.reshape(like.shape))
        features += (coded := dummy_names(label_text(name), own))
        if taken := [dummy for dummy in coded if dummy in names]:
            raise ValueError(
                f"Dummy-coding {name!r} needs the name {taken[0]!r}. Rename the column that has it."
            )
    return DummyCoding(levels, features, codes) if levels else None


def with_dummies(
    data: xr.Dataset | Labelled,
    coding: Mapping[str, Sequence[str]],
    needed: Collection[Any] | None = None,
    unseen: Mapping[str, Sequence[str]] | None = None,
) -> Any:
    """The data with the dummies of its coded columns added. A column whose dummies are not `needed` is skipped.

    `unseen` lists the levels that only dropped observations had, of which the fit knows nothing.
    """
    known = _column_names(data)
    names = {label_text(name): name for name in known}
    wanted = {}
    for text, levels in coding.items():
        coded = dummy_names(text, levels)
        if missing := [name for name in coded if name not in names and (needed is None or name in needed)]:
            if text not in names:
                raise ValueError(
                    f"The data lacks the column {text!r}, from which the fit makes {listing(missing)}."
                )
            wanted[names[text]] = levels
            if absent := (unseen or {}).get(text):
                seen = [level for level in levels if level not in absent]
                level_codes(_column(data, names[text]), f"The column {text!r}", seen)
    if isinstance(data, xr.Dataset):
        added = {}
        for name, levels in wanted.items():
            like = data.variables[name]
            for dummy, values in _dummy_table(_column(data, name).to_frame(), {name: levels}).items():
                added[dummy] = xr.Variable(like.dims, values.to_numpy().reshape(like.shape))
        return data.assign(added)
    if not wanted:
        return data
    table = data.values
    if is_lazy(table):
        table = table.map_partitions(_joined, wanted, meta=_joined(table._meta, wanted))
    else:
        table = _joined(table, wanted)
    columns, dim = frame_of_indexes(table.columns), data.dims[1]
    labels = xr.Variable(dim, next(iter(columns.coords.values())).values)
    frame = replace(
        data.frame, sizes={**data.frame.sizes, dim: labels.size}, coords={**data.frame.coords, dim: labels}
    )
    return replace(data, values=table, frame=frame)


def _dummy_table(table: pd.DataFrame, coding: Mapping[Any, Sequence[str]]) -> pd.DataFrame:
    values = [dummies(table[name], f"The column {name!r}", levels) for name, levels in coding.items()]
    names = [dummy for name, levels in coding.items() for dummy in dummy_names(label_text(name), levels)]
    return pd.DataFrame(np.hstack(values), table.index, names)


def _joined(table: pd.DataFrame, coding: Mapping[Any, Sequence[str]]) -> pd.DataFrame:
    added = _dummy_table(table, coding)
    return pd.concat([table.drop(columns=added.columns, errors="ignore"), added], axis=1)

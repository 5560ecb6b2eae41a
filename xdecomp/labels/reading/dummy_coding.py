"""Text and categorical columns as features, coded in the same way when fitting and when predicting."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix.opening import computed, is_lazy
from ...runtime import check_fits, warn
from ..axis import Axis, listing
from .categories import CATEGORIES, with_categorical
from .dataframes import is_numeric_column, table_columns
from .fields import locate
from .frame import Labelled
from .levels import (
    FEW_LEVELS,
    dummies,
    dummy_names,
    holds_dates,
    holds_numbers,
    level_codes,
    levels_of,
    refuse_misread_numbers,
    sorted_levels,
    unseen_levels,
    warn_of_unseen,
)
from .spreadsheets import NAMED_IN_WARNING, are_written_dates
from .values import column_array, is_real, label_text

# The feature coordinate that names the column which each feature came from.
SOURCE = "source_column"
# A group's cost grows with the square of its levels, so a column with more is used only if it is asked for.
_MOST_LEVELS = 1000
_EXCLUDED = "excluded"

_Levels = Mapping[str, Sequence[str]]
_Counts = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class DummyCoding:
    """The levels of each coded column, the baseline first; and why any others cannot be features.

    `codes` gives each observation's place among a column's levels, or -1 for a gap.
    """

    levels: dict[str, Sequence[str]] = field(default_factory=dict)
    codes: dict[str, xr.Variable] = field(default_factory=dict)
    unusable: dict[Hashable, str] = field(default_factory=dict)

    def features(self, names: Sequence[Hashable]) -> list[Hashable]:
        """These columns, with the dummies in their places."""
        features: list[Hashable] = []
        for name in names:
            if (text := label_text(name)) in self.levels:
                features += dummy_names(text, self.levels[text])
            elif name not in self.unusable:
                features.append(name)
        return features

    def sources(self, features: Axis) -> xr.Variable:
        names = features.coords["variable" if "variable" in features.coords else features.dims[0]]
        origins = {dummy: name for name, levels in self.levels.items() for dummy in dummy_names(name, levels)}
        return xr.Variable(names.dims, np.array([origins.get(n, n) for n in names.values], dtype=object))


def column_names(data: xr.Dataset | Labelled) -> pd.Index:
    """A Dataset's coordinates follow its variables, so that a slice of those never takes them in."""
    if isinstance(data, xr.Dataset):
        return pd.Index([*data.data_vars, *data.coords], dtype=object, tupleize_cols=False)
    return data.values.columns


def not_numbers(data: xr.Dataset | Labelled) -> list[Hashable]:
    """The columns whose type is not a number's."""
    if isinstance(data, xr.Dataset):
        return [
            name for name, own in data.variables.items() if not is_real(own.dtype) or CATEGORIES in own.attrs
        ]
    dtypes = data.values.dtypes
    others = [dtype for dtype in set(dtypes) if not is_numeric_column(dtype)]
    return [name for name, dtype in dtypes.items() if not is_numeric_column(dtype)] if others else []


def as_columns(variables: Any, data: xr.Dataset | Labelled) -> Any:
    """`variables`, with a column in the place of its dummies, so that an earlier fit's selection can be passed."""
    if not isinstance(variables, list | tuple | np.ndarray | pd.Index | pd.Series) or not (
        text := not_numbers(data)
    ):
        return variables
    known, names, coded = set(column_names(data)), [], set()
    for name in variables:
        is_new = isinstance(name, str) and name not in known
        owner = next((own for own in text if is_new and name.startswith(f"{label_text(own)}=")), None)
        if owner not in coded:
            names.append(name if owner is None else owner)
            coded |= {owner} - {None}
    return names if coded else variables


def _columns(data: xr.Dataset | Labelled, names: Sequence[Hashable]) -> dict[Hashable, pd.Series]:
    if not isinstance(data, xr.Dataset):
        table = table_columns(data.values, locate(names, data.values.columns, "The data")) if names else {}
        return dict(table.items())
    columns = {}
    for name in names:
        variable = data.variables[name]
        variable = variable.compute() if variable.chunks is None else computed(variable)
        # One entry of a categorical is a Categorical of no dimensions, which pandas cannot use.
        values = variable.data if variable.ndim == 1 else np.ravel(variable.values)
        columns[name] = pd.Series(with_categorical(values, variable.attrs), name=name)
    return columns


def learn_coding(
    data: xr.Dataset | Labelled, names: Sequence[Hashable], asked_for: bool, excluded: Collection[str]
) -> DummyCoding:
    """Of these columns. One that cannot be a feature is an error if it was asked for, and else is left out."""
    coding, taken = DummyCoding(), set(column_names(data))
    for name, column in _columns(data, names).items():
        what, text = f"The column {name!r}", label_text(name)
        if holds_numbers(column):
            continue
        if cause := _EXCLUDED if name in excluded else None if asked_for else _why_unusable(column, what):
            coding.unusable[name] = cause
            continue
        levels = _asked_levels(column, what) if asked_for else sorted_levels(column)
        if clashes := [dummy for dummy in dummy_names(text, levels) if dummy in taken]:
            raise ValueError(
                f"Dummy-coding {name!r} needs the name {clashes[0]!r}. Rename the column that has it."
            )
        taken.update(dummy_names(text, levels))
        places = level_codes(column, levels)
        like = data.variables[name] if isinstance(data, xr.Dataset) else xr.Variable(data.dims[0], places)
        coding.levels[text], coding.codes[text] = levels, xr.Variable(like.dims, places.reshape(like.shape))
    if coding.levels and (isinstance(data, xr.Dataset) or not is_lazy(data.values)):
        name, most = max(coding.levels.items(), key=lambda item: len(item[1]))
        cells = sum(coding.codes[text].size * len(own) for text, own in coding.levels.items())
        check_fits(16 * cells, f"Dummy-coding {name!r}, with {len(most):,} levels,", "Merge levels, drop it")
    if causes := [f"{name!r} ({cause})" for name, cause in coding.unusable.items() if cause != _EXCLUDED]:
        more = f" and {len(causes) - NAMED_IN_WARNING:,} more" * (len(causes) > NAMED_IN_WARNING)
        warn(
            f"Left out of the features: {', '.join(causes[:NAMED_IN_WARNING])}{more}. Derive numbers or a few "
            "categories from any that matter, or choose the features with `variables`."
        )
    return coding


def _asked_levels(column: pd.Series, what: str) -> list[str]:
    levels = levels_of(column, what, "variables") or []
    if len(levels) > max(len(column) / 2, FEW_LEVELS):
        raise ValueError(
            f"{what} has {len(levels):,} levels in {len(column):,} rows: {listing(levels)}. If it holds "
            "numbers, convert it (pandas.to_numeric); if it is an ID, leave it out of `variables`."
        )
    return levels


def _why_unusable(column: pd.Series, what: str) -> str | None:
    if not (rows := column.count()):
        return "empty"
    if holds_dates(column) or are_written_dates(column):
        return "dates"
    try:
        count = len(pd.factorize(column_array(column))[1])
    except (TypeError, NotImplementedError):
        return "several values in a cell"
    refuse_misread_numbers(column, what)
    if count == 1 and rows == len(column):
        return "constant"
    if count == rows or count > min(max(rows / 2, FEW_LEVELS), _MOST_LEVELS):
        return f"{count:,} levels in {rows:,} rows"
    return None


def with_dummies(data: xr.Dataset | Labelled, levels: _Levels, counts: _Counts | None = None) -> Any:
    """The data with dummies in the places of these columns. A table's other columns are then named by text."""
    if isinstance(data, xr.Dataset):
        coded = [name for name in data.variables if label_text(name) in levels]
        added = {}
        for name, column in _columns(data, coded).items():
            like = data.variables[name]
            for dummy, values in _dummy_table(column, levels, counts or {}).items():
                added[dummy] = xr.Variable(like.dims, values.to_numpy().reshape(like.shape))
        return data.drop_vars([name for name in coded if name in data.data_vars]).assign(added)
    table, arguments, dim = data.values, (levels, counts or {}), data.dims[1]
    if is_lazy(table):
        table = table.map_partitions(_replaced, *arguments, meta=_replaced(table._meta, *arguments))
    else:
        table = _replaced(table, *arguments)
    labels = xr.Variable(dim, table.columns.to_numpy(dtype=object))
    frame = replace(
        data.frame, sizes={**data.frame.sizes, dim: labels.size}, coords={**data.frame.coords, dim: labels}
    )
    return replace(data, values=table, frame=frame)


def as_fitted(data: xr.Dataset | Labelled, levels: _Levels, counts: _Counts, needed: Collection[Any]) -> Any:
    """New data with those of a fit's dummies that are `needed`, unless it holds them already."""
    names, wanted = {label_text(name): name for name in column_names(data)}, {}
    for text, own in levels.items():
        made = [name for name in dummy_names(text, own) if name in needed]
        if made and not all(name in names for name in made):
            if text not in names:
                raise ValueError(
                    f"The data lacks the column {text!r}, from which the fit makes {listing(made)}."
                )
            wanted[text] = own
    columns = _columns(data, [names[text] for text in wanted])
    warn_of_unseen({text: unseen_levels(columns[names[text]], wanted[text], counts[text]) for text in wanted})
    return with_dummies(data, wanted, counts)


def _dummy_table(column: pd.Series, levels: _Levels, counts: _Counts) -> pd.DataFrame:
    text = label_text(column.name)
    values = dummies(column, levels[text], counts.get(text))
    return pd.DataFrame(values, column.index, dummy_names(text, levels[text]))


def _replaced(table: pd.DataFrame, levels: _Levels, counts: _Counts) -> pd.DataFrame:
    table, parts, start = table.copy(deep=False), [], 0
    table.columns = pd.Index([label_text(name) for name in table.columns], dtype=object)
    for place in np.flatnonzero(table.columns.isin(list(levels))).tolist():
        parts += [table.iloc[:, start:place], _dummy_table(table.iloc[:, place], levels, counts)]
        start = place + 1
    return pd.concat([*parts, table.iloc[:, start:]], axis=1) if parts else table


def warn_if_given_away(coding: Mapping[str, xr.Variable], target: pd.DataFrame) -> None:
    """A target that was made from a categorical column, and passed without its name, leaves that column a feature."""
    classes = pd.factorize(target.iloc[:, 0])[0]
    for name, variable in coding.items():
        if variable.shape != classes.shape:
            continue
        present = (variable.values >= 0) & (classes >= 0)
        codes, own = variable.values[present], classes[present]
        by_level = np.zeros(codes.max(initial=0) + 1, np.intp)
        by_level[codes] = own
        # With few rows to a level, it could be chance.
        if (
            len(own) >= max(2 * FEW_LEVELS, 5 * len(by_level))
            and np.array_equal(by_level[codes], own)
            and np.ptp(own)
        ):
            return warn(
                f"The column {name!r} gives y exactly, so y may have been made from it. If so, drop it from the data."
            )

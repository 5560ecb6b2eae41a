"""Text and categories as numbers: one column of 0 and 1 for each level but the first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...matrix import Array
from ...runtime import warn
from ..axis import listing
from .spreadsheets import misread_numbers
from .values import as_numbers, column_array, label_text

_DATES = ("datetime", "datetime64", "date", "time", "timedelta", "timedelta64", "period")
# So few distinct values are categories, whatever they look like, in a column that the user asked for.
FEW_LEVELS = 10


def holds_numbers(column: pd.Series) -> bool:
    return as_numbers(column_array(column), column.name) is not None


def holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "mM" or isinstance(values := column_array(column), pd.Categorical):
        return column.dtype.kind in "mM"
    first = values[~pd.isna(values)][:1]
    return pd.api.types.infer_dtype(first) in _DATES or any(hasattr(value, "calendar") for value in first)


def sorted_levels(column: pd.Series) -> list[str]:
    """The levels that occur: sorted, or in a categorical's order."""
    values = column_array(column)
    if isinstance(values, pd.Categorical):
        return list(dict.fromkeys(map(label_text, values.remove_unused_categories().categories)))
    return sorted(set(map(label_text, pd.factorize(values)[1])))


def refuse_misread_numbers(column: pd.Series, what: str) -> None:
    if cause := misread_numbers(column):
        raise ValueError(
            f"{what} {cause}. Convert it with pandas.to_numeric, or read the file with `na_values`, `decimal` or "
            "`thousands`. If its values are categories, say so with .astype('category'); or leave it out."
        )


def levels_of(column: pd.Series, what: str, argument: str) -> list[str] | None:
    """The levels of a column that `argument` asks for. None for numbers. `what` names it in errors."""
    if holds_numbers(column):
        return None
    if holds_dates(column):
        raise TypeError(
            f"{what} holds dates or durations. Pass a number derived from it, such as the year, "
            "or text, such as the season."
        )
    if not (levels := sorted_levels(column)):
        raise ValueError(f"{what} is missing throughout. Leave it out of {argument}.")
    if len(levels) > FEW_LEVELS:
        refuse_misread_numbers(column, what)
    if len(levels) < 2 and not column.hasnans:
        raise ValueError(f"{what} is constant: it is {levels[0]!r} throughout. Leave it out of {argument}.")
    return levels


def dummy_names(name: str, levels: Sequence[str]) -> list[str]:
    """A lone level has a dummy too. It is constant, but its gaps may tell something."""
    return [f"{name}={level}" for level in levels[1:] or levels]


def level_codes(column: pd.Series, levels: Sequence[str]) -> Array:
    """Each row's place among the levels, -1 for a gap, and ``len(levels)`` for any other value."""
    codes, labels = pd.factorize(column_array(column))
    places = {level: place for place, level in enumerate(levels)}
    return np.array([*(places.get(label_text(label), len(levels)) for label in labels), -1])[codes]


def level_counts(codes: Array, levels: Sequence[str]) -> list[int]:
    return np.bincount(codes[codes >= 0], minlength=len(levels)).tolist()


def dummies(column: pd.Series, levels: Sequence[str], counts: Sequence[int] | None = None) -> Array:
    """Shape (rows, dummies). A gap gives NaN throughout its row.

    `counts` are the fitted rows of each level. A level with none gets the mean of their dummies, and so the
    average effect.
    """
    known = np.ones(len(levels)) if counts is None else np.asarray(counts)
    shares = known / max(known.sum(), 1)
    rows = np.where(known[:, None] > 0, np.eye(len(levels)), shares)
    rows = np.vstack([rows, shares, np.full(len(levels), np.nan)])
    return rows[:, int(len(levels) > 1) :][level_codes(column, levels)]


def unseen_levels(column: pd.Series, levels: Sequence[str], counts: Sequence[int] | None) -> list[str]:
    seen = {level for place, level in enumerate(levels) if counts is None or counts[place]}
    return [level for level in sorted_levels(column) if level not in seen]


def warn_of_unseen(unseen: Mapping[Any, Sequence[str]]) -> None:
    """One warning for all the columns."""
    if parts := [f"{listing(levels)} in {name!r}" for name, levels in unseen.items() if levels]:
        warn(
            f"The data has levels that the fit did not see: {'; '.join(parts)}. They get the average effect."
        )

"""Text and categories as numbers: one column of 0 and 1 for each level but the first."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...matrix import Array
from ..axis import listing
from .values import as_numbers, column_array, label_text

_DATES = ("datetime", "datetime64", "date", "timedelta", "timedelta64", "period")


def levels_of(column: pd.Series, what: str, argument: str) -> list[str] | None:
    """The levels that occur: sorted, or in a categorical's order. None for numbers. `what` names it in errors."""
    if as_numbers(column_array(column), column.name) is not None:
        return None
    present = column.dropna().drop_duplicates()
    if not len(present):
        raise ValueError(f"{what} is missing throughout. Leave it out of {argument}.")
    if pd.api.types.infer_dtype(present) in _DATES or type(present.iloc[0]).__module__.startswith("cftime"):
        raise TypeError(
            f"{what} holds dates or durations. Pass a number derived from it, such as the year, "
            "or text, such as the season."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = list(dict.fromkeys(map(label_text, present.sort_values())))
    else:
        levels = sorted(set(map(label_text, present)))
    if len(levels) < 2:
        raise ValueError(f"{what} is constant: it is {levels[0]!r} throughout. Leave it out of {argument}.")
    return levels


def dummy_names(name: str, levels: Sequence[str]) -> list[str]:
    return [f"{name}={level}" for level in levels[1:]]


def level_codes(column: pd.Series, what: str, levels: Sequence[str]) -> Array:
    """Each row's place among the levels, or -1 for a gap."""
    codes, labels = pd.factorize(column)
    places = pd.Index(levels).get_indexer(pd.Index([label_text(label) for label in labels], dtype=object))
    if (places < 0).any():
        raise ValueError(
            f"{what} has levels that the fit did not see: {listing(labels[places < 0])}. "
            f"It knows {listing(levels)}."
        )
    return np.append(places, -1)[codes]


def dummies(column: pd.Series, what: str, levels: Sequence[str]) -> Array:
    """Shape (rows, levels - 1). A gap gives NaN throughout its row."""
    codes = level_codes(column, what, levels)
    values = (codes[:, None] == np.arange(1, len(levels))).astype(np.float64)
    values[codes < 0] = np.nan
    return values

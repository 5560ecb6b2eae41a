"""Noticing what a table brings from a spreadsheet: ID columns, a row of totals, and numbers read as text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...matrix import Matrix, Store
from ...runtime import warn
from ..axis import Axis, listing

_ID_NAME = re.compile(
    r"^(?:(?:.*[_. ])?(?:id|Id|ID)|.*[a-z]I[dD]|Unnamed: \d+|__index_level_\d+__)$", re.MULTILINE
)
_FEWEST_ROWS = 10
# A number as people type it: 1,200 or (3.5) or −2 or 15% or $ 4.
_TYPED_NUMBER = r"[\s(+−$€£-]*\d[\d\s.,']*[\s)%$€£-]*"
_PROBED_ROWS, _PROBED_COLUMNS, _NAMED = 200, 8, 20


def warn_of_identifiers(store: Store, features: Axis) -> None:
    """An ID counts up by one, or is named as one and holds distinct whole numbers."""
    rows = store.shape[0]
    if (
        rows < _FEWEST_ROWS
        or not store.in_memory
        or store.is_sparse
        or list(features.dims) != list(features.key_names(features.dims[0]))
    ):
        return
    names, matrix = features.coords[features.dims[0]].values, Matrix(store)
    first, last = matrix.select(rows=np.array([0, rows - 1])).to_dense()
    named = set(_ID_NAME.findall("\n".join(map(str, names))))
    is_named = np.array([name in named for name in names]) if named else np.zeros(len(names), dtype=bool)
    suspects = np.flatnonzero(is_named | (last == first + (rows - 1)))
    if not suspects.size:
        return
    values = matrix.select(columns=suspects).to_dense()
    with np.errstate(invalid="ignore"):
        counts_up = (np.diff(values, axis=0) == 1).all(axis=0)
        distinct = (np.diff(np.sort(values, axis=0), axis=0) > 0).all(axis=0) & (values % 1 == 0).all(axis=0)
    if (found := suspects[counts_up | (distinct & is_named[suspects])]).size:
        warn(
            f"{features.describe(found)} looks like an ID or a row number, but is used as a feature. Make it the "
            "index (set_index, set_coords), or choose the features with `variables`."
        )


def refuse_totals(store: Store, observations: Axis) -> None:
    """A last row that is the sum of the others in most columns would outweigh them all."""
    rows, columns = store.shape
    if rows < _FEWEST_ROWS or not store.in_memory or store.is_sparse:
        return
    matrix = Matrix(store).select(columns=np.arange(min(columns, _PROBED_COLUMNS)))
    if rows > _PROBED_ROWS:
        # The total of so many rows exceeds any of the first few, which spares reading the rest.
        sizes = np.abs(
            np.nan_to_num(matrix.select(rows=np.append(np.arange(_PROBED_ROWS), rows - 1)).to_dense())
        )
        if np.count_nonzero(sizes[-1] > sizes[:-1].max(axis=0)) < 2:
            return
    values = np.nan_to_num(matrix.to_dense(), posinf=0, neginf=0)
    with np.errstate(over="ignore", invalid="ignore"):
        adds_up = np.isclose(values[:-1].sum(axis=0), values[-1], rtol=1e-4, atol=0) & (values[-1] != 0)
    # A few small counts can add up by chance.
    adds_up &= np.count_nonzero(values, axis=0) >= _FEWEST_ROWS
    if adds_up.sum() > max(len(adds_up) / 2, 1):
        raise ValueError(
            f"The last observation, {observations.describe(np.array([rows - 1]))}, is the sum of the others, so it "
            "looks like a row of totals. Drop it, or move it elsewhere if it is a true observation."
        )


def warn_left_out(columns: Mapping[Any, Any]) -> None:
    """`columns` gives the values of each column that holds no numbers."""
    if not columns:
        return
    causes = [
        f" {name!r} seems to be numbers, but holds the text {cell!r}."
        for name, values in list(columns.items())[:_NAMED]
        if (cell := _stray_cell(values)) is not None
    ]
    warn(
        f"Left out because they hold text, categories or dates: {listing(columns, most=_NAMED)}.{''.join(causes)} "
        "Convert any that should be numbers (pandas.to_numeric), or choose the features with `variables`."
    )


def _stray_cell(values: Any) -> str | None:
    """In a column that mostly looks like numbers, the first cell that is not one."""
    if not isinstance(values, pd.Series | np.ndarray) or values.ndim != 1 or values.dtype.name == "category":
        return None
    column = pd.Series(values)
    if not column.iloc[:_PROBED_ROWS].dropna().astype(str).str.fullmatch(_TYPED_NUMBER).mean() > 0.5:
        return None
    stray = column[pd.to_numeric(column, errors="coerce").isna() & column.notna()]
    return str(stray.iloc[0]) if len(stray) else None

"""Noticing what a table brings from a spreadsheet: ID columns, a row of totals, and a file that was misread."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...matrix import Array, Matrix, Store
from ...matrix.opening import is_lazy
from ...runtime import warn
from ..axis import Axis, listing
from .values import column_array

_ID_NAME = re.compile(
    r"^(?:(?:.*[_. ])?(?:id|Id|ID)|.*[a-z]I[dD]|Unnamed: \d+|__index_level_\d+__)$", re.MULTILINE
)
_FEWEST_ROWS = 10
# A number as people type it: 1,200 or (3.5) or −2 or 15% or $ 4.
_TYPED_NUMBER = re.compile(r"[\s(+−$€£-]*[.,]?\d[\d\s.,']*(?:[eE][+-]?\d+)?[\s)%$€£-]*")
# 2024-01-31, 31.01.2024, 1/31/24 or 31 Jan 2024, with or without a time.
_WRITTEN_DATE = re.compile(
    r"\s*(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}|\d\d?[ -][A-Za-z]{3}[ -](?:\d\d){1,2})"
    r"(?:[ T]\d\d?:\d\d.*)?\s*"
)
_PROBED_ROWS, _PROBED_COLUMNS, NAMED_IN_WARNING = 200, 12, 20
# The rows at each end of a table that may hold totals, averages and notes.
_HEAD, _FOOT = 3, 6
_MOST_ROWS_SEARCHED = 20_000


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


def refuse_totals(store: Store, observations: Axis, columns: Array) -> None:
    """A row that is the sum of the others, in these columns, would outweigh them all."""
    rows = store.shape[0]
    if rows < _FEWEST_ROWS or len(columns) < 2 or not store.in_memory or store.is_sparse:
        return
    matrix = Matrix(store).select(columns=columns[:: -(-len(columns) // _PROBED_COLUMNS)])
    if rows > _MOST_ROWS_SEARCHED:
        # The total of so many rows dwarfs any other row, so a look at the two ends spares reading the rest.
        ends = np.r_[:_HEAD, rows - _FOOT : rows, _HEAD:_PROBED_ROWS]
        sizes = np.abs(np.nan_to_num(matrix.select(rows=ends).to_dense()))
        if np.count_nonzero(sizes[: _HEAD + _FOOT].max(axis=0) / 4 > sizes[_HEAD + _FOOT :].max(axis=0)) < 2:
            return
    with np.errstate(over="ignore", invalid="ignore"):
        row = _row_of_totals(np.where(np.isfinite(values := matrix.to_dense()), values, 0))
    if row is not None:
        raise ValueError(
            f"The {'last ' * (row == rows - 1)}observation, {observations.describe(np.array([row]))}, is the sum of "
            "the others, so it looks like a row of totals. Drop it, with any averages and notes beside it. If it "
            "is a true observation, pass xdecomp.as_dataarray(table)."
        )


def _row_of_totals(values: Array) -> int | None:
    """The body of the table may stop short of either end, and the totals may lie within it or beyond."""
    sizes, count = np.abs(values), len(values)
    for row in np.flatnonzero(np.bincount(sizes.argmax(axis=0)) > 1).tolist():
        # A few small counts can add up by chance.
        is_telling = np.count_nonzero(values, axis=0) >= _FEWEST_ROWS - 1
        others, total = np.delete(values, row, axis=0), values[row]
        sums = np.vstack([np.zeros(len(total)), np.cumsum(others, axis=0)])
        bodies = sums[count - _FOOT :, None] - sums[:_HEAD]
        # Subtotals count every row a second time.
        adds_up = np.isclose([bodies, bodies / 2], total, rtol=1e-3, atol=0) & is_telling & (total != 0)
        # Values of both signs, as in a balanced design, can add up to one of themselves.
        adds_up &= np.abs(others).max(axis=0) < sizes[row]
        if adds_up.sum(axis=-1).max() >= np.clip(np.count_nonzero(total) // 2 + 1, 2, 3):
            return row
    return None


def refuse_wrong_separator(table: pd.DataFrame) -> None:
    """Split at commas, a file of semicolons or tabs leaves those in the names and in the cells."""
    names = [*table.index.names, *table.columns[:_PROBED_COLUMNS]]
    has_header = any(re.search("[;\t|]", name) for name in names if isinstance(name, str))
    if not has_header and table.columns.dtype.kind != "i":
        return
    head = table.iloc[:_PROBED_ROWS, :_PROBED_COLUMNS]
    parts = [head.index.get_level_values(level) for level in range(head.index.nlevels)]
    parts += [head.iloc[:, place] for place, dtype in enumerate(head.dtypes) if dtype.kind in "OU"]
    # Between two decimal commas lie the end of one number and the start of the next.
    split, share = (r".*[;\t|]-?[\d.]+|\d+[;\t|].*", 0.5) if has_header else (r"\d+[;\t]-?\d+", 0.99)
    for part in (pd.Series(part).dropna() for part in parts if part.dtype.kind in "OU"):
        if (found := part.astype(str).str.fullmatch(split)).any() and found.mean() > share:
            raise _split_at_commas("cells such as", str(part[found].iloc[0]))
    # Without the rest, all that is left is the digits on one side of a comma.
    if (
        table.shape[1] == 1
        and table.dtypes.iloc[0].kind in "iu"
        and re.search("[;\t]", str(table.columns[0]))
    ):
        raise _split_at_commas("only the column", table.columns[0])


def _split_at_commas(what: str, text: str) -> ValueError:
    separator = max(";\t|", key=text.count)
    return ValueError(
        f"The table has {what} {text[:60]!r}, so its file seems to have been split at commas: check the "
        f"separator. Read it with sep={separator!r}, and with decimal=',' if it has decimal commas."
    )


def warn_left_out(columns: Mapping[Any, Any]) -> None:
    """`columns` gives the values of each column that holds no numbers."""
    if not columns:
        return
    causes = [
        f" {name!r} {cause}."
        for name, values in list(columns.items())[:NAMED_IN_WARNING]
        if np.ndim(values) == 1 and not is_lazy(values) and (cause := misread_numbers(pd.Series(values)))
    ]
    warn(
        f"Left out because they hold text, categories or dates: {listing(columns, most=NAMED_IN_WARNING)}."
        f"{''.join(causes)} Convert any that should be numbers (pandas.to_numeric), or choose the features with "
        "`variables`."
    )


def _probed_text(column: pd.Series) -> Counter[str]:
    """Cells from all along a column of text. Categories are what the user says they are, so they give none."""
    if isinstance(values := column_array(column), pd.Categorical) or column.dtype.kind not in "OUT":
        return Counter()
    present = values[~pd.isna(values)]
    return Counter(map(str, present[:: len(present) // _PROBED_ROWS + 1]))


def are_written_dates(column: pd.Series) -> bool:
    cells = _probed_text(column)
    return 2 * sum(count for cell, count in cells.items() if _WRITTEN_DATE.fullmatch(cell)) > cells.total()


def misread_numbers(column: pd.Series) -> str | None:
    """What is wrong with a column of text that is mostly numbers. Whole numbers alone may be meant as codes."""
    cells = _probed_text(column)
    typed = [cell for cell in cells if _TYPED_NUMBER.fullmatch(cell) and not _WRITTEN_DATE.fullmatch(cell)]
    # A mark for gaps, such as "n.d.", may fill most of the cells.
    is_varied = len(typed) > 10 * max(len(cells) - len(typed), 1)
    if not (is_varied or 2 * sum(cells[cell] for cell in typed) > cells.total()):
        return None
    text = pd.Series(column.dropna().astype(object).astype(str).unique())
    numbers = pd.to_numeric(text, errors="coerce")
    if (is_stray := numbers.isna()).any():
        return f"seems to be numbers, but holds the text {text[is_stray].iloc[0]!r}"
    if (is_decimal := numbers % 1 != 0).any():
        return f"holds numbers as text, such as {text[is_decimal].iloc[0]!r}"
    return None

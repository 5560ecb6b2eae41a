"""Noticing what a table brings from a spreadsheet: ID columns, totals, codes for gaps, and a file that was misread."""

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
# pandas calls a table's margins "All". In capitals that is a leukaemia.
_TOTAL_NAME = re.compile(r"All|(?i:\s*(?:grand |sub-?)?(?:totals?|totaal|totale|sum|summe|gesamt):?\s*)")
_GAP_CODES = np.array([-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999])
_PROBED_CELLS = 2**16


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


def warn_of_gap_codes(store: Store, features: Axis) -> None:
    """A code such as -999 lies far below a column's other values. Rows from all along the table are probed."""
    if not store.in_memory or store.is_sparse:
        return
    rows, columns = store.shape
    step = -(-rows // max(_PROBED_CELLS // columns, _FEWEST_ROWS))
    values = Matrix(store).select(rows=np.arange(0, rows, step)).to_dense()
    lowest = np.fmin.reduce(values)
    suspects = np.flatnonzero(lowest < _GAP_CODES.max() + 1)
    values, lowest = values[:, suspects], lowest[suspects]
    is_code = np.isclose(lowest[:, None], _GAP_CODES, rtol=1e-7).any(axis=1)
    is_apart = ~((values > lowest) & (values < lowest / 10)).any(axis=0)
    if (found := is_code & is_apart).any():
        code = f"{lowest[found][0]:g}"
        warn(
            f"{features.describe(suspects[found])} holds {code}, which looks like a code for a gap, but is fitted as "
            f"a number. Replace it with NaN (na_values={code} in read_csv), and pass `missing`."
        )


def check_totals(store: Store, observations: Axis, columns: Array) -> None:
    """A row of totals would outweigh all the others. Its sums in these columns prove it; its label only suggests it."""
    remedy = (
        "so it looks like a row of totals. Drop it, with any averages and notes beside it. If it is a true "
        "observation, pass xdecomp.as_dataarray(table)."
    )
    if (row := _summing_row(store, columns)) is not None:
        last, label = "last " * (row == store.shape[0] - 1), observations.describe(np.array([row]))
        raise ValueError(f"The {last}observation, {label}, is the sum of the others, {remedy}")
    if (name := _label_of_totals(observations)) is not None:
        warn(f"An observation is called {name!r}, {remedy}")


def _label_of_totals(observations: Axis) -> str | None:
    """It stands near an end of the table, and only once."""
    for labels in observations.keys(observations.dims[0])[:1]:
        for label in (*labels[:_HEAD], *labels[-_FOOT:]):
            if isinstance(label, str) and _TOTAL_NAME.fullmatch(label) and np.sum(labels == label) == 1:
                return str(label)
    return None


def _summing_row(store: Store, columns: Array) -> int | None:
    rows = store.shape[0]
    if len(columns) < 2 or not store.in_memory:
        return None
    matrix = Matrix(store).select(columns=columns[:: -(-len(columns) // _PROBED_COLUMNS)])
    if rows > _MOST_ROWS_SEARCHED:
        # The total of so many rows dwarfs any other row, so a look at the two ends spares reading the rest.
        ends = np.r_[:_HEAD, rows - _FOOT : rows, _HEAD:_PROBED_ROWS]
        sizes = np.abs(np.nan_to_num(matrix.select(rows=ends).to_dense()))
        if np.count_nonzero(sizes[: _HEAD + _FOOT].max(axis=0) / 4 > sizes[_HEAD + _FOOT :].max(axis=0)) < 2:
            return None
    with np.errstate(over="ignore", invalid="ignore"):
        return _row_of_totals(np.where(np.isfinite(values := matrix.to_dense()), values, 0))


def _row_of_totals(values: Array) -> int | None:
    """The body of a long table may stop short of either end, and the totals may lie within it or beyond."""
    sizes, count = np.abs(values), len(values)
    head, foot = (_HEAD, _FOOT) if count >= _FEWEST_ROWS else (1, 1)
    for row in np.flatnonzero(np.bincount(sizes.argmax(axis=0)) > 1).tolist():
        others, total = np.delete(values, row, axis=0), values[row]
        sums = np.cumsum([others, others != 0], axis=1)
        sums = np.concatenate([np.zeros((2, 1, len(total))), sums], axis=1)
        bodies, terms = sums[:, count - foot :, None] - sums[:, None, :head]
        # A few round numbers can add up by chance. Many seldom do, and nor do a few of three digits or more.
        has_digits = total != [float(f"{own:.2g}") for own in total]
        is_telling = (terms >= _FEWEST_ROWS - 2) | ((terms > 2) & has_digits)
        # Subtotals count every row a second time.
        adds_up = np.isclose([bodies, bodies / 2], total, rtol=1e-3, atol=0) & is_telling & (total != 0)
        # Values of both signs, as in a balanced design, can add up to one of themselves.
        adds_up &= np.abs(others).max(axis=0, initial=0) < sizes[row]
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

"""Noticing a table's ID column, which is numeric and so would be taken for a feature."""

from __future__ import annotations

import re

import numpy as np

from ..matrix import Matrix, Store
from ..runtime import warn
from .axis import Axis

_ID_NAME = re.compile(r"^(?:(?:.*[_. ])?(?:id|Id|ID)|.*[a-z]I[dD]|Unnamed: \d+)$", re.MULTILINE)
_FEWEST_ROWS = 10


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

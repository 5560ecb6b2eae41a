"""An offset, lined up with the responses. Fitting and predicting read it in the same way."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...matrix import Array
from ..axis import Axis, listing
from .targets import numeric_values


def offset_values(values: pd.DataFrame, observations: Axis, responses: Array | None, shared: bool) -> Array:
    """Shape (observations,), or (responses, observations).

    Columns that bear the responses' labels are matched by them. Others, such as a list of variables,
    are taken in order. With `shared`, one column may serve all the responses.
    """
    offset = np.ascontiguousarray(numeric_values(values, observations, "offset").T)
    wanted = 1 if responses is None else len(responses)
    if shared and len(offset) == 1:
        return np.repeat(offset, wanted, axis=0)
    if len(offset) != wanted:
        each = "" if responses is None else f", one for each of {listing(responses.tolist())}"
        raise ValueError(
            f"offset must have {wanted} value{'s' * (wanted > 1)} for each observation{each}, not {len(offset)}."
        )
    if responses is None:
        return offset[0]
    found = values.columns.get_indexer(responses) if values.columns.is_unique else np.full(wanted, -1)
    if (found >= 0).all():
        return offset[found]
    if (found >= 0).any() and not isinstance(values.columns, pd.RangeIndex):
        raise ValueError(f"offset lacks the responses {listing(responses[found < 0].tolist())}.")
    return offset

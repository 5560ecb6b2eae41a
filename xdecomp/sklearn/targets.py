"""scikit-learn's `y` as FSA's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from ..labels.reading.dataframes import as_pandas
from ..matrix import Array
from .base import by_position, checked_gaps


def checked_target(y: Any, dtype: Any = None, several: bool = False) -> Array:
    y = check_array(checked_gaps(y, "y"), ensure_2d=False, dtype=dtype, input_name="y")
    return y if several else column_or_1d(y, warn=True)


def in_own_order(y: Any, checked: Array) -> Any:
    """Ordered classes keep their order, which an array would lose."""
    dtype = getattr(as_pandas(y), "dtype", None)
    return pd.Categorical(checked, dtype=dtype) if isinstance(dtype, pd.CategoricalDtype) else checked


def survival_target(y: Any, event: Any) -> dict[str, Any]:
    """The times and the status, from a `y` that holds both unless `event` is given."""
    if event is not None:
        return {"y": checked_target(y), "event": by_position(event, "event")}
    table = pd.DataFrame(as_pandas(checked_gaps(y, "y")))
    is_status = [dtype.kind == "b" for dtype in table.dtypes]
    is_status = is_status if any(is_status) else table.isin([0, 1]).all().tolist()
    if sorted(is_status) != [False, True]:
        raise ValueError(
            "y must have two columns or fields: the times, and the status, which is 1 or True for an event and 0 or "
            "False for censoring. Or pass the times as y, and the status as `event`."
        )
    time, status = (table.iloc[:, is_status.index(wanted)].to_numpy() for wanted in (False, True))
    return {"y": time, "event": status}


def any_target(y: Any, family: str | None, most_classes: float = np.inf) -> dict[str, Any]:
    """The arguments for this family, or for the one that y suggests."""
    if family == "cox" or getattr(getattr(y, "dtype", None), "names", None):
        return {"family": family or "cox", **survival_target(y, None)}
    checked = checked_target(y, several=True)
    checked = checked[:, 0] if checked.shape[1:] == (1,) and family != "mgaussian" else checked
    if checked.dtype == object and checked.ndim == 1:
        check_classification_targets(checked)
    return {"family": family or _family_of(checked, most_classes), "y": in_own_order(y, checked)}


def _family_of(y: Array, most_classes: float) -> str:
    """Two values are two classes. Floats are measurements, as are integers with over `most_classes` values."""
    if y.ndim > 1:
        return "mgaussian"
    if (count := len(pd.unique(y))) == 2:
        return "binomial"
    return (
        "gaussian"
        if y.dtype.kind == "f" or (y.dtype.kind in "iu" and count > most_classes)
        else "multinomial"
    )

"""Estimators whose X may be a table with text and categories, which FSA codes for itself."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ..labels import Axis
from ..labels.reading.dataframes import as_pandas, is_numeric_column
from ..labels.reading.dummy_coding import SOURCE
from ..labels.reading.frame import labelled
from ..matrix import Array
from .base import Estimator, time_index


def column_axis(columns: Any) -> Axis:
    """As in scikit-learn, only text names a column. Other columns go by position."""
    names = list(columns) if all(isinstance(name, str) for name in columns) else range(len(columns))
    # Without values, pandas would build each column apart.
    return labelled(pd.DataFrame(np.empty((0, len(names))), columns=names)).frame.axis(["variable"])


class TableEstimator(Estimator):
    """X stays a DataFrame where an array would lose something. Its columns are then known by `_columns`."""

    _columns: pd.Index | None = None

    def _needs_table(self, X: Any) -> bool:
        has_labels = isinstance(X, pd.DataFrame) and not all(map(is_numeric_column, X.dtypes))
        return has_labels or getattr(self, "missing", None) == "indicator"

    def _features(self, X: Any, y: Any) -> Any:
        """X, ready for the function. Rows match by position."""
        self._columns = None
        if not self._needs_table(as_pandas(X)):
            data = self._training_data(X)[0]
        else:
            data = self._table(X, reset=True)
            names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(data.shape[1])])
            data.columns = self._columns = pd.Index(names)
        check_consistent_length(data.values, y)
        return data

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        X = as_pandas(X)
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(self._validated(self._plain(X), reset=reset, dtype=None)).infer_objects()
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)
        times = time_index(X) if reset else None
        return X.reset_index(drop=True) if times is None else X.set_axis(times)

    def _new_data(self, X: Any) -> Any:
        check_is_fitted(self)
        if self._columns is not None:
            return self._table(X, reset=False).set_axis(self._columns, axis=1)
        return super()._new_data(X)

    def _axis(self) -> Axis:
        """The columns of X, by name if it has names and otherwise by position."""
        return column_axis(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _by_column(self, values: xr.DataArray) -> Array:
        """The largest of a result's values among the features that came from each column of X; 0 for none."""
        if self._columns is None and len(values) == self.n_features_in_:
            return values.values.copy()
        sources = values[SOURCE if SOURCE in values.coords else "variable"].values
        largest = pd.Series(values.values).groupby(sources).max()
        columns = self._axis().labels() if self._columns is None else self._columns
        return largest.reindex(columns, fill_value=0).to_numpy(values.dtype)

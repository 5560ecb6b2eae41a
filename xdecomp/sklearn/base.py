"""What the estimators share: scikit-learn's checks of X, y and the weights."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import (
    BaseEstimator,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ..arguments import check_number
from ..labels import listing
from ..labels.fitting.clock import may_be_time
from ..labels.reading.dataframes import UNLABELLED, all_sparse, as_pandas
from ..labels.reading.frame import Labelled, frame_of_indexes
from ..labels.reading.values import plain_values, units_of
from ..matrix import Array
from ..matrix.blocks import densify

_SPARSE_FORMATS = ("csr", "csc")


class Estimator(BaseEstimator):
    """Subclasses are dataclasses, whose `__init__` only stores the parameters, as scikit-learn requires."""

    result_: xr.Dataset

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, getattr(self, "missing", "raise") != "raise"
        return tags

    def _validated(self, *arrays: Any, **checks: Any) -> Any:
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        return validate_data(self, *arrays, accept_sparse=_SPARSE_FORMATS, ensure_all_finite=finite, **checks)

    def _training_data(self, X: Any, y: Any = "no_validation", **checks: Any) -> tuple[Labelled, Any]:
        """X with its feature names as labels, and y. As everywhere in scikit-learn, rows match by position."""
        self._units = units_of(X, {})
        X, y = self._plain(X), checked_gaps(y, "y")
        checked = self._validated(X, y, ensure_min_samples=2, **checks)
        values, y = checked if isinstance(checked, tuple) else (checked, None)
        names = getattr(self, "feature_names_in_", None)
        rows = time_index(X)
        frame = frame_of_indexes(
            _positions(values.shape[0]) if rows is None else rows,
            _positions(values.shape[1]) if names is None else pd.Index(names),
        )
        return Labelled(values, frame), y

    def _columns_at(self, X: Any, places: Array) -> Any:
        """These columns as covariates, with the names and types that decide how they are coded."""
        if not places.size:
            return None
        if isinstance(X, pd.DataFrame):
            return X.iloc[:, places].set_axis(_positions(len(X)))
        values, names = densify(X[:, places]), getattr(self, "feature_names_in_", None)
        return values if names is None else pd.DataFrame(values, _positions(len(values)), names[places])

    def _covariates(self, y: Any, checked: Array) -> dict[str, Any]:
        """SupSVD's `y` and `variables`. Listing the features keeps one that is also a covariate."""
        # An array has lost the covariates' names, and would make numbers of numbered categories.
        is_named = isinstance(y := as_pandas(y), pd.Series | pd.DataFrame)
        names = getattr(self, "feature_names_in_", None)
        return {"y": y.set_axis(_positions(len(y))) if is_named else checked, "variables": names}

    def _new_data(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._validated(self._plain(X), reset=False)

    def _plain(self, X: Any) -> Any:
        """scikit-learn would drop a mask, units or a Polars table's names without a word."""
        if isinstance(table := as_pandas(X), pd.DataFrame):
            _refuse_categories(table)
        if table is not X:
            return table.reset_index(drop=True)
        return all_sparse(plain_values(X, getattr(self, "_units", None)))


def _positions(count: int) -> pd.Index:
    return pd.RangeIndex(count, name=UNLABELLED)


def time_index(X: Any) -> pd.Index | None:
    """The levels of a table's index that may order its rows in time. The folds need them, but nothing is matched."""
    if not isinstance(X, pd.DataFrame):
        return None
    frames = (frame_of_indexes(X.index.get_level_values(level)) for level in range(X.index.nlevels))
    others = [level for level, own in enumerate(frames) if not may_be_time(own.axis(list(own.sizes)))]
    return X.index.droplevel(others) if len(others) < X.index.nlevels else None


def _refuse_categories(table: pd.DataFrame) -> None:
    unordered = [isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered for dtype in table.dtypes]
    if any(unordered):
        raise TypeError(
            f"X has the categorical columns {listing(table.columns[unordered])}, but this estimator needs numbers "
            "there. Convert them if they are measurements, and otherwise encode them or leave them out."
        )


def checked_weights(weights: Any) -> Array | None:
    """One weight for all is the same as none, since only their proportions matter."""
    if weights is None:
        return None
    if (
        isinstance(weights := checked_gaps(weights, "sample_weight"), Real)
        or getattr(weights, "ndim", 1) == 0
    ):
        check_number("sample_weight", weights, "(0, inf)")
        return None
    return check_array(weights, ensure_2d=False, input_name="sample_weight")


def checked_gaps(values: Any, name: str) -> Any:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has {np.ma.count_masked(values):,} masked entries. Drop those observations."
        )
    return plain_values(values)


def by_position(values: Any, name: str = "groups") -> Any:
    """Without the labels by which the functions would match rows. None and flags pass through."""
    if isinstance(values, bool | None):
        return values
    if isinstance(values, str):
        raise TypeError(
            f"An estimator takes the values of {name}, one for each row, not the name {values!r}."
        )
    if isinstance(getattr(values := as_pandas(values), "dtype", None), pd.CategoricalDtype):
        return pd.Categorical(values)
    return np.asarray(checked_gaps(values, name))


def check_given(estimator: BaseEstimator, y: Any) -> None:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")

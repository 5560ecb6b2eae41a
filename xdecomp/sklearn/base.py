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
from ..labels.reading.dataframes import all_sparse, as_pandas
from ..labels.reading.frame import Frame, Labelled
from ..labels.reading.values import plain_values, units_of
from ..matrix import Array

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
        X, y = checked if isinstance(checked, tuple) else (checked, None)
        names = getattr(self, "feature_names_in_", None)
        coords = {} if names is None else {"variable": xr.Variable("variable", names)}
        return Labelled(X, Frame({"observation": X.shape[0], "variable": X.shape[1]}, coords)), y

    def _covariates(self, y: Any, checked: Array) -> dict[str, Any]:
        """SupSVD's `y` and `variables`. Listing the features keeps one that is also a covariate."""
        # An array has lost the covariates' names, and would make numbers of numbered categories.
        is_named = isinstance(y := as_pandas(y), pd.Series | pd.DataFrame)
        names = getattr(self, "feature_names_in_", None)
        return {"y": y.reset_index(drop=True) if is_named else checked, "variables": names}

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
    return values if isinstance(values, bool | None) else np.asarray(checked_gaps(values, name))


def check_given(estimator: BaseEstimator, y: Any) -> None:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")

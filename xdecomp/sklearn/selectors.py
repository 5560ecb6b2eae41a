"""Estimators that keep some of the features."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..api.cur.fit import cur
from ..api.stability import stability
from ..arguments import check_number
from ..labels.matching.feature_sets import feature_positions
from ..labels.reading.dataframes import as_pandas, is_numeric_column
from ..matrix import Array
from ..matrix.blocks import densify
from ..runtime import warn
from .base import Estimator, by_position, check_given, checked_weights
from .fsa import FSAEstimator
from .tables import TableEstimator, column_axis
from .targets import any_target

_MOST_CLASSES = 20


class _Selector(SelectorMixin, Estimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def transform(self, X: Any) -> Any:
        """The selected features."""
        return super().transform(self._plain(X))


class _TestingSelector(_Selector, TableEstimator):
    """Its selection may be empty. A later step would refuse no columns, so it then passes on one of zeros."""

    support_: Array

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def transform(self, X: Any) -> Any:
        """The selected features. A table with categories stays a table."""
        if not self.get_support().any():
            warn(
                f"{type(self).__name__} selected no feature, since chance could explain them all. It passes on one "
                "column of zeros, with which a later step fits the model with no feature."
            )
            values = self._new_data(X)
            is_single = self._columns is None and values.dtype == np.float32
            return np.zeros((values.shape[0], 1), np.float32 if is_single else float)
        if self._columns is None:
            return super().transform(X)
        table = self._new_data(X).loc[:, self.support_]
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table

    def inverse_transform(self, X: Any) -> Any:
        """X with columns of zeros in the places of the features that were not selected."""
        if self.get_support().any():
            return super().inverse_transform(X)
        return np.zeros((np.shape(X)[0], self.n_features_in_))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        names = super().get_feature_names_out(input_features)
        return names if len(names) else np.array(["no_feature"], object)


@dataclass(repr=False, eq=False)
class FSASelector(_TestingSelector, FSAEstimator):
    """Keep the k features that `xdecomp.fsa` selects, and those in `adjust`. The parameters are described there.

    Without `k`, `xdecomp.cv_fsa` chooses it, and it may be 0. Without `family`, that follows from y: two values are
    two classes; floats, and integers with over 20 values, are measurements; a structured array is survival, as in
    `FSASurvival`; and anything else is classes.

    Attributes
    ----------
    k_, support_, feature_importances_
        As in `FSARegressor`.
    """

    _: KW_ONLY
    family: str | None = None
    loss: str | None = None
    balance: bool = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        check_given(self, y)
        self._fit(X, any_target(y, self.family, _MOST_CLASSES), sample_weight, groups, time)
        return self


@dataclass(repr=False, eq=False)
class CURSelector(_Selector):
    """Keep the features that `xdecomp.cur` selects. The parameters are described there.

    With ``target=True``, y is what the picks should predict. With `correlation_type`, it is the external variable
    that adjusts the leverage. Otherwise it is ignored. Arguments that speak of features go by position, or by name
    if X has column names. `together` gives each feature's site. `adjust` names columns of X, which may hold
    text or dates. They are regressed out of the others, and are not selected.

    Attributes
    ----------
    leverage_ : ndarray of shape (n_features,)
    order_ : ndarray of shape (n_features,)
        1 for the first pick, and 0 for a feature that is not selected.
    """

    k: float | None = None
    _: KW_ONLY
    columns: float | None = None
    n_columns: int | None = None
    method: str = "greedy"
    center: bool = True
    standardize: bool = False
    adjust: Any = None
    target: Any = None
    together: Any = None
    cv: Any = None
    noise: Any = None
    include: Any = None
    exclude: Any = None
    cost: Any = None
    max_cost: float | None = None
    feature_groups: Any = None
    per_group: Any = None
    correlation_type: str | None = None
    correlation_method: str = "pearson"
    max_error: float | None = None
    missing: str = "raise"
    random_state: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.correlation_type is not None or self.target is True
        return tags

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        options = self.get_params(deep=False) | {"correlation_type": self.correlation_type or "partial"}
        if self.correlation_type is None and self.target is not True:
            data, _ = self._training_data(X)
        else:
            data, y = self._training_data(X, y, y_numeric=True, multi_output=self.correlation_type is None)
            options["correlation"] = None if self.correlation_type is None else y
            options["target"] = densify(y).astype(float) if self.target is True else self.target
        if self.adjust is not None:
            adjusted = feature_positions(data.frame.axis(["variable"]), "adjust", self.adjust)
            source = table if isinstance(table := as_pandas(X), pd.DataFrame) else data.values
            options["adjust"] = self._columns_at(source, adjusted)
            options["variables"] = getattr(self, "feature_names_in_", None)
            options["feature_weights"] = 1.0 - np.bincount(adjusted, minlength=self.n_features_in_)
        options |= {"groups": by_position(groups), "time": by_position(time, "time")}
        self.result_ = cur(data, rows=1, weights=checked_weights(sample_weight), **options)
        self.leverage_ = self.result_["column_leverage"].values
        self.order_ = self.result_["column_order"].values
        return self

    def _plain(self, X: Any) -> Any:
        """A covariate that is no number leaves zeros in its place, so that the features keep their positions."""
        if self.adjust is not None and isinstance(table := as_pandas(X), pd.DataFrame):
            X = table.copy(deep=False)
            for place in feature_positions(column_axis(table.columns), "adjust", self.adjust).tolist():
                if not is_numeric_column(table.dtypes.iloc[place]):
                    X.isetitem(place, np.zeros(len(table)))
        return super()._plain(X)

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.order_ > 0


@dataclass(repr=False, eq=False)
class StabilitySelector(_TestingSelector):
    """Keep the features that `xdecomp.stability` can defend, or that recur. The parameters are described there.

    For FSA with no `k` in `arguments`, the selection is the one at the false discovery rate `fdr`, and may be
    empty. Otherwise it holds the features that at least a share `threshold` of the subsamples select.

    `arguments` is a dict of the method's own. A column of X that they name as a covariate or a weight is not kept.
    FSA's family follows from y unless it is among them: two values are two classes, other floats are measurements,
    and anything else is classes.

    Attributes
    ----------
    frequency_, support_ : ndarray of shape (n_features,)
    """

    method: str = "fsa"
    arguments: dict[str, Any] | None = None
    _: KW_ONLY
    fdr: float = 0.1
    threshold: float = 0.5
    n_resamples: int = 100
    random_state: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.method in ("fsa", "supsvd")
        tags.input_tags.allow_nan = (self.arguments or {}).get("missing", "raise") != "raise"
        return tags

    def fit(self, X: Any, y: Any = None, groups: Any = None, time: Any = None) -> Self:
        arguments, threshold = dict(self.arguments or {}), check_number("threshold", self.threshold, "(0, 1]")
        self._columns = None
        if self.method == "fsa":
            check_given(self, y)
            arguments |= (
                {"y": by_position(y, "y")} if "event" in arguments else any_target(y, arguments.get("family"))
            )
            data = self._features(X, arguments["y"])
        elif self.method == "supsvd":
            data, checked = self._training_data(X, y, multi_output=True)
            arguments |= self._covariates(y, checked)
        else:
            data = self._features(X, None) if "adjust" in arguments else self._training_data(X)[0]
        fdr = self.fdr if self.method == "fsa" and "k" not in arguments else None
        shared: dict[str, Any] = {
            "n_resamples": self.n_resamples,
            "random_state": self.random_state,
            "fdr": fdr,
            **({} if time is None else {"time": by_position(time, "time")}),
        }
        self.result_ = stability(data, self.method, groups=by_position(groups), **shared, **arguments)
        self.frequency_ = self._by_column(self.result_["frequency"])
        self.support_ = self._by_column(self.result_["support"]) if fdr else self.frequency_ >= threshold
        return self

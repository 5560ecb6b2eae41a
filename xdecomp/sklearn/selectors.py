"""Estimators that keep some of the features."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import pandas as pd
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..api.cur.fit import cur
from ..api.stability import stability
from ..arguments import check_number
from ..matrix import Array
from .base import Estimator, by_position, checked_weights


class _Selector(SelectorMixin, Estimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def transform(self, X: Any) -> Any:
        """The selected features."""
        return super().transform(self._plain(X))


@dataclass(repr=False, eq=False)
class CURSelector(_Selector):
    """Keep the features that `xdecomp.cur` selects. The parameters are described there.

    Without `correlation_type` it ignores y. With it, y is the external variable that adjusts the leverage.
    Arguments that speak of features go by position, or by name if X has column names.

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
        tags.target_tags.required = self.correlation_type is not None
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        options = self.get_params(deep=False)
        if self.correlation_type is None:
            del options["correlation_type"]
            data, _ = self._training_data(X)
        else:
            data, options["correlation"] = self._training_data(X, y, y_numeric=True)
        weights, groups = checked_weights(sample_weight), by_position(groups)
        self.result_ = cur(data, rows=1, weights=weights, groups=groups, **options)
        self.leverage_ = self.result_["column_leverage"].values
        self.order_ = self.result_["column_order"].values
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.order_ > 0


@dataclass(repr=False, eq=False)
class StabilitySelector(_Selector):
    """Keep the features that `xdecomp.stability` can defend, or that recur. The parameters are described there.

    For FSA with no `k` in `arguments`, the selection is the one at the false discovery rate `fdr`, and may be
    empty. Otherwise it holds the features that at least a share `threshold` of the subsamples select.

    `arguments` is a dict of the method's own. FSA's family follows from y unless it is among them: two values
    are two classes, other floats are measurements, and anything else is classes.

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
        return tags

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        arguments, threshold = dict(self.arguments or {}), check_number("threshold", self.threshold, "(0, 1]")
        if self.method in ("fsa", "supsvd"):
            data, arguments["y"] = self._training_data(X, y, multi_output=True)
        else:
            data, _ = self._training_data(X)
        if self.method == "supsvd":
            arguments |= self._covariates(y, arguments["y"])
        if self.method == "fsa":
            arguments.setdefault("family", _family_of(arguments["y"]))
        fdr = self.fdr if self.method == "fsa" and "k" not in arguments else None
        shared: dict[str, Any] = {
            "n_resamples": self.n_resamples,
            "random_state": self.random_state,
            "fdr": fdr,
        }
        self.result_ = stability(data, self.method, groups=by_position(groups), **shared, **arguments)
        self.frequency_ = self.result_["frequency"].values
        self.support_ = self.result_["support"].values if fdr else self.frequency_ >= threshold
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_


def _family_of(y: Array) -> str:
    if y.ndim > 1:
        return "mgaussian"
    n_values = len(pd.unique(y))
    return "binomial" if n_values == 2 else "gaussian" if y.dtype.kind == "f" else "multinomial"

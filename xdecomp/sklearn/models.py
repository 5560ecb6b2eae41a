"""Regression, classification and survival by FSA."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from ..arguments import check_choice
from ..labels.reading.values import plain_values, units_of
from ..matrix import Array
from .base import by_position, check_given, checked_weights
from .fsa import FSAEstimator
from .targets import checked_target, in_own_order, survival_target


@dataclass(repr=False, eq=False)
class FSARegressor(RegressorMixin, FSAEstimator):
    """A model of k features for measurements or counts, by `xdecomp.fsa`. The parameters are described there.

    Without `k`, `xdecomp.cv_fsa` chooses it. It may be 0, which is the model with no feature. Several columns in y
    share one set of features. `adjust` names columns of X, which are always kept.

    Attributes
    ----------
    k_ : int
    support_, feature_importances_ : ndarray of shape (n_features,)
        Whether each column of X is in the model, and the standard deviation of its part of the linear predictor.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Only where each column has one coefficient: not with categories, indicators of gaps, or curves.
    intercept_, n_iter_
    """

    _: KW_ONLY
    family: str = "gaussian"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.family == "gaussian"
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        family = check_choice("family", self.family, ("gaussian", "poisson", "negbin"))
        check_given(self, y)
        self._target_units = units_of(y, {})
        y = checked_target(y, float, several=family == "gaussian")
        self._fit(X, {"y": y, "family": "mgaussian" if y.ndim == 2 else family}, sample_weight, groups, time)
        return self

    def predict(self, X: Any) -> Array:
        return self._predict(X, "response")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with a y that has units converted to those of the fit."""
        return super().score(X, plain_values(y, getattr(self, "_target_units", None)), sample_weight)


@dataclass(repr=False, eq=False)
class FSAClassifier(ClassifierMixin, FSAEstimator):
    """A model of k features for classes, by `xdecomp.fsa`. The parameters are described there.

    Without `k`, `xdecomp.cv_fsa` chooses it. It may be 0, which is the model with no feature. Only the logistic
    loss has `predict_proba`. ``family="ordinal"`` is for classes in the order of their numbers, or of an
    ordered categorical. `adjust` names columns of X, which are always kept.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    classes_, k_, support_, feature_importances_, intercept_, n_iter_
        As in `FSARegressor`.
    """

    _: KW_ONLY
    family: str | None = None
    loss: str | None = None
    balance: bool = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._is_logistic()
        return tags

    def _is_logistic(self) -> bool:
        return self.loss in (None, "logistic")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        check_given(self, y)
        given, y = y, checked_target(y)
        check_classification_targets(y)
        # A class whose every member has weight 0 is not fitted.
        weights = checked_weights(sample_weight)
        counted = y[weights != 0] if weights is not None and weights.shape == y.shape else y
        is_binary = len(np.unique(counted)) <= 2
        if not (is_binary or self._is_logistic()):
            raise ValueError(
                f"Only binary classification is supported. loss={self.loss!r} has no multinomial form."
            )
        family = "binomial" if is_binary else "multinomial"
        if self.family is not None:
            family = check_choice("family", self.family, ("binomial", "multinomial", "ordinal"))
        # Binary classes are always sorted, since the sign of the decision function speaks of the second.
        self._fit(
            X,
            {"y": y if is_binary or family != "ordinal" else in_own_order(given, y), "family": family},
            weights,
            groups,
            time,
        )
        labels = self.result_["classes" if "classes" in self.result_.coords else "response"].values.astype(
            y.dtype
        )
        self.classes_, self._order = np.unique(labels, return_index=True)
        self.intercept_ = np.atleast_1d(self.intercept_)
        if hasattr(self, "coef_"):
            self.coef_ = np.atleast_2d(self.coef_)
        return self

    def decision_function(self, X: Any) -> Array:
        """For two classes the log of the second one's odds. Otherwise a score for each, of which the largest wins."""
        check_is_fitted(self)
        if self.family is None:
            return self._predict(X, "link")
        with np.errstate(divide="ignore"):
            scores = np.log(self.predict_proba(X)) if self._is_logistic() else self._predict(X, "link")
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else scores

    def predict(self, X: Any) -> Array:
        """With ``missing="drop"``, a row that has a gap gets NaN."""
        classes = self._predict(X, "class")
        return classes if pd.isna(classes).any() else classes.astype(self.classes_.dtype)

    @available_if(_is_logistic)
    def predict_proba(self, X: Any) -> Array:
        shares = self._predict(X, "response")
        return shares[:, self._order] if shares.ndim == 2 else np.column_stack([1 - shares, shares])


@dataclass(repr=False, eq=False)
class FSASurvival(FSAEstimator):
    """A Cox model of k features, by `xdecomp.fsa`. The parameters are described there.

    y holds the times and the status, in either order: as the structured array that scikit-survival uses, or as two
    columns. Or it holds the times, and the status is `event`. Without `k`, `xdecomp.cv_fsa` chooses it.

    Attributes
    ----------
    coef_, k_, support_, feature_importances_, n_iter_
        As in `FSARegressor`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        event: Any = None,
        strata: Any = None,
        start: Any = None,
    ) -> Self:
        self._fit(X, {"family": "cox", **self._target(y, event, strata, start)}, sample_weight, groups, time)
        return self

    def _target(self, y: Any, event: Any, strata: Any, start: Any) -> dict[str, Any]:
        check_given(self, y)
        others = {"strata": by_position(strata, "strata"), "start": by_position(start, "start")}
        return survival_target(y, event) | others

    def predict(self, X: Any) -> Array:
        """The log of the relative risk. A higher one means an earlier event."""
        return self._predict(X, "link")

    def predict_survival(self, X: Any, times: Any = None, strata: Any = None) -> Array:
        """The probability of surviving past each of `times`, of shape (n_samples, n_times)."""
        return self._predict(X, "survival", times=times, strata=by_position(strata, "strata"))

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        event: Any = None,
        strata: Any = None,
        start: Any = None,
    ) -> float:
        """Harrell's concordance."""
        target = self._target(y, event, strata, start)
        return float(self._ask("score", X, **target, weights=checked_weights(sample_weight))["C"])

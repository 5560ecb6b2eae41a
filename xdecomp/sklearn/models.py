"""Regression and classification by FSA."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
)
from sklearn.utils import Tags
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from ..api.fsa.fit import fsa
from ..arguments import check_choice
from ..labels.matching.feature_sets import feature_positions
from ..labels.reading.frame import Labelled
from ..matrix import Array
from ..matrix.blocks import densify
from .base import Estimator, by_position, checked_weights

_DEFAULT_SIZE = 5


@dataclass(repr=False, eq=False)
class _FSA(Estimator):
    k: int | None = None
    _: KW_ONLY
    s: float | None = None
    cv: Any = None
    niter: int = 500
    mu: float = 300
    eta: float | None = None
    mom: float = 0.9
    minibatch: int = 0
    schedule: str = "inverse"
    standardize: bool = True
    intercept: bool = True
    adjust: Any = None
    include: Any = None
    exclude: Any = None
    feature_groups: Any = None
    sign: Any = None
    exchange: bool = True
    random_state: int = 0

    def _fit(self, data: Labelled, y: Array, family: str, weights: Array | None, groups: Any) -> None:
        if np.asarray(self.k).ndim:
            raise TypeError(
                f"k must be one size, not {self.k!r}. Search over sizes with GridSearchCV or cv_fsa."
            )
        (rows, columns), features = data.values.shape, data.frame.axis(["variable"])
        covariates, excluded = (
            feature_positions(features, name, getattr(self, name)) for name in ("adjust", "exclude")
        )
        unused = np.isin(np.arange(columns), np.append(covariates, excluded))
        options = self.get_params(deep=False) | {"family": family, "exclude": unused, "adjust": None}
        if covariates.size:
            # Unnamed, since a named covariate leaves the features, and `coef_` needs a place for each.
            options["adjust"] = densify(data.values[:, covariates])
        if self.k is None:
            options["k"] = min(_DEFAULT_SIZE, columns - int(unused.sum()), max(rows - 2, 1))
        self.result_ = fsa(data, y, **options, weights=weights, groups=by_position(groups))
        self.coef_ = self.result_["coef"].transpose(..., "variable").values.copy()
        self.intercept_ = self.result_["intercept"].values[()]
        self.support_ = self.result_["support"].values > 0
        if covariates.size:
            self.coef_[..., covariates], self.support_[covariates] = (
                self.result_["adjust_coef"].values.T,
                True,
            )
        self.n_iter_ = int(self.result_["n_iter"])

    def _link(self, X: Any) -> Array:
        selected = self._new_data(X)[:, self.support_]
        return safe_sparse_dot(selected, self.coef_[..., self.support_].T) + self.intercept_


@dataclass(repr=False, eq=False)
class FSARegressor(RegressorMixin, _FSA):
    """A linear or Poisson model of exactly k features, by `xdecomp.fsa`. The parameters are described there.

    `k=None` means 5, or fewer if the data is smaller. Several columns in y share one set of features.
    `adjust` names columns of X, whose coefficients join `coef_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    support_ : boolean ndarray of shape (n_features,)
    intercept_, n_iter_
    """

    _: KW_ONLY
    family: str = "gaussian"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.family == "gaussian"
        tags.target_tags.positive_only = self.family == "poisson"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        family = check_choice("family", self.family, ("gaussian", "poisson"))
        data, y = self._training_data(X, y, y_numeric=True, multi_output=family == "gaussian")
        self._fit(data, y, "mgaussian" if y.ndim == 2 else family, checked_weights(sample_weight), groups)
        return self

    def predict(self, X: Any) -> Array:
        link = self._link(X)
        return np.exp(link) if self.family == "poisson" else link


@dataclass(repr=False, eq=False)
class FSAClassifier(ClassifierMixin, _FSA):
    """A binomial or multinomial model of exactly k features, by `xdecomp.fsa`. The parameters are described there.

    `k=None` means 5, or fewer if the data is smaller. Only the logistic loss has `predict_proba`.
    `adjust` names columns of X, whose coefficients join `coef_`.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    support_ : boolean ndarray of shape (n_features,)
    classes_, intercept_, n_iter_
    """

    _: KW_ONLY
    loss: str | None = None
    balance: bool = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._is_logistic()
        return tags

    def _is_logistic(self) -> bool:
        return self.loss in (None, "logistic")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        data, y = self._training_data(X, y)
        check_classification_targets(y)
        # A class whose every member has weight 0 is not fitted.
        weights = checked_weights(sample_weight)
        counted = y[weights != 0] if weights is not None and weights.shape == y.shape else y
        is_binary = len(np.unique(counted)) <= 2
        if not (is_binary or self._is_logistic()):
            raise ValueError(
                f"Only binary classification is supported. loss={self.loss!r} has no multinomial form."
            )
        self._fit(data, y, "binomial" if is_binary else "multinomial", weights, groups)
        self.classes_ = self.result_["classes" if is_binary else "response"].values.astype(y.dtype)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def decision_function(self, X: Any) -> Array:
        link = self._link(X)
        return link[:, 0] if link.shape[1] == 1 else link

    def predict(self, X: Any) -> Array:
        link = self.decision_function(X)
        return self.classes_[link.argmax(axis=1) if link.ndim == 2 else (link > 0).astype(np.intp)]

    @available_if(_is_logistic)
    def predict_proba(self, X: Any) -> Array:
        link = self.decision_function(X)
        return softmax(link, axis=1) if link.ndim == 2 else expit(np.column_stack([-link, link]))

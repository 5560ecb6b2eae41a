"""Estimators that turn the features into scores."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from ..api.gpower.fit import gpower
from ..api.supsvd.fit import supsvd
from ..labels.matching.feature_sets import feature_positions
from ..matrix import Array
from ..matrix.blocks import densify
from .base import Estimator, by_position, checked_weights
from .tables import TableEstimator


class _Components(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    components_: Array

    def _keep(self, result: xr.Dataset, components: str) -> Self:
        self.result_ = result
        self.components_, self.mean_ = result[components].values, result["center"].values
        self.explained_variance_ratio_ = result["explained_variance_ratio"].values
        self.n_iter_, self._n_features_out = max(int(result["n_iter"].max()), 1), len(self.components_)
        return self

    def transform(self, X: Any) -> Array:
        """The scores, from X alone."""
        X = self._new_data(X)
        return self.result_.decomp.transform(X).values

    def inverse_transform(self, X: Any) -> Array:
        """The approximation that these scores give, in the data's units."""
        check_is_fitted(self)
        return self.result_.decomp.inverse_transform(check_array(X, ensure_min_features=0)).values


@dataclass(repr=False, eq=False)
class GPowerPCA(_Components, TableEstimator):
    """Sparse PCA by `xdecomp.gpower`. The parameters are described there.

    With none of `rho`, `n_nonzero` and `sparsity`, held-out rows choose the count. `adjust` names columns of X,
    which may hold text or dates. They are regressed out of the others, and have no weights.

    Attributes
    ----------
    components_ : ndarray of shape (k, n_features)
        The sparse weights.
    explained_variance_ratio_, mean_, n_iter_
    """

    k: int = 2
    rho: Any = None
    _: KW_ONLY
    n_nonzero: Any = None
    sparsity: float | None = None
    reg: str = "l1"
    block: bool = False
    mu: Any = 1
    sign: int | None = None
    exclude: Any = None
    adjust: Any = None
    cv: Any = None
    center: bool = True
    standardize: bool = False
    max_iter: int = 1000
    tol: float = 1e-4
    missing: str = "raise"
    random_state: int = 0

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        options = self.get_params(deep=False) | {"weights": checked_weights(sample_weight)}
        options |= {"groups": by_position(groups), "time": by_position(time, "time")}
        if self.adjust is None:
            self._columns, self._is_feature = None, None
            return self._keep(gpower(self._training_data(X, ensure_min_features=2)[0], **options), "weights")
        data = self._features(X, None)
        adjusted, excluded = (
            feature_positions(self._axis(), name, options[name]) for name in ("adjust", "exclude")
        )
        self._is_feature = kept = ~np.isin(np.arange(self.n_features_in_), adjusted)
        data, options["adjust"] = self._apart(data if self._columns is not None else data.values)
        options["exclude"] = np.isin(np.flatnonzero(kept), excluded)
        self._keep(gpower(data, **options), "weights")
        own = self.components_, self.mean_
        self.components_, self.mean_ = np.zeros((len(own[0]), len(kept))), np.full(len(kept), np.nan)
        self.components_[:, kept], self.mean_[kept] = own
        return self

    def _needs_table(self, X: Any) -> bool:
        return isinstance(X, pd.DataFrame)

    def _apart(self, values: Any) -> tuple[Any, Any]:
        """The features and the covariates."""
        if (kept := self._is_feature) is None:
            return values, None
        if isinstance(values, pd.DataFrame):
            return values.loc[:, kept], values.loc[:, ~kept]
        return values[:, kept], densify(values[:, ~kept])

    def transform(self, X: Any) -> Array:
        """The scores."""
        X = self._new_data(X)
        features, covariates = self._apart(X)
        return self.result_.decomp.transform(features, adjust=covariates).values

    def inverse_transform(self, X: Any, adjust: Any = None) -> Array:
        """The features that these scores give, in the data's units. An adjusted fit needs the rows' covariates."""
        check_is_fitted(self)
        is_named = isinstance(adjust, pd.Series | pd.DataFrame)
        adjust = adjust.reset_index(drop=True) if is_named else adjust
        return self.result_.decomp.inverse_transform(check_array(X), adjust=adjust).values


@dataclass(repr=False, eq=False)
class SupSVD(_Components):
    """Supervised SVD by `xdecomp.supsvd`, with y as the covariates. The parameters are described there.

    `transform` and `fit_transform` never use y, so that a pipeline's target cannot leak into its features.
    Text and pandas categories are dummy-coded. Class labels given as plain numbers are one numeric covariate.

    Attributes
    ----------
    components_ : ndarray of shape (k, n_features)
        The loadings.
    coef_ : ndarray of shape (n_covariates, k)
    noise_variance_, explained_variance_ratio_, mean_, n_iter_
    """

    k: int | str = 1
    _: KW_ONLY
    n_nonzero: Any = None
    ridge: float | None = None
    cv: Any = None
    standardize: bool = False
    max_iter: int = 10_000
    tol: float = 1e-8
    random_state: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        data, covariates = self._training_data(X, y, multi_output=True, ensure_min_features=2)
        options = self.get_params(deep=False) | {
            "weights": checked_weights(sample_weight),
            "groups": by_position(groups),
            "time": by_position(time, "time"),
        }
        self._keep(supsvd(data, **self._covariates(y, covariates), **options), "loadings")
        self.coef_, self.noise_variance_ = self.result_["coef"].values, float(self.result_["noise_variance"])
        return self

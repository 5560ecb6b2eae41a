"""scikit-learn estimators: thin wrappers whose parameters are the functions' own.

Each keeps the function's whole result as `result_`, for ``.decomp.summary()`` and ``.decomp.plot()``.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .api.cur import cur
from .api.fsa import fsa
from .api.gpower import gpower
from .api.stability import stability
from .api.supsvd import supsvd
from .arguments import check_choice, check_number
from .labels.dataframes import all_sparse, as_pandas
from .labels.feature_sets import feature_positions
from .labels.frame import Frame, Labelled
from .labels.values import plain_values, units_of
from .matrix import Array
from .matrix.blocks import densify

__all__ = ["CURSelector", "FSAClassifier", "FSARegressor", "GPowerPCA", "StabilitySelector", "SupSVD"]

_SPARSE_FORMATS = ("csr", "csc")
_DEFAULT_SIZE = 5


class _Estimator(BaseEstimator):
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
        X, y = self._plain(X), _checked_gaps(y, "y")
        checked = self._validated(X, y, ensure_min_samples=2, **checks)
        X, y = checked if isinstance(checked, tuple) else (checked, None)
        names = getattr(self, "feature_names_in_", None)
        coords = {} if names is None else {"variable": xr.Variable("variable", names)}
        return Labelled(X, Frame({"observation": X.shape[0], "variable": X.shape[1]}, coords)), y

    def _new_data(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._validated(self._plain(X), reset=False)

    def _plain(self, X: Any) -> Any:
        """scikit-learn would drop a mask, units or a Polars table's names without a word."""
        if (table := as_pandas(X)) is not X:
            return table.reset_index(drop=True)
        return all_sparse(plain_values(X, getattr(self, "_units", None)))


@dataclass(repr=False, eq=False)
class CURSelector(SelectorMixin, _Estimator):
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
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        options = self.get_params(deep=False)
        if self.correlation_type is None:
            del options["correlation_type"]
            data, _ = self._training_data(X)
        else:
            data, options["correlation"] = self._training_data(X, y, y_numeric=True)
        if isinstance(self.cv, list):
            # Splits are made among the rows that have weight.
            kept = (
                np.ones(data.values.shape[0], bool)
                if sample_weight is None
                else np.asarray(sample_weight) > 0
            )
            places = np.cumsum(kept) - 1
            options["cv"] = check_cv([[places[part][kept[part]] for part in split] for split in self.cv])
        by_row = {"weights": sample_weight, "groups": groups}
        options |= {name: np.asarray(values) for name, values in by_row.items() if values is not None}
        self.result_ = cur(data, rows=1, **options)
        self.leverage_ = self.result_["column_leverage"].values
        self.order_ = self.result_["column_order"].values
        return self

    def transform(self, X: Any) -> Any:
        """The selected features."""
        return super().transform(self._plain(X))

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.order_ > 0


@dataclass(repr=False, eq=False)
class StabilitySelector(SelectorMixin, _Estimator):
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
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        arguments, threshold = dict(self.arguments or {}), check_number("threshold", self.threshold, "(0, 1]")
        if self.method in ("fsa", "supsvd"):
            data, arguments["y"] = self._training_data(X, y, multi_output=True)
        else:
            data, _ = self._training_data(X)
        if self.method == "fsa":
            arguments.setdefault("family", _family_of(arguments["y"]))
        fdr = self.fdr if self.method == "fsa" and "k" not in arguments else None
        shared: dict[str, Any] = {"n_resamples": self.n_resamples, "random_state": self.random_state, "fdr": fdr}
        groups = None if groups is None else np.asarray(groups)
        self.result_ = stability(data, self.method, groups=groups, **shared, **arguments)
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


class _Components(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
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
class GPowerPCA(_Components):
    """Sparse PCA by `xdecomp.gpower`. The parameters are described there.

    With none of `rho`, `n_nonzero` and `sparsity`, half of the weights are zero.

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
    center: bool = True
    standardize: bool = False
    max_iter: int = 1000
    tol: float = 1e-4
    missing: str = "raise"
    random_state: int = 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        options = self.get_params() | {"weights": _checked_weights(sample_weight)}
        if self.rho is None and self.n_nonzero is None and self.sparsity is None:
            options["sparsity"] = 0.5
        return self._keep(gpower(self._training_data(X, ensure_min_features=2)[0], **options), "weights")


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
    cv: Any = None
    standardize: bool = False
    max_iter: int = 10_000
    tol: float = 1e-8
    random_state: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        data, covariates = self._training_data(X, y, multi_output=True, ensure_min_features=2)
        if isinstance(y := as_pandas(y), pd.Series | pd.DataFrame):
            # An array has lost their names, and would make numbers of numbered categories.
            covariates = y.reset_index(drop=True)
        # Listing the features keeps one that shares its name with a covariate.
        variables = getattr(self, "feature_names_in_", None)
        options = self.get_params(deep=False) | {
            "weights": _checked_weights(sample_weight),
            "groups": _by_position(groups),
        }
        self._keep(supsvd(data, covariates, variables=variables, **options), "loadings")
        self.coef_, self.noise_variance_ = self.result_["coef"].values, float(self.result_["noise_variance"])
        return self


def _checked_weights(weights: Any) -> Array | None:
    """One weight for all is the same as none, since only their proportions matter."""
    if weights is None:
        return None
    if (
        isinstance(weights := _checked_gaps(weights, "sample_weight"), Real)
        or getattr(weights, "ndim", 1) == 0
    ):
        check_number("sample_weight", weights, "(0, inf)")
        return None
    return check_array(weights, ensure_2d=False, input_name="sample_weight")


def _checked_gaps(values: Any, name: str) -> Any:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has {np.ma.count_masked(values):,} masked entries. Drop those observations."
        )
    return plain_values(values)


def _by_position(groups: Any) -> Array | None:
    return None if groups is None else np.asarray(_checked_gaps(groups, "groups"))


@dataclass(repr=False, eq=False)
class _FSA(_Estimator):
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
            options["adjust"] = pd.DataFrame(
                densify(data.values[:, covariates]), columns=features.labels(covariates)
            )
        if self.k is None:
            options["k"] = min(_DEFAULT_SIZE, columns - int(unused.sum()), max(rows - 2, 1))
        self.result_ = fsa(data, y, **options, weights=weights, groups=_by_position(groups))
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
        self._fit(data, y, "mgaussian" if y.ndim == 2 else family, _checked_weights(sample_weight), groups)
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
        weights = _checked_weights(sample_weight)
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

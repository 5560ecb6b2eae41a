"""What the estimators of FSA share: their parameters, the fit, and what is read from its result."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ..api.cv_fsa import cv_fsa
from ..api.fsa.fit import fsa
from ..labels import Fitted, aligned
from ..labels.matching.covariates import Coding
from ..labels.matching.feature_sets import feature_positions
from ..labels.reading.levels import dummy_names
from ..matrix import Array
from ..results.fsa.models import Models
from .base import by_position, checked_weights
from .tables import TableEstimator


@dataclass(repr=False, eq=False)
class FSAEstimator(TableEstimator):
    k: int | None = None
    _: KW_ONLY
    s: float | None = None
    cv: Any = None
    holdout: float | None = None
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
    additive: Any = False
    interactions: int = 0
    exchange: bool = True
    missing: str = "raise"
    random_state: int = 0

    # SelectFromModel keeps every coefficient that is not 0 only for this value, and otherwise those above the mean.
    penalty = "l1"

    def _fit(self, X: Any, target: dict[str, Any], weights: Any, groups: Any, time: Any) -> None:
        """`target` holds `y`, `family` and that family's own arguments."""
        if np.asarray(self.k).ndim:
            raise TypeError(f"k must be one size, not {self.k!r}. Leave it out to have it chosen.")
        data = self._features(X, target["y"])
        options = self.get_params(deep=False) | target
        options |= {
            "weights": checked_weights(weights),
            "groups": by_position(groups),
            "time": by_position(time, "time"),
        }
        self._covariates_at, excluded = (
            feature_positions(self._axis(), name, options[name]) for name in ("adjust", "exclude")
        )
        unused = np.isin(np.arange(self.n_features_in_), np.append(self._covariates_at, excluded))
        if self._columns is None:
            options |= {"exclude": unused, "adjust": self._columns_at(data.values, self._covariates_at)}
            if options["adjust"] is not None:
                # A covariate would otherwise leave the features, and `coef_` needs a place for each.
                options["variables"] = getattr(self, "feature_names_in_", None)
            if _is_empty_selection(data.values):
                # Even the model with no feature needs one that varies.
                data = replace(data, values=np.arange(data.values.shape[0], dtype=float)[:, None])
                options["k"] = 0
        else:
            options |= self._by_name(options, self._columns, unused)
            options["adjust"] = self._columns_at(data, self._covariates_at)
            data = data.loc[:, ~unused]
        self.result_ = (cv_fsa if options["k"] is None else fsa)(data, **options)
        self._read(Models(self.result_, None))

    def _by_name(self, options: dict[str, Any], names: pd.Index, unused: Array) -> dict[str, Any]:
        """The arguments that speak of columns, for a table whose coding moves them from their positions."""
        axis, named = self._axis(), {"exclude": None}
        for name in ("include", "additive"):
            if not isinstance(spec := options[name], bool | None):
                named[name] = names[feature_positions(axis, name, spec)].tolist()
        for name in ("sign", "feature_groups"):
            if np.ndim(spec := options[name]):
                named[name] = aligned(spec, axis, name).iloc[:, 0].set_axis(names)[~unused].to_dict()
        return named

    def _read(self, models: Models) -> None:
        fit, places = models.fit, self._covariates_at
        self.k_, self.n_iter_ = int(fit["k"]), int(fit["n_iter"])
        importances = np.zeros(fit.sizes["variable"])
        importances[models.used] = models.importance
        self.support_ = self._by_column(fit["support"] > 0)
        self.feature_importances_ = self._by_column(fit["support"].copy(data=importances))
        self.support_[places] = True
        if places.size:
            self.feature_importances_[places] = _covariate_importances(fit)
        self.intercept_ = fit["intercept"].values[()]
        self.__dict__.pop("coef_", None)
        if (
            self._columns is None
            and "curve_value" not in fit
            and fit.sizes.get("covariate", 0) == places.size
        ):
            self.coef_ = fit["coef"].transpose(..., "variable").fillna(0).values
            if places.size:
                self.coef_[..., places] = fit["adjust_coef"].values.T

    def _ask(self, verb: str, X: Any, *arguments: Any, **options: Any) -> Any:
        """One of the result's verbs, on new rows."""
        values = self._new_data(X)
        verb = getattr(self.result_.decomp, verb)
        return verb(values, *arguments, adjust=self._columns_at(values, self._covariates_at), **options)

    def _predict(self, X: Any, type: str, **options: Any) -> Array:
        return self._ask("predict", X, type=type, **options).values


def _is_empty_selection(values: Any) -> bool:
    """Whether this is the column of zeros that our selectors pass on when they keep nothing."""
    return values.shape[1] == 1 and not (values.count_nonzero() if sp.issparse(values) else values.any())


def _covariate_importances(fit: xr.Dataset) -> list[float]:
    """One for each column of X, from its first dummy if it has several."""
    levels = Coding.from_json(Fitted(fit).result.attrs["covariate_coding"]).levels
    firsts = [name if own is None else dummy_names(name, own)[0] for name, own in levels.items()]
    return fit.decomp.selected(axis="covariates")["importance"][firsts].tolist()

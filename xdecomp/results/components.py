"""What the results of `gpower` and `supsvd` share: components over the features, and scores from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..labels import Fitted, NewData, in_fitted_form, listing
from ..labels.reading.frame import frame_of, labelled
from ..labels.table import array_table
from ..matrix import Array
from ..matrix.device import to_host
from ..matrix.opening import is_lazy, reshaped
from ..runtime import running
from .rmse import linear_rmse
from .summary import describe_scaling

_NAMED_FEATURES = 3


def read(fit: xr.Dataset) -> Fitted:
    """A result with its component dimension, which selecting one component will have dropped."""
    if "component" in fit.dims or "component" not in fit.coords:
        return Fitted(fit)
    names = {"weights", "loadings", "scores", "coef", "explained_variance_ratio", "n_nonzero"}
    names |= {
        "score_variance",
        "supervised_ratio",
        "supervised_covariance",
        "score_covariance",
        "score_weights",
    }
    lifted = {name: fit[name].expand_dims("component") for name in names if name in fit.data_vars}
    return Fitted(fit.drop_vars([*lifted, "component"]).assign(lifted))


def by_component(fitted: Fitted, name: str) -> Array:
    """A variable as (components, flat features), with NaN where a feature was missing."""
    return fitted.features.flatten(fitted.single(name, "component"))


def _check_uncut(fitted: Fitted) -> None:
    """Features may have been cut from a result only if they had no weight."""
    fit = fitted.result
    values = np.nan_to_num(by_component(fitted, "weights" if "weights" in fit.data_vars else "loadings"))
    if "n_nonzero" in fit.data_vars:
        is_whole = np.array_equal(np.count_nonzero(values, axis=1), fitted.single("n_nonzero", "component"))
    else:
        is_whole = np.allclose(np.sum(values**2, axis=1), 1, rtol=0, atol=1e-6)
        is_whole &= "weights" in fit.data_vars or fitted.has_all_features
    if not is_whole:
        raise ValueError(
            "This result has lost some of the features that its scores need. Use the whole result, or fit "
            "again on the features that you want."
        )


def project(
    fitted: Fitted, data: Any, weights: Array, whole: bool = False, adjust: Any = None
) -> tuple[NewData, Any]:
    """New data, adjusted, centred and scaled as in the fit, times weights of shape (m, flat features)."""
    _check_uncut(fitted)
    new = NewData(fitted, data, fitted.used_by(weights.T), whole, adjust)
    return new, new.project(*fitted.onto_data(weights[:, new.needed].T, new.needed))


def score(
    fitted: Fitted,
    data: Any,
    weights: Array,
    offsets: Callable[[NewData], Array] | None = None,
    adjust: Any = None,
) -> pd.Series:
    """The error of these scores times the loadings."""
    _check_uncut(fitted)
    with running("score"):
        return linear_rmse(fitted, data, weights, by_component(fitted, "loadings"), offsets, adjust)


def as_scores(new: NewData, scores: Any) -> xr.DataArray:
    return new.wrap(scores, {"component": new.fitted.result["component"].values}, "scores")


def inverse_transform(fit: xr.Dataset, scores: Any, *, adjust: Any = None) -> xr.DataArray:
    """Scores times loadings, over the fitted features and in the data's units. Lazy for dask input.

    `scores` is a DataArray with a `component` dimension, or a DataFrame with a column for each component. Both
    are matched by the components' numbers. A plain array has the components along its last axis. If the fit
    was adjusted, the covariates' effects are added back: from the coordinates of `scores`, or from `adjust`.
    """
    fitted = read(fit)
    numbers, dims = fitted.result["component"].values, fitted.observations.dims
    if isinstance(scores, pd.DataFrame):
        rows = scores.index.name or (dims[0] if len(dims) == 1 else "observation")
        scores = xr.DataArray(scores, dims=(rows, "component"))
    elif not isinstance(scores, xr.DataArray):
        if not is_lazy(scores):
            scores = np.atleast_1d(np.ma.filled(np.ma.asarray(to_host(scores), float), np.nan))
        count = scores.ndim - 1
        names = (
            dims if count == len(dims) else ["observation", *(f"observation_{j}" for j in range(1, count))]
        )
        scores = xr.DataArray(scores, dims=(*names[:count], "component"))
    if "component" in scores.coords and "component" not in scores.dims:
        scores = scores.expand_dims("component")
    found = scores["component"].values if "component" in scores.coords else None
    if scores.sizes.get("component") != len(numbers) or (found is not None and set(found) != set(numbers)):
        has = (
            f"dimensions {dict(scores.sizes)}"
            if found is None
            else f"the components {listing(found.tolist())}"
        )
        raise ValueError(
            f"scores must have a 'component' dimension with {listing(numbers.tolist())}, but it has {has}. "
            "To use some of the components, select them in the result too, with .sel(component=...)."
        )
    scores = (scores if found is None else scores.sel(component=numbers)).transpose(..., "component")
    observations = frame_of(scores).axis(list(scores.dims[:-1]))
    flat = reshaped(to_host(scores.data), (observations.size, len(numbers)))
    with running("inverse_transform"):
        covariates = None
        if fitted.adjustment is not None or adjust is not None:
            table = array_table(labelled(scores), observations.dims, ["component"], None, strict=True)
            covariates = fitted.covariates_in(table, adjust)
        return in_fitted_form(fitted, observations, flat, by_component(fitted, "loadings"), covariates)


def ranked(fitted: Fitted, name: str, order: Array, columns: dict[str, Array]) -> pd.DataFrame:
    """A table of the features in `order`, with these columns and then each component's entry."""
    values, numbers = by_component(fitted, name), fitted.result["component"].values
    columns = columns | {f"{name[:-1]}_{number}": row for number, row in zip(numbers, values, strict=True)}
    return pd.DataFrame(
        {title: column[order] for title, column in columns.items()}, fitted.features.labels(order)
    )


def describe_data(fitted: Fitted, centered: bool) -> str:
    fit = fitted.result
    scores = fit["scores"]
    n = (
        int(scores.count()) * fitted.observations.size // scores.size
        if scores.size
        else fitted.observations.size
    )
    p = np.count_nonzero(~np.isnan(fitted.center))
    return f"{n:,} observations × {p:,} features, {describe_scaling(centered, bool(fit['standardize']))}"


def describe_convergence(fit: xr.Dataset) -> str:
    steps = int(fit["n_iter"].max())
    return (
        f"{'yes, in' if fit['converged'].all() else 'no, stopped after'} {steps:,} step{'s' * (steps != 1)}"
    )


def leading_features(fitted: Fitted, values: Array) -> list[str]:
    """For each row, the labels of its few largest entries."""
    sizes = np.abs(np.nan_to_num(values))
    orders = [np.argsort(-row, kind="stable")[: min(_NAMED_FEATURES, np.count_nonzero(row))] for row in sizes]
    return [listing(fitted.features.labels(order)) for order in orders]

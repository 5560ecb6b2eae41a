"""The verbs of a `supsvd` result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.supsvd.likelihood import posterior_weights
from ...arguments import check_axis
from ...labels import Fitted, NewData, in_fitted_form, in_own_form, listing, observation_values
from ...labels.axis import Axis
from ...labels.matching.covariates import Coding
from ...labels.matching.fields import as_field
from ...labels.recording.grid import grid_of
from ...matrix import Array
from ...runtime import running
from .. import components
from ..components import by_component, inverse_transform, project, read
from ..summary import Summary

__all__ = ["inverse_transform", "predict", "reconstruct", "score", "selected", "summary", "transform"]


def selected(fit: xr.Dataset, axis: str = "columns") -> pd.DataFrame:
    """Every feature that varies, by label, with its loadings. Those with the most signal come first.

    `signal_variance` is a feature's variance under the model, less the noise. `supervised_ratio` is the
    share of it that the covariates explain, with each score's part scaled to its own `supervised_ratio`.
    """
    check_axis(axis)
    fitted = read(fit)
    loadings, (covariance, random) = np.nan_to_num(by_component(fitted, "loadings")), _covariances(fitted)
    signal, fitted_part = (
        np.einsum("aj,aj->j", (covariance + random) @ loadings, loadings),
        covariance.diagonal(),
    )
    held_out = fitted.result["supervised_ratio"].values * (fitted_part + random.diagonal())
    scaled = loadings * np.sqrt(held_out / np.where(fitted_part > 0, fitted_part, np.inf))[:, None]
    supervised = np.clip(np.einsum("aj,aj->j", covariance @ scaled, scaled), 0, signal)
    used = np.flatnonzero(loadings.any(axis=0))
    columns = {"signal_variance": signal, "supervised_ratio": supervised / np.where(signal > 0, signal, 1)}
    return components.ranked(fitted, "loadings", used[np.argsort(-signal[used], kind="stable")], columns)


def summary(fit: xr.Dataset) -> Summary:
    """The model's size and fit, and each component's variance, supervised share and leading features."""
    fitted = read(fit)
    fit, loadings = fitted.result, by_component(fitted, "loadings")
    grid = grid_of(fit, "covariate")
    facts = {
        "data": components.describe_data(fitted, True),
        "covariates": listing(fit["covariate"].values.tolist()) if grid is None else grid.describe(),
        "k": f"{int(fit['k'])}{', by the BIC' if 'bic' in fit.data_vars else ''}",
        **({"ridge on B": f"{float(fit['ridge']):.3g}"} if fit.get("ridge", 0) else {}),
        "explained variance": f"{float(fit['explained_variance_ratio'].sum()):.1%}",
        "noise variance": f"{float(fit['noise_variance']):.4g}",
        "log-likelihood": f"{float(fit['log_likelihood']):,.2f}",
        "converged": components.describe_convergence(fit),
    }
    if not len(loadings):
        return Summary("Supervised SVD", facts, notes=["No component stands out from the noise."])
    table = pd.DataFrame(
        {
            **({"n_nonzero": fit["n_nonzero"].values} if "n_nonzero" in fit.data_vars else {}),
            "explained variance": fit["explained_variance_ratio"].values,
            "supervised ratio": fit["supervised_ratio"].values,
            "leading features": components.leading_features(fitted, loadings),
        },
        fit.get_index("component"),
    )
    return Summary("Supervised SVD", facts, table)


def _covariances(fitted: Fitted) -> tuple[Array, Array]:
    """Of the scores' supervised part Y B, and of their random part F, which is diagonal for dense loadings."""
    variances = fitted.single("score_variance", "component").values
    own = fitted.result.sel(other_component=fitted.result["component"].values)
    supervised, random = (
        own[name].transpose("component", "other_component").values if name in own else np.diag(variances)
        for name in ("supervised_covariance", "score_covariance")
    )
    return supervised, random


def _coding(fitted: Fitted) -> Coding:
    coding = Coding.from_json(fitted.result.attrs["covariate_coding"])
    if fitted.result["covariate"].values.tolist() != coding.names:
        raise ValueError("This result has lost or reordered some of its covariates. Use the whole result.")
    return coding


def _cells(fitted: Fitted, y: Any, data: Any = None) -> Any:
    """Where the covariates were a field, the same cells of this one."""
    if (grid := grid_of(fitted.result, "covariate")) is None:
        return y
    if (
        isinstance(y, xr.Dataset)
        and (sources := _coding(fitted).sources)
        and set(sources) <= set(y.data_vars)
    ):
        y = y[list(sources)]
    return grid.flat(as_field(y, data), "y")


def _expected_scores(fitted: Fitted, covariates: Array, observations: Axis) -> Array:
    """Y B. Where a covariate is missing it is NaN if the fit dropped such observations."""
    fit, gaps = fitted.result, np.isnan(covariates)
    # As in the data, an observation that is missing throughout comes back as NaN.
    if fitted.missing != "drop" and (partly := gaps & ~gaps.all(axis=1, keepdims=True)).any():
        _coding(fitted).refuse_gaps(np.where(partly, np.nan, 0), observations)
    return (covariates - fit["covariate_center"].values) @ fit["coef"].transpose(
        "covariate", "component"
    ).values


def _weights(fitted: Fitted, knows_y: bool) -> Array:
    """W (k, features) of ``E[U] = Y B + (X − Y B Vᵀ) Wᵀ``. Without Y, its effect is one more random part of U."""
    fit = fitted.result
    if not knows_y and "score_weights" in fit.data_vars:
        return np.nan_to_num(by_component(fitted, "score_weights"))
    if "score_covariance" in fit.data_vars and fit.sizes["component"] < fit.sizes["other_component"]:
        raise ValueError(
            "Sparse loadings are not orthogonal, so with y each score depends on all the components. Use the "
            "whole result, and select components from its scores."
        )
    loadings, (supervised, random) = np.nan_to_num(by_component(fitted, "loadings")), _covariances(fitted)
    return posterior_weights(
        loadings, random if knows_y else supervised + random, float(fit["noise_variance"])
    )


def _scores(fitted: Fitted, data: Any, y: Any, whole: bool) -> tuple[NewData, Any]:
    new, scores = project(fitted, data, weights := _weights(fitted, y is not None), whole)
    return new, scores if y is None else scores + _supervised_part(new, data, y, weights)


def _supervised_part(new: NewData, data: Any, y: Any, weights: Array) -> Array:
    """What the covariates add to ``X Wᵀ``."""
    coding, loadings = _coding(new.fitted), np.nan_to_num(by_component(new.fitted, "loadings"))
    y = _cells(new.fitted, y, data)
    if isinstance(y, xr.Dataset):
        covariates = coding.covariates_in(y, new.observations)
    else:
        values = observation_values(
            replace(new.table, source=data) if isinstance(data, xr.Dataset) else new.table, y, "y"
        )
        covariates = coding.encode(coding.pick(values), new.observations)
    expected = _expected_scores(new.fitted, covariates, new.observations)
    return expected - expected @ (loadings @ weights.T)


def transform(fit: xr.Dataset, data: Any, y: Any = None) -> xr.DataArray:
    """The expected scores given `data`, and given its covariates `y` where they are known. Lazy for dask input.

    `y` takes the forms that `supsvd` does; names are looked up in `data`. With the fitted data and
    covariates, this gives the result's own `scores`.
    """
    with running("transform"):
        return components.as_scores(*_scores(read(fit), data, y, whole=False))


def reconstruct(fit: xr.Dataset, data: Any, y: Any = None) -> Any:
    """The low-rank signal, from `transform`'s scores, in the form, order and units of `data`. Lazy for dask input."""
    fitted = read(fit)
    with running("reconstruct"):
        return in_own_form(*_scores(fitted, data, y, whole=True), by_component(fitted, "loadings"))


def score(fit: xr.Dataset, data: Any, y: Any = None) -> pd.Series:
    """`rmse`, the root mean square error of `reconstruct` on these observations, and `null_rmse`, that of `center`.

    They are in the data's units, unless it was standardised. Gaps are left out.
    """
    fitted = read(fit)
    weights = _weights(fitted, y is not None)
    offsets = None if y is None else partial(_supervised_part, data=data, y=y, weights=weights)
    return components.score(fitted, data, weights, offsets)


def predict(fit: xr.Dataset, y: Any) -> xr.DataArray:
    """The expected data, in its own units, for observations with the covariates `y`.

    `y` is a Dataset, DataArray, DataFrame, Series or dict that holds the covariates by name, or a plain
    array with one column for each, in the fitted order.
    """
    fitted = read(fit)
    with running("predict"):
        observations, covariates = _coding(fitted).standalone(_cells(fitted, y), fitted.observations.dims)
        scores = _expected_scores(fitted, covariates, observations)
        return in_fitted_form(fitted, observations, scores, by_component(fitted, "loadings"))

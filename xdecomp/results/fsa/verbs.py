"""The verbs of an `fsa` or `cv_fsa` result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...arguments import check_choice
from ...labels import Fitted, NewData, listing
from ...runtime import running
from ..summary import Summary
from .calibration import calibration
from .estimates import estimates
from .models import Models
from .prediction import predict
from .scoring import score

__all__ = ["calibration", "estimates", "predict", "score", "selected", "summary", "transform"]

_NAMED_IN_SUMMARY = 8
_AXES = ("columns", "covariates")


def selected(fit: xr.Dataset, k: Any = None, axis: str = "columns") -> pd.DataFrame:
    """The selected features by label, best first, with their coefficients.

    `importance` is the standard deviation of a feature's part of the linear predictor: for a plain feature, the size
    of its coefficient per standard deviation. The levels of a category, and the members of any group, share one.
    ``axis="covariates"`` lists those of `adjust` in place of the features. `k` is a fitted size or, after
    cross-validation, ``"min"`` (the default) or ``"1se"``. For a whole path the table lists the largest model
    in the order of `smallest_k`, the smallest model that holds each feature, and `importance` is from that one.
    After cross-validation, `frequency` is the share of the folds that selected the feature.
    """
    k, axis = (None, k) if isinstance(k, str) and k in _AXES else (k, check_choice("axis", axis, _AXES))
    models = Models(fit, k)
    names = [f"coef_{label}" for label in fit["response"].values] if "response" in models.dims else ["coef"]
    if axis == "covariates":
        return _covariates(models, names)
    columns = dict(zip(names, models.coef[:, models.sizes.argmax()].T, strict=True)) | {
        "importance": models.importance
    }
    for name, title in (("feature_group", "group"), ("frequency", "frequency")):
        if name in models.fit.variables:
            values = models.fitted.by_feature(name)[..., models.used]
            columns[title] = values[models.sizes.argmax()] if values.ndim > 1 else values
    if "k" in models.dims:
        columns["smallest_k"] = models.smallest
    return pd.DataFrame(columns, models.fitted.features.labels(models.used))


def _covariates(models: Models, names: list[str]) -> pd.DataFrame:
    if "covariate" not in models.fit.dims:
        return pd.DataFrame(columns=[*names, "importance"], index=pd.Index([], name="covariate"), dtype=float)
    fit = models.fit.isel(k=models.sizes.argmax(), missing_dims="ignore")
    coef = fit["adjust_coef"].transpose("covariate", ...).values.reshape(fit.sizes["covariate"], -1)
    table = pd.DataFrame(coef, fit.indexes["covariate"], names)
    return table.assign(importance=fit.get("adjust_importance", np.nan))


def transform(fit: xr.Dataset, data: Any, k: Any = None) -> xr.DataArray:
    """The features of `data` that `selected` lists, in their own units. Lazy for dask input."""
    models = Models(fit, k)
    with running("transform"):
        return NewData(models.fitted, data, models.used).selection()


def summary(fit: xr.Dataset) -> Summary:
    """The model, how much of the deviance each size explains, and the best features."""
    fitted, family, is_cv = Fitted(fit), fit["family"].item(), "k_min" in fit.variables
    path = fit if "k" in fit.dims else fit.expand_dims("k")
    best = selected(fit if not is_cv or int(fit["k_min"]) in path["k"].values else fit.drop_vars("k_min"))
    predictions = path["fitted"].isel(k=0, response=0, missing_dims="ignore")
    facts = {
        "data": f"{int(predictions.count()):,} observations × {np.count_nonzero(~np.isnan(fitted.center)):,} features"
    }
    if "classes" in fit.variables:
        facts["classes"] = "{1!r} against {0!r}".format(*fit["classes"].values.tolist())
    if "response" in fit.dims:
        facts["classes" if family == "multinomial" else "responses"] = listing(
            fit["response"].values.tolist()
        )
    if "covariate" in fit.dims:
        facts["adjusted for"] = listing(fit["covariate"].values.tolist())
    ridge = fit["s_min" if "s" in fit.dims else "s"]
    if not ridge.ndim:
        facts["ridge s"] = f"{float(ridge):.4g}"
    facts["null deviance"] = f"{(null := fit['null_deviance'].values.flat[0]):.6g}"
    if is_cv:
        facts["validation"] = f"{fit['measure'].item()} over {int(fit['nfolds'])} folds"
        if "cv_null" in fit.variables:
            facts["validation"] += f"; with no feature it is {fit['cv_null'].values.flat[0]:.4g}"
        facts["best k"] = (
            f"{int(fit['k_min'])}; the smallest within one standard error is {int(fit['k_1se'])}"
        )
    explained = 1 - np.atleast_1d(fit["deviance"].values) / (null or np.nan)
    if "k" in fit.dims:
        facts["selected"] = listing(best.index, most=_NAMED_IN_SUMMARY) or "nothing"
        table = pd.DataFrame({"deviance": fit["deviance"].values, "explained": explained}, fit.indexes["k"])
        table = table.assign(
            **{name: fit[name].values for name in ("s",) * ridge.ndim + ("cv_mean", "cv_sd") * is_cv}
        )
    else:
        facts["k"] = str(int(fit["k"]))
        facts["deviance"], table = f"{float(fit['deviance']):.6g}, which explains {explained[0]:.1%}", best
    notes, sizes = [], path["k"].values
    if is_cv and not int(fit["k_1se"]):
        notes.append("No size predicts held-out rows clearly better than the model with no feature.")
    if (separated := sizes[np.atleast_1d(fit["separated"].values)]).size:
        notes.append(
            f"At k = {listing(separated, most=20)} the features separate the outcomes, so no optimum exists. "
            "A weak ridge keeps those coefficients finite; set s to choose it yourself."
        )
    if (stalled := sizes[~np.atleast_1d(fit["converged"].values)]).size:
        notes.append(f"The exact solve did not converge at k = {listing(stalled, most=20)}.")
    loss = f", {fit['loss'].item()} loss" if family == "binomial" else ""
    return Summary(f"{'Cross-validated ' * is_cv}FSA ({family}{loss})", facts, table, notes)

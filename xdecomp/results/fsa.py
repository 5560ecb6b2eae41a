"""The verbs of an `fsa` or `cv_fsa` result."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..algorithms.fsa.families import CLASSIFIERS, inverse_link
from ..algorithms.fsa.ranking import coarse
from ..arguments import check_axis, check_choice, plain
from ..labels import Fitted, NewData, listing, observation_values, offset_values
from ..matrix import Array
from ..runtime import running
from .summary import Summary

__all__ = ["predict", "selected", "summary", "transform"]

_CHOSEN = {"min": "k_min", "1se": "k_1se"}
_NAMED_IN_SUMMARY = 8


def _at(fit: xr.Dataset, k: Any) -> xr.Dataset:
    """The models of these sizes. None means the best one after cross-validation, and otherwise all."""
    k, sizes = plain(k), np.atleast_1d(fit["k"].values).tolist()
    if k is None and ("k_min" not in fit.variables or "k" not in fit.dims):
        return fit
    if k is None or isinstance(k, str):
        name = _CHOSEN[check_choice("k", k or "min", list(_CHOSEN))]
        if name not in fit.variables:
            raise ValueError(
                f"k={k!r} needs a result of cv_fsa. Pass one of the fitted sizes: {listing(sizes, most=20)}."
            )
        k = int(fit[name])
    if lacking := [size for size in np.atleast_1d(k).tolist() if size not in sizes]:
        raise ValueError(
            f"k={lacking[0]!r} was not fitted. The sizes in this result are {listing(sizes, most=20)}."
        )
    return fit.sel(k=k if np.ndim(k) == 0 else list(k)) if "k" in fit.dims else fit


class _Models:
    """The features that any of a result's models uses, best first, with `coef` (features, k, responses)."""

    def __init__(self, fit: xr.Dataset, k: Any) -> None:
        self.fit = fit = _at(fit, k)
        self.fitted, self.sizes = Fitted(fit), np.atleast_1d(fit["k"].values)
        self.dims: list[str] = [dim for dim in ("k", "response") if dim in fit.variables["coef"].dims]
        features = self.fitted.features
        support = features.flatten(self.fitted.single("support", "k")).reshape(len(self.sizes), -1) > 0
        used = np.flatnonzero(support.any(axis=0))
        coef = features.flatten(self.fitted.single("coef", *self.dims).transpose(*self.dims, ...))[..., used]
        coef = coef.reshape(len(self.sizes), -1, len(used)).transpose(2, 0, 1)
        # Each feature is judged in the smallest model that holds it.
        model = np.where(support[:, used].T, self.sizes, np.inf).argmin(axis=1)
        self.is_whole = np.array_equal(support.sum(axis=1), self.sizes)
        importance = np.linalg.norm(coef[np.arange(len(used)), model], axis=1) / self.fitted.multiplier[used]
        order = np.lexsort((-coarse(importance), self.sizes[model]))
        self.used, self.coef = used[order], coef[order]
        self.importance, self.smallest = importance[order], self.sizes[model][order]


def selected(fit: xr.Dataset, k: Any = None, axis: str = "columns") -> pd.DataFrame:
    """The selected features by label, best first, with their coefficients.

    `importance` is the size of the coefficient per standard deviation. `k` is a fitted size or, after
    cross-validation, ``"min"`` (the default) or ``"1se"``. For a whole path the table lists the largest model
    in the order of `smallest_k`, the smallest model that holds each feature, and `importance` is from that one.
    """
    check_axis(axis)
    models = _Models(fit, None if isinstance(k, str) and k == axis else k)
    names = [f"coef_{label}" for label in fit["response"].values] if "response" in models.dims else ["coef"]
    columns = dict(zip(names, models.coef[:, models.sizes.argmax()].T, strict=True)) | {
        "importance": models.importance
    }
    if "k" in models.dims:
        columns["smallest_k"] = models.smallest
    return pd.DataFrame(columns, models.fitted.features.labels(models.used))


def transform(fit: xr.Dataset, data: Any, k: Any = None) -> xr.DataArray:
    """The features of `data` that `selected` lists, in their own units. Lazy for dask input."""
    models = _Models(fit, k)
    with running("transform"):
        return NewData(models.fitted, data, models.used).selection()


def predict(
    fit: xr.Dataset, data: Any, k: Any = None, type: str = "link", offset: Any = None
) -> xr.DataArray:
    """Predict for new observations, over ``(observations[, k][, response])``. Lazy for dask input.

    Parameters
    ----------
    data : Dataset, DataArray or array
        It needs only the selected features, in any order.
    k : int, sequence of int, "min" or "1se", optional
        The default is every fitted size or, after cross-validation, the best one.
    type : {"link", "response", "class"}
        The linear predictor; the mean, probability or relative risk; or the class label. For a binomial loss
        other than the logistic, the response ranks observations but is no calibrated probability.
    offset : name, labelled object or array, optional
        Needed if the fit had one. An offset that was given by name is looked up in `data`.
    """
    family = str(fit["family"].values.flat[0])
    if isinstance(type, str) and type in ("coefficients", "nonzero"):
        raise ValueError(f"type={type!r} is not a prediction here. Use fit.coef, or fit.decomp.selected().")
    if check_choice("type", type, ("link", "response", "class")) == "class" and family not in CLASSIFIERS:
        raise ValueError(
            f"type='class' is for binomial and multinomial fits, not {family!r}. Use type='response'."
        )
    models = _Models(fit, k)
    if not models.is_whole or (
        family == "multinomial" and type != "link" and fit.sizes.get("response") != fit.attrs["n_classes"]
    ):
        raise ValueError(
            "This result has lost some of its selected features or classes. Use the whole result."
        )
    coords = {dim: models.fit[dim].values for dim in models.dims}
    with running("predict"):
        new = NewData(models.fitted, data, models.used)
        intercept = models.fitted.single("intercept", *models.dims).transpose(*models.dims).values
        link = new.project(models.coef.reshape(len(models.used), -1), intercept.ravel())
        link = link.reshape(-1, *models.coef.shape[1:]) + _offset(fit, new, offset, family)
        if type == "class":
            values = _classes(link, fit["classes" if family == "binomial" else "response"].values)
            coords.pop("response", None)
        else:
            values = link if type == "link" else inverse_link(family, link, 2)
        return new.wrap(values.reshape(-1, *map(len, coords.values())), coords, type)


def _offset(fit: xr.Dataset, new: NewData, offset: Any, family: str) -> Any:
    if offset is None and "offset" not in fit.attrs:
        return 0.0
    if offset is None and not (offset := fit.attrs["offset"]):
        raise ValueError(
            "The fit had an offset, so predictions need one too. Pass `offset`; 0 leaves it out."
        )
    if isinstance(offset, Real):
        return offset
    responses = fit["response"].values if "response" in fit.dims else None
    values = offset_values(
        observation_values(new.table, offset, "offset"), new.observations, responses, family == "mgaussian"
    )
    return np.atleast_2d(values).T[:, None]


def _classes(link: Any, labels: Array) -> Any:
    """The likeliest class along the last axis. An observation with no prediction gets NaN."""
    if hasattr(link, "map_blocks"):
        return link.rechunk({2: -1}).map_blocks(
            _classes, labels, drop_axis=2, meta=np.empty((0, 0), labels.dtype)
        )
    classes = labels[link.argmax(axis=2) if link.shape[2] > 1 else (link[..., 0] > 0).astype(np.intp)]
    if (unknown := np.isnan(link).any(axis=2)).any():
        classes = classes.astype(float if labels.dtype.kind in "iuf" else object)
        classes[unknown] = np.nan
    return classes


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
    facts["ridge s"] = f"{float(fit['s_min' if is_cv else 's']):.4g}"
    facts["null deviance"] = f"{(null := fit['null_deviance'].values.flat[0]):.6g}"
    if is_cv:
        facts["validation"] = f"{fit['measure'].item()} over {int(fit['nfolds'])} folds"
        facts["best k"] = (
            f"{int(fit['k_min'])}; the smallest within one standard error is {int(fit['k_1se'])}"
        )
    explained = 1 - np.atleast_1d(fit["deviance"].values) / (null or np.nan)
    if "k" in fit.dims:
        facts["selected"] = listing(best.index, most=_NAMED_IN_SUMMARY)
        table = pd.DataFrame({"deviance": fit["deviance"].values, "explained": explained}, fit.indexes["k"])
        table = table.assign(**{name: fit[name].values for name in ("cv_mean", "cv_sd") * is_cv})
    else:
        facts["k"] = str(int(fit["k"]))
        facts["deviance"], table = f"{float(fit['deviance']):.6g}, which explains {explained[0]:.1%}", best
    notes, sizes = [], path["k"].values
    if (separated := sizes[np.atleast_1d(fit["separated"].values)]).size:
        notes.append(
            f"At k = {listing(separated, most=20)} the features separate the outcomes, so no optimum exists. "
            "A weak ridge keeps those coefficients finite; set s to choose it yourself."
        )
    if (stalled := sizes[~np.atleast_1d(fit["converged"].values)]).size:
        notes.append(f"The exact solve did not converge at k = {listing(stalled, most=20)}.")
    loss = f", {fit['loss'].item()} loss" if family == "binomial" else ""
    return Summary(f"{'Cross-validated ' * is_cv}FSA ({family}{loss})", facts, table, notes)

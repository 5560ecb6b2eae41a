"""Predictions of an `fsa` or `cv_fsa` result on new data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.fsa.families import FAMILIES
from ...arguments import check_choice
from ...labels import Fitted
from ...labels.reading.values import is_quantity, plain_values
from ...matrix import Array
from ...runtime import running
from .predictor import Predictor


def predict(
    fit: xr.Dataset,
    data: Any,
    k: Any = None,
    type: str = "link",
    offset: Any = None,
    *,
    adjust: Any = None,
    times: Any = None,
    strata: Any = None,
) -> xr.DataArray:
    """Predict for new observations, over ``(observations[, k][, response])``. Lazy for dask input.

    Parameters
    ----------
    data : Dataset, DataArray or array
        It needs only the selected features, in any order.
    k : int, sequence of int, "min" or "1se", optional
        The default is every fitted size or, after cross-validation, the best one.
    type : {"link", "response", "class", "survival"}
        The linear predictor; the mean, probability or relative risk; the class label; or, for a Cox model, the
        probability of surviving past each of `times`.
    offset, adjust, strata : name, labelled object or array, optional
        Needed if the fit had them; `strata` only for survival. Those given by name are looked up in `data`.
    times : number or sequence, optional
        For survival. The default is the times of the fitted events. Durations count in days.
    """
    _check_type(fit, type, times)
    with running("predict"):
        predictor = Predictor(fit, data, k)
        coords = {dim: predictor.fit[dim].values for dim in predictor.models.dims}
        values, labels = (
            predictor.link(predictor.covariates(adjust)) + predictor.offset(offset),
            None if type == "link" else predictor.labels(),
        )
        if type == "class":
            assert labels is not None
            values = _classes(predictor.rivals(values), labels)
            coords.pop("response", None)
        elif type == "survival":
            times = as_times(predictor.fit, times)
            with np.errstate(over="ignore"):
                values = np.exp(-np.exp(values + predictor.log_baseline(times, strata)))
            coords["survival_time" if "time" in predictor.new.observations.dims else "time"] = times
        elif type == "response":
            values = predictor.response(values)
            if labels is not None and values.shape[2] > predictor.models.coef.shape[2]:
                coords["classes"] = labels
        return predictor.new.wrap(
            values.reshape(-1, *map(len, coords.values())), coords, type, fit.attrs.get("units")
        )


def _check_type(fit: xr.Dataset, type: Any, times: Any) -> None:
    family, loss = (str(fit[name].values.flat[0]) for name in ("family", "loss"))
    kind = FAMILIES[family]
    if isinstance(type, str) and type in ("coefficients", "nonzero"):
        raise ValueError(f"type={type!r} is not a prediction here. Use fit.coef, or fit.decomp.selected().")
    check_choice("type", type, ("link", "response", "class", "survival"))
    if type == "class" and (type not in kind.predictions or not {"classes", "response"} & set(fit.coords)):
        what = "proportions" if type in kind.predictions else repr(family)
        raise ValueError(
            f"type='class' is for binomial, multinomial and ordinal fits of classes, not {what}. Use type='response'."
        )
    if type == "response" and loss in kind.losses[1:]:
        raise ValueError(
            f"loss={loss!r} gives no probabilities. Use type='link' to rank observations or type='class' to "
            "label them, or fit with the logistic loss."
        )
    if type == "survival" and type not in kind.predictions:
        raise ValueError(f"type='survival' is for Cox models, not {family!r}. Use type='response'.")
    if times is not None and type != "survival":
        raise ValueError("times is only for type='survival'. Pass that too, or leave times out.")


def as_times(fit: xr.Dataset, times: Any) -> Array:
    if times is None:
        return np.unique(fit.get("baseline_time", []))
    if is_quantity(times):
        times = plain_values(times, next(iter(Fitted(fit).argument_units.get("y", {}).values()), None))
    index = pd.Index(np.ravel(times).tolist() if np.asarray(times).dtype == object else np.ravel(times))
    values = np.asarray(index / pd.Timedelta(days=1) if index.dtype.kind == "m" else index)
    if values.dtype.kind not in "iuf" or not values.size or np.isnan(values).any():
        raise ValueError(f"times must hold numbers or durations, not {times!r}.")
    return values


def likeliest(rivals: Array) -> Array:
    """The place of the largest along the last axis. One value alone is the second class's lead over the first."""
    return rivals.argmax(axis=2) if rivals.shape[2] > 1 else (rivals[..., 0] > 0).astype(np.intp)


def _classes(link: Any, labels: Array) -> Any:
    """The likeliest class along the last axis. An observation with no prediction gets NaN."""
    if hasattr(link, "map_blocks"):
        return link.rechunk({2: -1}).map_blocks(
            _classes, labels, drop_axis=2, meta=np.empty((0, 0), labels.dtype)
        )
    classes = labels[likeliest(link)]
    if (unknown := np.isnan(link).any(axis=2)).any():
        classes = classes.astype(float if labels.dtype.kind in "iuf" else object)
        classes[unknown] = np.nan
    return classes

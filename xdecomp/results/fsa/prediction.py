"""Predictions of an `fsa` or `cv_fsa` result on new data, and their scores."""

from __future__ import annotations

import json
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.fsa import measures
from ...algorithms.fsa.families import CLASSIFIERS, inverse_link
from ...api.fsa.targets import GivenTargets, label_codes
from ...arguments import check_choice
from ...labels import NewData, observation_values, offset_values
from ...labels.fitting.folds import single_column
from ...labels.matching.covariates import Coding
from ...matrix import Array
from ...runtime import running
from .models import Models


class _Predictor:
    """A result's models on new data. Predictors have the shape (observations, k, responses)."""

    def __init__(self, fit: xr.Dataset, data: Any, k: Any) -> None:
        self.models = models = Models(fit, k)
        self.fit, self.family = models.fit, str(fit["family"].values.flat[0])
        if not models.is_whole:
            raise ValueError("This result has lost some of its selected features. Use the whole result.")
        # Format 1 records the offset alone, with an empty name where it had none.
        older = {"offset": fit.attrs["offset"] or None} if "offset" in fit.attrs else {}
        self.names = json.loads(fit.attrs["arguments"]) if "arguments" in fit.attrs else older
        self.new = NewData(models.fitted, data, models.used)

    def argument(self, name: str, given: Any) -> Any:
        """What was passed or else, if the fit had this argument, the name to look up in the data."""
        if given is None and name in self.names and self.names[name] is None:
            what, zero = ("an offset", "; 0 leaves it out") if name == "offset" else (f"`{name}`", "")
            raise ValueError(
                f"The fit had {what}, which was not given by name, so pass `{name}` here too{zero}."
            )
        if given is not None and name in ("adjust", "strata") and name not in self.names:
            raise ValueError(f"The fit had no `{name}`. Leave it out.")
        return self.names.get(name) if given is None else given

    def _values(self, name: str, *leading: str) -> Array:
        dims = [dim for dim in (*leading, "k", "response") if dim in self.fit.variables[name].dims]
        values = self.models.fitted.single(name, *dims).transpose(*dims).values
        return values.reshape(*values.shape[: len(leading)], -1, self.models.coef.shape[2])

    def link(self, adjust: Any, prefix: str = "") -> Any:
        """Without the offset. The prefix "null_" gives that of the model with no feature."""
        coef, intercept = self.models.coef, self._values(f"{prefix}intercept")
        if prefix or not len(coef):
            link = intercept + np.zeros((self.new.observations.size, 1, 1))
        else:
            link = self.new.project(coef.reshape(len(coef), -1), intercept.ravel()).reshape(
                -1, *coef.shape[1:]
            )
        if (adjust := self.argument("adjust", adjust)) is None:
            return link
        return link + np.tensordot(
            self._covariates(adjust), self._values(f"{prefix}adjust_coef", "covariate"), 1
        )

    def _covariates(self, adjust: Any) -> Array:
        coding, observations = Coding.from_json(self.fit.attrs["covariate_coding"]), self.new.observations
        if self.fit["covariate"].values.tolist() != coding.names:
            raise ValueError(
                "This result has lost or reordered some of its covariates. Use the whole result."
            )
        values = coding.encode(
            coding.pick(observation_values(self.new.table, adjust, "adjust")), observations
        )
        if (
            self.models.fitted.missing != "drop"
            and (gaps := np.flatnonzero(np.isnan(values).any(axis=1))).size
        ):
            raise ValueError(
                f"adjust has missing values (NaN), at {observations.describe(gaps)}. Fill them in, or fit with "
                "missing='drop' to get NaN for those observations."
            )
        return values

    def offset(self, offset: Any) -> Any:
        if (offset := self.argument("offset", offset)) is None or isinstance(offset, Real):
            return offset or 0.0
        responses = self.fit["response"].values if "response" in self.fit.dims else None
        values = observation_values(self.new.table, offset, "offset")
        return np.atleast_2d(
            offset_values(values, self.new.observations, responses, self.family == "mgaussian")
        ).T[:, None]

    def labels(self) -> Array | None:
        if self.family == "multinomial" and self.fit.sizes.get("response") != self.fit.attrs["n_classes"]:
            raise ValueError("This result has lost some of its classes. Use the whole result.")
        return next(
            (np.atleast_1d(self.fit[name]) for name in ("classes", "response") if name in self.fit.coords),
            None,
        )

    def log_baseline(self, times: Array, strata: Any) -> Array:
        """The log of the cumulative hazard at a predictor of 0, of shape (observations or 1, k, times)."""
        fit = self.fit
        if "baseline_log_hazard" not in fit.variables:
            raise ValueError(
                "This result holds no baseline hazard, as those of format 1 do not. Fit it again."
            )
        hazards, events = (
            self._values("baseline_log_hazard", "baseline")[..., 0].T,
            fit["baseline_time"].values,
        )
        codes, owners = np.zeros(1, np.intp), np.zeros(len(events), np.intp)
        if (strata := self.argument("strata", strata)) is not None:
            column, known = single_column(self.new.table, strata, "strata").iloc[:, 0], fit["stratum"].values
            codes = label_codes(column, "strata", known)[0]
            owners = pd.Index(known).get_indexer(fit["baseline_stratum"].values)
        table = np.full((codes.max() + 2, len(hazards), len(times)), np.nan)
        for code in np.unique(codes[codes >= 0]):
            own = np.flatnonzero(owners == code)
            own = own[events[own].argsort()]
            steps = np.hstack([np.full((len(hazards), 1), -np.inf), hazards[:, own]])
            table[code] = steps[:, events[own].searchsorted(times, "right")]
        return table[codes]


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
        predictor = _Predictor(fit, data, k)
        coords = {dim: predictor.fit[dim].values for dim in predictor.models.dims}
        values, labels = (
            predictor.link(adjust) + predictor.offset(offset),
            None if type == "link" else predictor.labels(),
        )
        if type == "class":
            assert labels is not None
            values = _classes(values, labels)
            coords.pop("response", None)
        elif type == "survival":
            times = _times(predictor.fit, times)
            with np.errstate(over="ignore"):
                values = np.exp(-np.exp(values + predictor.log_baseline(times, strata)))
            coords["survival_time" if "time" in predictor.new.observations.dims else "time"] = times
        elif type == "response":
            values = inverse_link(predictor.family, values, 2)
        return predictor.new.wrap(
            values.reshape(-1, *map(len, coords.values())), coords, type, fit.attrs.get("units")
        )


def _check_type(fit: xr.Dataset, type: Any, times: Any) -> None:
    family, loss = (str(fit[name].values.flat[0]) for name in ("family", "loss"))
    if isinstance(type, str) and type in ("coefficients", "nonzero"):
        raise ValueError(f"type={type!r} is not a prediction here. Use fit.coef, or fit.decomp.selected().")
    check_choice("type", type, ("link", "response", "class", "survival"))
    if type == "class" and (family not in CLASSIFIERS or not {"classes", "response"} & set(fit.coords)):
        what = "proportions" if family == "binomial" else repr(family)
        raise ValueError(
            f"type='class' is for binomial and multinomial fits of classes, not {what}. Use type='response'."
        )
    if type == "response" and family == "binomial" and loss != "logistic":
        raise ValueError(
            f"loss={loss!r} gives no probabilities. Use type='link' to rank observations or type='class' to "
            "label them, or fit with the logistic loss."
        )
    if type == "survival" and family != "cox":
        raise ValueError(f"type='survival' is for Cox models, not {family!r}. Use type='response'.")
    if times is not None and type != "survival":
        raise ValueError("times is only for type='survival'. Pass that too, or leave times out.")


def _times(fit: xr.Dataset, times: Any) -> Array:
    if times is None:
        return np.unique(fit.get("baseline_time", []))
    index = pd.Index(np.ravel(times).tolist() if np.asarray(times).dtype == object else np.ravel(times))
    values = np.asarray(index / pd.Timedelta(days=1) if index.dtype.kind == "m" else index)
    if values.dtype.kind not in "iuf" or not values.size or np.isnan(values).any():
        raise ValueError(f"times must hold numbers or durations, not {times!r}.")
    return values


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


def score(
    fit: xr.Dataset,
    data: Any,
    y: Any = None,
    k: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    adjust: Any = None,
    event: Any = None,
    strata: Any = None,
    start: Any = None,
) -> pd.Series | pd.DataFrame:
    """The deviance per row on `data` and the family's other measures, each beside that of the model with no feature.

    The arguments are those of `fsa`. Any that the fit was given by name, except `weights`, is looked up in `data`.
    Several sizes give a DataFrame with a row for each.
    """
    if "null_intercept" not in fit.variables:
        raise ValueError(
            "This result holds no null model, as those of format 1 do not. Fit it again to score it."
        )
    with running("score"):
        predictor = _Predictor(fit, data, k)
        specs = {"y": y, "event": event, "strata": strata, "start": start}
        specs = {name: predictor.argument(name, spec) for name, spec in specs.items()} | {"weights": weights}
        given, shift = GivenTargets(predictor.new.table, predictor.family, specs), predictor.offset(offset)
        links = np.concatenate(
            [np.asarray(predictor.link(adjust, prefix)) + shift for prefix in ("", "null_")], 1
        )
        rows = _scored_rows(given, links, predictor.models.fitted.missing)
        loss = given.on(rows, str(fit["loss"].values.flat[0]), predictor.labels(), is_new=True).loss
        etas = links[rows].transpose(1, 2, 0).reshape(-1, *loss.responses, len(rows))
        columns: dict[str, Any] = {}
        with np.errstate(over="ignore"):
            for measure in dict.fromkeys(["deviance", *measures.measures_of(predictor.family, loss)]):
                *columns[measure], columns[f"null_{measure}"] = (
                    measures.score(measure, predictor.family, loss, eta) for eta in etas
                )
    table = pd.DataFrame(columns, pd.Index(predictor.models.sizes, name="k"))
    return table if "k" in predictor.models.dims else table.iloc[0].rename("score")


def _scored_rows(given: GivenTargets, links: Array, missing: str) -> Array:
    usable = ~np.isnan(links).any(axis=(1, 2)) & (True if given.weights is None else given.weights != 0)
    for name, gaps in given.gaps().items():
        if missing != "drop" and (lacking := np.flatnonzero(gaps & usable)).size:
            raise ValueError(
                f"{name} has missing values (NaN), at {given.observations.describe(lacking)}. Leave those "
                "observations out, or fit with missing='drop'."
            )
        usable &= ~gaps
    if not usable.any():
        raise ValueError("No observation can be scored, because all of them have gaps.")
    return np.flatnonzero(usable)

"""A result's models on new data."""

from __future__ import annotations

import json
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.fsa.families import FAMILIES
from ...api.fsa.targets import label_codes, strata_column
from ...labels import NewData, offset_values
from ...labels.matching.adjustment import covariate_values
from ...labels.matching.covariates import Coding
from ...labels.matching.fields import beside_field
from ...labels.recording.grid import grid_of
from ...matrix import Array
from .models import Models
from .terms import feature_terms


class Predictor:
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
            zero += "; False says that these rows have none" * (name in ("weights", "groups", "time"))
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

    def link(self, covariates: Array | None, prefix: str = "") -> Any:
        """Without the offset. The prefix "null_" gives that of the model with no feature."""
        coef, intercept = self.models.coef, self._values(f"{prefix}intercept")
        if prefix or not len(coef):
            link = intercept + np.zeros((self.new.observations.size, 1, 1))
        else:
            link = feature_terms(self.models, self.new, intercept)
        if covariates is None:
            return link
        return link + np.tensordot(covariates, self._values(f"{prefix}adjust_coef", "covariate"), 1)

    def own(self, prefix: str = "") -> Any:
        """The family's own parameters, of shape (k, parameters), if it has any."""
        if not (names := FAMILIES[self.family].parameter):
            return None
        dims = [dim for dim in ("k", *names[1:]) if dim in self.fit.variables[prefix + names[0]].dims]
        values = self.models.fitted.single(prefix + names[0], *dims).transpose(*dims).values
        return values.reshape(len(values) if "k" in dims else 1, -1)

    def response(self, link: Any, prefix: str = "") -> Any:
        return FAMILIES[self.family].response(link, self.own(prefix))

    def rivals(self, link: Any) -> Any:
        """What ranks the classes. The link does where it can, since probabilities tie when they round to 0 or 1."""
        return link if self.own() is None else self.response(link)

    def coding(self) -> Coding:
        return Coding.from_json(self.fit.attrs["covariate_coding"])

    def covariates(self, adjust: Any) -> Array | None:
        """Of shape (observations, covariates), if the fit had any."""
        if (adjust := self.argument("adjust", adjust)) is None:
            return None
        coding, observations = self.coding(), self.new.observations
        if self.fit["covariate"].values.tolist() != coding.names:
            raise ValueError(
                "This result has lost or reordered some of its covariates. Use the whole result."
            )
        values = coding.encode(coding.pick(covariate_values(self.new.table, adjust)), observations)
        if self.models.fitted.missing != "drop":
            coding.refuse_gaps(values, observations)
        return values

    def offset(self, offset: Any) -> Any:
        if (offset := self.argument("offset", offset)) is None or isinstance(offset, Real):
            return offset or 0.0
        responses = self.fit["response"].values if "response" in self.fit.dims else None
        may_be_shared = responses is not None and not FAMILIES[self.family].couples_responses
        values = beside_field(self.new.table, offset, "offset", grid_of(self.fit, "response"))
        return np.atleast_2d(offset_values(values, self.new.observations, responses, may_be_shared)).T[
            :, None
        ]

    def labels(self) -> Array | None:
        if "n_classes" in self.fit.attrs and self.fit.sizes.get("response") != self.fit.attrs["n_classes"]:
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
            column, known = strata_column(self.new.table, strata).iloc[:, 0], fit["stratum"].values
            codes = label_codes(column, "strata", known)[0]
            owners = pd.Index(known).get_indexer(fit["baseline_stratum"].values)
        table = np.full((codes.max() + 2, len(hazards), len(times)), np.nan)
        for code in np.unique(codes[codes >= 0]):
            own = np.flatnonzero(owners == code)
            own = own[events[own].argsort()]
            steps = np.hstack([np.full((len(hazards), 1), -np.inf), hazards[:, own]])
            table[code] = steps[:, events[own].searchsorted(times, "right")]
        return table[codes]

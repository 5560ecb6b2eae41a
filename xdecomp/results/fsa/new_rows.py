"""Rows with known outcomes, on which a result is judged: new data, or its holdout."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...algorithms.fsa.families import Family
from ...algorithms.fsa.families.follow_up import FollowUp
from ...api.fsa.holdout import held_out
from ...api.fsa.targets import GivenTargets
from ...labels.fitting.folds import sampling_of
from ...labels.recording.grid import grid_of
from ...matrix import Array
from ...runtime.caching import cached_property
from ...validation import Sampling
from .models import Models
from .prediction import as_times
from .predictor import Predictor


class NewRows:
    """`rows` are the flat positions that have all they need. Every array here runs over those.

    `etas` holds the link of each size, and last that of the model with no feature. They include `offset`. With
    `weighted`, the rows need `weights` if the fit had them.
    """

    def __init__(
        self, fit: xr.Dataset, data: Any, k: Any, given: Mapping[str, Any], weighted: bool = False
    ) -> None:
        if "null_intercept" not in fit.variables:
            raise ValueError("This result holds no null model, as those of format 1 do not. Fit it again.")
        self.given = {name: spec for name, spec in given.items() if spec is not None}
        self.is_holdout = data is None
        if data is None:
            data, self.given = _holdout(fit, k, self.given)
        self.predictor = predictor = Predictor(fit, data, k)
        specs = {name: self.argument(name) for name in ("y", "event", "strata", "start")}
        weights = self.argument("weights") if weighted else self.given.get("weights")
        specs["weights"] = None if weights is False else weights
        self.targets = GivenTargets(predictor.new.table, predictor.family, specs, grid_of(fit, "response"))
        self.covariates, offset = (
            predictor.covariates(self.argument("adjust")),
            predictor.offset(self.argument("offset")),
        )
        links = (
            np.concatenate([np.asarray(predictor.link(self.covariates, own)) for own in ("", "null_")], 1)
            + offset
        )
        self.rows = rows = _usable(self.targets, links, predictor.models.fitted.missing)
        self.labels = predictor.labels()
        self.family = self.family_of(self.labels)
        shape = *self.family.responses, len(rows)
        self.etas = links[rows].transpose(1, 2, 0).reshape(-1, *shape)
        self.offset = np.broadcast_to(offset, links.shape)[rows, 0].T.reshape(shape)

    def argument(self, name: str) -> Any:
        return self.predictor.argument(name, self.given.get(name))

    def family_of(self, labels: Array | None) -> Family:
        loss = str(self.predictor.fit["loss"].values.flat[0])
        # In results that lack the level, the number of rows gives it for data with no censoring.
        fitted = self.predictor.models.fitted
        level = fitted.result.get("score_level", np.log(max(fitted.n_observations("fitted"), 1)))
        return self.targets.on(self.rows, loss, labels, is_new=True).family.scored_at(
            float(np.ravel(level)[0])
        )

    def refittable(self) -> tuple[Family, Array | None, Array]:
        """The family, its labels and the offset, less any class that these rows lack, which has no optimum."""
        if self.labels is None or self.family.classes is None:
            return self.family, self.labels, self.offset
        present = np.unique(self.family.classes)
        offset = self.offset[present] if self.family.responses else self.offset
        return self.family_of(self.labels[present]), self.labels[present], offset

    @property
    def has_one_class(self) -> bool:
        return self.family.classes is not None and not np.ptp(self.family.classes)

    @cached_property
    def families(self) -> list[Family]:
        """For each of `etas`, with the parameters of the family's own that were fitted beside it."""
        owns, null = self.predictor.own(), self.predictor.own("null_")
        if owns is None or null is None:
            return [self.family] * len(self.etas)
        return [replace(self.family, own=own) for own in (*owns, *null)]

    @cached_property
    def sampling(self) -> Sampling:
        new, groups = self.predictor.new, self.argument("groups")
        observations = replace(new.observations, kept=self.rows)
        return sampling_of(
            new.table, observations, None if groups is False else groups, self.argument("time")
        )

    def residuals(self) -> Array:
        """Of shape (responses, rows), of the first size."""
        return np.atleast_2d(self.families[0].residuals(self.etas[0]))

    def risks(self, times: Any) -> tuple[FollowUp, Array, Array]:
        """The follow-up, the times as numbers, and each size's chance of an event by then, (times, k, rows)."""
        if (follow_up := self.family.follow_up()) is None:
            raise ValueError(f"times is for Cox models, not {self.predictor.family!r}. Leave it out.")
        times = as_times(
            self.predictor.fit, np.median(follow_up.time[follow_up.event]) if times is None else times
        )
        first, last = follow_up.time[follow_up.event].min(), follow_up.time.max()
        if (outside := times[(times < first) | (times >= last)]).size:
            raise ValueError(
                f"times must lie from the first event of these rows, at {first:g}, to before the end of their "
                f"follow-up, at {last:g}, but holds {outside[0]:g}."
            )
        baseline = self.predictor.log_baseline(times, self.given.get("strata"))
        baseline = baseline[self.rows] if len(baseline) > 1 else baseline
        with np.errstate(over="ignore"):
            return follow_up, times, -np.expm1(-np.exp(baseline.T + self.etas[:-1]))


def _holdout(fit: xr.Dataset, k: Any, given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    if "holdout_values" not in fit.variables:
        raise ValueError(
            "This fit held no rows out, and a result keeps no other data. Pass `data`, or fit with holdout=0.3."
        )
    if given:
        raise ValueError(f"The holdout has its own `{next(iter(given))}`. Leave it out, or pass `data` too.")
    models = Models(fit, k)
    return held_out(models.fitted, models.used)


def _usable(given: GivenTargets, links: Array, missing: str) -> Array:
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


def one_size(rows: NewRows, verb: str) -> None:
    if len(sizes := rows.predictor.models.sizes) > 1:
        raise ValueError(f"{verb} is for one model, but this result has {len(sizes)} sizes. Pass one as k.")

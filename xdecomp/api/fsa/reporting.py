"""What a result must hold for `importance` and `estimates`, beside its models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...matrix import Array
from .problem import FsaProblem


def for_reporting(problem: FsaProblem, models: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Variables and attributes. `models` holds the result's `coef`, `support` and any `adjust_coef`."""
    table, weights = problem.table, problem.given.weights
    variables: dict[str, Any] = {}
    # At these sizes there is nothing to choose. Curves and pairs are chosen at any size.
    attrs: dict[str, Any] = {"fixed_sizes": [0] if problem.roles else [problem.n_kept, problem.n_usable]}
    if not problem.settings.intercept:
        attrs["intercept"] = 0
    if weights is not None and (weights == 0).any():
        variables["idle"] = table.layout.observations.wrap(weights == 0)
    if problem.study.feature_groups is not None:
        variables["group_covariance"] = _group_covariance(problem, models)
    if (level := problem.targets.family.score_level()) is not None:
        variables["score_level"] = level
    if problem.holdout is not None:
        used = np.flatnonzero(problem.features.flatten(models["support"]).any(axis=0))
        stored, headings = problem.holdout.stored(table, problem.prepared.layout, used)
        variables, attrs = variables | stored, attrs | headings
    if problem.coding is not None:
        columns, weights = problem.task.covariates, problem.targets.family.weights
        coef = models["adjust_coef"][1].reshape(
            -1, len(columns), int(np.prod(problem.targets.family.responses))
        )
        covariance = np.atleast_2d(np.cov(columns, aweights=weights))
        owners = pd.factorize(np.array(problem.coding.owners))[0]
        variables["adjust_importance"] = ("k", "covariate"), _deviations(coef, covariance, owners)
    return variables, attrs


def _group_covariance(problem: FsaProblem, models: Mapping[str, Any]) -> xr.Variable:
    """The covariance of each feature's part of the predictor with that of the rest of its group. It costs a read."""
    features, groups = problem.features, problem.constraints.groups
    assert groups is not None
    used = np.flatnonzero(features.flatten(models["support"]).any(axis=0))
    coef = features.flatten(models["coef"].transpose("k", ...))[..., used] * problem.prepared.scale[used]
    coef = coef.reshape(len(coef), int(np.prod(problem.targets.family.responses)), len(used))
    if used.size:
        gram = problem.prepared.weighted.select(columns=features.positions.searchsorted(used)).gram()
        lengths, others = (
            np.sqrt(gram.diagonal()),
            (groups[used] == groups[used, None]) & (used != used[:, None]),
        )
        coef = coef * (coef @ (gram * others / np.outer(lengths, lengths)))
    return replace(features, kept=used).wrap(coef.sum(axis=1), "k")


def _deviations(coef: Array, covariance: Array, groups: Array) -> Array:
    """For `coef` (k, m, responses), the standard deviation of the part of the predictor that each one's group makes."""
    together = groups == groups[:, None]
    return np.sqrt(np.maximum(np.sum(coef * (covariance * together @ coef), axis=2) @ together, 0))

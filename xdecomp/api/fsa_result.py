"""A fitted path as a labelled Dataset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.fsa.families import inverse_link
from ..algorithms.fsa.path import Path
from ..algorithms.fsa.trace import Trace
from ..labels import Axis
from ..matrix import Array, Matrix
from .fsa_problem import FsaProblem

_FARTHEST_BASELINE = 300


def _first_size(variable: Any) -> Any:
    """A variable without its dimension k, which comes first. Indexing the whole result would cost more."""
    if not isinstance(variable, tuple | xr.Variable):
        return variable
    dims, values = variable if isinstance(variable, tuple) else (variable.dims, variable.data)
    return xr.Variable(tuple(dims[1:]), values[0, ...], fastpath=True) if dims[0] == "k" else variable


def by_observation(problem: FsaProblem, values: Array, observations: Axis | None = None) -> xr.Variable:
    """Values of shape (k, [responses,] rows) over (k, observations[, response])."""
    variable = (observations or problem.observations).wrap(values, "k", *problem.response_dims, idle=np.nan)
    return variable.transpose(..., "response") if problem.response_dims else variable


def _fitted(problem: FsaProblem, link: Array, raw: Path) -> xr.Variable:
    """Observations of weight 0 took no part in the fit, but `raw`, the path on the data itself, predicts them."""
    observations, idle = problem.observations, np.flatnonzero(problem.given.weights == 0)
    with np.errstate(over="ignore", invalid="ignore"):
        if idle.size:
            predicted = raw.predict(Matrix(problem.table.store).select(idle))
            offset = problem.given.offset(idle, problem.targets.labels)
            link = np.concatenate([link, predicted if offset is None else predicted + offset], axis=-1)
            observations = replace(observations, kept=np.append(observations.positions, idle))
        return by_observation(problem, inverse_link(problem.family, link, 1), observations)


def _by_feature(
    problem: FsaProblem, leading: str, values: Array, columns: Array, responses: bool = True
) -> xr.Variable:
    dims = problem.response_dims * responses
    variable = replace(problem.features, kept=problem.roles.positions[columns]).wrap(values, leading, *dims)
    return variable.transpose(..., "response") if dims else variable


def _traces(problem: FsaProblem, trace: Trace) -> tuple[dict[str, Any], dict[str, Any]]:
    steps, features = len(trace.eta), problem.features
    coef = np.full((steps, features.size, *problem.loss.responses), np.nan)
    for step, (columns, values) in enumerate(zip(trace.columns, trace.coef, strict=True)):
        coef[step, problem.roles.positions[columns]] = values.T
    variables = {
        "coef_trace": (
            ("iteration", *features.dims, *problem.response_dims),
            coef.reshape(steps, *features.shape, *problem.loss.responses),
        ),
        "size_trace": ("iteration", np.array([len(columns) for columns in trace.columns], np.int64)),
        "eta_trace": ("iteration", np.array(trace.eta)),
    }
    return variables, {"iteration": np.arange(steps) + 1 - problem.settings.nwarm}


def path_result(
    problem: FsaProblem,
    method: str,
    path: Path,
    variables: Mapping[str, Any],
    coords: Mapping[str, Any],
) -> xr.Dataset:
    """The path's variables, and the method's own."""
    family, loss, total = problem.family, problem.loss, problem.targets.weights.sum()
    coef = path.coef / problem.roles.scale[path.columns]
    predictor = path.predictor()
    intercept, link = path.intercept - coef @ problem.center[path.columns], loss.shifted(predictor)
    if family == "cox":
        # The baseline is at the origin, unless that is so far from the data that exp() would overflow.
        shift = np.where(np.abs(intercept) < _FARTHEST_BASELINE, intercept, 0)
        intercept, link = intercept - shift, link - shift[:, None]
    raw = replace(path, columns=problem.roles.positions[path.columns], coef=coef, intercept=intercept)
    own = {
        "coef": _by_feature(problem, "k", coef, path.columns),
        "intercept": (("k", *problem.response_dims), intercept),
        "support": _by_feature(problem, "k", path.selected, path.columns, responses=False),
        "deviance": ("k", np.array([loss.deviance(eta, total) for eta in predictor])),
        "null_deviance": loss.deviance(path.null_predictor, total),
        "fitted": _fitted(problem, link, raw),
        "separated": ("k", path.separated),
        "converged": ("k", path.converged),
        "n_swaps": ("k", path.n_swaps),
        "n_iter": path.n_iter,
    }
    labels: dict[str, Any] = {
        "k": np.array(problem.sizes),
        "family": family,
        "loss": problem.loss_name,
    }
    if problem.targets.labels is not None:
        labels["response" if problem.response_dims else "classes"] = problem.targets.labels
    if path.trace is not None:
        traces, iterations = _traces(problem, path.trace)
        own, labels = own | traces, labels | iterations
    offset, attrs = problem.specs["offset"], dict[str, Any]()
    if problem.family == "multinomial":
        attrs["n_classes"] = loss.responses[0]
    if offset is not None:
        attrs["offset"] = offset if isinstance(offset, str) else ""
    own, labels = {**own, **variables}, {**labels, **coords}
    if problem.one_size:
        own, labels["k"] = {name: _first_size(value) for name, value in own.items()}, problem.sizes[0]
    return problem.prepared.result(method, own, labels, **attrs)

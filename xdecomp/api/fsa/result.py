"""A fitted path as a labelled Dataset."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...algorithms.fsa.core.objective import padded
from ...algorithms.fsa.path import Path
from ...algorithms.fsa.screen.problem import Coefficients
from ...algorithms.fsa.trace import Trace
from ...arguments import plain
from ...labels import Axis, target_units
from ...labels.reading.values import label_text
from ...matrix import Array
from .additive import additive_variables, terms_at
from .problem import FsaProblem
from .reporting import for_reporting
from .targets import are_names

_FARTHEST_BASELINE = 300


def _first_size(variable: Any) -> Any:
    """A variable without its dimension k, which comes first. Indexing the whole result would cost more."""
    if not isinstance(variable, tuple | xr.Variable):
        return variable
    dims, values = variable if isinstance(variable, tuple) else (variable.dims, variable.data)
    return (
        xr.Variable(tuple(dims[1:]), values[0, ...], fastpath=True) if tuple(dims[:1]) == ("k",) else variable
    )


def by_observation(problem: FsaProblem, values: Array, observations: Axis | None = None) -> xr.Variable:
    """Values of shape (k, [responses,] rows) over (k, observations[, response])."""
    variable = (observations or problem.observations).wrap(values, "k", *problem.response_dims, idle=np.nan)
    return variable.transpose(..., "response") if problem.response_dims else variable


def by_feature(problem: FsaProblem, values: Array, columns: Array) -> xr.Variable:
    """Values of shape (k, [responses,] columns) over (k, features[, response]). A feature's columns must agree."""
    dims = problem.response_dims * (values.ndim > 2)
    variable = replace(problem.features, kept=problem.positions[columns]).wrap(values, "k", *dims)
    return variable.transpose(..., "response") if dims else variable


def _coefficients(problem: FsaProblem, models: Coefficients) -> dict[str, xr.Variable]:
    regressors = problem.regressors
    is_gap = regressors.is_gap[models.columns]
    variables = {"coef": by_feature(problem, models.coef[..., ~is_gap], models.columns[~is_gap])}
    if problem.study.missing == "indicator":
        gappy = replace(problem.features, kept=regressors.positions[regressors.is_gap])
        variables["gap_coef"] = by_feature(problem, models.coef[..., is_gap], models.columns[is_gap])
        variables["gap_share"] = gappy.wrap(regressors.mean[regressors.is_gap])
    return variables


def _fitted(
    problem: FsaProblem, path: Path, link: Array, models: Coefficients, own: Array | None
) -> xr.Variable:
    """Observations of weight 0 took no part in the fit, but are predicted."""
    observations, given = problem.observations, problem.given
    idle = np.empty(0, np.intp) if given.weights is None else np.flatnonzero(given.weights == 0)
    with np.errstate(over="ignore", invalid="ignore"):
        if idle.size:
            predicted = models.intercept[..., None] + np.zeros(len(idle))
            if models.columns.size:
                own_features = np.where(problem.regressors.is_gap, -1, problem.positions)[models.columns]
                chosen = problem.regressors.raw.select(idle, models.columns)
                chosen = problem.prepared.layout.with_average_levels(chosen, idle, own_features)
                predicted += terms_at(path, models, chosen).reshape(predicted.shape)
            if problem.coding is not None:
                predicted += models.covariate_coef @ _idle_covariates(problem, idle).T
            offset = given.offset(idle, problem.targets.labels if problem.response_dims else None)
            link = np.concatenate([link, predicted if offset is None else predicted + offset], axis=-1)
            observations = replace(observations, kept=np.append(observations.positions, idle))
        family, values = problem.targets.family, link.reshape(len(link), -1, link.shape[-1]).mT
        values = (
            family.response(values, None if own is None else own[:, None]) if family.is_likelihood else values
        ).mT
    # One link may give the probabilities of several classes.
    dims = problem.response_dims or ("classes",) * (values.shape[1] > 1)
    return observations.wrap(values if dims else values[:, 0], "k", *dims, idle=np.nan).transpose(..., *dims)


def _idle_covariates(problem: FsaProblem, idle: Array) -> Array:
    """A level that only these rows have gets the average effect. They are no new data, so that needs no warning."""
    assert problem.coding is not None
    values = problem.given.values["adjust"].iloc[idle]
    return problem.coding.encode(values, problem.observations.subset(idle, "point"), quiet=True)


def _traces(problem: FsaProblem, trace: Trace) -> tuple[dict[str, Any], dict[str, Any]]:
    steps, features, responses = len(trace.eta), problem.features, problem.targets.family.responses
    coef = np.full((steps, features.size, *responses), np.nan)
    for step, (columns, values) in enumerate(zip(trace.columns, trace.coef, strict=True)):
        own = ~problem.regressors.is_gap[columns]
        coef[step, problem.positions[columns[own]]] = values.T[own]
    dims = "iteration", *features.dims, *problem.response_dims
    variables = {
        "coef_trace": (dims, coef.reshape(steps, *features.shape, *responses)),
        "size_trace": ("iteration", np.array([len(columns) for columns in trace.columns], np.int64)),
        "eta_trace": ("iteration", np.array(trace.eta)),
    }
    return variables, {"iteration": np.arange(steps) + 1 - problem.settings.nwarm}


def _baseline(problem: FsaProblem, predictor: Array) -> tuple[dict[str, Any], dict[str, Any]]:
    if (baseline := problem.targets.family.baseline(predictor)) is None:
        return {}, {}
    strata, time, cumulative = baseline
    coords: dict[str, Any] = {"baseline_time": ("baseline", time)}
    if (labels := problem.targets.strata) is not None:
        coords |= {"baseline_stratum": ("baseline", labels[strata]), "stratum": labels}
    return {"baseline_log_hazard": (("k", "baseline"), cumulative)}, coords


def _stacked(path: Path, sizes: Sequence[int]) -> tuple[Coefficients, Array]:
    """The models in the data's units, over the columns that any of them has; and which of those each has."""
    models = [path.fits[size].model for size in sizes]
    union = np.unique(np.concatenate([model.columns.positions for model in models]))
    places = [union.searchsorted(model.columns.positions) for model in models]
    coef = np.array([padded(model.coef, own, len(union)) for model, own in zip(models, places, strict=True)])
    support = np.array([np.bincount(own, minlength=len(union)) > 0 for own in places])
    return path.problem.restore(union, coef), support[:, models[0].columns.n_fixed :]


def _names(problem: FsaProblem) -> dict[str, str]:
    """The arguments that new data will need, with the names under which to look for them."""
    given = problem.study.by_observation() | {"time": plain(problem.study.time), "foldid": None}
    named = {
        name: spec if isinstance(spec, str | bool) or are_names(problem.table, spec) else None
        for name, spec in given.items()
        if spec is not None
    }
    units = {"argument_units": json.dumps(problem.given.units)} if problem.given.units else {}
    return {"arguments": json.dumps(named), **units}


def path_result(
    problem: FsaProblem, method: str, path: Path, variables: Mapping[str, Any], coords: Mapping[str, Any]
) -> xr.Dataset:
    """The path's variables, and the method's own."""
    problem.check(path)
    sizes, null, level = sorted(path.fits, reverse=True), path.problem.null, path.problem.level[..., None]
    fits, (models, support) = [path.fits[size] for size in sizes], _stacked(path, sizes)
    family, total, responses = problem.targets.family, problem.targets.total_weight, problem.response_dims
    null_model, predictor = (
        path.problem.restore(null.model.columns.positions, null.model.coef),
        np.array([fit.eta for fit in fits]),
    )
    own: dict[str, Any] = {
        "deviance": ("k", np.array([path.problem.family.deviance(eta, total) for eta in predictor])),
        "null_deviance": path.problem.family.deviance(null.eta, total),
    }
    predictor += level
    labels: dict[str, Any] = {"k": np.array(sizes), "family": problem.study.family, "loss": problem.loss_name}
    if not family.has_intercept:
        # Its own parameters speak of the origin, unless that is so far from the data that exp() would overflow.
        shift = np.where(np.abs(models.intercept) < _FARTHEST_BASELINE, models.intercept, 0)
        models, predictor = models._replace(intercept=models.intercept - shift), predictor - shift[:, None]
    baseline, times = _baseline(problem, predictor)
    own, labels, parameters = own | baseline, labels | times, None
    if family.parameter:
        (name, *dims), values = (
            family.parameter,
            np.array([family.held_at(eta).own for eta in (*predictor, null.eta)]),
        )
        parameters, values = values[:-1], values if dims else values[:, 0]
        own |= {name: (("k", *dims), values[:-1]), f"null_{name}": (dims, values[-1])}
    own = {
        **_coefficients(problem, models),
        "intercept": (("k", *responses), models.intercept),
        "support": by_feature(problem, support, models.columns),
        "fitted": _fitted(problem, path, family.link(predictor), models, parameters),
        **own,
        "null_intercept": (responses, null_model.intercept),
        "separated": ("k", np.array([fit.unbounded for fit in fits])),
        "converged": ("k", np.array([fit.converged for fit in fits])),
        "n_swaps": ("k", np.array([path.supports[size].n_swaps for size in sizes])),
        "n_iter": path.observer.count,
    }
    attrs: dict[str, Any] = _names(problem) | path.splits.record
    if family.is_quadratic and not responses and (units := target_units(problem.table, problem.study.y)):
        attrs["units"] = units
    if problem.settings.s is None:
        labels["s"] = "k", np.array([path.ridges[size] for size in sizes], float)
    if problem.coding is not None:
        own["adjust_coef"] = ("k", "covariate", *responses), np.moveaxis(models.covariate_coef, -1, 1)
        own["null_adjust_coef"] = ("covariate", *responses), null_model.covariate_coef.T
        labels["covariate"], attrs["covariate_coding"] = (
            np.array(problem.coding.names, object),
            problem.coding.to_json(),
        )
    if (
        group_labels := problem.constraints.group_labels
    ) is not None and problem.constraints.groups is not None:
        names = np.array([*map(label_text, group_labels), ""], object)[
            problem.constraints.groups.clip(max=len(group_labels))
        ]
        own["feature_group"], own["n_selected"] = (
            replace(problem.features, kept=None).wrap(names),
            ("k", problem.features.flatten(own["support"]).sum(axis=1)),
        )
    if problem.targets.labels is not None:
        labels["response" if responses else "classes"] = problem.targets.labels
    if family.couples_responses:
        attrs["n_classes"] = family.responses[0]
    if path.observer.trace is not None:
        traces, iterations = _traces(problem, path.observer.trace)
        own, labels = own | traces, labels | iterations
    curves, points = additive_variables(path, sizes, problem.features, problem.regressors)
    own, labels = own | curves, labels | points
    reporting, facts = for_reporting(problem, own)
    own, labels, attrs = {**own, **reporting, **variables}, {**labels, **coords}, attrs | facts
    if problem.one_size:
        own, labels = ({name: _first_size(value) for name, value in part.items()} for part in (own, labels))
        labels["k"] = sizes[0]
    if problem.given.grid is not None:
        own, labels = problem.given.grid.spread(own, labels, problem.prepared.layout)
    return problem.prepared.result(method, own, labels, **attrs)

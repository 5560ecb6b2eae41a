"""`gpower` and `gpower_path`: principal components that each use a few features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...algorithms.gpower.fit import SparseComponents
from ...algorithms.gpower.held_out import HeldOut
from ...algorithms.gpower.request import Request
from ...arguments import check_count, listed, shared_arguments
from ...labels import Dim, Variables
from ...labels.fitting.pairwise import MissingOrPairwise
from ...labels.fitting.seasons import cycle_baseline
from ...matrix import Array
from ...runtime import Callback, report, running, warn, warn_not_converged
from ..components import with_defaults
from ..selecting import Selecting
from .arguments import GPowerArguments, check_rho
from .problem import GPowerProblem


@shared_arguments
def gpower(
    data: Any,
    k: int,
    rho: float | Sequence[float] | None = None,
    *,
    n_nonzero: int | Sequence[int] | None = None,
    sparsity: float | None = None,
    reg: str = "l1",
    block: bool = False,
    mu: float | Sequence[float] = 1,
    sign: int | None = None,
    exclude: Any = None,
    weights: Any = None,
    adjust: Any = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    center: bool = True,
    standardize: bool = False,
    max_iter: int = 1000,
    tol: float = 1e-4,
    dim: Dim = None,
    variables: Variables = None,
    missing: MissingOrPairwise = "raise",
    feature_weights: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """Sparse principal components, by the generalised power method.

    Give at most one of `rho`, `n_nonzero` and `sparsity`. With none, each component gets the smallest number of
    weights that explains 95% of what dense PCA does, on held-out rows.

    Parameters
    ----------
    k : int
        The number of components.
    rho : float or sequence of float, optional
        The penalty in [0, 1), as a share of the one that would leave no weight at all. 0 gives PCA.
        One value, or one for each component.
    n_nonzero : int or sequence of int, optional
        The exact number of non-zero weights: one value, or one for each component. They are chosen for the
        variance that the scores explain in all features.
    sparsity : float, optional
        The share of all weights that are zero, in [0, 1).
    reg : {"l1", "l0"}
        Whether `rho` penalises the weights' absolute values or their number.
    block : bool
        Fit the components together, instead of one after another with deflation in between.
    mu : float or sequence of float
        Each component's importance in the block method. Distinct values pull towards the principal axes.
    sign : {None, 1}
        1 keeps the weights non-negative.
    exclude : labels, tuples or a boolean mask, optional
        Features that get no weight. They are still explained, and have loadings.
    weights : str or array, optional
        The observations' weights. Only their proportions matter.
    cv : int, scikit-learn splitter or list of (train, test) positions, optional
        The folds: five by default, in blocks along time. With a size, rows are held out only if `cv`, `groups`
        or `time` is given, and never with ``cv=0``.
    center : bool
        Subtract each feature's mean.
    missing : {"raise", "drop", "drop_features", "mean", "pairwise"}
        What to do about scattered NaN: raise, drop those observations, drop those features, fill in the
        feature's mean, or take each covariance from the rows where both features are present.
    max_iter : int
        The most steps for each component, or for the block.
    tol : float
        Stop once a step raises the objective by less than this share.

    Returns
    -------
    xarray.Dataset
        `weights` (sparse, of unit length) and `loadings` (the regression of the data on the scores) over
        component and features, `scores`, `explained_variance_ratio`, `n_nonzero`, `sparsity`, `center`,
        `objective`, `converged` and `n_iter`. With folds, also `cv_explained`, the held-out share of the
        variance, with its `cv_explained_sd`, beside `cv_explained_pca`; and `cv_error`, on the scale of `score`.
        They lie along `n_selected` where the count was chosen. Its accessor has `summary`, `selected`,
        `transform`, `inverse_transform`, `reconstruct`, `score` and `plot`.

    Examples
    --------
    >>> fit = xdecomp.datasets.load_breast_cancer().decomp.gpower(k=3, standardize=True)
    >>> fit.decomp.selected()
    """
    arguments = GPowerArguments.checked(locals())
    with running("gpower", progress, callback):
        problem = GPowerProblem(data, arguments)
        request, coords, checks = problem.request, dict[str, Any](), {}
        if not arguments.has_size:
            counts, held_out, count = problem.cross_validation().search(request, len(problem.allowed))
            request, coords = request.counting(count), {"n_selected": counts}
            checks = _checks(problem, held_out, "n_selected") | {"cv_count": count}
        elif arguments.asks_for_folds:
            checks = _checks(problem, problem.cross_validation().measure([request]), None)
        fit = problem.solver.fit(request)
        if request.rho is not None:
            coords["rho"] = _coordinate(request.rho)
        elif arguments.has_size:
            _warn_if_short(fit.weights, request)
        return _result("gpower", problem, [fit], coords, checks)


@shared_arguments
def gpower_path(
    data: Any,
    k: int,
    rho: Sequence[float] | None = None,
    *,
    n_nonzero: Sequence[int] | None = None,
    reg: str = "l1",
    block: bool = False,
    mu: float | Sequence[float] = 1,
    sign: int | None = None,
    exclude: Any = None,
    weights: Any = None,
    adjust: Any = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    center: bool = True,
    standardize: bool = False,
    max_iter: int = 1000,
    tol: float = 1e-4,
    dim: Dim = None,
    variables: Variables = None,
    missing: MissingOrPairwise = "raise",
    feature_weights: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """`gpower` at several counts or penalties, with the variance that each explains in held-out rows.

    Parameters
    ----------
    k : int
        The number of components.
    rho : sequence of float, optional
        Distinct penalties in [0, 1). Each applies to every component.
    n_nonzero : sequence of int, optional
        Distinct counts of weights, in place of `rho`. With neither, they are those that `gpower` chooses among.
    cv : int, scikit-learn splitter or list of (train, test) positions, optional
        The folds: five by default, in blocks along time. 0 holds no rows out, and is several times faster.
        A path of penalties has folds only if `cv`, `groups` or `time` is given.
    reg, block, mu, sign, exclude, weights, center, max_iter, tol
        As in `gpower`.

    Returns
    -------
    xarray.Dataset
        The variables of `gpower` along a dimension `rho` or `n_nonzero`. ``path.sel(rho=...)`` and
        ``path.sel(n_nonzero=...)`` are results like `gpower`'s.

    Examples
    --------
    >>> data = xdecomp.datasets.load_breast_cancer()
    >>> path = data.decomp.gpower_path(k=2, n_nonzero=[1, 2, 5, 10], standardize=True)
    >>> path.sel(n_nonzero=5).decomp.selected()
    """
    arguments = GPowerArguments.checked(locals() | {"sparsity": None})
    along, steps = "n_nonzero" if rho is None else "rho", []
    if arguments.has_size:
        steps = _steps(along, n_nonzero if rho is None else rho)
        arguments = replace(arguments, **{along: max(steps)})
    with running("gpower_path", progress, callback):
        problem, held_out = GPowerProblem(data, arguments, len(steps)), None
        if not steps:
            counts, held_out, _ = problem.cross_validation().search(problem.request, len(problem.allowed))
            steps = counts.tolist()
        requests = [
            problem.request.counting(step)
            if rho is None
            else replace(problem.request, rho=np.full(arguments.k, step))
            for step in steps
        ]
        fits = []
        for step, request in zip(steps, requests, strict=True):
            fits.append(problem.solver.fit(request))
            report("path", len(fits), len(steps), **{along: step})
        if n_nonzero is not None:
            _warn_if_short(fits[np.argmax(steps)].weights, problem.request)
        is_checked = arguments.asks_for_folds or (rho is None and arguments.cv is None)
        if held_out is None and is_checked:
            held_out = problem.cross_validation().measure(requests)
        checks = {} if held_out is None else _checks(problem, held_out, along)
        return _result("gpower_path", problem, fits, {along: np.array(steps)}, checks)


def _steps(name: str, values: Any) -> list[Any]:
    steps = [check_rho(one) if name == "rho" else check_count(name, one) for one in listed(name, values)]
    if len(set(steps)) < len(steps):
        kind = "penalties, such as [0.1, 0.2, 0.4]" if name == "rho" else "counts, such as [2, 5, 10]"
        raise ValueError(f"{name} must be a list of distinct {kind}, not {values!r}.")
    return steps


def selecting(data: Any, groups: Any, **arguments: Any) -> Selecting:
    """`gpower`'s weights on samples of the rows. Without a size, all have the count that the whole data chooses."""
    given = GPowerArguments.checked(with_defaults(gpower, data, arguments | {"groups": groups}))
    problem = GPowerProblem(data, given)
    request = problem.request
    if not given.has_size:
        request = request.counting(problem.cross_validation().search(request, len(problem.allowed))[2])
    return Selecting(problem.prepared, problem.sampling, partial(problem.select, request), components=True)


def _warn_if_short(weights: Array, request: Request) -> None:
    assert request.counts is not None
    if (short := np.flatnonzero(np.count_nonzero(weights, axis=1) < request.counts)).size:
        cause = "would need a negative weight" if request.non_negative else "are uncorrelated with it"
        warn(
            f"Component {short[0] + 1} has fewer than the {request.counts[short[0]]:,} non-zero weights asked "
            f"for, because the other features {cause}, or are used up by earlier components."
        )


def _checks(problem: GPowerProblem, held_out: HeldOut, dim: str | None) -> dict[str, Any]:
    """What the folds found, along this dimension or for one candidate."""
    curves = {
        "cv_explained": held_out.explained,
        "cv_explained_sd": held_out.error,
        "cv_error": np.sqrt(held_out.squares / problem.prepared.total_feature_weight),
    }
    checks: dict[str, Any] = {
        name: values[0] if dim is None else (dim, values) for name, values in curves.items()
    }
    return checks | {"cv_explained_pca": held_out.dense}


def _coordinate(values: Array) -> Any:
    return values[0] if np.all(values == values[0]) else ("component", values)


def _result(
    method: str,
    problem: GPowerProblem,
    fits: Sequence[SparseComponents],
    coords: Mapping[str, Any],
    checks: Mapping[str, Any],
) -> xr.Dataset:
    prepared, request, arguments = problem.prepared, problem.request, problem.arguments
    features, observations = prepared.layout.features, prepared.layout.observations
    if not all(fit.converged for fit in fits):
        warn_not_converged(method, request.max_iter, "Raise max_iter or tol.")
    along = tuple(coords) if method == "gpower_path" else ()

    def gathered(values: Any) -> Array:
        return np.asarray(values if along else values[0])

    weights = gathered([fit.weights for fit in fits])
    scores = prepared.matrix @ weights.reshape(-1, weights.shape[-1]).T
    counts, objective = np.count_nonzero(weights, axis=-1), _padded([fit.traces for fit in fits])
    by_component = (*along, "component")
    variables = {
        "weights": features.wrap(weights, *by_component),
        "loadings": features.wrap(gathered([fit.loadings for fit in fits]), *by_component),
        "scores": observations.wrap(scores.reshape(-1, *weights.shape[:-1]), *by_component, first=True),
        "explained_variance_ratio": (by_component, gathered([fit.explained for fit in fits])),
        "n_nonzero": (by_component, counts),
        "sparsity": (along, 1 - counts.mean(axis=-1) / features.n_present),
        "objective": ((*by_component, "iteration"), gathered(objective))
        if request.mu is None
        else ((*along, "iteration"), gathered(objective[:, 0])),
        "converged": (along, gathered([fit.converged for fit in fits])),
        "n_iter": (along, gathered([max(map(len, fit.traces)) - 1 for fit in fits])),
    }
    if "n_nonzero" in along:
        del variables["n_nonzero"]
    if len(problem.allowed) < weights.shape[-1]:
        variables["excluded"] = features.wrap(1.0 - np.isin(np.arange(weights.shape[-1]), problem.allowed))
    recorded = {
        "k": request.k,
        "component": np.arange(1, request.k + 1),
        "iteration": np.arange(objective.shape[-1]),
        "reg": request.reg,
        "block": request.mu is not None,
        "mu": 1.0 if request.mu is None else _coordinate(request.mu),
        "sign": int(request.non_negative),
        "centered": arguments.center,
        "standardize": arguments.standardize,
    }
    variables |= {**checks, **cycle_baseline(problem.table, prepared)}
    return prepared.result(
        method, variables, {**coords, **recorded}, **(problem.splits.record if checks else {})
    )


def _padded(traces: Sequence[Sequence[Sequence[float]]]) -> Array:
    """Traces by fit and component, with NaN after each has stopped."""
    length = max(len(trace) for own in traces for trace in own)
    return np.array([[[*trace, *[np.nan] * (length - len(trace))] for trace in own] for own in traces])

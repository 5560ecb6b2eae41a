"""`gpower` and `gpower_path`: principal components that each use a few features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...algorithms.gpower.fit import SparseComponents
from ...arguments import listed, shared_arguments
from ...labels import Dim, Variables
from ...labels.fitting.pairwise import MissingOrPairwise
from ...matrix import Array
from ...runtime import Callback, report, running, warn, warn_not_converged
from ..components import with_defaults
from ..selecting import Selecting
from .problem import Problem, check_rho, open_problem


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

    Give exactly one of `rho`, `n_nonzero` and `sparsity`.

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
        `objective`, `converged` and `n_iter`. Its accessor has `summary`, `selected`, `transform`,
        `inverse_transform`, `reconstruct`, `score` and `plot`.

    Examples
    --------
    >>> fit = xdecomp.datasets.load_breast_cancer().decomp.gpower(k=3, n_nonzero=5, standardize=True)
    >>> fit.decomp.selected()
    """
    with running("gpower", progress, callback):
        problem = open_problem(
            data,
            k=k,
            rho=rho,
            n_nonzero=n_nonzero,
            sparsity=sparsity,
            reg=reg,
            block=block,
            mu=mu,
            sign=sign,
            exclude=exclude,
            weights=weights,
            adjust=adjust,
            center=center,
            standardize=standardize,
            max_iter=max_iter,
            tol=tol,
            dim=dim,
            variables=variables,
            missing=missing,
            feature_weights=feature_weights,
            random_state=random_state,
        )
        settings = problem.settings
        fit = problem.solver().fit(settings)
        if settings.counts is not None:
            _warn_if_short(fit.weights, settings.counts, settings.non_negative)
        return _result(
            "gpower", problem, [fit], {} if settings.rho is None else {"rho": _coordinate(settings.rho)}
        )


@shared_arguments
def gpower_path(
    data: Any,
    k: int,
    rho: Sequence[float],
    *,
    reg: str = "l1",
    block: bool = False,
    mu: float | Sequence[float] = 1,
    sign: int | None = None,
    exclude: Any = None,
    weights: Any = None,
    adjust: Any = None,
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
    """`gpower` at several penalties, with the data's statistics computed once.

    Parameters
    ----------
    k : int
        The number of components.
    rho : sequence of float
        Distinct penalties in [0, 1). Each applies to every component.
    reg, block, mu, sign, exclude, weights, center, max_iter, tol
        As in `gpower`.

    Returns
    -------
    xarray.Dataset
        The variables of `gpower` along a `rho` dimension. ``path.sel(rho=...)`` is a result like `gpower`'s.

    Examples
    --------
    >>> data = xdecomp.datasets.load_breast_cancer()
    >>> path = data.decomp.gpower_path(k=2, rho=[0.1, 0.3, 0.5], standardize=True)
    >>> path.sel(rho=0.5).decomp.selected()
    """
    rhos = [check_rho(value) for value in listed("rho", rho)]
    if len(set(rhos)) < len(rhos):
        raise ValueError(f"rho must be a list of distinct penalties, such as [0.1, 0.2, 0.4], not {rho!r}.")
    with running("gpower_path", progress, callback):
        problem = open_problem(
            data,
            k=k,
            rho=rhos[0],
            n_fits=len(rhos),
            reg=reg,
            block=block,
            mu=mu,
            sign=sign,
            exclude=exclude,
            weights=weights,
            adjust=adjust,
            center=center,
            standardize=standardize,
            max_iter=max_iter,
            tol=tol,
            dim=dim,
            variables=variables,
            missing=missing,
            feature_weights=feature_weights,
            random_state=random_state,
        )
        solver, fits = problem.solver(), []
        for value in rhos:
            fits.append(solver.fit(replace(problem.settings, rho=np.full(solver.k, value))))
            report("path", len(fits), len(rhos), rho=value)
        return _result("gpower_path", problem, fits, {"rho": np.array(rhos)})


def selecting(data: Any, groups: Any, **arguments: Any) -> Selecting:
    """`gpower`'s weights on samples of the rows."""
    problem = open_problem(**with_defaults(gpower, data, arguments), groups=groups)
    return Selecting(problem.prepared, problem.sampling, problem.select, components=True)


def _warn_if_short(weights: Array, counts: Array, non_negative: bool) -> None:
    if (short := np.flatnonzero(np.count_nonzero(weights, axis=1) < counts)).size:
        cause = "would need a negative weight" if non_negative else "are uncorrelated with it"
        warn(
            f"Component {short[0] + 1} has fewer than the {counts[short[0]]:,} non-zero weights asked for, "
            f"because the other features {cause}, or are used up by earlier components."
        )


def _coordinate(values: Array) -> Any:
    return values[0] if np.all(values == values[0]) else ("component", values)


def _result(
    method: str, problem: Problem, fits: Sequence[SparseComponents], coords: Mapping[str, Any]
) -> xr.Dataset:
    prepared, settings = problem.prepared, problem.settings
    features, observations = prepared.layout.features, prepared.layout.observations
    if not all(fit.converged for fit in fits):
        warn_not_converged(method, settings.max_iter, "Raise max_iter or tol.")
    along = ("rho",) if method == "gpower_path" else ()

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
        if settings.mu is None
        else ((*along, "iteration"), gathered(objective[:, 0])),
        "converged": (along, gathered([fit.converged for fit in fits])),
        "n_iter": (along, gathered([max(map(len, fit.traces)) - 1 for fit in fits])),
    }
    if len(problem.allowed) < weights.shape[-1]:
        variables["excluded"] = features.wrap(1.0 - np.isin(np.arange(weights.shape[-1]), problem.allowed))
    recorded = {
        "k": settings.k,
        "component": np.arange(1, settings.k + 1),
        "iteration": np.arange(objective.shape[-1]),
        "reg": settings.reg,
        "block": settings.mu is not None,
        "mu": 1.0 if settings.mu is None else _coordinate(settings.mu),
        "sign": int(settings.non_negative),
        "centered": problem.center,
        "standardize": problem.standardize,
    }
    return prepared.result(method, variables, {**coords, **recorded})


def _padded(traces: Sequence[Sequence[Sequence[float]]]) -> Array:
    """Traces by fit and component, with NaN after each has stopped."""
    length = max(len(trace) for own in traces for trace in own)
    return np.array([[[*trace, *[np.nan] * (length - len(trace))] for trace in own] for own in traces])

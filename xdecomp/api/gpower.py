"""`gpower` and `gpower_path`: principal components that each use a few features."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.gpower.fit import GPower, Penalty, SparseComponents
from ..algorithms.gpower.sources import wants_gram
from ..arguments import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_rank_fits,
    check_seed,
    listed,
    shared_arguments,
)
from ..labels import Dim, Missing, Prepared, Variables, open_table, prepare
from ..matrix import Array
from ..runtime import Callback, report, running, warn, warn_not_converged

_check_rho = partial(
    check_number,
    "rho",
    interval="[0, 1)",
    hint="From 1 up, no feature passes the threshold. Try 0.1, or n_nonzero.",
)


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
    center: bool = True,
    standardize: bool = False,
    max_iter: int = 1000,
    tol: float = 1e-4,
    dim: Dim = None,
    variables: Variables = None,
    missing: Missing = "raise",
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
        The exact number of non-zero weights: one value, or one for each component.
    sparsity : float, optional
        The share of all weights that are zero, in [0, 1).
    reg : {"l1", "l0"}
        Whether `rho` penalises the weights' absolute values or their number.
    block : bool
        Fit the components together, instead of one after another with deflation in between.
    mu : float or sequence of float
        Each component's importance in the block method. Distinct values pull towards the principal axes.
    center : bool
        Subtract each feature's mean.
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
        `reconstruct` and `plot`.

    Examples
    --------
    >>> fit = xdecomp.datasets.load_breast_cancer().decomp.gpower(k=3, n_nonzero=5, standardize=True)
    >>> fit.decomp.selected()
    """
    settings = _Settings(k, reg, block, mu, center, standardize, max_iter, tol, random_state)
    ways = {"rho": rho, "n_nonzero": n_nonzero, "sparsity": sparsity}
    if len(given := [name for name, value in ways.items() if value is not None]) != 1:
        raise ValueError(
            f"Give exactly one of rho, n_nonzero and sparsity, but {' and '.join(given) or 'none'} "
            f"{'were' if given else 'was'} given. For example, n_nonzero=10 keeps ten features in each component."
        )
    rhos = None if rho is None else _per_component("rho", rho, settings.k, _check_rho)
    counts = None
    if n_nonzero is not None:
        check = partial(check_count, "n_nonzero", hint="For a share of zeros, pass sparsity.")
        counts = _per_component("n_nonzero", n_nonzero, settings.k, check)
    if sparsity is not None:
        sparsity = check_number("sparsity", sparsity, "[0, 1)", "It is the share of weights that are zero.")
    with running("gpower", progress, callback):
        prepared, solver = settings.open(data, 1, dim, variables, missing, feature_weights)
        if sparsity is not None:
            counts = _counts_for(sparsity, settings.k, prepared)
        elif counts is not None and counts.max() > (usable := prepared.matrix.shape[1]):
            raise ValueError(
                f"n_nonzero={counts.max()} is more than the {usable:,} usable features; constant and missing "
                f"ones do not count. Pass at most {usable:,}."
            )
        fit = solver.fit(Penalty(settings.reg, rhos, counts, settings.mu))
        if (
            counts is not None
            and (short := np.flatnonzero(np.count_nonzero(fit.weights, axis=1) < counts)).size
        ):
            warn(
                f"Component {short[0] + 1} has fewer than the {counts[short[0]]:,} non-zero weights asked for, "
                "because the other features are uncorrelated with it, or used up by earlier components."
            )
        return settings.result("gpower", prepared, [fit], {} if rhos is None else {"rho": _coordinate(rhos)})


@shared_arguments
def gpower_path(
    data: Any,
    k: int,
    rho: Sequence[float],
    *,
    reg: str = "l1",
    block: bool = False,
    mu: float | Sequence[float] = 1,
    center: bool = True,
    standardize: bool = False,
    max_iter: int = 1000,
    tol: float = 1e-4,
    dim: Dim = None,
    variables: Variables = None,
    missing: Missing = "raise",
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
    reg, block, mu, center, max_iter, tol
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
    settings = _Settings(k, reg, block, mu, center, standardize, max_iter, tol, random_state)
    rhos = [_check_rho(value) for value in listed("rho", rho)]
    if len(set(rhos)) < len(rhos):
        raise ValueError(f"rho must be a list of distinct penalties, such as [0.1, 0.2, 0.4], not {rho!r}.")
    with running("gpower_path", progress, callback):
        prepared, solver = settings.open(data, len(rhos), dim, variables, missing, feature_weights)
        fits = []
        for value in rhos:
            fits.append(solver.fit(Penalty(settings.reg, np.full(settings.k, value), None, settings.mu)))
            report("path", len(fits), len(rhos), rho=value)
        return settings.result("gpower_path", prepared, fits, {"rho": np.array(rhos)})


def _per_component(name: str, value: Any, k: int, check: Callable[[Any], float]) -> Array:
    values = listed(name, value)
    if len(values) not in (1, k):
        hint = " To compare several penalties, use gpower_path." if name == "rho" else ""
        raise ValueError(
            f"{name} must be one value, or one for each of the k={k} components, but it has {len(values)}.{hint}"
        )
    return np.resize([check(entry) for entry in values], k)


def _coordinate(values: Array) -> Any:
    return values[0] if np.all(values == values[0]) else ("component", values)


def _counts_for(sparsity: float, k: int, prepared: Prepared) -> Array:
    """The weights that leave the share nearest to `sparsity`, spread evenly, with any extra ones first."""
    p = prepared.layout.features.n_present
    each, extra = divmod(round((1 - sparsity) * p * k), k)
    if not each:
        raise ValueError(
            f"sparsity={sparsity} leaves a component empty, because there are only {p:,} features. Pass a "
            f"sparsity of at most {np.floor((1 - 1 / p) * 1e6) / 1e6:g}, or n_nonzero=1."
        )
    return np.minimum(each + (np.arange(k) < extra), prepared.matrix.shape[1])


class _Settings:
    """The arguments that both functions take, checked before anything is read."""

    def __init__(
        self,
        k: Any,
        reg: Any,
        block: Any,
        mu: Any,
        center: Any,
        standardize: Any,
        max_iter: Any,
        tol: Any,
        seed: Any,
    ) -> None:
        self.k, self.reg = check_count("k", k), check_choice("reg", reg, ("l1", "l0"))
        mu = _per_component("mu", mu, self.k, partial(check_number, "mu", interval="(0, inf)"))
        self.mu = mu if check_flag("block", block) else None
        if self.mu is None and np.ptp(mu):
            warn("mu has no effect on components that are fitted one at a time. Pass block=True to use it.")
        self.standardize = check_flag("standardize", standardize)
        self.center = check_flag("center", center) or self.standardize
        self.max_iter, self.tol = check_count("max_iter", max_iter), check_number("tol", tol, "[0, inf)")
        self.seed = check_seed(seed)

    def open(
        self, data: Any, n_fits: int, dim: Dim, variables: Variables, missing: Missing, feature_weights: Any
    ) -> tuple[Prepared, GPower]:
        prepared = prepare(
            open_table(data, dim, variables),
            center=self.center,
            standardize=self.standardize,
            missing=missing,
            feature_weights=feature_weights,
            rank=partial(wants_gram, k=self.k * n_fits),
        )
        check_rank_fits(self.k, prepared.matrix.shape)
        return prepared, GPower(prepared.matrix, self.k, self.max_iter, self.tol, self.seed, n_fits)

    def result(
        self, method: str, prepared: Prepared, fits: Sequence[SparseComponents], coords: Mapping[str, Any]
    ) -> xr.Dataset:
        features, observations, k = prepared.layout.features, prepared.layout.observations, self.k
        if not all(fit.converged for fit in fits):
            warn_not_converged(method, self.max_iter, "Raise max_iter or tol.")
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
            if self.mu is None
            else ((*along, "iteration"), gathered(objective[:, 0])),
            "converged": (along, gathered([fit.converged for fit in fits])),
            "n_iter": (along, gathered([max(map(len, fit.traces)) - 1 for fit in fits])),
        }
        settings = {
            "k": k,
            "component": np.arange(1, k + 1),
            "iteration": np.arange(objective.shape[-1]),
            "reg": self.reg,
            "block": self.mu is not None,
            "mu": 1.0 if self.mu is None else _coordinate(self.mu),
            "centered": self.center,
            "standardize": self.standardize,
        }
        return prepared.result(method, variables, {**coords, **settings})


def _padded(traces: Sequence[Sequence[Sequence[float]]]) -> Array:
    """Traces by fit and component, with NaN after each has stopped."""
    length = max(len(trace) for own in traces for trace in own)
    return np.array([[[*trace, *[np.nan] * (length - len(trace))] for trace in own] for own in traces])

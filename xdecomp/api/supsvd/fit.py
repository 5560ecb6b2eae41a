"""`supsvd`: a low-rank decomposition whose scores are partly driven by covariates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from ...algorithms.supsvd.fit import SupervisedSvd
from ...arguments import shared_arguments
from ...labels import Dim, Missing, Variables
from ...runtime import Callback, running, warn, warn_not_converged
from ..components import sample_weights, with_defaults
from ..selecting import Selecting
from .problem import Problem, open_problem


@shared_arguments
def supsvd(
    data: Any,
    y: Any,
    k: int | Literal["bic"],
    *,
    n_nonzero: int | Sequence[int] | None = None,
    ridge: float | None = None,
    weights: Any = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    standardize: bool = False,
    max_iter: int = 10_000,
    tol: float = 1e-8,
    dim: Dim = None,
    variables: Variables = None,
    missing: Missing = "raise",
    feature_weights: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """Fit the supervised SVD model X = U Vᵀ + E, U = Y B + F, by maximum likelihood.

    It becomes PCA where the covariates Y say nothing, and reduced-rank regression where they fix the
    scores. X and Y are centred first.

    Parameters
    ----------
    y : str, list of str, labelled object or array
        The covariates. Labelled ones are matched to the observations by label. Text and categorical ones
        are dummy-coded against their first level. A field, with its mask, gives one for each cell, and
        `coef` comes back on its grid. They may outnumber the observations.
    k : int or "bic"
        The rank, or "bic" for the one with the least Bayesian information criterion, which may be 0. Features
        whose noise is shared, as in a smooth field, count as fewer.
    n_nonzero : int or sequence of int, optional
        Sparse loadings, with this many non-zeros: one value, or one for each component.
    ridge : float, optional
        The penalty on B, for standardised covariates and the mean squared error. By default the folds
        choose it. 0 gives least squares, as in the paper.
    weights : str or array, optional
        The observations' weights. Only their proportions matter.
    cv : int, scikit-learn splitter or (train, test) pairs, optional
        The folds for the ridge and for `supervised_ratio`. The default is 5, as blocks along time. 0 measures
        the ratio on the fitted rows.
    max_iter : int
        The most steps.
    tol : float
        Stop once the log-likelihood per observation rises by less than this.

    Returns
    -------
    xarray.Dataset
        `loadings` (V), `scores` (U), `coef` (B), `ridge`, `noise_variance` (of E), `score_variance` (of F),
        `supervised_ratio` (the share of each score's variance that y explains in held-out rows),
        `explained_variance_ratio`, `log_likelihood`, `log_likelihood_trace`, `converged`, `n_iter` and,
        with ``k="bic"``, `bic`. Its accessor has `summary`, `selected`, `transform`, `predict`,
        `inverse_transform`, `reconstruct`, `score` and `plot`.

    Examples
    --------
    >>> data = xdecomp.datasets.load_breast_cancer()
    >>> fit = data.decomp.supsvd("diagnosis", k=2, standardize=True)
    >>> fit.supervised_ratio
    """
    with running("supsvd", progress, callback):
        problem = open_problem(
            data,
            y=y,
            k=k,
            n_nonzero=n_nonzero,
            ridge=ridge,
            weights=weights,
            cv=cv,
            groups=groups,
            time=time,
            standardize=standardize,
            max_iter=max_iter,
            tol=tol,
            dim=dim,
            variables=variables,
            missing=missing,
            feature_weights=feature_weights,
            random_state=random_state,
        )
        fit = problem.fit()
    if not fit.converged:
        warn_not_converged("supsvd", problem.settings.max_iter, "Raise max_iter or tol, or lower k.")
    if fit.is_noise_free:
        warn(
            f"The data is noise-free at k={len(fit.loadings)}: the components leave under 1e-12 of its variance, "
            "so noise_variance and log_likelihood are held at that floor. If the features' units differ by many "
            "orders of magnitude, pass standardize=True."
        )
    return _result(problem, fit)


def selecting(data: Any, groups: Any, **arguments: Any) -> Selecting:
    """`supsvd`'s sparse loadings on samples of the rows."""
    given = with_defaults(supsvd, data, arguments)
    if given["n_nonzero"] is None or isinstance(given["k"], str):
        raise ValueError(
            "The stability of supsvd needs n_nonzero, since dense loadings select every feature, and a number as k."
        )
    problem = open_problem(**given | {"groups": groups})
    return Selecting(problem.prepared, problem.sampling, problem.select, components=True)


def _result(problem: Problem, fit: SupervisedSvd) -> xr.Dataset:
    prepared, coding, weights = problem.prepared, problem.coding, sample_weights(problem.prepared)
    layout, components = prepared.layout, np.arange(1, len(fit.loadings) + 1)
    means = np.average(problem.covariates, axis=0, weights=weights)
    squares = weights @ (problem.covariates - means) ** 2
    variables = {
        "loadings": layout.features.wrap(fit.loadings, "component"),
        "scores": layout.observations.wrap(fit.scores, "component", first=True),
        "score_weights": layout.features.wrap(fit.score_weights, "component"),
        "coef": (("covariate", "component"), fit.coef),
        "noise_variance": fit.noise_variance,
        "score_variance": ("component", fit.score_covariance.diagonal().copy()),
        "supervised_ratio": ("component", fit.supervised_ratio),
        "supervised_covariance": (("component", "other_component"), fit.supervised_covariance),
        "explained_variance_ratio": ("component", fit.explained),
        "covariate_center": ("covariate", means),
        "covariate_scale": (
            "covariate",
            np.sqrt(squares / (weights.sum() - weights @ weights / weights.sum())),
        ),
        "ridge": fit.ridge,
        "log_likelihood": fit.trace[-1],
        "log_likelihood_trace": ("iteration", fit.trace),
        "converged": fit.converged,
        "n_iter": len(fit.trace) - 1,
    }
    coords = {
        "k": len(components),
        "component": components,
        "other_component": components,
        "covariate": np.array(coding.names, dtype=object),
        "iteration": np.arange(len(fit.trace)),
        "standardize": problem.standardize,
    }
    if problem.settings.counts is not None:
        variables["n_nonzero"] = "component", np.count_nonzero(fit.loadings, axis=1)
        variables["score_covariance"] = ("component", "other_component"), fit.score_covariance
    if fit.bic:
        variables["bic"], coords["candidate_k"] = ("candidate_k", list(fit.bic.values())), list(fit.bic)
    if problem.grid is not None:
        variables, coords = problem.grid.spread(variables, coords, layout)
    return prepared.result(
        "supsvd", variables, coords, covariate_coding=coding.to_json(), **fit.splits.record
    )

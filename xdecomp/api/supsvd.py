"""`supsvd`: a low-rank decomposition whose scores are partly driven by covariates."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

import numpy as np
import xarray as xr

from ..algorithms.supsvd.fit import SupervisedSvd, supervised_svd, wants_gram
from ..arguments import check_count, check_flag, check_number, check_seed, plain, shared_arguments
from ..labels import Dim, Missing, Prepared, Variables, names_in, observation_values, open_table, prepare
from ..labels.covariates import Coding, factorised
from ..matrix import Array
from ..runtime import Callback, running, warn, warn_not_converged


@shared_arguments
def supsvd(
    data: Any,
    y: Any,
    k: int | Literal["bic"],
    *,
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
        are dummy-coded against their first level.
    k : int or "bic"
        The rank, or "bic" for the one with the least Bayesian information criterion.
    max_iter : int
        The most steps.
    tol : float
        Stop once the log-likelihood per observation rises by less than this.

    Returns
    -------
    xarray.Dataset
        `loadings` (V), `scores` (U), `coef` (B), `noise_variance` (of E), `score_variance` (of F),
        `supervised_ratio` (the share of each score's variance that y explains),
        `explained_variance_ratio`, `log_likelihood`, `log_likelihood_trace`, `converged`, `n_iter` and,
        with ``k="bic"``, `bic`. Its accessor has `summary`, `selected`, `transform`, `predict`,
        `reconstruct` and `plot`.

    Examples
    --------
    >>> data = xdecomp.datasets.load_breast_cancer()
    >>> fit = data.decomp.supsvd("diagnosis", k=2, standardize=True)
    >>> fit.supervised_ratio
    """
    k = plain(k)
    rank = None if isinstance(k, str) and k == "bic" else check_count("k", k, hint="Or pass k='bic'.")
    standardize, seed = check_flag("standardize", standardize), check_seed(random_state)
    max_iter, tol = check_count("max_iter", max_iter), check_number("tol", tol, "[0, inf)")
    if y is None or (isinstance(y, list | tuple) and not y):
        raise ValueError(
            f"y must name or hold at least one covariate, not {y!r}. For plain PCA, use var_exp."
        )
    with running("supsvd", progress, callback):
        table = open_table(data, dim, variables, names_in(y))
        values = observation_values(table, y, "y")
        unknown = values.isna().to_numpy().any(axis=1)
        prepared = prepare(
            table,
            center=True,
            standardize=standardize,
            missing=missing,
            feature_weights=feature_weights,
            targets={"y": unknown},
            rank=partial(wants_gram, k=rank),
            ignored=unknown if missing == "drop" and not unknown.all() else None,
        )
        observations = prepared.layout.observations
        _check_rank(rank, *prepared.matrix.shape)
        if observations.kept is not None:
            values = values.iloc[observations.kept]
        coding = Coding.learn(values, [name for name in names_in(y) if name in _variable_names(data, y)])
        kept = observations if observations.kept is None else observations.subset(observations.kept, "point")
        means, basis, triangle = factorised(coding.encode(values, kept), coding.names)
        fit = supervised_svd(prepared.matrix, basis, triangle, rank, max_iter, tol, seed)
    if not fit.converged:
        warn_not_converged("supsvd", max_iter, "Raise max_iter or tol, or lower k.")
    if fit.is_noise_free:
        warn(
            f"The data is noise-free at k={len(fit.loadings)}: the components leave under 1e-12 of its variance, "
            "so noise_variance and log_likelihood are held at that floor. If the features' units differ by many "
            "orders of magnitude, pass standardize=True."
        )
    return _result(prepared, fit, coding, means, standardize)


def _variable_names(data: Any, y: Any) -> Any:
    """The names under which a Dataset of new observations would hold the covariates."""
    if isinstance(y, xr.Dataset):
        return y.variables
    return data.variables if isinstance(data, xr.Dataset) else getattr(data, "coords", ())


def _check_rank(k: int | None, n: int, p: int) -> None:
    most = min(n - 1, p - 1)
    if not most:
        raise ValueError("The data has one usable feature, but a supervised SVD needs at least two.")
    if k is not None and k > most:
        raise ValueError(
            f"k={k} is too high a rank: it must be below both the {n:,} observations and the {p:,} usable "
            f"features, so that some noise is left. Pass a k of at most {most:,}, or k='bic'."
        )


def _result(
    prepared: Prepared, fit: SupervisedSvd, coding: Coding, means: Array, standardize: bool
) -> xr.Dataset:
    layout, components = prepared.layout, np.arange(1, len(fit.loadings) + 1)
    supervised = fit.supervised_covariance.diagonal()
    total = supervised + fit.score_variance
    variables = {
        "loadings": layout.features.wrap(fit.loadings, "component"),
        "scores": layout.observations.wrap(fit.scores, "component", first=True),
        "coef": (("covariate", "component"), fit.coef),
        "noise_variance": fit.noise_variance,
        "score_variance": ("component", fit.score_variance),
        "supervised_ratio": ("component", supervised / np.where(total > 0, total, 1)),
        "supervised_covariance": (("component", "other_component"), fit.supervised_covariance),
        "explained_variance_ratio": ("component", fit.explained),
        "covariate_center": ("covariate", means),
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
        "standardize": standardize,
    }
    if fit.bic:
        variables["bic"], coords["candidate_k"] = ("candidate_k", list(fit.bic.values())), list(fit.bic)
    return prepared.result("supsvd", variables, coords, covariate_coding=coding.to_json())

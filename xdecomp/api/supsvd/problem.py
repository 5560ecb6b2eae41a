"""SupSVD's arguments checked, and its data and covariates prepared, for one fit or for resamples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import xarray as xr

from ...algorithms.supsvd.fit import SupervisedSvd, sample_loadings, supervised_svd
from ...algorithms.supsvd.regression import needs_ridge
from ...algorithms.supsvd.study import Settings
from ...arguments import check_count, check_flag, check_number, check_seed, plain
from ...labels import Dim, Missing, Prepared, Variables, names_in, open_table, prepare
from ...labels.fitting.folds import observation_weights, sampling_of
from ...labels.matching.covariates import Coding, centred, factorised
from ...labels.matching.fields import field_values
from ...labels.recording.grid import Grid
from ...linalg import over_samples
from ...matrix import Array, planner
from ...validation import Sampling, Splits
from ..components import check_components_fit, checked_counts, sample_weights


@dataclass(frozen=True)
class Problem:
    """`covariates` has a row for each of the matrix's. Least squares works on them times `whitening`."""

    prepared: Prepared
    sampling: Sampling
    coding: Coding
    grid: Grid | None
    covariates: Array
    whitening: Array | None
    settings: Settings
    cv: Any
    standardize: bool

    def fit(self) -> SupervisedSvd:
        covariates, whitening = self.covariates, self.whitening
        if whitening is not None:
            covariates = (covariates - covariates.mean(axis=0)) @ whitening
        splitter = None if self.cv == 0 else self._splits
        prepared = self.prepared
        fit = supervised_svd(
            prepared.matrix, prepared.weighted, sample_weights(prepared), covariates, splitter, self.settings
        )
        return fit if whitening is None else replace(fit, coef=whitening @ fit.coef)

    def _splits(self, keys: Array) -> Splits:
        # Slow covariates can bridge a held-out block of any slow score, from the times on either side of it.
        sampling = self.sampling.ordered_by(keys).spaced_for(
            (self.covariates / self.covariates.std(axis=0)).T
        )
        return sampling.splits(self.cv, self.settings.seed)

    def select(self, masks: Sequence[Array]) -> list[Array]:
        return over_samples(
            partial(sample_loadings, covariates=self.covariates, settings=self.settings),
            self.prepared.matrix,
            [sample_weights(self.prepared) * mask for mask in masks],
            center=True,
            standardize=self.standardize,
            n_products=self.settings.n_products,
        )


def open_problem(
    data: Any,
    *,
    y: Any,
    k: Any,
    n_nonzero: Any,
    weights: Any,
    cv: Any,
    groups: Any,
    time: Any,
    standardize: bool,
    max_iter: int,
    tol: float,
    dim: Dim,
    variables: Variables,
    missing: Missing,
    feature_weights: Any,
    random_state: int,
) -> Problem:
    """Whatever can be checked without reading the data is checked first."""
    k, cv = plain(k), plain(cv)
    k = None if isinstance(k, str) and k == "bic" else check_count("k", k, hint="Or pass k='bic'.")
    standardize, seed = check_flag("standardize", standardize), check_seed(random_state)
    max_iter, tol = check_count("max_iter", max_iter), check_number("tol", tol, "[0, inf)")
    if y is None or (isinstance(y, list | tuple) and not y):
        raise ValueError(
            f"y must name or hold at least one covariate, not {y!r}. For plain PCA, use var_exp."
        )
    if k is None and np.size(n_nonzero) > 1:
        raise ValueError(
            "With k='bic' the number of components is not known, so n_nonzero must be one value."
        )
    if isinstance(cv, bool):
        raise TypeError(f"cv must be a number of folds, 0 for none, or a scikit-learn splitter, not {cv!r}.")
    table = open_table(data, dim, variables, names_in(y, weights, groups, time))
    if k is not None and k > min(table.store.shape):
        _check_rank(k, *table.store.shape)
    check_components_fit(k or 1, table)
    settings = Settings(k, checked_counts(n_nonzero, k or 1, table.store.shape[1]), max_iter, tol, seed)
    (values, grid), row_weights = (
        field_values(table, y, "y", "covariate"),
        observation_weights(table, weights),
    )
    targets, ignored = {"y": values.isna().to_numpy().any(axis=1)}, np.zeros(len(values), bool)
    if row_weights is not None:
        targets["weights"], ignored = np.isnan(row_weights), row_weights == 0
        row_weights = np.nan_to_num(row_weights, nan=1)
    # Observations that will be dropped need not be read.
    if missing == "drop" and not np.all(unknown := np.any([ignored, *targets.values()], axis=0)):
        ignored = unknown
    prepared = prepare(
        table,
        center=True,
        standardize=standardize,
        missing=missing,
        feature_weights=feature_weights,
        weights=row_weights,
        targets=targets,
        rank=partial(planner.prefers_gram, n_products=settings.n_products),
        ignored=ignored,
    )
    observations = prepared.layout.observations
    _check_rank(k, *prepared.matrix.shape)
    checked_counts(settings.counts, k or 1, prepared.matrix.shape[1])
    if observations.kept is not None:
        values = values.iloc[observations.kept]
    sources = [name for name in names_in(y) if name in _variable_names(data, y)]
    coding = Coding.learn(values, sources, any_number=True)
    kept = observations if observations.kept is None else observations.subset(observations.kept, "point")
    covariates, whitening = coding.encode(values, kept), None
    if needs_ridge(covariates.shape[1], sample_weights(prepared)):
        centred(covariates, coding.names)
    else:
        triangle = factorised(covariates, coding.names)[2]
        whitening = scipy.linalg.solve_triangular(triangle, np.eye(len(triangle)))
    sampling = sampling_of(table, observations, groups, time)
    return Problem(prepared, sampling, coding, grid, covariates, whitening, settings, cv, standardize)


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

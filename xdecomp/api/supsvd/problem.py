"""SupSVD's arguments checked, and its data and covariates prepared, for one fit or for resamples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...algorithms.supsvd.fit import SupervisedSvd, sample_loadings, supervised_svd
from ...algorithms.supsvd.study import Settings
from ...arguments import check_count, check_cv, check_flag, check_number, check_seed, plain
from ...labels import Dim, Missing, Prepared, Variables, names_in, open_table, prepare
from ...labels.fitting.folds import observation_weights, sampling_of, warn_if_ordered
from ...labels.matching.covariates import Coding, centred, factorised
from ...labels.matching.fields import field_values
from ...labels.matching.targets import gaps_in
from ...labels.recording.grid import Grid
from ...linalg import Covariance, over_samples
from ...matrix import Array, Sample, planner
from ...validation import Sampling, Splits
from ..components import check_components_fit, checked_counts, sample_weights

# Among so few covariates, one that the others span is a slip, and would spoil the reading of their coefficients.
_FEW_COVARIATES = 30


@dataclass(frozen=True)
class Problem:
    """`covariates` has a row for each of the matrix's. `grid` is theirs, if they are a field."""

    prepared: Prepared
    sampling: Sampling
    coding: Coding
    grid: Grid | None
    covariates: Array
    settings: Settings
    cv: Any
    time: Any
    standardize: bool

    def fit(self) -> SupervisedSvd:
        prepared, has_folds = self.prepared, self.cv != 0 or self.settings.ridge is None
        fit = supervised_svd(
            prepared.matrix,
            prepared.weighted,
            sample_weights(prepared),
            self.covariates,
            self._splits if has_folds else None,
            self.settings,
        )
        return replace(fit, supervised_ratio=fit.fitted_ratio) if self.cv == 0 else fit

    def _splits(self, keys: Array, covariates: Array) -> Splits:
        warn_if_ordered(self.sampling, self.time, self.prepared.matrix, self.covariates.T, self.cv)
        # Slow covariates can bridge a held-out block of any slow score, from the times on either side of it.
        return (
            self.sampling.ordered_by(keys)
            .spaced_for(covariates.T)
            .splits(None if self.cv == 0 else self.cv, self.settings.seed)
        )

    def select(self, masks: Sequence[Array]) -> list[Array]:
        """The ridge is chosen once, on all the rows."""
        settings, weights = self.settings, sample_weights(self.prepared)
        ridge = self.fit().ridge if settings.ridge is None else settings.ridge

        def loadings(sample: Sample, covariance: Covariance) -> Array:
            # The same prior weighs more against fewer rows.
            own = replace(settings, ridge=ridge * weights.sum() / (weights @ masks[sample.number]))
            return sample_loadings(sample, covariance, self.covariates, own)

        return over_samples(
            loadings,
            self.prepared.matrix,
            [weights * mask for mask in masks],
            center=True,
            standardize=self.standardize,
            n_products=settings.n_products,
        )


def open_problem(
    data: Any,
    *,
    y: Any,
    k: Any,
    n_nonzero: Any,
    ridge: Any,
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
    k, cv = plain(k), check_cv(cv)
    ridge = (
        None if ridge is None else check_number("ridge", ridge, "[0, inf)", "None lets the folds choose it.")
    )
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
    table = open_table(data, dim, variables, names_in(y, weights, groups, time))
    if k is not None and k > min(table.store.shape):
        _check_rank(k, *table.store.shape)
    check_components_fit(k or 1, table)
    settings = Settings(
        k, checked_counts(n_nonzero, k or 1, table.store.shape[1]), ridge, max_iter, tol, seed
    )
    values, grid = field_values(table, y, "y", "covariate")
    row_weights = observation_weights(table, weights)
    targets = gaps_in(values, "y") if grid is None else {"y": values.isna().to_numpy().any(axis=1)}
    ignored = np.zeros(len(values), bool)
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
    covariates, (n, q) = coding.encode(values, kept), (len(values), len(coding.names))
    if ridge == 0 and q >= n:
        raise ValueError(
            f"y has {q:,} covariates, but {n:,} observations allow at most {n - 1:,} with ridge=0. Leave that out."
        )
    # A field's cells are not the user's to weed out: a constant one gets no effect, and copies share theirs.
    if grid is None:
        is_strict = ridge == 0 or (ridge is None and q <= min(_FEW_COVARIATES, n / 2))
        (factorised if is_strict else centred)(covariates, coding.names)
    elif not np.ptp(covariates, axis=0).any():
        raise ValueError(
            "y is constant in every cell, so it can explain nothing. For plain PCA, use var_exp."
        )
    sampling = sampling_of(table, observations, groups, time)
    return Problem(prepared, sampling, coding, grid, covariates, settings, cv, time, standardize)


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

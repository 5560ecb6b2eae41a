"""GPower's data prepared, for one fit, a path, folds or resamples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ...algorithms.gpower.fit import GPower, n_products
from ...algorithms.gpower.held_out import CrossValidation, Fold, held_out_rows
from ...algorithms.gpower.request import Request
from ...arguments import check_number, check_rank_fits
from ...labels import names_in, open_table
from ...labels.fitting.folds import observation_weights, sampling_of, warn_if_ordered
from ...labels.fitting.pairwise import prepare_covariances
from ...labels.matching.feature_sets import feature_positions
from ...linalg import Covariance, over_samples
from ...linalg.pairwise import Pairwise, root_matrix
from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array, Sample, effective_rows, planner, resample, side_by_side
from ...runtime import warn
from ...runtime.caching import cached_property
from ...validation import Sampling, Splits
from ..components import check_components_fit, checked_counts, per_component, sample_weights
from .arguments import GPowerArguments, check_rho

Outcome = TypeVar("Outcome")


class GPowerProblem:
    """Whatever can be checked without reading the data is checked first.

    `allowed` lists the matrix's columns that may get a weight. `request` has no size if the arguments gave none.
    """

    def __init__(self, data: Any, arguments: GPowerArguments, n_fits: int = 1) -> None:
        self.arguments = given = arguments
        k, reserved = given.k, names_in(given.weights, given.adjust, given.groups, given.time)
        self.table = table = open_table(data, given.dim, given.variables, reserved)
        check_rank_fits(k, table.store.shape)
        check_components_fit(k, table)
        mu, rho = (
            per_component("mu", given.mu, k, partial(check_number, "mu", interval="(0, inf)")),
            given.rho,
        )
        if np.ptp(mu) and not given.block:
            warn("mu has no effect on components that are fitted one at a time. Pass block=True to use it.")
        if rho is not None:
            rho = per_component("rho", rho, k, check_rho, " To compare several penalties, use gpower_path.")
        counts = checked_counts(
            given.n_nonzero, k, table.store.shape[1], "For a share of zeros, pass sparsity."
        )
        excluded = feature_positions(table.layout.features, "exclude", given.exclude)

        self.n_products = n_products(k, is_counted=True) if rho is None else n_fits * n_products(k, False)
        self.ready = prepare_covariances(
            table,
            center=given.center,
            standardize=given.standardize,
            missing=given.missing,
            adjust=given.adjust,
            feature_weights=given.feature_weights,
            weights=observation_weights(table, given.weights),
            rank=partial(planner.prefers_gram, n_products=self.n_products),
        )
        self.prepared = prepared = self.ready.prepared
        self.weights = sample_weights(prepared)
        check_rank_fits(k, prepared.matrix.shape)
        self.allowed = allowed = np.flatnonzero(~np.isin(prepared.layout.features.positions, excluded))
        if len(allowed) < k:
            raise ValueError(
                f"exclude leaves {len(allowed):,} usable features, but k={k} components need at least {k}. "
                "Exclude fewer, or pass a smaller k."
            )
        if given.sparsity is None:
            counts = checked_counts(counts, k, len(allowed))
        else:
            counts = _counts_for(given.sparsity, k, prepared.layout.features.n_present).clip(max=len(allowed))
        method = given.reg, mu if given.block else None, bool(given.sign)
        self.request = Request(k, rho, counts, *method, given.max_iter, given.tol, given.random_state)

    @cached_property
    def solver(self) -> GPower:
        return self._solver(Covariance.of(self.ready.matrix, self.n_products), self.weights)

    def _solver(self, covariance: Covariance, weights: Array) -> GPower:
        return GPower(covariance, effective_rows(weights), self.allowed, self.arguments.k)

    @cached_property
    def sampling(self) -> Sampling:
        given = self.arguments
        return sampling_of(self.table, self.prepared.layout.observations, given.groups, given.time)

    @cached_property
    def splits(self) -> Splits:
        given, sampling, matrix = self.arguments, self.sampling, self.prepared.matrix
        modes = self.solver.factor[: max(given.k, 10)]
        scores = (matrix @ (modes.T / np.linalg.norm(modes, axis=1))).T
        warn_if_ordered(sampling, given.time, scores, cv=given.cv)
        # Every mode counts alike. A trend would otherwise widen the gap until each fold had to extrapolate.
        sampling = sampling.spaced_for(scores / np.linalg.norm(scores, axis=1, keepdims=True))
        # The folds choose the count, which should not depend on the order of the rows.
        sampling = sampling.ordered_by(np.vecdot(scores.T, scores.T))
        if not (splits := sampling.splits(given.cv, given.random_state)):
            cause = (
                "groups puts every observation in one group"
                if given.groups is not None
                else "There is one time"
            )
            raise ValueError(f"{cause}, so none can be held out. Pass n_nonzero and cv=0.")
        return splits

    def cross_validation(self) -> CrossValidation:
        splits, matrix, given = self.splits, self.prepared.matrix, self.arguments

        def over_folds(function: Callable[[Fold], Outcome]) -> list[Outcome]:
            def run(sample: Sample, solver: GPower) -> Outcome:
                rows = splits.tests[sample.number]
                test = held_out_rows(matrix, sample, rows, self.weights, given.k, given.random_state)
                return function(Fold.of(solver, test))

            return self._over_samples(run, splits.training_weights(self.weights))

        return CrossValidation(over_folds, matrix, splits, self.weights, given.k)

    def select(self, request: Request, masks: Sequence[Array]) -> list[Array]:
        """The weights for each sample of the rows."""
        return self._over_samples(
            lambda _, solver: solver.fit(request).weights, [self.weights * mask for mask in masks]
        )

    def _over_samples(
        self, function: Callable[[Sample, GPower], Outcome], weights_list: Sequence[Array]
    ) -> list[Outcome]:
        given, matrix, pairwise = self.arguments, self.prepared.matrix, self.ready.pairwise

        def run(sample: Sample, covariance: Covariance) -> Outcome:
            return function(sample, self._solver(covariance, sample.weights))

        if pairwise is None:
            scaling = {"center": given.center, "standardize": given.standardize}
            return over_samples(run, matrix, weights_list, **scaling, n_products=self.n_products)
        return side_by_side(
            lambda number: run(*self._pairwise(pairwise, weights_list[number], number)),
            range(len(weights_list)),
            matrix,
            128 * matrix.shape[1] ** 2,
        )

    def _pairwise(self, pairwise: Pairwise, weights: Array, number: int) -> tuple[Sample, Covariance]:
        """A sample with its own pairwise covariances, which also set its scale."""
        prepared, rows = self.prepared, weights > 0
        sample = resample(prepared.matrix, weights, center=self.arguments.center, standardize=False)
        if prepared.adjustment is not None:
            pairwise = pairwise.about(sample.matrix)
        gram, scale = pairwise.gram(pairwise.sums([rows])[0], rows), sample.scale
        if self.arguments.standardize:
            given = 1 if prepared.weights is None else prepared.weights[prepared.layout.features.positions]
            shares = gram.diagonal() / given**2 / (weights.sum() - weights @ weights / weights.sum())
            varies = shares > GRAM_ROUNDING
            scale = np.sqrt(np.where(varies, shares, 1))
            gram *= np.outer(varies / scale, varies / scale)
        return replace(sample, scale=scale, number=number), Covariance.of(root_matrix(gram), self.n_products)


def _counts_for(sparsity: float, k: int, p: int) -> Array:
    """The weights that leave the share nearest to `sparsity`, spread evenly, with any extra ones first."""
    each, extra = divmod(round((1 - sparsity) * p * k), k)
    if not each:
        raise ValueError(
            f"sparsity={sparsity} leaves a component empty, because there are only {p:,} features. Pass a "
            f"sparsity of at most {np.floor((1 - 1 / p) * 1e6) / 1e6:g}, or n_nonzero=1."
        )
    return each + (np.arange(k) < extra)

"""The passes over the data: its statistics before the search, and its projections and folds after."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import call
from typing import Any

import numpy as np

from ...linalg import Covariance
from ...matrix import Array, Matrix, effective_rows, side_by_side
from .regression import Regression, needs_ridge
from .search import ROUGH_TOL, Optimum, basis_bytes, maximise
from .sparse import maximise_sparse
from .statistics import Statistics
from .validation import Fold, matched, needs_refit

# What to plan for while the BIC has not yet chosen.
TYPICAL_RANK = 10


@dataclass(frozen=True)
class Settings:
    """With no `k`, the BIC picks it. `counts` has one entry, or one for each component."""

    k: int | None
    counts: Array | None
    max_iter: int
    tol: float
    seed: int

    @property
    def n_products(self) -> float:
        """About how many narrow products with the covariance the fit takes."""
        return 10 * TYPICAL_RANK if self.k is None else self.k + 7

    def maximise(self, statistics: Statistics, k: int, least_tol: float = 0) -> Optimum:
        tol = max(self.tol, least_tol)
        if self.counts is None or not k:
            return maximise(statistics, k, self.max_iter, tol)
        return maximise_sparse(statistics, np.resize(self.counts, k), self.max_iter, tol)


@dataclass(frozen=True, eq=False)
class Study:
    """A centred matrix, whose rows have these covariates and weights.

    `modes` are the principal scores, where they are needed to choose a ridge. `row_squares` deal the folds.
    """

    matrix: Matrix
    covariates: Array
    weights: Array
    settings: Settings
    modes: Array | None
    regression: Regression
    statistics: Statistics
    row_squares: Array

    @classmethod
    def of(
        cls,
        matrix: Matrix,
        covariance: Callable[[], Covariance],
        n_features: int,
        covariates: Array,
        weights: Array,
        settings: Settings,
        with_folds: bool = False,
    ) -> Study:
        """With least squares, all of it comes from one read."""
        k, modes, covariance = settings.k or TYPICAL_RANK, None, cache(covariance)
        if needs_ridge(covariates.shape[1], weights):
            modes = matrix @ covariance().leading(k, settings.seed)[1]
        regression, rows = Regression.of(covariates, weights, modes), np.flatnonzero(weights)
        operand = np.pad(regression.design(covariates) * weights[:, None], ((0, 0), (0, k + 2)))
        operand[rows, -k - 2 :] = np.random.default_rng(settings.seed).random((len(rows), k + 2)) - 0.5
        passes: list[Callable[[], Any]] = [covariance, lambda: matrix.T @ operand]
        passes.append(matrix.T.column_squares if with_folds else partial(np.empty, 0))
        held, product, row_squares = side_by_side(call, passes, matrix)
        total = float(held.squares.sum())
        cross, probes = np.hsplit(product / np.sqrt(total), [-k - 2])
        statistics = Statistics(held, total, cross, probes, n_features)
        return cls(matrix, covariates, weights, settings, modes, regression, statistics, row_squares)

    def optimum(self, k: int) -> Optimum:
        if (rank := (optimum := self.settings.maximise(self.statistics, k)).rank) < k:
            raise ValueError(
                f"k={k} is above the rank of the centred data: nothing but rounding is left after {rank} "
                f"component{'s' * (rank != 1)}. Pass a k of at most {rank}, or standardize=True if the features' "
                "units differ by many orders of magnitude."
            )
        return optimum

    def project(
        self, optimum: Optimum, mixing: Array, splits: Sequence[tuple[Array, Array]]
    ) -> tuple[Array, list[Array]]:
        """The data on the estimate's axes, and each fold's `sums`. The projections and the folds share a read.

        A fold's fit sees all of X, but only its training rows' covariates, so all folds share one covariance.
        """
        axes, statistics, settings = optimum.estimate.loadings, self.statistics, self.settings
        if not axes.size:
            return np.empty((len(self.weights), 0)), []
        folds = (Fold.of(split, self.covariates, self.weights, self.modes) for split in splits)
        if not needs_refit(statistics, optimum, effective_rows(self.weights), settings.counts is not None):
            scores = (projections := self.matrix @ axes) @ mixing.T
            return projections, [fold.sums(fold.products(scores), scores) for fold in folds]

        def refitted(fold: Fold) -> tuple[Fold, Array]:
            products = self.matrix.T @ fold.operand()
            cross = products[:, : fold.design.shape[1] - 1] / np.sqrt(statistics.total)
            own = settings.maximise(replace(statistics, cross=cross), len(mixing), ROUGH_TOL)
            return fold, products.T @ matched(own.estimate.loadings, axes) @ mixing.T

        passes: list[Callable[[], Any]] = [lambda: self.matrix @ axes]
        passes += [partial(refitted, fold) for fold in folds]
        state = basis_bytes(*axes.shape) + 3 * statistics.cross.nbytes
        projections, *pairs = side_by_side(call, passes, self.matrix, state)
        return projections, [fold.sums(products, projections @ mixing.T) for fold, products in pairs]

"""The pass over the data that gives its statistics, and their optimum under any ridge."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from ...linalg import Covariance
from ...matrix import Array, Matrix, effective_rows, side_by_side
from .regression import Regression
from .search import Optimum, maximise
from .sparse import maximise_sparse
from .statistics import Statistics

# What to plan for while the BIC has not yet chosen.
TYPICAL_RANK = 10
# For each row. Least squares on so many adds about this share to the error of a prediction.
_FEW_COVARIATES = 0.1


@dataclass(frozen=True)
class Settings:
    """The BIC picks a `k` of None, and the folds a `ridge` of None. `counts` has one entry, or k."""

    k: int | None
    counts: Array | None
    ridge: float | None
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

    `cross` is its product with the whitened covariates, which serves every ridge. `statistics` are those under
    `search_ridge`. `row_squares` deal the folds.
    """

    matrix: Matrix
    covariates: Array
    weights: Array
    settings: Settings
    regression: Regression
    cross: Array
    ridge: float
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
        """All of it comes from one read."""
        k, regression, rows = (
            settings.k or TYPICAL_RANK,
            Regression.of(covariates, weights),
            np.flatnonzero(weights),
        )
        operand = np.pad(regression.whitened(covariates) * weights[:, None], ((0, 0), (0, k + 2)))
        operand[rows, -k - 2 :] = np.random.default_rng(settings.seed).random((len(rows), k + 2)) - 0.5
        passes: list[Callable[[], Any]] = [covariance, lambda: matrix.T @ operand]
        passes.append(matrix.T.column_squares if with_folds else partial(np.empty, 0))
        held, product, row_squares = side_by_side(call, passes, matrix)
        total, (cross, probes) = float(held.squares.sum()), np.hsplit(product, [-k - 2])
        statistics = Statistics(held, total, cross / np.sqrt(total), probes / np.sqrt(total), n_features)
        study = cls(matrix, covariates, weights, settings, regression, cross, 0.0, statistics, row_squares)
        return study.with_ridge(study.first_ridge if settings.ridge is None else settings.ridge)

    @property
    def first_ridge(self) -> float:
        """The Bayes ridge, q / n, if the covariates explained half of each score. A few need none to start from."""
        return max(self.covariates.shape[1] / effective_rows(self.weights) - _FEW_COVARIATES, 0)

    @property
    def search_ridge(self) -> float:
        """The ridge under which the loadings are sought.

        Held-out rows shrink B for the error in faint loadings too. In the likelihood that would pass for weak
        covariates, and turn the loadings towards noise. So the first 1 beyond `first_ridge` acts on B alone.
        """
        return max(min(self.ridge, self.first_ridge), self.ridge - 1)

    def with_ridge(self, ridge: float) -> Study:
        study = replace(self, ridge=ridge)
        if study.search_ridge == self.search_ridge:
            return study
        shrunk = self.cross * np.sqrt(self.regression.shrinkage(study.search_ridge))
        return replace(study, statistics=self.statistics.explaining(shrunk))

    @property
    def freedom(self) -> float:
        return float(self.regression.shrinkage(self.search_ridge).sum())

    def principal_covariates(self) -> Array:
        """The standardised covariates on their principal axes, which are no more than the rows."""
        return self.regression.whitened(self.covariates) * np.sqrt(
            self.regression.values * self.weights.sum()
        )

    def optimum(self, k: int) -> Optimum:
        if (rank := (optimum := self.settings.maximise(self.statistics, k)).rank) < k:
            raise ValueError(
                f"k={k} is above the rank of the centred data: nothing but rounding is left after {rank} "
                f"component{'s' * (rank != 1)}. Pass a k of at most {rank}, or standardize=True if the features' "
                "units differ by many orders of magnitude."
            )
        return optimum

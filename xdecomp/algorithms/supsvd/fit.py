"""From the data and the covariates to their statistics, and from the optimum to the model's parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import call
from typing import Any

import numpy as np

from ...linalg import Covariance
from ...linalg.selection import best_first, leading_signs
from ...linalg.symmetric import eigenpairs
from ...matrix import Array, Matrix, Sample, effective_rows, planner, side_by_side
from .likelihood import NOISE_FLOOR, posterior_weights
from .rank import Criterion
from .regression import Regression, needs_ridge
from .search import ROUGH_TOL, Optimum, maximise
from .sparse import maximise_sparse
from .statistics import Statistics
from .validation import Fold, matched, needs_refit, supervised_ratio

_TYPICAL_RANK = 10

# The training and test rows of each fold, given a number from each row's own values to deal them by.
Splitter = Callable[[Array], Sequence[tuple[Array, Array]]]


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
        return 10 * _TYPICAL_RANK if self.k is None else 3 * self.k + 12

    def maximise(self, statistics: Statistics, k: int, least_tol: float = 0) -> Optimum:
        tol = max(self.tol, least_tol)
        if self.counts is None or not k:
            return maximise(statistics, k, self.max_iter, tol)
        return maximise_sparse(statistics, np.resize(self.counts, k), self.max_iter, tol)


@dataclass(frozen=True)
class SupervisedSvd:
    """`loadings` is V (k, features), `scores` U and `coef` B. The covariances are those of F and of Y B."""

    loadings: Array
    scores: Array
    coef: Array
    ridge: float
    noise_variance: float
    score_covariance: Array
    supervised_covariance: Array
    supervised_ratio: Array
    explained: Array
    trace: Array
    converged: bool
    bic: dict[int, float]

    @property
    def score_weights(self) -> Array:
        """From X to the expected scores, where Y is unknown."""
        prior = self.supervised_covariance + self.score_covariance
        return posterior_weights(self.loadings, prior, self.noise_variance)

    @property
    def is_noise_free(self) -> bool:
        return bool(1 - self.explained.sum() <= NOISE_FLOOR)


def supervised_svd(
    matrix: Matrix,
    weighted: Matrix,
    weights: Array,
    covariates: Array,
    splitter: Splitter | None,
    settings: Settings,
) -> SupervisedSvd:
    """Fit a centred matrix, which `weighted` has times the roots of the row weights.

    With no `splitter`, `supervised_ratio` is that of the fitted rows.
    """
    data, to_features = _in_row_space(matrix, covariates.shape[1], settings)
    weighted = weighted if data is matrix else data.T.scaled(np.sqrt(weights)).T
    covariance = partial(Covariance.of, weighted, settings.n_products)
    study, keys = _Study.open(
        data, covariance, matrix.shape[1], covariates, weights, settings, splitter is not None
    )
    splits = None if splitter is None else splitter(keys)
    statistics, n, total = study.statistics, effective_rows(weights), weights.sum()
    count = None if settings.counts is None else int(settings.counts[0])
    criterion = Criterion(statistics, n, statistics.total / total, study.regression.freedom, count)
    k, bic = settings.k, dict[int, float]()
    if k is None:
        # The BIC is compared to about 0.01, so the ranks that lose need not converge further.
        bic = criterion.search(partial(settings.maximise, statistics, least_tol=0.01 / n))
        k = min(bic, key=bic.__getitem__)
    optimum = study.optimum(k)
    estimate, loadings = optimum.estimate, _ordered_loadings(optimum, settings)
    # The estimate's axes, in which Sf is diagonal, are ``loadings @ mixing``.
    mixing = np.linalg.solve(loadings.T @ loadings, loadings.T @ estimate.loadings)
    projections, sums = study.project(
        optimum, mixing, splits or [], needs_refit(statistics, optimum, n, count is not None)
    )
    loadings = to_features(loadings)
    mixing = mixing * (signs := leading_signs(loadings.T))[:, None]

    design, reliability = study.regression.design(covariates), estimate.reliability
    coef = design.T @ (projections * weights[:, None])
    fitted, noise = design @ coef @ mixing.T, estimate.noise_variance * criterion.variance
    supervised = (fitted.T * weights) @ fitted / total
    random = (mixing * estimate.score_variance * criterion.variance) @ mixing.T
    if splits is None:
        ratio = supervised.diagonal() / np.maximum((supervised + random).diagonal(), np.finfo(float).tiny)
    else:
        ratio = (
            supervised_ratio(np.sum(sums, axis=0), noise * np.vecdot(mixing, mixing))
            if sums
            else np.full(k, np.nan)
        )
    # Each loading is credited with what it adds to the span of the earlier ones.
    nested = np.linalg.qr(np.linalg.inv(mixing))[0]
    return SupervisedSvd(
        loadings=(loadings * signs).T + 0.0,
        scores=fitted + ((projections - design @ coef) * reliability) @ mixing.T,
        coef=study.regression.transform @ coef @ mixing.T,
        ridge=study.regression.ridge,
        noise_variance=noise,
        score_covariance=random,
        supervised_covariance=supervised,
        supervised_ratio=ratio,
        explained=np.vecdot(nested.T, nested.T @ optimum.projected),
        trace=criterion.log_likelihood(np.array(optimum.trace)),
        converged=optimum.converged,
        bic=bic and bic | {k: float(criterion.bic(k, estimate.value))},
    )


def sample_loadings(sample: Sample, covariance: Covariance, covariates: Array, settings: Settings) -> Array:
    """The loadings (k, features) that `supervised_svd` finds on the sample's rows."""
    assert settings.k is not None
    n_features = int(np.count_nonzero(sample.varies))
    study = _Study.open(sample.matrix, lambda: covariance, n_features, covariates, sample.weights, settings)[
        0
    ]
    loadings = _ordered_loadings(study.optimum(settings.k), settings).T
    return loadings * leading_signs(loadings)[:, None]


@dataclass(frozen=True, eq=False)
class _Study:
    """`modes` are the principal scores, where they are needed to choose a ridge."""

    matrix: Matrix
    covariates: Array
    weights: Array
    settings: Settings
    modes: Array | None
    regression: Regression
    statistics: Statistics

    @classmethod
    def open(
        cls,
        matrix: Matrix,
        covariance: Callable[[], Covariance],
        n_features: int,
        covariates: Array,
        weights: Array,
        settings: Settings,
        with_keys: bool = False,
    ) -> tuple[_Study, Array]:
        """The study, and each row's sum of squares if that is asked for. Least squares takes one read."""
        k, modes, covariance = settings.k or _TYPICAL_RANK, None, cache(covariance)
        if needs_ridge(covariates.shape[1], weights):
            modes = matrix @ covariance().leading(k, settings.seed)[1]
        regression, probes = Regression.of(covariates, weights, modes), np.zeros((len(weights), k + 2))
        probes[weights > 0] = (
            np.random.default_rng(settings.seed).random((np.count_nonzero(weights), k + 2)) - 0.5
        )
        operand = np.hstack([regression.design(covariates) * weights[:, None], probes])
        passes: list[Callable[[], Any]] = [
            covariance,
            lambda: matrix.T @ operand,
            matrix.T.column_squares if with_keys else list,
        ]
        held, product, keys = side_by_side(call, passes, matrix)
        total = float(held.squares.sum())
        cross, probes = np.hsplit(product / np.sqrt(total), [-k - 2])
        statistics = Statistics(held, total, cross, probes, n_features)
        return cls(matrix, covariates, weights, settings, modes, regression, statistics), keys

    def optimum(self, k: int) -> Optimum:
        if (rank := (optimum := self.settings.maximise(self.statistics, k)).rank) < k:
            raise ValueError(
                f"k={k} is above the rank of the centred data: nothing but rounding is left after {rank} "
                f"component{'s' * (rank != 1)}. Pass a k of at most {rank}, or standardize=True if the features' "
                "units differ by many orders of magnitude."
            )
        return optimum

    def project(
        self, optimum: Optimum, mixing: Array, splits: Sequence[tuple[Array, Array]], refit: bool
    ) -> tuple[Array, list[Array]]:
        """The data on the estimate's axes, and each fold's `sums`. The projections and the folds share a read.

        A fold's fit sees all of X, but only its training rows' covariates, so all folds share one covariance.
        """
        axes, statistics = optimum.estimate.loadings, self.statistics
        if not axes.size:
            return np.empty((len(self.weights), 0)), []
        folds = (Fold.of(split, self.covariates, self.weights, self.modes) for split in splits)

        def refitted(fold: Fold) -> tuple[Fold, Array]:
            products = self.matrix.T @ fold.operand()
            cross = products[:, : fold.design.shape[1] - 1] / np.sqrt(statistics.total)
            own = self.settings.maximise(
                replace(statistics, cross=cross), len(mixing), ROUGH_TOL
            ).estimate.loadings
            return fold, products.T @ matched(own, axes) @ mixing.T

        passes: list[Callable[[], Any]] = [
            lambda: self.matrix @ axes,
            *(partial(refitted, fold) for fold in (folds if refit else ())),
        ]
        projections, *products = side_by_side(call, passes, self.matrix)
        scores = projections @ mixing.T
        pairs = products if refit else ((fold, fold.products(scores)) for fold in folds)
        return projections, [fold.sums(own, scores) for fold, own in pairs]


def _in_row_space(
    matrix: Matrix, n_covariates: int, settings: Settings
) -> tuple[Matrix, Callable[[Array], Array]]:
    """Wide data in an orthonormal basis of its rows, where that is cheaper, and the way back for loadings."""
    (n, p), width = matrix.shape, max(settings.k or _TYPICAL_RANK, n_covariates)
    if n >= p or settings.counts is not None or not planner.svd_by_gram(matrix, width):
        return matrix, lambda loadings: loadings
    values, vectors = eigenpairs(matrix.T.gram(), n)
    roots = np.sqrt(np.where(values > 1e-15 * values.sum(), values, 0))
    dual = vectors / np.where(roots > 0, roots, np.inf)
    return Matrix.of(
        vectors * roots
    ), lambda loadings: matrix.T @ (dual @ loadings) if loadings.size else np.empty((p, 0))


def _ordered_loadings(optimum: Optimum, settings: Settings) -> Array:
    """By the variance of X v, unless the components have counts of their own."""
    loadings, estimate = optimum.loadings, optimum.estimate
    if settings.counts is not None and np.ptp(settings.counts):
        return loadings
    if settings.counts is None and len(fixed := np.flatnonzero(estimate.score_variance == 0)) > 1:
        # Components with no random part can rotate freely, so they take their principal axes.
        loadings = loadings.copy()
        loadings[:, fixed] = loadings[:, fixed] @ np.linalg.eigh(optimum.projected[np.ix_(fixed, fixed)])[1]
    axes = loadings.T @ estimate.loadings
    return loadings[:, best_first(np.vecdot(axes @ optimum.projected, axes))]

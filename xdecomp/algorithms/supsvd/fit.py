"""A supervised SVD from start to end, and the model's parameters at its optimum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...linalg import Covariance
from ...linalg.rounding import GRAM_ROUNDING
from ...linalg.selection import best_first, leading_signs
from ...linalg.symmetric import eigenpairs
from ...matrix import Array, Matrix, Sample, planner
from ...runtime import check_fits, memory_budget
from ...validation import Splits
from .folds import HeldOut
from .likelihood import posterior_weights
from .rank import Criterion
from .search import Optimum, basis_bytes
from .study import TYPICAL_RANK, Settings, Study

# The folds, given a number from each row's own values to deal them by, and the covariates whose memory counts.
Splitter = Callable[[Array, Array], Splits]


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
    splits: Splits

    @property
    def fitted_ratio(self) -> Array:
        """`supervised_ratio` in the fitted rows."""
        supervised = self.supervised_covariance.diagonal()
        return supervised / np.maximum(supervised + self.score_covariance.diagonal(), np.finfo(float).tiny)

    @property
    def score_weights(self) -> Array:
        """From X to the expected scores, where Y is unknown."""
        prior = self.supervised_covariance + self.score_covariance
        return posterior_weights(self.loadings, prior, self.noise_variance)

    @property
    def is_noise_free(self) -> bool:
        return bool(1 - self.explained.sum() <= GRAM_ROUNDING)


def supervised_svd(
    matrix: Matrix,
    weighted: Matrix,
    weights: Array,
    covariates: Array,
    splitter: Splitter | None,
    settings: Settings,
) -> SupervisedSvd:
    """Fit a centred matrix, which `weighted` has times the roots of the row weights."""
    p, data, dual = matrix.shape[1], matrix, None
    if _prefers_row_space(matrix, covariates.shape[1], settings):
        data, dual = _row_space(matrix)
        weighted = data.T.scaled(np.sqrt(weights)).T
    # Asked here, because the passes that share a read also share the budget.
    by_gram = planner.prefers_gram(weighted, settings.n_products)

    def covariance() -> Covariance:
        return Covariance.of_gram(weighted.gram()) if by_gram else Covariance.of(weighted, 0)

    study = Study.of(data, covariance, p, covariates, weights, settings, splitter is not None)
    splits = Splits() if splitter is None else splitter(study.row_squares, study.principal_covariates())
    criterion, bic = Criterion.of(study), dict[int, float]()

    def affordable(k: int) -> int:
        what = f"A supervised SVD of rank {k} on {p:,} features"
        check_fits(basis_bytes(data.shape[1], k), what, "Pass a smaller k")
        return k

    if (k := settings.k) is None:
        # The BIC is compared to about 0.01, so the ranks that lose need not converge further.
        bic = criterion.search(
            lambda k: settings.maximise(study.statistics, affordable(k), 0.01 / criterion.n)
        )
        k = min(bic, key=bic.__getitem__)
    study, optimum, projections, held_out = _with_best_ridge(study, affordable(k), splits)
    own = _ordered_loadings(optimum, settings)
    loadings = own if dual is None else matrix.T @ (dual @ own) if k else np.empty((p, 0))
    signs, axes = leading_signs(loadings.T), optimum.estimate.loadings
    # The estimate's axes, in which Sf is diagonal, are ``loadings @ mixing``.
    mixing = np.linalg.solve(own.T @ own, own.T @ axes) * signs[:, None]
    ratio, unpredicted = np.full(k, np.nan), np.zeros(k)
    if held_out.folds:
        total, predicted = held_out.variances(study.ridge, axes, mixing, projections)
        # What E adds to a projection is no part of U. A score fainter than that is measured against it, since
        # its own variance is too uncertain.
        noise = optimum.estimate.noise_variance * criterion.variance * np.vecdot(mixing, mixing)
        ratio = np.clip(predicted / np.maximum(total - noise, noise), 0, 1)
        unpredicted = np.subtract(*held_out.variances(study.ridge, axes, np.eye(k), projections))
    fit = _parameters(study, criterion, optimum, (loadings * signs).T + 0.0, mixing, projections, unpredicted)
    return replace(fit, supervised_ratio=ratio, bic=bic, splits=splits)


def _with_best_ridge(study: Study, k: int, splits: Splits) -> tuple[Study, Optimum, Array, HeldOut]:
    """Fit under a first guess, let the folds judge every ridge on those loadings, and fit again if need be.

    Also gives the data on the estimate's axes.
    """
    if not k:
        return (
            study.with_ridge(0),
            study.optimum(0),
            np.empty((len(study.weights), 0)),
            HeldOut(study, Splits(), np.zeros(1), []),
        )
    optimum = study.optimum(k)
    projections, held_out = HeldOut.of(study, optimum, splits)
    final = study.with_ridge(held_out.best_ridge(projections))
    if final.search_ridge != study.search_ridge:
        optimum = final.optimum(k)
        projections = study.matrix @ optimum.estimate.loadings
    return final, optimum, projections, held_out


def sample_loadings(sample: Sample, covariance: Covariance, covariates: Array, settings: Settings) -> Array:
    """The loadings (k, features) that `supervised_svd` finds on the sample's rows."""
    assert settings.k is not None
    p = int(np.count_nonzero(sample.varies))
    study = Study.of(sample.matrix, lambda: covariance, p, covariates, sample.weights, settings)
    loadings = _ordered_loadings(study.optimum(settings.k), settings).T
    return loadings * leading_signs(loadings)[:, None]


def _parameters(
    study: Study,
    criterion: Criterion,
    optimum: Optimum,
    loadings: Array,
    mixing: Array,
    projections: Array,
    unpredicted: Array,
) -> SupervisedSvd:
    """Along the estimate's axes, B regresses X V on Y, and ``E[U] = Y B + (X V − Y B) Sf / (Sf + se2)``.

    Sf + se2 is the variance that least squares leaves. Many covariates leave almost none, and would then overrule
    new data, so as they grow in number the variance that is `unpredicted` in held-out rows takes its place.
    """
    weights, design = study.weights, study.regression.whitened(study.covariates)
    plain = design.T @ (projections * weights[:, None])
    coef, shares = study.regression.shrinkage(study.ridge)[:, None] * plain, weights / weights.sum()
    residuals, noise = projections - design @ coef, optimum.estimate.noise_variance * criterion.variance
    left = shares @ (projections - design @ plain) ** 2
    if study.settings.ridge != 0:
        left += min(study.first_ridge, 1) * (np.maximum(unpredicted, shares @ residuals**2) - left)
    random = np.maximum(left - noise, 0)
    fitted = design @ coef @ mixing.T
    # Each loading is credited with what it adds to the span of the earlier ones.
    nested = np.linalg.qr(np.linalg.inv(mixing))[0]
    return SupervisedSvd(
        loadings=loadings,
        scores=fitted + (residuals * (random / (random + noise))) @ mixing.T,
        coef=study.regression.whitening @ coef @ mixing.T,
        ridge=study.ridge,
        noise_variance=noise,
        score_covariance=(mixing * random) @ mixing.T,
        supervised_covariance=(fitted.T * weights) @ fitted / weights.sum(),
        supervised_ratio=np.full(len(mixing), np.nan),
        explained=np.vecdot(nested.T, nested.T @ optimum.projected),
        trace=criterion.log_likelihood(np.array(optimum.trace)),
        converged=optimum.converged,
        bic={},
        splits=Splits(),
    )


def _prefers_row_space(matrix: Matrix, n_covariates: int, settings: Settings) -> bool:
    """Dense loadings lie in the span of the rows, which for wide data is the smaller space."""
    (n, p), k = matrix.shape, settings.k or TYPICAL_RANK
    is_needed = basis_bytes(p, k) > memory_budget() and planner.gram_fits(matrix)
    return (
        n < p and settings.counts is None and (is_needed or planner.svd_by_gram(matrix, max(k, n_covariates)))
    )


def _row_space(matrix: Matrix) -> tuple[Matrix, Array]:
    """The rows in an orthonormal basis of their span, and D such that this basis is ``matrix.T @ D``."""
    values, vectors = eigenpairs(matrix.T.gram(), matrix.shape[0])
    roots = np.sqrt(np.where(values > 1e-15 * values.sum(), values, 0))
    return Matrix.of(vectors * roots), vectors / np.where(roots > 0, roots, np.inf)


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

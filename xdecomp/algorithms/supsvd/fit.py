"""From the data and the covariates to small summaries, and from their optimum to the model's parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ...linalg import prefers_gram
from ...linalg.route import gram_bytes
from ...linalg.symmetric import eigenpairs
from ...linalg.ties import leading_signs
from ...matrix import Array, Matrix
from ...runtime import check_fits, memory_budget
from .likelihood import NOISE_FLOOR
from .search import Moments, Optimum, basis_limit, maximise

_BIC_NEIGHBOURS = 2
# The BIC is compared to about this precision, so the ranks that lose need not converge further.
_BIC_PRECISION = 0.01
_BIC_GRAM_SIDE = 2048
_BIC_TYPICAL_RANK = 10


@dataclass(frozen=True)
class SupervisedSvd:
    """`loadings` is V (k, features), `scores` U and `coef` B. `supervised_covariance` is that of Y B."""

    loadings: Array
    scores: Array
    coef: Array
    noise_variance: float
    score_variance: Array
    supervised_covariance: Array
    explained: Array
    trace: Array
    converged: bool
    is_noise_free: bool
    bic: dict[int, float]


def wants_gram(matrix: Matrix, k: int | None) -> bool:
    """Whether to work on the Gram matrix of the shorter side. It spares streamed data all further reads."""
    tall = matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T
    if not (matrix.in_memory or tall.fuses):
        # Across the chunks, the Gram matrix takes many reads. It is left for a basis that would not fit.
        return _basis_bytes(matrix.shape[1], k or _BIC_TYPICAL_RANK) > memory_budget() >= gram_bytes(matrix)
    if gram_bytes(matrix) <= memory_budget() and (
        matrix.is_streamed or (k is None and min(matrix.shape) <= _BIC_GRAM_SIDE)
    ):
        return True
    return prefers_gram(matrix, k or _BIC_TYPICAL_RANK)


def _basis_bytes(size: int, k: int) -> int:
    """The search's vectors and their images."""
    return 16 * size * min(basis_limit(k), size)


class _Summaries:
    """The data as the search sees it. The same numbers come out whichever Gram matrix is used, or none."""

    def __init__(self, matrix: Matrix, covariates: Array, k: int | None, seed: int) -> None:
        self.matrix, self.covariates, self.seed, (self.n, self.p) = matrix, covariates, seed, matrix.shape
        self.total = matrix.squared_norm()
        self.gram: Array | None = None
        self.spectrum: Array | None = None
        # For wide data: the observations' coordinates in an orthonormal basis of their span.
        self.compressed: Array | None = None
        # Probes drawn over the observations mean the same in any coordinates of the features. Very tall
        # data has one set of coordinates, and is spared their memory.
        operand, q = covariates, covariates.shape[1]
        if self.n < 8 * self.p:
            probes = np.random.default_rng(seed).random((self.n, (k or _BIC_TYPICAL_RANK) + 2)) - 0.5
            operand = np.hstack([covariates, probes])
        if wants_gram(matrix, k) and self.n < self.p:
            values, vectors = eigenpairs(matrix.T.gram() / self.total, self.n)
            self.spectrum = np.maximum(values, 0)
            self.compressed = vectors * np.sqrt(self.spectrum)
            product = self.compressed.T @ operand * np.sqrt(self.total)
        elif wants_gram(matrix, k):
            self.gram, product = matrix.gram_and_product(operand)
        else:
            product = matrix.T @ operand
        self.cross, self.probes = np.hsplit(product / np.sqrt(self.total), [q])

    def times(self, vectors: Array) -> Array:
        if self.spectrum is not None:
            return self.spectrum[:, None] * vectors
        return (self.matrix.normal(vectors) if self.gram is None else self.gram @ vectors) / self.total

    def maximise(self, k: int, max_iter: int, tol: float) -> Optimum:
        size = len(self.cross)
        check_fits(
            _basis_bytes(size, k),
            f"A supervised SVD of rank {k} on {self.p:,} features",
            "Pass a smaller k",
        )
        lacking = max(k + 2 - self.probes.shape[1], 0)
        probes = np.hstack([self.probes, np.random.default_rng(self.seed).standard_normal((size, lacking))])
        return maximise(Moments(self.times, self.cross, probes, self.p), k, max_iter, tol)

    def loadings_and_projections(self, loadings: Array) -> tuple[Array, Array]:
        """V over the features, and X V: one read."""
        if self.compressed is None or self.spectrum is None:
            return loadings, self.matrix @ loadings
        inverse = 1 / np.where(self.spectrum > 1e-15, self.spectrum, np.inf)
        root = np.sqrt(self.total)
        dual = self.compressed @ (loadings * inverse[:, None]) / root
        return self.matrix.T @ dual, root * self.compressed @ loadings

    def log_likelihood(self, values: Array | float) -> Array:
        return self.n * (np.asarray(values) - self.p / 2 * np.log(2 * np.pi * self.total / self.n))

    def bic(self, k: Array | int, values: Array | float) -> Array:
        parameters = k * (self.p - (k + 1) / 2) + k * (self.covariates.shape[1] + 1) + 1
        return -2 * self.log_likelihood(values) + parameters * np.log(self.n)

    def likely_rank(self, most: int) -> int:
        """The rank that probabilistic PCA's BIC picks, where the whole spectrum is at hand."""
        spectrum = self.spectrum
        if spectrum is None and self.gram is not None and len(self.gram) <= _BIC_GRAM_SIDE:
            spectrum = np.linalg.eigvalsh(self.gram)[::-1] / self.total
        if spectrum is None:
            return 1
        leading = spectrum[:most][spectrum[:most] > NOISE_FLOOR]
        ranks = np.arange(1, len(leading) + 1)
        noise = np.maximum(1 - leading.cumsum(), NOISE_FLOOR) / (self.p - ranks)
        values = -(np.log(leading).cumsum() + (self.p - ranks) * np.log(noise)) / 2
        return int(ranks[self.bic(ranks, values).argmin()])


def supervised_svd(
    matrix: Matrix, basis: Array, triangle: Array, k: int | None, max_iter: int, tol: float, seed: int
) -> SupervisedSvd:
    """Fit centred data, given centred covariates ``Y = basis @ triangle``. With no k, the BIC picks it."""
    summaries, bic = _Summaries(matrix, basis, k, seed), dict[int, float]()
    if k is None:
        bic = _search_ranks(summaries, max_iter, tol)
        k = min(bic, key=bic.__getitem__)
    optimum = summaries.maximise(k, max_iter, tol)
    if (rank := _rank(optimum)) < k:
        raise ValueError(
            f"k={k} is above the rank of the centred data: nothing but rounding is left after {rank} "
            f"component{'s' * (rank != 1)}. Pass a k of at most {rank}, or standardize=True if the features' "
            "units differ by many orders of magnitude."
        )
    estimate, unit = optimum.estimate, summaries.total / summaries.n
    rotation = np.eye(k)
    if len(fixed := np.flatnonzero(estimate.score_variance == 0)) > 1:
        # Components with no random part can rotate freely, so they take their principal axes.
        rotation[np.ix_(fixed, fixed)] = np.linalg.eigh(optimum.projected[np.ix_(fixed, fixed)])[1]
    explained = np.vecdot(rotation.T, rotation.T @ optimum.projected)
    order = np.argsort(-explained, kind="stable")
    loadings, projections = summaries.loadings_and_projections(estimate.loadings @ rotation[:, order])
    signs = leading_signs(loadings.T)
    projections = projections * signs
    regression, reliability = basis.T @ projections, estimate.reliability[order]
    return SupervisedSvd(
        loadings=(loadings * signs).T,
        scores=projections * reliability + basis @ (regression * (1 - reliability)),
        coef=scipy.linalg.solve_triangular(triangle, regression),
        noise_variance=estimate.noise_variance * unit,
        score_variance=estimate.score_variance[order] * unit,
        supervised_covariance=regression.T @ regression / summaries.n,
        explained=explained[order],
        trace=summaries.log_likelihood(np.array(optimum.trace)),
        converged=optimum.converged,
        is_noise_free=bool(1 - explained.sum() <= NOISE_FLOOR),
        bic=bic and bic | {k: float(summaries.bic(k, estimate.value))},
    )


def _rank(optimum: Optimum) -> int:
    return int(np.count_nonzero(np.linalg.eigvalsh(optimum.projected) > NOISE_FLOOR))


def _search_ranks(summaries: _Summaries, max_iter: int, tol: float) -> dict[int, float]:
    """Fit the ranks around the best so far, until none of them beats it."""
    # Near the number of observations the noise variance collapses, and the BIC with it.
    most = max(min(summaries.p - 1, (summaries.n - 1) // 2), 1)
    best, bic = summaries.likely_rank(most), dict[int, float]()
    while True:
        window = range(max(best - _BIC_NEIGHBOURS, 1), min(best + _BIC_NEIGHBOURS, most) + 1)
        if (k := next((k for k in window if k not in bic), None)) is None:
            return dict(sorted(bic.items()))
        optimum = summaries.maximise(k, max_iter, max(tol, _BIC_PRECISION / summaries.n))
        if _rank(optimum) < k:
            most, best = k - 1, min(best, k - 1)
            continue
        bic[k] = float(summaries.bic(k, optimum.estimate.value))
        if best in bic:
            best = min(bic, key=bic.__getitem__)

"""From request to sparse weights, and the regression of the data on their scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...linalg import Covariance
from ...linalg.nystrom import N_PRODUCTS, nystrom
from ...linalg.selection import best_first, leading_signs
from ...matrix import Array
from ...runtime.caching import cached_property
from .counted import counted
from .penalised import Penalised
from .request import Request, Solution, above_rank


@dataclass(frozen=True)
class SparseComponents:
    """`weights` and `loadings` are (k, features). There is a trace for each component, or one for a block."""

    weights: Array
    loadings: Array
    explained: Array
    traces: list[list[float]]
    converged: bool


def n_products(k: int, is_counted: bool) -> float:
    """About how many narrow products with the covariance one fit takes."""
    return N_PRODUCTS * (k + 7) / 2 if is_counted else 12 * k


@dataclass(frozen=True, eq=False)
class GPower:
    """Fits of k components to one covariance, of `n_rows` effective rows. Only `allowed` features get weights."""

    covariance: Covariance
    n_rows: float
    allowed: Array
    k: int

    def fit(self, request: Request) -> SparseComponents:
        weights, traces, converged = self.solve(request)
        images = self.covariance.times(weights)
        levels = request.counts if request.rho is None else request.rho
        if request.mu is not None and np.ptp(np.asarray(levels)) == np.ptp(request.mu) == 0:
            # The components are interchangeable, so the strongest come first.
            order = best_first(np.vecdot(weights, images))
            weights, images = weights[order], images[order]
        loadings, explained = regression_on_scores(weights, images)
        if request.rho is None and not explained.all():
            raise above_rank(self.k, int(np.count_nonzero(explained)))
        if not request.non_negative:
            signs = leading_signs(np.where(explained[:, None] > 0, loadings, weights))[:, None]
            # Adding zero clears the sign of -0.0.
            weights, loadings = weights * signs + 0.0, loadings * signs
        return SparseComponents(
            weights, loadings, explained / self.covariance.squares.sum(), traces, converged
        )

    def solve(self, request: Request) -> Solution:
        is_free = request.rho == 0 if request.counts is None else request.counts >= self.covariance.size
        n_free = 0 if request.non_negative else int(np.append(is_free, False).argmin())
        if request.counts is not None and n_free < self.k:
            return counted(self.covariance.squares, self.factor, self.n_rows, self.allowed, request)
        if n_free == self.k:
            solution = self._principal(self.k, request)
        elif request.mu is None:
            known = self._principal(n_free, request).weights if n_free else np.empty(0)
            solution = self._penalised.single_unit(request, known)
        else:
            solution = self._penalised.block(request)
        weights = np.zeros((self.k, self.covariance.size))
        weights[:, self.allowed] = solution.weights
        return solution._replace(weights=weights)

    @cached_property
    def factor(self) -> Array:
        """F, with ``F.T @ F`` close to the covariance on its leading modes. Every count shares it."""
        return nystrom(self.covariance, self.k)

    @cached_property
    def _penalised(self) -> Penalised:
        is_whole = len(self.allowed) == self.covariance.size
        part = (
            self.covariance
            if is_whole
            else self.covariance.restricted(self.allowed, n_products(self.k, False))
        )
        return Penalised(part, self.n_rows, self.k)

    def _principal(self, count: int, request: Request) -> Solution:
        """With no penalty the iteration is the power method, and this is its limit."""
        values, vectors = self._penalised.covariance.leading(count, request.seed)
        if len(values) < count:
            raise above_rank(self.k, len(values))
        if request.mu is None:
            return Solution(vectors.T, [[value] for value in values.tolist()], True)
        places = np.argsort(best_first(request.mu))
        return Solution(vectors.T[places], [[float(request.mu**2 @ values[places])]], True)


def regression_on_scores(weights: Array, images: Array) -> tuple[Array, Array]:
    """The coefficients of A on the scores, and the sum of squares that each score adds to the earlier ones."""
    gram, k = weights @ images.T, len(weights)
    # Rows that combine the scores into orthonormal ones. A score that the earlier ones span keeps zeros.
    whitening = np.zeros((k, k))
    for j in range(k):
        overlap = whitening @ gram[j]
        if (remaining := gram[j, j] - overlap @ overlap) > 1e-11 * gram[j, j]:
            whitening[j] = (np.eye(k)[j] - overlap @ whitening) / np.sqrt(remaining)
    projections = whitening @ images
    return whitening.T @ projections, np.vecdot(projections, projections)

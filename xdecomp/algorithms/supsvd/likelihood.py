"""The likelihood as a function of the loadings' span, and its maximum within a small basis.

With H the covariance of X that Y explains and R the rest, every other parameter has a closed form once
the span of V is fixed. V then diagonalises ``V.T @ R @ V``, whose entries r give ``Sf = max(r - se2, 0)``.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ...linalg.polar import polar
from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array

# Breaks the tie for a component that has neither a random part nor a supervised one.
LEAST_RELIABILITY = 1e-9


def posterior_weights(loadings: Array, prior: Array, noise_variance: float) -> Array:
    """``W = P (VᵀV P + se2 I)⁻¹ Vᵀ``, so that ``E[U] = X Wᵀ`` for scores of mean 0 and covariance P. Vᵀ is (k, p)."""
    return (
        np.linalg.solve(prior @ (loadings @ loadings.T) + noise_variance * np.eye(len(prior)), prior)
        @ loadings
    )


@dataclass(frozen=True)
class Estimate:
    """Loadings (basis, k), with the best variances for them. `value` is the log-likelihood per observation."""

    loadings: Array
    score_variance: Array
    noise_variance: float
    value: float

    @property
    def reliability(self) -> Array:
        """Sf / (Sf + se2): how far each score follows the data rather than the covariates."""
        return self.score_variance / (self.score_variance + self.noise_variance)


@dataclass(frozen=True)
class Likelihood:
    """H and R within an orthonormal basis, for data whose `n_features` variances add up to 1."""

    supervised: Array
    residual: Array
    n_features: float

    @property
    def total(self) -> Array:
        return self.supervised + self.residual

    def at(self, loadings: Array) -> Estimate:
        """The best estimate whose loadings span these orthonormal columns."""
        k, p = loadings.shape[1], self.n_features
        variances, rotation = np.linalg.eigh(loadings.T @ self.residual @ loadings)
        variances = np.maximum(variances, 0)
        outside = max(1 - np.vdot(loadings, self.supervised @ loadings) - variances.sum(), GRAM_ROUNDING)
        # A component with less random variance than the noise has none of its own, and joins the noise.
        noise = float(((outside + np.append(0, variances.cumsum())) / (p - k + np.arange(k + 1))).min())
        totals = np.maximum(variances, noise)
        deviance = (np.log(totals) + variances / totals).sum() + (p - k) * np.log(noise) + outside / noise
        return Estimate((loadings @ rotation)[:, ::-1], (totals - noise)[::-1], noise, -float(deviance) / 2)

    def directions(self, reliability: float) -> Array:
        """The best loadings, best first, if all scores had this reliability: 1 is PCA, 0 is regression."""
        return np.linalg.eigh(self.supervised + reliability * self.residual)[1][:, ::-1]

    def step(self, estimate: Estimate) -> Estimate:
        """With the variances held, the likelihood rises with ``trace(V.T @ H @ V + W @ V.T @ R @ V)``.

        W holds the reliabilities. Moving one loading at a time to an eigenvector copes with close
        eigenvalues, but a strong covariate that is spread over several loadings pins them all. So the
        loadings are first rotated to put it in one. If that fails to gain, the plain sweep cannot lose.
        """
        loadings, weights = estimate.loadings, np.diag(np.maximum(estimate.reliability, LEAST_RELIABILITY))
        stiffness = loadings.T @ (self.supervised @ loadings + self.residual @ loadings @ weights)
        rotation = np.linalg.eigh(stiffness)[1][:, ::-1]
        following = self._sweep(loadings @ rotation, rotation.T @ weights @ rotation)
        return following if following.value >= estimate.value else self._sweep(loadings.copy(), weights)

    def _sweep(self, loadings: Array, weights: Array) -> Estimate:
        size = len(self.residual)
        for j, row in enumerate(weights):
            current, loadings[:, j] = loadings[:, j].copy(), 0
            # The other loadings pull on this one linearly. This quadratic form agrees to second order.
            pull = self.residual @ (loadings @ row)
            pull = np.multiply.outer(pull - (pull @ current) / 2 * current, current)
            target = self.supervised + row[j] * self.residual + pull + pull.T
            image = target @ loadings
            inner = loadings.T @ image
            # Project the other loadings out, and push them below zero.
            inner.flat[:: len(inner) + 1] -= abs(target.trace())
            update = (image - loadings @ (inner / 2)) @ loadings.T
            _, top, found, *_ = lapack.dsyevx(target - update - update.T, range="I", il=size, iu=size)
            loadings[:, j] = top[:, 0] * np.copysign(1, top[:, 0] @ current) if found else current
        return self.at(polar(loadings))

"""The likelihood as a function of the loadings' span, and its maximum within a small basis.

With H the covariance of X that Y explains and R the rest, every other parameter has a closed form once
the span of V is fixed. V then diagonalises ``V.T @ R @ V``, whose entries r give ``Sf = max(r - se2, 0)``.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ...linalg.polar import polar
from ...matrix import Array

# The noise is a difference of sums of squares. Under this share of the total, it cannot be told from zero.
NOISE_FLOOR = 1e-12
# Breaks the tie for a component that has neither a random part nor a supervised one.
_LEAST_RELIABILITY = 1e-9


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
    n_features: int

    def at(self, loadings: Array) -> Estimate:
        """The best estimate whose loadings span these orthonormal columns."""
        k, p = loadings.shape[1], self.n_features
        variances, rotation = np.linalg.eigh(loadings.T @ self.residual @ loadings)
        variances = np.maximum(variances, 0)
        outside = max(1 - np.vdot(loadings, self.supervised @ loadings) - variances.sum(), NOISE_FLOOR)
        # A component with less random variance than the noise has none of its own, and joins the noise.
        noise = float(((outside + np.append(0, variances.cumsum())) / (p - k + np.arange(k + 1))).min())
        totals = np.maximum(variances, noise)
        deviance = (np.log(totals) + variances / totals).sum() + (p - k) * np.log(noise) + outside / noise
        return Estimate((loadings @ rotation)[:, ::-1], (totals - noise)[::-1], noise, -float(deviance) / 2)

    def directions(self, reliability: float) -> Array:
        """The best loadings, best first, if all scores had this reliability: 1 is PCA, 0 is regression."""
        return np.linalg.eigh(self.supervised + reliability * self.residual)[1][:, ::-1]

    def step(self, estimate: Estimate) -> Estimate:
        """With the variances held, the likelihood rises with the sum of ``v.T @ (H + reliability * R) @ v``.

        Each loading in turn moves to its exact optimum, which copes with close eigenvalues. A joint
        polar step follows, which copes with loadings that one strong covariate ties together.
        """
        loadings, size = estimate.loadings.copy(), len(self.residual)
        reliability = np.maximum(estimate.reliability, _LEAST_RELIABILITY)
        for j, weight in enumerate(reliability):
            loadings[:, j] = 0
            target = self.supervised + weight * self.residual
            image = target @ loadings
            inner = loadings.T @ image
            # Project the other loadings out, and push them below zero.
            inner.flat[:: len(inner) + 1] -= target.trace()
            update = (image - loadings @ (inner / 2)) @ loadings.T
            top = lapack.dsyevx(target - update - update.T, range="I", il=size, iu=size, overwrite_a=True)
            loadings[:, j] = top[1][:, 0] if top[2] else estimate.loadings[:, j]
        pull = self.supervised @ loadings + (self.residual @ loadings) * reliability
        return self.at(polar(pull + 1e-14 * loadings))

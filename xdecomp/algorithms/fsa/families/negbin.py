"""Counts that vary more than Poisson's law says: the negative binomial, with variance μ + dispersion·μ²."""

from __future__ import annotations

import numpy as np
from scipy.special import betaln, digamma, gammaln, polygamma

from ....matrix import Array
from ....runtime.caching import cached_property
from .base import Terms
from .poisson import LARGEST_EXPONENT, Poisson

# The dispersion times the mean count is at least the first, under which the likelihood is Poisson's but for rounding.
_LEAST_EXCESS, _MOST_DISPERSION = 1e-5, 1e4


class NegativeBinomial(Poisson):
    """Minus the log-likelihood, from that of a Poisson model with μ = y. So it tends to Poisson's loss."""

    parameter = ("dispersion",)

    def row_terms(self, link: Array) -> Terms:
        assert self.own is not None
        y, size, link = self.y, 1 / self.own[0], np.minimum(link, LARGEST_EXPONENT)
        means, counts = np.exp(link), np.where(y > 0, y, 1)
        own = y * (self._log_y + np.log(size) - 1 - link) + (betaln(counts, size) - gammaln(counts)) * (y > 0)
        share = size / (size + means)
        curvatures = share * means / (size + means) * (size + y)
        return np.maximum(own + (y + size) * np.log1p(means / size), 0), share * (means - y), curvatures

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        counts, codes = np.unique(self.y, return_inverse=True)
        return counts, np.bincount(codes, self.weights)

    def best_own(self, link: Array) -> Array:
        from scipy.optimize import brentq

        means, (counts, shares) = np.exp(np.minimum(link, LARGEST_EXPONENT)), self._distinct

        def score(log_dispersion: float) -> float:
            size = np.exp(-log_dispersion)
            rest = (means - self.y) / (size + means) - np.log1p(means / size)
            return float(size * ((digamma(counts + size) - digamma(size)) @ shares + rest @ self.weights))

        low, high = np.log([_LEAST_EXCESS / max(float(counts @ shares), 1), _MOST_DISPERSION])
        best = low if not score(low) < 0 else high if not score(high) > 0 else brentq(score, low, high)
        return np.exp([best])

    def own_terms(self, link: Array) -> tuple[Array, Array, Array]:
        """By 1 / dispersion. At the edge of its range the dispersion does not follow η."""
        assert self.own is not None
        y, size, means = self.y, 1 / self.own[0], np.exp(np.minimum(link, LARGEST_EXPONENT))
        excess = (means - y) / (size + means)
        scores = (digamma(size) - digamma(y + size) + np.log1p(means / size) - excess) * self.weights
        bends = polygamma(1, size) - polygamma(1, y + size) + (excess - means / size) / (size + means)
        if abs(scores.sum()) > 1e-6 * np.abs(scores).sum() or not (hessian := bends @ self.weights) > 0:
            return np.empty((0, len(y))), np.empty((0, len(y))), np.empty((0, 0))
        return scores[None], (means * excess / (size + means) * self.weights)[None], np.array([[hessian]])

    @cached_property
    def step_curvature(self) -> Array:
        """The second derivative is largest where μ is 1 / dispersion, and the means stay within the counts."""
        eta = self.constant(self.intercept_guess())
        return np.maximum(self.curvature(eta), self.held_at(eta).row_terms(self._log_y)[2] * self.weights)

    @property
    def least_dispersion(self) -> None:
        return None

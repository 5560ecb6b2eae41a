"""The rank with the least Bayesian information criterion, which may be 0."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ...linalg.nystrom import nystrom
from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array
from .search import Optimum
from .statistics import Statistics

_NEIGHBOURS = 2


@dataclass(frozen=True)
class Criterion:
    """For n effective rows, covariates with `freedom` degrees of freedom, and `count` non-zeros a loading, or all."""

    statistics: Statistics
    n: float
    variance: float
    freedom: float
    count: int | None

    def log_likelihood(self, values: Array | float) -> Array:
        """From values for one observation of data whose variances, `variance` in all, were scaled to add up to 1."""
        return self.n * (
            np.asarray(values) - self.statistics.n_features / 2 * np.log(2 * np.pi * self.variance)
        )

    def bic(self, k: Array | int, values: Array | float) -> Array:
        p, count, choice = self.statistics.n_features, self.count, 0
        spans = k * (p - k)
        if count is not None:
            # The extended BIC (Chen and Chen 2008) also charges for the choice of each support.
            spans = np.minimum(spans, k * (count - 1))
            choice = 2 * k * (gammaln(p + 1) - gammaln(count + 1) - gammaln(p - count + 1))
        parameters = spans + k * (k + 1) / 2 + k * self.freedom + 1
        return -2 * self.log_likelihood(values) + parameters * np.log(self.n) + choice

    def search(self, fit: Callable[[int], Optimum]) -> dict[int, float]:
        """The BIC of 0, and of the ranks around the best so far, until none of them beats it."""
        # Near the number of observations the noise variance collapses, and the BIC with it.
        most = max(min(self.statistics.n_features - 1, int(self.n + 1e-6 - 1) // 2), 1)
        best, bic = self._likely_rank(most), {0: float(self.bic(0, fit(0).estimate.value))}
        while True:
            window = range(max(best - _NEIGHBOURS, 1), min(best + _NEIGHBOURS, most) + 1)
            if (k := next((k for k in window if k not in bic), None)) is None:
                return dict(sorted(bic.items()))
            if (optimum := fit(k)).rank < k:
                most, best = k - 1, min(best, k - 1)
                continue
            bic[k] = float(self.bic(k, optimum.estimate.value))
            if best in bic:
                best = min(bic, key=bic.__getitem__)

    def _likely_rank(self, most: int, limit: int = 8) -> int:
        """Where to begin: the choice of probabilistic PCA, from a rough spectrum."""
        if self.count is not None:
            return 1
        factor, p = nystrom(self.statistics.covariance, limit)[: min(limit, most)], self.statistics.n_features
        leading, ranks = np.vecdot(factor, factor) / self.statistics.total, np.arange(1, len(factor) + 1)
        noise = np.maximum(1 - leading.cumsum(), GRAM_ROUNDING) / (p - ranks)
        values = -(np.log(leading).cumsum() + (p - ranks) * np.log(noise)) / 2
        best = int(ranks[self.bic(ranks, values).argmin()])
        return self._likely_rank(most, 4 * limit) if best == limit else best

"""The rank with the least Bayesian information criterion, which may be 0.

The model takes the noise of each feature to be independent. Where it is not, as in a smooth field, every wrinkle
of it would pass for a component. So the criterion counts the features that the noise's spectrum says are independent.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from ...linalg.nystrom import nystrom
from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array, effective_rows
from .likelihood import Likelihood
from .search import Optimum
from .statistics import Statistics
from .study import Study

_NEIGHBOURS = 2
# The spectrum of independent noise may be this much more uneven than expected, by chance.
_CHANCE = 1.2


@dataclass(frozen=True)
class Criterion:
    """For n effective rows and p independent features, and covariates with `freedom` degrees of freedom.

    Each loading has `count` non-zeros, or all.
    """

    statistics: Statistics
    n: float
    p: float
    variance: float
    freedom: float
    count: int | None

    @classmethod
    def of(cls, study: Study) -> Criterion:
        statistics, counts = study.statistics, study.settings.counts
        n, variance = effective_rows(study.weights), statistics.total / study.weights.sum()
        count = None if counts is None else int(counts[0])
        return cls(statistics, n, statistics.n_features, variance, study.freedom, count)

    def log_likelihood(self, values: Array | float) -> Array:
        """From values for one observation of data whose variances, `variance` in all, were scaled to add up to 1."""
        return self.n * (np.asarray(values) - self.p / 2 * np.log(2 * np.pi * self.variance))

    def bic(self, k: Array | int, values: Array | float) -> Array:
        p, count, choice = self.p, self.count, 0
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
        own, best = (self, 1) if self.count is not None else self._from_spectrum(most)
        most, bic = min(most, int(own.p) - 1), {0: own._of_fit(fit(0))}
        while True:
            window = range(max(best - _NEIGHBOURS, 1), min(best + _NEIGHBOURS, most) + 1)
            if (k := next((k for k in window if k not in bic), None)) is None:
                return dict(sorted(bic.items()))
            if (optimum := fit(k)).rank < k:
                most, best = k - 1, min(best, k - 1)
                continue
            bic[k] = own._of_fit(optimum)
            if best in bic:
                best = min(bic, key=bic.__getitem__)

    def _of_fit(self, optimum: Optimum) -> float:
        cross = optimum.estimate.loadings.T @ self.statistics.cross
        within = Likelihood(cross @ cross.T, optimum.projected - cross @ cross.T, self.p)
        return float(self.bic(len(cross), within.at(np.eye(len(cross))).value))

    def _from_spectrum(self, most: int, limit: int = 8) -> tuple[Criterion, int]:
        """With the number of independent features; and where to begin: the choice of probabilistic PCA.

        There each component is judged with the features counted in what it leaves.
        """
        factor = nystrom(self.statistics.covariance, limit)
        spectrum = np.vecdot(factor, factor) / self.statistics.total
        if (plain := int(self._of_spectrum(spectrum[: min(limit, most)]).argmin())) == limit:
            return self._from_spectrum(most, 4 * limit)
        counted = [self._counted(spectrum, rank) for rank in range(1, max(plain, 1) + 1)]
        steps = [np.diff(own._of_spectrum(spectrum[:rank]))[-1] for rank, own in enumerate(counted, 1)]
        best = max(int(np.append(0, np.cumsum(steps)).argmin()), 1)
        return counted[best - 1], best

    def _of_spectrum(self, leading: Array) -> Array:
        """The BIC of each rank from 0, for these leading eigenvalues."""
        ranks = np.arange(len(leading) + 1)
        noise = np.maximum(1 - np.append(0, leading.cumsum()), GRAM_ROUNDING) / (self.p - ranks)
        return self.bic(
            ranks, -(np.append(0, np.log(leading).cumsum()) + (self.p - ranks) * np.log(noise)) / 2
        )

    def _counted(self, spectrum: Array, rank: int) -> Criterion:
        """Independent noise in n rows and p features has eigenvalues with ``Σλ² / (Σλ)² = 1/n + 1/p``."""
        rows, columns = max(self.n - 1 - rank, 1), self.p - rank
        if (left := 1 - spectrum[:rank].sum()) <= GRAM_ROUNDING:
            return self
        # What the rough spectrum has not found is taken to be even.
        unseen = max(1 - spectrum.sum(), 0) ** 2 / max(min(self.n - 1, self.p) - len(spectrum), 1)
        unevenness = (spectrum[rank:] @ spectrum[rank:] + unseen) / left**2
        excess = max(unevenness - _CHANCE * (1 / rows + 1 / columns), 0)
        return replace(self, p=rank + 1 / (1 / columns + excess)) if excess else self

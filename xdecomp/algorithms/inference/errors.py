"""Which rows count as independent of each other, and the variance of a sum over them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import stats

from ...matrix import Array
from ...validation import Sampling

_FEWEST_BLOCKS, _MOST_BLOCKS = 5, 30
# The share of the variance that may be lost at the edges of the blocks.
_LOST = 0.1


@dataclass(frozen=True)
class Units:
    """Rows, groups or blocks of time that are independent of each other. `codes` numbers each row's from 0."""

    codes: Array
    are_blocks: bool = False

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def sums(self, values: Array) -> Array:
        """From (q, rows) to (q, units)."""
        return np.array([np.bincount(self.codes, row) for row in values])

    def covariance(self, values: Array) -> Array:
        """Of the sums of `values` (q, rows), with the factor G / (G − 1) for G units."""
        return self.count * np.atleast_2d(np.cov(self.sums(values)))


def units_of(sampling: Sampling, scores: Array, n_tested: int = 1) -> list[Units]:
    """Each way in which the rows may depend on each other. `scores` (series, rows) show the memory in time."""
    groups, time = sampling.groups, sampling.time
    found = [] if groups is None else [Units(groups)]
    # A few groups that run side by side for a long time, such as stations, may share their weather as well.
    if time is not None and (groups is None or time.max() > groups.max()):
        found.append(_blocks(Units(time), scores, n_tested - 1))
    found = found or [Units(np.arange(sampling.count))]
    if min(units.count for units in found) < 2:
        raise ValueError(
            "An interval needs at least two independent rows, groups or times, but there is one."
        )
    return found


def _blocks(times: Units, scores: Array, extra: int) -> Units:
    """With a lag-1 correlation ρ, blocks of length L miss the share 2ρ / (1 − ρ²) / L of a sum's variance."""
    sums = times.sums(scores)
    sums -= sums.mean(axis=1, keepdims=True)
    lagged = np.sum(sums[:, 1:] * sums[:, :-1], axis=1) / (np.sum(sums**2, axis=1) + 1e-300)
    rho = np.clip(lagged.max(), 1e-3, 1)
    count = np.clip(times.count * _LOST * (1 - rho**2) / (2 * rho), _FEWEST_BLOCKS, _MOST_BLOCKS)
    return Units(times.codes * min(int(count) + extra, times.count) // times.count, are_blocks=True)


def quantile(level: float, freedom: Array | float) -> Array:
    """How many standard errors an interval reaches to each side."""
    return stats.t.ppf((1 + level) / 2, freedom)


def mean_test(values: Array, units: Units) -> float:
    """Hotelling's p-value for the hypothesis that `values` (q, rows) have the mean 0. NaN with too few units."""
    total, size = values.sum(axis=1), len(values)
    if not 0 < size < units.count:
        return np.nan
    statistic, rest = (
        total @ np.linalg.pinv(units.covariance(values), hermitian=True) @ total,
        units.count - size,
    )
    return float(stats.f.sf(statistic * rest / ((units.count - 1) * size), size, rest))

"""Which principal components can be trusted: their sampling errors, and what chance alone would give."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ..linalg import truncated_svd
from ..linalg.pairwise import covariances_of
from ..linalg.symmetric import eigenpairs
from ..matrix import Array, Matrix, effective_rows
from ..matrix.sample import design_of, with_gaps
from ..runtime import check_fits, expect, report
from ..validation import autocorrelation

#: The modes whose memory is measured. Later ones are taken to be like the last of these.
MEASURED_MODES = 50
_SURROGATES, _CONFIDENCE = 20, 0.95


def in_sequence(time: Array) -> Array:
    """The rows in the order of time. Where several share each time, their series follow one another."""
    order = np.argsort(time, kind="stable")
    turn = np.arange(len(time)) - np.searchsorted(time[order], time[order])
    return order[np.argsort(turn, kind="stable")]


def effective_sizes(scores: Array, time: Array, weights: Array) -> Array:
    """For each series in (modes, rows), the independent rows that would give its variance as well.

    That is n / (1 + 2·Σρ²), over the lags of its autocorrelation ρ (Bretherton et al. 1999).
    """
    steps = np.arange(len(time))
    memories = [autocorrelation(series, steps) for series in scores[:, in_sequence(time)]]
    return effective_rows(weights) / np.array([1 + 2 * lags @ lags for lags in memories])


def sampling_errors(shares: Array, sizes: Array) -> Array:
    """North et al. (1982): an eigenvalue λ from N independent rows has the standard error λ·√(2 / N)."""
    return shares * np.sqrt(2 / sizes[np.minimum(np.arange(len(shares)), len(sizes) - 1)])


def check_surrogates_fit(shape: tuple[int, int]) -> None:
    what = f"chance_level, which shuffles a dense copy of the {shape[0]:,} × {shape[1]:,} data,"
    check_fits(4 * 8 * shape[0] * shape[1], what, "Pass fewer observations or features")


@dataclass(frozen=True, eq=False)
class ParallelAnalysis:
    """The spectra of data whose features keep their values and their memory, but lose their ties to each other.

    The rows of `matrix` are not weighted. Surrogates are centred or adjusted as it was.
    """

    matrix: Matrix
    weights: Array
    time: Array | None
    center: bool
    pairwise: bool

    def levels(self, count: int, seed: int) -> Array:
        """For each of the leading modes, the share of the variance that chance passes one time in twenty."""
        check_surrogates_fit(self.matrix.shape)
        expect("chance level", 1, _SURROGATES)
        rng, shares, n = np.random.default_rng(seed), np.zeros((_SURROGATES, count)), len(self.weights)
        order = np.arange(n) if self.time is None else in_sequence(self.time)
        design, weights = design_of(self.matrix), self.weights[order]
        design = np.ones((n, int(self.center))) if design is None else design[order]
        basis = np.linalg.qr(design * np.sqrt(weights)[:, None])[0]
        series = (
            (with_gaps(self.matrix) if self.pairwise else self.matrix).select(rows=order).to_dense().T.copy()
        )
        for number, own in enumerate(shares):
            surrogate = rng.permuted(series, axis=1) if self.time is None else _shifted(series, rng)
            found = self._shares(surrogate.T, basis, weights, count)[:count]
            own[: len(found)] = found
            report("chance level", number + 1, _SURROGATES)
        margin = stdtrit(_SURROGATES - 1, _CONFIDENCE) * np.sqrt(1 + 1 / _SURROGATES)
        return (shares.mean(axis=0) + margin * shares.std(axis=0, ddof=1)) * self._end_effect(series)

    def _shares(self, values: Array, basis: Array, weights: Array, count: int) -> Array:
        if self.pairwise:
            spectrum = np.maximum(
                eigenpairs(covariances_of(values, weights, self.center), values.shape[1])[0], 0
            )
            return spectrum / spectrum.sum()
        values *= np.sqrt(weights)[:, None]
        values -= basis @ (basis.T @ values)
        return truncated_svd(Matrix.of(values), count).values ** 2 / np.einsum("ij,ij", values, values)

    def _end_effect(self, series: Array) -> float:
        """A mirrored record spreads its slowest swing over several modes, by about its memory, 2·Σρ, over its length.

        With many features that is more than the surrogates' scatter, and smooth noise would stand out.
        """
        if self.time is None:
            return 1.0
        some = np.nan_to_num(series[:: len(series) // 1000 + 1])
        return 1 + 2 * autocorrelation(some, np.arange(series.shape[1])).sum() / series.shape[1]


def _shifted(series: Array, rng: np.random.Generator) -> Array:
    """Each row from a random start, running on into its mirror image, so that its ends make no jump."""
    n, shifted = series.shape[1], np.empty_like(series)
    steps = np.arange(3 * n) % (2 * n)
    places, starts = np.minimum(steps, 2 * n - 1 - steps), rng.integers(2 * n, size=len(series))
    for start in np.unique(starts):
        rows = np.flatnonzero(starts == start)
        shifted[rows] = series[rows][:, places[start : start + n]]
    return shifted

"""From singular vectors to ordered selections, by any of the five rules."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...linalg import Svd, truncated_svd
from ...linalg.ties import TIE
from ...matrix import Array, Matrix, parallel_map
from .leverage import best_first, leverage_scores
from .mixture import Mixture, fit_mixture
from .sequential import deim, greedy

METHODS = ("leverage", "mixture", "random", "deim", "greedy")


@dataclass(frozen=True)
class Selection:
    """Positions, best first. Stage i takes the first ``counts[i]``."""

    leverage: Array
    order: Array
    counts: Array
    mixture: Mixture | None = None
    cutoffs: Array | None = None


def _greedy_rank(shape: tuple[int, int], k: int) -> int:
    """How many singular vectors the greedy rule looks at: many where they come cheaply."""
    cheap = min(256, 2**21 // max(shape)) if min(shape) <= 1500 else 0
    return max(2 * k + 20, cheap)


def leading_svd(matrix: Matrix, k: float, method: str, random_state: int) -> tuple[Svd, int]:
    """The SVD that the rule needs, and k as a count."""
    if k < 1:
        svd = truncated_svd(matrix, k, random_state=random_state)
        if method != "greedy":
            return svd, svd.rank
        k = svd.rank
    k = int(k)
    svd = truncated_svd(
        matrix, _greedy_rank(matrix.shape, k) if method == "greedy" else k, random_state=random_state
    )
    if svd.rank < k:
        raise ValueError(
            f"k={k} is above the rank of the data, which is {svd.rank}. Pass a k of at most that."
        )
    return svd, k


@dataclass(frozen=True)
class Selector:
    """Chooses among the lines of one axis. It holds no matrix, so it is cheap to send to a worker.

    `boost` multiplies each line's leverage, and its merit under the sequential rules.
    """

    method: str
    vectors: Array
    values: Array
    squares: Array | None
    shape: tuple[int, int]
    axis: int
    random_state: int
    boost: Array | None = None

    @classmethod
    def pair(cls, svd: Svd, method: str, random_state: int, boost: Array | None) -> tuple[Selector, Selector]:
        """The selectors of the columns and of the rows."""
        shape = svd.matrix.shape
        incomplete = method == "greedy" and svd.rank < min(shape)
        columns, rows = (
            cls(
                method,
                side.right,
                svd.values,
                side.matrix.column_squares() if incomplete else None,
                shape,
                axis,
                random_state,
                weights,
            )
            for axis, side, weights in ((1, svd, boost), (0, svd.T, None))
        )
        return columns, rows

    def select(self, k: int, counts: Array) -> Selection:
        """The selections of these sizes. A mixture takes each as a proportion of the lines that it is fitted to."""
        size = len(self.vectors)
        scores = leverage_scores(self.vectors[:, :k])
        scores = scores if self.boost is None else scores * self.boost
        if self.method == "mixture":
            mixture, proportions = fit_mixture(scores), counts / size
            cutoffs = np.where(proportions < 1, mixture.cutoffs(proportions), scores.min())
            below = np.searchsorted(np.sort(scores), cutoffs - TIE * np.abs(cutoffs))
            counts = np.maximum(size - below, 1)
            return Selection(scores, best_first(scores, counts.max()), counts, mixture, cutoffs)
        count = int(counts.max())
        if self.method == "random":
            # The largest of these keys are a sample without replacement, in the order drawn.
            keys = scores / np.random.default_rng([self.random_state, self.axis]).exponential(size=size)
            return Selection(scores, best_first(keys, count), counts)
        # With every row kept their order changes nothing, and there may be millions.
        every_row = self.axis == 0 and counts.min() == size
        if self.method == "leverage" or every_row:
            return Selection(scores, best_first(scores, count), counts)
        picks = np.array(self._in_sequence(k, min(count, *self.shape)), dtype=np.intp)
        others = best_first(scores, count)
        return Selection(scores, np.append(picks, others[~np.isin(others, picks)])[:count], counts)

    def _in_sequence(self, k: int, count: int) -> list[int]:
        if self.method == "deim":
            vectors = self.vectors[:, :k]
            return deim(
                np.ascontiguousarray(
                    vectors if self.boost is None else vectors * np.sqrt(self.boost)[:, None]
                ),
                count,
            )
        rank = _greedy_rank(self.shape, k)
        vectors, values = np.ascontiguousarray(self.vectors[:, :rank]), self.values[:rank]
        squares = self.vectors**2 @ self.values**2 if self.squares is None else self.squares
        tails = squares - vectors**2 @ values**2
        tails[tails < 1e-12 * squares] = 0
        return greedy(vectors, values, tails, count, 1.0 if self.boost is None else self.boost)

    def select_each(self, ranks: range, counts: Array) -> list[Selection]:
        """`select` for each k, on the dask scheduler where that pays."""
        sequential = self.method in ("deim", "greedy")
        work = len(ranks) * self.vectors.size * (counts.max() if sequential else 1)
        if work > 2e9 or (self.method == "mixture" and len(ranks) * len(self.vectors) > 50_000):
            return parallel_map(_select, ranks, self, counts)
        return [self.select(k, counts) for k in ranks]


def _select(k: int, selector: Selector, counts: Array) -> Selection:
    return selector.select(k, counts)

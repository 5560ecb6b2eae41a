"""Sparse weights, one component at a time or as a block, and the regression of the data on their scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...linalg.signs import leading_signs, near_largest
from ...matrix import Array, Matrix
from . import starts
from .covariance import Covariance
from .iteration import Ascent, Limits, ascend, project
from .rules import Hard, Largest, Pattern, Rule, Soft

# Above this many cells, steps run on working sets. Below it, they are the paper's, one for one.
_LARGE_CELLS = 2**22
_LARGE_FEATURES = 2048
_LOOSE_STEPS = 4
_ONE = np.ones(1)


@dataclass(frozen=True)
class Penalty:
    """One `rho` or one of `counts` for each component. `mu` is given for the block method alone."""

    reg: str
    rho: Array | None = None
    counts: Array | None = None
    mu: Array | None = None

    @property
    def levels(self) -> Array:
        levels = self.counts if self.rho is None else self.rho
        assert levels is not None
        return levels

    def component(self, j: int) -> Penalty:
        return Penalty(self.reg, *(None if v is None else v[j : j + 1] for v in (self.rho, self.counts)))

    def rule(self, largest_square: float) -> Rule:
        if self.rho is None:
            return Largest(self.levels)
        return (Soft if self.reg == "l1" else Hard)(self.thresholds(largest_square))

    def thresholds(self, largest_square: float) -> Array:
        """What a projection must exceed. The paper's μ multiplies both sides, so it cancels."""
        return (self.levels if self.reg == "l1" else np.sqrt(self.levels)) * np.sqrt(largest_square)

    def n_free(self, size: int) -> int:
        """How many of the first components have no penalty at all."""
        free = self.levels >= size if self.rho is None else self.rho == 0
        return int(np.append(free, False).argmin())


@dataclass(frozen=True)
class SparseComponents:
    """`weights` and `loadings` are (k, features). There is a trace for each component, or one for a block."""

    weights: Array
    loadings: Array
    explained: Array
    traces: list[list[float]]
    converged: bool


class _Solution(NamedTuple):
    weights: Array
    # The weights times the undeflated covariance.
    images: Array
    traces: list[list[float]]
    converged: bool


class GPower:
    """Fits of k components to one matrix, which share its statistics."""

    def __init__(self, matrix: Matrix, k: int, max_iter: int, tol: float, seed: int, n_fits: int = 1) -> None:
        n, p = matrix.shape
        self.k, self.seed, self.covariance = k, seed, Covariance.of(matrix, k * n_fits)
        self.sketch = starts.Sketch(self.covariance, k, seed)
        self.is_large = n * p > _LARGE_CELLS and p > _LARGE_FEATURES
        self.limits = Limits(max_iter, tol, self.is_large)

    def fit(self, penalty: Penalty) -> SparseComponents:
        weights, images, traces, converged = (self._in_turn if penalty.mu is None else self._block)(penalty)
        loadings, explained = _regress(weights, images)
        signs = leading_signs(np.where(explained[:, None] > 0, loadings, weights))[:, None]
        share = explained / self.covariance.squares.sum()
        # Adding zero clears the sign of -0.0.
        return SparseComponents(weights * signs + 0.0, loadings * signs, share, traces, converged)

    @cached_property
    def _principal(self) -> Array:
        return self.covariance.principal(self.k, self.seed)

    def _unpenalised(self, count: int) -> Array:
        """With no penalty the iteration is the power method, so it starts at its limit."""
        if len(self._principal) < count:
            raise self._exhausted(len(self._principal))
        return self._principal[:count]

    def _exhausted(self, found: int) -> ValueError:
        return ValueError(
            f"k={self.k} is above the rank of the data: nothing but rounding is left after {found} "
            f"component{'s' * (found != 1)}. Pass a k of at most {found}, or standardize=True if the "
            "features' units differ by many orders of magnitude."
        )

    def _in_turn(self, penalty: Penalty) -> _Solution:
        covariance, traces, converged = self.covariance, [], True
        weights, images = np.empty((2, self.k, covariance.size))
        n_free = penalty.n_free(covariance.size)
        for j in range(self.k):
            squares = np.where(covariance.squares > 1e-13 * self.covariance.squares, covariance.squares, 0)
            if not squares.any():
                raise self._exhausted(j)
            covariance, own = replace(covariance, squares=squares), penalty.component(j)
            if j < n_free:
                first = project(covariance, self._unpenalised(n_free)[j][None, None])
            else:
                first = self._single_starts(covariance, own)
            ascent = self._climb(covariance, own, first, f"component {j + 1}")
            best = _best(ascent)
            if best is None:
                raise ValueError(
                    f"rho={own.levels[0]} leaves component {j + 1} empty. Pass a rho further below 1, or "
                    "choose the number of weights with n_nonzero."
                )
            direction = ascent.directions[best, 0]
            if j >= n_free and (penalty.reg == "l1" or penalty.rho is None):
                support = np.flatnonzero(direction)
                direction[support] = covariance.restricted(support).leading(direction[support])
            weights[j] = direction / np.linalg.norm(direction)
            image = covariance.times(weights[j : j + 1])[0]
            images[j] = image + covariance.removed(weights[j])
            covariance = covariance.deflated(weights[j], image)
            traces.append(ascent.traces[best])
            converged &= bool(ascent.converged[best])
        return _Solution(weights, images, traces, converged)

    def _single_starts(self, covariance: Covariance, penalty: Penalty) -> Array:
        size = covariance.size
        count = 1 if penalty.counts is None else size if size <= 32 else 6 if size <= 1024 else 2
        columns = starts.from_columns(covariance, starts.largest_columns(covariance, self.sketch, count))
        if penalty.counts is None:
            return columns
        leading = self.sketch.leading(covariance, 1)[None]
        return np.concatenate([leading, columns, self._looser(covariance, penalty.counts, _ONE, leading)])

    def _looser(self, covariance: Covariance, counts: Array, emphasis: Array, leading: Array) -> Array:
        """A start from a few steps with twice the weights, where that is cheap and still sparse."""
        if self.is_large or 2 * counts.min() >= covariance.size:
            return leading[:0]
        limits = Limits(_LOOSE_STEPS, self.limits.tol)
        directions = ascend(covariance, Largest(2 * counts), emphasis, leading, limits, "starting").directions
        return project(covariance, directions * (emphasis / np.sqrt(covariance.squares.max()))[:, None])

    def _climb(self, covariance: Covariance, penalty: Penalty, first: Array, stage: str) -> Ascent:
        top = covariance.squares.max()
        rule, emphasis = penalty.rule(top), _ONE if penalty.mu is None else penalty.mu**2
        # A column no longer than the threshold can never be active.
        least = 0 if penalty.rho is None else penalty.thresholds(top).min() ** 2
        able = np.flatnonzero(covariance.squares > least)
        if not able.size or (len(able) == covariance.size or (least and 2 * len(able) > covariance.size)):
            return ascend(covariance, rule, emphasis, first, self.limits, stage)
        ascent = ascend(covariance.restricted(able), rule, emphasis, first[..., able], self.limits, stage)
        directions = np.zeros(first.shape)
        directions[..., able] = ascent.directions
        return replace(ascent, directions=directions)

    @cached_property
    def _block_starts(self) -> Array:
        """Pivoted columns, the leading singular vectors, and columns that stand for those."""
        covariance, leading = self.covariance, self.sketch.leading(self.covariance, self.k)
        pivots = starts.pivoted(
            covariance, self.k, max(1024, 4 * self.k) if self.is_large else covariance.size
        )
        columns = project(covariance, np.stack([pivots, starts.representative(leading)]))
        first = np.stack([columns[0], leading, columns[1]])
        if (rank := _filled(first[:2]).sum(axis=1).max()) < self.k:
            raise self._exhausted(rank)
        return first

    def _block(self, penalty: Penalty) -> _Solution:
        covariance, mu = self.covariance, penalty.mu
        assert mu is not None
        # The component with the largest μ starts at the strongest direction.
        places = np.argsort(np.argsort(-mu, kind="stable"))
        is_free = penalty.n_free(covariance.size) == self.k
        if is_free:
            first = project(covariance, self._unpenalised(self.k)[None, places])
        else:
            first = self._block_starts[:, places]
        if penalty.counts is not None and not is_free:
            first = np.concatenate([first, self._looser(covariance, penalty.counts, mu**2, first[1:2])])
        ascent = self._climb(covariance, penalty, first, "block")
        if (best := _best(ascent)) is None:
            raise ValueError(self._empty_block(penalty, first, ascent))
        weights, converged = ascent.directions[best], bool(ascent.converged[best])
        weights = weights / np.linalg.norm(weights, axis=1, keepdims=True)
        if penalty.rho is not None and penalty.reg == "l1" and not is_free:
            support = np.flatnonzero(weights.any(axis=0))
            part, kept = covariance.restricted(support), weights[:, support]
            limits = Limits(self.limits.max_iter, self.limits.tol / 100)
            again = project(part, kept[None] * mu[:, None])
            weights[:, support] = ascend(part, Pattern(kept != 0), mu, again, limits, "refit").directions[0]
        images = covariance.times(weights)
        if np.ptp(penalty.levels) == np.ptp(mu) == 0:
            # The components are interchangeable, so the strongest come first.
            variances = np.vecdot(weights, images)
            order = np.argsort(-np.round(variances / variances.max(), 9), kind="stable")
            weights, images = weights[order], images[order]
        return _Solution(weights, images, [ascent.traces[best]], converged)

    def _empty_block(self, penalty: Penalty, first: Array, ascent: Ascent) -> str:
        empty = ~_filled(ascent.directions)
        numbers = (np.flatnonzero(empty[empty.sum(axis=1).argmin()]) + 1).tolist()
        if penalty.rho is None:
            return str(self._exhausted(self.k - len(numbers)))
        reach = np.abs(first).max(axis=2).min(axis=1).max() / np.sqrt(self.covariance.squares.max())
        advice = min(0.7 * reach, 0.7 * penalty.thresholds(1).max()) ** (1 if penalty.reg == "l1" else 2)
        given = penalty.rho[0] if np.ptp(penalty.rho) == 0 else penalty.rho.tolist()
        return (
            f"rho={given} leaves component{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))} empty, "
            "because the block method measures every component against the largest feature. "
            f"Try rho={advice:.2g} or less, standardize=True or block=False, or choose the number of weights "
            "with n_nonzero."
        )


def _filled(directions: Array) -> Array:
    return np.count_nonzero(directions, axis=2) > 0


def _best(ascent: Ascent) -> int | None:
    """The start with the highest objective, among those that leave no component empty."""
    complete = np.asarray(_filled(ascent.directions).all(axis=1))
    values = np.maximum([trace[-1] for trace in ascent.traces], 0) * complete
    return int((near_largest(values) & complete).argmax()) if complete.any() else None


def _regress(weights: Array, images: Array) -> tuple[Array, Array]:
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

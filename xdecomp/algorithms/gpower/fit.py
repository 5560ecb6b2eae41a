"""Sparse weights, one component at a time or as a block, and the regression of the data on their scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...linalg.ties import leading_signs, near_largest
from ...matrix import Array, Matrix
from . import starts
from .covariance import Covariance
from .iteration import SHRINKAGE, Ascent, Limits, ascend, project
from .rules import Hard, Largest, Pattern, Rule, Soft
from .sources import NEGLIGIBLE_SHARE

# With many features, steps run on working sets. With a `rho` on few cells, they stay the paper's, one for one.
_MANY_FEATURES = 2048
_MANY_CELLS = 2**22
# Up to here, every column is a start, and every start runs to its end.
_FEW_FEATURES = 32
_LOOSE_STEPS = 2
_ADVICE_TRIALS = 6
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
    # The weights times the covariance.
    images: Array
    traces: list[list[float]]
    converged: bool


class GPower:
    """Fits of k components to one matrix, which share its statistics."""

    def __init__(self, matrix: Matrix, k: int, max_iter: int, tol: float, seed: int, n_fits: int = 1) -> None:
        n, p = matrix.shape
        self.k, self.seed, self.covariance = k, seed, Covariance.of(matrix, k * n_fits)
        self.sketch = starts.Sketch(self.covariance, k, seed)
        self.max_iter, self.tol = max_iter, tol
        self.is_wide, self.is_large = p > _MANY_FEATURES, p > _MANY_FEATURES and n * p > _MANY_CELLS

    def fit(self, penalty: Penalty) -> SparseComponents:
        weights, images, traces, converged = (self._in_turn if penalty.mu is None else self._block)(penalty)
        loadings, explained = _regress(weights, images)
        signs = leading_signs(np.where(explained[:, None] > 0, loadings, weights))[:, None]
        share = explained / self.covariance.squares.sum()
        # Adding zero clears the sign of -0.0.
        return SparseComponents(weights * signs + 0.0, loadings * signs, share, traces, converged)

    @cached_property
    def _principal(self) -> Array:
        return self.covariance.source.principal(self.k, self.seed)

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
        covariance, units, n_free = self.covariance, [], penalty.n_free(self.covariance.size)
        for j in range(self.k):
            if not covariance.squares.any():
                raise self._exhausted(j)
            own = penalty.component(j)
            if j < n_free:
                weights = self._unpenalised(n_free)[j : j + 1]
                image = covariance.times(weights)
                unit = _Solution(weights, image, [[float(np.vdot(weights, image))]], True)
            else:
                unit = (self._counted if penalty.rho is None else self._penalised)(covariance, own, j)
            units.append(unit._replace(images=unit.images + covariance.removed(unit.weights)))
            # Projection leaves a mode in the features that had no weight. With a few weights of a broad
            # mode, every later component would find it again.
            deflate = covariance.regressed if penalty.rho is None else covariance.projected
            if j + 1 < self.k:
                covariance = deflate(unit.weights[0], unit.images[0])
        rows, images, traces, converged = zip(*units, strict=True)
        return _Solution(np.vstack(rows), np.vstack(images), [trace for (trace,) in traces], all(converged))

    def _penalised(self, covariance: Covariance, penalty: Penalty, j: int) -> _Solution:
        first = starts.from_columns(covariance, starts.largest_columns(covariance, self.sketch, 1))
        ascent = self._climb(covariance, penalty, first, f"component {j + 1}")
        if _best(ascent) is None:
            raise ValueError(
                f"rho={penalty.levels[0]} leaves component {j + 1} empty. Pass a rho further below 1, or "
                "choose the number of weights with n_nonzero."
            )
        direction = ascent.directions[0]
        weights = _refitted(covariance, direction) if penalty.reg == "l1" else _unit(direction)
        return _Solution(weights, covariance.times(weights), ascent.traces, bool(ascent.converged[0]))

    def _counted(self, covariance: Covariance, penalty: Penalty, j: int) -> _Solution:
        size, counts = covariance.size, penalty.levels
        n_columns = size if size <= _FEW_FEATURES else 6 if size <= 1024 else 2
        columns = starts.from_columns(covariance, starts.largest_columns(covariance, self.sketch, n_columns))
        modes = self.sketch.leading(covariance, self.k - j)
        leading = modes[None, :1]
        first = np.concatenate([leading, columns, self._looser(covariance, counts, _ONE, leading)])
        ascent = self._climb(covariance, penalty, first, f"component {j + 1}")
        if (best := _best(ascent)) is None:
            raise self._exhausted(j)
        weights = _refitted(covariance, ascent.directions[best])
        # Later components can climb into tight clusters of features, whose score has a large variance but
        # says little about the rest. Their rival is one more step, on the leading modes of the data alone.
        denoised = (weights @ modes.T / covariance.squares.max()) @ modes * (covariance.squares > 0)
        if j and denoised.any():
            weights = np.vstack([weights, _unit(Largest(counts)(denoised[None])[0][0])])
        images = covariance.times(weights)
        # The variance that a score explains, times its deviation. Without the second factor, a noisy
        # singular vector would beat a true sparse component where features outnumber observations.
        scaled = images / covariance.squares.max()
        merits = np.vecdot(scaled, scaled) / np.sqrt(np.maximum(np.vecdot(weights, scaled), 1e-300))
        pick = int(near_largest(merits).argmax())
        return _Solution(weights[[pick]], images[[pick]], [ascent.traces[best]], bool(ascent.converged[best]))

    def _looser(self, covariance: Covariance, counts: Array, emphasis: Array, leading: Array) -> Array:
        """A start from a few steps with twice the weights, where that is cheap and still sparse."""
        if self.is_wide or 2 * counts.min() >= covariance.size:
            return leading[:0]
        limits = Limits(_LOOSE_STEPS, self.tol)
        directions = ascend(covariance, Largest(2 * counts), emphasis, leading, limits, "starting").directions
        return project(covariance, directions * (emphasis / np.sqrt(covariance.squares.max()))[:, None])

    def _climb(self, covariance: Covariance, penalty: Penalty, first: Array, stage: str) -> Ascent:
        top = covariance.squares.max()
        rule, emphasis = penalty.rule(top), _ONE if penalty.mu is None else penalty.mu**2
        working_sets = self.is_wide if penalty.rho is None else self.is_large
        limits = Limits(
            self.max_iter, self.tol, working_sets, penalty.mu is None and covariance.size > _FEW_FEATURES
        )
        # A column no longer than the threshold can never be active.
        least = 0 if penalty.rho is None else penalty.thresholds(top).min() ** 2
        able = np.flatnonzero(covariance.squares > least)
        if not able.size or SHRINKAGE * len(able) > covariance.size:
            return ascend(covariance, rule, emphasis, first, limits, stage)
        ascent = ascend(covariance.restricted(able), rule, emphasis, first[..., able], limits, stage)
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
        real = np.vecdot(leading, leading) > NEGLIGIBLE_SHARE * covariance.squares.max()
        if (rank := int(max(real.sum(), pivots.any(axis=1).sum()))) < self.k:
            raise self._exhausted(rank)
        return first

    def _block_ascent(self, penalty: Penalty) -> Ascent:
        covariance, mu = self.covariance, penalty.mu
        assert mu is not None
        # The component with the largest μ starts at the strongest direction.
        places = np.argsort(np.argsort(-mu, kind="stable"))
        if penalty.n_free(covariance.size) == self.k:
            first = project(covariance, self._unpenalised(self.k)[None, places])
        else:
            first = self._block_starts[:, places] if np.ptp(mu) else self._block_starts
            if penalty.counts is not None and not self.is_wide:
                first = np.concatenate([first, self._looser(covariance, penalty.counts, mu**2, first[1:2])])
        return self._climb(covariance, penalty, first, "block")

    def _block(self, penalty: Penalty) -> _Solution:
        covariance, mu, ascent = self.covariance, penalty.mu, self._block_ascent(penalty)
        assert mu is not None
        if (best := _best(ascent)) is None:
            raise self._empty_block(penalty, ascent)
        weights = _unit(ascent.directions[best])
        if penalty.reg == "l1" and penalty.rho is not None and penalty.rho.any():
            support = np.flatnonzero(weights.any(axis=0))
            part, kept = covariance.restricted(support), weights[:, support]
            again, limits = project(part, kept[None] * mu[:, None]), Limits(self.max_iter, self.tol / 100)
            weights[:, support] = ascend(part, Pattern(kept != 0), mu, again, limits, "refit").directions[0]
        images = covariance.times(weights)
        if np.ptp(penalty.levels) == np.ptp(mu) == 0:
            # The components are interchangeable, so the strongest come first.
            variances = np.vecdot(weights, images)
            order = np.argsort(-np.round(variances / variances.max(), 9), kind="stable")
            weights, images = weights[order], images[order]
        return _Solution(weights, images, [ascent.traces[best]], bool(ascent.converged[best]))

    def _empty_block(self, penalty: Penalty, ascent: Ascent) -> ValueError:
        empty = ~_filled(ascent.directions)
        numbers = (np.flatnonzero(empty[empty.sum(axis=1).argmin()]) + 1).tolist()
        if penalty.rho is None:
            return self._exhausted(self.k - len(numbers))
        given = penalty.rho[0] if np.ptp(penalty.rho) == 0 else penalty.rho.tolist()
        return ValueError(
            f"rho={given} leaves component{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))} empty, "
            "because the block method measures every component against the largest feature. "
            f"rho={self._workable_rho(penalty):g} works here. Or pass a smaller k, standardize=True or "
            "block=False, or choose the number of weights with n_nonzero."
        )

    def _workable_rho(self, penalty: Penalty) -> float:
        """A lower penalty that fills every component. Only a trial can tell, as components take from each other."""
        reach = np.abs(self._block_starts).max(axis=2).min(axis=1).max() / np.sqrt(
            self.covariance.squares.max()
        )
        level = min(reach, penalty.thresholds(1).max())
        for trial in range(1, _ADVICE_TRIALS + 1):
            level *= 0.7**trial
            rho = float(f"{level if penalty.reg == 'l1' else level**2:.2g}")
            if _best(self._block_ascent(replace(penalty, rho=np.full(self.k, rho)))) is not None:
                return rho
        return 0


def _unit(rows: Array) -> Array:
    return rows / np.sqrt(np.vecdot(rows, rows))[:, None]


def _refitted(covariance: Covariance, direction: Array) -> Array:
    """The weights of the largest variance on the support of one direction."""
    direction = _unit(direction)
    support, weights = np.flatnonzero(direction[0] * (covariance.squares > 0)), np.zeros(direction.shape)
    weights[0, support] = covariance.restricted(support).source.leading(direction[0, support])
    return _unit(weights)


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

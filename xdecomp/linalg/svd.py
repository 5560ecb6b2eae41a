"""The truncated singular value decomposition."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ..matrix import Array, Matrix, Response
from ..matrix.planner import check_gram_fits, prefers_rough_gram, svd_by_gram
from ..runtime import report, reusable
from .goal import TRUSTED_SHARE, Goal
from .krylov import GramIsCheaper, leading_eigenpairs
from .orthogonal import orthonormalize
from .refinement import refined_eigenpairs
from .symmetric import eigenpairs

# Singular values under this share of the largest cannot be told from rounding.
ZERO_SHARE = 1e-12


@dataclass(frozen=True, eq=False)
class Svd:
    """``matrix ≈ left @ diag(values) @ right.T``, with positive, descending values.

    The vectors of the shorter side are known. Those of the longer side cost a read, on first use.
    """

    matrix: Matrix
    values: Array
    short: Array
    short_is_right: bool
    # Holds the long side's vectors once they are computed; shared with the transpose.
    _long: list[Array] = field(default_factory=list, repr=False)

    @property
    def rank(self) -> int:
        return len(self.values)

    @property
    def T(self) -> Svd:
        return Svd(self.matrix.T, self.values, self.short, not self.short_is_right, self._long)

    def head(self, count: int) -> Svd:
        """The first `count` triplets."""
        if count >= self.rank:
            return self
        long = [vectors[:, :count] for vectors in self._long]
        return Svd(self.matrix, self.values[:count], self.short[:, :count], self.short_is_right, long)

    @property
    def left(self) -> Array:
        if not self.short_is_right:
            return self.short
        if not self._long:
            vectors = (
                self.matrix @ (self.short / self.values) if self.rank else np.empty((self.matrix.shape[0], 0))
            )
            self._long.append(vectors if self.is_well_conditioned else orthonormalize(vectors))
        return self._long[0]

    @property
    def right(self) -> Array:
        return self.T.left

    @property
    def is_well_conditioned(self) -> bool:
        """Whether ``matrix @ right / values`` is orthonormal as it stands."""
        return not self.rank or bool(self.values[-1] ** 2 > TRUSTED_SHARE * self.values[0] ** 2)

    @property
    def left_is_implicit(self) -> bool:
        return self.short_is_right and not self._long and self.is_well_conditioned and self.rank > 0

    def left_times(self, operand: Array) -> Array:
        """``left @ operand``, without forming `left` where that is accurate."""
        if self.left_is_implicit:
            return self.matrix @ ((self.short / self.values) @ operand)
        return self.left @ operand

    def onto_left(self, operand: Array) -> Array:
        """``left.T @ operand``, likewise."""
        if self.left_is_implicit:
            return (self.short / self.values).T @ (self.matrix.T @ operand)
        return self.left.T @ operand

    def residual_squares(self) -> float:
        """The sum of squares that these triplets leave unexplained."""
        if self.rank == min(self.matrix.shape):
            return 0.0
        return residual_squares(
            self.matrix, (self.values**2).sum(), lambda: (self.left * self.values, self.right)
        )


def residual_squares(matrix: Matrix, explained: float, factors: Callable[[], tuple[Array, Array]]) -> float:
    """The sum of squares left by a projection that keeps `explained` of it.

    The difference cancels when little is left. Only then is the projection formed, as
    ``left @ right.T`` from `factors`, and the residual measured entry by entry.
    """
    total = matrix.squared_norm()
    if total - explained > TRUSTED_SHARE * total:
        return float(total - explained)
    return matrix.minus(*factors()).squared_norm(entrywise=True)


def truncated_svd(
    matrix: Matrix, rank: float | None = None, *, cutoff: float = ZERO_SHARE, random_state: int = 0
) -> Svd:
    """The leading singular triplets, to a checked tolerance.

    `rank` is a count, a proportion of the sum of squares in (0, 1), or None for all. Values under
    `cutoff` times the largest count as zero and are left out, so fewer than `rank` may come back.
    """
    # Whole decompositions are of passing selections, which would only push out what is worth keeping.
    return (_solve if rank is None else _solve_or_reuse)(matrix, rank, cutoff, random_state)


def _solve(matrix: Matrix, rank: float | None, cutoff: float, random_state: int) -> Svd:
    is_tall = matrix.shape[0] >= matrix.shape[1]
    tall = matrix if is_tall else matrix.T
    goal = Goal(tall.shape[1])
    if rank is not None and rank < 1:
        # The margin keeps rounding from deciding a proportion that is met exactly.
        goal = replace(goal, energy=rank * matrix.squared_norm() * (1 - 1e-13))
    elif rank is not None:
        goal = Goal(min(int(rank), goal.count))
    if prefers_rough_gram(tall, rank) and (refined := refined_eigenpairs(tall, goal.count)):
        values = np.sqrt(refined[0])
        return Svd(matrix, values, refined[1], is_tall, [np.divide(refined[2], values, out=refined[2])])
    levels = None
    if not svd_by_gram(matrix, rank):
        with suppress(GramIsCheaper):
            levels = list(
                _krylov_levels(
                    tall,
                    lambda rows: tall.normal(rows.T).T,
                    goal,
                    cutoff,
                    np.random.default_rng(random_state),
                )
            )
    levels = levels or list(_gram_levels(tall, goal, cutoff))
    eigenvalues, vectors = zip(*levels, strict=True)
    return Svd(matrix, np.sqrt(np.concatenate(eigenvalues)), np.hstack(vectors), is_tall)


_solve_or_reuse = reusable(_solve)


def leading_by_products(
    matrix: Matrix, times: Callable[[Array], Array], count: int, floor: float, seed: int
) -> tuple[Array, Array]:
    """The leading eigenpairs above `floor` of a deflation of ``A.T @ A``, given ``times(rows)``."""
    try:
        levels = _krylov_levels(matrix, times, Goal(count, floor=floor), 0, np.random.default_rng(seed))
        values, vectors = zip(*levels, strict=True)
    except GramIsCheaper:
        return eigenpairs(times(np.eye(matrix.shape[1])), count)
    return np.concatenate(values), np.hstack(vectors)


def _advance(goal: Goal, eigenvalues: Array, cutoff: float) -> Goal:
    return replace(goal.after(eigenvalues), floor=goal.floor or cutoff**2 * eigenvalues[0])


def _krylov_levels(
    tall: Matrix, times: Callable[[Array], Array], goal: Goal, cutoff: float, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    locked = np.empty((tall.shape[1], 0))
    while not goal.is_met:
        eigenvalues, vectors = leading_eigenpairs(tall, times, goal, locked, rng)
        yield eigenvalues, vectors
        if not eigenvalues.size:
            return
        goal, locked = _advance(goal, eigenvalues, cutoff), np.hstack([locked, vectors])


def _gram_levels(tall: Matrix, goal: Goal, cutoff: float) -> Iterator[tuple[Array, Array]]:
    """Take the eigenpairs that the Gram matrix resolves, then form it anew on what they leave."""
    side = tall.shape[1]
    check_gram_fits(tall)
    gram = tall.gram()
    report("singular vectors", 1)
    eigenvalues, vectors = eigenpairs(gram, goal.count)
    if len(eigenvalues) < side and goal.wanted(eigenvalues) < goal.count:
        eigenvalues, vectors = eigenpairs(gram, side)
    while True:
        wanted = goal.wanted(eigenvalues)
        yield eigenvalues[:wanted], vectors[:, :wanted]
        if not wanted or (goal := _advance(goal, eigenvalues[:wanted], cutoff)).is_met:
            return
        rest = np.ascontiguousarray(vectors[:, wanted:])
        eigenvalues, rotation = eigenpairs(tall.sweep(rest, _gram_of_product).totals[0], rest.shape[1])
        vectors = rest @ rotation


def _gram_of_product(product: Array) -> Response:
    return Response(totals=(product.T @ product,))

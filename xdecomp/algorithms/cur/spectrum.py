"""The singular vectors that a method works on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from ...linalg import Covariance, Svd, truncated_svd
from ...linalg.nystrom import principal_rows
from ...linalg.rounding import GRAM_ROUNDING
from ...linalg.selection import TIE
from ...matrix import Array, Matrix, planner, side_by_side
from ...matrix.view import Known
from ...runtime import reusable

# The entries of the array that a sequential method searches: 1 MB, which stay in cache.
SEARCHED_CELLS = 2**17
# Up to this many rows, wide data has its singular vectors from AAᵀ, and more of them cost no read.
_FEW_ROWS = 1500
# Up to this many, AAᵀ costs less than the passes that it saves greedy and the folds.
SHORT_RECORD = 512
# The most singular vectors that are found without being asked for.
MOST_VECTORS = 256
# About as many narrow products as finding the singular vectors takes.
LANCZOS_PRODUCTS = 100


class Wanted(NamedTuple):
    """k, or the share of the variance that sets it; more singular vectors, if any; and the width of a sketch."""

    rank: float
    vectors: int = 0
    sketch: int = 0

    @property
    def directions(self) -> float:
        """The rank to plan the SVD's route for. A sketch costs nothing once the Gram matrix is known."""
        return int(self.rank) + self.sketch if self.sketch else max(self.rank, self.vectors)

    @classmethod
    def of(cls, method: str, shape: tuple[int, int], rank: float, count: int, has_target: bool) -> Wanted:
        """A sequential method needs about as many directions as it picks columns, whatever k is."""
        (n, p), side, count = shape, min(shape), min(count, MOST_VECTORS)
        if method not in ("deim", "greedy"):
            return cls(rank)
        # All the vectors make the search exact, which is worth more cells.
        if method == "greedy" and side <= MOST_VECTORS and side * p <= 6 * SEARCHED_CELLS:
            return cls(rank, side)
        if method == "greedy" and n <= min(p, _FEW_ROWS):
            return cls(rank, min(max(count, min(SEARCHED_CELLS // p, MOST_VECTORS // 2)), side))
        # A target is projected on the left vectors, which a sketch does not give.
        if method == "deim" or has_target:
            return cls(rank, min(count, side))
        return cls(rank, 0, min(count + 10 - int(rank), side) if rank < count else 0)


class TargetModes(NamedTuple):
    """The target's leading principal components Z (n, r), by their lengths and by ``products = AᵀZ``."""

    lengths: Array
    products: Array

    @classmethod
    def of(cls, joined: Matrix, targets: Array, width: int, count: int, seed: int) -> TargetModes:
        """A is the first `width` columns of `joined`. Picks can hardly explain more modes than they number."""
        target = joined.select(columns=targets)
        side = min(target.shape)
        if side < target.shape[1] and planner.prefers_gram(target.T, LANCZOS_PRODUCTS):
            target = _knowing_row_gram(target)
        svd = truncated_svd(
            target, side if side <= MOST_VECTORS // 4 else min(count + 10, side), random_state=seed
        )
        if joined.known.gram is not None:
            return cls(svd.values, joined.known.gram[:width, targets] @ svd.right)
        if not svd.short_is_right:
            return cls(svd.values, (joined.T @ (svd.left * svd.values))[:width])
        weights = np.zeros((joined.shape[1], svd.rank))
        weights[targets] = svd.right
        return cls(svd.values, joined.normal(weights)[:width])


@dataclass(frozen=True)
class Spectrum:
    """A `matrix` A that stands for n rows, with its leading right singular vectors and values.

    After those that were asked for, there may be rough ones from a sketch. `is_whole` tells that the vectors
    reach the rank. `squares` is the diagonal of AᵀA.
    """

    matrix: Matrix
    n: int
    k: int
    vectors: Array
    values: Array
    is_whole: bool
    squares: Array
    target: TargetModes | None = None

    @classmethod
    def of(
        cls, matrix: Matrix, n: int, wanted: Wanted, seed: int, aim: Callable[[], TargetModes] | None = None
    ) -> tuple[Spectrum, Svd]:
        """k comes back no larger than the matrix's rank. `aim` finds the target's modes, in the same reads."""
        squares, rank, asked = matrix.column_squares(), wanted.rank, max(wanted.vectors, int(wanted.rank))

        def solve() -> tuple[Svd, Array]:
            svd = truncated_svd(matrix, asked or rank, random_state=seed)
            if asked and rank < 1 and _reaching(svd.values**2, rank * squares.sum()) > svd.rank:
                svd = truncated_svd(matrix, rank, random_state=seed)
            return svd, svd.right

        beside = partial(_sketch, matrix, wanted.sketch, seed) if wanted.sketch else aim
        (svd, vectors), other = (solve(), None) if beside is None else sharing_reads([solve, beside], matrix)
        values, found = svd.values, svd.rank
        k = min(int(rank) if rank >= 1 else _reaching(values**2, rank * squares.sum()), found)
        is_whole = found < asked or found >= min(n, len(squares))
        if wanted.sketch and other is not None and not is_whole:
            vectors, values = _extended(vectors, values, *other)
        return cls(matrix, n, k, vectors, values, is_whole, squares, None if aim is None else other), svd

    @property
    def mean_square(self) -> float:
        return float(self.squares.mean() / self.n)

    def selection_ridge(self, count: float) -> float:
        """The ridge, as a variance, for which greedy allows when it picks this many columns.

        It is the Bayesian ridge of that many predictors on n rows: the variance that as many modes leave
        unexplained, times count / n. Modes past a quarter of the rows would mostly fit their noise, and the
        search itself costs about as much as 30 predictors. Held-out rows are too flat in it to choose better.
        """
        modes, total = self.values[: int(min(count, self.n / 4, MOST_VECTORS))], self.squares.sum()
        left = 1 - modes @ modes / total
        return (
            float(self.mean_square * left * min(max(count, 30) / self.n, 1)) if left > GRAM_ROUNDING else 0.0
        )


@reusable
def with_row_gram(matrix: Matrix) -> Matrix:
    """A short, wide matrix that keeps its AAᵀ, since the SVD, greedy and the folds all need it."""
    if matrix.known_of_rows.gram is not None or matrix.shape[0] > min(SHORT_RECORD, matrix.shape[1] - 1):
        return matrix
    return _knowing_row_gram(matrix)


def _knowing_row_gram(matrix: Matrix) -> Matrix:
    gram = matrix.T.gram()
    return replace(matrix, known_of_rows=Known(gram.diagonal(), gram))


def sharing_reads(steps: Sequence[Callable[[], Any]], matrix: Matrix) -> list[Any]:
    """The steps' outcomes. They run in turn, each on every core, unless a read costs more than that gains."""
    return (
        side_by_side(call, steps, matrix) if planner.reads_are_costly(matrix) else [step() for step in steps]
    )


def _sketch(matrix: Matrix, width: int, seed: int) -> tuple[Array, Array]:
    """Random probes Ω, as rows, and Ω·AᵀA. The draws are dealt by each column's sum in AᵀA, not by its position."""
    covariance = Covariance.of(matrix, 0)
    places = np.argsort(np.argsort(covariance.times(np.ones(covariance.size))))
    probes = np.random.default_rng(seed).standard_normal((covariance.size, width))[places].T
    return probes, covariance.times(probes)


def _extended(vectors: Array, values: Array, probes: Array, images: Array) -> tuple[Array, Array]:
    """With the Nyström approximation of what the singular vectors leave of AᵀA, which never exceeds it."""
    images -= (probes @ vectors * values**2) @ vectors.T
    energies, rotation = np.linalg.eigh(images @ probes.T)
    # Under this, the difference is mostly the error of the singular vectors.
    new = energies > TIE * values[0] ** 2
    rows = principal_rows((rotation[:, new] / np.sqrt(energies[new])).T @ images)
    lengths = np.linalg.norm(rows, axis=1)
    return np.hstack([vectors, rows.T / lengths]), np.append(values, lengths)


def _reaching(energies: Array, total: float) -> int:
    """How many of these add up to the total; one more than there are, if they fall short."""
    # The margin keeps rounding from deciding a proportion that is met exactly.
    return int(np.count_nonzero(np.cumsum(energies) < total * (1 - 1e-13))) + 1

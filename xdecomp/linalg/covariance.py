"""``A.T @ A``, whether it is held as an array or applied by passes over A. Vectors over the features are rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ..matrix import Array, Matrix, Sample, planner, resample, side_by_side
from ..matrix.kernels import rows_times
from ..matrix.sample import SharedBlocks, design_of, has_gaps
from ..matrix.view import Known
from ..runtime.options import budget_of, memory_budget
from .goal import TRUSTED_SHARE
from .roots import whitening
from .rounding import GRAM_ROUNDING
from .svd import leading_by_products, truncated_svd
from .symmetric import eigenpairs

Outcome = TypeVar("Outcome")


@dataclass(frozen=True, eq=False)
class Covariance:
    """``base - left.T @ right``, where `base` is the array ``A.T @ A`` or stands for it as the matrix A.

    `squares` is the diagonal. Deflation adds rows to `left` and `right`, so it costs no read.
    """

    base: Array | Matrix
    squares: Array
    left: Array
    right: Array

    @classmethod
    def of(cls, matrix: Matrix, n_products: float) -> Covariance:
        """In the form that is cheapest for about this many calls of `times`, each with a few rows."""
        if planner.prefers_gram(matrix, n_products):
            return cls.of_gram(matrix.gram())
        none = np.empty((0, matrix.shape[1]))
        return cls(matrix, matrix.column_squares(), none, none)

    @classmethod
    def of_gram(cls, gram: Array) -> Covariance:
        return cls(gram, np.maximum(gram.diagonal(), 0), gram[:0], gram[:0])

    @property
    def size(self) -> int:
        return len(self.squares)

    def times(self, rows: Array) -> Array:
        """``rows @ C``, for one row or several. Rows that are mostly zero cost less."""
        if isinstance(self.base, Matrix):
            product = np.ascontiguousarray(self.base.normal(rows.T).T)
        elif self.size > 512 and 8 * len(used := np.flatnonzero(np.atleast_2d(rows).any(axis=0))) < self.size:
            product = rows[..., used] @ self.base[used]
        else:
            product = rows_times(rows, self.base)
        return product - self.removed(rows) if len(self.left) else product

    def removed(self, rows: Array) -> Array:
        """What deflation has taken from `times`."""
        return np.dot(rows @ self.left.T, self.right)

    def to_dense(self) -> Array:
        """Every entry. For a few features, as after `restricted`."""
        gram = self.base.gram() if isinstance(self.base, Matrix) else self.base
        return gram - self.left.T @ self.right if len(self.left) else gram

    def restricted(self, columns: Array, n_products: float = 30) -> Covariance:
        """These distinct features alone, in this order, in the form that is cheapest to iterate on."""
        if not isinstance(self.base, Matrix):
            base: Array | Matrix = self.base[np.ix_(columns, columns)]
        elif planner.prefers_gram(part := self.base.take(columns=columns), n_products):
            base = part.gram()
        else:
            base = part
        return Covariance(base, self.squares[columns], self.left[:, columns], self.right[:, columns])

    def projected(self, weights: Array, image: Array) -> Covariance:
        """After ``A ← A − (A z) zᵀ``, for unit weights z and ``image = times(z)``."""
        half = image - (weights @ image) / 2 * weights
        return self._minus(np.stack([weights, half]), np.stack([half, weights]))

    def regressed(self, weights: Array, image: Array) -> Covariance:
        """After each column of A has lost its regression on the score ``A z``."""
        return self._minus(image[None] / (weights @ image), image[None])

    def _minus(self, left: Array, right: Array) -> Covariance:
        squares = self.squares - np.einsum("ij,ij->j", left, right)
        left, right = np.concatenate([self.left, left]), np.concatenate([self.right, right])
        squares[squares <= GRAM_ROUNDING * (squares + np.einsum("ij,ij->j", left, right))] = 0
        return Covariance(self.base, squares, left, right)

    def leading(self, count: int, seed: int = 0) -> tuple[Array, Array]:
        """The largest eigenvalues, descending, and their vectors as columns. Past the rank there are none."""
        floor = GRAM_ROUNDING * (self.squares + np.einsum("ij,ij->j", self.left, self.right)).max()
        if not isinstance(self.base, Matrix):
            values, vectors = eigenpairs(self.to_dense(), count)
        elif len(self.left):
            values, vectors = leading_by_products(self.base, self.times, count, floor, seed)
        else:
            svd = truncated_svd(self.base, count, cutoff=GRAM_ROUNDING**0.5, random_state=seed)
            values, vectors = svd.values**2, svd.right
        count = int(np.sum(values[:count] > max(floor, GRAM_ROUNDING * values.max(initial=0))))
        return values[:count], vectors[:, :count]


def over_samples(
    function: Callable[[Sample, Covariance], Outcome],
    matrix: Matrix,
    weights_list: Sequence[Array],
    *,
    center: bool,
    standardize: bool,
    n_products: float,
) -> list[Outcome]:
    """``function(sample, covariance)`` for each set of row weights, side by side.

    Where Gram matrices are the route, they are put together from the blocks of rows that the samples share.
    Wide data shares AAᵀ, from which each sample's matrix gets its own, unless they are scaled or filled apart.
    """
    (n, p), count = matrix.shape, len(weights_list)
    blocks = (
        SharedBlocks.of(matrix, weights_list)
        if count > 1 and planner.prefers_gram(matrix, n_products * count)
        else None
    )

    is_shared = count > 1 and blocks is None and not standardize and not has_gaps(matrix)
    row_gram = matrix.T.gram() if is_shared and _prefers_row_gram(matrix, count, n_products) else None

    def run(number: int) -> Outcome:
        weights = weights_list[number]
        moments = None if blocks is None else blocks.moments_of(weights)
        sample = resample(matrix, weights, center=center, standardize=standardize, moments=moments)
        if row_gram is not None:
            sample = _with_row_gram(sample, row_gram, design_of(matrix), center)
        return function(replace(sample, number=number), Covariance.of(sample.weighted, n_products))

    by_gram = blocks is not None or planner.prefers_gram(matrix, n_products)
    # Without a Gram matrix, a fit holds a Lanczos basis of about a hundred vectors.
    state = 8 * (4 * n + (3 * p * p if by_gram else 100 * min(n, p) + 40 * p))
    state += 0 if row_gram is None else 3 * row_gram.nbytes
    with budget_of(memory_budget() - (0 if blocks is None else blocks.nbytes)):
        return side_by_side(run, range(count), matrix, state)


def _prefers_row_gram(matrix: Matrix, count: int, n_products: float) -> bool:
    """Whether AAᵀ once, and its eigenvectors for each sample, cost less than a part of the samples' passes."""
    n, p = matrix.shape
    passes = count * n_products * planner.pass_cost(matrix, 4) / 4
    return n < p and planner.gram_cost(matrix) + count * 4 * n**3 <= passes


def _with_row_gram(sample: Sample, row_gram: Array, design: Array | None, center: bool) -> Sample:
    """The sample's rows are M·A, with M = (I − QQᵀ)·diag(√w) and Q a basis of what it regresses out."""
    roots = np.sqrt(sample.weights)
    gram = row_gram * roots * roots[:, None]
    before = gram.trace()
    if center or design is not None:
        known = roots[:, None] * (1 if design is None else design)
        basis = known @ whitening(known.T @ known).T
        gram -= basis @ (basis.T @ gram)
        gram -= (gram @ basis) @ basis.T
    # An extreme cell in a held-out row moves the mean of all the rows so far that the difference cancels.
    if gram.trace() < TRUSTED_SHARE**0.5 * before:
        return sample
    return replace(sample, weighted=replace(sample.weighted, known_of_rows=Known(gram.diagonal(), gram)))

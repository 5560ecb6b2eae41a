"""``A.T @ A``, which is all that GPower needs of the data. Vectors over the features are rows here."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from ...linalg import truncated_svd
from ...linalg.route import gram_cost, pass_cost
from ...matrix import Array, Matrix

# Deflation leaves rounding of this size, beside what a column held before.
_SPENT_SHARE = 1e-12
_ALWAYS_GRAM_SIDE = 256
_EIGH_SIDE = 64
_PASSES_PER_COMPONENT = 12


def wants_gram(matrix: Matrix, k: int) -> bool:
    """Whether forming the features' Gram matrix costs less than iterating on the data for k components."""
    n, p = matrix.shape
    if p <= _ALWAYS_GRAM_SIDE or matrix.has_gram:
        return True
    return p <= n and gram_cost(matrix) <= _PASSES_PER_COMPONENT * k * pass_cost(matrix, 4)


@dataclass(frozen=True, eq=False)
class Covariance:
    """``A.T @ A - left.T @ right``, where `source` is A or its Gram matrix. `squares` is the diagonal."""

    source: Matrix | Array
    squares: Array
    left: Array
    right: Array

    @classmethod
    def of(cls, matrix: Matrix, k: int) -> Covariance:
        none = np.empty((0, matrix.shape[1]))
        return cls(matrix.gram() if wants_gram(matrix, k) else matrix, matrix.column_squares(), none, none)

    @property
    def size(self) -> int:
        return len(self.squares)

    def times(self, rows: Array) -> Array:
        image = _product(self.source, rows)
        if len(self.left):
            image -= self.removed(rows)
        return image

    def removed(self, rows: Array) -> Array:
        """What deflation has taken from `times`."""
        return (rows @ self.left.T) @ self.right

    def restricted(self, columns: Array) -> Covariance:
        """These features alone, in the form that is cheapest to iterate on."""
        if len(columns) == self.size:
            return self
        left, right, source = self.left[:, columns], self.right[:, columns], self.source
        if isinstance(source, Matrix):
            source = source.take(columns=columns)
            if not wants_gram(source, 1):
                return Covariance(source, self.squares[columns], left, right)
            gram = source.gram()
        else:
            gram = source[columns][:, columns]
        return Covariance(gram - left.T @ right, self.squares[columns], left[:0], right[:0])

    def deflated(self, weights: Array, image: Array) -> Covariance:
        """After ``A ← A − (A z) zᵀ``, for unit weights z and ``image = times(z)``."""
        variance = weights @ image
        half = image - variance / 2 * weights
        squares = self.squares - 2 * weights * half
        squares[squares <= _SPENT_SHARE * self.squares] = 0
        left, right = np.vstack([self.left, weights, half]), np.vstack([self.right, half, weights])
        return replace(self, squares=squares, left=left, right=right)

    def leading(self, start: Array) -> Array:
        """The leading eigenvector, from a guess at it."""
        if self.size <= _EIGH_SIDE:
            last = self.size - 1
            gram = self.times(np.eye(self.size))
            values, vectors = np.linalg.eigh(gram)
            # Where the largest eigenvalue repeats, stay near the guess, so that rounding does not choose.
            vectors = vectors[:, values >= (1 - 1e-9) * values[last]]
            nearest = vectors @ (start @ vectors) if vectors.shape[1] > 1 else vectors[:, 0]
            return nearest / np.linalg.norm(nearest) if nearest.any() else vectors[:, -1]
        scale = 1 / self.squares.max()
        shape = self.size, self.size
        operator = LinearOperator(
            shape, lambda vector: scale * self.times(vector.reshape(1, -1)), dtype=float
        )
        return eigsh(operator, 1, which="LA", v0=start, ncv=10, tol=1e-10)[1][:, 0]

    def principal(self, count: int, seed: int) -> Array:
        """The leading eigenvectors before any deflation; fewer where the rank is lower."""
        if isinstance(self.source, Matrix):
            return truncated_svd(self.source, count, cutoff=_SPENT_SHARE**0.5, random_state=seed).right.T
        values, vectors = scipy.linalg.eigh(self.source, subset_by_index=(self.size - count, self.size - 1))
        if len(values) < count:
            values, vectors = np.linalg.eigh(self.source)
        return vectors.T[values > _SPENT_SHARE * values[-1]][::-1][:count]


def _product(source: Matrix | Array, rows: Array) -> Array:
    n, p = source.shape
    used = np.flatnonzero(rows.any(axis=0)) if p > _ALWAYS_GRAM_SIDE else None
    few = used is not None and 8 * len(used) < p
    if not isinstance(source, Matrix):
        return rows[:, used] @ source[used] if few else rows @ source
    if n >= p and source.fuses:
        return np.ascontiguousarray(source.normal(np.ascontiguousarray(rows.T)).T)
    scores = source.select(columns=used) @ rows[:, used].T if few else source @ rows.T
    return np.ascontiguousarray((source.T @ scores).T)

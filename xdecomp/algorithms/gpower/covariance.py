"""``A.T @ A``, which is all that GPower needs of the data, and its deflations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...matrix import Array, Matrix
from .sources import NEGLIGIBLE_SHARE, Source, cheapest


@dataclass(frozen=True, eq=False)
class Covariance:
    """`squares` is the diagonal. Deflation has taken ``left.T @ right`` from the first such matrix."""

    source: Source
    squares: Array
    left: Array
    right: Array

    @classmethod
    def of(cls, matrix: Matrix, k: int) -> Covariance:
        none = np.empty((0, matrix.shape[1]))
        return cls(cheapest(matrix, k), matrix.column_squares(), none, none)

    @property
    def size(self) -> int:
        return len(self.squares)

    def times(self, rows: Array) -> Array:
        return self.source.times(rows)

    def removed(self, rows: Array) -> Array:
        """What deflation has taken from `times`."""
        return np.dot(rows @ self.left.T, self.right)

    def restricted(self, columns: Array) -> Covariance:
        """These features alone, in the form that is cheapest to iterate on."""
        if len(columns) == self.size:
            return self
        none = np.empty((0, len(columns)))
        return Covariance(self.source.restricted(columns), self.squares[columns], none, none)

    def projected(self, weights: Array, image: Array) -> Covariance:
        """After ``A ← A − (A z) zᵀ``, for unit weights z and ``image = times(z)``."""
        half = image - (weights @ image) / 2 * weights
        return self._minus(weights, weights, np.stack([weights, half]), np.stack([half, weights]))

    def regressed(self, weights: Array, image: Array) -> Covariance:
        """After each column of A has lost its regression on the score ``A z``."""
        pattern = image / (weights @ image)
        return self._minus(weights, pattern, pattern[None], image[None])

    def _minus(self, weights: Array, pattern: Array, left: Array, right: Array) -> Covariance:
        source = self.source.minus(weights, pattern, left, right)
        squares = self.squares - np.einsum("ij,ij->j", left, right)
        left, right = np.concatenate([self.left, left]), np.concatenate([self.right, right])
        # Rounding is measured against the undeflated column.
        squares[squares <= NEGLIGIBLE_SHARE * (squares + np.einsum("ij,ij->j", left, right))] = 0
        return Covariance(source, squares, left, right)

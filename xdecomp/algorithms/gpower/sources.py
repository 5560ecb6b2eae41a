"""Three forms of the data to iterate on, and the choice between them. Vectors over the features are rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.linalg
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, eigsh

from ...linalg import prefers_gram, truncated_svd
from ...linalg.route import gram_cost, pass_cost
from ...linalg.signs import TIE
from ...matrix import Array, Matrix
from ...matrix.blocks import SMALL_CELLS

# Squares under this share of the largest are rounding.
NEGLIGIBLE_SHARE = 1e-12
_ALWAYS_GRAM_SIDE = 256
_DIRECT_SIDE = 128
_PASSES_PER_COMPONENT = 12


def wants_gram(matrix: Matrix, k: int) -> bool:
    """Whether forming the features' Gram matrix costs less than iterating on the data for k components."""
    n, p = matrix.shape
    if p <= _ALWAYS_GRAM_SIDE or matrix.has_gram:
        return True
    return p <= n and gram_cost(matrix) <= _PASSES_PER_COMPONENT * k * pass_cost(matrix, 4)


def cheapest(matrix: Matrix, k: int) -> Source:
    if wants_gram(matrix, k):
        return Gram(matrix.gram())
    cells = matrix.shape[0] * matrix.shape[1]
    if cells <= min(SMALL_CELLS, 10 * matrix.n_values):
        return Columns(np.ascontiguousarray(matrix.to_dense().T))
    return View(matrix)


def _few_used(rows: Array) -> Array | None:
    """The features that these rows use, if they are few enough to repay picking them out."""
    if rows.shape[1] <= 2 * _ALWAYS_GRAM_SIDE:
        return None
    used = np.flatnonzero(rows.any(axis=0))
    return used if 0 < 8 * len(used) < rows.shape[1] else None


def _combined(rows: Array, lines: Array) -> Array:
    used = _few_used(rows)
    return rows @ lines if used is None else rows[:, used] @ lines[used]


def _top_eigenvector(gram: Array) -> Array | None:
    """None where the largest eigenvalue repeats, since rounding would then choose the vector."""
    size = len(gram)
    if size == 1:
        return np.ones(1)
    values, vectors, found, *_ = lapack.dsyevr(gram, range="I", il=size - 1, iu=size)
    return vectors[:, 1] if found == 2 and values[0] < (1 - TIE) * values[1] else None


def _lanczos(source: Source, guess: Array) -> Array:
    """The leading eigenvector nearest to a guess."""
    image = source.times(guess[None])[0]
    scale, size = (guess @ guess) / (guess @ image), len(guess)
    if size < 3 or np.linalg.norm(scale * image - guess) <= TIE * np.linalg.norm(guess):
        return guess
    operator = LinearOperator((size, size), lambda row: scale * source.times(row.reshape(1, -1)), dtype=float)
    return eigsh(operator, 1, which="LA", v0=scale * image, ncv=min(8, size), tol=TIE)[1][:, 0]


@dataclass(frozen=True, eq=False)
class Gram:
    """``A.T @ A``, for tall data."""

    gram: Array

    def times(self, rows: Array) -> Array:
        return _combined(rows, self.gram)

    def restricted(self, columns: Array) -> Source:
        return Gram(self.gram[columns][:, columns])

    def minus(self, weights: Array, pattern: Array, left: Array, right: Array) -> Source:
        """``A − (A @ weights) patternᵀ``, whose Gram matrix is this one less ``left.T @ right``."""
        update = np.dot(left.T, right)
        return Gram(np.subtract(self.gram, update, out=update))

    def leading(self, guess: Array) -> Array:
        vector = _top_eigenvector(self.gram) if len(guess) <= _DIRECT_SIDE else None
        return _lanczos(self, guess) if vector is None else vector

    def principal(self, count: int, seed: int) -> Array:
        size = len(self.gram)
        values, vectors = scipy.linalg.eigh(self.gram, subset_by_index=(size - count, size - 1))
        if len(values) < count:
            values, vectors = np.linalg.eigh(self.gram)
        return vectors.T[values > NEGLIGIBLE_SHARE * values[-1]][::-1][:count]


@dataclass(frozen=True, eq=False)
class Columns:
    """``A.T`` as a small array, which spares each step the overhead of a sweep."""

    lines: Array

    def times(self, rows: Array) -> Array:
        return _combined(rows, self.lines) @ self.lines.T

    def restricted(self, columns: Array) -> Source:
        lines = self.lines[columns]
        return Gram(lines @ lines.T) if len(columns) <= lines.shape[1] else Columns(lines)

    def minus(self, weights: Array, pattern: Array, left: Array, right: Array) -> Source:
        return Columns(self.lines - np.multiply.outer(pattern, weights @ self.lines))

    def leading(self, guess: Array) -> Array:
        scores = _top_eigenvector(self.lines.T @ self.lines) if self.lines.shape[1] <= _DIRECT_SIDE else None
        return _lanczos(self, guess) if scores is None else self.lines @ scores

    def principal(self, count: int, seed: int) -> Array:
        return View(Matrix.of(self.lines.T)).principal(count, seed)


@dataclass(frozen=True, eq=False)
class View:
    """A as it is stored. Each product is a read."""

    matrix: Matrix

    def times(self, rows: Array) -> Array:
        matrix = self.matrix
        if matrix.fuses and (matrix.shape[0] >= matrix.shape[1] or not matrix.in_memory):
            return np.ascontiguousarray(matrix.normal(np.ascontiguousarray(rows.T)).T)
        return np.ascontiguousarray((matrix.T @ self._scores(rows)).T)

    def _scores(self, rows: Array) -> Array:
        used = _few_used(rows)
        return self.matrix @ rows.T if used is None else self.matrix.select(columns=used) @ rows[:, used].T

    def restricted(self, columns: Array) -> Source:
        return cheapest(self.matrix.take(columns=columns), 1)

    def minus(self, weights: Array, pattern: Array, left: Array, right: Array) -> Source:
        return View(self.matrix.minus(self._scores(weights[None]), pattern))

    def leading(self, guess: Array) -> Array:
        if self.matrix.in_memory and not prefers_gram(self.matrix, 1):
            return _lanczos(self, guess)
        return self.principal(1, 0)[0]

    def principal(self, count: int, seed: int) -> Array:
        return truncated_svd(self.matrix, count, cutoff=NEGLIGIBLE_SHARE**0.5, random_state=seed).right.T


Source: TypeAlias = Gram | Columns | View

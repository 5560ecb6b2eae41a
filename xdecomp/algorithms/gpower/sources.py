"""Three forms of the data to iterate on, and the choice between them. Vectors over the features are rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from ...linalg import prefers_gram, truncated_svd
from ...linalg.route import gram_svd_cost, pass_cost
from ...linalg.symmetric import eigenpairs
from ...linalg.ties import TIE
from ...matrix import Array, Matrix
from ...matrix.blocks import SMALL_CELLS, rows_times
from ...runtime import memory_budget

# Squares under this share of the largest are rounding.
NEGLIGIBLE_SHARE = 1e-12
_ALWAYS_GRAM_SIDE = 256
_DIRECT_SIDE = 128
_PASSES_PER_COMPONENT = 12
_PRODUCTS_IN_FLIGHT = 12


def wants_gram(matrix: Matrix, k: int) -> bool:
    """Whether forming the features' Gram matrix costs less than iterating on the data for k components."""
    n, p = matrix.shape
    if p <= _ALWAYS_GRAM_SIDE or matrix.has_gram:
        return True
    return p <= n and gram_svd_cost(matrix) <= _PASSES_PER_COMPONENT * k * pass_cost(matrix, 4)


def cheapest(matrix: Matrix, k: int) -> Source:
    if wants_gram(matrix, k):
        return Gram(matrix.gram())
    cells = matrix.shape[0] * matrix.shape[1]
    if cells <= min(SMALL_CELLS, 10 * matrix.n_values):
        return Columns(np.ascontiguousarray(matrix.to_dense().T))
    return View(matrix)


def _combined(rows: Array, lines: Array) -> Array:
    """``rows @ lines``, skipping the unused lines where they are most of them."""
    if len(lines) > 2 * _ALWAYS_GRAM_SIDE and 8 * len(used := np.flatnonzero(rows.any(axis=0))) < len(lines):
        return rows[:, used] @ lines[used]
    return rows_times(rows, lines)


def _top_eigenvector(gram: Array) -> Array | None:
    """None where the largest eigenvalue repeats, since rounding would then choose the vector."""
    values, vectors = eigenpairs(gram, 2)
    return vectors[:, 0] if len(values) == 1 or values[1] < (1 - TIE) * values[0] else None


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
        values, vectors = eigenpairs(self.gram, count)
        return vectors.T[values > NEGLIGIBLE_SHARE * values[0]][:count]


@dataclass(frozen=True, eq=False)
class Columns:
    """``A.T`` as a small array, which spares each step the overhead of a sweep."""

    lines: Array

    def times(self, rows: Array) -> Array:
        return rows_times(_combined(rows, self.lines), self.lines.T)

    def scores(self, rows: Array) -> Array:
        return _combined(rows, self.lines).T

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
    # The latest selection, which spares a read for any features within it.
    held: list[tuple[Array, Source]] = field(default_factory=list)

    def times(self, rows: Array) -> Array:
        matrix = self.matrix
        if (matrix.in_memory and matrix.shape[0] < matrix.shape[1]) or not matrix.fuses:
            return np.ascontiguousarray((matrix.T @ self.scores(rows)).T)
        # Each band in flight holds a product of its own.
        parts = (
            1
            if matrix.in_memory
            else min(-(-_PRODUCTS_IN_FLIGHT * rows.nbytes // memory_budget()), len(rows))
        )
        return np.vstack(
            [matrix.normal(np.ascontiguousarray(part.T)).T for part in np.array_split(rows, parts)]
        )

    def scores(self, rows: Array) -> Array:
        used = np.flatnonzero(rows.any(axis=0))
        if (found := self._within(used)) and not isinstance(part := found[1], Gram):
            return part.scores(rows[:, found[0]])
        if 0 < 32 * len(used) < rows.shape[1]:
            return self.matrix.select(columns=used) @ rows[:, used].T
        return self.matrix @ rows.T

    def _within(self, columns: Array) -> tuple[Array, Source] | None:
        return next((pair for pair in self.held if np.isin(columns, pair[0], kind="table").all()), None)

    def restricted(self, columns: Array) -> Source:
        if found := self._within(columns):
            return found[1].restricted(np.searchsorted(found[0], columns))
        self.held.clear()
        part = cheapest(self.matrix.take(columns=columns), 1)
        self.held.append((columns, part))
        return part

    def minus(self, weights: Array, pattern: Array, left: Array, right: Array) -> Source:
        scores = self.scores(weights[None])
        self.held.clear()
        return View(self.matrix.minus(scores, pattern))

    def leading(self, guess: Array) -> Array:
        if not self.matrix.is_streamed and not prefers_gram(self.matrix, 1):
            return _lanczos(self, guess)
        return self.principal(1, 0)[0]

    def principal(self, count: int, seed: int) -> Array:
        return truncated_svd(self.matrix, count, cutoff=NEGLIGIBLE_SHARE**0.5, random_state=seed).right.T


Source: TypeAlias = Gram | Columns | View

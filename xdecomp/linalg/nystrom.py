"""A low-rank factor of a covariance, from a few products and no random numbers."""

from __future__ import annotations

import numpy as np

from ..matrix import Array, Matrix, planner
from ..runtime import report
from .covariance import Covariance
from .rounding import GRAM_ROUNDING
from .selection import TIE, largest

N_PRODUCTS = 4
_OVERSAMPLING = 5


def nystrom(covariance: Covariance, k: int) -> Array:
    """F, of shape (r, features), with ``F.T @ F ≈ C``, close on the k leading modes. Its rows are orthogonal.

    The rows are ``A.T @ x`` for orthonormal x, the strongest first. The x span the largest columns of A, a
    block Krylov space from those, and the columns that each product leaves least explained. So F follows the
    features through any change of order or sign. It has at least k rows, unless the rank is lower.
    """
    squares, width, base = covariance.squares, k + _OVERSAMPLING, covariance.base
    by_rows = isinstance(base, Matrix) and not (
        base.known_of_rows.gram is None or len(covariance.left) or planner.reads_are_costly(base)
    )
    span = _AmongRows(covariance) if by_rows else _AmongFeatures(covariance)
    remaining, columns, done = squares, _largest_columns(covariance, width), 0
    while columns.size:
        newest, done = span.extend(columns), done + 1
        report("starting", min(done, N_PRODUCTS), N_PRODUCTS)
        if not len(newest) or (done >= N_PRODUCTS and sum(map(len, span.blocks)) >= k):
            break
        remaining = remaining - np.einsum("ij,ij->j", newest, newest)
        unexplained = remaining * (remaining > 2 * TIE * squares)
        columns = np.flatnonzero(largest(unexplained, width + 2 - span.follow(width)) & (unexplained > 0))
    return principal_rows(np.vstack(span.blocks))


class _AmongFeatures:
    """The rows of F, a block at a time, each from one product with the covariance."""

    def __init__(self, covariance: Covariance) -> None:
        self.covariance, self.probes = covariance, np.empty((0, covariance.size))
        self.blocks = [self.probes]

    def extend(self, columns: Array) -> Array:
        """Add the rows that make F exact on the probes and these columns too: one step of block Cholesky."""
        probes = np.vstack([self.probes, np.zeros((len(columns), self.covariance.size))])
        probes[len(self.probes) + np.arange(len(columns)), columns] = 1
        self.probes = probes
        images = self.covariance.times(probes)
        squares = np.vecdot(probes, images)
        for block in self.blocks[1:]:
            images -= (probes @ block.T) @ block
        self.blocks.append(_whitening(images @ probes.T, squares) @ images)
        return self.blocks[-1]

    def follow(self, count: int) -> int:
        """Make the strongest of the newest rows the next probes, and say how many there are."""
        self.probes = principal_rows(self.blocks[-1])[:count] / np.sqrt(self.covariance.squares.max())
        return len(self.probes)


class _AmongRows:
    """The same steps on the x themselves, given AAᵀ, as resamples of wide data are. It takes half the products."""

    def __init__(self, covariance: Covariance) -> None:
        assert isinstance(covariance.base, Matrix)
        self.matrix, self.gram = covariance.base, covariance.base.T.gram() / covariance.squares.max()
        self.basis = self.newest = self.probes = np.empty((0, len(self.gram)))
        self.blocks = [np.empty((0, covariance.size))]

    def extend(self, columns: Array) -> Array:
        scores = np.vstack([self.probes, self.matrix.select(columns=columns).to_dense().T])
        rest = scores - (scores @ self.basis.T) @ self.basis
        self.newest = _whitening(rest @ rest.T, np.vecdot(scores, scores)) @ rest
        self.basis = np.vstack([self.basis, self.newest])
        self.blocks.append((self.matrix.T @ self.newest.T).T if len(self.newest) else self.blocks[0])
        return self.blocks[-1]

    def follow(self, count: int) -> int:
        images = self.newest @ self.gram
        self.probes = _principal_axes(images @ self.newest.T)[:count] @ images
        return len(self.probes)


def _whitening(gram: Array, squares: Array) -> Array:
    """The orthonormal combinations of what some probes add, given its Gram matrix and their whole squares."""
    deviations = np.sqrt(squares)
    values, vectors = np.linalg.eigh(gram / deviations / deviations[:, None])
    # What a probe adds is a difference, and under this share it is mostly rounding.
    new = values > TIE
    return (vectors[:, new] / np.sqrt(values[new]) / deviations[:, None]).T


def _principal_axes(gram: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    return vectors.T[values > GRAM_ROUNDING * values.max(initial=0)][::-1].copy()


def principal_rows(factor: Array) -> Array:
    """Orthogonal rows with the same ``factor.T @ factor``, longest first, without those that are rounding."""
    return _principal_axes(factor @ factor.T) @ factor


def _largest_columns(covariance: Covariance, count: int) -> Array:
    """Equal columns, as in standardised data, are ranked by the leading eigenvector and never by position."""
    squares = covariance.squares
    chosen = largest(squares, count)
    tied = np.abs(squares - squares[chosen].min()) <= TIE * squares[chosen].min()
    if (tied & ~chosen & (squares > 0)).any():
        leading = np.abs(covariance.leading(1)[1][:, 0])
        chosen = largest(np.where(tied, leading * (leading > TIE), np.where(chosen, 2, -1)), count)
    return np.flatnonzero(chosen & (squares > 0))

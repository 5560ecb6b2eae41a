"""A low-rank factor of a covariance, from a few products and no random numbers."""

from __future__ import annotations

import numpy as np

from ..matrix import Array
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
    squares, width = covariance.squares, k + _OVERSAMPLING
    factor = newest = np.empty((0, covariance.size))
    remaining, columns, done = squares, _largest_columns(covariance, width), 0
    while columns.size:
        probes = np.vstack([newest, np.zeros((len(columns), covariance.size))])
        probes[len(newest) + np.arange(len(columns)), columns] = 1
        newest = _cholesky_rows(covariance, factor, probes)
        del probes
        factor, done = np.vstack([factor, newest]), done + 1
        report("starting", min(done, N_PRODUCTS), N_PRODUCTS)
        if not len(newest) or (done >= N_PRODUCTS and len(factor) >= k):
            break
        remaining = remaining - np.einsum("ij,ij->j", newest, newest)
        newest = principal_rows(newest)[:width] / np.sqrt(squares.max())
        unexplained = remaining * (remaining > 2 * TIE * squares)
        columns = np.flatnonzero(largest(unexplained, width + 2 - len(newest)) & (unexplained > 0))
    return principal_rows(factor)


def principal_rows(factor: Array) -> Array:
    """Orthogonal rows with the same ``factor.T @ factor``, longest first, without those that are rounding."""
    values, vectors = np.linalg.eigh(factor @ factor.T)
    return vectors.T[values > GRAM_ROUNDING * values.max(initial=0)][::-1].copy() @ factor


def _largest_columns(covariance: Covariance, count: int) -> Array:
    """Equal columns, as in standardised data, are ranked by the leading eigenvector and never by position."""
    squares = covariance.squares
    chosen = largest(squares, count)
    tied = np.abs(squares - squares[chosen].min()) <= TIE * squares[chosen].min()
    if (tied & ~chosen & (squares > 0)).any():
        leading = np.abs(covariance.leading(1)[1][:, 0])
        chosen = largest(np.where(tied, leading * (leading > TIE), np.where(chosen, 2, -1)), count)
    return np.flatnonzero(chosen & (squares > 0))


def _cholesky_rows(covariance: Covariance, factor: Array, probes: Array) -> Array:
    """The rows that make ``factor.T @ factor`` exact on the probes too: one step of block Cholesky."""
    images = covariance.times(probes)
    deviations = np.sqrt(np.vecdot(probes, images))
    images -= (probes @ factor.T) @ factor
    values, vectors = np.linalg.eigh(images @ probes.T / deviations / deviations[:, None])
    # What a probe adds is a difference, and under this share it is mostly rounding.
    new = values > TIE
    return (vectors[:, new] / np.sqrt(values[new]) / deviations[:, None]).T @ images

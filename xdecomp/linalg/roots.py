"""Small arrays that stand in for long columns, because they have the same inner products."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from ..matrix import Array, Matrix
from ..matrix.view import Known
from ..runtime import blas_threads
from .symmetric import eigenpairs

# Eigenvalues and pivots under this share of the largest are the rounding of a Gram matrix.
_FLOOR = 1e-13


def gram_root(gram: Array) -> Array:
    """B with ``B.T @ B = gram``, or the nearest such matrix if `gram` has negative eigenvalues.

    Its rows are orthogonal, and the longest is first.
    """
    values, vectors = eigenpairs(gram, len(gram))
    kept = values > _FLOOR * np.abs(values).max(initial=0)
    return (vectors[:, kept] * np.sqrt(values[kept])).T


def _pivoted_cholesky(gram: Array) -> tuple[Array, Array]:
    """R, with as many rows as the rank, and the order for which ``gram[order][:, order] = R.T @ R``."""
    with blas_threads(len(gram) > 600):
        factor, order, rank, _ = lapack.dpstrf(gram, tol=_FLOOR * gram.diagonal().max())
    return np.triu(factor[:rank]), order - 1


def cholesky_root(gram: Array) -> Array:
    """B with ``B.T @ B = gram``, which has no negative eigenvalue. It is several times faster than `gram_root`."""
    if not gram.any():
        return gram[:0]
    factor, order = _pivoted_cholesky(gram)
    return factor[:, np.argsort(order)]


def square_matrix(gram: Array) -> Matrix:
    """A square matrix that has this Gram matrix, and knows it."""
    root = cholesky_root(gram)
    matrix = Matrix.of(np.pad(root, ((0, len(gram) - len(root)), (0, 0))))
    return replace(matrix, known=Known(gram.diagonal(), gram))


def whitening(gram: Array) -> Array:
    """W such that ``C @ W.T`` is an orthonormal basis of the columns C, given ``gram = C.T @ C``."""
    if not gram.diagonal().max(initial=0) > 0:
        return gram[:0]
    # At unit length, a column in small units is not mistaken for rounding.
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    factor, order = _pivoted_cholesky(gram / norms / norms[:, None])
    weights, rank = np.zeros(factor.shape), len(factor)
    weights[:, order[:rank]] = lapack.dtrtri(factor[:, :rank])[0].T
    return weights / norms


def with_fewer_columns(values: Array) -> Array:
    """No more columns than rows, with the same ``values @ values.T``."""
    return values if values.shape[1] <= len(values) else cholesky_root(values @ values.T).T

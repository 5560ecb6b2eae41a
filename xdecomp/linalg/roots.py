"""Small arrays that stand in for long columns, because they have the same inner products."""

from __future__ import annotations

import numpy as np

from ..matrix import Array

# Eigenvalues under this share of the largest are the rounding of a Gram matrix.
_EIGENVALUE_FLOOR = 1e-13


def signed_root(gram: Array) -> tuple[Array, Array]:
    """Rows B and signs s with ``B.T @ diag(s) @ B = gram``, for any symmetric array."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.abs(values) > _EIGENVALUE_FLOOR * np.abs(values).max(initial=0)
    return (vectors[:, kept] * np.sqrt(np.abs(values[kept]))).T, np.sign(values[kept])


def gram_root(gram: Array) -> Array:
    """B with ``B.T @ B = gram``, or the nearest such matrix if `gram` has negative eigenvalues."""
    rows, signs = signed_root(gram)
    return rows[signs > 0]


def whitening(gram: Array) -> Array:
    """W such that ``C @ W.T`` is an orthonormal basis of the columns C, given ``gram = C.T @ C``."""
    # At unit length, a column in small units is not mistaken for rounding.
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    root = gram_root(gram / norms / norms[:, None])
    return root / np.vecdot(root, root)[:, None] / norms

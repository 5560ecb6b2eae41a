"""Eigenpairs of a dense symmetric array."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from ..matrix import Array
from ..runtime import blas_threads

_BLOCK = 32


def eigenpairs(gram: Array, count: int) -> tuple[Array, Array]:
    """At least the `count` largest, in descending order."""
    side = len(gram)
    with blas_threads(side > 600):
        values, vectors = (_largest(gram, count) if 6 * count < side else None) or np.linalg.eigh(gram)
    return values[::-1], vectors[:, ::-1]


def _largest(gram: Array, count: int) -> tuple[Array, Array] | None:
    """In ascending order; None where LAPACK gives up, as it can when many eigenvalues are equal.

    For a subset, `scipy.linalg.eigh` finds each eigenvalue by bisection, which takes half as long again.
    """
    side = len(gram)
    reflectors, diagonal, beside, factors, _ = lapack.dsytrd(gram.T, lower=True, lwork=_BLOCK * side)
    found, values, vectors, failed = lapack.dstemr(
        diagonal, np.append(beside, 0), 2, 0, 0, side - count + 1, side
    )
    if failed or found < count:
        return None
    rest = lapack.dormqr("L", "N", reflectors[1:, :-1], factors, vectors[1:, :count], _BLOCK * count)[0]
    return values[:count], np.vstack([vectors[0, :count], rest])

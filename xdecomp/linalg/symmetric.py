"""Eigenpairs of a dense symmetric array."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from ..matrix import Array
from ..runtime import blas_threads


def eigenpairs(gram: Array, count: int) -> tuple[Array, Array]:
    """At least the `count` largest, in descending order."""
    side = len(gram)
    with blas_threads(side > 600):
        if 8 * count < side:
            values, vectors = scipy.linalg.eigh(
                gram, subset_by_index=(side - count, side - 1), check_finite=False
            )
        # LAPACK's subset solver can come back short when many eigenvalues are equal.
        if 8 * count >= side or len(values) < count:
            values, vectors = np.linalg.eigh(gram)
    return values[::-1], vectors[:, ::-1]

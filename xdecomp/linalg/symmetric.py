"""Eigenpairs of a dense symmetric array."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import scipy.linalg

from ..matrix import Array
from ..runtime import blas_threads


def eigenpairs(gram: Array, count: int) -> tuple[Array, Array]:
    """At least the `count` largest, in descending order."""
    side, values = len(gram), np.empty(0)
    with blas_threads(side > 600):
        if 6 * count < side:
            # For a subset LAPACK can give up, or find too few, when many eigenvalues are equal.
            with suppress(np.linalg.LinAlgError):
                subset = side - count, side - 1
                values, vectors = scipy.linalg.eigh(gram.T, subset_by_index=subset, check_finite=False)
        if len(values) < count:
            values, vectors = np.linalg.eigh(gram)
    return values[::-1], vectors[:, ::-1]

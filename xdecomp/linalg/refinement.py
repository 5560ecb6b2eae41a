"""Leading eigenpairs from a single-precision Gram matrix, which costs half, checked and corrected in double."""

from __future__ import annotations

import numpy as np

from ..matrix import Array, Matrix, Response
from ..matrix.view import single_precision_gram
from ..runtime import report
from .goal import ANGLE_TOLERANCE, Goal
from .symmetric import eigenpairs

# The vectors just past the wanted ones are the likeliest to be confused with them.
SPARE_VECTORS = 8
_ROUNDS = 3


def refined_eigenpairs(matrix: Matrix, count: int) -> tuple[Array, Array, Array] | None:
    """Eigenvalues and vectors of ``A.T @ A``, and A times those vectors; None if they cannot be verified."""
    gram = single_precision_gram(matrix)
    for passes in range(1, _ROUNDS + 1):
        rough, vectors = eigenpairs(gram, count + SPARE_VECTORS + 1)
        if Goal(count).wanted(rough) < count:
            break
        vectors = np.ascontiguousarray(vectors[:, : count + SPARE_VECTORS])
        image, _, (products,), *_ = matrix.sweep(vectors, _back_and_stacked)
        values, rotation = eigenpairs(vectors.T @ image, vectors.shape[1])
        values, rotation = values[:count], rotation[:, :count]
        residuals = values * np.linalg.norm(image @ rotation / values - vectors @ rotation, axis=0)
        report("singular vectors", passes, residual=float(residuals.max()))
        # Each residual is orthogonal to the block, so the gap that counts is the one to the rest.
        if np.all(residuals <= ANGLE_TOLERANCE * (values - rough[count + SPARE_VECTORS])):
            # One free power step clears the vectors of the null space, so that duplicates tie exactly.
            return values, image @ rotation / values, products @ rotation
        # Make the Gram matrix exact on the block. Its next eigenvectors then err only at second order.
        defect = image - gram @ vectors
        update = (defect - vectors @ (vectors.T @ defect) / 2) @ vectors.T
        gram = gram + update + update.T
    return None


def _back_and_stacked(product: Array) -> Response:
    return Response(product, stacks=(product,))

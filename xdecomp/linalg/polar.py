"""The polar factor: the orthonormal columns nearest to given ones."""

from __future__ import annotations

import numpy as np

from ..matrix import Array
from .rounding import GRAM_ROUNDING


def polar(columns: Array) -> Array:
    """The orthonormal X that maximises ``trace(X.T @ columns)``, for one array or a stack of them."""
    left, _, right = np.linalg.svd(columns, full_matrices=False)
    return left @ right


def polar_weights(grams: Array) -> Array:
    """C with ``polar(G) = G @ C``, from a stack of ``G.T @ G``. Directions that G lacks are left at zero.

    The columns' lengths are taken out before the eigenproblem, so they may differ by many orders.
    """
    lengths = np.sqrt(np.maximum(grams.diagonal(axis1=1, axis2=2), 0))[:, :, None]
    inverse = 1 / np.where(lengths > 0, lengths, np.inf)
    if grams.shape[1] == 1:
        return inverse
    values, vectors = np.linalg.eigh(grams * inverse * inverse.mT)
    roots = np.sqrt(np.where(values > GRAM_ROUNDING, values, 0))[:, None, :]
    whitening = inverse * vectors / np.where(roots > 0, roots, np.inf)
    return whitening @ polar((lengths * vectors * roots).mT)

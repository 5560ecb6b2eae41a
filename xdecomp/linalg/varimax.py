"""The rotation that gives loadings a simple structure (Kaiser 1958)."""

from __future__ import annotations

import numpy as np

from ..matrix import Array
from .polar import polar


def varimax(loadings: Array, max_iter: int = 50, tol: float = 1e-5) -> Array:
    """The orthogonal R that maximises the variance of the squares in each row of ``R @ loadings``.

    `loadings` is (k, features). The longest rotated row comes first.
    """
    loadings = loadings / np.abs(loadings).max()
    rotation, value = np.eye(len(loadings)), 0.0
    for _ in range(max_iter):
        rotated = rotation @ loadings
        squares = rotated**2
        gradient = (rotated * (squares - squares.mean(axis=1, keepdims=True))) @ loadings.T
        # Half of a step is not taken: the plain iteration can swing between two rotations for ever.
        rotation, previous = polar(gradient + np.linalg.norm(gradient, 2) / 2 * rotation), value
        if abs((value := float(np.vdot(gradient, rotation))) - previous) <= tol * value:
            break
    return rotation[np.argsort(-np.vecdot(rotation @ (loadings @ loadings.T), rotation), kind="stable")]

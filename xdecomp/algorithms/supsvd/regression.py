"""The regression of scores on the covariates, along their principal axes, where a ridge shrinks each by itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array

# Under this share of the largest eigenvalue, a Gram matrix has lost more than half of its digits.
_HALF_PRECISION = 1e-8


@dataclass(frozen=True)
class Regression:
    """``Z = whitened(Y)`` is orthonormal under the row weights w, and `values` are the variances along its axes.

    Scores T have ``B = whitening @ diag(shrinkage(ridge)) @ Z.T @ diag(w) @ T``. The ridge applies to the mean
    squared error.
    """

    center: Array
    whitening: Array
    values: Array

    def whitened(self, covariates: Array) -> Array:
        return (covariates - self.center) @ self.whitening

    def shrinkage(self, ridge: Array | float) -> Array:
        """The share that each axis keeps, last. They add up to the degrees of freedom."""
        return self.values / np.add.outer(ridge, self.values)

    @classmethod
    def of(cls, covariates: Array, weights: Array, standardize: bool = True) -> Regression:
        """Constant and dependent directions are left out."""
        shares = weights / weights.sum()
        center = shares @ covariates
        scaled = (covariates - center)[weights > 0] * np.sqrt(shares[weights > 0])[:, None]
        squares = np.einsum("ij,ij->j", scaled, scaled)
        scale = np.sqrt(
            np.where(squares > GRAM_ROUNDING**2 * center**2, squares if standardize else 1, np.inf)
        )
        values, axes = _principal_axes(np.divide(scaled, scale, out=scaled))
        return cls(center, axes / scale[:, None] / np.sqrt(values * weights.sum()), values)


def _principal_axes(rows: Array) -> tuple[Array, Array]:
    """The eigenvalues of ``rows.T @ rows`` that are not rounding, and their vectors as columns."""
    is_wide = rows.shape[1] >= len(rows)
    values, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    if not is_wide and values[0] < _HALF_PRECISION * values[-1]:
        _, roots, right = np.linalg.svd(np.linalg.qr(rows, mode="r"))
        values, vectors = roots**2, right.T
    kept = values > GRAM_ROUNDING * values.max()
    values, vectors = values[kept], vectors[:, kept]
    return values, rows.T @ vectors / np.sqrt(values) if is_wide else vectors

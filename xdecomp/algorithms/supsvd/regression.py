"""The regression of scores on the covariates: least squares, or a ridge where they are too many for it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array

# Candidate ridges, as multiples of the covariates' mean eigenvalue. The last leaves them no effect.
_RIDGES = np.append(np.logspace(-3, 3, 25), 1e9)


def needs_ridge(n_covariates: int, weights: Array) -> bool:
    """With q covariates, least squares adds q / (n − q) times the noise to a prediction. From 1 up it cannot serve."""
    return 2 * n_covariates > int(np.count_nonzero(weights))


@dataclass(frozen=True)
class Regression:
    """With ``D = design(Y)`` and the row weights w, scores T have ``B = transform @ D.T @ diag(w) @ T``.

    `ridge` applies to standardised covariates, and to the mean squared error. `freedom` is the hat matrix's trace.
    """

    center: Array
    transform: Array
    ridge: float
    freedom: float

    def design(self, covariates: Array) -> Array:
        return (covariates - self.center) @ self.transform

    @classmethod
    def of(cls, covariates: Array, weights: Array, modes: Array | None = None) -> Regression:
        """Least squares, or with `modes` (rows, k), the ridge that suits those. Dependent directions are left out."""
        total = weights.sum()
        center = weights @ covariates / total
        scaled = (covariates - center) * np.sqrt(weights)[:, None]
        squares = np.einsum("ij,ij->j", scaled, scaled)
        scale = np.sqrt(np.where(squares > GRAM_ROUNDING**2 * total * center**2, squares, np.inf))
        scaled /= scale
        is_wide = scaled.shape[1] > len(scaled)
        values, vectors = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
        kept = values > GRAM_ROUNDING * values[-1]
        values, vectors = values[kept], vectors[:, kept]
        axes = scaled.T @ vectors / np.sqrt(values) if is_wide else vectors
        ridge = 0.0
        if modes is not None and values.size:
            modes = (modes - weights @ modes / total) * np.sqrt(weights)[:, None]
            ridge = _likeliest_ridge(
                values, axes.T @ (scaled.T @ modes), modes, int(np.count_nonzero(weights))
            )
        transform = axes / scale[:, None] / np.sqrt(values + ridge)
        return cls(center, transform, ridge, float((values / (values + ridge)).sum()))


def _likeliest_ridge(values: Array, products: Array, modes: Array, n: int) -> float:
    """The λ with the highest marginal likelihood, if each mode is ``N(0, σ² (I + Y Yᵀ / λ))`` with its own σ²."""
    ridges, totals = _RIDGES[:, None] * values.mean(), np.einsum("ij,ij->j", modes, modes)
    residuals = totals - (1 / (values + ridges)) @ products**2
    deviances = (n - 1) * np.log(residuals[:, totals > 0]).sum(axis=1)
    return float(ridges[(deviances + len(totals) * np.log1p(values / ridges).sum(axis=1)).argmin(), 0])

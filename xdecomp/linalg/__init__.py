"""Factorisations over the matrix interface."""

from .covariance import Covariance, over_samples
from .svd import Svd, residual_squares, truncated_svd

__all__ = [
    "Covariance",
    "Svd",
    "over_samples",
    "residual_squares",
    "truncated_svd",
]

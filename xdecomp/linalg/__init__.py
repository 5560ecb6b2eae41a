"""Factorisations over the matrix interface."""

from .covariance import Covariance, over_samples
from .route import prefers_gram, wants_exact_gram
from .svd import Svd, residual_squares, truncated_svd

__all__ = [
    "Covariance",
    "Svd",
    "over_samples",
    "prefers_gram",
    "residual_squares",
    "truncated_svd",
    "wants_exact_gram",
]

"""Factorisations over the matrix interface."""

from .route import prefers_gram, wants_exact_gram
from .svd import Svd, residual_squares, truncated_svd

__all__ = ["Svd", "prefers_gram", "residual_squares", "truncated_svd", "wants_exact_gram"]

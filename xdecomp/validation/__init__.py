"""Held-out rows, for every method: which are held out together, how their scores are read, and what they choose."""

from .curve import Curve
from .dependence import autocorrelation, swings, variance_inflation
from .ridges import ridge_candidates
from .sampling import Sampling
from .splits import Split, Splits

__all__ = [
    "Curve",
    "Sampling",
    "Split",
    "Splits",
    "autocorrelation",
    "ridge_candidates",
    "swings",
    "variance_inflation",
]

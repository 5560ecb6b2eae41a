"""The plot of a `var_exp` result."""

from .cur import variance

__all__ = ["variance"]

overview = variance

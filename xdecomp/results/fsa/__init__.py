"""The verbs of an `fsa` or `cv_fsa` result."""

from .verbs import predict, score, selected, summary, transform

__all__ = ["predict", "score", "selected", "summary", "transform"]

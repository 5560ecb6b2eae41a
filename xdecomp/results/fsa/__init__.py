"""The verbs of an `fsa` or `cv_fsa` result."""

from .effects import effects
from .verbs import predict, score, selected, summary, transform

__all__ = ["effects", "predict", "score", "selected", "summary", "transform"]

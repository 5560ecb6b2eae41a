"""The verbs of a `cur` result."""

from .verbs import factors, predict, reconstruct, score, selected, summary, transform

__all__ = ["factors", "predict", "reconstruct", "score", "selected", "summary", "transform"]

"""The verbs of a `supsvd` result."""

from .verbs import inverse_transform, predict, reconstruct, score, selected, summary, transform

__all__ = ["inverse_transform", "predict", "reconstruct", "score", "selected", "summary", "transform"]

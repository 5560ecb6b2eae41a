"""The verbs of a `gpower` or `gpower_path` result."""

from .verbs import inverse_transform, reconstruct, score, selected, summary, transform

__all__ = ["inverse_transform", "reconstruct", "score", "selected", "summary", "transform"]

"""The verbs of an `fsa` or `cv_fsa` result."""

from .verbs import calibration, effects, estimates, predict, score, selected, summary, transform

__all__ = ["calibration", "effects", "estimates", "predict", "score", "selected", "summary", "transform"]

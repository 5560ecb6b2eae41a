"""The verbs of an `fsa` or `cv_fsa` result."""

from .effects import effects
from .verbs import calibration, estimates, predict, score, selected, summary, transform

__all__ = ["calibration", "effects", "estimates", "predict", "score", "selected", "summary", "transform"]

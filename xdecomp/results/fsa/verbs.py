"""The verbs of an `fsa` or `cv_fsa` result."""

from .calibration import calibration
from .effects import effects
from .estimates import estimates
from .prediction import predict
from .scoring import score
from .selection import selected, transform
from .summaries import summary

__all__ = ["calibration", "effects", "estimates", "predict", "score", "selected", "summary", "transform"]

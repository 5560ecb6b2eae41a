"""The verbs of an `fsa` or `cv_fsa` result."""

from .calibration import calibration
from .estimates import estimates
from .prediction import predict
from .scoring import score
from .selection import selected, transform
from .summaries import summary

__all__ = ["calibration", "estimates", "predict", "score", "selected", "summary", "transform"]

"""scikit-learn estimators: thin wrappers whose parameters are the functions' own.

Each keeps the function's whole result as `result_`, for ``.decomp.summary()`` and ``.decomp.plot()``.
"""

from .components import GPowerPCA, SupSVD
from .models import FSAClassifier, FSARegressor
from .selectors import CURSelector, StabilitySelector

__all__ = ["CURSelector", "FSAClassifier", "FSARegressor", "GPowerPCA", "StabilitySelector", "SupSVD"]

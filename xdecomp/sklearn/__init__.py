"""scikit-learn estimators: thin wrappers whose parameters are the functions' own.

Each keeps the function's whole result as `result_`, for ``.decomp.summary()`` and ``.decomp.plot()``.
"""

from .components import GPowerPCA, SupSVD
from .models import FSAClassifier, FSARegressor, FSASurvival
from .selectors import CURSelector, FSASelector, StabilitySelector

__all__ = [
    "CURSelector",
    "FSAClassifier",
    "FSARegressor",
    "FSASelector",
    "FSASurvival",
    "GPowerPCA",
    "StabilitySelector",
    "SupSVD",
]

"""One matrix interface over dense, sparse and chunked storage."""

from . import planner
from .batch import side_by_side
from .blocks import Array
from .opening import open_store
from .products import Response
from .sample import Sample, effective_rows, resample
from .store import Partial, Store
from .survey import Survey, survey
from .view import Matrix

__all__ = [
    "Array",
    "Matrix",
    "Partial",
    "Response",
    "Sample",
    "Store",
    "Survey",
    "effective_rows",
    "open_store",
    "planner",
    "resample",
    "side_by_side",
    "survey",
]

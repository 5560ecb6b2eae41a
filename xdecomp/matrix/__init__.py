"""One matrix interface over dense, sparse and chunked storage."""

from . import planner
from .batch import in_parallel, side_by_side, times_each
from .blocks import Array
from .kernels import rows_times
from .opening import open_store
from .products import Response
from .sample import Sample, effective_rows, resample, resample_all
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
    "in_parallel",
    "open_store",
    "planner",
    "resample",
    "resample_all",
    "rows_times",
    "side_by_side",
    "survey",
    "times_each",
]

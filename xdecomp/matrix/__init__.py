"""One matrix interface over dense, sparse and chunked storage."""

from . import planner
from .batch import side_by_side
from .blocks import Array
from .opening import open_store
from .sample import Sample, resample
from .scheduler import parallel_map
from .steps import Response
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
    "open_store",
    "parallel_map",
    "planner",
    "resample",
    "side_by_side",
    "survey",
]

"""One matrix interface over dense, sparse and chunked storage."""

from .blocks import Array
from .opening import open_store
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
    "Store",
    "Survey",
    "open_store",
    "parallel_map",
    "survey",
]

"""From arrays of any kind to a store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .blocks import as_block
from .joined import join
from .memory import in_memory
from .store import Store


def is_lazy(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")


def open_store(fields: Sequence[Any], row_dims: int = 1) -> Store:
    """Arrays side by side, each with its first `row_dims` axes as rows and the rest as columns."""
    if not any(map(is_lazy, fields)):
        return in_memory(join([as_block(field, row_dims) for field in fields], axis=1))
    from .bands import Fields
    from .chunked import Chunked

    source = Fields(fields, row_dims)
    return Chunked(source, source.dtype, source.is_sparse, source.example)

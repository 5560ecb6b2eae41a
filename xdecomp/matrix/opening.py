"""From arrays of any kind to a store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .blocks import Array, as_block
from .joined import join
from .memory import in_memory
from .store import Recipe, Store


def is_lazy(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")


def computed(values: Any) -> Any:
    """Lazy values in memory, and any others as they are. Dask itself would wait for workers without a word."""
    if not is_lazy(values):
        return values
    from .scheduler import await_workers

    await_workers()
    return values.compute()


def reshaped(array: Any, shape: tuple[int, ...]) -> Any:
    """``array.reshape(shape)``, which dask's arrays lack under query planning."""
    if hasattr(array, "reshape"):
        return array.reshape(shape)
    from dask.core import flatten

    from .scheduler import lazy_array

    shape = np.broadcast_to(0, array.shape).reshape(shape).shape
    rows = array.chunks[0] if shape[:1] == array.shape[:1] else None
    array = array.rechunk((rows or -1, *(-1,) * (array.ndim - 1)))
    target = (-1, *shape[1:]) if shape else ()
    tasks = [(np.reshape, key, target) for key in flatten(array.__dask_keys__())]
    return lazy_array(dict(array.__dask_graph__()), tasks, shape, rows, array.dtype)


def open_store(fields: Sequence[Any], row_dims: int = 1) -> Store:
    """Arrays side by side, each with its first `row_dims` axes as rows and the rest as columns."""
    if not any(map(is_lazy, fields)):
        return in_memory(join([as_block(field, row_dims) for field in fields], axis=1))
    from .bands import Fields
    from .chunked import Chunked

    source = Fields(fields, row_dims)
    return Chunked(source, source.dtype, source.is_sparse, source.example)


def with_columns(store: Store, values: Array) -> Store:
    """A store as it was opened, and then the columns of this array, whose leading axes are the rows'."""
    source, columns = store.source, store.recipe.columns
    if store.in_memory:
        both: Store = in_memory(join([source, as_block(values, values.ndim - 1)], axis=1))
    else:
        both = open_store([*source.fields, values], source.row_dims)
    added = np.arange(source.shape[1], both.shape[1])
    return both if columns is None else both.apply(Recipe(columns=np.append(columns, added)))

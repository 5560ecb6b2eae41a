"""A GCXS that dask can average and join. Importing this module loads pydata-sparse."""

from __future__ import annotations

from typing import Any

import numpy as np
import sparse


class GCXSChunk(sparse.GCXS):
    """Dask has rules for COO only. Registering some for GCXS would change every other array in the process,
    so the chunks carry their own, and pass them on to the chunks that are computed from them.
    """

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func is np.concatenate and len(args[0]) == 1:
            # Dask also joins along the axis that has one chunk, for which pydata-sparse would sort it twice.
            return args[0][0]
        result = super().__array_function__(func, types, args, kwargs)
        is_count = func is np.sum or (func is np.full_like and "shape" in kwargs)
        if is_count and isinstance(result, sparse.SparseArray) and result.fill_value != 0:
            # Dask's counts for a mean. Each has its chunk's length as fill value, so they would not join.
            return result.todense()
        return _chunk(result)

    def __array_ufunc__(self, *args: Any, **kwargs: Any) -> Any:
        return _chunk(super().__array_ufunc__(*args, **kwargs))

    def __getitem__(self, key: Any) -> Any:
        return _chunk(super().__getitem__(key))

    def transpose(self, *args: Any, **kwargs: Any) -> Any:
        return _chunk(super().transpose(*args, **kwargs))

    def reshape(self, *args: Any, **kwargs: Any) -> Any:
        return _chunk(super().reshape(*args, **kwargs))


def _chunk(result: Any) -> Any:
    return GCXSChunk(result) if type(result) is sparse.GCXS else result

"""Arrays of another array library, such as CuPy's on a GPU. They stay there: operands go to them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import array_api_compat as compat
import numpy as np

from ..runtime import memory_budget

_CHECKSUM_CELLS = 2**24


def on_device(array: Any) -> bool:
    """Whether this is a dense array that is neither NumPy's nor lazy."""
    is_ours = isinstance(array, np.ndarray | np.generic) or hasattr(array, "__dask_graph__")
    return not is_ours and not compat.is_pydata_sparse_array(array) and compat.is_array_api_obj(array)


def refuse_sparse_on_device(array: Any) -> None:
    if type(array).__module__.startswith("cupyx."):
        raise TypeError(
            "Sparse matrices on a GPU are not supported. Move this one to the host with .get(), or make it "
            "dense with .toarray()."
        )


def namespace(array: Any) -> Any:
    return compat.array_namespace(array) if on_device(array) else np


def beside(operand: Any, array: Any) -> Any:
    """An operand, on the device of `array`."""
    if not on_device(array) or on_device(operand):
        return operand
    return namespace(array).asarray(np.ascontiguousarray(operand), device=compat.device(array))


def to_host(array: Any) -> Any:
    if not on_device(array):
        return array
    with working_on(array):
        is_cupy = compat.is_cupy_array(array)
        host = compat.to_device(array, "cpu") if is_cupy else np.from_dlpack(array, device="cpu")
    return np.require(host, requirements="W")


def dtype_of(array: Any) -> np.dtype[Any]:
    """NumPy's type for the array's own, whose name the standard fixes."""
    is_foreign = on_device(array) and not isinstance(array.dtype, np.dtype)
    return np.dtype(str(array.dtype).rpartition(".")[2]) if is_foreign else array.dtype


def budget_beside(array: Any) -> int:
    """The memory budget where this array lives. The array standard cannot ask a device for its free memory."""
    if not compat.is_cupy_array(array):
        return memory_budget()
    import cupy

    with array.device:
        return memory_budget(array.device.mem_info[0] + cupy.get_default_memory_pool().free_bytes())


def checksum(array: Any) -> list[np.ndarray[Any, Any]]:
    """A few numbers that change with any edit beyond rounding, found without bringing the array to the host.

    They are randomly weighted sums along each row and down each column, with a code for what is not finite.
    """
    xp, random = namespace(array), np.random.default_rng(0)
    with working_on(array):
        lines = xp.reshape(array, (array.shape[0] if array.ndim else 1, math.prod(array.shape[1:])))
        down, along = (beside(1 + random.random(size), array) for size in lines.shape)
        step, sums = max(_CHECKSUM_CELLS // max(lines.shape[1], 1), 1), [np.array(array.shape)]
        for start in range(0, lines.shape[0], step):
            rows = slice(start, min(start + step, lines.shape[0]))
            strip = xp.astype(lines[rows, :], xp.float64, copy=False)
            if not xp.all(finite := xp.isfinite(strip)):
                codes = xp.where(xp.isnan(strip), math.pi, math.e * xp.sign(strip))
                strip = xp.where(finite, strip, codes)
            sums += [to_host(down[rows] @ strip), to_host(strip @ along)]
    return sums


def working_on(array: Any) -> AbstractContextManager[None]:
    """For all work on an array. CuPy computes on the thread's current GPU, which is the first until it is told."""
    return _entered(compat.device(array)) if on_device(array) else nullcontext()


@contextmanager
def _entered(device: Any) -> Iterator[None]:
    try:
        with device if hasattr(device, "__enter__") else nullcontext():
            yield
    except MemoryError as error:
        raise MemoryError(
            "The device that holds the data ran out of memory. Free some, lower the budget with "
            "xdecomp.set_options(memory_budget=...), or stream the data from the host as dask chunks: "
            "data.map_blocks(cupy.asarray)."
        ) from error

"""What the readers share: files that must not change, block sizes, and dask arrays of sparse blocks."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from xdecomp.matrix.blocks import Array, Block
from xdecomp.matrix.containers import as_chunk, chunk_meta
from xdecomp.runtime import memory_budget, parse_size

PathLike: TypeAlias = str | os.PathLike[str]

DIMS = ("observation", "variable")

_LARGEST_BLOCK_BYTES = 32 * 2**20
_BLOCKS_PER_BUDGET = 16


def local_path(path: PathLike) -> Path:
    """An absolute path, which means the same on a worker and after a change of directory."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a pathlib.Path, got {type(path).__name__}.")
    if "://" in str(path):
        raise ValueError(f"path must be on a local or mounted file system, got {path!r}.")
    return Path(path).expanduser().absolute()


@dataclass(frozen=True)
class Snapshot:
    """A file as it was when opened. Offsets taken then would misread any later version."""

    path: Path
    size: int
    modified: int
    # The inode and its change time tell versions apart, for a dask name, even where the file's time was set
    # back. They are not compared, because they differ between the copies of a file on each worker's disk.
    version: tuple[int, int] = field(compare=False)

    @classmethod
    def of(cls, path: Path) -> Snapshot:
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns, (status.st_ino, status.st_ctime_ns))

    def check(self) -> None:
        if not self.path.exists():
            raise FileNotFoundError(
                f"{self.path} is missing. It is read lazily, so it must stay where every worker sees it."
            )
        if self != Snapshot.of(self.path):
            raise ValueError(f"{self.path} has changed since it was opened. Open it again.")


def block_bytes(block_size: int | str | None) -> int:
    """The bytes to aim for in one block."""
    if block_size is None:
        return max(1, min(_LARGEST_BLOCK_BYTES, memory_budget() // _BLOCKS_PER_BUDGET))
    return parse_size("block_size", block_size)


def index_dtype(largest: int) -> np.dtype[Any]:
    """The index type that SciPy takes without a copy."""
    return np.dtype(np.int32 if largest < 2**31 else np.int64)


def sparse_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest value type that SciPy supports: native byte order, and no float16."""
    return np.promote_types(dtype, np.float32 if dtype.kind == "f" else dtype).newbyteorder("=")


def lazy_matrix(
    loaders: Sequence[Callable[[], Block]],
    lengths: Sequence[int],
    *,
    axis: int,
    breadth: int,
    dtype: np.dtype[Any],
    name: str,
    dense: bool = False,
) -> Any:
    """A dask array whose i-th block along `axis` has ``lengths[i]`` lines and comes from ``loaders[i]``."""
    import dask.array as da

    step = -1 if axis else 1
    # Not a graph made by hand, which dask's query planning does not take. Each task gets only its own loader.
    tasks = np.array(loaders, object).reshape((-1, 1)[::step])
    return da.from_array(tasks, chunks=1, name=f"loaders-{name}").map_blocks(
        _load,
        dense=dense,
        chunks=(tuple(lengths), (breadth,))[::step],
        dtype=dtype,
        meta=np.empty((0, 0), dtype) if dense else chunk_meta(dtype),
        name=name,
    )


def _load(loader: Array, dense: bool) -> Any:
    block = loader.item()()
    return block if dense else as_chunk(block)

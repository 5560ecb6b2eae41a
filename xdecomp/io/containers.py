"""Reading zarr and HDF5 containers so that damage is an error and never a wrong value."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from xdecomp.matrix.blocks import Array

FORMAT = 1

_GROUP_FILES = ("zarr.json", ".zgroup")
_BLOSC_STORED_SIZE = slice(12, 16)


def marker_file(path: Path) -> Path | None:
    """The file that makes `path` a container: the HDF5 or zip file itself, or a zarr group's metadata."""
    return next((file for file in (path, *(path / name for name in _GROUP_FILES)) if file.is_file()), None)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The root group. Whatever goes wrong while it is in use becomes an error that names the file."""
    try:
        if path.is_dir() or path.suffix.lower() == ".zip":
            with _zarr_root(path) as root:
                yield root
        else:
            import h5py

            with h5py.File(path, "r") as file:
                yield file
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # Each codec and container has its own exception types.
        cause = str(error) if type(error) is ValueError else f"it is damaged or of another kind ({error!r})."
        raise ValueError(f"Cannot read {path}: {cause}") from error


@contextmanager
def _zarr_root(path: Path) -> Iterator[Any]:
    import zarr

    # Consolidated metadata is a copy, which outlives the arrays that it describes.
    if path.is_dir():
        yield zarr.open_group(path, mode="r", use_consolidated=False)
        return
    with zipfile.ZipFile(path) as archive:
        groups = [name for name in archive.namelist() if name.rpartition("/")[2] in _GROUP_FILES]
    # Zipping the store's folder, and not its contents, puts the root one level down.
    folders = sorted({name.rpartition("/")[0] for name in groups}, key=len)
    if not folders or (folders[0] and not all(f"{name}/".startswith(f"{folders[0]}/") for name in folders)):
        raise ValueError("a zip file must hold exactly one zarr store.")
    with zarr.storage.ZipStore(path, mode="r") as store:
        yield zarr.open_group(store, path=folders[0], mode="r", use_consolidated=False)


def member(group: Any, key: str) -> Any:
    try:
        return group[key]
    except KeyError:
        raise ValueError(f"{group.name.rstrip('/')}/{key} is missing.") from None


def is_group(element: Any) -> bool:
    return not hasattr(element, "dtype")


def _is_zarr(element: Any) -> bool:
    return hasattr(element, "store")


def attribute(element: Any, key: str, default: Any = None) -> Any:
    """An attribute in Python's own types. R and Julia write HDF5 text at a fixed length, which reads as bytes."""
    value = element.attrs.get(key, default)
    if not isinstance(value, bytes | np.generic | np.ndarray):
        # h5py has a class of its own for an attribute with no values.
        return [] if getattr(value, "shape", ()) is None else value
    values = np.asarray(value)
    values = np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values
    # R has no scalars.
    return values.item() if values.size == 1 else values.tolist()


def read(array: Any, start: int = 0, stop: int | None = None, *, complete: bool) -> Array:
    """A stretch of an array's first axis. With `complete`, a chunk that is not on disk is an error."""
    stop = array.shape[0] if stop is None else stop
    check_chunks(array, start, stop, complete=complete)
    try:
        if not _is_zarr(array):
            return np.asarray((array.asstr("utf-8") if array.dtype.kind in "OS" else array)[start:stop])
        values = np.asarray(array[start:stop])
        return np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values
    except (ValueError, RuntimeError, OSError, EOFError) as error:
        raise ValueError(f"{array.name} is truncated or damaged ({error}).") from error


class ChunkFiles:
    """Where a zarr array keeps its chunks, from its metadata as the zarr specifications define it."""

    def __init__(self, array: Any) -> None:
        self._prefix: tuple[str, ...]
        store = array.store
        root = store.root if hasattr(store, "root") else zipfile.Path(store.path)
        self._folder, self._shape, self._lengths = (
            root / array.path,
            array.shape,
            array.shards or array.chunks,
        )
        if (self._folder / "zarr.json").exists():
            self.metadata = self._folder / "zarr.json"
            fields = json.loads(self.metadata.read_bytes())
            scheme = fields["chunk_key_encoding"]
            self._prefix, separator = (("c",), "/") if scheme["name"] == "default" else ((), ".")
            self._separator = scheme.get("configuration", {}).get("separator", separator)
            self.codecs = [codec["name"] for codec in fields["codecs"]]
        else:
            self.metadata = self._folder / ".zarray"
            fields = json.loads(self.metadata.read_bytes())
            self._prefix, self._separator = (), fields.get("dimension_separator") or "."
            self.codecs = [
                codec["id"] for codec in (*(fields["filters"] or ()), fields["compressor"]) if codec
            ]

    def behind(self, start: int, stop: int) -> dict[str, Any]:
        """The key and the file of each chunk in a stretch of the first axis."""
        bounds = [(start, stop), *((0, size) for size in self._shape[1:])]
        numbers = [
            range(first // length, -(-last // length)) if first < last else ()
            for (first, last), length in zip(bounds, self._lengths, strict=True)
        ]
        keys = (self._separator.join([*self._prefix, *map(str, chunk)]) for chunk in product(*numbers))
        return {key: self._folder / key for key in keys}


def check_chunks(array: Any, start: int, stop: int, *, complete: bool) -> bool:
    """Check the files behind a stretch of a zarr array, and say whether all of them exist.

    Zarr reads an absent chunk as zeros, and anndata leaves out chunks that hold only zeros, so absence is an
    error only where the caller knows better.
    """
    if not _is_zarr(array):
        return True
    files = ChunkFiles(array)
    if any("pickle" in codec for codec in files.codecs):
        raise ValueError(f"{array.name} is stored with pickle, which can run code, and so is never loaded.")
    all_exist = True
    for key, file in files.behind(start, stop).items():
        if not file.exists():
            if complete:
                raise ValueError(
                    f"chunk {array.path}/{key} is missing. Is the copy whole? If the chunk "
                    "was left out for holding only zeros, save the data again as .h5ad."
                )
            all_exist = False
        elif files.codecs[-1:] == ["blosc"] and not _blosc_is_whole(file):
            raise ValueError(f"chunk {array.path}/{key} is truncated.")
    return all_exist


def _blosc_is_whole(path: Any) -> bool:
    """Blosc trusts the size in its header, and would read past the end of a shorter file."""
    with path.open("rb") as file:
        declared = int.from_bytes(file.read(_BLOSC_STORED_SIZE.stop)[_BLOSC_STORED_SIZE], "little")
        return 0 < declared <= file.seek(0, 2)


def array_settings() -> dict[str, Any]:
    """Every chunk is written, with a checksum, so that its loss or damage shows."""
    from zarr.codecs import BloscCodec, Crc32cCodec

    compressors = [BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()]
    return {"compressors": compressors, "shards": None, "config": {"write_empty_chunks": True}}


class ArrayWriter:
    """A 1-D zarr array that is filled piece by piece, writing each chunk once."""

    # Reading a block decodes one chunk too many, while each chunk has a fixed cost.
    CHUNK_LENGTH = 2**19

    def __init__(self, group: Any, key: str, dtype: Any) -> None:
        self._group, self._key, self._dtype = group, key, dtype
        self._array: Any = None
        self._pending: list[Array] = []
        self._pending_length = 0

    def append(self, values: Array) -> None:
        if self._pending:
            missing = self.CHUNK_LENGTH - self._pending_length
            self._pending.append(values[:missing].copy())
            self._pending_length += len(self._pending[-1])
            if self._pending_length < self.CHUNK_LENGTH:
                return
            self._write(np.concatenate(self._pending))
            values = values[missing:]
        whole = len(values) - len(values) % self.CHUNK_LENGTH
        if whole:
            self._write(values[:whole])
        self._pending, self._pending_length = [values[whole:].copy()], len(values) - whole

    def finish(self) -> Any:
        self._write(np.concatenate(self._pending))
        return self._array

    def _write(self, values: Array) -> None:
        if self._array is None:
            self._array = self._group.create_array(
                self._key,
                shape=(0,),
                dtype=self._dtype,
                chunks=(min(max(len(values), 1), self.CHUNK_LENGTH),),
                **array_settings(),
            )
        self._array.append(values)


def write(group: Any, key: str, values: Array, dtype: Any) -> Any:
    writer = ArrayWriter(group, key, dtype)
    writer.append(values)
    return writer.finish()


def encoding(kind: str, version: str = "0.2.0") -> dict[str, Any]:
    """The attributes by which anndata recognises an element."""
    return {"encoding-type": kind, "encoding-version": version}

"""Reading zarr and HDF5 containers so that damage is an error and never a wrong value."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from xdecomp.matrix.blocks import Array

FORMAT = 1

_BLOSC_STORED_SIZE = slice(12, 16)
# These decode without their settings.
_DIRECT_CODECS = frozenset({"bytes", "vlen-utf8", "blosc", "zstd", "crc32c"})


def marker_file(path: Path) -> Path | None:
    """The file that makes `path` a container: the HDF5 file itself, or a zarr group's metadata."""
    return next((file for file in (path, path / "zarr.json", path / ".zgroup") if file.is_file()), None)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The root group. Whatever goes wrong while it is in use becomes an error that names the file."""
    try:
        if path.is_dir():
            import zarr

            # Consolidated metadata is a copy, which outlives the arrays that it describes.
            yield zarr.open_group(path, mode="r", use_consolidated=False)
        else:
            import h5py

            with h5py.File(path, "r") as file:
                yield file
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # Each codec and container has its own exception types.
        cause = str(error) if type(error) is ValueError else f"it is damaged or of another kind ({error!r})."
        raise ValueError(f"Cannot read {path}: {cause}") from error


def member(group: Any, key: str) -> Any:
    try:
        return group[key]
    except KeyError:
        raise ValueError(f"{group.name.rstrip('/')}/{key} is missing.") from None


def is_group(element: Any) -> bool:
    return not hasattr(element, "dtype")


def _is_zarr(array: Any) -> bool:
    return hasattr(array, "store_path")


def read(array: Any, start: int = 0, stop: int | None = None, *, complete: bool) -> Array:
    """A stretch of a 1-D array. With `complete`, a chunk that is not on disk is an error."""
    stop = array.shape[0] if stop is None else stop
    all_exist = check_chunks(array, start, stop, complete=complete)
    try:
        if not _is_zarr(array):
            return np.asarray((array.asstr("utf-8") if array.dtype.kind in "OS" else array)[start:stop])
        if all_exist and array.dtype.kind in "iufT" and _DIRECT_CODECS.issuperset(_codec_names(array)):
            return _decode_directly(array, start, stop)
        return np.asarray(array[start:stop])
    except (ValueError, RuntimeError, OSError, EOFError) as error:
        raise ValueError(f"{array.name} is truncated or damaged ({error}).") from error


def _decode_directly(array: Any, start: int, stop: int) -> Array:
    """Decode on the caller's thread. Zarr's one event loop for all threads is much slower."""
    import numcodecs

    names, (length,), dtype = _codec_names(array), array.chunks, array.dtype
    is_text = "vlen-utf8" in names
    if "bytes" in names:
        is_big_endian = array.serializer.to_dict().get("configuration") == {"endian": "big"}
        dtype = dtype.newbyteorder(">" if is_big_endian else "<")
    codecs = [numcodecs.get_codec({"id": name}) for name in reversed(names) if name != "bytes"]
    values = np.empty(stop - start, object if is_text else array.dtype)
    for first, file in _chunk_files(array, start, stop):
        content = np.fromfile(file, np.uint8)
        for codec in codecs:
            content = codec.decode(content)
        decoded = content if is_text else np.frombuffer(content, dtype)
        chunk = decoded.reshape(length)[max(start - first, 0) : stop - first]
        values[max(first - start, 0) :][: len(chunk)] = chunk
    return values


def _chunk_files(array: Any, start: int, stop: int) -> Iterator[tuple[int, Path]]:
    """The first position and the file of each chunk in a stretch."""
    (length,), folder = array.shards or array.chunks, Path(array.store.root, array.path)
    for number in range(start // length, -(-stop // length)) if start < stop else ():
        yield number * length, folder / array.metadata.encode_chunk_key((number,))


def check_chunks(array: Any, start: int, stop: int, *, complete: bool) -> bool:
    """Check the files behind a stretch of a zarr array, and say whether all of them exist.

    Zarr reads an absent chunk as zeros, and anndata leaves out chunks that hold only zeros, so absence is an
    error only where the caller knows better.
    """
    if not _is_zarr(array):
        return True
    codecs = _codec_names(array)
    if "pickle" in codecs:
        raise ValueError(f"{array.name} is stored with pickle, which can run code, and so is never loaded.")
    all_exist = True
    for _, file in _chunk_files(array, start, stop):
        if not file.exists():
            if complete:
                raise ValueError(
                    f"chunk {file.relative_to(array.store.root)} is missing. Is the copy whole? If the chunk "
                    "was left out for holding only zeros, save the data again as .h5ad."
                )
            all_exist = False
        elif codecs[-1:] == ["blosc"] and not _blosc_is_whole(file):
            raise ValueError(f"chunk {file.relative_to(array.store.root)} is truncated.")
    return all_exist


def _codec_names(array: Any) -> list[str]:
    if array.metadata.zarr_format == 2:
        return [codec.codec_id for codec in (*array.filters, *array.compressors)]
    return [codec.to_dict()["name"] for codec in array.metadata.codecs]


def _blosc_is_whole(path: Path) -> bool:
    """Blosc trusts the size in its header, and would read past the end of a shorter file."""
    with path.open("rb") as file:
        declared = int.from_bytes(file.read(_BLOSC_STORED_SIZE.stop)[_BLOSC_STORED_SIZE], "little")
    return 0 < declared <= path.stat().st_size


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
        from zarr.codecs import BloscCodec, Crc32cCodec

        if self._array is None:
            self._array = self._group.create_array(
                self._key,
                shape=(0,),
                dtype=self._dtype,
                chunks=(min(max(len(values), 1), self.CHUNK_LENGTH),),
                compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()],
                config={"write_empty_chunks": True},
            )
        self._array.append(values)


def write(group: Any, key: str, values: Array, dtype: Any) -> Any:
    writer = ArrayWriter(group, key, dtype)
    writer.append(values)
    return writer.finish()


def encoding(kind: str, version: str = "0.2.0") -> dict[str, Any]:
    """The attributes by which anndata recognises an element."""
    return {"encoding-type": kind, "encoding-version": version}

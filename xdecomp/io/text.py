"""Text files as spans of whole lines that any worker can read."""

from __future__ import annotations

import atexit
import bz2
import codecs
import gzip
import lzma
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise, takewhile
from pathlib import Path
from typing import Any

from xdecomp.io.lazy import Snapshot

_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass(frozen=True)
class Span:
    """Bytes `start` to `stop` of `plain`, which is the user's `source` or its decompressed copy."""

    source: Path
    plain: Snapshot
    start: int
    stop: int

    def read(self) -> bytes:
        self.plain.check()
        with self.plain.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.stop - self.start)

    def error(self, cause: str, line: int) -> ValueError:
        """An error that names the file and a line, which `line` counts from 0 in this span."""
        # In Latin-1 every byte is one character.
        with self.plain.path.open(encoding="latin-1", newline="") as file:
            before = sum(1 for _ in takewhile(lambda stop: stop <= self.start, accumulate(map(len, file))))
        return ValueError(f"{self.source}, line {before + line + 1}: {cause}.")


def split_lines(source: Path, size: int) -> list[Span]:
    """Cut a file at line ends into spans of about `size` bytes."""
    plain = Snapshot.of(source)
    if source.suffix.lower() in _DECOMPRESSORS:
        plain = _decompressed(plain)
    with plain.path.open("rb") as file:
        edges = [len(codecs.BOM_UTF8) if file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8 else 0]
        while edges[-1] < plain.size:
            file.seek(edges[-1] + size - 1)
            file.readline()
            edges.append(min(file.tell(), plain.size))
    return [Span(source, plain, start, stop) for start, stop in pairwise(edges)]


@cache
def _decompressed(compressed: Snapshot) -> Snapshot:
    """A plain copy, because a compressed stream cannot be entered midway.

    It lasts until Python exits: a cluster may still need it after the array that asked for it is gone.
    """
    import dask

    handle, name = tempfile.mkstemp(prefix="xdecomp-", dir=dask.config.get("temporary-directory", None))
    copy, source = Path(name).resolve(), compressed.path
    atexit.register(copy.unlink, missing_ok=True)
    try:
        with os.fdopen(handle, "wb") as target, _DECOMPRESSORS[source.suffix.lower()](source) as stream:
            shutil.copyfileobj(stream, target)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        copy.unlink()
        raise ValueError(f"Cannot decompress {source} into {copy.parent}: {error}.") from error
    return Snapshot.of(copy)

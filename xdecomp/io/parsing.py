"""Whole lines of svmlight text as arrays."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from xdecomp.io.lazy import index_dtype
from xdecomp.matrix.blocks import Array, Block, value_positions

_WORD = re.compile(rb"[^ \t\r\n#]*")
_SHOWN_BYTES = 40


class MalformedText(ValueError):
    """Its arguments are the cause and its position in the text."""


@dataclass(frozen=True)
class Rows:
    """Parsed rows. The columns of `matrix` are the indices as written, sorted within each row."""

    matrix: Block
    targets: Array
    has_target: Array
    qids: Array
    has_qid: Array
    positions: Array
    first_blank: int | None

    def design(self, first_index: int, n_features: int) -> Block:
        """The matrix whose first column is `first_index`."""
        index_type = index_dtype(max(n_features, self.matrix.nnz))
        indices = (self.matrix.indices - first_index).astype(index_type, copy=False)
        parts = self.matrix.data, indices, self.matrix.indptr.astype(index_type, copy=False)
        return sp.csr_array(parts, shape=(self.matrix.shape[0], n_features))


def parse(text: bytes) -> Rows:
    from xdecomp.io.tokenizer import NO_QID, count_marks, tokenize

    if text and not text.endswith(b"\n"):
        text += b"\n"
    buffer = np.frombuffer(text, np.uint8)
    most_rows, most_entries = count_marks(buffer)
    rows, targets = np.empty((most_rows, 4), np.int64), np.empty(most_rows)
    indices, values = np.empty(most_entries, np.int64), np.empty(most_entries)
    deferred = np.empty((most_rows + most_entries, 2), np.int64)
    n_rows, n_entries, n_deferred, blank, stop = tokenize(buffer, rows, targets, indices, values, deferred)
    for position, slot in deferred[:n_deferred].tolist():
        number = _slow_number(text, position, is_target=slot < 0)
        if slot < 0:
            targets[~slot] = number
        else:
            values[slot] = number
    if stop >= 0:
        raise _malformed(text, stop, "is not index:value with a whole index of 0 or more")
    positions, ends, qids, has_target = rows[:n_rows].T
    indices = indices[:n_entries]
    shape = n_rows, int(indices.max(initial=-1)) + 1
    matrix = sp.csr_array((values[:n_entries], indices, np.append(0, ends)), shape=shape)
    _sort_entries(matrix, positions)
    first_blank = blank if blank >= 0 else None
    return Rows(matrix, targets[:n_rows], has_target == 1, qids, qids != NO_QID, positions, first_blank)


def _word(text: bytes, position: int) -> bytes:
    match = _WORD.match(text, position)
    return match[0] if match else b""


def _slow_number(text: bytes, position: int, *, is_target: bool) -> float:
    word = _word(text, position)
    try:
        # Python alone reads 1_0 as ten.
        return float((word if is_target else word.partition(b":")[2]).replace(b"_", b"?"))
    except ValueError:
        cause = (
            "is neither one numeric target nor index:value" if is_target else "has no number after the colon"
        )
        raise _malformed(text, position, cause) from None


def _malformed(text: bytes, position: int, cause: str) -> MalformedText:
    word = _word(text, position)
    if not (word.isascii() and word.decode().isprintable()):
        cause = (
            "is not plain text. Save the file as ASCII, or end a compressed one's name in .gz, .bz2 or .xz"
        )
    elif b"," in word:
        cause += " (decimal commas, lists of labels and comma-separated values are not supported)"
    return MalformedText(f"{word[:_SHOWN_BYTES].decode(errors='replace')!r} {cause}", position)


def _sort_entries(matrix: Block, positions: Array) -> None:
    if matrix.has_canonical_format:
        return
    matrix.sort_indices()
    rows = value_positions(matrix, 0)
    repeats = np.flatnonzero((np.diff(matrix.indices) == 0) & (np.diff(rows) == 0))
    if repeats.size:
        raise MalformedText(
            f"index {matrix.indices[repeats[0]]} appears twice", int(positions[rows[repeats[0]]])
        )

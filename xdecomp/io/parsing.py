"""Whole lines of svmlight text as arrays. Arrow splits the text and turns its words into numbers."""

from __future__ import annotations

import bisect
import io
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from xdecomp.io.lazy import index_dtype
from xdecomp.matrix.blocks import Array, Block, value_positions

# Room for 32-bit hashes of feature names. A larger number is an identifier, and no position of a column.
LARGEST_INDEX = 2**33

# Split into words, text takes about ten times its size, so it is parsed a little at a time.
_BATCH_BYTES = 2**18
# Any whole number of this many digits fits 64 bits.
_MOST_DIGITS = 18
_SHOWN_BYTES = 40

_NO_ENTRY = "is not index:value with a whole index of 0 or more"


class MalformedText(ValueError):
    """Its arguments are the cause, and the number of the line in the text, from 0."""


@dataclass(frozen=True)
class Rows:
    """Parsed rows. The columns of `matrix` are the indices as written, sorted within each row.

    `lines` and `blank_lines` number the lines of the text, from 0.
    """

    matrix: Block
    targets: Array
    has_target: Array
    qids: Array
    has_qid: Array
    lines: Array
    blank_lines: Array

    def design(self, first_index: int, n_features: int) -> Block:
        """The matrix whose first column is `first_index`."""
        index_type = index_dtype(max(n_features, self.matrix.nnz))
        indices = (self.matrix.indices - first_index).astype(index_type, copy=False)
        parts = self.matrix.data, indices, self.matrix.indptr.astype(index_type, copy=False)
        return sp.csr_array(parts, shape=(self.matrix.shape[0], n_features))


def parse(text: bytes) -> Rows:
    stream, batches, first_line = io.BytesIO(text or b"\n"), [], 0
    while lines := (stream.read(_BATCH_BYTES) + stream.readline()).splitlines():
        batches.append(_parse_lines(lines, first_line))
        first_line += len(lines)
    values, indices, lengths, *by_line = map(np.concatenate, zip(*batches, strict=True))
    shape = len(lengths), int(indices.max(initial=-1)) + 1
    rows = Rows(sp.csr_array((values, indices, np.append(0, lengths.cumsum())), shape=shape), *by_line)
    _sort_entries(rows)
    return rows


def _parse_lines(lines: list[bytes], first_line: int) -> tuple[Array, ...]:
    """The values, the indices and each row's count of them; then the other fields of `Rows`."""
    contents = [line.partition(b"#")[0].strip() for line in lines]
    numbers = [number for number, content in enumerate(contents) if content]
    blank = [number for number, line in enumerate(lines) if not line.strip()]
    rows, blank_lines = (np.array(part, np.int64) + first_line for part in (numbers, blank))
    # Unchecked, because a byte that is not ASCII fails below as part of a number, and can be located there.
    text = pa.array([contents[number] for number in numbers], pa.large_binary()).view(pa.large_string())
    split = pc.ascii_split_whitespace(text)
    starts, ends = split.offsets.to_numpy()[:-1], split.offsets.to_numpy()[1:]
    words = _Words(split.flatten(), rows, starts)

    has_target = ~words.is_pair[starts]
    after_target = np.minimum(starts + has_target, ends - 1)
    has_qid = np.asarray(pc.starts_with(words.text.take(after_target), "qid:"))
    target_words, qid_words = starts[has_target], after_target[has_qid]
    is_entry = np.ones(len(words.text), bool)
    is_entry[target_words] = is_entry[qid_words] = False
    entries = np.flatnonzero(is_entry)
    words.require(words.is_pair[entries], entries, _NO_ENTRY)

    targets = words.decimals(target_words, 0, "is neither one numeric target nor index:value")
    qids = words.whole_numbers(qid_words, 1, "has no whole number of 0 or more after the colon")
    indices = words.whole_numbers(entries, 0, _NO_ENTRY)
    too_large = f"has an index above the limit of {LARGEST_INDEX:,}. Number the features from 1 upward"
    words.require(indices <= LARGEST_INDEX, entries, too_large)
    values = words.decimals(entries, 1, "has no number after the colon")
    lengths = (ends - starts - has_target - has_qid).astype(np.int64)
    return values, indices, lengths, targets, has_target, qids, has_qid, rows, blank_lines


class _Words:
    """The words of some rows, each cut at its first colon into side 0 and side 1."""

    def __init__(self, text: pa.Array, lines: Array, starts: Array) -> None:
        self.text, self._lines, self._starts = text, lines, starts
        sides = pc.split_pattern(text, ":", max_splits=1)
        self._sides, self._offsets = sides.flatten(), sides.offsets.to_numpy()
        self.is_pair = np.diff(self._offsets) == 2

    def decimals(self, words: Array, side: int, cause: str) -> Array:
        text = self._sides.take(self._offsets[words] + side)
        try:
            return text.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            # Arrow does not say where it failed.
            first = bisect.bisect(
                range(len(text)), False, key=lambda last: not _are_decimals(text[: last + 1])
            )
            raise self._error(words[first], cause) from None

    def whole_numbers(self, words: Array, side: int, cause: str) -> Array:
        text = self._sides.take(self._offsets[words] + side)
        # The cast alone would take signs and hexadecimal.
        is_short = np.asarray(pc.binary_length(text)) <= _MOST_DIGITS
        self.require(np.asarray(pc.ascii_is_decimal(text)) & is_short, words, cause)
        return text.cast(pa.int64()).to_numpy()

    def require(self, holds: Array, words: Array, cause: str) -> None:
        if not holds.all():
            raise self._error(words[holds.argmin()], cause)

    def _error(self, number: int, cause: str) -> MalformedText:
        word = self.text.view(pa.large_binary())[number].as_py()
        if not (word.isascii() and word.decode().isprintable()):
            cause = "is not plain text. Save the file as ASCII, or end a compressed one's name in .gz, .bz2 or .xz"
        elif b"," in word:
            cause += " (decimal commas, lists of labels and comma-separated values are not supported)"
        line = self._lines[self._starts.searchsorted(number, side="right") - 1]
        return MalformedText(f"{word[:_SHOWN_BYTES].decode(errors='replace')!r} {cause}", int(line))


def _are_decimals(text: pa.Array) -> bool:
    try:
        text.cast(pa.float64())
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return False
    return True


def _sort_entries(rows: Rows) -> None:
    matrix = rows.matrix
    if matrix.has_canonical_format:
        return
    matrix.sort_indices()
    owners = value_positions(matrix, 0)
    repeats = np.flatnonzero((np.diff(matrix.indices) == 0) & (np.diff(owners) == 0))
    if repeats.size:
        raise MalformedText(
            f"index {matrix.indices[repeats[0]]} appears twice", int(rows.lines[owners[repeats[0]]])
        )

"""Opening svmlight (LIBSVM) text as a lazy DataArray."""

from __future__ import annotations

import glob
import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike

from xdecomp.arguments import check_choice, check_count
from xdecomp.io.lazy import DIMS, PathLike, block_bytes, lazy_matrix, local_path
from xdecomp.io.parsing import LARGEST_INDEX, MalformedText, Rows, parse
from xdecomp.io.text import Span, split_lines
from xdecomp.matrix.blocks import Array, Block
from xdecomp.matrix.opening import computed

# One stray index must not make a small file cost gigabytes, so a width that nobody asked for has a limit.
_ALWAYS_INFERRED, _COLUMNS_PER_VALUE = 2**22, 100


def read_svmlight(
    paths: PathLike | Iterable[PathLike],
    n_features: int | None = None,
    *,
    zero_based: bool | None = None,
    dtype: DTypeLike = "float64",
    block_size: int | str | None = None,
) -> xr.DataArray:
    """Open svmlight (LIBSVM) text of any size.

    A line is ``[target] [qid:n] index:value ... [# comment]``.

    One pass now checks every line and collects the targets. The values are parsed again whenever they are
    needed, so convert a large file with :func:`to_sparse_zarr` before fitting it.

    Parameters
    ----------
    paths : path, glob pattern, or a list of them
        The files, whose rows are joined in order. A pattern's matches are sorted by name. A ``.gz``, ``.bz2``
        or ``.xz`` file is decompressed into dask's ``temporary-directory`` until Python exits.
    n_features : int, optional
        The number of columns, up to 2**33. By default the largest index is the last, up to 2**22 or 100 times
        the number of values, whichever is more.
    zero_based : bool, optional
        Whether indices count from 0 and not from 1. By default they do if any index is 0.
    dtype : {"float64", "float32"}
        The type of the values.
    block_size : int or str, optional
        The text behind one block, in bytes or as text such as ``"8MB"``. The default is 32 MiB, or a
        sixteenth of the memory budget if that is less.

    Returns
    -------
    xarray.DataArray
        A dask array of ``sparse.GCXS`` row blocks along ``observation`` and ``variable``. The labels of
        ``variable`` are the indices as the files write them. ``target`` and ``qid`` are coordinates if the
        files have them.

    Raises
    ------
    ValueError
        For a malformed line, with the file, the line's number and the cause.
    """
    from dask.base import tokenize

    n_features = None if n_features is None else check_count("n_features", n_features)
    if n_features is not None and n_features > LARGEST_INDEX:
        raise ValueError(f"n_features must be at most {LARGEST_INDEX:,}, not {n_features:,}.")
    if zero_based not in (None, True, False):
        raise ValueError(
            f"zero_based must be True, False or None (decide from the files), not {zero_based!r}."
        )
    dtype = np.dtype(check_choice("dtype", np.dtype(dtype).name, ("float64", "float32")))
    files, size = _expand(paths), block_bytes(block_size)
    spans = [span for file in files for span in split_lines(file, size)]
    surveys = _survey_all(spans)
    filled = [survey for survey in surveys if survey.n_rows]
    if not filled:
        raise ValueError(f"There are no rows in {', '.join(map(str, files))}.")
    coords = {
        name: (DIMS[0], values) for name in ("target", "qid") if (values := _gather(filled, name)) is not None
    }
    if "target" not in coords:
        _refuse_blank_lines(surveys)
    labels = _feature_labels(filled, n_features, zero_based)
    used = [survey.span for survey in filled]
    values = lazy_matrix(
        [partial(_read_block, span, labels, dtype) for span in used],
        [survey.n_rows for survey in filled],
        axis=0,
        breadth=len(labels),
        dtype=dtype,
        name=f"read-svmlight-{tokenize(repr((used, labels, dtype)))}",
    )
    variable = pd.RangeIndex(labels.start, labels.stop)
    return xr.DataArray(values, dims=DIMS, coords={DIMS[1]: variable, **coords}).rename(None)


def _expand(paths: Any) -> list[Path]:
    files = []
    is_list = (
        isinstance(paths, Iterable) and not isinstance(paths, str | bytes) and not hasattr(paths, "read")
    )
    for given in paths if is_list else [paths]:
        path = local_path(given)
        # Only what was typed is a pattern: the working folder's own name may hold brackets.
        matches = [path] if path.exists() else sorted(map(local_path, glob.glob(os.path.expanduser(given))))
        if not matches:
            raise FileNotFoundError(f"No file matches {path}.")
        if others := [match for match in matches if not match.is_file()]:
            raise ValueError(
                f"{others[0]} is not a regular file. For a folder, pass a pattern such as 'data/*.svm'."
            )
        files += matches
    if not files:
        raise ValueError("paths is empty. Pass at least one file.")
    return files


@dataclass(frozen=True)
class _Survey:
    """What the first pass keeps of a span. `fields` holds the targets and qids, and which rows have one."""

    span: Span
    n_rows: int
    n_values: int
    has_index_zero: bool
    largest_index: int
    fields: dict[str, tuple[Array, Array]]
    first_blank: int | None
    last_row: int


def _parse(span: Span) -> Rows:
    try:
        return parse(span.read())
    except MalformedText as error:
        raise span.error(*error.args) from None


def _survey(span: Span) -> _Survey:
    rows = _parse(span)
    n_rows, width = rows.matrix.shape
    fields = {"target": (rows.targets, rows.has_target), "qid": (rows.qids, rows.has_qid)}
    first_blank = int(rows.blank_lines[0]) if rows.blank_lines.size else None
    last_row = int(rows.lines.max(initial=-1))
    return _Survey(
        span, n_rows, rows.matrix.nnz, not rows.matrix.indices.all(), width - 1, fields, first_blank, last_row
    )


def _survey_all(spans: Sequence[Span]) -> list[_Survey]:
    from dask.delayed import Delayed

    # One layer for all spans: a delayed call each makes dask's optimiser take quadratic time.
    name = f"survey-svmlight-{uuid.uuid4().hex}"
    tasks: dict[Any, Any] = {(name, number): (partial(_survey, span),) for number, span in enumerate(spans)}
    return list(computed(Delayed(name, {**tasks, name: (list, list(tasks))})))


def _gather(surveys: Sequence[_Survey], field: str) -> Array | None:
    """The targets or qids, which every row must have if the first one does."""
    expected = surveys[0].fields[field][1][0]
    for survey in surveys:
        if (odd := np.flatnonzero(survey.fields[field][1] != expected)).size:
            first = surveys[0].span.source.name
            cause = f"it has {'no' if expected else 'a'} {field}, unlike the first row of {first}"
            raise survey.span.error(cause, _parse(survey.span).lines[odd[0]])
    return np.concatenate([survey.fields[field][0] for survey in surveys]) if expected else None


def _refuse_blank_lines(surveys: Sequence[_Survey]) -> None:
    """Without targets a blank line may be a row of zeros, and a wrong guess would shift every later row."""
    last_rows = {s.span.source: (s.span.start, s.last_row) for s in surveys if s.n_rows}
    for survey in surveys:
        span, blank = survey.span, survey.first_blank
        if blank is not None and (span.start, blank) < last_rows.get(span.source, (0, 0)):
            cause = "without targets a blank line is ambiguous. Delete it, or write 1:0 for a row of zeros"
            raise span.error(cause, blank)


def _feature_labels(surveys: Sequence[_Survey], n_features: int | None, zero_based: bool | None) -> range:
    with_zero = next((survey for survey in surveys if survey.has_index_zero), None)
    if with_zero and zero_based is not None and not zero_based:
        raise _index_error(with_zero.span, 0, "but zero_based=False counts from 1")
    first = 0 if zero_based or with_zero else 1
    widest = max(surveys, key=lambda survey: survey.largest_index)
    if n_features is None:
        if widest.largest_index < 0:
            raise ValueError(f"{widest.span.source} has no index:value entries. Is it a file of labels?")
        n_values = sum(survey.n_values for survey in surveys)
        if widest.largest_index > (most := max(_ALWAYS_INFERRED, _COLUMNS_PER_VALUE * n_values)):
            remedy = (
                f"but the limit is {most:,} for {n_values:,} values in all, since a fit takes memory for every "
                f"column, even an empty one. If the index is meant, pass n_features={widest.largest_index + 1 - first}"
            )
            raise _index_error(widest.span, widest.largest_index, remedy)
        return range(first, widest.largest_index + 1)
    labels = range(first, first + n_features)
    if widest.largest_index >= labels.stop:
        remedy = f"but n_features={n_features} counted from {first} ends at {labels[-1]}. Raise n_features"
        raise _index_error(widest.span, widest.largest_index, remedy)
    return labels


def _index_error(span: Span, index: int, remedy: str) -> ValueError:
    rows = _parse(span)
    row = np.searchsorted(rows.matrix.indptr, np.argmax(rows.matrix.indices == index), side="right") - 1
    return span.error(f"it has index {index}, {remedy}", rows.lines[row])


def _read_block(span: Span, labels: range, dtype: np.dtype[Any]) -> Block:
    block = _parse(span).design(labels.start, len(labels))
    block.data = block.data.astype(dtype, copy=False)
    return block

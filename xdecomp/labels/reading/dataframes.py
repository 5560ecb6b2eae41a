"""Tables of any library as pandas, and their columns as one array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import scipy.sparse as sp
from narwhals import dependencies

from ...matrix.opening import computed, is_lazy
from .values import as_numbers, column_array, from_arrow, is_real, native


class _Unlabelled:
    def __repr__(self) -> str:
        return "position"


# The name of an index that pandas needs, but that the user's table did not have.
UNLABELLED = _Unlabelled()


def is_table(values: Any) -> bool:
    return isinstance(values, pd.DataFrame) or dependencies.is_dask_dataframe(values)


def as_pandas(data: Any, lazy: bool = False) -> Any:
    """A table or a column of Polars, Arrow or dask in pandas. Anything else passes through.

    With `lazy`, a dask DataFrame stays as it is.
    """
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | str | None):
        return data
    if is_lazy(data) and hasattr(data, "divisions"):
        if lazy:
            return data
        data = computed(data)
        return data if isinstance(data, pd.Index) else data.set_axis(row_labels(data.index))
    if (arrow := dependencies.get_pyarrow()) and isinstance(data, arrow.Array):
        data = arrow.chunked_array([data])
    elif arrow and isinstance(data, arrow.RecordBatch):
        data = arrow.Table.from_batches([data])
    table = nw.from_native(data, pass_through=True, allow_series=True)
    table = table.collect() if isinstance(table, nw.LazyFrame) else table
    if not isinstance(table, nw.DataFrame | nw.Series):
        return data
    index = pd.RangeIndex(len(table), name=UNLABELLED)
    if isinstance(table, nw.Series):
        return pd.Series(_column(table), index, name=table.name or None, copy=False)
    return pd.DataFrame({column.name: _column(column) for column in table.iter_columns()}, index, copy=False)


def _column(column: Any) -> Any:
    """Numbers without nulls are not copied."""
    if column.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        column = column.cast(nw.Float64)
    if column.dtype.is_numeric():
        return column.to_numpy()
    return from_arrow(column.to_arrow())


def row_labels(index: pd.Index) -> pd.Index:
    """The index of a dask table. One that starts again in each partition labels nothing."""
    if index.names != [None] or index.dtype.kind not in "iu":
        return index
    if index.has_duplicates:
        return pd.RangeIndex(len(index), name=UNLABELLED)
    return pd.RangeIndex(len(index)) if index.equals(pd.RangeIndex(len(index))) else index


def like_table(original: Any, table: pd.DataFrame) -> Any:
    """A pandas table in the library of `original`."""
    if isinstance(original, pd.DataFrame):
        return table
    own = nw.from_native(original)
    columns = {str(name): column.to_numpy() for name, column in table.items()}
    return nw.from_dict(
        columns, backend=(own.head(0).collect() if hasattr(own, "collect") else own).implementation
    ).to_native()


def table_columns(table: Any, positions: Any) -> pd.DataFrame:
    """These columns in memory, with their types, and with rows that are numbered from 0."""
    if is_lazy(table):
        return computed(table.iloc[:, list(positions)]).reset_index(drop=True)
    # One at a time, because pandas cannot gather big-endian columns.
    columns = {j: native(column_array(table.iloc[:, position])) for j, position in enumerate(positions)}
    return pd.DataFrame(columns, copy=False).set_axis(table.columns[positions], axis=1)


def is_numeric_column(dtype: Any) -> bool:
    return pd.api.types.is_numeric_dtype(dtype) or (
        pd.api.types.is_bool_dtype(dtype) and not isinstance(dtype, pd.CategoricalDtype)
    )


def table_numbers(table: Any, positions: Sequence[int]) -> tuple[Any, list[int]]:
    """The numeric ones among these columns as one array, and their positions."""
    dtypes = table.dtypes.to_numpy()[list(positions)]
    if is_lazy(table):
        numeric = [j for j, dtype in zip(positions, dtypes, strict=True) if is_numeric_column(dtype)]
        return table.iloc[:, numeric].astype(np.float64).to_dask_array(lengths=True), numeric
    if any(map(_is_sparse_column, set(dtypes))) and _is_mostly_sparse(dtypes):
        sparse = [j for j, dtype in zip(positions, dtypes, strict=True) if _is_sparse_column(dtype)]
        return _sparse_numbers(table, positions, sparse)
    converted = {
        position: as_numbers(column_array(table.iloc[:, position]), table.columns[position])
        for position, dtype in zip(positions, dtypes, strict=True)
        if not (is_real(dtype) and dtype.isnative)
    }
    numeric = [position for position in positions if converted.get(position, True) is not None]
    if all(values is None for values in converted.values()):
        common = np.result_type(bool, *{dtype for dtype in dtypes if is_real(dtype)})
        whole = numeric == list(range(table.shape[1]))
        return (table if whole else table.iloc[:, numeric]).to_numpy(dtype=common), numeric
    columns = [
        converted[position] if position in converted else column_array(table.iloc[:, position])
        for position in numeric
    ]
    return np.stack(columns).T, numeric


def _is_sparse_column(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and is_real(dtype.subtype) and dtype.fill_value == 0


def _is_mostly_sparse(dtypes: Any) -> bool:
    """Where most columns are dense, sparse storage would only add to their size."""
    return 2 * sum(map(_is_sparse_column, dtypes)) >= max(sum(map(is_numeric_column, dtypes)), 1)


def all_sparse(data: Any) -> Any:
    """A mostly sparse table with its other numbers sparse too, without which scikit-learn makes it dense."""
    if not isinstance(data, pd.DataFrame) or not _is_mostly_sparse(data.dtypes.to_numpy()):
        return data
    dense = [name for name, dtype in data.dtypes.items() if is_real(dtype)]
    return data.astype(dict.fromkeys(dense, pd.SparseDtype(float, 0)))


def _sparse_numbers(
    table: pd.DataFrame, positions: Sequence[int], sparse: list[int]
) -> tuple[Any, list[int]]:
    values, known = table.iloc[:, sparse].sparse.to_coo(), set(sparse)
    if not (others := [position for position in positions if position not in known]):
        return values, sparse
    dense, numeric = table_numbers(table, others)
    order = pd.Index([*sparse, *numeric]).get_indexer(pd.Index(positions))
    both = sp.hstack([values.tocsc(), sp.csc_matrix(dense.astype(np.float64))], format="csc")
    return both[:, order[order >= 0]], np.asarray(positions)[order >= 0].tolist()

"""U = C⁺ A R⁺ and the error of C U R, from orthonormal bases Qc and Qr. The product is never formed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...linalg import Svd, residual_squares, truncated_svd
from ...linalg.symmetric import eigenpairs
from ...matrix import Array, Matrix
from ...runtime import check_fits

PSEUDO_INVERSE_CUTOFF = float(np.sqrt(np.finfo(np.float64).eps))


@dataclass(frozen=True)
class Projection:
    """The matrix, seen through the spans of the columns at some `positions` and of some rows.

    `columns` and `rows` are the SVDs of C and of Rᵀ, whose left vectors are Qc and Qr; `rows` is None
    where all are kept. `loadings` is QcᵀA, `core` is QcᵀA·Qr, and `residual` is ‖A − Qc·core·Qrᵀ‖².
    """

    positions: Array
    columns: Svd
    rows: Svd | None
    loadings: Array
    core: Array
    residual: float

    @property
    def whitening(self) -> Array:
        """What takes C to Qc, so that C⁺A = whitening @ loadings."""
        return self.columns.right / self.columns.values

    def linking_matrix(self, row_order: Array) -> Array:
        """U, with its columns in the order of the selected rows."""
        if self.rows is None:
            # C lies in the range of A, so C⁺ A A⁺ is C⁺.
            return self.columns.left_times(self.whitening.T)[row_order].T
        return self.rows.T.left_times((self.whitening @ self.core / self.rows.values).T).T


def check_selection_size(shape: tuple[int, int], columns: int, rows: int) -> None:
    n, p = shape
    check_fits(
        8 * (columns * rows + min(columns, n) * p + (5 * min(rows, p) ** 2 if rows < n else 0)),
        f"A CUR of {columns:,} columns and {rows:,} rows, out of {p:,} and {n:,},",
        "Select fewer columns or rows",
    )


def project(
    matrix: Matrix,
    columns: Array,
    rows: Matrix | None,
    cutoff: float = PSEUDO_INVERSE_CUTOFF,
    cross: Array | None = None,
) -> Projection:
    """`rows` is R, or None for every row. `cross` is AᵀC, if it has been read already."""
    column_svd, loadings = _span_and_loadings(matrix, columns, cutoff, cross)
    row_svd = None if rows is None else truncated_svd(rows.T, cutoff=cutoff)
    core = loadings if row_svd is None else row_svd.onto_left(loadings.T).T

    def factors() -> tuple[Array, Array]:
        return column_svd.left, core.T if row_svd is None else row_svd.left_times(core.T)

    residual = residual_squares(matrix, np.einsum("ij,ij->", core, core), factors)
    return Projection(columns, column_svd, row_svd, loadings, core, residual)


def _span_and_loadings(
    matrix: Matrix, columns: Array, cutoff: float, cross: Array | None
) -> tuple[Svd, Array]:
    """The SVD of C, and QcᵀA. Qc is as long as the data and dense, so AᵀC stands in for it where that is accurate."""
    if len(columns) < matrix.shape[0]:
        cross = matrix.gram_columns(columns) if cross is None else cross
        energies, right = eigenpairs(cross[columns], len(columns))
        svd = Svd(matrix.select(columns=columns), np.sqrt(np.maximum(energies, 0)), right, True)
        if svd.is_well_conditioned:
            return svd, (cross @ (right / svd.values)).T
    svd = truncated_svd(matrix.take(columns=columns), cutoff=cutoff)
    return svd, (matrix.T @ svd.left).T

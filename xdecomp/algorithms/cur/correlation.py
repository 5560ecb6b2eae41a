"""Each column's partial or semipartial correlation with a target, from one factorisation."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from ...linalg import truncated_svd
from ...linalg.roots import gram_root
from ...matrix import Array, Matrix
from ...runtime import check_fits, report
from .approximation import PSEUDO_INVERSE_CUTOFF

# Beyond this many rows, sorting for each pair of columns beats multiplying the signs of all pairs of rows.
_SIGN_PRODUCT_ROWS = 8000
_KENDALL_LIMIT = 10**10


def check_correlation_defined(rows: int, columns: int) -> None:
    if rows <= columns:
        raise ValueError(
            f"correlation needs more observations than features, but there are {rows:,} and {columns:,}: the "
            "other features then explain everything, and no correlation is defined. Pass fewer `variables`."
        )


def check_correlation_size(rows: int, columns: int, method: str) -> None:
    what = f"correlation_method={method!r} on {rows:,} observations of {columns:,} features"
    if method == "pearson":
        check_fits(5 * 8 * columns**2, what, "Pass fewer `variables`")
    else:
        check_fits(
            8 * columns * (2 * rows + 5 * columns), what, "Use 'pearson', which streams, or fewer `variables`"
        )
    if method == "kendall" and rows * columns**2 > _KENDALL_LIMIT:
        raise ValueError(
            f"{what} would take too long: the limit is observations × features² = {_KENDALL_LIMIT:.0e}. "
            "Use 'spearman', or fewer `variables`."
        )


def correlations(matrix: Matrix, target: Array, weights: Array | None, kind: str, method: str) -> Array:
    """ρ for each column, which for Pearson must be standardised. A column that the others span gets 0."""
    if target.min() == target.max():
        raise ValueError(
            "correlation names a constant variable, which correlates with nothing. Pass one that varies."
        )
    if method == "pearson":
        target = target - np.average(target, weights=weights)
        if weights is not None:
            matrix, target = matrix.T.scaled(np.sqrt(weights)).T, target * np.sqrt(weights)
        return _given_the_others(matrix, target / np.abs(target).max(), kind)
    from scipy.stats import rankdata

    values = matrix.to_dense()
    ranks = np.empty((len(target), values.shape[1] + 1), order="F")
    for position, column in enumerate((*values.T, target)):
        ranks[:, position] = rankdata(column) - (len(target) + 1) / 2
    vectors = ranks if method == "spearman" else gram_root(_concordance(ranks))
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->j", vectors, vectors)), 0.5)
    return _given_the_others(Matrix.of(vectors[:, :-1]), vectors[:, -1], kind)


def _given_the_others(matrix: Matrix, target: Array, kind: str) -> Array:
    svd = truncated_svd(matrix, cutoff=PSEUDO_INVERSE_CUTOFF)
    inverse = svd.right / svd.values
    coefficients = inverse @ svd.onto_left(target)
    residual = np.sum((target - matrix @ coefficients) ** 2)
    if residual < 1e-12 * (target @ target):
        raise ValueError(
            "The features determine the correlation variable exactly, so its correlations with them are ±1 or "
            "undefined. Leave it, and anything it is computed from, out of `variables`."
        )
    # A column takes part in no dependency exactly when the row space holds its unit vector.
    independent = np.einsum("ij,ij->i", svd.right, svd.right) > 1 - 1e-11
    own = 1 / np.where(independent, np.einsum("ij,ij->i", inverse, inverse), np.inf)
    added = coefficients * np.sqrt(own)
    partial = added / np.sqrt(residual + added**2)
    if kind == "partial":
        return partial
    return partial * np.sqrt(own / np.where(independent, matrix.column_squares(), 1))


def _concordance(ranks: Array) -> Array:
    """Concordant less discordant pairs, for every two columns. Normalised, it is Kendall's tau-b."""
    rows, columns = ranks.shape
    total = np.zeros((columns, columns))
    if rows <= _SIGN_PRODUCT_ROWS:
        # Single precision holds these counts exactly.
        ranks = np.ascontiguousarray(ranks, dtype=np.float32)
        for row in range(rows - 1):
            signs = np.sign(ranks[row + 1 :] - ranks[row])
            total += signs.T @ signs
            report("correlation", row + 1, rows - 1)
        return total
    from scipy.stats import kendalltau

    varies = np.flatnonzero(ranks.any(axis=0))
    total[varies, varies] = 1
    for done, (first, second) in enumerate(combinations(varies, 2), 1):
        total[first, second] = total[second, first] = kendalltau(ranks[:, first], ranks[:, second]).statistic
        report("correlation", done, len(varies) * (len(varies) - 1) // 2)
    return total

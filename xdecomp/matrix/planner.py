"""The choice between the Gram route and the block Krylov route, from shape, sparsity and storage.

Costs are in dense floating-point operations, with constants measured on ordinary hardware.
"""

from __future__ import annotations

from ..runtime import check_fits, memory_budget
from .blocks import DENSE_GRAM_DENSITY, SMALL_CELLS
from .view import Matrix

# Accumulators, the eigensolver's copy and its vectors.
_GRAM_COPIES = 5
_ALWAYS_GRAM_SIDE = 256
# Even a tiny budget allows this much.
_SMALL_GRAM_SIDE = 1024
_TYPICAL_RANK = 40
_TYPICAL_PASSES = 8
_ROUND_TRIP = 4e9


def gram_bytes(matrix: Matrix) -> int:
    return _GRAM_COPIES * 8 * min(matrix.shape) ** 2


def gram_fits(matrix: Matrix, room: float | None = None) -> bool:
    """Whether it fits this many bytes, by default the budget."""
    return min(matrix.shape) <= _SMALL_GRAM_SIDE or gram_bytes(matrix) <= (room or memory_budget())


def check_gram_fits(matrix: Matrix) -> None:
    if not gram_fits(matrix):
        what = f"Decomposing a {matrix.shape[0]:,} × {matrix.shape[1]:,} matrix this far"
        check_fits(gram_bytes(matrix), what, "Ask for fewer components (k), columns or rows")


def gram_cost(matrix: Matrix) -> float:
    """Forming the Gram matrix of the shorter side. Infinite where it does not fit the budget."""
    side, length = sorted(matrix.shape)
    if gram_bytes(matrix) > memory_budget():
        return float("inf")
    sparse = matrix.n_values < DENSE_GRAM_DENSITY * side * length
    products = 400 * matrix.n_values**2 / length if sparse else length * side**2
    slabs = (matrix if matrix.shape[1] == side else matrix.T).gram_slabs
    return products + (1 + slabs / 2) * pass_cost(matrix, 0)


def gram_svd_cost(matrix: Matrix) -> float:
    """Forming it, and finding its eigenvectors."""
    return gram_cost(matrix) + 4 * min(matrix.shape) ** 3


def pass_cost(matrix: Matrix, width: int) -> float:
    """One product with ``A.T @ A``."""
    per_vector = 50 if matrix.store.is_sparse else 3.5
    reading = (500 if matrix.is_streamed else 35) * (4 if matrix.store.is_sparse else 1)
    return matrix.n_values * (reading + per_vector * width) + round_trip_cost(matrix)


def round_trip_cost(matrix: Matrix) -> float:
    """What any pass costs, however little it reads."""
    return 0 if matrix.in_memory else _ROUND_TRIP


def block_width(matrix: Matrix, count: int | None) -> int:
    """Narrow blocks need the fewest products, and wide ones the fewest reads."""
    count = count or _TYPICAL_RANK
    if matrix.is_streamed:
        return count + 12
    return 8 if matrix.store.is_sparse else min(max(count // 2 + 6, 8), 64)


def svd_by_gram(matrix: Matrix, rank: float | None) -> bool:
    """Whether the SVD of this rank (a count, a proportion of variance, or None for all) takes the Gram route."""
    side = min(matrix.shape)
    tall = matrix if matrix.shape[1] == side else matrix.T
    if rank is None or side <= _ALWAYS_GRAM_SIDE or 6 * rank > side or tall.has_gram:
        return True
    width = (int(rank) if rank >= 1 else _TYPICAL_RANK) + 12
    return gram_svd_cost(matrix) <= _TYPICAL_PASSES * pass_cost(matrix, width)


def prefers_rough_gram(tall: Matrix, rank: float | None) -> bool:
    """Whether a single-precision Gram matrix saves more than the passes that it makes necessary cost."""
    length, side = tall.shape
    if (
        rank is None
        or rank < 1
        or tall.is_streamed
        or not tall.fuses
        or tall.store.is_sparse
        or tall.has_gram
    ):
        return False
    return side >= 500 + 12 * rank and length >= 10 * side and svd_by_gram(tall, rank)


def wants_exact_gram(tall: Matrix, rank: float | None) -> bool:
    """Whether the SVD will form the exact Gram matrix, so that an earlier read might as well."""
    return gram_fits(tall) and svd_by_gram(tall, rank) and not prefers_rough_gram(tall, rank)


def prefers_gram(matrix: Matrix, n_products: float) -> bool:
    """Whether forming ``A.T @ A`` and multiplying by it costs less than this many narrow passes over A."""
    n, p = matrix.shape
    if p <= _ALWAYS_GRAM_SIDE or matrix.has_gram:
        return True
    return p <= n and gram_cost(matrix) + 50 * n_products * p**2 <= n_products * pass_cost(matrix, 4)


def can_hold(matrix: Matrix, copies: int = 1) -> bool:
    """Whether to work on `to_dense` of it, in this many copies, in place of making passes."""
    cells = matrix.shape[0] * matrix.shape[1]
    return cells <= SMALL_CELLS or (
        8 * cells * copies <= memory_budget() / 2 and cells <= 4 * matrix.n_values
    )

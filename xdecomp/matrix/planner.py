"""Every choice of route: tiles and threads, hold or stream, Gram matrix or products, and how many fits at once.

It goes by shapes, the kind of storage and the budget, and changes only the time and the rounding. Costs are
in dense floating-point operations, at rates measured on ordinary hardware.
"""

from __future__ import annotations

import math
from typing import Any, Protocol

from ..runtime import check_fits, memory_budget, thread_count
from ..runtime.lockstep import group_size
from ..runtime.threads import MOST_THREADS
from .device import budget_beside, on_device
from .store import Store

# Cells (4 MB) that stay in cache while they are worked on, and that take far longer than the Python around them.
# A matrix no larger is small: it is copied freely, and one thread serves it.
TILE_CELLS = 2**19
# A copy costs a few passes and adds to the caller's data, so it waits until this share is left. Until then a
# product runs over all the columns, with zeros for those that are dropped.
COPY_SHARE = 0.35
# Gathering a column costs about as much as multiplying it by this many vectors.
GATHER_VECTORS = 64
# Above this density, BLAS on zeros beats a sparse-sparse product.
DENSE_GRAM_DENSITY = 0.04
# Bands larger than this gain nothing. On a cluster, where joining chunks may move them, an eighth of it.
_BAND_BYTES = 2**27
# The client passes over this much in less than a round trip to a cluster takes.
CLIENT_BYTES = 2**26
_ROUND_TRIP = 4e9
# Up to this side, a Gram matrix costs no more than a few passes. Four times the side is within any budget.
_ALWAYS_GRAM_SIDE = 256
# What block Lanczos takes on a clear signal, and the rank to plan for where it is given as a proportion.
_TYPICAL_PASSES, _TYPICAL_RANK = 8, 40


class View(Protocol):
    """All that a choice of route may ask of a `Matrix`."""

    @property
    def store(self) -> Store: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def row_axis(self) -> int: ...
    @property
    def known(self) -> Any: ...
    @property
    def T(self) -> View: ...


def is_small(store: Store) -> bool:
    return store.n_values <= TILE_CELLS


def takes_vectors_in_turn(count: int, cells: int = TILE_CELLS) -> bool:
    """A matrix product first repacks its large operand. A few products with a cached one take half the time."""
    return 1 < count <= 4 and TILE_CELLS // 64 <= cells <= 4 * TILE_CELLS


def copied_thickness(length: int, breadth: float, width: int, example: Any) -> int:
    """The rows of a tile that is copied: enough to repay an operand of this width, and a small share of all."""
    if on_device(example):
        cells = budget_beside(example) // 128
    else:
        cells = min(TILE_CELLS, max(memory_budget() // (64 * thread_count()), TILE_CELLS // 64))
    return max(int(cells / max(breadth, 1)), min(16 * max(width, 1), 2048, max(length // 16, 2 * width)), 1)


def tiling(store: Store, axis: int, width: int) -> tuple[int, int]:
    """The threads for a sweep in memory, and the rows in each tile. With views, each thread has one tile."""
    length, breadth, values = store.shape[axis], store.shape[1 - axis], max(store.n_values, 1)
    # A sparse selection is found by scanning all the values.
    work = store.source.nnz * 4 if store.is_sparse else values
    if max(work, length * width) <= TILE_CELLS // 2:
        return 1, length
    thickness = copied_thickness(length, values / length, width, store.example)
    is_viewed = width > 0 and store.tiles_are_views(axis)
    if is_viewed and (store.is_sparse or on_device(store.example) or not takes_vectors_in_turn(width)):
        thickness = length
    elif store.is_sparse:
        # Each tile gives dense totals as long as the other axis, so it must hold more values than that.
        thickness = max(thickness, int(breadth * min(max(width, 4), 16) * length / (work / 4 + 1)))
    # The tile's product is dense.
    thickness = min(thickness, copied_thickness(length, width / 4, width, store.example))
    if on_device(store.example):
        return 1, thickness
    # Each thread holds its totals, a tile's own, and the tile or its product. For a Gram matrix, a copied tile
    # is copied again to be centred and to be weighted.
    per_row = width if is_viewed else values / length * (3 if width >= breadth else 1)
    cells = 2 * breadth * max(width, 2) + min(thickness, length) * per_row
    whole = store.nbytes if store.is_sparse else 8 * math.prod(store.source.shape)
    room = min(memory_budget(), max(whole, 256 * TILE_CELLS)) / 2
    return max(min(thread_count(), int(room / (8 * cells)), 4 * work // TILE_CELLS, length), 1), thickness


def fuses(store: Store, axis: int) -> bool:
    """Whether ``B.T @ f(B @ V)`` is one sweep along this axis. Two over views, along the other, cost no more."""
    natural = store.natural_axis
    return axis == natural or (store.can_sweep(axis) and not store.tiles_are_views(natural))


def pads_operands(root: Store, share: float) -> bool:
    """Whether a product with this share of the columns is cheaper over all of them."""
    return share > COPY_SHARE or (root.is_sparse and root.in_memory and share > COPY_SHARE**4)


def gathers_alone(root: Store, share: float, width: int) -> bool:
    """Whether one fit's product with this share of the columns costs less alone than over those of its batch."""
    is_dense_at_hand = root.in_memory and not root.is_sparse
    return is_dense_at_hand and share < min(width / (GATHER_VECTORS + width), COPY_SHARE)


def is_held_dense(store: Store) -> bool:
    """Sparse columns are held dense where that is smaller, or where they are small and BLAS is faster."""
    cells = math.prod(store.shape)
    return 8 * cells <= store.nbytes or cells <= min(TILE_CELLS, 10 * store.n_values)


def held_bytes(store: Store) -> int:
    """Values that are only gathered keep their type, and so do sparse ones that are only selected."""
    recipe, size = store.recipe, store.dtype.itemsize
    if is_held_dense(store):
        return math.prod(store.shape) * (size if recipe.is_empty and not store.is_sparse else 8)
    return store.n_values * (4 + (size if recipe.fill is None and recipe.shift is None else 8))


def fits_budget(store: Store) -> bool:
    return held_bytes(store) <= budget_beside(store.example) / 2


def is_worth_copying(store: Store) -> bool:
    """For a store in memory."""
    if is_small(store):
        return not store.tiles_are_views(0) or (store.is_sparse and is_held_dense(store))
    recipe, fits = store.recipe, group_size(store.key)
    # Sparse values are slow to pick by row or to shift, so that is done once.
    if store.is_sparse and fits == 1 and (recipe.rows is not None or recipe.shift is not None):
        return fits_budget(store)
    # The fits of a batch divide the share, down to where a copy of their own is far faster than a shared product.
    share = max(COPY_SHARE / fits, COPY_SHARE**3)
    cells = share * math.prod(store.source.shape) * (1 if store.is_sparse else store.dtype.itemsize / 8)
    return math.prod(store.shape) <= cells and fits_budget(store)


def band_bytes(total: float, tasks: int, budget: float, on_cluster: bool) -> float:
    """A few bands for each of the `tasks` that run at once, which each have this budget."""
    return min(max(total / (4 * tasks), TILE_CELLS / 8), _BAND_BYTES / (8 if on_cluster else 1), budget / 8)


def fits_at_once(matrix: View, count: int, state_bytes: float) -> tuple[int, int]:
    """How many of these fits start together, within half of the budget; and how many of those run at a time."""
    store, threads, state_bytes = matrix.store, thread_count(), max(state_bytes, 1)
    room = min(memory_budget() / 2, MOST_THREADS * state_bytes)
    if store.in_memory and state_bytes > 2 * max(store.nbytes, 8 * TILE_CELLS):
        # The fits' own arrays are the larger work, so there is little to share.
        room = min(room, threads * state_bytes)
    elif store.in_memory and is_small(store):
        room = 0
    elif store.in_memory and store.n_values <= 4 * TILE_CELLS:
        room = min(room, 256 * TILE_CELLS)
    elif store.in_memory:
        # They hold a part of the data's own size, or what a few folds need.
        room = min(room, max(COPY_SHARE * store.nbytes, 96 * TILE_CELLS))
    elif state_bytes > room:
        # Even one fit overruns its half of the budget, so small ones might as well share their reads.
        room = 128 * TILE_CELLS
    return math.ceil(count / math.ceil(count / max(room // state_bytes, 1))), threads


def room_for_fits(matrix: View) -> float:
    """What fits in memory may hold together: a part of the data's own size, or what a few folds need."""
    if leaves_cores_idle(matrix):
        # Fits side by side are then the only use of the cores.
        return min(memory_budget(), budget_beside(matrix.store.example)) / 2
    return min(memory_budget() / 2, max(COPY_SHARE * matrix.store.nbytes, 192 * TILE_CELLS))


def fits_in_room(matrix: View, state_bytes: float) -> int:
    return max(int(room_for_fits(matrix) // max(state_bytes, 1)), 1)


def fits_in_one_product(matrix: View, count: int, state_bytes: float) -> int:
    """How many of these fits stack their operands on one thread, in even waves. Filled gaps differ between them."""
    if reads_are_costly(matrix) or matrix.store.recipe.fill is not None:
        return 1
    return math.ceil(count / math.ceil(count / fits_in_room(matrix, state_bytes)))


def reads_are_costly(matrix: View) -> bool:
    """Whether each pass reads a lazy source or is a round trip, so that fewer and wider passes are better."""
    return not matrix.store.in_memory


def leaves_cores_idle(matrix: View) -> bool:
    """Whether passes run on a device, so that BLAS's threads take no core from them."""
    return on_device(matrix.store.example)


def can_hold(matrix: View, copies: int = 1) -> bool:
    """Whether to work on `to_dense` of it, in this many copies, in place of making passes."""
    cells, store = math.prod(matrix.shape), matrix.store
    if cells <= TILE_CELLS:
        return True
    is_remote = on_device(store.example) or not (store.in_memory or store.is_streamed)
    room = min(memory_budget() / 2, CLIENT_BYTES * copies if is_remote else math.inf)
    return 8 * cells * copies <= room and cells <= 4 * store.n_values


def pass_cost(matrix: View, width: int) -> float:
    """One product of ``A.T @ A`` with this many vectors."""
    store = matrix.store
    reading = (500 if store.is_streamed else 35) * (4 if store.is_sparse else 1)
    per_vector = 50 if store.is_sparse else 3.5
    return store.n_values * (reading + per_vector * width) + (0 if store.in_memory else _ROUND_TRIP)


def gram_slabs(store: Store, axis: int) -> int:
    """0 if the Gram matrix costs one read. Else no band spans a row, and it holds this many slabs in turn."""
    if store.in_memory or store.can_sweep(axis):
        return 0
    return min(math.ceil(6 * 8 * math.prod(store.shape) / memory_budget()), store.shape[1 - axis])


def gram_bytes(matrix: View) -> int:
    """For the shorter side: the totals, the eigensolver's copy and its vectors."""
    return 5 * 8 * min(matrix.shape) ** 2


def gram_fits(matrix: View, room: float | None = None) -> bool:
    """Whether it fits this many bytes, by default the budget."""
    return min(matrix.shape) <= 4 * _ALWAYS_GRAM_SIDE or gram_bytes(matrix) <= (room or memory_budget())


def check_gram_fits(matrix: View) -> None:
    if not gram_fits(matrix):
        what = f"Decomposing a {matrix.shape[0]:,} × {matrix.shape[1]:,} matrix this far"
        check_fits(gram_bytes(matrix), what, "Ask for fewer components (k), columns or rows")


def _tall(matrix: View) -> View:
    return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


def gram_cost(matrix: View) -> float:
    """Forming the Gram matrix of the shorter side. Infinite where it does not fit the budget."""
    tall = _tall(matrix)
    (length, side), values = tall.shape, tall.store.n_values
    if gram_bytes(tall) > memory_budget():
        return math.inf
    products = 400 * values**2 / length if values < DENSE_GRAM_DENSITY * side * length else length * side**2
    return products + (1 + gram_slabs(tall.store, tall.row_axis) / 2) * pass_cost(tall, 0)


def gram_svd_cost(matrix: View) -> float:
    """Forming it, and finding its eigenvectors."""
    return gram_cost(matrix) + 4 * min(matrix.shape) ** 3


def prefers_gram(matrix: View, n_products: float) -> bool:
    """Whether forming ``A.T @ A`` and multiplying by it costs less than this many narrow passes over A."""
    n, p = matrix.shape
    if p <= _ALWAYS_GRAM_SIDE or matrix.known.gram is not None:
        return True
    return p <= n and gram_cost(matrix) + 50 * n_products * p**2 <= n_products * pass_cost(matrix, 4)


def block_width(matrix: View, count: int | None) -> int:
    """For Lanczos. Narrow blocks need the fewest products, and wide ones the fewest reads."""
    count = count or _TYPICAL_RANK
    if matrix.store.is_streamed:
        return count + 12
    return 8 if matrix.store.is_sparse else min(max(count // 2 + 6, 8), 64)


def svd_by_gram(matrix: View, rank: float | None) -> bool:
    """Whether the SVD of this rank (a count, a proportion of variance, or None for all) takes the Gram route."""
    side = min(matrix.shape)
    if rank is None or side <= _ALWAYS_GRAM_SIDE or 6 * rank > side or _tall(matrix).known.gram is not None:
        return True
    width = (int(rank) if rank >= 1 else _TYPICAL_RANK) + 12
    return gram_svd_cost(matrix) <= _TYPICAL_PASSES * pass_cost(matrix, width)


def prefers_rough_gram(tall: View, rank: float | None) -> bool:
    """Whether a single-precision Gram matrix saves more than the passes that it makes necessary cost."""
    (length, side), store = tall.shape, tall.store
    is_plain = not (store.is_streamed or store.is_sparse or on_device(store.example))
    if rank is None or rank < 1 or not is_plain or tall.known.gram is not None:
        return False
    is_large = side >= 500 + 12 * rank and length >= 10 * side
    return is_large and store.can_sweep(tall.row_axis) and svd_by_gram(tall, rank)


def wants_exact_gram(tall: View, rank: float | None) -> bool:
    """Whether the SVD will form the exact Gram matrix, so that an earlier read might as well."""
    return gram_fits(tall) and svd_by_gram(tall, rank) and not prefers_rough_gram(tall, rank)

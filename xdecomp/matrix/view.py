"""The matrix that algorithms see: a store behind a selection, scaling and a low-rank correction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..runtime.caching import cached_property
from . import kernels, planner
from .blocks import Array, Block, as_block, cut, densify, scale_rows
from .device import beside, to_host
from .memory import in_memory
from .products import Product, Response, multiply, replay
from .store import Partial, Recipe, Store, pick, within


class Known(NamedTuple):
    """What the read that prepared a matrix found about its columns.

    Where the observations have weights, of mean 1, `weighted_squares` are the squares under those.
    """

    squares: Array | None = None
    gram: Array | None = None
    weighted_squares: Array | None = None

    def of_columns(self, columns: Array | None) -> Known:
        gram = self.gram if self.gram is None or columns is None else self.gram[np.ix_(columns, columns)]
        return Known(pick(self.squares, columns), gram, pick(self.weighted_squares, columns))


@dataclass(frozen=True, eq=False)
class Matrix:
    """``diag(row_scale) @ B @ diag(column_scale) - left @ right.T``.

    B is these `rows` and `columns` of `root`, or of its transpose. Selecting, centring, scaling, weighting and
    deflation change this view and never the storage, so views of one root can share a pass. A product may run
    over columns that are not selected, so all of the root must be finite. Treat returned arrays as read-only.
    """

    root: Store
    row_axis: int = 0
    rows: Array | None = None
    columns: Array | None = None
    row_scale: Array | None = None
    column_scale: Array | None = None
    left: Array | None = None
    right: Array | None = None
    known: Known = Known()  # noqa: RUF009
    known_of_rows: Known = Known()  # noqa: RUF009
    #: Whether `left` holds ones and covariates, on which each sample regresses the columns anew.
    is_adjusted: bool = False

    @classmethod
    def of(cls, array: Any) -> Matrix:
        """A view of a two-dimensional dense or sparse array."""
        return cls(in_memory(as_block(array)))

    @cached_property
    def store(self) -> Store:
        """B, for the engine's own use."""
        return self.root.apply(Recipe.selecting(self.row_axis, self.rows, self.columns))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.store.shape[::-1] if self.row_axis else self.store.shape

    @property
    def T(self) -> Matrix:
        sides = self.columns, self.rows, self.column_scale, self.row_scale, self.right, self.left
        return Matrix(self.root, 1 - self.row_axis, *sides, self.known_of_rows, self.known)

    def scaled(self, columns: Array) -> Matrix:
        """``A @ diag(columns)``."""
        scale = columns if self.column_scale is None else columns * self.column_scale
        right = None if self.right is None else scale_rows(self.right, columns)
        return replace(self, column_scale=scale, right=right, known=Known(), known_of_rows=Known())

    def minus(self, left: Array, right: Array) -> Matrix:
        """``A - left @ right.T``; two vectors give a rank-one correction."""
        left, right = left.reshape(len(left), -1), right.reshape(len(right), -1)
        if self.left is not None and self.right is not None:
            left, right = np.hstack([self.left, left]), np.hstack([self.right, right])
        return replace(self, left=left, right=right, known=Known(), known_of_rows=Known(), is_adjusted=False)

    def select(self, rows: Array | None = None, columns: Array | None = None) -> Matrix:
        """A view of these distinct positions, in this order. Use `take` for one that is read often."""
        return Matrix(
            self.root,
            self.row_axis,
            within(self.rows, rows),
            within(self.columns, columns),
            pick(self.row_scale, rows),
            pick(self.column_scale, columns),
            pick(self.left, rows),
            pick(self.right, columns),
            self.known.of_columns(columns) if rows is None else Known(),
            self.known_of_rows.of_columns(rows) if columns is None else Known(),
            self.is_adjusted,
        )

    def take(self, rows: Array | None = None, columns: Array | None = None) -> Matrix:
        """`select`, and really shrink: the remainder is copied or gathered once that pays and is affordable."""
        chosen = self.select(rows, columns)
        held = chosen.store.settle()
        return chosen if held is chosen.store else replace(chosen, root=held, rows=None, columns=None)

    def to_dense(self) -> Array:
        """Every entry. For small matrices and selections."""
        if not all(self.shape):
            return np.empty(self.shape)
        if self.store.natural_axis != self.row_axis:
            return self.T.to_dense().T
        return self._over_entries(_stack_entries).stacks[0]

    def _over_entries(self, step: Callable[..., Partial], width: int = 0) -> Partial:
        along, shared = (self.row_scale, self.left), (self.column_scale, self.right)
        return self.store.sweep(self.row_axis, step, along, shared, width)

    def __matmul__(self, operand: Array) -> Array:
        if self.row_axis:
            return self.T._sweep(None, replay, (operand,)).back
        return self._sweep(operand, _stack_product).stacks[0]

    def sweep(self, operand: Array | None, respond: Callable[..., Response], *per_row: Any) -> Response:
        """Merge ``respond(rows @ operand, *per_row)`` over blocks of rows: a loss and its gradient in one read.

        Without an operand, `respond` gets None for the product. It may run on another thread or machine, on
        any rows, and more than once. It must not change its arguments, or hold large arrays of its own.
        """
        return self._sweep(operand, respond, per_row, both_ways=operand is not None)

    def _sweep(self, operand: Any, respond: Any, per_row: Any = (), both_ways: bool = False) -> Response:
        scale, right, forward, correction = self.column_scale, self.right, None, None
        if operand is not None:
            forward = scale_rows(operand.reshape(len(operand), -1), scale)
            correction = None if right is None else right.T @ operand.reshape(len(operand), -1)
        respond = partial(_respond_through_view, respond, correction, np.ndim(operand) == 1)
        along = self.row_scale, self.left, *per_row
        product = Product(self.root, self.row_axis, self.rows, self.columns, forward, respond, along)
        back, (form, low_rank, *totals), stacks, curvature, squares = multiply(product, self.store, both_ways)
        # These are as long as the columns are many, and are the pass's own, so they are changed in place.
        del product, forward
        if scale is not None and back is not None:
            back *= scale[:, None]
        if scale is not None and squares is not None:
            squares = scale_rows(squares, scale**2)
        if scale is not None and curvature is not None:
            curvature *= scale
            curvature *= scale[:, None]
        if right is not None and back is not None:
            back, curvature, squares = _corrected(right, low_rank, back, curvature, squares)
        back = None if form is None else back.reshape(len(back), *form.shape[1:])
        return Response(back, tuple(totals), stacks, curvature, squares)

    def normal(self, operand: Array) -> Array:
        """``A.T @ (A @ operand)``."""
        return self.sweep(operand, Response).back

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """``A.T @ weights`` and ``(A * A).T @ weights`` in one read, for weights of shape (rows, m)."""
        response = self.sweep(None, replay, weights, weights)
        return response.back, response.squares

    def gram(self) -> Array:
        """``A.T @ A``."""
        if self.known.gram is not None:
            return self.known.gram
        return self.sweep(None, replay, None, None, np.ones((self.shape[0], 1))).curvature[0]

    def gram_columns(self, columns: Array) -> Array:
        """``A.T @ A[:, columns]``."""
        if self.known.gram is not None:
            return self.known.gram[:, columns]
        if not planner.fuses(self.store, self.row_axis):
            return self.T @ self.select(columns=columns).to_dense()
        units = np.zeros((self.shape[1], len(columns)))
        units[columns, np.arange(len(columns))] = 1
        return self.normal(units)

    def column_squares(self) -> Array:
        """Each column's sum of squares."""
        if self.known.squares is not None:
            return self.known.squares
        return self.sweep(None, replay, None, np.ones((self.shape[0], 1))).squares[:, 0]

    def squared_norm(self, entrywise: bool = False) -> float:
        """The sum of squares. `entrywise` forms each entry, for a residual that the shortcuts would cancel."""
        if not entrywise:
            return float((self if self.known_of_rows.squares is None else self.T).column_squares().sum())
        side = self if self.store.natural_axis == self.row_axis else self.T
        return float(side._over_entries(_squared_entries).totals[0])


def single_precision_gram(matrix: Matrix) -> Array:
    """``A.T @ A`` with its products in single precision, for dense data on the host."""
    # Only data in extreme units is scaled, to stay within single precision's range.
    total = matrix.squared_norm()
    unit = 1.0 if 1e-10 < total < 1e30 or not total else total
    scaled = matrix if unit == 1 else matrix.scaled(np.full(matrix.shape[1], unit**-0.5))
    return scaled._over_entries(_single_gram, matrix.shape[1]).totals[0] * unit


def _low_rank(left: Array, right: Array) -> Array:
    """``left @ right``, or an array that broadcasts to it."""
    if len(right) != 1:
        return left @ right
    # With an inner dimension of one, `@` leaves BLAS for a slow loop. Centring needs no product at all.
    return right if left[0, 0] == 1 and (left == 1).all() else left * right


def _subtract_low_rank(values: Array, left: Array, right: Array) -> None:
    """In place, and in strips, so that no second array of this size is held."""
    step = planner.TILE_CELLS // 8 // max(values.shape[1], 1) + 1
    for start in range(0, len(values), step):
        values[start : start + step] -= _low_rank(left[start : start + step], right)


def _stack_product(product: Array) -> Response:
    return Response(stacks=(product,))


def _respond_through_view(
    respond: Any, correction: Any, is_vector: bool, product: Any, scale: Any, left: Any, *per_row: Any
) -> Response:
    """From the stored rows' product to the view's, and from the view's response to the stored rows'.

    The low-rank part of weighted squares needs ``A.T @ (w * left)``, which goes back beside `back`.
    """
    if product is not None:
        product = scale_rows(product, scale)
        if left is not None:
            _subtract_low_rank(product, left, correction)
        product = product[:, 0] if is_vector else product
    back, totals, stacks, curvature, squares = respond(product, *per_row)
    form = None if back is None else np.empty((0, *back.shape[1:]))
    back = None if back is None else back.reshape(len(back), -1)
    if left is not None and (sets := [weights for weights in (curvature, squares) if weights is not None]):
        crossed = (np.hstack(sets)[:, :, None] * left[:, None]).reshape(len(left), -1)
        back = crossed if back is None else np.hstack([back, crossed])
    low_rank = None if left is None or back is None else left.T @ back
    if scale is not None:
        back = None if back is None else scale_rows(back, scale)
        curvature, squares = (None if w is None else scale_rows(w, scale**2) for w in (curvature, squares))
    return Response(back, (form, low_rank, *totals), stacks, curvature, squares)


def _corrected(right: Array, inner: Array, back: Array, curvature: Any, squares: Any) -> tuple[Any, Any, Any]:
    """For A = S − L Rᵀ, from the products with S. With H = SᵀWL − R·LᵀWL / 2, AᵀWA = SᵀWS − H Rᵀ − R Hᵀ."""
    grams, sets = 0 if curvature is None else len(curvature), 0 if squares is None else squares.shape[1]
    own = back.shape[1] - (grams + sets) * right.shape[1]
    if grams + sets:
        halves = (back[:, own:] - right @ inner[:, own:] / 2).reshape(len(back), grams + sets, -1)
        for number in range(grams):
            curvature[number] -= (
                np.hstack([halves[:, number], right]) @ np.hstack([right, halves[:, number]]).T
            )
        if sets:
            squares = np.maximum(squares - 2 * np.einsum("jma,ja->jm", halves[:, grams:], right), 0)
    _subtract_low_rank(back[:, :own], right, inner[:, :own])
    return back[:, :own], curvature, squares


def _entries(tile: Block, row_scale: Any, left: Any, column_scale: Any, right: Any) -> Block:
    """In the tile's own namespace."""
    entries = densify(tile) if sp.issparse(tile) else tile
    if row_scale is not None:
        entries = entries * beside(row_scale[:, None], tile)
    if column_scale is not None:
        entries = entries * beside(column_scale, tile)
    if left is None:
        return entries
    if isinstance(entries, np.ndarray):
        # Scaling has made a copy, which is ours to change.
        return np.subtract(entries, _low_rank(left, right.T), out=None if entries is tile else entries)
    return entries - beside(left, tile) @ beside(right.T, tile)


def _stack_entries(tile: Block, *view: Any) -> Partial:
    return Partial(stacks=(to_host(_entries(tile, *view)),))


def _entries_in_strips(tile: Block, row_scale: Any, left: Any, *by_column: Any) -> Any:
    for rows in kernels.strips(tile, breadth=4 * tile.shape[1]):
        yield rows, _entries(cut(tile, rows), pick(row_scale, rows), pick(left, rows), *by_column)


def _squared_entries(tile: Block, *view: Any) -> Partial:
    ones = np.ones((tile.shape[1], 1))
    return Partial(
        (sum(kernels.squares_times(strip, ones).sum() for _, strip in _entries_in_strips(tile, *view)),)
    )


def _single_gram(tile: Block, *view: Any) -> Partial:
    single = np.empty_like(tile, dtype=np.float32)
    for rows, strip in _entries_in_strips(tile, *view):
        single[rows] = strip
    return Partial(((single.T @ single).astype(np.float64),))

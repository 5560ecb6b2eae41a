"""The matrix that algorithms see: a store behind scaling and a low-rank correction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..runtime import memory_budget
from . import blocks, steps
from .blocks import SMALL_CELLS, Array, scale_rows
from .memory import Dense, in_memory
from .steps import Response
from .store import Recipe, Store, pick


@dataclass(frozen=True, eq=False)
class Matrix:
    """``diag(row_scale) @ B @ diag(column_scale) - left @ right.T``, where B is a store or its transpose.

    Centring, scaling, weighting and deflation change this view and never the storage. Every product
    costs one read. Returned arrays may be shared, so treat them as read-only.
    """

    store: Store
    flipped: bool = False
    row_scale: Array | None = None
    column_scale: Array | None = None
    left: Array | None = None
    right: Array | None = None
    # Gram matrices and squared norms already computed, by name and store axis; shared with the transpose.
    known: dict[tuple[str, int], Array] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, array: Any) -> Matrix:
        """A view of a two-dimensional dense or sparse array."""
        return cls(in_memory(blocks.as_block(array)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.store.shape[::-1] if self.flipped else self.store.shape

    @property
    def T(self) -> Matrix:
        return Matrix(
            self.store, not self.flipped, self.column_scale, self.row_scale, self.right, self.left, self.known
        )

    @property
    def n_values(self) -> int:
        """The stored values: the cost of one product with a vector."""
        return self.store.n_values

    @property
    def nbytes(self) -> int:
        return self.store.nbytes

    @property
    def in_memory(self) -> bool:
        """False where every pass reads a lazy source, or is a round trip to a cluster."""
        return self.store.in_memory

    @property
    def is_streamed(self) -> bool:
        """Whether every pass reads a lazy source anew. A cluster's own blocks cost only a round trip."""
        return self.store.is_streamed

    @property
    def fuses(self) -> bool:
        """Whether `sweep` costs one read. Otherwise it costs two."""
        return self.store.can_sweep(self._row_axis)

    @property
    def _row_axis(self) -> int:
        return int(self.flipped)

    def scaled(self, columns: Array) -> Matrix:
        """``A @ diag(columns)``."""
        scale = columns if self.column_scale is None else columns * self.column_scale
        return replace(
            self,
            column_scale=scale,
            right=None if self.right is None else scale_rows(self.right, columns),
            known={},
        )

    def minus(self, left: Array, right: Array) -> Matrix:
        """``A - left @ right.T``; two vectors give a rank-one correction."""
        left, right = left.reshape(len(left), -1), right.reshape(len(right), -1)
        if self.left is not None and self.right is not None:
            left, right = np.hstack([self.left, left]), np.hstack([self.right, right])
        return replace(self, left=left, right=right, known={})

    def knowing(self, squares: Array, gram: Array | None = None) -> Matrix:
        """The same matrix, told its `column_squares` and perhaps its `gram`."""
        known = {("squares", self._row_axis): squares}
        if gram is not None:
            known["gram", self._row_axis] = gram
        return replace(self, known=self.known | known)

    def select(self, rows: Array | None = None, columns: Array | None = None) -> Matrix:
        """A view of these distinct positions, in this order. Use `take` for one that is read often."""
        known = {}
        for (name, axis), value in self.known.items():
            summed, kept = (rows, columns) if axis == self._row_axis else (columns, rows)
            if summed is None:
                whole = kept is None or name == "squares"
                known[name, axis] = pick(value, kept) if whole else value[kept][:, kept]
        return Matrix(
            self.store.apply(Recipe(columns, rows) if self.flipped else Recipe(rows, columns)),
            self.flipped,
            pick(self.row_scale, rows),
            pick(self.column_scale, columns),
            pick(self.left, rows),
            pick(self.right, columns),
            known,
        )

    def take(self, rows: Array | None = None, columns: Array | None = None) -> Matrix:
        """`select`, and really shrink: the remainder is copied or gathered once that is affordable."""
        chosen = self.select(rows, columns)
        chosen = replace(chosen, store=chosen.store.settle())
        adjusted = not (chosen.row_scale is None and chosen.column_scale is None and chosen.left is None)
        if adjusted and isinstance(chosen.store, Dense) and chosen.n_values <= SMALL_CELLS:
            values = chosen.to_dense()
            return Matrix(Dense(values.T if self.flipped else values), self.flipped, known=chosen.known)
        return chosen

    def to_dense(self) -> Array:
        """Every entry. For small matrices and selections."""
        if self.store.natural_axis != self._row_axis:
            return self.T.to_dense().T
        along, shared = (self.row_scale, self.left), (self.column_scale, self.right)
        return self.store.sweep(self._row_axis, steps.dense, along, shared).stacks[0]

    def __matmul__(self, operand: Array) -> Array:
        if self.store.natural_axis == self._row_axis:
            return self._fused(operand, steps.stack_product).stacks[0]
        return self.T._fused(None, steps.send_back, operand).back

    def sweep(
        self, operand: Array | None, respond: Callable[..., Response], *per_row: Array | None
    ) -> Response:
        """Merge ``respond(rows @ operand, *per_row)`` over blocks of rows: a loss and its gradient in one read.

        `respond` may run on another thread or machine, on any split of the rows. It must not change
        its arguments, or hold large arrays of its own.
        """
        if self.fuses:
            response = self._fused(operand, respond, *per_row)
        else:
            response = respond(None if operand is None else self @ operand, *per_row)
            if response.back is not None:
                response = response._replace(back=self.T @ response.back)
        if response.curvature is not None:
            grams = [self.T.scaled(np.sqrt(w)).T.gram() for w in response.curvature.T]
            response = response._replace(curvature=np.array(grams))
        if response.squares is not None:
            response = response._replace(squares=self.moments(response.squares)[1])
        return response

    def normal(self, operand: Array) -> Array:
        """``A.T @ (A @ operand)``."""
        return self.sweep(operand, Response).back

    def _fused(self, operand: Array | None, respond: Callable[..., Response], *per_row: Any) -> Response:
        sized = per_row[0] if operand is None else operand
        forward = correction = None
        if operand is not None:
            forward = scale_rows(operand, self.column_scale)
            correction = None if self.right is None else self.right.T @ operand
        totals, stacks = self.store.sweep(
            self._row_axis,
            steps.fused,
            (self.row_scale, self.left, *per_row),
            (forward, correction, respond),
            width=sized.shape[1] if sized.ndim == 2 else 1,
        )
        back, low_rank, *others = totals
        back = None if np.ndim(back) == 0 else self._adjusted_product(back, low_rank)
        return Response(back, tuple(others), stacks[:-2], *(w if w.size else None for w in stacks[-2:]))

    def _adjusted_product(self, back: Array, low_rank: Array) -> Array:
        """``A.T @ W``, from the stored values' product with W and from ``left.T @ W``."""
        back = scale_rows(back, self.column_scale)
        return back if self.right is None else back - steps.low_rank(self.right, low_rank)

    @property
    def has_gram(self) -> bool:
        return ("gram", self._row_axis) in self.known

    def gram(self) -> Array:
        """``A.T @ A``, computed once."""
        if not self.has_gram:
            self.known["gram", self._row_axis] = self._gram()[0]
        return self.known["gram", self._row_axis]

    def gram_columns(self, columns: Array) -> Array | None:
        """``A.T @ A[:, columns]``, if it is known or costs one cheap read; otherwise None."""
        if self.has_gram:
            return self.gram()[:, columns]
        if self.store.natural_axis != self._row_axis:
            return None
        along, shared = (
            (self.row_scale, self.left),
            (columns, pick(self.column_scale, columns), pick(self.right, columns)),
        )
        back, low_rank = self.store.sweep(
            self._row_axis, steps.gram_columns, along, shared, len(columns)
        ).totals
        return self._adjusted_product(back, low_rank)

    def gram_and_product(self, operand: Array) -> tuple[Array, Array]:
        """`gram` and ``A.T @ operand``, which share a read."""
        product = None
        if not self.has_gram:
            self.known["gram", self._row_axis], product = self._gram(operand)
        return self.gram(), self.T @ operand if product is None else product

    def _gram(self, operand: Array | None = None) -> tuple[Array, Array | None]:
        if self.gram_slabs:
            return self._gram_by_slabs(), None
        along = self.row_scale, self.left, operand
        gram, cross, product = self.store.sweep(self._row_axis, steps.gram, along, width=self.shape[1]).totals
        product = None if operand is None else scale_rows(product, self.column_scale)
        if self.column_scale is not None:
            gram *= self.column_scale
            gram *= self.column_scale[:, None]
        if self.left is not None and self.right is not None:
            cross = scale_rows(cross, self.column_scale) - self.right @ (self.left.T @ self.left) / 2
            gram -= np.hstack([cross, self.right]) @ np.hstack([self.right, cross]).T
            product = None if operand is None else product - self.right @ (self.left.T @ operand)
        return gram, product

    @property
    def gram_slabs(self) -> int:
        """0 if `gram` costs one read. Else no band spans a row, and it holds this many slabs of columns in turn."""
        if self.fuses or self.in_memory:
            return 0
        return min(-(-6 * 8 * self.shape[0] * self.shape[1] // memory_budget()), self.shape[1])

    def _gram_by_slabs(self) -> Array:
        columns = np.arange(self.shape[1])
        gram = np.zeros((len(columns), len(columns)))
        for slab in np.array_split(columns, self.gram_slabs):
            values, later = self.select(columns=slab).to_dense(), columns[slab[-1] + 1 :]
            gram[np.ix_(slab, slab)] = values.T @ values
            if later.size:
                gram[np.ix_(later, slab)] = self.select(columns=later).T @ values
            del values
        return np.tril(gram) + np.tril(gram, -1).T

    def rough_gram(self) -> Array:
        """``A.T @ A`` with its products in single precision, for dense data."""
        # Columns of unit length stay within single precision's range, whatever their units.
        norms = np.sqrt(self.column_squares())
        inverse = 1 / np.where(norms > 0, norms, 1)
        unit = self.scaled(inverse)
        along, shared = (unit.row_scale, unit.left), (unit.column_scale, unit.right)
        (gram,) = self.store.sweep(
            self._row_axis, steps.rough_gram, along, shared, width=self.shape[1]
        ).totals
        return gram * np.outer(norms, norms)

    def column_squares(self) -> Array:
        """Each column's sum of squares, computed once."""
        key = "squares", self._row_axis
        if key not in self.known:
            ones = np.ones((self.shape[0], 1))
            self.known[key] = self.gram().diagonal() if self.has_gram else self.moments(ones)[1][:, 0]
        return self.known[key]

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """``A.T @ weights`` and ``(A * A).T @ weights`` in one read, for weights of shape (rows, m)."""
        rows, sets = weights.shape
        left = np.ones((rows, 1)) if self.left is None else np.hstack([np.ones((rows, 1)), self.left])
        operand = scale_rows((left[:, :, None] * weights[:, None, :]).reshape(rows, -1), self.row_scale)
        operands = operand, scale_rows(operand[:, :sets], self.row_scale)
        if self.store.natural_axis == self._row_axis:
            products, squares = self.store.sweep(self._row_axis, steps.moments_by_rows, operands).totals
        else:
            products, squares = self.store.sweep(
                1 - self._row_axis, steps.moments_by_columns, (), operands
            ).stacks
        products = scale_rows(products, self.column_scale).reshape(len(products), -1, sets)
        sums, squares = products[:, 0], scale_rows(scale_rows(squares, self.column_scale), self.column_scale)
        if self.left is None or self.right is None:
            return sums, squares
        inner = np.einsum("ia,ib,im->abm", self.left, self.left, weights, optimize=True)
        cross = 2 * products[:, 1:] - np.tensordot(self.right, inner, 1)
        squares = squares - np.einsum("ja,jam->jm", self.right, cross)
        return sums - self.right @ (self.left.T @ weights), np.maximum(squares, 0)

    def squared_norm(self, entrywise: bool = False) -> float:
        """The sum of squares. `entrywise` forms each entry, for a residual that the shortcuts would cancel."""
        if not entrywise:
            side = self.T if ("squares", 1 - self._row_axis) in self.known else self
            return float(side.column_squares().sum())
        if self.store.natural_axis != self._row_axis:
            return self.T.squared_norm(entrywise)
        along, shared = (self.row_scale, self.left), (self.column_scale, self.right)
        return float(self.store.sweep(self._row_axis, steps.norm, along, shared).totals[0])

"""The working matrix: a constant column, at coordinate 0, and then the features still in play.

Coefficients have their coordinates on the last axis, and values per row have the rows there. A model
without an intercept has a constant of 0.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from ...matrix import Array, Matrix, Response
from ...matrix.kernels import rows_times
from .losses import Loss

# A design this small is one plain array, on which a product costs microseconds and not a sweep.
_HELD_CELLS = 2**19
# A sparse one is held only once its zeros cost less than the sweep's overhead.
_HELD_ZEROS = 2**17


def _is_small(matrix: Matrix) -> bool:
    return matrix.in_memory and math.prod(matrix.shape) <= min(_HELD_CELLS, _HELD_ZEROS + 4 * matrix.n_values)


def design_of(matrix: Matrix, constant: float, is_source: bool = True) -> Design:
    """Any but the caller's own matrix is a selection, which is copied or gathered if that is affordable."""
    if not is_source and not _is_small(matrix):
        matrix = matrix.take()
    if not _is_small(matrix):
        return Swept(matrix, constant, is_source)
    rows, columns = matrix.shape
    lines = np.empty((1 + columns, rows))
    lines[0], lines[1:] = constant, matrix.to_dense().T
    return Held(lines)


class Design(ABC):
    #: The number of coordinates, and of rows.
    width: int
    height: int
    constant: float
    #: Dropped features are only masked until the share that is left falls to this.
    shrinks_at: float
    is_streamed = False

    @abstractmethod
    def predict(self, coef: Array) -> Array: ...

    @abstractmethod
    def correlate(self, values: Array) -> Array:
        """Each coordinate's inner product with values per row."""

    @abstractmethod
    def gram(self, weights: Array) -> Array: ...

    @abstractmethod
    def squares(self, weights: Array) -> Array:
        """The diagonal of `gram`."""

    @abstractmethod
    def lines(self) -> Array:
        """Every entry, with one line for each coordinate."""

    @abstractmethod
    def take(self, coordinates: Array) -> Design:
        """These coordinates, which start with 0 and rise."""

    @abstractmethod
    def on_rows(self, rows: Array) -> Design: ...

    def evaluate(self, loss: Loss, coef: Array, with_value: bool) -> tuple[float, Array]:
        """The loss, or 0 where it is not wanted, and its gradient."""
        eta = self.predict(coef)
        return loss.value(eta) if with_value else 0.0, self.correlate(loss.slope(eta))

    def normal(self, weights: Array, direction: Array) -> Array:
        """``gram(weights) @ direction``."""
        return self.correlate(weights * self.predict(direction))


class Held(Design):
    shrinks_at = 0.75

    def __init__(self, lines: Array) -> None:
        self._lines, self._columns = lines, lines.T
        (self.width, self.height), self.constant = lines.shape, lines[0, 0]

    def predict(self, coef: Array) -> Array:
        return rows_times(coef, self._lines)

    def correlate(self, values: Array) -> Array:
        return rows_times(values, self._columns)

    def gram(self, weights: Array) -> Array:
        scaled = self._lines * np.sqrt(weights)
        return scaled @ scaled.T

    def squares(self, weights: Array) -> Array:
        return (self._lines * self._lines) @ weights

    def lines(self) -> Array:
        return self._lines

    def take(self, coordinates: Array) -> Design:
        return Held(self._lines.take(coordinates, axis=0))

    def on_rows(self, rows: Array) -> Design:
        return Held(self._lines.take(rows, axis=1))


class Swept(Design):
    """A `Matrix` of any size and storage. A gradient is one read of it."""

    def __init__(self, matrix: Matrix, constant: float, is_source: bool) -> None:
        self.matrix, self.constant, self.is_streamed = matrix, constant, matrix.is_streamed
        self.height, self.width = matrix.shape[0], 1 + matrix.shape[1]
        # A copy costs several reads, and the first one adds to the caller's data. A lazy source is
        # narrowed at once, so that it is gathered the moment it fits.
        self.shrinks_at = 1.0 if matrix.is_streamed else 0.22 if is_source else 0.5

    def _joined(self, total: Array | float, products: Array) -> Array:
        joined = np.empty((*products.shape[1:], self.width))
        joined[..., 0], joined[..., 1:] = self.constant * total, products.T
        return joined

    def predict(self, coef: Array) -> Array:
        return np.add((self.matrix @ coef[..., 1:].T).T, self.constant * coef[..., :1], order="C")

    def correlate(self, values: Array) -> Array:
        return self._joined(values.sum(axis=-1), self.matrix.T @ values.T)

    def evaluate(self, loss: Loss, coef: Array, with_value: bool) -> tuple[float, Array]:
        if not coef[..., 1:].any():
            eta = self.constant * coef[..., :1] + np.zeros(self.height)
            return loss.value(eta), self.correlate(loss.slope(eta))
        if not loss.by_row:
            return super().evaluate(loss, coef, with_value)
        respond = partial(_loss_of_rows, loss.maker, self.constant * coef[..., :1], with_value)
        offset = None if loss.offset is None else loss.offset.T
        products, (value, total), *_ = self.matrix.sweep(
            coef[..., 1:].T, respond, loss.y.T, loss.weights, offset
        )
        return value, self._joined(total, products)

    def normal(self, weights: Array, direction: Array) -> Array:
        respond = partial(_weigh_rows, self.constant * direction[0])
        products, (total,), *_ = self.matrix.sweep(direction[1:], respond, weights)
        return self._joined(total, products)

    def gram(self, weights: Array) -> Array:
        gram = np.empty((self.width, self.width))
        gram[0] = gram[:, 0] = self.constant * self.correlate(weights)
        gram[1:, 1:] = self.matrix.T.scaled(np.sqrt(weights)).T.gram()
        return gram

    def squares(self, weights: Array) -> Array:
        return self._joined(weights.sum(), self.matrix.moments(weights[:, None])[1][:, 0])

    def lines(self) -> Array:
        return np.vstack([np.full(self.height, self.constant), self.matrix.to_dense().T])

    def take(self, coordinates: Array) -> Design:
        if len(coordinates) == 1:
            return Held(np.full((1, self.height), self.constant))
        return design_of(self.matrix.select(columns=coordinates[1:] - 1), self.constant, is_source=False)

    def on_rows(self, rows: Array) -> Design:
        return design_of(self.matrix.select(rows=rows), self.constant, is_source=False)


def _loss_of_rows(
    make: Callable[..., Loss],
    intercept: Array,
    with_value: bool,
    product: Array,
    y: Array,
    weights: Array,
    offset: Array | None,
) -> Response:
    loss = make(y.T, weights, None if offset is None else offset.T)
    eta = np.add(product.T, intercept, order="C")
    # This may run on another thread or machine, out of reach of the fit's own error state.
    with np.errstate(over="ignore", invalid="ignore"):
        slope = loss.slope(eta)
        return Response(slope.T, (loss.value(eta) if with_value else 0.0, slope.sum(axis=-1)))


def _weigh_rows(intercept: float, product: Array, weights: Array) -> Response:
    weighted = (product + intercept) * weights
    return Response(weighted, (weighted.sum(),))

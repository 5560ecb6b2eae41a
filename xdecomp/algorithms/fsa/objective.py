"""A loss as a function of the coefficients: on the data, or for least squares on its Gram matrix."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...matrix import Array
from ...matrix.kernels import rows_times
from .design import Design, Held
from .losses import Gaussian, Loss


class LocalModel(NamedTuple):
    """The second-order expansion at a fit on a support, over all the coordinates.

    `cross` holds the support's rows of the Hessian, and `diagonal` its diagonal. Several responses
    share one Hessian: `coef` and `gradient` are rotated and scaled across the responses to make that so.
    """

    coef: Array
    gradient: Array
    cross: Array
    diagonal: Array


class Objective:
    def __init__(self, design: Design, loss: Loss) -> None:
        self.design, self.loss, self.width, self.shrinks_at = design, loss, design.width, design.shrinks_at

    def evaluate(self, coef: Array, with_value: bool) -> tuple[float, Array]:
        """The loss, or 0 where it is not wanted, and its gradient."""
        return self.design.evaluate(self.loss, coef, with_value)

    def step_product(self, direction: Array) -> Array:
        """The product with the matrix whose largest eigenvalue limits a gradient step."""
        return self.design.normal(self.loss.step_curvature, direction)

    def take(self, coordinates: Array) -> Objective:
        return self if len(coordinates) == self.width else Objective(self.design.take(coordinates), self.loss)

    def on_rows(self, rows: Array) -> Objective:
        return Objective(self.design.on_rows(rows), self.loss.on_rows(rows))

    def with_loss(self, loss: Loss) -> Objective:
        return self if loss is self.loss else Objective(self.design, loss)

    def condensed(self) -> Objective:
        """The same function, at a cost that does not grow with the rows if the loss allows it."""
        loss = self.loss
        if not isinstance(loss, Gaussian):
            return self
        moments = self.design.correlate(loss.target * loss.weights)
        return Quadratic(self, np.arange(self.width), self.column_gram(), moments, _target_square(loss))

    def expansion(self, coef: Array, gradient: Array) -> Objective:
        """The quadratic with this gradient, and the loss's curvature, at `coef`. Only its gradient has meaning."""
        hessian = self.design.gram(self.loss.curvature(self.design.predict(coef)))
        return Quadratic(self, np.arange(self.width), hessian, coef @ hessian - gradient, 0.0)

    def column_gram(self) -> Array:
        return self.design.gram(self.loss.weights)

    def gradient_at(self, support: Array, fitted: Objective, coef: Array) -> Array:
        """`fitted` is this objective on `support`, and `coef` its coefficients there."""
        return self.design.correlate(self.loss.slope(fitted.design.predict(coef)))

    def local_model(self, support: Array, fitted: Objective, coef: Array) -> LocalModel:
        design, loss, eta = self.design, self.loss, fitted.design.predict(coef)
        slope, (curvature, across) = loss.slope(eta), loss.shared_curvature(eta)
        if across is not None:
            # The first direction, a shift of every class, has no curvature.
            values, vectors = np.linalg.eigh(across)
            roots = np.sqrt(np.maximum(values[1:, None], 1e-9))
            coef, slope = roots * (vectors.T[1:] @ coef), vectors.T[1:] @ slope / roots
        if not isinstance(design, Held) and self.width < 4 * len(support):
            hessian = design.gram(curvature)
            return LocalModel(coef, design.correlate(slope), hessian[support], hessian.diagonal())
        products = design.correlate(np.vstack([fitted.design.lines() * curvature, slope]))
        gradient = products[len(support) :].reshape(*coef.shape[:-1], -1)
        # The features have unit mean square under the least-squares weights.
        diagonal = np.ones(self.width) if isinstance(loss, Gaussian) else design.squares(curvature)
        return LocalModel(coef, gradient, products[: len(support)], diagonal)


class Quadratic(Objective):
    """Least squares from inner products: of the columns, of the columns and targets, and of the targets."""

    shrinks_at = 0.6

    def __init__(
        self, source: Objective, coordinates: Array, gram: Array, moments: Array, square: float
    ) -> None:
        self._source, self._coordinates, self.loss = source, coordinates, source.loss
        self.gram, self.moments, self.square, self.width = gram, moments, square, len(coordinates)

    @cached_property
    def design(self) -> Design:  # type: ignore[override]
        return self._source.take(self._coordinates).design

    def evaluate(self, coef: Array, with_value: bool) -> tuple[float, Array]:
        gradient = self.step_product(coef)
        gradient -= self.moments
        return (self.square + np.vdot(coef, gradient - self.moments)) / 2 if with_value else 0.0, gradient

    def step_product(self, direction: Array) -> Array:
        return rows_times(direction, self.gram)

    def take(self, coordinates: Array) -> Objective:
        return self if len(coordinates) == self.width else self._part(coordinates)

    def _part(self, coordinates: Array) -> Quadratic:
        gram, moments = self._entries(coordinates, square=True), self.moments.take(coordinates, -1)
        return Quadratic(self._source, self._coordinates[coordinates], gram, moments, self.square)

    def _entries(self, rows: Array, square: bool = False) -> Array:
        """These rows of the Gram matrix, which start with 0; with `square`, only the same columns."""
        lines = self.gram.take(rows, 0)
        return lines.take(rows, 1) if square else lines

    def condensed(self) -> Objective:
        return self

    def column_gram(self) -> Array:
        return self.gram

    def gradient_at(self, support: Array, fitted: Objective, coef: Array) -> Array:
        return coef.dot(self._entries(support)) - self.moments

    def local_model(self, support: Array, fitted: Objective, coef: Array) -> LocalModel:
        cross = self._entries(support)
        return LocalModel(coef, coef.dot(cross) - self.moments, cross, np.ones(self.width))


class Downdated(Quadratic):
    """The features' inner products are ``gram * outer(scale, scale) - removed.T @ removed``.

    Folds share `gram`, and form only the parts that survive. The constant is orthogonal to the features.
    """

    shrinks_at = 0.3

    def __init__(self, source: Objective, gram: Array, scale: Array, removed: Array, moments: Array) -> None:
        super().__init__(source, np.arange(source.width), gram, moments, _target_square(source.loss))
        self._scale, self._removed, self._constant = scale, removed, source.design.constant

    def step_product(self, direction: Array) -> Array:
        product, slopes = direction * self._constant, direction[..., 1:]
        product[..., 1:] = rows_times(slopes * self._scale, self.gram) * self._scale
        product[..., 1:] -= rows_times(rows_times(slopes, self._removed.T), self._removed)
        return product

    def _entries(self, rows: Array, square: bool = False) -> Array:
        down = rows[1:] - 1
        inner, scale, left = self.gram.take(down, 0), self._scale[down], self._removed.take(down, 1)
        if square:
            inner = inner.take(down, 1)
        inner *= scale if square else self._scale
        inner *= scale[:, None]
        inner -= left.T @ (left if square else self._removed)
        entries = np.zeros(np.add(inner.shape, 1))
        entries[0, 0], entries[1:, 1:] = self._constant, inner
        return entries

    def condensed(self) -> Objective:
        return self._part(self._coordinates)


def _target_square(loss: Loss) -> float:
    return 2 * loss.value(np.zeros(1))

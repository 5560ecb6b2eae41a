"""A loss as a function of the coefficients: on the data, or for least squares on its Gram matrix."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...matrix import Array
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
        weighted = loss.target * loss.weights
        moments = self.design.correlate(weighted)
        return Quadratic(
            self,
            np.arange(self.width),
            self.column_gram(),
            moments,
            np.vdot(weighted, loss.target),
        )

    def expansion(self, coef: Array, gradient: Array) -> Objective:
        """The quadratic with this gradient, and the loss's curvature, at `coef`. Only its gradient has meaning."""
        hessian = self.design.gram(self.loss.curvature(self.design.predict(coef)))
        return Quadratic(self, np.arange(self.width), hessian, coef @ hessian - gradient, 0.0)

    def column_gram(self) -> Array:
        return self.design.gram(self.loss.weights)

    def local_model(self, support: Array, fitted: Objective, coef: Array) -> LocalModel:
        """`fitted` is this objective on `support`, and `coef` its coefficients there."""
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
        self._source, self._coordinates, self.loss, self.width = source, coordinates, source.loss, len(gram)
        self.gram, self.moments, self.square = gram, moments, square

    @cached_property
    def design(self) -> Design:  # type: ignore[override]
        return self._source.take(self._coordinates).design

    def evaluate(self, coef: Array, with_value: bool) -> tuple[float, Array]:
        gradient = coef.dot(self.gram)
        gradient -= self.moments
        return (self.square + np.vdot(coef, gradient - self.moments)) / 2 if with_value else 0.0, gradient

    def step_product(self, direction: Array) -> Array:
        return self.gram.dot(direction)

    def take(self, coordinates: Array) -> Objective:
        if len(coordinates) == self.width:
            return self
        gram, moments = (
            self.gram.take(coordinates, 0).take(coordinates, 1),
            self.moments.take(coordinates, -1),
        )
        return Quadratic(self._source, self._coordinates[coordinates], gram, moments, self.square)

    def condensed(self) -> Objective:
        return self

    def column_gram(self) -> Array:
        return self.gram

    def local_model(self, support: Array, fitted: Objective, coef: Array) -> LocalModel:
        cross = self.gram.take(support, 0)
        return LocalModel(coef, coef.dot(cross) - self.moments, cross, self.gram.diagonal())

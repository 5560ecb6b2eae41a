"""A loss as a function of the coefficients: on the data, or as a quadratic that needs no more reads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...matrix import Array
from ...runtime.caching import cached_property
from .cox import Cox
from .design import Design, GramWeights, SmallDesign, small_width
from .losses import Gaussian, Loss


class Point(NamedTuple):
    """The loss and its gradient at `coef`. `grams` is there if asked for; a quadratic has no predictor `eta`."""

    coef: Array
    value: float
    gradient: Array
    grams: Any
    eta: Any


def padded(coef: Array, columns: Array | list[int], width: int) -> Array:
    """Coefficients on these columns, with 0 on the others."""
    full = np.zeros((*coef.shape[:-1], width))
    full[..., columns] = coef
    return full


def shared_curvature(loss: Loss, eta: Array) -> Array:
    return loss.curvature(eta)[None]


@dataclass(frozen=True, eq=False)
class Objective:
    design: Design
    loss: Loss

    @property
    def width(self) -> int:
        return self.design.width

    @property
    def shrinks_at(self) -> float:
        return self.design.shrinks_at

    @property
    def exact(self) -> Objective:
        return self

    def predict(self, coef: Array) -> Array:
        return self.design.predict(coef)

    def value_of_constant(self, intercept: Array) -> float:
        return self.loss.value(self.loss.constant(intercept))

    def value_at(self, coef: Array) -> Point:
        """Without the gradient, which costs a Cox model a second read."""
        eta = self.predict(coef)
        return Point(coef, self.loss.value(eta), np.empty(0), None, eta)

    def at(self, coef: Array, gram_weights: GramWeights | None = None) -> Point:
        design, loss = self.design, self.loss
        if gram_weights is None or not isinstance(loss, Cox):
            return Point(coef, *design.sums(loss, coef, gram_weights))
        eta = design.predict(coef)
        if isinstance(design, SmallDesign):
            gradient, grams = design.products(loss.slope(eta))[0], loss.hessian(eta, design.values)[None]
        else:
            back, grams = design.products(
                np.vstack([loss.slope(eta), loss.coupling(eta)]), loss.curvature(eta)[None]
            )
            gradient, grams = back[0], grams - back[1:].T @ back[1:]
        return Point(coef, loss.value(eta), gradient, grams, eta)

    def after(self, previous: Array | None, coef: Array) -> Point:
        """`at`, after a step from this predictor. On a large design, Cox's baseline lags a step, which saves a read."""
        loss = self.loss
        if previous is None or not isinstance(loss, Cox) or isinstance(self.design, SmallDesign):
            return self.at(coef)
        point = Objective(self.design, loss.with_baseline_of(previous)).at(coef)
        return point._replace(value=loss.value(point.eta))

    def step_product(self, direction: Array) -> Array:
        """The product with the matrix whose largest eigenvalue limits a gradient step."""
        return self.design.normal(self.loss.step_curvature, direction)

    def hessian_product(self, eta: Array, directions: Array) -> Array:
        return self.design.products(self.loss.hessian_product(eta)(self.design.predict(directions)))[0]

    def take(self, columns: Array) -> Objective:
        return self if len(columns) == self.width else Objective(self.design.take(columns), self.loss)

    def on_rows(self, rows: Array) -> Objective:
        return Objective(self.design.on_rows(rows), self.loss.on_rows(rows))

    def with_loss(self, loss: Loss) -> Objective:
        return self if loss is self.loss else Objective(self.design, loss)

    def local(self, coef: Array) -> Objective | Quadratic:
        """What to iterate on near `coef`: a quadratic for least squares, and for a likelihood on a large design."""
        loss = self.loss
        if isinstance(loss, Gaussian):
            return Quadratic.at_point(self, self.at(np.zeros_like(coef), shared_curvature))
        if isinstance(self.design, SmallDesign) or not loss.is_smooth:
            return self
        return Quadratic.at_point(self, self.at(coef, shared_curvature))


@dataclass(frozen=True, eq=False)
class Quadratic:
    """``constant − ⟨moments, β⟩ + ⟨β, classes @ β @ gram⟩ / 2``, on these `columns` of `source`.

    For least squares it is the loss itself. `classes` is None but in a multinomial model.
    """

    source: Objective
    columns: Array
    gram: Array
    classes: Array | None
    moments: Array
    constant: float

    shrinks_at = SmallDesign.shrinks_at

    @classmethod
    def at_point(cls, source: Objective, point: Point) -> Quadratic:
        """The second-order expansion there."""
        classes = source.loss.class_curvature(point.eta)
        image = (point.coef if classes is None else classes @ point.coef) @ point.grams[0]
        constant = point.value + float(np.vdot(point.coef, image / 2 - point.gradient))
        return cls(source, np.arange(source.width), point.grams[0], classes, image - point.gradient, constant)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def loss(self) -> Loss:
        return self.source.loss

    @property
    def is_exact(self) -> bool:
        return isinstance(self.loss, Gaussian)

    @cached_property
    def exact(self) -> Objective:
        return self.source.take(self.columns)

    def predict(self, coef: Array) -> Array:
        return self.source.predict(padded(coef, self.columns, self.source.width))

    def value_of_constant(self, intercept: Array) -> float:
        return self.at(padded(intercept[..., None], [0], self.width)).value

    def at(self, coef: Array) -> Point:
        gradient = (coef if self.classes is None else self.classes @ coef) @ self.gram - self.moments
        value = self.constant + float(np.vdot(coef, gradient - self.moments)) / 2
        return Point(coef, max(value, 0), gradient, self.gram[None], None)

    def after(self, previous: Array | None, coef: Array) -> Point:
        return self.at(coef)

    def step_product(self, direction: Array) -> Array:
        return direction @ self.gram * (1 if self.classes is None else np.linalg.norm(self.classes, 2))

    def take(self, columns: Array) -> Quadratic:
        if len(columns) == self.width:
            return self
        gram, moments = self.gram.take(columns, 0).take(columns, 1), self.moments.take(columns, -1)
        return Quadratic(self.source, self.columns[columns], gram, self.classes, moments, self.constant)

    def with_loss(self, loss: Loss) -> Objective | Quadratic:
        return self if loss is self.loss else replace(self.exact, loss=loss)

    def local(self, coef: Array) -> Objective | Quadratic:
        """An expansion gives way to the loss itself once its design is small."""
        is_small = self.width <= small_width(self.loss.n_rows)
        return self.exact if is_small and not self.is_exact else self

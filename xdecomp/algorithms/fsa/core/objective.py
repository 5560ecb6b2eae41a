"""A loss as a function of the coefficients: on the data, or as a quadratic that needs no more reads."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ....matrix import Array
from ....runtime.caching import cached_property
from ..families import Family
from .design import Design, GramWeights, Point

#: A quadratic model is trusted while the predictor moves by a mean square under this.
TRUSTED_MOVE = 0.05


def padded(coef: Array, columns: Array | list[int], width: int) -> Array:
    """Coefficients on these columns, with 0 on the others."""
    full = np.zeros((*coef.shape[:-1], width))
    full[..., columns] = coef
    return full


def shared_curvature(family: Family, eta: Array, curvature: Array) -> Array:
    return curvature[None]


def exact_curvature(family: Family, eta: Array, curvature: Array) -> Array:
    pairs = family.pair_curvature(eta)
    return curvature[None] if pairs is None else pairs


@dataclass(frozen=True, eq=False)
class Objective:
    design: Design
    family: Family

    @property
    def exact(self) -> Objective:
        return self

    def predict(self, coef: Array) -> Array:
        return self.design.predict(coef)

    def design_on(self, rows: Array) -> Design:
        return self.design.on_rows(rows)

    def at(self, coef: Array, gram_weights: GramWeights | None = None) -> Point:
        return self.design.at(self.family, coef, gram_weights)

    def step_product(self, direction: Array) -> Array:
        """The product with the matrix whose largest eigenvalue limits a gradient step."""
        return self.design.normal(self.family.step_curvature, direction)

    def hessian_product(self, eta: Array, directions: Array) -> Array:
        return self.design.products(self.family.hessian_product(eta)(self.design.predict(directions)))[0]

    def take(self, columns: Array) -> Objective:
        return Objective(self.design.take(columns), self.family)

    def with_family(self, family: Family) -> Objective:
        return self if family is self.family else Objective(self.design, family)

    def expanded(self, coef: Array) -> Quadratic:
        """To second order there. Least squares is the same from anywhere, and most exact from 0."""
        origin = np.zeros_like(coef) if self.family.is_quadratic else coef
        return Quadratic.at_point(self, self.at(origin, shared_curvature))


@dataclass(frozen=True, eq=False)
class Quadratic:
    """``constant − ⟨moments, β⟩ + ⟨β, classes @ β @ gram⟩ / 2``, on these `columns` of `source`.

    `classes` is None unless the family couples its responses. `curvature` is the sum of the rows' weights in `gram`.
    """

    source: Objective
    columns: Array
    gram: Array
    classes: Array | None
    moments: Array
    constant: float
    curvature: float

    @classmethod
    def at_point(cls, source: Objective, point: Point) -> Quadratic:
        classes = source.family.class_curvature(point.eta) if source.family.couples_responses else None
        image = (point.coef if classes is None else classes @ point.coef) @ point.grams[0]
        constant = point.value + float(np.vdot(point.coef, image / 2 - point.gradient))
        columns, curvature = np.arange(source.design.width), source.family.curvature(point.eta).sum()
        return cls(source, columns, point.grams[0], classes, image - point.gradient, constant, curvature)

    @property
    def family(self) -> Family:
        return self.source.family

    @cached_property
    def exact(self) -> Objective:
        return self.source.take(self.columns)

    def predict(self, coef: Array) -> Array:
        return self.source.predict(padded(coef, self.columns, self.source.design.width))

    def design_on(self, rows: Array) -> Design:
        return self.source.design_on(rows).take(self.columns)

    def at(self, coef: Array, gram_weights: GramWeights | None = None) -> Point:
        gradient = (coef if self.classes is None else self.classes @ coef) @ self.gram - self.moments
        value = self.constant + float(np.vdot(coef, gradient - self.moments)) / 2
        return Point(coef, max(value, 0), gradient, self.gram[None], None)

    def move(self, change: Array) -> float:
        """The mean square by which this change of the coefficients moves the predictor, weighted by the curvature."""
        return float(np.vdot(change @ self.gram, change)) / (self.curvature or 1e-300)

    def step_product(self, direction: Array) -> Array:
        return direction @ self.gram

    def take(self, columns: Array) -> Quadratic:
        if len(columns) == len(self.columns):
            return self
        gram, moments = self.gram.take(columns, 0).take(columns, 1), self.moments.take(columns, -1)
        return replace(self, columns=self.columns[columns], gram=gram, moments=moments)

    def with_family(self, family: Family) -> Objective | Quadratic:
        return self if family is self.family else replace(self.exact, family=family)

    def expanded(self, coef: Array) -> Quadratic:
        return self

"""The design X: some fixed columns, and then the features still in play.

The fixed columns are the constant, which is 0 in a model without an intercept, and any covariates.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....matrix import Array
from ..families import Family

#: Takes a family, a predictor and its curvature to sets of row weights (m, rows), for which Xᵀ·diag(w)·X is wanted.
GramWeights = Callable[[Family, Array, Array], Array]


class Point(NamedTuple):
    """The loss and its gradient at `coef`, with any Gram matrices. A quadratic has no predictor `eta`."""

    coef: Array
    value: float
    gradient: Array
    grams: Any
    eta: Any


class Design(ABC):
    """`constant` is the value of the first column."""

    width: int
    constant: float

    @abstractmethod
    def predict(self, coef: Array) -> Array:
        """``coef @ X.T``."""

    @abstractmethod
    def products(self, values: Array, weights: Array | None = None) -> tuple[Array, Any]:
        """``values @ X`` and, for each set of row weights, Xᵀ·diag(w)·X."""

    @abstractmethod
    def take(self, columns: Array) -> Design:
        """These columns, which rise and start with all the fixed ones."""

    @abstractmethod
    def on_rows(self, rows: Array) -> Design: ...

    def at(self, family: Family, coef: Array, gram_weights: GramWeights | None) -> Point:
        return self.at_predictor(family, coef, self.predict(coef), gram_weights)

    def at_predictor(
        self, family: Family, coef: Array, eta: Array, gram_weights: GramWeights | None
    ) -> Point:
        value, slope, curvature = family.terms(eta)
        if gram_weights is not None and not family.by_row:
            return Point(coef, value, *self._coupled(family, eta, slope, curvature), eta)
        weights = None if gram_weights is None else gram_weights(family, eta, curvature)
        return Point(coef, value, *self.products(slope, weights), eta)

    def _coupled(self, family: Family, eta: Array, slope: Array, curvature: Array) -> tuple[Array, Array]:
        back, grams = self.products(np.vstack([slope, family.coupling(eta)]), curvature[None])
        return back[0], grams - back[1:].T @ back[1:]

    def normal(self, weights: Array, direction: Array) -> Array:
        """Xᵀ·diag(weights)·X times a direction."""
        return self.products(weights * self.predict(direction))[0]

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """``[function(item) for item in items]``, sharing any reads of this design."""
        return [function(item) for item in items]


class HeldDesign(Design):
    """`values` is Xᵀ, as one plain array."""

    def __init__(self, values: Array) -> None:
        self.values, self.width, self.constant = values, len(values), values[0, 0]

    def predict(self, coef: Array) -> Array:
        return coef @ self.values

    def products(self, values: Array, weights: Array | None = None) -> tuple[Array, Any]:
        if weights is None:
            return values @ self.values.T, None
        grams, scaled = np.empty((len(weights), self.width, self.width)), None
        for gram, roots in zip(grams, np.sqrt(weights), strict=True):
            scaled = np.multiply(self.values, roots, out=scaled)
            np.matmul(scaled, scaled.T, out=gram)
        return values @ self.values.T, grams

    def _coupled(self, family: Family, eta: Array, slope: Array, curvature: Array) -> tuple[Array, Array]:
        return self.values @ slope, family.hessian(eta, self.values)[None]

    def take(self, columns: Array) -> Design:
        return self if len(columns) == self.width else HeldDesign(self.values.take(columns, axis=0))

    def on_rows(self, rows: Array) -> Design:
        return HeldDesign(self.values.take(rows, axis=1))

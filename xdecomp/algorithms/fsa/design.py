"""The design X: some fixed columns, and then the features still in play.

The fixed columns are the constant, which is 0 in a model without an intercept, and any covariates.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...matrix import Array, Matrix, Response, planner, side_by_side
from .losses import Loss

# A design of up to this many cells (4 MB) is one plain array. A larger one may cost a read for every product,
# so it gets the shortcuts in `selection`. They change the answer, and so this depends on the shape alone.
_SMALL_CELLS = 2**19
# The Gram matrices that a fit forms under any budget: up to 2 MB.
_NARROWEST_GRAM, WIDEST_GRAM = 128, 512

#: Takes a loss and a predictor to sets of row weights (m, rows), for which Xᵀ·diag(w)·X is wanted.
GramWeights = Callable[[Any, Array], Array]


class Sums(NamedTuple):
    """A loss at some coefficients, with its gradient, any weighted Gram matrices, and the predictor."""

    value: float
    gradient: Array
    grams: Array | None
    eta: Array


def small_width(n_rows: int) -> int:
    """The most columns that a small design has."""
    return _SMALL_CELLS // n_rows


def gram_width(n_rows: int, n_features: int) -> int:
    """The features that a Gram matrix may span: it costs a few passes, or little anyway.

    With so few rows that the widest would be a small design, it only saves arithmetic, and a narrow one does.
    """
    if small_width(n_rows) >= WIDEST_GRAM:
        return _NARROWEST_GRAM
    return int(np.clip(max(5 * n_features**0.5, 8 * small_width(n_rows)), _NARROWEST_GRAM, WIDEST_GRAM))


def design_of(fixed: Array, features: Matrix, n_rows: int) -> Design:
    """`n_rows` counts the rows that have weight, so that a fold is treated as its own rows would be."""
    if len(fixed) + features.shape[1] > small_width(n_rows):
        return LargeDesign(fixed, features, n_rows)
    values = np.empty((len(fixed) + features.shape[1], features.shape[0]))
    return SmallDesign(np.concatenate([fixed, features.to_dense().T], out=values))


class Design(ABC):
    width: int
    constant: float
    #: Dropped features are given zeros until the share that is left falls to this, which repays a copy.
    shrinks_at: float
    reads_are_costly = False

    @abstractmethod
    def predict(self, coef: Array) -> Array:
        """``coef @ X.T``."""

    @abstractmethod
    def products(self, values: Array, weights: Array | None = None) -> tuple[Array, Any]:
        """``values @ X`` and, for each set of row weights, Xᵀ·diag(w)·X: one read."""

    @abstractmethod
    def squares(self, weights: Array) -> Array:
        """The diagonal of Xᵀ·diag(weights)·X."""

    @abstractmethod
    def take(self, columns: Array) -> Design:
        """These columns, which rise and start with all the fixed ones."""

    @abstractmethod
    def on_rows(self, rows: Array) -> Design: ...

    def sums(self, loss: Loss, coef: Array, gram_weights: GramWeights | None) -> Sums:
        eta = self.predict(coef)
        weights = None if gram_weights is None else gram_weights(loss, eta)
        return Sums(loss.value(eta), *self.products(loss.slope(eta), weights), eta)

    def normal(self, weights: Array, direction: Array) -> Array:
        """Xᵀ·diag(weights)·X times a direction."""
        return self.products(weights * self.predict(direction))[0]

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """``[function(item) for item in items]``, sharing their reads of this design."""
        return [function(item) for item in items]


class SmallDesign(Design):
    """`values` is Xᵀ."""

    shrinks_at = 0.75

    def __init__(self, values: Array) -> None:
        self.values, self.width, self.constant = values, len(values), values[0, 0]

    def predict(self, coef: Array) -> Array:
        return coef @ self.values

    def products(self, values: Array, weights: Array | None = None) -> tuple[Array, Any]:
        if weights is None:
            return values @ self.values.T, None
        scaled = (self.values * root for root in np.sqrt(weights))
        return values @ self.values.T, np.array([part @ part.T for part in scaled])

    def squares(self, weights: Array) -> Array:
        return (self.values * self.values) @ weights

    def take(self, columns: Array) -> Design:
        return SmallDesign(self.values.take(columns, axis=0))

    def on_rows(self, rows: Array) -> Design:
        return SmallDesign(self.values.take(rows, axis=1))


class LargeDesign(Design):
    """`fixed` has shape (fixed columns, rows). Each method is one pass over `features`."""

    shrinks_at = 0.3

    def __init__(self, fixed: Array, features: Matrix, n_rows: int) -> None:
        self.fixed, self.features, self.n_rows = fixed, features, n_rows
        self.width, self.constant = len(fixed) + features.shape[1], fixed[0, 0]
        self.reads_are_costly = planner.reads_are_costly(features)

    def predict(self, coef: Array) -> Array:
        own, slopes = np.split(coef, [len(self.fixed)], axis=-1)
        eta = own @ self.fixed
        if slopes.any():
            eta += (self.features @ slopes.reshape(-1, slopes.shape[-1]).T).T.reshape(eta.shape)
        return eta

    def products(self, values: Array, weights: Array | None = None) -> tuple[Array, Any]:
        rows = values.reshape(-1, values.shape[-1])
        _, back, grams, _ = self._sweep(None, _given, rows, weights)
        return back.reshape(*values.shape[:-1], -1), grams

    def sums(self, loss: Loss, coef: Array, gram_weights: GramWeights | None) -> Sums:
        if not loss.by_row or not coef[..., len(self.fixed) :].any():
            return super().sums(loss, coef, gram_weights)
        # Only the kind of loss travels with the step. Its arrays are cut to each block of rows.
        kind = replace(loss, y=np.empty(0), weights=np.empty(0), offset=None)
        terms = partial(_loss_terms, kind, gram_weights)
        value, gradient, grams, eta = self._sweep(coef, terms, loss.y, loss.weights, loss.offset)
        return Sums(value, gradient.reshape(coef.shape), grams, eta)

    def normal(self, weights: Array, direction: Array) -> Array:
        return self._sweep(direction, _weighted, weights).gradient[0]

    def _sweep(self, coef: Array | None, terms: Callable[..., Any], *per_row: Array | None) -> Sums:
        """``terms(η, *per_row)`` gives, for a block, its loss, the values to multiply by X, and the row weights."""
        count = len(self.fixed)
        own, slopes = (None, None) if coef is None else (coef[..., :count], coef[..., count:].T)
        by_row = [None if values is None else values.T for values in (self.fixed, *per_row)]
        response = self.features.sweep(slopes, partial(_respond, terms, own), *by_row)
        value, with_fixed = response.totals
        back, grams = np.hstack([with_fixed, response.back.T]), None
        if response.curvature is not None:
            sets = len(response.curvature)
            back, borders = np.split(back, [len(back) - sets * count])
            grams = np.empty((sets, self.width, self.width))
            grams[:, count:, count:], grams[:, :count] = response.curvature, borders.reshape(sets, count, -1)
            grams[:, :, :count] = borders.reshape(sets, count, -1).mT
        return Sums(value, back, grams, np.ascontiguousarray(response.stacks[0].T))

    def squares(self, weights: Array) -> Array:
        return np.append(self.fixed**2 @ weights, self.features.moments(weights[:, None])[1])

    def take(self, columns: Array) -> Design:
        chosen = columns[len(self.fixed) :] - len(self.fixed)
        if not chosen.size:
            return SmallDesign(self.fixed)
        is_small = len(columns) <= small_width(self.n_rows)
        features = (self.features.select if is_small else self.features.take)(columns=chosen)
        return design_of(self.fixed, features, self.n_rows)

    def on_rows(self, rows: Array) -> Design:
        return design_of(self.fixed[:, rows], self.features.select(rows=rows), len(rows))

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return side_by_side(function, items, self.features)


def _respond(
    terms: Callable[..., Any], own: Array | None, product: Any, fixed: Array, *per_row: Any
) -> Response:
    """The fixed columns' share of a pass. Their rows of the Gram matrices are products like the gradient."""
    # This may run on another thread or machine, out of reach of the fit's own error state.
    with np.errstate(over="ignore", invalid="ignore"):
        eta = np.empty((0, len(fixed))) if own is None else own @ fixed.T + product.T
        value, back, weights = terms(eta, *(None if values is None else values.T for values in per_row))
        back = np.atleast_2d(back)
        if weights is not None:
            back = np.vstack([back, (weights[:, None] * fixed.T).reshape(-1, len(fixed))])
        curvature = None if weights is None else weights.T
        return Response(back.T, totals=(value, back @ fixed), stacks=(eta.T,), curvature=curvature)


def _given(eta: Array, values: Array, weights: Array | None) -> tuple[Any, ...]:
    return 0.0, values, weights


def _weighted(eta: Array, weights: Array) -> tuple[Any, ...]:
    return 0.0, eta * weights, None


def _loss_terms(
    kind: Loss, gram_weights: GramWeights | None, eta: Array, y: Array, weights: Array, offset: Array | None
) -> tuple[Any, ...]:
    loss = replace(kind, y=y, weights=weights, offset=offset)
    return loss.value(eta), loss.slope(eta), None if gram_weights is None else gram_weights(loss, eta)

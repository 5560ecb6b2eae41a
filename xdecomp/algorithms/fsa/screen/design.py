"""A design whose features are a view of the matrix, so that each product with it is a pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ....matrix import Array, Matrix, Response, planner, side_by_side, times_each
from ..core.design import Design, GramWeights, HeldDesign, Point
from ..families import Family

#: A design of up to this many cells (4 MB) is held as one plain array, under any budget. It takes the same steps
#: as a larger one, but Cox's Hessian is exact there, and so this depends on the shape alone.
HELD_CELLS = 2**19


class SweptDesign(Design):
    """`fixed` has shape (fixed columns, rows). `n_rows` counts the rows that have weight."""

    def __init__(self, fixed: Array, features: Matrix, n_rows: int) -> None:
        self.fixed, self.features, self.n_rows = fixed, features, n_rows
        self.width, self.constant = len(fixed) + features.shape[1], fixed[0, 0]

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

    def at(self, family: Family, coef: Array, gram_weights: GramWeights | None) -> Point:
        if not family.by_row or not coef[..., len(self.fixed) :].any():
            return super().at(family, coef, gram_weights)
        # Only the kind of family travels with the step. Its arrays are cut to each block of rows.
        kind = replace(family, y=np.empty(0), weights=np.empty(0), offset=None)
        terms = partial(_loss_terms, kind, gram_weights)
        value, gradient, grams, eta = self._sweep(coef, terms, family.y, family.weights, family.offset)
        return Point(coef, value, gradient.reshape(coef.shape), grams, eta)

    def normal(self, weights: Array, direction: Array) -> Array:
        return self._sweep(direction, _weighted, weights)[1].reshape(direction.shape)

    def _sweep(
        self, coef: Array | None, terms: Callable[..., Any], *per_row: Array | None
    ) -> tuple[Any, ...]:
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
        return value, back, grams, np.ascontiguousarray(response.stacks[0].T)

    def take(self, columns: Array) -> Design:
        chosen = None if len(columns) == self.width else columns[len(self.fixed) :] - len(self.fixed)
        if len(columns) == len(self.fixed):
            return HeldDesign(self.fixed)
        if len(columns) * self.n_rows > HELD_CELLS:
            return (
                self
                if chosen is None
                else SweptDesign(self.fixed, self.features.take(columns=chosen), self.n_rows)
            )
        values = np.empty((len(columns), self.features.shape[0]))
        return HeldDesign(
            np.concatenate([self.fixed, self.features.select(columns=chosen).to_dense().T], out=values)
        )

    def on_rows(self, rows: Array) -> Design:
        return SweptDesign(self.fixed[:, rows], self.features.select(rows=rows), len(rows))

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if planner.reads_are_costly(self.features):
            return side_by_side(function, items, self.features)
        return super().each(function, items)


def predict_all(designs: Sequence[Any], coefs: Sequence[Array]) -> list[Array]:
    """`predict` of swept designs of one matrix, as one matrix-matrix product."""
    count = len(designs[0].fixed)
    products = times_each([design.features for design in designs], [coef[..., count:] for coef in coefs])
    return [eta + coef[..., :count] @ d.fixed for d, coef, eta in zip(designs, coefs, products, strict=True)]


def back_all(designs: Sequence[Any], values: Sequence[Array]) -> list[Array]:
    """The same for ``values @ X``."""
    products = times_each([design.features.T for design in designs], values)
    return [
        np.concatenate([v @ d.fixed.T, back], -1)
        for d, v, back in zip(designs, values, products, strict=True)
    ]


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
    kind: Family, gram_weights: GramWeights | None, eta: Array, y: Array, weights: Array, offset: Array | None
) -> tuple[Any, ...]:
    family = replace(kind, y=y, weights=weights, offset=offset)
    value, slope, curvature = family.terms(eta)
    return value, slope, None if gram_weights is None else gram_weights(family, eta, curvature)

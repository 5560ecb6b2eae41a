"""The ordinary maximum-likelihood fit of a few columns, with the exact derivatives that its errors need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...matrix import Array
from ..fsa.families import Family

_MOST_STEPS, _MOST_HALVINGS = 100, 40
# The share of the largest curvature under which a direction counts as undetermined.
_FLAT = 1e-11
_TOLERANCE, _ROUNDING = 1e-11, 1e-13


class Block(NamedTuple):
    """Coefficients b that add ``pattern * (b @ columns)`` to the predictor. The pattern spreads over responses."""

    pattern: Array
    columns: Array


class Optimum(NamedTuple):
    """`basis` (parameters, r) spans the directions that the rows determine. `unknown` marks the parameters that
    they do not determine, and `unbounded` those that have no finite optimum.
    """

    parameters: Array
    basis: Array
    unknown: Array
    unbounded: Array


@dataclass(frozen=True)
class Regression:
    """The parameters are the coefficients of each block in turn. The predictor at 0 is `origin`."""

    family: Family
    blocks: Sequence[Block]
    origin: Array

    @classmethod
    def of(
        cls, family: Family, columns: Array, offset: Array, intercept: bool = True
    ) -> tuple[Regression, Array]:
        """The model of `columns` (m, rows), and the scale by which each of them was divided.

        Each response has a block, in which any intercept comes last. Responses that compete are compared with the
        first one.
        """
        size = np.abs(columns).max(axis=1, keepdims=True)
        if intercept or not family.has_intercept:
            columns = columns - columns.mean(axis=1, keepdims=True)
        scale = np.sqrt(np.mean(columns**2, axis=1, keepdims=True))
        # What centring leaves of a constant is rounding.
        scale = np.where(scale > _ROUNDING * size, scale, np.inf)
        columns, origin = columns / scale, family.constant(0) + offset
        if intercept and family.has_intercept:
            columns = np.vstack([columns, np.ones(columns.shape[1])])
            origin += family.constant(family.intercept_guess() - origin @ family.weights)
        patterns = (
            np.eye(family.responses[0])[family.couples_responses :, :, None]
            if family.responses
            else [np.ones(1)]
        )
        return cls(family, [Block(pattern, columns) for pattern in patterns], origin), scale[:, 0]

    @property
    def size(self) -> int:
        return sum(len(block.columns) for block in self.blocks)

    def change(self, parameters: Array) -> Array:
        """What the parameters add to the predictor."""
        parts = np.split(parameters, np.cumsum([len(block.columns) for block in self.blocks]))
        return sum(
            (pattern * (own @ columns) for (pattern, columns), own in zip(self.blocks, parts, strict=False)),
            np.zeros_like(self.origin),
        )

    def eta(self, parameters: Array) -> Array:
        return self.origin + self.change(parameters)

    def value(self, parameters: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.family.value(self.eta(parameters))

    def derivatives(self, parameters: Array) -> tuple[Array, Array]:
        """Each row's share of the gradient (parameters, rows), and the Hessian."""
        eta = self.eta(parameters)
        if not self.family.by_row:
            return self.family.derivatives(eta, self.blocks[0].columns)
        slope, product = self.family.slope(eta), self.family.hessian_product(eta)
        scores = [columns * _by_row(pattern * slope) for pattern, columns in self.blocks]
        bends = (product(np.broadcast_to(pattern, eta.shape)) for pattern, _ in self.blocks)
        hessian = [
            [(first.columns * _by_row(bend * pattern)) @ columns.T for pattern, columns in self.blocks]
            for first, bend in zip(self.blocks, bends, strict=True)
        ]
        return np.vstack(scores), np.block(hessian)

    def information(self, directions: Array, parameters: Array) -> Array:
        """How much each row adds to the variance of the score in each direction, if the model is right."""
        product = self.family.hessian_product(self.eta(parameters))
        changes = map(self.change, directions)
        return np.array([_by_row(change * product(change)) for change in changes]) * self.family.weights

    def on_rows(self, rows: Array) -> Regression:
        blocks = [
            Block(pattern if pattern.shape[-1] == 1 else pattern[..., rows], columns[:, rows])
            for pattern, columns in self.blocks
        ]
        return Regression(self.family.on_rows(rows), blocks, self.origin[..., rows])

    def maximise(self, free: Array | None = None) -> Optimum:
        """Newton's method from 0, over the parameters that the mask `free` marks."""
        parameters, previous = np.zeros(self.size), np.inf
        free = np.ones(self.size, bool) if free is None else free
        scores, hessian = self.derivatives(parameters)
        basis = determined(hessian * np.outer(free, free), hessian)
        value = first = self.value(parameters)
        for _ in range(_MOST_STEPS):
            gradient = scores.sum(axis=1)
            step = -inverse(hessian, basis) @ gradient
            reach = np.abs(self.change(step)).max()
            if -gradient @ step <= _TOLERANCE * abs(first):
                parameters = parameters + step
                break
            for length in 0.5 ** np.arange(_MOST_HALVINGS):
                if (lower := self.value(parameters + length * step)) < value:
                    break
            else:
                break
            parameters, value, previous = parameters + length * step, lower, reach
            scores, hessian = self.derivatives(parameters)
        # Near an optimum the steps shrink quadratically. Where outcomes separate they stay long, and gain nothing.
        drifts = reach > max(previous / 4, 0.01)
        unbounded = drifts & (np.abs(step) > 1e-4 * np.abs(step).max(initial=0))
        return Optimum(parameters, basis, np.sum(basis**2, axis=1) < 1 - 1e-8, unbounded)


def _by_row(values: Array) -> Array:
    return values.sum(axis=0) if values.ndim > 1 else values


def determined(hessian: Array, whole: Array) -> Array:
    """An orthonormal basis of the directions whose curvature is more than the rounding of the `whole` Hessian."""
    values, vectors = np.linalg.eigh(hessian)
    return vectors[:, np.abs(values) > _FLAT * np.abs(whole).max(initial=0)]


def inverse(hessian: Array, basis: Array) -> Array:
    """Within the basis. Curvature of the wrong sign is turned round, so that a step always descends."""
    values, vectors = np.linalg.eigh(basis.T @ hessian @ basis)
    values, vectors = np.abs(values), basis @ vectors
    return vectors / np.maximum(values, 1e-15 * values.max(initial=0) + 1e-300) @ vectors.T

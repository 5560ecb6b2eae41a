"""From the caller's matrix to a design whose columns have unit mean square under the weights, and back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...matrix import Array, Matrix
from ...matrix.store import pick
from .cox import Cox
from .design import Swept, design_of
from .losses import Gaussian, Loss
from .objective import Objective
from .products import Products
from .settings import Settings

# A variance this small beside the mean square is what rounding leaves of a constant.
_CONSTANT = 1e-11


@dataclass(frozen=True)
class Roles:
    """What is known of each column of the matrix.

    `scale` takes the column back to the data's units. `centred` tells that the columns have mean 0 and
    mean square 1. `included` is always kept. `positions` identifies the columns to a callback.
    """

    scale: Array
    centred: bool
    included: Array
    positions: Array


@dataclass(frozen=True)
class Problem:
    """``design = (matrix[:, columns] - center) / spread``, after a constant column.

    `units` and `protected` run over the design's coordinates. `level` has been taken off the targets.
    """

    objective: Objective
    loss: Loss
    roles: Roles
    columns: Array | None
    center: Array
    spread: Array
    units: Array
    protected: Array
    level: Array

    @classmethod
    def of(
        cls, matrix: Matrix, loss: Loss, roles: Roles, settings: Settings, products: Products | None
    ) -> Problem:
        """With `products`, the matrix is not read."""
        rows, width = matrix.shape
        weights, columns = loss.weights, None
        if roles.centred and weights.min() == weights.max():
            # Millions of features make each vector count, so constants take no memory.
            center, spread = np.broadcast_to(0.0, width), np.broadcast_to(1.0, width)
            deviation = spread
        else:
            center, squares = (
                products.moments() if products else (part[:, 0] for part in matrix.moments(weights[:, None]))
            )
            variance = squares - center**2
            hidden = 0 if matrix.right is None else (matrix.right**2).sum(axis=1)
            usable = (variance if roles.centred or settings.standardize else squares) > _CONSTANT * (
                squares + hidden
            )
            if not usable.any():
                raise ValueError(
                    "Every feature is constant over the observations that have weight, or varies too little "
                    "beside its mean to be fitted without an intercept. Even out the weights, or fit an intercept."
                )
            if not usable.all():
                columns, products = np.flatnonzero(usable), None
                matrix = matrix.take(columns=columns)
                center, squares, variance = center[usable], squares[usable], variance[usable]
            if roles.centred:
                matrix = matrix.minus(np.ones(rows), center)
            else:
                center = np.zeros(len(center))
            deviation = np.sqrt(variance.clip(min=0))
            spread = deviation if roles.centred else np.sqrt(squares)
            matrix = matrix.scaled(1 / spread)
        units = np.broadcast_to(1.0, 1 + len(center))
        if not (settings.standardize and roles.centred):
            units = np.append(
                1, spread / deviation if settings.standardize else spread * pick(roles.scale, columns)
            )
        level = np.zeros(loss.responses)
        if isinstance(loss, Gaussian) and settings.intercept:
            # Squares of targets far from 0 would lose the residual's digits.
            level = np.asarray(loss.intercept_guess())
            loss = Gaussian(loss.target - level[..., None], weights).repeated(loss.repeats)
        constant = float(settings.intercept and not isinstance(loss, Cox))
        design = Swept(matrix, constant, True) if products else design_of(matrix, constant)
        objective = Objective(design, loss)
        if products:
            objective = products.objective(objective, center, spread, level)
        protected = np.concatenate([[True], pick(roles.included, columns)])
        return cls(objective, loss, roles, columns, center, spread, units, protected, level)

    def ridge(self, support: Array | slice, s: float, extra: float = 0.0) -> Array:
        """The penalty's second derivative: of s·‖β‖², plus `extra` per observation on the design's scale."""
        ridge = 2 * s / self.units[support] ** 2 + 2 * extra / self.loss.count
        ridge[0] = 0
        return ridge

    def restore(self, support: Array, coef: Array) -> tuple[Array, Array, Array]:
        """The matrix's columns at a support, their coefficients, and the intercept less `level`."""
        features = support[1:] - 1
        slopes = coef[..., 1:] / self.spread[features]
        return (
            features if self.columns is None else self.columns[features],
            slopes,
            coef[..., 0] - slopes @ self.center[features],
        )

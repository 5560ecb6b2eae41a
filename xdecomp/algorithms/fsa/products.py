"""Least squares needs only sums of products over the rows, and a fold's sums are the whole's less its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...linalg.route import gram_cost, gram_fits, pass_cost, round_trip_cost
from ...matrix import Array, Matrix
from .losses import Gaussian, Loss
from .objective import Downdated, Objective
from .settings import Settings

# What a fit costs: passes over all the data and over its survivors, or operations for each entry of the Gram matrix.
_PASSES, _NARROW_PASSES, _GRAM_OPERATIONS = 17, 20, 200
# The Gram matrix and its working copies must stay within this share of the size of data in memory.
_MEMORY_SHARE = 0.75
# A difference that keeps less than this share of a sum of squares has lost too many digits.
_LEAST_REMAINDER = 1e-4


@dataclass(frozen=True)
class Products:
    """Weighted sums over rows. `sums` and `squares` run over the columns and then the targets.

    The columns' products with each other are ``gram - removed.T @ removed``. `cross` holds those with the
    targets less their `level`.
    """

    level: Array
    weight: float
    sums: Array
    squares: Array
    gram: Array
    removed: Array
    cross: Array

    @classmethod
    def if_cheaper(cls, matrix: Matrix, loss: Loss, settings: Settings, n_fits: int) -> Products | None:
        """The sums over all rows, where this many fits cost less on them than on the data."""
        rows, columns = matrix.shape
        if not isinstance(loss, Gaussian) or 0 < settings.minibatch < rows or columns > rows:
            return None
        if matrix.in_memory and not gram_fits(matrix, _MEMORY_SHARE * matrix.nbytes):
            return None
        on_data = _PASSES * pass_cost(matrix, 1) + _NARROW_PASSES * round_trip_cost(matrix)
        saving = on_data - _GRAM_OPERATIONS * columns**2
        # The folds' own sums add up to a second Gram matrix.
        if min(n_fits, 2) * gram_cost(matrix) > n_fits * saving:
            return None
        return cls._of(matrix, loss, np.asarray(loss.intercept_guess() * settings.intercept), slice(None))

    @classmethod
    def _of(cls, matrix: Matrix, loss: Gaussian, level: Array, rows: Array | slice) -> Products:
        """`matrix` holds these rows of the loss."""
        roots = np.sqrt(loss.weights[rows] / loss.weights.max())
        if roots.min() < 1:
            matrix = matrix.T.scaled(roots).T
        targets = np.atleast_2d(loss.target[..., rows] - level[..., None]) * roots
        operand, (height, width) = np.vstack([roots, targets]).T, matrix.shape
        if 4 * height <= width:
            # So few rows are cheaper to keep than their Gram matrix is to form.
            gram, lines = np.empty((0, 0)), matrix.to_dense()
            products, squares = lines.T @ operand, np.einsum("ij,ij->j", lines, lines)
        else:
            gram, products = matrix.gram_and_product(operand)
            lines, squares = np.empty((0, width)), gram.diagonal()
        sums, squares = (
            np.append(products[:, 0], targets @ roots),
            np.append(squares, np.vecdot(targets, targets)),
        )
        return cls(
            level, roots @ roots, sums, squares, gram, lines, products[:, 1:].T.reshape(*loss.responses, -1)
        )

    def without(self, part: Matrix, loss: Loss, rows: Array) -> Products | None:
        """Less these `rows`, which `part` holds. None if a column or a target varies almost only there."""
        assert isinstance(loss, Gaussian)
        own = self._of(part, loss, self.level, rows)
        weight, sums, squares = self.weight - own.weight, self.sums - own.sums, self.squares - own.squares
        if np.any(squares * weight - sums**2 < _LEAST_REMAINDER * self.squares * self.weight):
            return None
        gram = self.gram - own.gram if own.gram.size else self.gram
        return Products(self.level, weight, sums, squares, gram, own.removed, self.cross - own.cross)

    def moments(self) -> tuple[Array, Array]:
        """Each column's mean and mean square."""
        return self.sums[: len(self.gram)] / self.weight, self.squares[: len(self.gram)] / self.weight

    def objective(self, source: Objective, center: Array, spread: Array, level: Array) -> Objective:
        """`source`, whose design is ``(columns - center) / spread`` and whose targets have lost `level`.

        With an intercept, `center` and `level` are the means. Without one they are 0.
        """
        scale = 1 / (spread * np.sqrt(self.weight))
        moments = np.zeros((*self.cross.shape[:-1], source.width))
        moments[..., 1:] = (self.cross / self.weight - (level - self.level)[..., None] * center) / spread
        return Downdated(
            source, self.gram, scale, np.vstack([self.removed * scale, center / spread]), moments
        )

"""Where the iteration starts. Starts are projections ``A.T @ X``, of shape (starts, components, features)."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...linalg.orthogonal import orthonormalize
from ...linalg.ties import TIE, largest, near_largest
from ...matrix import Array
from ...runtime import report
from .covariance import Covariance
from .iteration import project
from .sources import NEGLIGIBLE_SHARE

_OVERSAMPLING = 5
_SKETCH_PRODUCTS = 3


class Sketch:
    """A rough basis of the leading right singular vectors, found on first use and shared by all components."""

    def __init__(self, covariance: Covariance, k: int, seed: int) -> None:
        self.covariance, self.k, self.seed = covariance, k, seed

    @cached_property
    def _basis_and_image(self) -> tuple[Array, Array]:
        size = self.covariance.size
        image = np.random.default_rng(self.seed).standard_normal((min(self.k + _OVERSAMPLING, size), size))
        for product in range(_SKETCH_PRODUCTS):
            basis = orthonormalize(image.T).T
            image = self.covariance.times(basis)
            report("starting", product + 1, _SKETCH_PRODUCTS)
            if product + 1 < _SKETCH_PRODUCTS:
                image /= self.covariance.squares.max()
        return basis, image

    def leading(self, deflated: Covariance, count: int) -> Array:
        """The projections on roughly the leading left singular vectors of a deflation, with no read."""
        basis, image = self._basis_and_image
        if len(deflated.left):
            image = image - deflated.removed(basis)
        values, vectors = np.linalg.eigh(basis @ image.T)
        kept = values > NEGLIGIBLE_SHARE * max(values[-1], self.covariance.squares.max())
        # Row by row, these are the projections on an orthonormal basis of A times the sketch.
        projections = (vectors / np.sqrt(np.where(kept, values, np.inf))).T @ image
        rotation = np.linalg.eigh(projections @ projections.T)[1][:, : -count - 1 : -1]
        return np.ascontiguousarray(rotation.T) @ projections


def _units(columns: Array | list[int], size: int) -> Array:
    rows = np.zeros((len(columns), size))
    rows[np.arange(len(columns)), columns] = 1
    return rows


def largest_columns(covariance: Covariance, sketch: Sketch, count: int) -> Array:
    """The `count` largest columns. Ties, as in standardised data, go by the leading singular vector."""
    squares = covariance.squares
    columns = np.flatnonzero(largest(squares, count) & (squares > 0))
    edge = squares[columns].min()
    tied = np.abs(squares - edge) <= TIE * edge
    if np.count_nonzero(tied) > (places := int(tied[columns].sum())):
        candidates = np.flatnonzero(tied)
        merit = np.abs(sketch.leading(covariance, 1)[0, candidates])
        merit[merit < TIE * np.sqrt(edge)] = 0
        columns = np.append(columns[~tied[columns]], candidates[largest(merit, places)])
    return columns


def from_columns(covariance: Covariance, columns: Array) -> Array:
    """A single-unit start at each of these columns."""
    return project(covariance, _units(columns, covariance.size)[:, None])


def pivoted(covariance: Covariance, k: int, most: int) -> Array:
    """Directions that give orthonormal X: each the largest column, less what the earlier ones span.

    Only the `most` largest columns are candidates. Rows past the rank of the data are zero.
    """
    candidates = np.flatnonzero(largest(covariance.squares, most))
    part, directions = covariance.restricted(candidates), np.zeros((k, covariance.size))
    weights, factor, remaining = np.zeros((k, part.size)), np.zeros((k, part.size)), part.squares
    for j in range(k):
        remaining = np.where(remaining > 1e-10 * part.squares, remaining, 0)
        if not remaining.any():
            break
        pivot = int(near_largest(remaining).argmax())
        unit, length = _units([pivot], part.size), np.sqrt(remaining[pivot])
        weights[j] = (unit[0] - factor[:, pivot] @ weights) / length
        factor[j] = (part.times(unit)[0] - factor[:, pivot] @ factor) / length
        remaining = remaining - factor[j] ** 2
    directions[:, candidates] = weights
    return directions


def representative(leading: Array) -> Array:
    """Directions that pick one column for each leading singular vector, by pivoting on their projections."""
    remaining, columns = leading.copy(), []
    floor = NEGLIGIBLE_SHARE * np.einsum("ij,ij->j", leading, leading).max()
    for _ in leading:
        squares = np.einsum("ij,ij->j", remaining, remaining)
        columns.append(pivot := int(near_largest(np.maximum(squares, floor)).argmax()))
        column = remaining[:, pivot] / np.sqrt(max(squares[pivot], floor))
        remaining -= np.outer(column, column @ remaining)
    return _units(columns, leading.shape[1])

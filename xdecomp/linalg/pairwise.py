"""AᵀA for data with gaps: each covariance comes from the rows in which both features are present."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..matrix import Array, Matrix, Store
from ..matrix.pairs import pair_sums
from ..matrix.regression import without_fill
from ..matrix.store import Recipe
from ..runtime import check_fits
from .roots import gram_root
from .selection import TIE


def check_pairwise_size(columns: int, sets: int = 1) -> None:
    check_fits(
        8 * (8 * sets + 6) * columns**2,
        f"missing='pairwise' on {columns:,} features",
        "Pass fewer `variables`, or missing='mean'",
    )


def covariances(sums: Array, center: bool) -> Array:
    """As `pandas.DataFrame.cov` gives them, from `pair_sums`; 0 for a pair that shares too few rows.

    Without `center` they are the mean products.
    """
    counts, squared, firsts, products = sums
    counts = np.where(counts > TIE * counts.max(), counts, np.inf)
    if not center:
        return products / counts
    freedom = counts - squared / counts
    return (products - firsts * firsts.T / counts) / np.where(freedom > TIE * counts, freedom, np.inf)


@dataclass(frozen=True, eq=False)
class Pairwise:
    """The matrix ``(store - shift) * multiplier``, with its gaps. `weights` are the rows', with a mean of 1."""

    store: Store
    shift: Array
    multiplier: Array
    center: bool
    weights: Array

    def sums(self, row_sets: Sequence[Array]) -> list[Array]:
        """For each set of rows, as a mask or positions, in one read. Those of disjoint sets add up."""
        check_pairwise_size(self.store.shape[1], len(row_sets))
        weights = np.zeros((len(row_sets), len(self.weights)))
        for own, rows in zip(weights, row_sets, strict=True):
            own[rows] = self.weights[rows]
        return pair_sums(self.store, self.shift, list(weights))

    def gram(self, sums: Array, rows: Array) -> Array:
        """What AᵀA over these rows would be without gaps, with the rows centred on their own mean."""
        weights = self.weights[rows]
        size = weights.sum() - self.center * (weights @ weights) / weights.sum()
        return size * covariances(sums, self.center) * np.outer(self.multiplier, self.multiplier)

    def within(self, rows: Array, columns: Array) -> Pairwise:
        """The same for these rows and columns."""
        store = self.store.apply(Recipe(rows, columns)).settle()
        return Pairwise(store, self.shift[columns], self.multiplier[columns], self.center, self.weights[rows])

    def about(self, matrix: Matrix) -> Pairwise:
        """The same about the baseline of this adjusted matrix: the prepared one, or a `Sample`'s."""
        store = without_fill(matrix.store).apply(Recipe(shift=matrix.store.recipe.fill))
        return replace(self, store=store, shift=np.zeros(store.shape[1]))


def root_matrix(gram: Array) -> Matrix:
    """A square matrix with this Gram matrix, or with the nearest one that has no negative eigenvalue.

    Covariances from different rows need not be those of any one data set.
    """
    root = gram_root(gram) * (gram.diagonal() > 0)
    return Matrix.of(np.pad(root, ((0, len(gram) - len(root)), (0, 0))))


def covariances_of(values: Array, weights: Array, center: bool) -> Array:
    """`covariances` of a plain array with gaps."""
    return covariances(pair_sums(Matrix.of(values).store, np.zeros(values.shape[1]), [weights])[0], center)

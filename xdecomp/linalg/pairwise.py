"""AᵀA for data with gaps: each covariance comes from the rows in which both features are present."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..matrix import Array, Matrix, Store
from ..matrix.pairs import pair_sums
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

    def split(
        self, train_sums: Array, test_sums: Array, train: Array, test: Array
    ) -> tuple[Array, Array, float, float]:
        """AᵀA of the training and of the test rows, both about the training mean, and their total weights."""
        n_train, n_test = float(self.weights[train].sum()), float(self.weights[test].sum())
        counts, _, firsts, products = test_sums
        mean = self.center * train_sums[2].diagonal() / np.maximum(train_sums[0].diagonal(), TIE)
        products = products - firsts * mean - firsts.T * mean[:, None] + counts * np.outer(mean, mean)
        moments = covariances(np.array([counts, counts, firsts, products]), center=False)
        test_gram = n_test * moments * np.outer(self.multiplier, self.multiplier)
        return self.gram(train_sums, train), test_gram, n_train, n_test


def root_matrix(gram: Array) -> Matrix:
    """A square matrix with this Gram matrix, or with the nearest one that has no negative eigenvalue.

    Covariances from different rows need not be those of any one data set.
    """
    root = gram_root(gram) * (gram.diagonal() > 0)
    return Matrix.of(np.pad(root, ((0, len(gram) - len(root)), (0, 0))))

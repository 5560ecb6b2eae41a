"""Predicting every column from the picks, and the error of that on held-out rows.

With G = AᵀA over n rows, the columns are modelled with covariance G/n + ridge·I, and a reading adds its own noise
of variance N. The estimate from readings y of the picks P is the conditional mean

    y · (G[P, P] + n·(ridge + N))⁻¹ · (G + n·ridge·I)[P, :].

That is ridge regression for the other columns. A pick without noise is estimated by its reading.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...matrix import Array
from ...runtime.caching import cached_property
from .folds import Fold, Folds, strips
from .spectrum import Spectrum

# As shares of the data's mean square: from none that matters, to enough to predict the mean.
RIDGES = 10.0 ** np.arange(-12, 3.1, 0.25)


class FoldRegression:
    """One fold's regression on its own picks, which are positions among the candidates."""

    def __init__(self, folds: Folds, fold: Fold, picks: Array, noise: Array) -> None:
        self.fold, self.noise, self.columns = fold, noise[picks], folds.candidates[picks]
        self.X, self.X_test = fold.parts(folds.X[:, picks])
        self.folds = folds

    @cached_property
    def null(self) -> float:
        """The held-out sum of squares with no pick."""
        return float(np.sum(self.fold.signs @ self.fold.parts(self.folds.Y)[1] ** 2))

    def _terms(self, T: Array, unit: float) -> tuple[Array, Array]:
        """The held-out error is null − 2·Σ linear + Σ quadratic, where (G[P, P] + n·(ridge + N))⁻¹ = TTᵀ.

        Each is given by its coefficients as a polynomial in n·ridge / unit. Multiplying by T first keeps small
        directions accurate.
        """
        Q, Q_test, fold = self.X @ T, self.X_test @ T, self.fold
        Y, Y_test = fold.parts(self.folds.Y)
        loadings, test_gram = Q.T @ Y, Q_test.T @ (fold.signs[:, None] * Q_test)
        noisy_gram = test_gram + fold.n_test * (T.T * self.noise) @ T
        linear = [np.vecdot((Q_test.T * fold.signs) @ Y_test, loadings), unit * test_gram.diagonal()]
        quadratic = [loadings @ loadings.T, 2 * unit * Q.T @ Q, (unit * T).T @ (unit * T)]
        return np.array(linear), noisy_gram * np.array(quadratic)

    def errors_by_ridge(self, mean_square: float, count: int) -> Array:
        """The held-out sum of squares with the first picks, for each of `RIDGES`. One eigenbasis serves them all."""
        X, unit = self.X[:, :count], self.fold.n_train * mean_square
        values, vectors = np.linalg.eigh((X.T @ X + np.diag(self.fold.n_train * self.noise[:count])) / unit)
        T = np.pad(vectors, ((0, len(self.noise) - len(vectors)), (0, 0))) / np.sqrt(unit)
        (linear, quadratic), inverse = self._terms(T, unit), 1 / (np.maximum(values, 0) + RIDGES[:, None])
        terms = np.vecdot(inverse @ quadratic, inverse) - 2 * np.pad(linear @ inverse.T, ((0, 1), (0, 0)))
        return self.null + np.polynomial.polynomial.polyval(RIDGES, terms, tensor=False)

    def _triangle(self, ridge: float) -> Array:
        """An upper triangular T, so that its leading blocks serve the first picks."""
        penalties = np.diag(np.sqrt(self.fold.n_train * (ridge + self.noise)))
        return np.linalg.inv(np.linalg.qr(np.vstack([self.X, penalties]), mode="r"))

    def errors_by_count(self, ridge: float, count: int) -> Array:
        """The held-out sum of squares with the first 0, 1, ..., `count` picks."""
        linear, quadratic = (
            terms.sum(axis=0) for terms in self._terms(self._triangle(ridge), self.fold.n_train * ridge)
        )
        changes = 2 * np.tril(quadratic, -1).sum(axis=1) + quadratic.diagonal() - 2 * linear
        # Under a budget, a fold may afford fewer picks than the whole data does.
        return np.maximum(self.null + np.cumsum(np.pad(changes, (1, count - len(changes)))), 0)

    def errors_by_column(self, ridge: float, positions: Array, slab: Array) -> Array:
        """The held-out sums of squares of the columns at these positions."""
        fold, T, sums = self.fold, self._triangle(ridge), np.empty(len(positions))
        Q, Q_test = self.X @ T, self.X_test @ T
        for strip in strips(len(positions)):
            train, test = fold.parts(slab[:, strip])
            loadings = Q.T @ train
            picked, own = np.nonzero(self.columns[:, None] == positions[strip])
            loadings[:, own] += fold.n_train * ridge * T[picked].T
            sums[strip] = fold.signs @ (test - Q_test @ loadings) ** 2
            if self.noise.any():
                sums[strip] += fold.n_test * self.noise @ (T @ loadings) ** 2
        return sums


def best_ridge(regressions: list[FoldRegression], spectrum: Spectrum) -> tuple[float, float]:
    """The ridge with the least held-out error, and that error. Of ridges that rounding tells apart, the smallest."""
    mean_square, n_columns = spectrum.mean_square, len(spectrum.squares)
    # With nearly every column picked, the last picks are held back, or nothing would be left to predict.
    errors = np.sum([each.errors_by_ridge(mean_square, 4 * n_columns // 5) for each in regressions], axis=0)
    slack = RIDGES[0] * sum(regression.null for regression in regressions)
    return float(mean_square * RIDGES[np.argmax(errors <= errors.min() + abs(slack))]), float(errors.min())


@dataclass(frozen=True)
class HeldOut:
    """Mean squared errors of a held-out row.

    `by_count` is summed over the columns, of shape (folds, picks + 1), and `weights` are the folds' shares.
    `spread` is in proportion to each column's error with all the picks. None stands for the errors on the fitted rows.
    """

    by_count: Array
    weights: Array
    spread: Array | None

    def by_column(self, spread: Array, squares: Array) -> Array:
        """The final picks have seen the held-out rows, so their errors are scaled up to the honest total."""
        # Rounding sets a floor, which also keeps a pick's own error from being divided by as zero.
        spread = np.maximum(spread, np.finfo(float).eps * squares)
        return spread / spread.sum() * (self.weights @ self.by_count[:, -1])


def ridge_by_gcv(values: Array, explained: Array, total: float, n: int, mean_square: float) -> float:
    """Generalised cross-validation (Golub, Heath and Wahba 1979), for more picks than folds can afford.

    `values` are the picks' singular values, and `explained` the part of the `total` along each left vector.
    """
    ridges = mean_square * RIDGES
    shrunk = 1 / (1 + values**2 / (n * ridges[:, None]))
    residuals = max(total - explained.sum(), RIDGES[0] * total) + shrunk**2 @ explained
    freedom = max(n - 1 - len(values), 0) + shrunk.sum(axis=1)
    return float(ridges[np.argmin(residuals / freedom**2)])


@dataclass(frozen=True)
class Estimator:
    """The same estimate for new readings, from the picks' SVD: C = Qc·S·Vᵀ, and `coordinates` is V·S.

    `ridge` and `noise`, which is one for each pick, are variances times n.
    """

    coordinates: Array
    ridge: float
    noise: Array

    @property
    def penalties(self) -> Array:
        return self.ridge + self.noise

    @property
    def trust(self) -> Array:
        """The weight of a pick's own reading in its estimate, beside that of the regression."""
        return np.divide(self.ridge, self.penalties, out=np.ones(len(self.noise)), where=self.penalties > 0)

    def fitted_errors(self, picks: Array, loadings: Array, squares: Array) -> Array:
        """Each column's sum of squared errors on the fitted rows, from QcᵀA and the columns' `squares`."""
        Z, weights = self.coordinates, self._weights(np.ones(len(picks), bool))
        hat = Z.T @ weights
        explained = hat + hat.T - hat.T @ hat - (weights.T * self.noise) @ weights
        errors = squares - np.einsum("ij,ij->j", explained @ loadings, loadings)
        own = weights @ Z.T * (1 - self.trust) + np.diag(self.trust)
        errors[picks] = np.sum((Z.T - Z.T @ own) ** 2, axis=0) + self.noise @ own**2
        return errors

    def _weights(self, live: Array) -> Array:
        """What takes these picks' readings to scores on Qc."""
        Z, penalties = self.coordinates[live], self.penalties[live]
        if live.all() and not np.ptp(penalties):
            return Z / ((Z**2).sum(axis=0) + penalties[0])
        penalties = np.maximum(penalties, RIDGES[0] * np.vdot(Z, Z) / len(self.penalties))
        weighted = Z / penalties[:, None]
        return np.linalg.solve(Z.T @ weighted + np.eye(Z.shape[1]), weighted.T).T

    def __call__(self, readings: Array) -> Array:
        """Scores on Qc, and then the picks' own estimates. A NaN reading is left out, and none at all give NaN."""
        dead = np.isnan(readings)
        scores = readings @ self._weights(np.ones(readings.shape[1], bool))
        gappy = np.flatnonzero(dead.any(axis=1) & ~dead.all(axis=1))
        patterns, codes = np.unique(dead[gappy], axis=0, return_inverse=True)
        ends = np.cumsum(np.bincount(codes.ravel()))
        for pattern, rows in zip(patterns, np.split(gappy[np.argsort(codes.ravel())], ends), strict=False):
            scores[rows] = readings[np.ix_(rows, ~pattern)] @ self._weights(~pattern)
        smoothed = scores @ self.coordinates.T
        return np.hstack([scores, smoothed + np.where(dead, 0, self.trust * (readings - smoothed))])

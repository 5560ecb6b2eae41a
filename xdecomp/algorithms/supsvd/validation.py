"""The share of each score that the covariates explain in rows whose covariates the fit did not see."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...matrix import Array
from .regression import Regression
from .search import Optimum
from .statistics import Statistics

# Loadings are fitted anew in each fold where chance could add more than this to a share.
_CHANCE_SHARE = 0.02


def needs_refit(statistics: Statistics, optimum: Optimum, n: float, is_sparse: bool) -> bool:
    """Whether the loadings may have turned towards noise that the covariates happen to fit.

    In the best direction, q covariates fit ``se2 (√p + √q)² / n`` of pure noise. A loading follows them in the
    proportion 1 − reliability. With c non-zeros, ``2 c log(e p / c)`` takes the place of p.
    """
    estimate, (p, q) = optimum.estimate, (statistics.n_features, statistics.cross.shape[1])
    count = np.count_nonzero(optimum.loadings, axis=0).max(initial=1) if is_sparse else p
    p = min(p, 2 * count * np.log(np.e * p / count))
    chance = estimate.noise_variance * (np.sqrt(p) + np.sqrt(q)) ** 2 / n
    return bool(np.any((1 - estimate.reliability) * chance > _CHANCE_SHARE * optimum.projected.diagonal()))


@dataclass(frozen=True)
class Fold:
    """The weights of the training rows and of the held-out ones, and the former's design, with the intercept last."""

    train: Array
    test: Array
    design: Array

    @classmethod
    def of(cls, split: tuple[Array, Array], covariates: Array, weights: Array, modes: Array | None) -> Fold:
        train, test = (weights * (np.bincount(rows, minlength=len(weights)) > 0) for rows in split)
        design = Regression.of(covariates, train, modes).design(covariates)
        return cls(train, test, np.column_stack([design, np.full(len(train), train.sum() ** -0.5)]))

    def operand(self) -> Array:
        """Its product with a score is the score's coefficients from the training rows, then its test moments."""
        return np.hstack([self.design * self.train[:, None], self.design * self.test[:, None]])

    def products(self, scores: Array) -> Array:
        """``operand().T @ scores``."""
        return np.vstack([self.design.T @ (scores * weights[:, None]) for weights in (self.train, self.test)])

    def sums(self, products: Array, scores: Array) -> Array:
        """Over the held-out rows, for each score t: ``Σ t² − Σ (t − prediction)²``, ``Σ t²``, and the weight.

        `products` are those of the scores of the fold's own loadings.
        """
        (coef, moments), rows = np.split(products, 2), np.flatnonzero(self.test)
        weights, predicted = self.test[rows], self.design[rows] @ coef
        saved = 2 * (coef * moments).sum(axis=0) - weights @ predicted**2
        return np.stack([saved, weights @ scores[rows] ** 2, np.full(len(saved), weights.sum())])


def matched(own: Array, axes: Array) -> Array:
    """A fold's orthonormal loadings, rotated onto the full fit's. One that has no counterpart fades out."""
    left, cosines, right = np.linalg.svd(own.T @ axes)
    return own @ (left * np.minimum(2 * cosines, 1)) @ right


def supervised_ratio(sums: Array, noise: Array) -> Array:
    """From the folds' `sums`, and the variance that the noise E adds to each projection, which is no part of U."""
    saved, squares, weight = sums
    # A score fainter than the noise is measured against the noise, since its own variance is too uncertain.
    return np.clip(saved / np.maximum(squares - weight * noise, weight * noise), 0, 1)

"""How well the covariates predict the scores in rows that the regression did not see, under each ridge."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from ...matrix import Array, effective_rows, side_by_side
from ...validation import Curve, Splits, ridge_candidates
from .regression import Regression
from .search import ROUGH_TOL, Optimum, basis_bytes
from .study import Study

# Loadings are fitted anew in each fold where chance could add more than this to a share.
_CHANCE_SHARE = 0.02
# A ridge that saves less than this share of the held-out error is not worth leaving least squares for.
_LEAST_SAVING = 1e-3
# This multiple of the largest eigenvalue leaves the covariates no effect, and the fit is PCA.
_NO_EFFECT = 1e9


class _Savings(NamedTuple):
    """For a fold's orthonormal `loadings` (features, k), its test rows' scores T and their predictions P.

    `saved` is ``Tᵀ T − (T − P)ᵀ (T − P)``, weighted, for each ridge: (ridges, k, k).
    """

    loadings: Array
    saved: Array


@dataclass(frozen=True)
class HeldOut:
    """A fold's fit sees all of X, but only its training rows' covariates, so all folds share one covariance."""

    study: Study
    splits: Splits
    ridges: Array
    folds: list[_Savings]

    @classmethod
    def of(cls, study: Study, optimum: Optimum, splits: Splits) -> tuple[Array, HeldOut]:
        """Also the data on the estimate's axes, which shares a read with the folds."""
        axes, matrix, values = optimum.estimate.loadings, study.matrix, study.regression.values
        ridges = np.array([study.ridge])
        if study.settings.ridge is None:
            ridges = np.append(_NO_EFFECT * values.max(initial=1), ridge_candidates(values, 4))
        covariates = study.principal_covariates() if splits else np.empty(0)

        def kept(number: int, scores: Array) -> _Savings:
            fold = _Fold(study, covariates, *splits[number])
            return _Savings(axes, fold.saved(fold.products(scores), ridges))

        def refitted(number: int) -> _Savings:
            fold = _Fold(study, covariates, *splits[number])
            products = matrix.T @ fold.operand()
            cross = products[:, : len(fold.regression.values)] * np.sqrt(
                fold.regression.shrinkage(study.search_ridge)
            )
            own = study.settings.maximise(study.statistics.explaining(cross), axes.shape[1], ROUGH_TOL)
            return _Savings(own.estimate.loadings, fold.saved(products.T @ own.estimate.loadings, ridges))

        if not needs_refit(study, optimum):
            projections = matrix @ axes
            return projections, cls(study, splits, ridges, [kept(n, projections) for n in range(len(splits))])
        passes: list[Callable[[], Any]] = [lambda: matrix @ axes]
        passes += [partial(refitted, number) for number in range(len(splits))]
        state = basis_bytes(*axes.shape) + 3 * study.cross.nbytes
        projections, *folds = side_by_side(call, passes, matrix, state)
        return projections, cls(study, splits, ridges, folds)

    def best_ridge(self, projections: Array) -> float:
        """The one with the least error, unless least squares came first, has skill, and is within a standard error."""
        if not self.folds or len(self.ridges) == 1:
            return self.study.ridge
        weights, squares = self.study.weights, np.vecdot(projections, projections)
        losses = [
            (weights[test] @ squares[test] - np.trace(fold.saved, axis1=1, axis2=2)) / weights[test].sum()
            for test, fold in zip(self.splits.tests, self.folds, strict=True)
        ]
        curve = Curve.of(losses, self.splits, weights)
        # The first candidate predicts nothing, and the last is 0.
        null, plain = curve.mean[[0, -1]]
        saving = Curve.of(curve.losses[:, [-1]] - curve.losses[:, [curve.best]], self.splits, weights)
        doubt = saving.error[0] if plain < null and len(self.folds) > 1 else 0
        is_needless = saving.mean[0] <= max(doubt, _LEAST_SAVING * plain)
        return 0.0 if is_needless and not self.study.ridge else float(self.ridges[curve.best])

    def variances(self, ridge: float, axes: Array, mixing: Array, projections: Array) -> tuple[Array, Array]:
        """Of the scores ``projections @ mixing.T`` in the held-out rows: in all, and what the covariates predict."""
        at, saved = np.abs(self.ridges - ridge).argmin(), np.zeros(len(mixing))
        for fold in self.folds:
            turn = mixing @ _rotation(fold.loadings, axes).T
            saved += np.vecdot(turn @ fold.saved[at], turn)
        times = np.bincount(np.concatenate(self.splits.tests), minlength=len(projections))
        weights = self.study.weights * times
        return weights @ (projections @ mixing.T) ** 2 / weights.sum(), saved / weights.sum()


def needs_refit(study: Study, optimum: Optimum) -> bool:
    """Whether the loadings may have turned towards noise that the covariates happen to fit.

    In the best direction, q covariates fit ``se2 (√p + √q)² / n`` of pure noise. A loading follows them in the
    proportion 1 − reliability. With c non-zeros, ``2 c log(e p / c)`` takes the place of p.
    """
    estimate, p, q = optimum.estimate, study.statistics.n_features, len(study.regression.values)
    count = p if study.settings.counts is None else np.count_nonzero(optimum.loadings, axis=0).max(initial=1)
    p = min(p, 2 * count * np.log(np.e * p / count))
    chance = estimate.noise_variance * (np.sqrt(p) + np.sqrt(q)) ** 2 / effective_rows(study.weights)
    return bool(np.any((1 - estimate.reliability) * chance > _CHANCE_SHARE * optimum.projected.diagonal()))


class _Fold:
    """`design` is orthonormal in the training rows, and has the intercept last."""

    def __init__(self, study: Study, covariates: Array, train: Array, test: Array) -> None:
        weights = study.weights
        self.train, self.test = (
            weights * (np.bincount(rows, minlength=len(weights)) > 0) for rows in (train, test)
        )
        self.regression = Regression.of(covariates, self.train, standardize=False)
        intercept = np.full(len(weights), self.train.sum() ** -0.5)
        self.design = np.column_stack([self.regression.whitened(covariates), intercept])

    def operand(self) -> Array:
        """Its product with a score is the score's coefficients from the training rows, then its test moments."""
        return np.hstack([self.design * self.train[:, None], self.design * self.test[:, None]])

    def products(self, scores: Array) -> Array:
        """``operand().T @ scores``."""
        return np.vstack([self.design.T @ (scores * weights[:, None]) for weights in (self.train, self.test)])

    def saved(self, products: Array, ridges: Array) -> Array:
        (coef, moments), rows = np.split(products, 2), np.flatnonzero(self.test)
        shrunk = (
            np.pad(self.regression.shrinkage(ridges), ((0, 0), (0, 1)), constant_values=1)[..., None] * coef
        )
        held = self.design[rows]
        both, gram = shrunk.mT @ moments, (held.T * self.test[rows]) @ held
        return both + both.mT - shrunk.mT @ np.tensordot(gram, shrunk, (1, 1)).swapaxes(0, 1)


def _rotation(own: Array, axes: Array) -> Array:
    """What turns a fold's orthonormal loadings onto the full fit's. One that has no counterpart fades out."""
    left, cosines, right = np.linalg.svd(own.T @ axes)
    return (left * np.minimum(2 * cosines, 1)) @ right

"""Predicting every column from the picks, and the error of that on held-out rows.

With G = AᵀA over n rows, the columns are modelled with covariance G/n + ridge·I, and a reading adds its own noise
of variance N. The estimate from readings y of the picks P is the conditional mean

    y · (G[P, P] + n·(ridge + N))⁻¹ · (G + n·ridge·I)[P, :].

That is ridge regression for the other columns. A pick without noise is estimated by its reading.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...matrix import Array
from ...runtime import report
from .folds import SAMPLE, FoldData, FoldRows, StandIn
from .search import strips

# As shares of the data's mean square: from none that matters, to enough to predict the mean.
RIDGES = 10.0 ** np.arange(-12, 3.1, 0.25)
# Picks that outnumber both this and the rows are judged in the rows' space, which is smaller, at a ladder of counts.
_MANY_PICKS, _LADDER_STEP = 512, 1.15


class Picks(NamedTuple):
    """Positions among the candidates, and how many of them the first 0, 1, ... picks have."""

    columns: Array
    ends: Array


@dataclass(frozen=True)
class Contest:
    """What the folds judge: picking among these ascending `candidates`, and predicting from the picks.

    ``pick(X, Y, n)`` is the method, on a fold's n training rows, and `final` is what it gave on all the rows.
    `noise` and `is_target` run over the candidates. `ridges` are the variances to try, ascending.
    """

    candidates: Array
    pick: Callable[[Array, Array, float], Picks]
    final: Picks
    noise: Array
    is_target: Array
    n_targets: int
    ridges: Array

    def judged(self, picks: Array) -> Array:
        """Those that choose the ridge. Were nearly every target picked, nothing would be left to predict."""
        return picks[np.cumsum(self.is_target[picks]) <= 0.8 * self.n_targets]

    def by_pick(self, errors: Array, picks: Picks) -> Array:
        """From errors by the count of columns. Under a budget, a fold may afford fewer picks than all the rows do."""
        return np.pad(errors[picks.ends], (0, len(self.final.ends) - len(picks.ends)), "edge")


@dataclass(frozen=True)
class HeldOut:
    """`by_count` (folds, picks + 1) is a held-out row's mean sum of squared errors over the targets, at this `ridge`.

    `spread` is in proportion to each target's error with the final picks. None stands for those on the fitted rows.
    """

    ridge: float
    by_count: Array
    spread: Array | None


def best_ridge(ridges: Array, errors: Array) -> float:
    """Of ridges that only rounding tells apart, the smallest."""
    return float(ridges[np.argmax(errors <= errors.min() + RIDGES[0] * errors[-1])])


def held_out_errors(data: FoldData, contest: Contest) -> HeldOut:
    """Each fold is made again when it is needed, so that many folds hold no more than one."""
    rows, chosen, errors = StandIn.of(data, contest.candidates), list[Picks](), np.zeros(len(contest.ridges))
    for fold in rows:
        targets = fold.parts(rows.Y)
        chosen.append(contest.pick(fold.parts(rows.X)[0], targets[0], fold.n_train))
        regression = _Regression(rows, fold, contest, contest.judged(chosen[-1].columns))
        errors += regression.errors_by_ridge(contest.ridges, *targets)
        report("cross-validating", len(chosen), len(data.splits))
    ridge, by_count = best_ridge(contest.ridges, errors), []
    for fold, picks in zip(rows, chosen, strict=True):
        errors = _Regression(rows, fold, contest, picks.columns).errors_by_count(ridge, *fold.parts(rows.Y))
        by_count.append(contest.by_pick(errors, picks) / fold.n_test)
    if rows.is_sample:
        # A ratio estimator: the sample gives the share that is unexplained, and the data its size.
        factor = data.mean_square() * (rows.ones @ rows.ones) / (np.vdot(rows.Y, rows.Y) or 1)
        return HeldOut(ridge, factor * np.array(by_count), None)
    # With several rows a pick, the fitted rows show well enough how the error is spread, and cost no pass.
    if rows.n_targets > SAMPLE and len(data.weights) >= 4 * len(contest.final.columns):
        return HeldOut(ridge, np.array(by_count), None)
    return HeldOut(ridge, np.array(by_count), _spread(data, contest, rows, ridge))


def _spread(data: FoldData, contest: Contest, rows: StandIn, ridge: float) -> Array:
    """Each target's held-out error with the final picks."""
    picks = contest.final.columns
    if len(rows.X) == len(data.weights) and len(contest.candidates) < contest.n_targets:
        # The picks alone need fewer stand-in rows, and every target is about to be held on them.
        own, picks = np.sort(picks), np.argsort(np.argsort(picks))
        contest = replace(
            contest,
            candidates=contest.candidates[own],
            noise=contest.noise[own],
            is_target=contest.is_target[own],
        )
        rows = StandIn.of(replace(data, scores=None), contest.candidates, all_targets=True)
    errors = np.zeros(data.matrix.shape[1])
    for positions, slab in rows.slabs():
        for fold in rows:
            errors[positions] += _Regression(rows, fold, contest, picks).errors_of(ridge, positions, slab)
    return errors[data.target_columns]


def _inverse_root(X: Array, penalties: Array) -> Array:
    """An upper triangular T with TTᵀ = (XᵀX + diag(penalties))⁻¹. Its leading blocks serve the first columns."""
    triangle: Any = np.linalg.qr(np.vstack([X, np.diag(np.sqrt(penalties))]), mode="r")
    return lapack.dtrtri(triangle)[0] if triangle.size else triangle


class _Regression:
    """One fold's regression on these picks. Errors are sums of squares over the held-out rows."""

    def __init__(self, rows: StandIn, fold: FoldRows, contest: Contest, picks: Array) -> None:
        self.fold, self.noise, self.is_target = fold, contest.noise[picks], contest.is_target[picks]
        self.columns, (self.X, self.X_test) = contest.candidates[picks], fold.parts(rows.X[:, picks])
        self.most = max(len(self.X), _MANY_PICKS)

    def _terms(self, T: Array, unit: float, Y: Array, Y_test: Array) -> tuple[Array, Array]:
        """The error is ‖Y_test‖² − 2·Σ linear + Σ quadratic, where (G[P, P] + n·(ridge + N))⁻¹ = TTᵀ.

        Each is given by its coefficients as a polynomial in n·ridge / unit, which enters through the picks that
        are targets. Multiplying by T first keeps small directions accurate.
        """
        X, X_test, own = (
            self.X[:, : len(T)],
            self.X_test[:, : len(T)],
            unit * T * self.is_target[: len(T), None],
        )
        Q, Q_test = X @ T, X_test @ T
        loadings, mixed = Q.T @ Y, Q.T @ (X @ own)
        linear = [np.vecdot(Q_test.T @ Y_test, loadings), np.vecdot(Q_test.T, (X_test @ own).T)]
        quadratic = [loadings @ loadings.T, mixed + mixed.T, own.T @ own]
        noisy_gram = Q_test.T @ Q_test + self.fold.n_test * (T.T * self.noise[: len(T)]) @ T
        return np.array(linear), noisy_gram * np.array(quadratic)

    def errors_by_ridge(self, ridges: Array, Y: Array, Y_test: Array) -> Array:
        """One eigenbasis serves them all."""
        X, n, unit = self.X, self.fold.n_train, self.fold.n_train * ridges[-1] / RIDGES[-1]
        span = np.linalg.qr(X.T)[0] if X.shape[1] > self.most else np.eye(X.shape[1])
        values, vectors = np.linalg.eigh(
            ((own := X @ span).T @ own + n * (span.T * self.noise) @ span) / unit
        )
        linear, quadratic = self._terms(span @ vectors / np.sqrt(unit), unit, Y, Y_test)
        inverse = 1 / (np.maximum(values, 0) + (shares := n * ridges / unit)[:, None])
        terms = np.vecdot(inverse @ quadratic, inverse) - 2 * np.pad(linear @ inverse.T, ((0, 1), (0, 0)))
        return np.vdot(Y_test, Y_test) + np.polynomial.polynomial.polyval(shares, terms, tensor=False)

    def errors_by_count(self, ridge: float, Y: Array, Y_test: Array) -> Array:
        """With the first 0, 1, ... columns."""
        n, count = self.fold.n_train, len(self.noise)
        T = _inverse_root(self.X[:, : self.most], n * (ridge + self.noise[: self.most]))
        linear, quadratic = (terms.sum(axis=0) for terms in self._terms(T, n * ridge, Y, Y_test))
        changes = 2 * np.tril(quadratic, -1).sum(axis=1) + quadratic.diagonal() - 2 * linear
        counts, errors = list(range(len(T) + 1)), list(np.cumsum([np.vdot(Y_test, Y_test), *changes]))
        while counts[-1] < count:
            counts.append(min(int(_LADDER_STEP * counts[-1]), count))
            errors_of, own_change = self._ridge_regression(ridge, counts[-1])
            errors.append(errors_of(Y, Y_test).sum() + own_change.sum())
        return np.maximum(np.interp(np.arange(count + 1), counts, errors), 0)

    def errors_of(self, ridge: float, positions: Array, slab: Array) -> Array:
        """Of each column of the slab, whose ascending positions these are."""
        errors_of, own_change = self._ridge_regression(ridge, len(self.noise))
        errors = np.hstack([errors_of(*self.fold.parts(slab[:, strip])) for strip in strips(len(positions))])
        is_here = np.isin(self.columns, positions)
        errors[np.searchsorted(positions, self.columns[is_here])] += own_change[is_here]
        return errors

    def _ridge_regression(self, ridge: float, count: int) -> tuple[Callable[[Array, Array], Array], Array]:
        """The errors of any columns under plain ridge regression on the first picks, and what changes for the picks.

        A pick's estimate is (1 − trust) of that, and `trust` of its own reading.
        """
        X, X_test, noise, fold = self.X[:, :count], self.X_test[:, :count], self.noise[:count], self.fold
        penalties = fold.n_train * (ridge + noise)
        # (XᵀX + diag(penalties))⁻¹ Xᵀ = weights @ basis.T, in the smaller of the two spaces.
        if count <= len(X):
            basis = X @ (weights := _inverse_root(X, penalties))
        else:
            basis = _inverse_root((X / np.sqrt(penalties)).T, np.ones(len(X)))
            weights = (X / penalties).T @ basis
        scores, carried = X_test @ weights, fold.n_test * (weights.T * noise) @ weights

        def errors_of(train: Array, test: Array) -> Array:
            loadings = basis.T @ train
            errors = np.sum((test - scores @ loadings) ** 2, axis=0)
            return errors + np.sum(carried @ loadings * loadings, axis=0) if noise.any() else errors

        trust, hat = ridge / (ridge + noise), np.vecdot(weights, X.T @ basis)
        own_noise = fold.n_test * noise * trust * (2 * (1 - trust) * hat + trust)
        return errors_of, self.is_target[:count] * (own_noise - trust * (2 - trust) * errors_of(X, X_test))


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

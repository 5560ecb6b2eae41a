"""Held-out errors of data with gaps.

A filled value is no evidence. So each fold takes its means and covariances from its own rows, and is judged as
`score` would judge it: on the values that were observed, from the picks that have a reading.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...linalg.roots import gram_root
from ...matrix import Array, planner, resample, side_by_side
from ...matrix.sample import design_of, with_gaps
from ...runtime import check_fits
from .folds import SAMPLE, FoldData
from .regression import Contest, HeldOut, Picks, best_ridge

# Each fold holds its rows densely, so a long record's targets are sampled down to about this many cells.
_CELLS = 2**20
# Each held-out value is predicted from every count of picks. Past this many predictions, rows are sampled.
_PREDICTIONS = 2**25


def held_out_errors_with_gaps(data: FoldData, contest: Contest) -> HeldOut:
    count, n_folds, candidates = len(contest.final.columns), len(data.splits), contest.candidates
    rows = data.sampled_rows(max(SAMPLE // 2, 50 * count))
    targets, chances = data.sampled_targets(max(_CELLS / len(rows), 256), candidates)
    columns, is_sample = np.union1d(candidates, targets), len(targets) < len(data.target_columns)
    if n_folds > 10:
        what = f"Cross-validating {count:,} columns with gaps over {n_folds:,} splits"
        check_fits(16 * n_folds * count * len(targets), what, "Pass fewer folds as cv, or cv=0")
    part = _within(data, rows, columns, np.searchsorted(columns, targets))
    most, ridges = max(_PREDICTIONS // (n_folds * len(targets) * (count + 16)), 32), contest.ridges[::2]

    def run(number: int) -> tuple[_HeldRows, Picks, _Model, _Model, Array]:
        rng = np.random.default_rng([data.seed, number])
        train, test = (np.flatnonzero(np.isin(rows, own, kind="table")) for own in data.splits[number])
        held, training = _fold(part, train, np.sort(rng.permutation(test)[:most]))
        own = np.searchsorted(columns, candidates)
        picks = contest.pick(training[:, own], training[:, part.targets] / np.sqrt(chances), len(train))
        model, final, judged = (
            _Model.of(held, training, len(train), own[chosen], contest.noise[chosen], rng)
            for chosen in (picks.columns, contest.final.columns, contest.judged(picks.columns))
        )
        return held, picks, model, final, judged.errors_by_ridge(held, ridges)

    state = 8 * 4 * len(rows) * len(columns)
    folds, chosen, models, finals, by_ridge = zip(
        *side_by_side(run, range(n_folds), part.matrix, state), strict=True
    )
    # A column stands for all its rows, and for the columns that were not drawn.
    shares = chances * sum(held.weights.sum(axis=0) for held in folds) / sum(held.total for held in folds)
    worth = 1 / np.where(shares > 0, shares, np.inf)
    ridge = best_ridge(ridges, sum(by_ridge) @ worth)
    by_count = np.array(
        [
            contest.by_pick(model.errors_by_count(held, ridge) @ worth, picks) / held.total
            for held, picks, model in zip(folds, chosen, models, strict=True)
        ]
    )
    if is_sample or len(rows) < len(data.weights):
        # A ratio estimator: the sample gives the share that is unexplained, and the data its size.
        squares = part.weighted.column_squares()[part.targets] @ (1 / chances) / part.weights.sum()
        by_count *= data.mean_square() / (squares or 1)
    if is_sample:
        return HeldOut(ridge, by_count, None)
    errors = sum(
        final.errors_by_ridge(held, np.array([ridge]))[0] for held, final in zip(folds, finals, strict=True)
    )
    return HeldOut(ridge, by_count, np.where(shares > 0, errors * worth, np.mean(errors * worth)))


def _within(data: FoldData, rows: Array, columns: Array, targets: Array) -> FoldData:
    matrix, pairwise = data.matrix.take(rows, columns), data.pairwise
    weighted = matrix.T.scaled(np.sqrt(data.weights[rows])).T
    if data.standardize:
        # Folds give each column back the mean square that it has in all the rows.
        squares = data.weighted.column_squares()[columns] * len(rows) / len(data.weights)
        matrix = replace(matrix, known=matrix.known._replace(weighted_squares=squares))
    pairwise = None if pairwise is None else pairwise.within(rows, columns)
    return replace(
        data, matrix=matrix, weighted=weighted, weights=data.weights[rows], targets=targets, pairwise=pairwise
    )


@dataclass(frozen=True)
class _HeldRows:
    """A fold's held-out rows, on its own `scale`. `readings` has NaN for gaps, and `values`, of the targets, has 0.

    `weights`, of each value, are 0 in a gap, and `total` is the rows' own.
    """

    readings: Array
    scale: Array
    targets: Array
    values: Array
    weights: Array
    total: float

    def strips(self, cells: int) -> Iterator[slice]:
        """Of rows that each need this many cells."""
        step = planner.TILE_CELLS // (4 * max(cells, 1)) + 1
        return (slice(start, start + step) for start in range(0, len(self.values), step))


def _fold(data: FoldData, train: Array, test: Array) -> tuple[_HeldRows, Array]:
    """The held-out rows, and rows whose products are the training rows' covariances times their number."""
    matrix, pairwise, targets = data.matrix, data.pairwise, data.target_columns
    weights = np.bincount(train, data.weights[train], len(data.weights))
    sample = resample(matrix, weights, center=data.center, standardize=data.standardize and pairwise is None)
    if pairwise is None:
        training = sample.weighted.select(rows=train).to_dense()
    else:
        pairwise = replace(
            pairwise if sample.slopes is None else pairwise.about(sample.matrix), weights=sample.weights
        )
        training = gram_root(pairwise.gram(pairwise.sums([train])[0], train))
    # A column without a value in these rows has no baseline of its own.
    readings = (with_gaps(matrix).select(rows=test).to_dense() - sample.center * sample.varies) / sample.scale
    if (design := design_of(matrix)) is not None and sample.slopes is not None:
        readings -= design[test, 1:] @ (sample.slopes * sample.varies / sample.scale)
    present, own = ~np.isnan(readings[:, targets]), data.weights[test]
    values = np.where(present, readings[:, targets], 0)
    return _HeldRows(readings, sample.scale, targets, values, own[:, None] * present, own.sum()), training


@dataclass(frozen=True)
class _Model:
    """As in `regression`, over n: `gram` is G[P, P] + n·N, `cross` is G[P, targets], and `own` is I[P, targets].

    `jitter` is one draw of the held-out readings' noise. Errors are weighted sums of squares, for each target.
    """

    picks: Array
    gram: Array
    cross: Array
    own: Array
    noise: Array
    jitter: Array

    @classmethod
    def of(
        cls, held: _HeldRows, training: Array, n: int, picks: Array, noise: Array, rng: np.random.Generator
    ) -> _Model:
        cross, noise = training[:, picks].T @ training / n, noise / held.scale[picks] ** 2
        jitter = np.sqrt(noise) * rng.standard_normal((len(held.values), len(picks)))
        gram, own = cross[:, picks] + np.diag(noise), picks[:, None] == held.targets
        return cls(picks, gram, cross[:, held.targets], own, noise, jitter)

    def _live_grams(self, readings: Array, ridge: float) -> Array:
        """For each row, the matrix to invert, in which a pick without a reading is related to no other."""
        live = ~np.isnan(readings)
        return self.gram * (
            live[:, :, None] & live[:, None] | np.eye(len(self.picks), dtype=bool)
        ) + ridge * np.eye(len(self.picks))

    def errors_by_ridge(self, held: _HeldRows, ridges: Array) -> Array:
        squares = np.zeros((len(ridges), len(held.targets)))
        picked, columns = np.nonzero(self.own)
        for rows in held.strips(squares.size + self.gram.size):
            readings = held.readings[rows, self.picks] + self.jitter[rows]
            values, vectors = np.linalg.eigh(self._live_grams(readings, 0))
            solved = (
                np.nan_to_num(readings)[:, None]
                @ vectors
                / (np.maximum(values, 0)[:, None] + ridges[:, None])
            )
            solved = solved @ vectors.mT * ~np.isnan(readings)[:, None]
            errors = solved @ self.cross - held.values[rows, None]
            errors[:, :, columns] += ridges[:, None] * solved[:, :, picked]
            squares += np.einsum("icj,icj,ij->cj", errors, errors, held.weights[rows])
        return squares * held.scale[held.targets] ** 2

    def errors_by_count(self, held: _HeldRows, ridge: float) -> Array:
        """With the first 0, 1, ... columns."""
        squares, cross = np.zeros((len(self.picks) + 1, len(held.targets))), self.cross + ridge * self.own
        squares[0] = np.einsum("ij,ij,ij->j", held.values, held.values, held.weights)
        for rows in held.strips(squares.size + self.gram.size):
            readings, weights = held.readings[rows, self.picks], held.weights[rows]
            # Lower triangular, so that each pick adds one term to the estimate from those before it.
            whitening = np.linalg.inv(np.linalg.cholesky(self._live_grams(readings, ridge)))
            whitening *= ~np.isnan(readings)[:, None]
            scores, loadings = whitening @ np.nan_to_num(readings)[:, :, None], whitening @ cross
            errors = (scores * loadings).cumsum(axis=1) - held.values[rows, None]
            squares[1:] += np.einsum("icj,icj,ij->cj", errors, errors, weights)
            if self.noise.any():
                carried = (whitening * self.noise) @ whitening.mT
                added = loadings * ((np.tril(carried) + np.tril(carried, -1)) @ loadings)
                squares[1:] += np.einsum("icj,ij->cj", added, weights).cumsum(axis=0)
        return squares * held.scale[held.targets] ** 2

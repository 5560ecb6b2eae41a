"""Held-out errors of data whose gaps are filled with the mean.

A filled value is no evidence. So each fold fills, centres and scales from its own rows, and is judged as `score`
would judge it: on the values that were observed, from the picks that have a reading.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...matrix import Array, Matrix, planner, resample, side_by_side
from ...matrix.sample import with_gaps
from .folds import SAMPLE, Splits, sample_of_columns

# Each held-out value is predicted from every count of picks. Past this many predictions, rows are sampled.
_PREDICTIONS = 2**26


@dataclass(frozen=True)
class GappyFolds:
    """The rows of `matrix` are not weighted."""

    matrix: Matrix
    weights: Array
    splits: Splits
    center: bool
    standardize: bool
    seed: int

    def errors_by_count(self, picks: Sequence[Array], noise: Array, ridge: float, count: int) -> Array:
        """A row's mean sum of squared errors, of shape (folds, count + 1), for each fold's own picks."""
        p = self.matrix.shape[1]
        columns, chances = np.arange(p), np.ones(p)
        if p > SAMPLE:
            columns, chances = sample_of_columns(self.matrix, np.concatenate(picks), self.seed)
        most = max(_PREDICTIONS // (len(self.splits) * len(columns) * count), 32)

        def run(number: int) -> tuple[Array, Array, float]:
            rng = np.random.default_rng([self.seed, number])
            train, test = (
                np.sort(rng.permutation(rows)[:size])
                for rows, size in zip(self.splits[number], (max(SAMPLE, 50 * count), most), strict=True)
            )
            own = columns.searchsorted(picks[number])
            return self._fold(
                self.matrix.select(columns=columns), train, test, own, noise[picks[number]], ridge
            )

        state = 8 * len(columns) * (most + 2 * count)
        squares, observed, totals = zip(
            *side_by_side(run, range(len(picks)), self.matrix, state), strict=True
        )
        # A column stands for all its rows, and for the columns that were not drawn.
        shares = chances * sum(observed) / sum(totals)
        errors = [
            own @ (1 / np.where(shares > 0, shares, np.inf)) / n
            for own, n in zip(squares, totals, strict=True)
        ]
        # Under a budget, a fold may afford fewer picks than the whole data does.
        return np.array([np.pad(own, (0, count + 1 - len(own)), "edge") for own in errors])

    def _fold(
        self, matrix: Matrix, train: Array, test: Array, picks: Array, noise: Array, ridge: float
    ) -> tuple[Array, Array, float]:
        """The weighted squared errors (picks + 1, columns), each column's observed weight, and the total weight."""
        rows = np.union1d(train, test)
        part = matrix if 2 * len(rows) > len(self.weights) else matrix.select(rows=rows)
        weights = np.bincount(train, self.weights[train], len(self.weights))
        sample = resample(
            part,
            weights if part is matrix else weights[rows],
            center=self.center,
            standardize=self.standardize,
        )
        # As in `regression`: (G + n·ridge·I)[P, :], and G[P, P] + n·(ridge + N).
        cross = sample.weighted.gram_columns(picks).T + len(train) * ridge * (
            picks[:, None] == np.arange(matrix.shape[1])
        )
        noise = noise / sample.scale[picks] ** 2
        gram = cross[:, picks] + np.diag(len(train) * noise)
        # A column without a value in these rows has no centre of its own.
        values = (
            with_gaps(matrix).select(rows=test).to_dense() - sample.center * sample.varies
        ) / sample.scale
        present = ~np.isnan(values)
        values, weights = np.where(present, values, 0), self.weights[test, None] * present
        squares = np.zeros((len(picks) + 1, matrix.shape[1]))
        squares[0] = np.einsum("ij,ij,ij->j", values, values, weights)
        step = planner.TILE_CELLS // (4 * squares.size) + 1
        for start in range(0, len(test), step):
            own = slice(start, start + step)
            whitening = _whitening(gram, present[own, picks])
            # Each pick adds one term to the estimate, whose leading terms are those of the first picks.
            scores, loadings = whitening @ values[own, picks][:, :, None], whitening @ cross
            errors = (scores * loadings).cumsum(axis=1) - values[own, None]
            squares[1:] += np.einsum("icj,icj,ij->cj", errors, errors, weights[own])
            if noise.any():
                carried = (whitening * noise) @ whitening.mT
                added = loadings * ((np.tril(carried) + np.tril(carried, -1)) @ loadings)
                squares[1:] += np.einsum("icj,ij->cj", added, weights[own]).cumsum(axis=0)
        return squares * sample.scale**2, weights.sum(axis=0), float(self.weights[test].sum())


def _whitening(gram: Array, live: Array) -> Array:
    """For each row, a lower triangular W for which WᵀW is the inverse of `gram` on its live picks, and else 0."""
    own = gram * (live[:, :, None] & live[:, None]) + np.eye(len(gram)) * ~live[:, None]
    return np.linalg.inv(np.linalg.cholesky(own)) * live[:, None]

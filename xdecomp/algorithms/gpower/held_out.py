"""The variance that sparse components explain in held-out rows, and the count of weights that this chooses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...linalg import Covariance
from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array, Matrix, Sample, planner, side_by_side
from ...matrix.sample import has_gaps, with_gaps
from ...runtime import expect, memory_budget
from ...validation import Curve, Splits
from .fit import GPower, n_products, regression_on_scores
from .request import Request, Unsolvable

#: The default count explains this share of what dense components do.
ENOUGH = 0.95
# Counts double this many times in a round, and the last step is then cut into quarters, twice.
_DOUBLINGS, _REFINEMENTS = 5, 2
# Data with gaps is scored cell by cell. Of more cells than this, a fold takes a random sample of its rows.
_SCORED_CELLS = 2**23


class HeldOutRows(Protocol):
    def errors(self, weights: Array, loadings: Array) -> Array:
        """For candidates (m, k, features), a row's mean squared error: the baseline's, and then each one's."""


@dataclass(frozen=True, eq=False)
class _Complete:
    """The rows' weights sum to 1, and are in `covariance`."""

    covariance: Covariance

    def errors(self, weights: Array, loadings: Array) -> Array:
        """``‖A − A Wᵀ L‖² = tr C − 2 ⟨W C, L⟩ + ⟨W C Wᵀ, L Lᵀ⟩``, with C = AᵀA."""
        images = self.covariance.times(weights.reshape(-1, weights.shape[-1])).reshape(weights.shape)
        total = self.covariance.squares.sum()
        change = np.einsum("mij,mij->m", images @ weights.mT, loadings @ loadings.mT)
        return np.append(total, np.maximum(total + change - 2 * np.einsum("mij,mij->m", images, loadings), 0))


@dataclass(frozen=True, eq=False)
class _Gappy:
    """As `score` has it, a gap adds nothing to the scores, and is not scored. The other cells stand for all."""

    matrix: Matrix
    row_weights: Array

    def errors(self, weights: Array, loadings: Array) -> Array:
        (n, p), totals, scored = self.matrix.shape, np.zeros(1 + len(weights)), 0.0
        for rows in np.array_split(np.arange(n), min(32 * n * p // memory_budget() + 1, n)):
            values = self.matrix.select(rows=rows).to_dense()
            present = ~np.isnan(values)
            values = np.where(present, values, 0)
            estimates = (values @ own.T @ back for own, back in zip(weights, loadings, strict=True))
            scored += self.row_weights[rows] @ present.mean(axis=1)
            totals[0] += self.row_weights[rows] @ np.vecdot(values, values)
            for number, estimate in enumerate(estimates, 1):
                estimate *= present
                estimate -= values
                totals[number] += self.row_weights[rows] @ np.vecdot(estimate, estimate)
        return totals / (scored or 1)


def held_out_rows(
    matrix: Matrix, sample: Sample, rows: Array, weights: Array, k: int, seed: int
) -> HeldOutRows:
    """These rows on the sample's scale. Features that its own rows hold constant still count here."""
    if has_gaps(matrix):
        most = max(_SCORED_CELLS // matrix.shape[1], 64)
        rows = np.sort(np.random.default_rng(seed).permutation(rows)[:most])
    view, shares = sample.anomalies(matrix, rows), weights[rows] / weights[rows].sum()
    if has_gaps(matrix):
        return _Gappy(with_gaps(view), shares)
    return _Complete(Covariance.of(view.T.scaled(np.sqrt(shares)).T, 4 * k))


@dataclass(frozen=True, eq=False)
class Fold:
    """`dense` holds the training rows' principal axes: k of them, or as many as those rows have."""

    solver: GPower
    dense: Array
    test: HeldOutRows

    @classmethod
    def of(cls, solver: GPower, test: HeldOutRows) -> Fold:
        covariance = solver.covariance
        dense = covariance.leading(solver.k)[1].T if covariance.squares.any() else covariance.left
        return cls(replace(solver, k=len(dense)), dense, test)

    def errors(self, requests: Sequence[Request | None]) -> Array:
        """The baseline's and then each request's, with NaN where it has no solution. None asks for dense PCA."""
        k, p = self.dense.shape
        if not k:
            nothing = np.zeros((len(requests), 1, p))
            return self.test.errors(nothing, nothing)
        # As many candidates as fit the budget share their products.
        step = max(memory_budget() // (64 * k * p), 1)
        parts = [self._errors(requests[start : start + step]) for start in range(0, len(requests), step)]
        return np.concatenate([parts[0][:1], *(part[1:] for part in parts)])

    def _errors(self, requests: Sequence[Request | None]) -> Array:
        weights = np.zeros((len(requests), *self.dense.shape))
        for own, request in zip(weights, requests, strict=True):
            with suppress(Unsolvable):
                own[:] = self.dense if request is None else self.solver.solve(request.head(len(own))).weights
        loadings = self.solver.covariance.times(weights.reshape(-1, weights.shape[-1])).reshape(weights.shape)
        for own, images in zip(weights, loadings, strict=True):
            images[:] = regression_on_scores(own, images)[0]
        errors = self.test.errors(weights, loadings)
        errors[1:][~weights.any(axis=(1, 2))] = np.nan
        return errors


class HeldOut(NamedTuple):
    """For each candidate, the share of the held-out variance that it explains, with its standard error.

    `squares` is a row's mean squared error, and `dense` the share that dense PCA explains.
    """

    explained: Array
    error: Array
    squares: Array
    dense: float


class CrossValidation:
    """``over_folds(function)`` gives ``function(fold)`` for each split. The folds are kept if they fit the budget."""

    def __init__(
        self,
        over_folds: Callable[[Callable[[Fold], Any]], list[Any]],
        matrix: Matrix,
        splits: Splits,
        weights: Array,
        k: int,
    ) -> None:
        self._over_folds, self._matrix, self._splits, self._weights = over_folds, matrix, splits, weights
        (n, p), by_gram = matrix.shape, planner.prefers_gram(matrix, len(splits) * n_products(k, True))
        self._state = 8 * (4 * n + p * (10 * k + 60) + 2 * p * p * by_gram)
        self._folds: list[Fold] = []
        self._dense: Array | None = None

    def _errors(self, requests: Sequence[Request | None]) -> Array:
        if self._folds:
            return np.array(
                side_by_side(partial(Fold.errors, requests=requests), self._folds, self._matrix, self._state)
            )
        is_kept = len(self._splits) * self._state <= memory_budget() / 2

        def run(fold: Fold) -> tuple[Array, Fold | None]:
            return fold.errors(requests), fold if is_kept else None

        errors, folds = zip(*self._over_folds(run), strict=True)
        self._folds = [*folds] if is_kept else []
        return np.array(errors)

    def measure(self, requests: Sequence[Request]) -> HeldOut:
        expect("folds", 0.6)
        if self._dense is None:
            errors = self._errors([None, *requests])
            self._dense, errors = errors[:, :2], errors[:, 2:]
        else:
            errors = self._errors(requests)[:, 1:]
        curve = Curve.of(self._dense, self._splits, self._weights)
        null, dense, squares = curve.mean[0] or np.inf, curve.mean[1], replace(curve, losses=errors).mean
        # The error of a ratio of means is that of the numerator less the ratio times the denominator.
        spread = replace(curve, losses=errors - self._dense[:, :1] * squares / null).error
        return HeldOut(1 - squares / null, spread / null, squares, 1 - dense / null)

    def search(self, request: Request, most: int) -> tuple[Array, HeldOut, int]:
        """The counts that were tried, ascending, their outcome, and the smallest that explains enough.

        Where constraints keep every count from that, enough refers to the best of them.
        """
        tried: dict[int, tuple[float, ...]] = {}

        def measured(counts: Array) -> tuple[Array, HeldOut]:
            new = sorted(set(counts.tolist()) - set(tried))
            outcome = self.measure([request.counting(count) for count in new])
            tried.update(zip(new, zip(*outcome[:3], strict=True), strict=True))
            ordered = sorted(tried)
            explained, error, squares = np.transpose([tried[count] for count in ordered])
            return np.array(ordered), HeldOut(explained, error, squares, outcome.dense)

        doubled = np.minimum(2 ** np.arange(most.bit_length() + 1), most)
        for start in range(0, len(np.unique(doubled)), _DOUBLINGS):
            counts, outcome = measured(doubled[start : start + _DOUBLINGS])
            if (reached := _reaches(outcome.explained, best := outcome.dense)).any():
                break
        else:
            if not (reached := _reaches(outcome.explained, best := np.fmax.reduce(outcome.explained))).any():
                return counts, outcome, most
        for _ in range(_REFINEMENTS):
            if (first := reached.argmax()) and counts[first] - counts[first - 1] > 1:
                counts, outcome = measured(
                    np.linspace(counts[first - 1], counts[first], 5).round().astype(int)
                )
                reached = _reaches(outcome.explained, best)
        return counts, outcome, int(counts[reached.argmax()])


def _reaches(explained: Array, best: float) -> Array:
    return explained >= best - (1 - ENOUGH) * abs(best) - GRAM_ROUNDING

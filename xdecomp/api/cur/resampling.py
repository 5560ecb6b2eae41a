"""CUR's columns for many samples of the rows, for `stability`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...algorithms.cur.folds import SHORT_RECORD, with_row_gram
from ...algorithms.cur.sensors import FoldsOf, choose
from ...algorithms.cur.spectrum import Spectrum
from ...linalg import Covariance, over_samples
from ...matrix import Array, Sample, resample, side_by_side
from ..selecting import Selecting
from .fit import check_size, select_sensors
from .folds import folds_of, splits_of
from .problem import CurProblem
from .settings import CurSettings

# About as many narrow products as finding the singular vectors and a shortlist takes.
_PRODUCTS = 100


def selecting(data: Any, groups: Any = None, **arguments: Any) -> Selecting:
    """The arguments are those of `cur`."""
    settings = CurSettings(groups=groups, **arguments)
    problem = CurProblem(data, settings, check_size)
    return Selecting(problem.prepared, problem.sampling, _Samples(data, problem).select)


class _Samples:
    """Each way of fitting a sample gives positions among the columns of the whole matrix."""

    def __init__(self, data: Any, problem: CurProblem) -> None:
        self.data, self.problem, self.settings = data, problem, problem.settings
        self.matrix, self.weights, self.rule = problem.prepared.matrix, problem.row_weights, problem.rule

    def select(self, masks: Sequence[Array]) -> list[Array]:
        settings, picks = self.settings, {}
        if (
            settings.correlation is not None
            or settings.max_error is not None
            or self.problem.pairwise is not None
        ):
            picks = dict(enumerate(map(self._afresh, masks)))
        else:
            short = [i for i, mask in enumerate(masks) if mask.sum() <= SHORT_RECORD]
            long = [i for i, mask in enumerate(masks) if mask.sum() > SHORT_RECORD]
            state = 8 * 4 * self.problem.wanted(self.matrix.shape).directions * self.matrix.shape[1] + 2**24
            picks |= zip(
                short, side_by_side(self._of_rows, [masks[i] for i in short], self.matrix, state), strict=True
            )
            found = over_samples(
                self._of_covariance,
                self.matrix,
                [self.weights * masks[i] for i in long],
                center=settings.center,
                standardize=settings.standardize,
                n_products=_PRODUCTS,
            )
            picks |= zip(long, found, strict=True)
        return [np.isin(np.arange(self.matrix.shape[1]), picks[i])[None] for i in range(len(masks))]

    def _afresh(self, mask: Array) -> Array:
        """A single fit, for the arguments that need more of the data than its covariances."""
        observations, features = self.problem.layout.observations, self.problem.layout.features
        within = np.isin(np.arange(observations.size), observations.positions[mask])
        own = CurProblem(self.data, self.settings, check_size, within)
        order = select_sensors(own, own.folds()[0])[0].selection.order
        return np.flatnonzero(np.isin(features.positions, own.layout.features.positions[order]))

    def _of_rows(self, mask: Array) -> Array:
        """A short sample has folds of its own, which choose the ridge of its picks."""
        settings, rows = self.settings, np.flatnonzero(mask)
        sample = resample(
            self.matrix, self.weights * mask, center=settings.center, standardize=settings.standardize
        )
        columns = None if sample.varies.all() else np.flatnonzero(sample.varies)
        matrix, folds = sample.weighted.take(rows, columns), None
        matrix = with_row_gram(matrix) if settings.method == "greedy" else matrix
        spectrum, svd = Spectrum.of(
            matrix, len(rows), self.problem.wanted(matrix.shape), settings.random_state
        )
        if settings.method == "greedy":
            splits = splits_of(settings, self.problem.sampling.within(rows), matrix, lambda: svd)
            folds = folds_of(settings, splits, matrix, sample.weights[rows])
        return self._picks(sample, spectrum, folds)

    def _of_covariance(self, sample: Sample, covariance: Covariance) -> Array:
        if not sample.varies.all():
            covariance = covariance.restricted(np.flatnonzero(sample.varies), _PRODUCTS)
        n = int(np.count_nonzero(sample.weights))
        spectrum = Spectrum.of_covariance(
            covariance, n, self.problem.wanted((n, covariance.size)), self.settings.random_state
        )
        return self._picks(sample, spectrum, None)

    def _picks(self, sample: Sample, spectrum: Spectrum, folds: FoldsOf | None) -> Array:
        columns = np.flatnonzero(sample.varies)
        rule = replace(self.rule, noise=self.rule.noise / sample.scale**2)
        if self.settings.method == "random" and len(columns) < len(rule.draws):
            # A single fit draws only for the columns that vary.
            rule = replace(rule, draws=rule.draws[np.maximum(np.cumsum(sample.varies) - 1, 0)])
        count = min(int(self.problem.column_counts(spectrum.k)[0]), len(columns))
        return columns[choose(rule.within(columns), spectrum, count, folds).selection.order]

"""CUR's columns for many samples of the rows, for `stability`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...algorithms.cur.sensors import choose
from ...algorithms.cur.spectrum import LANCZOS_PRODUCTS, with_row_gram
from ...linalg import Covariance, over_samples
from ...linalg.roots import square_matrix
from ...matrix import Array, Matrix, Sample
from ..selecting import Selecting
from .fit import check_size, select_sensors
from .problem import CurProblem
from .settings import CurSettings


def selecting(data: Any, groups: Any = None, **arguments: Any) -> Selecting:
    """The arguments are those of `cur`."""
    settings = CurSettings(groups=groups, **arguments)
    problem = CurProblem(data, settings, check_size)
    return Selecting(problem.prepared, problem.sampling, _Samples(data, problem).select)


class _Samples:
    """Each way of fitting a sample gives positions among the columns of the whole matrix."""

    def __init__(self, data: Any, problem: CurProblem) -> None:
        self.data, self.problem, self.settings = data, problem, problem.settings
        self.rule, self.with_ridge = problem.rule, problem.settings.cv != 0

    def select(self, masks: Sequence[Array]) -> list[Array]:
        settings, problem = self.settings, self.problem
        if settings.correlation is not None or settings.max_error is not None or problem.pairwise is not None:
            picks = list(map(self._afresh, masks))
        else:
            matrix = problem.whole.matrix
            picks = over_samples(
                self._of_sample,
                problem.data if matrix is problem.prepared.weighted else matrix,
                [problem.row_weights * mask for mask in masks],
                center=settings.center,
                standardize=settings.standardize,
                n_products=LANCZOS_PRODUCTS,
            )
        return [np.bincount(own, minlength=problem.shape[1])[None] > 0 for own in picks]

    def _afresh(self, mask: Array) -> Array:
        """A single fit, for the arguments that need more of the data than its covariances."""
        observations, features = self.problem.layout.observations, self.problem.layout.features
        within = np.isin(np.arange(observations.size), observations.positions[mask])
        own = CurProblem(self.data, self.settings, check_size, within)
        columns = select_sensors(own, self.with_ridge)[0].columns
        return np.flatnonzero(np.isin(features.positions, own.layout.features.positions[columns]))

    def _of_sample(self, sample: Sample, covariance: Covariance) -> Array:
        problem, joined, p = self.problem, sample.weighted, self.problem.shape[1]
        if not isinstance(covariance.base, Matrix):
            # Whatever the Gram matrix leaves unresolved must not cost a read.
            joined = square_matrix(covariance.base)
        columns = np.flatnonzero(sample.varies[:p])
        targets = None if problem.targets is None else problem.targets[sample.varies[problem.targets]]
        if not columns.size or (targets is not None and not targets.size):
            return columns[:0]
        matrix = joined if len(columns) == joined.shape[1] else joined.select(columns=columns)
        if joined.shape[1] == p:
            # The columns that do not vary are zero.
            matrix = replace(matrix, known_of_rows=joined.known_of_rows)
        if targets is not None and len(columns) < p:
            kept = np.flatnonzero(sample.varies)
            joined, targets = joined.select(columns=kept), np.searchsorted(kept, targets)
        n = int(np.count_nonzero(sample.weights))
        spectrum = problem.spectrum_of(with_row_gram(matrix), n, joined, targets)[0]
        rule = replace(self.rule, noise=self.rule.noise / sample.scale[:p] ** 2)
        if len(columns) < p:
            rule = rule.within(columns)
            # A single fit draws only for the columns that vary.
            rule = replace(rule, draws=self.rule.draws[: len(rule.draws)])
        count = min(int(problem.column_counts(spectrum.k)[0]), len(rule.draws))
        return columns[choose(rule, spectrum, count, self.with_ridge).columns]

"""From the data to the design of one sample of its rows, and from coefficients back to the data's units."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ...linalg import Covariance, over_samples
from ...matrix import Array, Matrix, Sample, planner, resample, side_by_side
from ...runtime.caching import cached_property
from ...runtime.monitor import as_stage
from .cox import Cox
from .design import WIDEST_GRAM, LargeDesign, SmallDesign, design_of, small_width
from .losses import Gaussian, Loss
from .model import Columns, Model
from .objective import Objective, Quadratic
from .settings import Settings
from .solve import Solution, solve_or_regularize

Outcome = TypeVar("Outcome")

# About how many passes over all the features one fit makes, and how many vectors of their length it holds.
_PASSES, _VECTORS = 15, 12
# Projecting out the columns that are always kept takes this many vectors at most.
_MOST_PROJECTED = 200


@dataclass(frozen=True, eq=False)
class Features:
    """One entry for each column of the matrix: ``data = matrix * scale + center``, and the user's constraints."""

    center: Array
    scale: Array
    included: Array
    signs: Array | None
    groups: Array | None


@dataclass(frozen=True, eq=False)
class Task:
    """What all the fits of one call share. `covariates` has shape (covariates, rows).

    `matrix` is centred under the loss's weights if `is_centred`. `weighted` has each row times the root of its
    weight, for weights of mean 1. `inflation` is the number of rows that carry the information of one.
    """

    matrix: Matrix
    weighted: Matrix
    is_centred: bool
    features: Features
    covariates: Array
    loss: Loss
    settings: Settings
    inflation: float

    @property
    def has_intercept(self) -> bool:
        """Cox's baseline hazard takes the place of one."""
        return self.settings.intercept or isinstance(self.loss, Cox)

    def each(
        self, fit: Callable[[int, Problem], Outcome], samples: Sequence[Array | None], wide: bool = True
    ) -> list[Outcome]:
        """``fit(number, problem)`` for each mask over the rows, as one batch. None stands for all of them.

        Without `wide`, the fits will use only a few of the features.
        """
        is_plain = self.has_intercept and not len(self.covariates) and not self.features.included.any()
        by_gram = wide and wants_gram(
            self.matrix, isinstance(self.loss, Gaussian), self.settings, len(samples)
        )
        centred = self.is_centred

        def run(number: int, sample: Sample | None = None, covariance: Covariance | None = None) -> Outcome:
            weights = None if samples[number] is None else self.loss.weights * samples[number]
            with np.errstate(over="ignore", invalid="ignore"):
                if sample is None and weights is not None:
                    sample = resample(self.matrix, weights, center=centred, standardize=centred)
                problem = Problem(self, sample, weights)
                if by_gram:
                    problem.condense(covariance if is_plain else None)
                return fit(number, problem)

        if len(samples) == 1:
            # Its own stages then lie within the one that the caller expects.
            return [as_stage([partial(run, 0)])[0]()]
        if by_gram and is_plain:
            weights = [self.loss.weights if mask is None else self.loss.weights * mask for mask in samples]
            return over_samples(
                lambda sample, covariance: run(sample.number, sample, covariance),
                self.matrix,
                weights,
                n_products=_PASSES * len(samples),
                center=centred,
                standardize=centred,
            )
        rows, columns = self.matrix.shape
        # The budget leaves out a few dozen values for each row.
        held = 2 * rows * min(columns, small_width(rows)) if small_width(rows) > 64 else 0
        state = 8 * (held + (columns**2 if by_gram else _VECTORS * columns * math.prod(self.loss.responses)))
        return side_by_side(run, range(len(samples)), self.matrix, state)


def wants_gram(matrix: Matrix, is_least_squares: bool, settings: Settings, n_fits: int) -> bool:
    """Whether the fits should run on the features' Gram matrix, which gives the same answer."""
    if not is_least_squares or 0 < settings.minibatch < matrix.shape[0]:
        return False
    # The steps would form one this wide in any case, and the reads before that can be spared.
    is_narrow = planner.reads_are_costly(matrix) and matrix.shape[1] <= min(matrix.shape[0], WIDEST_GRAM)
    return is_narrow or planner.prefers_gram(matrix, _PASSES * n_fits**0.5)


class Coefficients(NamedTuple):
    """A model in the data's units. `columns` are the matrix's, and `coef` has them on its last axis."""

    columns: Array
    coef: Array
    intercept: Array
    covariate_coef: Array


class Problem:
    """One sample's design, ``(data − center) / spread``, whose columns have unit mean square under its weights.

    `whole` is the model on every column that varies, with all coefficients 0.
    """

    def __init__(self, task: Task, sample: Sample | None, weights: Array | None) -> None:
        self.task, self.settings, features = task, task.settings, task.features
        loss = task.loss if weights is None else task.loss.weighted(weights)
        self.level = np.zeros(loss.responses)
        if isinstance(loss, Gaussian) and task.has_intercept:
            # Squares of targets far from 0 would lose the residual's digits.
            self.level = np.asarray(loss.intercept_guess())
            loss = Gaussian(loss.target - self.level[..., None], loss.weights, None, loss.count)
        self.loss, self._sample = loss, sample
        matrix, center, scale = task.matrix, features.center, features.scale
        if sample is not None:
            matrix, center, scale = sample.matrix, center + sample.center * scale, scale * sample.scale
        deviation = scale * np.sqrt((sample or task).weighted.column_squares() / loss.n_rows)
        varies = deviation > 0
        deviation[~varies] = 1
        # Without an intercept the origin matters, so the features are scaled and not centred.
        spread = deviation if task.has_intercept else np.hypot(deviation, center)
        self._scale, self._multiplier = scale, _compact(scale / spread)
        matrix = matrix.scaled(self._multiplier)
        if not task.has_intercept and center.any():
            matrix, center = matrix.minus(np.ones(matrix.shape[0]), -center / spread), np.zeros(len(center))
        self._center = center
        units = (
            spread if not self.settings.standardize else None if task.has_intercept else spread / deviation
        )
        self.design = design = design_of(self._fixed_columns(), matrix, loss.n_rows)
        columns = _columns(1 + len(task.covariates), features, units)
        self.whole = Model(Objective(design, loss), columns, np.zeros((*loss.responses, design.width)))
        if not varies.all():
            self.whole = self.whole.take(np.flatnonzero(np.append(np.ones(columns.n_fixed), varies)))

    def _fixed_columns(self) -> Array:
        task, weights = self.task, self.loss.weights
        self._covariate_center = task.covariates @ weights * task.has_intercept
        centred = task.covariates - self._covariate_center[:, None]
        spread = np.sqrt(centred**2 @ weights)
        # A level that a fold lacks is constant there but for rounding.
        self._covariate_spread = np.where(spread > 1e-14 * np.abs(self._covariate_center), spread, np.inf)
        constant = np.full(len(weights), float(task.settings.intercept and not isinstance(task.loss, Cox)))
        return np.vstack([constant, centred / self._covariate_spread[:, None]])

    def condense(self, covariance: Covariance | None) -> None:
        """Put least squares on the whole Gram matrix, which the batch may already have."""
        whole, is_plain = self.whole, self.task.has_intercept and self.whole.columns.n_fixed == 1
        if covariance is None and not (is_plain and self._sample is None):
            self.whole = whole.local()
            return
        features = whole.columns.positions[1:] - 1
        gram = self.task.weighted.gram() if covariance is None else covariance.to_dense()
        scale = self._multiplier[features] / np.sqrt(self.loss.n_rows)
        bordered = np.eye(len(features) + 1)
        bordered[1:, 1:] = (
            gram if len(features) == len(gram) else gram[np.ix_(features, features)]
        ) * np.outer(scale, scale)
        point = whole.objective.exact.at(whole.coef)._replace(grams=bordered[None])
        self.whole = replace(whole, objective=Quadratic.at_point(whole.objective.exact, point))

    @cached_property
    def null(self) -> Solution:
        """The fit with no feature."""
        return self._fit_on(np.arange(self.whole.coef.shape[-1]) < self.whole.columns.n_fixed)

    @cached_property
    def base(self) -> Solution:
        """The fit with only the features that are always kept."""
        return (
            self._fit_on(self.whole.columns.always_kept) if self.task.features.included.any() else self.null
        )

    def _fit_on(self, kept: Array) -> Solution:
        model = self.whole.take(np.flatnonzero(kept))
        model.coef[..., 0] = self.loss.intercept_guess() * self.settings.intercept
        solution = solve_or_regularize(model, np.zeros(model.coef.shape[-1]))
        return replace(solution, eta=solution.model.objective.predict(solution.model.coef))

    @cached_property
    def adjusted(self) -> tuple[Model, Array | None]:
        """`whole`, with the other features less their regression on the columns that are always kept.

        It is the same model in other coordinates, in which a feature cannot gain rank by standing in for a
        covariate. The array R (kept columns, all columns) takes coefficients back: ``β[kept] −= R @ β``.
        """
        whole, columns, weights = self.whole, self.whole.columns, self.loss.weights
        kept = np.flatnonzero(columns.always_kept)
        if not 1 < len(kept) <= min(_MOST_PROJECTED, len(columns.positions) - 1):
            return whole, None
        design = whole.objective.exact.design
        basis = design.take(kept).predict(np.eye(len(kept)))
        cross = design.products(basis * weights)[0]
        regression = np.linalg.pinv(cross[:, kept], rtol=1e-10, hermitian=True) @ cross * ~columns.always_kept
        left = 1 - np.einsum("ij,ij->j", regression, cross)
        # What the kept columns span has nothing to add.
        scale = 1 / np.sqrt(np.where(left > 1e-10, left, np.inf))
        count = columns.n_fixed
        if isinstance(design, LargeDesign):
            fixed, features = design.fixed, design.features
        else:
            assert isinstance(design, SmallDesign)
            fixed, features = design.values[:count], Matrix.of(design.values[count:].T)
        features = features.minus(basis.T, regression[:, count:].T).scaled(scale[count:])
        columns = replace(
            columns,
            penalty=columns.penalty * scale**2,
            signs=None if columns.signs is None else columns.signs * ~columns.always_kept,
        )
        model = Model(Objective(design_of(fixed, features, self.loss.n_rows), self.loss), columns, whole.coef)
        return model.local() if isinstance(whole.objective, Quadratic) else model, np.vstack(
            [regression, scale]
        )

    def unadjusted(self, positions: Array, coef: Array) -> Array:
        """Coefficients on these columns of `adjusted`, as ones on those of `whole`."""
        if (transform := self.adjusted[1]) is None:
            return coef
        index = self.whole.index_of(positions)
        coef = coef * transform[-1, index]
        coef[..., self.whole.columns.always_kept[index]] -= coef @ transform[:-1, index].T
        return coef

    def restore(self, positions: Array, coef: Array) -> Coefficients:
        count = self.whole.columns.n_fixed
        columns = positions[count:] - count
        slopes = coef[..., count:] * (self._multiplier[columns] / self._scale[columns])
        covariates = coef[..., 1:count] / self._covariate_spread
        shift = slopes @ self._center[columns] + covariates @ self._covariate_center
        return Coefficients(columns, slopes, coef[..., 0] + self.level - shift, covariates)


def _compact(values: Array) -> Array:
    """Millions of features make each vector count, so one that is constant but for rounding takes no memory."""
    return np.broadcast_to(values[0], values.shape) if np.ptp(values) <= 1e-12 * values[0] else values


def _columns(n_fixed: int, features: Features, units: Array | None) -> Columns:
    def padded(values: Array | None, fill: float) -> Array | None:
        return None if values is None else np.append(np.full(n_fixed, fill, values.dtype), values)

    kept = np.append(np.ones(n_fixed, bool), features.included)
    if units is None:
        units, penalty = np.broadcast_to(1.0, len(kept)), np.int8(2) * ~kept
    else:
        units = np.append(np.ones(n_fixed), units)
        penalty = 2 * ~kept / units**2
    signs, groups = padded(features.signs, 0), padded(features.groups, -1)
    return Columns(n_fixed, np.arange(len(kept)), units, penalty, kept, signs, groups)

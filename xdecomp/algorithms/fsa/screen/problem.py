"""From the data to the design of one sample of its rows, and from coefficients back to the data's units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....matrix import Array, Matrix, Sample
from ....runtime.caching import cached_property
from ..core.model import Columns, Model
from ..core.newton import Solution, solve_or_regularize, with_predictors
from ..core.objective import Objective, Quadratic
from ..families import Family
from ..settings import Settings
from .design import SweptDesign

# Projecting out the columns that are always kept takes this many vectors at most.
_MOST_PROJECTED = 200


@dataclass(frozen=True, eq=False)
class Features:
    """One entry for each column of the matrix: ``data = matrix * scale + center``, and the user's constraints.

    `groups` rise, so that the members of each stand together.
    """

    center: Array
    scale: Array
    included: Array
    signs: Array | None
    groups: Array | None


@dataclass(frozen=True, eq=False)
class Task:
    """What all the fits of one call share. `covariates` has shape (covariates, rows).

    `matrix` is centred under the family's weights if `is_centred`. `weighted` has each row times the root of its
    weight, for weights of mean 1. `inflation` is the number of rows that carry the information of one.
    """

    matrix: Matrix
    weighted: Matrix
    is_centred: bool
    features: Features
    covariates: Array
    family: Family
    settings: Settings
    inflation: float
    #: Where the covariates hold a mean in the place of a gap. Each sample puts its own there.
    covariate_gaps: Array | None = None

    @property
    def has_intercept(self) -> bool:
        """Its own, or in the family's parameters."""
        return self.settings.intercept or not self.family.has_intercept

    @cached_property
    def columns(self) -> Columns:
        """Those of a standardised design, which the fits share."""
        features, count = self.features, 1 + len(self.covariates)
        kept = np.append(np.ones(count, bool), features.included)
        positions, signs = np.arange(len(kept)), np.zeros(len(kept), np.int8)
        signs[count:] = 0 if features.signs is None else features.signs
        codes = (
            positions if features.groups is None else np.append(positions[:count], count + features.groups)
        )
        return Columns(count, positions, np.int8(2) * ~kept, np.ones(len(kept)), signs, kept, codes)


class Coefficients(NamedTuple):
    """A model in the data's units. `columns` are the matrix's, and `coef` has them on its last axis."""

    columns: Array
    coef: Array
    intercept: Array
    covariate_coef: Array


class Problem:
    """One sample's design, ``(data − center) / spread``, whose columns have unit mean square under its weights.

    `whole` is the model on every column, with all coefficients 0, and `usable` lists the columns that vary.
    `number` is the sample's place in its batch. Without a `sample`, it is all the rows.
    """

    def __init__(self, task: Task, number: int = 0, sample: Sample | None = None) -> None:
        self.task, self.number, self.settings, features = task, number, task.settings, task.features
        family = task.family if sample is None else task.family.weighted(sample.weights)
        self.level: Array
        self.family, self.level = (
            family.centred() if task.has_intercept else (family, np.zeros(family.responses))
        )
        matrix, center, scale = task.matrix, features.center, features.scale
        if sample is not None:
            matrix, center, scale = sample.matrix, center + sample.center * scale, scale * sample.scale
        deviation = scale * np.sqrt((sample or task).weighted.column_squares() / family.n_rows)
        columns, varies = task.columns, deviation > 0
        self.usable = columns.positions
        if not varies.all():
            self.usable, deviation[~varies] = np.flatnonzero(np.append(np.ones(columns.n_fixed), varies)), 1
        # Without an intercept the origin matters, so the features are scaled and not centred.
        spread = deviation if task.has_intercept else np.hypot(deviation, center)
        self._scale, self._multiplier = scale, _compact(scale / spread)
        matrix = matrix.scaled(self._multiplier)
        if not task.has_intercept and center.any():
            matrix, center = matrix.minus(np.ones(matrix.shape[0]), -center / spread), np.zeros(len(center))
        self._center = center
        if not (self.settings.standardize and task.has_intercept):
            units = spread / deviation if self.settings.standardize else spread
            units = np.append(np.full(columns.n_fixed, np.median(units)), units)
            columns = replace(columns, units=units, penalty=columns.penalty / units**2)
        self.design = SweptDesign(self._fixed_columns(), matrix, family.n_rows)
        self.whole = Model(
            Objective(self.design, self.family), columns, np.zeros((*family.responses, len(columns.codes)))
        )
        self._regression: Array | None = None

    def _fixed_columns(self) -> Array:
        task, weights = self.task, self.family.weights
        covariates = task.covariates
        if (gaps := task.covariate_gaps) is not None:
            means = (covariates * ~gaps) @ weights / np.maximum(~gaps @ weights, np.finfo(float).tiny)
            covariates = np.where(gaps, means[:, None], covariates)
        self._covariate_center = covariates @ weights * task.has_intercept
        centred = covariates - self._covariate_center[:, None]
        spread = np.sqrt(centred**2 @ weights)
        # A level that a fold lacks is constant there but for rounding.
        self._covariate_spread = np.where(spread > 1e-14 * np.abs(self._covariate_center), spread, np.inf)
        constant = np.full(len(weights), float(task.settings.intercept and task.family.has_intercept))
        return np.vstack([constant, centred / self._covariate_spread[:, None]])

    @cached_property
    def size(self) -> int:
        """The features, or groups, that vary."""
        columns = self.whole.columns
        return (columns if self.usable is columns.positions else columns.take(self.usable)).size

    def condense(self, gram: Array) -> None:
        """Put least squares on the Gram matrix of the sample's weighted matrix, if it has no covariates."""
        scale, bordered = self._multiplier / np.sqrt(self.family.n_rows), np.eye(self.whole.width)
        bordered[1:, 1:] = gram * np.outer(scale, scale)
        objective = self.whole.objective.exact
        point = objective.at(self.whole.coef)._replace(grams=bordered[None])
        self.whole = replace(self.whole, objective=Quadratic.at_point(objective, point))

    @cached_property
    def null(self) -> Solution:
        """The fit with no feature."""
        return self.fit_on(np.arange(self.whole.columns.n_fixed), self.family)

    @cached_property
    def base(self) -> Solution:
        """The fit with only the features that are always kept."""
        return self.fit_on(self.kept, self.family) if self.task.features.included.any() else self.null

    @cached_property
    def kept(self) -> Array:
        return self.usable[self.whole.columns.always_kept[self.usable]]

    def fit_on(self, positions: Array, family: Family) -> Solution:
        model = replace(self.whole, objective=Objective(self.design, family)).take(positions)
        return with_predictors(
            model, [solve_or_regularize(model.with_coef(model.constant()), np.zeros(model.width))]
        )[0]

    @cached_property
    def adjusted(self) -> Model:
        """`whole`, with the other features less their regression on the columns that are always kept.

        It is the same model in other coordinates, in which a feature cannot gain rank by standing in for a
        covariate.
        """
        whole, columns, kept, design = self.whole, self.whole.columns, self.kept, self.design
        if not 1 < len(kept) <= min(_MOST_PROJECTED, whole.width - 1):
            return whole
        basis = design.take(kept).predict(np.eye(len(kept)))
        cross = design.products(basis * self.family.weights)[0]
        regression = np.linalg.pinv(cross[:, kept], rtol=1e-10, hermitian=True) @ cross * ~columns.always_kept
        left = 1 - np.einsum("ij,ij->j", regression, cross)
        # What the kept columns span has nothing to add.
        scale, count = 1 / np.sqrt(np.where(left > 1e-10, left, np.inf)), columns.n_fixed
        features = design.features.minus(basis.T, regression[:, count:].T).scaled(scale[count:])
        columns = replace(
            columns, penalty=columns.penalty * scale**2, signs=columns.signs * ~columns.always_kept
        )
        self._regression = np.vstack([regression, scale])
        return Model(
            Objective(SweptDesign(design.fixed, features, design.n_rows), self.family), columns, whole.coef
        )

    def unadjusted(self, positions: Array, coef: Array) -> Array:
        """Coefficients on these columns of `adjusted`, as ones on those of `whole`."""
        if self._regression is None:
            return coef
        coef = coef * self._regression[-1, positions]
        coef[..., self.whole.columns.always_kept[positions]] -= coef @ self._regression[:-1, positions].T
        return coef

    def units_of(self, columns: Array) -> tuple[Array, Array]:
        """The center and the spread of these columns of the task."""
        return self._center[columns], self._scale[columns] / self._multiplier[columns]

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

"""What `fsa`, `cv_fsa` and `stability` share: from their arguments and the data to a task for the algorithm."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ...algorithms.fsa.families import FAMILIES
from ...algorithms.fsa.path import Path
from ...algorithms.fsa.schedule import MOST_ITERATIONS
from ...algorithms.fsa.screen.batches import wants_gram
from ...algorithms.fsa.screen.problem import Features, Task
from ...arguments import check_choice, check_count, listed, plain
from ...labels import names_in, open_table
from ...labels.fitting.folds import sampling_of, warn_if_ordered
from ...labels.fitting.indicators import Regressors, prepare_regressors
from ...labels.matching.adjustment import learn_covariates
from ...labels.matching.covariates import FILLING, Coding
from ...labels.matching.feature_sets import feature_names
from ...labels.reading.dummy_coding import warn_if_given_away
from ...matrix import Array
from ...matrix.store import pick
from ...runtime import ConvergenceWarning, check_fits, warn
from ...runtime.caching import cached_property
from ...validation import Sampling, Splits, variance_inflation
from .additive import roles_of
from .arguments import FsaArguments
from .constraints import Constraints
from .holdout import Holdout
from .targets import GivenTargets

#: The largest size of a default path, and the most that cross-validation lets it grow to.
_LARGEST_DEFAULT_K, LARGEST_GROWN_K = 100, 800


class FsaProblem:
    """`positions` are the flat features that own the columns of the task's matrix, the `regressors`. `sizes` fall."""

    def __init__(self, study: FsaArguments, n_fits: int = 1, is_validated: bool = False) -> None:
        self.study, self.settings = study, (settings := study.settings)
        kind, self.loss_name = (
            FAMILIES[check_choice("family", study.family, list(FAMILIES))],
            study.loss_name(),
        )
        k, nk = plain(study.k), check_count("nk", study.nk, most=MOST_ITERATIONS)
        self.one_size = k is not None and not isinstance(k, Iterable)
        sizes = (
            [] if k is None else sorted({check_count("k", size, least=0) for size in listed("k", k)})[::-1]
        )
        if kind.couples_responses and study.sign is not None:
            raise ValueError(
                f"sign cannot hold for family={study.family!r}, whose coefficients sum to 0 over the classes."
            )

        specs = study.by_observation()
        self.table = table = open_table(
            study.data,
            study.dim,
            study.variables,
            names_in(*specs.values(), study.time),
            dummy_code=True,
            excluded=feature_names(study.exclude),
        )
        self.given = given = GivenTargets(table, study.family, specs)
        warn_if_given_away(table.layout.level_codes, given.values["y"])
        self.holdout = None if study.holdout is None else Holdout.of(study, table, given)
        if self.holdout is not None:
            given.weights = self.holdout.weights
        self.constraints = Constraints.of(
            table, study.include, study.exclude, study.sign, study.feature_groups
        )
        is_centred = settings.intercept or not kind.has_intercept or settings.standardize
        prepared, regressors = prepare_regressors(
            table,
            standardize=is_centred,
            missing=study.missing,
            weights=given.weights,
            targets=given.gaps(in_adjust=study.missing not in FILLING),
            rank=partial(
                wants_gram, is_quadratic=kind.is_quadratic and n_fits == 1, settings=settings, n_fits=1
            ),
            ignored=None if given.weights is None else given.weights == 0,
            unused=self.constraints.excluded,
        )
        self.prepared = prepared if self.holdout is None else self.holdout.named_in(prepared)
        self.observations, self.features = prepared.layout.observations, prepared.layout.features
        self.targets = given.on(self.observations.positions, self.loss_name)
        self.response_dims = ("response",) * len(self.targets.family.responses)
        self.coding, covariates = self._covariates()
        self._unstratified = sampling_of(table, self.observations, study.groups, study.time)
        self.regressors, groups = self._grouped(regressors)
        self.positions = self.regressors.positions
        self.task = self._task(is_centred, covariates, groups)
        self.roles = roles_of(study, prepared.layout, self.regressors, self.task)
        kept = self.task.features.included
        self.n_usable = len(kept) if groups is None else len(np.unique(groups))
        self.n_kept = int(kept.sum()) if groups is None else len(np.unique(groups[kept]))
        has_ridge = is_validated and settings.s is None
        self.sizes = self._checked_sizes(sizes or self._default_sizes(nk, has_ridge), has_ridge)

    def _covariates(self) -> tuple[Coding | None, Array]:
        rows = self.observations.positions
        if "adjust" not in self.given.values:
            return None, np.empty((0, len(rows)))
        values, observations = self.given.values["adjust"].iloc[rows], self.observations.subset(rows, "point")
        coding, covariates = learn_covariates(
            values, [], observations, self.study.missing, pick(self.given.weights, rows)
        )
        return coding, np.ascontiguousarray(covariates.T)

    def _covariate_gaps(self) -> Array | None:
        """Where a mean stands in. With an indicator beside it, its value makes no difference."""
        if self.coding is None or self.study.missing != "mean":
            return None
        gaps = self.given.values["adjust"].iloc[self.observations.positions].isna().to_numpy().T
        return (
            gaps[pd.Index(self.coding.levels).get_indexer(pd.Index(self.coding.owners))]
            if gaps.any()
            else None
        )

    def _grouped(self, regressors: Regressors) -> tuple[Regressors, Array | None]:
        """Those that are not excluded, and any groups. A group's members stand together, where its first one was."""
        positions, groups = regressors.positions, self.constraints.groups
        if not (columns := np.flatnonzero(~np.isin(positions, self.constraints.excluded))).size:
            raise ValueError("exclude leaves no usable feature. Exclude fewer.")
        if groups is None and not regressors.is_gap.any():
            return regressors.take(columns), None
        groups = pd.factorize(positions[columns] if groups is None else groups[positions[columns]])[0]
        return regressors.take(columns[np.argsort(groups, kind="stable")]), np.sort(groups)

    def _task(self, is_centred: bool, covariates: Array, groups: Array | None) -> Task:
        own, constraints = self.regressors, self.constraints
        signs = None if constraints.signs is None else constraints.signs[own.positions] * ~own.is_gap
        features = Features(
            own.center, own.scale, constraints.kept_among(self.features, own.positions), signs, groups
        )
        family, rows = self.targets.family, self._unstratified
        inflation = variance_inflation(
            _unexplained(family.null_residuals(), covariates), rows.time, rows.groups
        )
        return Task(
            own.matrix,
            own.weighted,
            is_centred,
            features,
            covariates,
            family,
            self.settings,
            inflation,
            self._covariate_gaps(),
        )

    def _default_sizes(self, nk: int, has_ridge: bool) -> list[int]:
        """Unless held-out rows will choose a ridge and a size, a coefficient needs two rows, or two events."""
        rows, columns = int(self.targets.family.informative.sum()), self.task.matrix.shape[1]
        smallest, affordable = (
            max(self.n_kept, 1),
            math.inf if has_ridge else rows // 2 * self.n_usable // columns,
        )
        largest = max(min(self.n_usable, affordable, _LARGEST_DEFAULT_K), smallest)
        return sorted(set(np.geomspace(largest, smallest, nk).round().astype(int).tolist()), reverse=True)

    def _checked_sizes(self, sizes: list[int], has_ridge: bool) -> list[int]:
        (rows, columns), largest, groups = self.task.matrix.shape, sizes[0], self.task.features.groups
        what = "features" if groups is None else "feature groups"
        if largest > self.n_usable:
            idle = self.features.size - columns
            cause = f" ({idle:,} of the {self.features.size:,} are constant, missing or excluded)"
            raise ValueError(
                f"k={largest} is above the {self.n_usable:,} usable {what}{cause if idle and groups is None else ''}. "
                f"Pass a k of at most {self.n_usable:,}."
            )
        if largest > rows and not (self.settings.s or has_ridge):
            raise ValueError(
                f"k={largest} is above the {rows:,} observations, so the coefficients are not determined. "
                "Pass a smaller k, or a ridge penalty s above 0."
            )
        if sizes[-1] < self.n_kept:
            raise ValueError(
                f"k={sizes[-1]} is below the {self.n_kept} {what} in `include`, which count toward k. Raise k."
            )
        width = largest if groups is None else int(np.sort(np.bincount(groups))[::-1][: 2 * largest].sum())
        if width > 1000:
            check_fits(
                128 * width**2,
                f"The exact solve at k={largest:,}",
                "Pass a smaller k" + " or smaller groups" * (groups is not None),
            )
        if self.given.grid is not None:
            check_fits(
                8 * len(sizes) * self.features.size * self.given.grid.axis.size,
                f"A map of y for each of {self.features.size:,} features, and for each k,",
                "Pass fewer sizes as k, or coarsen one of the fields",
            )
        if self.settings.keep_trace:
            steps = self.settings.nwarm + self.settings.schedule.niter
            cells = steps * self.features.size * math.prod(self.targets.family.responses)
            check_fits(8 * cells, "keep_trace=True", "Lower niter, watch the fit with `callback`")
        return sizes

    @property
    def time(self) -> Array | None:
        return self._unstratified.time

    @cached_property
    def sampling(self) -> Sampling:
        """Stratified by class or event. Random folds cost a read, for the rows' lengths, by which they are dealt."""
        family = self.targets.family
        sampling, residuals = replace(self._unstratified, strata=family.fold_strata), family.null_residuals()
        if sampling.time is not None:
            # Smooth features can interpolate any smooth target across a block, from the rows on either side of it.
            return sampling.spaced_for(residuals)
        if family.classes is None:
            warn_if_ordered(sampling, self.study.time, self.task.matrix, residuals, self.study.cv)
        return sampling.ordered_by(self.task.matrix.T.column_squares())

    def lacking(self, rows: Array) -> str | None:
        """What a fit needs and these rows lack, with its count."""
        for what, mask in self.targets.outcomes().items():
            if not mask[rows].any():
                return f"every {what} ({mask.sum():,} in all)"
        return None

    def ridge_splits(self, share: float) -> Splits:
        """The folds that choose the ridge. Without `cv`, only as many as hold out this share of the rows."""
        cv = self.study.cv
        splits = Splits() if cv == 0 else self.sampling.splits(cv, self.settings.random_state)
        usable = [
            number for number, (train, _) in enumerate(splits) if len(train) > 1 and not self.lacking(train)
        ]
        return splits[usable if cv is not None else usable[: math.ceil(share * len(splits))]]

    def check(self, path: Path) -> None:
        """Refuse or warn of what the fit on all the rows ran into."""
        if (usable := path.problem.size) < self.sizes[0]:
            raise ValueError(
                f"k={self.sizes[0]} is above the {usable:,} features that vary under these weights. Pass a smaller k."
            )
        if stalled := sorted(size for size, fit in path.fits.items() if not fit.converged):
            warn(
                f"The exact solve did not converge at k={stalled}. A ridge penalty, such as s=1e-4, helps.",
                ConvergenceWarning,
            )
        if path.observer.backoffs and self.settings.eta is not None:
            warn(
                f"eta={self.settings.eta:g} diverged, so the steps were shortened. eta=None chooses a safe one."
            )


def _unexplained(residuals: Array, covariates: Array) -> Array:
    """What the covariates leave. Rows of one study are not tied by a level that the model allows for."""
    if not len(covariates):
        return residuals
    centred = np.nan_to_num(covariates - np.nanmean(covariates, axis=1, keepdims=True)).T
    centred /= np.abs(centred).max(axis=0)
    return residuals - (centred @ np.linalg.lstsq(centred, residuals.T)[0]).T

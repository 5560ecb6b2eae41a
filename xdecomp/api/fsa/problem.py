"""What `fsa`, `cv_fsa` and `stability` share: from their arguments and the data to a task for the algorithm."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...algorithms.fsa.families import FAMILIES
from ...algorithms.fsa.margins import MARGIN_LOSSES
from ...algorithms.fsa.path import Path
from ...algorithms.fsa.problem import Features, Task, wants_gram
from ...algorithms.fsa.schedule import MOST_ITERATIONS
from ...algorithms.fsa.settings import Settings
from ...arguments import check_choice, check_count, listed, plain
from ...labels import Dim, Missing, Variables, names_in, open_table, prepare
from ...labels.fitting.folds import sampling_of
from ...labels.matching.covariates import Coding, factorised
from ...matrix import Array
from ...matrix.store import pick
from ...runtime import ConvergenceWarning, check_fits, warn
from ...runtime.caching import cached_property
from ...validation import Sampling, Split, variance_inflation
from .constraints import Constraints
from .targets import GivenTargets

_LARGEST_DEFAULT_K = 100


@dataclass(frozen=True, kw_only=True)
class Study:
    """The arguments of `fsa` that say what to fit, as they were given."""

    data: Any
    y: Any
    family: str
    loss: str | None
    k: int | Sequence[int] | None
    nk: int
    weights: Any
    offset: Any
    adjust: Any
    event: Any
    strata: Any
    start: Any
    include: Any
    exclude: Any
    feature_groups: Any
    sign: Any
    groups: Any
    dim: Dim
    variables: Variables
    missing: Missing
    foldid: Any = None

    def by_observation(self) -> dict[str, Any]:
        names = "y", "event", "strata", "start", "weights", "offset", "adjust", "groups", "foldid"
        return {name: getattr(self, name) for name in names}

    def margin(self) -> str:
        if self.family == "binomial":
            return "logistic" if self.loss is None else check_choice("loss", self.loss, MARGIN_LOSSES)
        if self.loss is not None:
            raise ValueError(
                f"loss={self.loss!r} is only for family='binomial', not {self.family!r}. Leave it as None."
            )
        return self.family


class FsaProblem:
    """`positions` are the flat features that make the columns of the task's matrix. `sizes` fall."""

    def __init__(self, study: Study, settings: Settings, n_fits: int = 1) -> None:
        self.study, self.settings = study, settings
        self.family, self.loss_name = check_choice("family", study.family, FAMILIES), study.margin()
        k, nk = plain(study.k), check_count("nk", study.nk, most=MOST_ITERATIONS)
        self.one_size = k is not None and not isinstance(k, Iterable)
        sizes = (
            [] if k is None else sorted({check_count("k", size, least=0) for size in listed("k", k)})[::-1]
        )
        if self.family == "multinomial" and study.sign is not None:
            raise ValueError(
                "sign cannot hold for family='multinomial', whose coefficients sum to 0 over the classes."
            )

        specs = study.by_observation()
        self.table = table = open_table(
            study.data, study.dim, study.variables, names_in(*specs.values()), dummy_code=True
        )
        self.given = given = GivenTargets(table, self.family, specs)
        self.constraints = Constraints.of(
            table, study.include, study.exclude, study.sign, study.feature_groups
        )
        is_centred = settings.intercept or self.family == "cox" or settings.standardize
        is_least_squares = self.family.endswith("gaussian") and n_fits == 1
        self.prepared = prepared = prepare(
            table,
            standardize=is_centred,
            missing=study.missing,
            weights=given.weights,
            targets=given.gaps(),
            rank=partial(wants_gram, is_least_squares=is_least_squares, settings=settings, n_fits=1),
            ignored=None if given.weights is None else given.weights == 0,
            unused=self.constraints.excluded,
        )
        self.observations, self.features = prepared.layout.observations, prepared.layout.features
        self.targets = given.on(self.observations.positions, self.loss_name)
        self.response_dims = ("response",) * len(self.targets.loss.responses)
        self.coding, covariates = self._covariates()
        self._unstratified = sampling_of(table, self.observations, study.groups)
        self.task = self._task(is_centred, covariates)
        groups, kept = self.task.features.groups, self.task.features.included
        self.n_usable = len(kept) if groups is None else len(np.unique(groups))
        self.n_kept = int(kept.sum()) if groups is None else len(np.unique(groups[kept]))
        self.sizes = self._checked_sizes(sizes or self._default_sizes(nk))

    def _covariates(self) -> tuple[Coding | None, Array]:
        rows = self.observations.positions
        if "adjust" not in self.given.values:
            return None, np.empty((0, len(rows)))
        values = self.given.values["adjust"].iloc[rows]
        coding = Coding.learn(values, [], argument="adjust")
        covariates = coding.encode(values, self.observations.subset(rows, "point"))
        factorised(covariates, coding.names, "adjust")
        return coding, np.ascontiguousarray(covariates.T)

    def _task(self, is_centred: bool, covariates: Array) -> Task:
        prepared, constraints = self.prepared, self.constraints
        matrix, weighted, positions = prepared.matrix, prepared.weighted, self.features.positions
        if constraints.excluded.size:
            columns = np.flatnonzero(~np.isin(positions, constraints.excluded))
            if not columns.size:
                raise ValueError("exclude leaves no usable feature. Exclude fewer.")
            matrix, weighted, positions = (
                matrix.take(columns=columns),
                weighted.select(columns=columns),
                positions[columns],
            )
        self.positions, used = positions, None if len(positions) == self.features.size else positions
        features = Features(
            pick(prepared.center, used),
            pick(prepared.scale, used),
            constraints.kept_among(self.features, positions),
            pick(constraints.signs, used),
            pick(constraints.groups, used),
        )
        loss, rows = self.targets.loss, self._unstratified
        inflation = variance_inflation(loss.null_residuals(), rows.time, rows.groups)
        return Task(matrix, weighted, is_centred, features, covariates, loss, self.settings, inflation)

    def _default_sizes(self, nk: int) -> list[int]:
        """What is known of each coefficient comes from the rows or, in a Cox model, from the events."""
        rows, columns = self.task.matrix.shape
        information = int(self.targets.loss.y[1].sum()) if self.family == "cox" else rows
        smallest, affordable = max(self.n_kept, 1), information // 2 * self.n_usable // columns
        largest = max(min(self.n_usable, affordable, _LARGEST_DEFAULT_K), smallest)
        return sorted(set(np.geomspace(largest, smallest, nk).round().astype(int).tolist()), reverse=True)

    def _checked_sizes(self, sizes: list[int]) -> list[int]:
        (rows, columns), largest, groups = self.task.matrix.shape, sizes[0], self.task.features.groups
        what = "features" if groups is None else "feature groups"
        if largest > self.n_usable:
            idle = self.features.size - columns
            cause = f" ({idle:,} of the {self.features.size:,} are constant, missing or excluded)"
            raise ValueError(
                f"k={largest} is above the {self.n_usable:,} usable {what}{cause if idle and groups is None else ''}. "
                f"Pass a k of at most {self.n_usable:,}."
            )
        if largest > rows and not self.settings.s:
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
        if self.settings.keep_trace:
            steps = self.settings.nwarm + self.settings.schedule.niter
            cells = steps * self.features.size * math.prod(self.targets.loss.responses)
            check_fits(8 * cells, "keep_trace=True", "Lower niter, watch the fit with `callback`")
        return sizes

    @cached_property
    def sampling(self) -> Sampling:
        """Stratified by class or event. Random folds cost a read, for the rows' lengths, by which they are dealt."""
        loss = self.targets.loss
        strata = loss.y[1].astype(np.intp) if self.family == "cox" else self.targets.classes
        sampling = replace(self._unstratified, strata=strata)
        if sampling.time is None:
            return sampling.ordered_by(self.task.matrix.T.column_squares())
        # Smooth features can interpolate any smooth target across a block, from the rows on either side of it.
        return sampling.spaced_for(loss.null_residuals())

    def lacking(self, rows: Array) -> str | None:
        """What a fit needs and these rows lack, with its count."""
        for what, mask in self.targets.outcomes(self.family).items():
            if not mask[rows].any():
                return f"every {what} ({mask.sum():,} in all)"
        return None

    def ridge_splits(self, cv: Any, share: float) -> list[Split]:
        """The folds that choose the ridge. Without `cv`, only as many as hold out this share of the rows."""
        splits = self.sampling.splits(cv, self.settings.random_state)
        usable = [split for split in splits if len(split.train) > 1 and not self.lacking(split.train)]
        return usable if cv is not None else usable[: math.ceil(share * len(splits))]

    def check(self, path: Path) -> None:
        """Refuse or warn of what the fit on all the rows ran into."""
        if (usable := path.problem.whole.columns.size) < self.sizes[0]:
            raise ValueError(
                f"k={self.sizes[0]} is above the {usable:,} features that vary under these weights. Pass a smaller k."
            )
        if stalled := [size for size, fit in path.fits.items() if not fit.converged]:
            warn(
                f"The exact solve did not converge at k={stalled}. A ridge penalty, such as s=1e-4, helps.",
                ConvergenceWarning,
            )
        if path.observer.backoffs and self.settings.eta is not None:
            warn(
                f"eta={self.settings.eta:g} diverged, so the steps were shortened. eta=None chooses a safe one."
            )

"""A path of sizes on all the rows, and the same on the training rows of folds, with their held-out scores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ...matrix import Array, planner
from ...runtime import expect, report
from .measures import held_out_scorer
from .problem import Problem, Task
from .refit import refit
from .ridge import candidate_ridges, informative_rows, may_overfit, overfits, ridge_path
from .selection import Selection, Support
from .solve import Solution
from .trace import Observer

#: The training rows and the held-out rows.
Split: TypeAlias = tuple[Array, Array]

# This many held-out rows, of balanced classes, settle a ridge, so large data needs only some of its folds.
_ENOUGH_ROWS = 1500


class Path:
    """The fit on all the rows. `supports`, `fits` and `ridges` go by size."""

    def __init__(self, problem: Problem, sizes: Sequence[int], s: float, labels: Array) -> None:
        self.problem, self.s, self.observer = problem, s, Observer(problem, labels)
        self.supports: dict[int, Support] = {}
        self.fits: dict[int, Solution] = {}
        self.ridges: dict[int, float] = {}
        self._overfits: dict[int, bool] = {}
        expect("anneal", 0.85)
        self.add(sizes, Selection(problem, s, self.observer).path(sizes))

    def add(self, sizes: Sequence[int], supports: Sequence[Support]) -> None:
        self.supports |= zip(sizes, supports, strict=True)
        self.refit(dict.fromkeys(sizes, self.s))

    def refit(self, ridges: dict[int, float]) -> None:
        """Solve these sizes again, which fall, under these ridges."""
        if ridges:
            supports = [self.supports[size] for size in ridges]
            starts = (
                [self.fits[size].model.coef for size in ridges] if ridges.keys() <= self.fits.keys() else None
            )
            with np.errstate(over="ignore", invalid="ignore"):
                fits = refit(self.problem, supports, list(ridges.values()), starts=starts)
            self.fits |= zip(ridges, fits, strict=True)
            self.ridges |= ridges
            report("solve", len(self.fits), len(self.fits))

    def overfitted(self, sizes: Sequence[int]) -> list[int]:
        with np.errstate(over="ignore", invalid="ignore"):
            for size in set(sizes) - self._overfits.keys():
                self._overfits[size] = overfits(self.problem, self.fits[size])
        return [size for size in sizes if self._overfits[size]]


@dataclass(frozen=True)
class Fold:
    """By size: the support; the scores (measures, ridges); and, if kept, the held-out predictors by ridge.

    The first ridge is that of the selection, and the others are the candidates.
    """

    supports: dict[int, Support]
    scores: dict[int, Array]
    predictors: dict[int, Array]
    #: The last measure of the model with no feature.
    null: float


@dataclass(frozen=True)
class Scoring:
    """How folds are scored: by these measures, at the selection's own ridge and at each of the `candidates`."""

    task: Task
    family: str
    measures: Sequence[str]
    candidates: Array
    keep: bool = False
    #: Where only the candidates matter, a slight ridge spares the many steps that show a fit to have no optimum.
    least_ridge: float = 0.0

    def training_rows(self, split: Split) -> Array:
        return np.bincount(split[0], minlength=len(self.task.loss.weights)) > 0

    def fold(self, problem: Problem, split: Split, s: float, supports: dict[int, Support]) -> Fold:
        ridges = [max(s, self.least_ridge)] * len(supports)
        fits = dict(zip(supports, refit(problem, list(supports.values()), ridges), strict=True))
        scorers = [held_out_scorer(measure, self.family, self.task.loss, *split) for measure in self.measures]
        fold = Fold(supports, {}, {}, scorers[-1](problem.null.eta + problem.level[..., None]))

        def score(size: int) -> None:
            scores, kept = [], []
            for etas in ([fits[size].eta], ridge_path(problem, fits[size], self.candidates)):
                for eta in etas:
                    scores.append([scorer(eta + problem.level[..., None]) for scorer in scorers])
                    kept += [eta[..., split[1]] + problem.level[..., None]] if self.keep else []
            fold.scores[size], fold.predictors[size] = np.transpose(scores), np.array(kept)

        problem.base  # noqa: B018  # Solved once, before the sizes share it.
        problem.design.each(score, list(supports))
        return fold


def fit_with_folds(
    scoring: Scoring, sizes: Sequence[int], splits: Sequence[Split], s: float, labels: Array | None
) -> tuple[Path | None, list[Fold]]:
    """One batch. With `labels`, which name the columns to a callback, it holds the fit on all the rows too."""

    def fit(number: int, problem: Problem) -> Path | Fold:
        if number == len(splits):
            assert labels is not None
            return Path(problem, sizes, s, labels)
        expect("fold", 0.85)
        supports = dict(zip(sizes, Selection(problem, s).path(sizes), strict=True))
        return scoring.fold(problem, splits[number], s, supports)

    fits = scoring.task.each(fit, [*map(scoring.training_rows, splits), *[None] * (labels is not None)])
    return next((f for f in fits if isinstance(f, Path)), None), [f for f in fits if isinstance(f, Fold)]


def best_candidate(folds: Sequence[Fold], shares: Array, size: int) -> int:
    """The position among a fold's ridges of the candidate with the least held-out deviance, its first measure."""
    deviances = shares @ np.array([fold.scores[size][0, 1:] for fold in folds])
    return 1 + int(np.nan_to_num(deviances, nan=np.inf).argmin())


def fit_path(
    task: Task,
    family: str,
    sizes: Sequence[int],
    labels: Array,
    splitter: Callable[[float], Sequence[Split]],
    always: bool,
) -> Path:
    """Without an `s`, each size that overfits gets the ridge under which folds, selection and all, predict best.

    ``splitter(share)`` gives folds that hold out at least this share of the rows, or none if there can be none.
    With `always` they judge every size, since a user's own folds may reflect a dependence that the labels do not show.
    """
    s, loss = task.settings.s, task.loss
    candidates = candidate_ridges(task) if s is None else np.zeros(1)
    scoring = Scoring(task, family, ["deviance"], candidates, least_ridge=candidates[-1])
    share = _ENOUGH_ROWS / informative_rows(task) if s is None else 0
    # Folds that run beside the fit cost no reads, which is worth the risk that they are not needed.
    is_likely = s is None and (always or may_overfit(task, sizes[0]))
    ahead = is_likely and planner.reads_are_costly(task.matrix)
    splits = splitter(share) if ahead else []
    expect("fit", 0.4 if is_likely and not ahead else 0.95)
    path, folds = fit_with_folds(scoring, sizes, splits, s or 0, labels)
    assert path is not None
    free = [size for size in sizes if s is None and not path.fits[size].model.columns.always_kept.all()]
    overfitted = free if always else path.overfitted(free)
    if overfitted and not ahead:
        expect("folds", 0.9)
        splits = splitter(share)
        needed = [size for size in sizes if size >= overfitted[-1]]
        _, folds = fit_with_folds(scoring, needed, splits, 0, None)
    if folds:
        shares = np.array([loss.weights[test].sum() for _, test in splits])
        path.refit({size: candidates[best_candidate(folds, shares, size) - 1] for size in overfitted})
    return path

"""Choosing the size, and the ridge, by cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...matrix import Array
from ...runtime import expect
from .measures import HIGHER_IS_BETTER
from .path import Fold, Path, Scoring, Split, best_candidate, fit_with_folds
from .problem import Problem, Task
from .ridge import candidate_ridges
from .selection import Selection, Support

# How many sizes are added, at most, on each side of the best one.
_REFINED_SIZES = 8
# The held-out χ² over k=0 that each choice needs. One model reaches the first by chance in 1 run of 20, and the
# best of all the sizes and ridges reaches the second about as often, as simulations of pure noise show.
_GAIN_FOR_BEST, _GAIN_FOR_ONE_ERROR = 4.0, 16.0


@dataclass(frozen=True)
class Validation:
    """`mean` and `error`, its standard error, go by the falling `sizes`; `surface` by them and by `ridges`.

    `null` scores the model with no feature. `folds` belong to the path, and `chosen` gives, for each size,
    the position of its ridge among theirs.
    """

    path: Path
    sizes: list[int]
    mean: Array
    error: Array
    ridges: Array
    surface: Array
    null: float
    best: int
    within_one_error: int
    folds: list[Fold]
    chosen: list[int]


class CrossValidation:
    def __init__(self, task: Task, family: str, measure: str, splits: Sequence[Split], keep: bool) -> None:
        self.task, self.measure, self.splits = task, measure, splits
        self.shares = np.array([task.loss.weights[test].sum() for _, test in splits])
        # The ridge is chosen by the deviance, since measures of rank cannot see that a model is too sure.
        chooses_ridge = task.settings.s is None
        measures = list(dict.fromkeys(["deviance", measure]))
        self.scoring = Scoring(
            task, family, measures, candidate_ridges(task) if chooses_ridge else np.empty(0), keep
        )

    def run(self, sizes: list[int], ridges: Sequence[float], labels: Array, refine: bool) -> Validation:
        """`ridges` act on the selection too, so each has folds of its own. The task's `s` of None goes with [0]."""
        runs = []
        for number, s in enumerate(ridges):
            expect("folds", 0.7 / (len(ridges) - number))
            runs.append(
                fit_with_folds(self.scoring, sizes, self.splits, s, labels if len(ridges) == 1 else None)
            )
        path, by_ridge = runs[0][0], [folds for _, folds in runs]
        best_size, best_ridge = self._best(self._table(path, by_ridge, sizes)[0], ridges)
        path = path or fit_with_folds(self.scoring, sizes, [], ridges[best_ridge], labels)[0]
        assert path is not None
        if (
            refine
            and self._gain(path, by_ridge[best_ridge], sizes) > _GAIN_FOR_BEST
            and (gaps := _gaps(sizes, best_size))
        ):
            expect("refining", 0.9)
            for s, folds in zip(ridges, by_ridge, strict=True):
                self._refine(gaps, s, folds)
            for wider, narrower, between in gaps:
                with np.errstate(over="ignore", invalid="ignore"):
                    selection = Selection(path.problem, path.s)
                    path.add(
                        between, selection.between(path.supports[wider], path.supports[narrower], between)
                    )
            sizes = sorted(path.supports, reverse=True)
        return self._finish(path, by_ridge, sizes, ridges, best_ridge)

    def _refine(self, gaps: list[tuple[int, int, list[int]]], s: float, folds: list[Fold]) -> None:
        def fit(number: int, problem: Problem) -> None:
            fold, selection = folds[number], Selection(problem, s)
            supports: dict[int, Support] = {}
            for wider, narrower, sizes in gaps:
                supports |= zip(
                    sizes,
                    selection.between(fold.supports[wider], fold.supports[narrower], sizes),
                    strict=True,
                )
            more = self.scoring.fold(problem, self.splits[number], s, supports)
            fold.supports.update(supports)
            fold.scores.update(more.scores)
            fold.predictors.update(more.predictors)

        self.task.each(fit, [self.scoring.training_rows(split) for split in self.splits], wide=False)

    def _chosen(self, path: Path | None, folds: list[Fold], sizes: list[int]) -> list[int]:
        overfitted = path.overfitted(sizes) if path and self.task.settings.s is None else []
        return [best_candidate(folds, self.shares, size) if size in overfitted else 0 for size in sizes]

    def _table(self, path: Path | None, by_ridge: list[list[Fold]], sizes: list[int]) -> tuple[Array, Array]:
        """The mean score and its standard error, of shape (sizes, ridges of the selection)."""
        chosen = self._chosen(path, by_ridge[0], sizes)
        pairs = list(zip(sizes, chosen, strict=True))
        return self._average(
            np.array([[[f.scores[k][-1, j] for f in folds] for folds in by_ridge] for k, j in pairs])
        )

    def _average(self, scores: Array) -> tuple[Array, Array]:
        """Over the folds, on the last axis, by their weight. One without a pair to compare has no AUC or C."""
        scored = ~np.isnan(scores).reshape(-1, len(self.splits)).all(axis=0)
        if scored.sum() < min(2, len(self.splits)):
            raise ValueError(
                f"measure={self.measure!r} needs pairs to compare within a fold, and fewer than two folds have any. "
                "Use fewer folds, or measure='deviance'."
            )
        scores, shares = scores[..., scored], self.shares[scored] / self.shares[scored].sum()
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = scores @ shares
            # An overfitted Poisson model can score beyond what can be squared.
            deviations = (scores - mean[..., None]) * np.sqrt(shares / (len(shares) - 1))
            return mean, np.abs(np.hypot.reduce(deviations, axis=-1))

    def _gain(self, path: Path, folds: list[Fold], sizes: list[int]) -> float:
        """The χ² by which the best size beats k=0 on held-out rows; infinite if that is not on the path."""
        chosen, shares = self._chosen(path, folds, sizes), self.shares / self.shares.sum()
        deviances = (
            np.array([[f.scores[k][0, j] for f in folds] for k, j in zip(sizes, chosen, strict=True)])
            @ shares
        )
        gain = self.task.loss.likelihood_ratio(
            deviances[-1] / 2, np.nanmin(deviances) / 2, 1, self.task.inflation
        )
        return gain if sizes[-1] == 0 else np.inf

    def _badness(self, mean: Array) -> Array:
        return np.nan_to_num(-mean if self.measure in HIGHER_IS_BETTER else mean, nan=np.inf)

    def _best(self, mean: Array, ridges: Sequence[float]) -> tuple[int, int]:
        """Of equally good models, the smallest, and then the one with the strongest ridge."""
        badness = self._badness(mean)
        tied = np.argwhere(badness <= badness.min() + 1e-10 * abs(badness.min()))
        size, ridge = max(tied.tolist(), key=lambda cell: (cell[0], ridges[cell[1]]))
        return size, ridge

    def _finish(
        self, path: Path, by_ridge: list[list[Fold]], sizes: list[int], ridges: Sequence[float], column: int
    ) -> Validation:
        folds, candidates = by_ridge[column], np.append(path.s, self.scoring.candidates)
        surface, errors = self._table(path, by_ridge, sizes)
        mean, error, chosen = surface[:, column], errors[:, column], self._chosen(path, folds, sizes)
        best = self._best(mean[:, None], [0])[0]
        close = np.flatnonzero(self._badness(mean) <= self._badness(mean)[best] + error[best]).max(
            initial=best
        )
        gain, last = self._gain(path, folds, sizes), len(sizes) - 1
        # Enough slow features bridge any gap, so a size that the independent rows cannot support needs more.
        is_supported = 2 * sizes[best] <= self.task.loss.count / self.task.inflation
        best = best if gain > (_GAIN_FOR_BEST if is_supported else _GAIN_FOR_ONE_ERROR) else last
        close = close if gain > _GAIN_FOR_ONE_ERROR else last
        if self.task.settings.s is None:
            path.refit({size: candidates[j] for size, j in zip(sizes, chosen, strict=True) if j})
            order = np.argsort(candidates)
            scores = np.array([[fold.scores[size][-1, order] for fold in folds] for size in sizes])
            ridges, surface = candidates[order].tolist(), self._average(scores.mT)[0]
        null = float(self._average(np.array([fold.null for fold in folds]))[0])
        return Validation(
            path, sizes, mean, error, np.array(ridges), surface, null, best, close, folds, chosen
        )


def _gaps(sizes: list[int], best: int) -> list[tuple[int, int, list[int]]]:
    """The sizes on either side of the best one, with those to add between them. They all fall."""
    gaps = []
    for wider, narrower in zip(
        sizes[max(best - 1, 0) : best + 1], sizes[max(best, 1) : best + 2], strict=False
    ):
        between = set(np.linspace(wider, narrower, _REFINED_SIZES + 2).round().astype(int).tolist()) - set(
            sizes
        )
        gaps += [(wider, narrower, sorted(between, reverse=True))] if between else []
    return gaps

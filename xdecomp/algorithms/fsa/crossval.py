"""Choosing the size, and the ridge, by cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...matrix import Array
from ...runtime import expect
from ...validation import Curve, Splits, swings
from .families.base import HIGHER_IS_BETTER
from .folds import FoldScores, score_table
from .path import Path, Run
from .screen.problem import Task

# On each side of the best size, at most so many are added, with at most so many features between them.
_REFINED_SIZES, _REFINED_FEATURES = 8, 300
# How often the best size of pure noise may pass for skill: as the best choice, and as the cautious one.
_CHANCE_FOR_BEST, _CHANCE_FOR_ONE_ERROR = 0.05, 0.01
# Enough smooth features reproduce any smooth target, across any gap. So skill must show in a model of no more
# features than this for each time that the target crosses its mean.
_FEATURES_A_SWING = 1.5


@dataclass(frozen=True)
class Validation:
    """`mean` and `error`, its standard error, go by the falling `sizes`; `surface` by them and by `ridges`.

    `null` scores the model with no feature, and `evidence` is the folds' t statistic against it. `folds` belong
    to the path.
    """

    path: Path
    folds: list[FoldScores]
    sizes: list[int]
    mean: Array
    error: Array
    ridges: Array
    surface: Array
    null: float
    evidence: float
    beats_null: bool
    best: int
    within_one_error: int


class CrossValidation:
    """`ridges` act on the selection too, so each has folds of its own. The task's `s` of None goes with [0]."""

    def __init__(
        self,
        task: Task,
        measure: str,
        splits: Splits,
        ridges: Sequence[float],
        labels: Array,
        keep: bool,
        time: Array | None,
        run_of: Callable[..., Run] = Run,
    ) -> None:
        self.task, self.measure, self.labels, self.ridges = task, measure, labels, ridges
        # For least squares the deviance is the mean squared error.
        measures = ["deviance"] if measure in ("deviance", task.family.measures[0]) else ["deviance", measure]
        self.swings = np.inf if time is None else swings(task.family.null_residuals(), time)
        self.runs = [
            run_of(task, s, splits, None if ridges[1:] else labels, measures, keep)
            for s in sorted(ridges)[::-1]
        ]
        self.sizes: list[int] = []

    def run(self, sizes: list[int], most: int | None) -> Validation:
        """Given the `most` that a size may be, the path grows while its largest is best, and is filled in there."""
        self._add(sizes, 0.6 if most else 0.9, screens=True)
        while most and self._best_size() == self.sizes[-1] < most:
            self._add([min(2 * self.sizes[-1], most)], 0.5, screens=True)
        if most and (between := _around(self.sizes, self._best_size())):
            self._add(between, 0.9, screens=False)
        return self._finish()

    def _add(self, sizes: list[int], share: float, screens: bool) -> None:
        self.sizes = sorted({*self.sizes, *sizes})
        # The paper's path is nested, so each size depends on the larger ones.
        is_nested = not self.task.settings.exchange
        for number, run in enumerate(self.runs):
            expect("folds", share / (len(self.runs) - number))
            run.add(self.sizes[::-1] if is_nested else sizes, screens or is_nested)

    def _tables(self) -> tuple[Array, dict[int, float]]:
        """The scores (measures, folds, rising sizes, runs), and the ridges that were chosen for the final fits."""
        run = self.runs[0]
        if self.task.settings.s is not None:
            return np.concatenate([score_table(run.folds, self.sizes)[1] for run in self.runs], axis=-1), {}
        assert run.path is not None
        ridges, table = score_table(run.folds, self.sizes)
        chosen = {size: s * (size in run.path.overfitted) for size, s in run.best_ridges(self.sizes).items()}
        return table[
            :, :, range(len(chosen)), np.searchsorted(-ridges, -np.array([*chosen.values()])), None
        ], chosen

    def _curve(self, scores: Array) -> Curve:
        curve = self.runs[0].curve(-scores if self.measure in HIGHER_IS_BETTER else scores)
        if np.count_nonzero(curve.shares) < min(2, len(scores)):
            raise ValueError(
                f"measure={self.measure!r} needs pairs to compare within a fold, and fewer than two folds have any. "
                "Use fewer folds, or measure='deviance'."
            )
        return curve

    def _null(self) -> Array:
        return np.array([fold.null for fold in self.runs[0].folds]).T

    def _skill(self, deviances: Array) -> tuple[float, bool, bool]:
        """The evidence against the null model, and whether it is enough for the best size and for the cautious one."""
        telling, null = (
            deviances[:, np.array(self.sizes) <= max(_FEATURES_A_SWING * self.swings, 1)],
            self._null()[0],
        )
        if not telling.size:
            return 0.0, False, False
        curve = self.runs[0].curve(telling)
        # Nor are there more independent folds than swings.
        curve = replace(curve, repeats=max(curve.repeats, len(null) / max(self.swings, 2)))
        passes = (curve.beats(null, chance=chance) for chance in (_CHANCE_FOR_BEST, _CHANCE_FOR_ONE_ERROR))
        return curve.evidence(null), next(passes), next(passes)

    def _best_size(self) -> int | None:
        """None where chance could explain the gain over no feature."""
        table = self._tables()[0]
        return self.sizes[self._curve(table[-1]).best[0]] if self._skill(table[0])[1] else None

    def _finish(self) -> Validation:
        (table, chosen), sizes = self._tables(), self.sizes
        best, column = self._curve(table[-1]).best
        run, curve = self.runs[column], self._curve(table[-1, :, :, column])
        path = run.path or run.on_all_rows(self.labels).add(sizes[::-1]).path
        assert path is not None
        path.shrink(chosen)
        path.splits, (evidence, *passes) = run.splits, self._skill(table[0])
        choices = [
            sizes[own] if is_passed or sizes[0] else 0
            for own, is_passed in zip((best, curve.within_one_error), passes, strict=True)
        ]
        if chosen:
            ridges, surface = (part[..., ::-1] for part in score_table(run.folds, sizes))
        else:
            ridges, surface = (
                np.array(self.ridges),
                table[..., [sorted(self.ridges)[::-1].index(s) for s in self.ridges]],
            )
        return Validation(
            path,
            run.folds,
            sizes[::-1],
            curve.mean[::-1] * (-1 if self.measure in HIGHER_IS_BETTER else 1),
            curve.error[::-1],
            ridges,
            run.curve(surface[-1]).mean[::-1],
            float(run.curve(self._null()[-1]).mean),
            evidence,
            passes[1],
            *choices,
        )


def _around(sizes: list[int], best: int | None) -> list[int]:
    """The falling sizes to add between the best one and its neighbours among the rising `sizes`."""
    if best is None:
        return []
    place, count = sizes.index(best), min(_REFINED_SIZES, _REFINED_FEATURES // max(best, 1))
    spans = [np.linspace(best, other, count + 2) for other in sizes[max(place - 1, 0) : place + 2]]
    return sorted(set(np.round(spans).astype(int).ravel().tolist()) - set(sizes), reverse=True)

"""A path of sizes on all the rows, with the folds that choose each size's ridge."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...matrix import Array, planner
from ...runtime import expect, report
from ...validation import Curve, Splits
from .core.exchange import roughly_solved
from .core.model import Model
from .core.newton import Solution, with_predictors
from .folds import FoldScores, score_fold, score_table
from .refit import holding, refit
from .ridge import informative_rows, may_overfit, overfits
from .screen.problem import Problem, Task
from .selection import Selection, Support, select
from .trace import Observer

# This many held-out rows, of balanced classes, settle a ridge, so large data needs only some of its folds.
ENOUGH_ROWS = 1500


class Path:
    """The fit on all the rows. `supports`, `fits` and `ridges` go by size. `splits` are the folds that judged it.

    Where the ridge is to be chosen, the `overfitted` sizes wait for `shrink`.
    """

    def __init__(self, selection: Selection) -> None:
        assert selection.observer is not None
        self.problem, self.observer, self.s = selection.problem, selection.observer, selection.s
        self.supports: dict[int, Support] = {}
        self.fits: dict[int, Solution] = {}
        self.ridges: dict[int, float] = {}
        self.overfitted: set[int] = set()
        self.splits = Splits()
        self.add(selection)

    def add(self, selection: Selection) -> Path:
        problem, supports = self.problem, selection.supports
        self.supports, self.screened = self.supports | supports, selection.screened
        self.overfitted -= supports.keys()
        self.ridges = {size: s for size, s in self.ridges.items() if size not in supports}
        source, chooses = holding(selection.source, supports.values()), problem.settings.s is None
        if chooses and not problem.family.is_quadratic:
            # It takes many steps to show that a fit has no optimum, and few to show that it needs a ridge.
            smooth = source.with_family(problem.family.smooth())
            fits = smooth.each(lambda own: roughly_solved(smooth.on(*own[:2]), 0), list(supports.values()))
            for size, fit in zip(supports, fits, strict=True):
                self.supports[size] = supports[size]._replace(coef=fit.model.coef)
                self.overfitted |= {size} if overfits(problem, fit) else set()
        plain = [size for size in supports if size not in self.overfitted]
        self._solve(source, dict.fromkeys(plain, self.s))
        self.overfitted |= {size for size in plain if chooses and overfits(problem, self.fits[size])}
        return self

    def shrink(self, ridges: dict[int, float]) -> None:
        """Finish the fits under these ridges, and any others that wait without one."""
        ridges = dict.fromkeys(self.overfitted, self.s) | ridges
        with np.errstate(over="ignore", invalid="ignore"):
            self._solve(
                self.problem.whole, {size: s for size, s in ridges.items() if s != self.ridges.get(size)}
            )

    def _solve(self, source: Model, ridges: dict[int, float]) -> None:
        if not (supports := [self.supports[size] for size in ridges]):
            return
        source = holding(source, supports)
        self.fits |= zip(
            ridges, with_predictors(source, refit(source, supports, list(ridges.values()))), strict=True
        )
        self.ridges |= ridges
        report("solve", len(self.fits), len(self.fits))


class Run:
    """The selection under one ridge `s`, in some folds and, given `labels` for the columns, on all the rows too."""

    def __init__(
        self,
        task: Task,
        s: float,
        splits: Splits,
        labels: Array | None,
        measures: Sequence[str] = ("deviance",),
        keep: bool = False,
    ) -> None:
        self.task, self.s, self.splits, self.labels = task, s, splits, labels
        self.measures, self.keep = measures, keep
        self.folds: list[FoldScores] = []
        self.path: Path | None = None

    def add(self, sizes: Sequence[int], screens: bool = True) -> Run:
        """More falling sizes, as one batch. Unless it `screens` the features anew, they draw on the last pools."""
        splits, rows = self.splits, len(self.task.family.weights)

        def begin(problem: Problem) -> Selection:
            is_whole = problem.number == len(splits)
            labels = self.labels if is_whole and self.path is None else None
            observer = None if labels is None else Observer(problem, labels)
            selection = Selection(problem, sizes, self.s, observer)
            if not screens:
                selection.screened = (
                    self.path if is_whole and self.path else self.folds[problem.number]
                ).screened
            return selection

        def then(selection: Selection) -> FoldScores | Path:
            if (number := selection.problem.number) == len(splits):
                return self._path_of(selection) if self.path is None else self.path.add(selection)
            fold = self._score(selection)
            return (
                FoldScores(self.folds[number].sizes | fold.sizes, fold.null, fold.screened)
                if self.folds
                else fold
            )

        samples = [np.bincount(split.train, minlength=rows) > 0 for split in splits]
        outcomes = select(self.task, [*samples, *[None] * (self.labels is not None)], begin, then)
        self.folds = [own for own in outcomes if isinstance(own, FoldScores)]
        self.path = next((own for own in outcomes if isinstance(own, Path)), None)
        return self

    def _path_of(self, selection: Selection) -> Path:
        return Path(selection)

    def _score(self, selection: Selection) -> FoldScores:
        return score_fold(selection, self.splits[selection.problem.number], self.measures, self.keep)

    def on_all_rows(self, labels: Array) -> Run:
        """The same with no folds."""
        return Run(self.task, self.s, Splits(), labels)

    def curve(self, losses: Array) -> Curve:
        family, tests = self.task.family, np.concatenate(self.splits.tests)
        share = family.weights[tests].sum() / self.splits.repeats
        return replace(
            Curve.of(losses, self.splits, family.weights), n_rows=share * family.count / self.task.inflation
        )

    def best_ridges(self, sizes: Sequence[int]) -> dict[int, float]:
        """By the deviance, since measures of rank cannot see that a model is too sure.

        The more the rows depend on each other, the more a weaker ridge must beat a stronger one by: up to half the
        standard error of their difference.
        """
        (ridges, table), chosen = score_table(self.folds, sizes), {}
        doubt = (1 - 1 / max(self.task.inflation, 1)) / 2
        for size, losses in zip(sizes, table[0].swapaxes(0, 1), strict=True):
            best = self.curve(losses).best
            with np.errstate(invalid="ignore"):
                excess = self.curve(losses[:, : best + 1] - losses[:, [best]])
            is_close = np.isfinite(excess.mean) & (excess.mean <= doubt * np.nan_to_num(excess.error))
            chosen[size] = float(ridges[np.argmax(is_close)])
        return chosen


def fit_path(
    task: Task, sizes: Sequence[int], labels: Array, splitter: Callable[[float], Splits], always: bool
) -> Path:
    """Without an `s`, each size that overfits gets the ridge under which folds, selection and all, predict best.

    ``splitter(share)`` gives folds that hold out at least this share of the rows, or none if there can be none.
    With `always` they judge every size, since a user's own folds may reflect a dependence that the labels do not show.
    """
    s = task.settings.s
    share = ENOUGH_ROWS / informative_rows(task) if s is None else 0
    # Folds that run beside the fit cost no reads, which is worth the risk that they are not needed.
    is_likely = s is None and (always or may_overfit(task, sizes[0]))
    ahead = is_likely and planner.reads_are_costly(task.matrix)
    expect("fit", 0.4 if is_likely and not ahead else 0.98)
    run = Run(task, s or 0, splitter(share) if ahead else Splits(), labels).add(sizes)
    path = run.path
    assert path is not None
    judged = [size for size in sizes if s is None and (always or size in path.overfitted)]
    if judged and not ahead and (splits := splitter(share)):
        expect("folds", 0.9)
        # The largest size shapes the screen.
        run = Run(task, 0, splits, None).add([size for size in sizes if size >= judged[-1]])
    path.splits = run.splits if judged else Splits()
    path.shrink(run.best_ridges(judged) if path.splits else {})
    return path

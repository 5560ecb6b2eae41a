"""What the selection on a fold's training rows scores on the rows that it held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array
from ...validation import Split
from .core.design import HeldDesign
from .core.model import Columns, Model
from .core.newton import solve_or_regularize
from .core.objective import Objective, padded
from .refit import holding, refit
from .ridge import ridge_path
from .screen.problem import Task
from .selection import Screened, Selection


class SizeScores(NamedTuple):
    """A support's `positions`. By falling ridge: its `scores` (measures, ridges) and any kept held-out predictors."""

    positions: Array
    ridges: Array
    scores: Array
    predictors: Array

    def at(self, ridges: Array) -> Array:
        """The places of these ridges. Beyond its own range, a fit is as at the end of that."""
        return np.searchsorted(-self.ridges, -ridges).clip(max=len(self.ridges) - 1)


@dataclass(frozen=True)
class FoldScores:
    """`null` has each measure of the model with no feature."""

    sizes: dict[int, SizeScores]
    null: Array
    screened: Screened


class Judge:
    """Scores predictors of its `rows`: the held-out ones, then the training ones if the family needs them too."""

    def __init__(self, task: Task, split: Split, measures: Sequence[str]) -> None:
        self.measures, self.n_test, self.count = measures, len(split.test), task.family.count
        self.rows = split.test if task.family.by_row else np.concatenate([split.test, split.train])
        self.family, self.unseen = task.family.on_rows(self.rows), _unseen_levels(task, split)[:, self.rows]
        self.mislabelled = self.family.mislabelled() if task.settings.s is None else None

    def __call__(self, etas: Array) -> Array:
        """Of shape (measures, predictors)."""
        family, (test, train) = self.family, np.split(np.arange(len(self.rows)), [self.n_test])
        etas = np.array([self._with_own_levels(eta) for eta in etas]) if len(self.unseen) else etas
        if not family.by_row:
            return np.array([family.held_out(measure, etas, train, test) for measure in self.measures])
        scores = np.array([family.scores(measure, etas) for measure in self.measures])
        if self.mislabelled is not None:
            # Folds that happen to make no mistake would reward any confidence. So the deviance, the first measure,
            # gets two more rows among all of them, one right and one wrong, as in Laplace's rule of succession.
            scores[0] += (self.mislabelled.scores("deviance", etas) - scores[0]) / (self.count + 2)
        return scores

    def _with_own_levels(self, eta: Array) -> Array:
        """A held-out study's own level is no part of the score, since no fit could know it."""
        design, count = HeldDesign(np.vstack([0 * self.unseen[0], self.unseen])), len(self.unseen) + 1
        order, ones = np.arange(count), np.ones(count)
        columns = Columns(count, order, 0 * ones, ones, np.zeros(count, np.int8), ones > 0, order)
        objective = Objective(design, replace(self.family, offset=self.family.link(eta)))
        fit = solve_or_regularize(Model(objective, columns, np.zeros((*eta.shape[:-1], count))), 0 * ones)
        return eta + design.predict(fit.model.coef)


def _unseen_levels(task: Task, split: Split) -> Array:
    """The combinations of the covariates that are 0 in the training rows, but not in the held-out ones."""
    if not len(covariates := task.covariates):
        return covariates
    centred = covariates - covariates[:, split.train].mean(axis=1, keepdims=True) * task.has_intercept
    centred /= np.sqrt((centred**2).mean(axis=1, keepdims=True))
    values, vectors = np.linalg.eigh(centred[:, split.train] @ centred[:, split.train].T)
    unseen = vectors.T[values < GRAM_ROUNDING * len(split.train)] @ centred
    return unseen[np.abs(unseen[:, split.test]).max(axis=1, initial=0) > GRAM_ROUNDING**0.25]


def score_fold(selection: Selection, split: Split, measures: Sequence[str], keep: bool = False) -> FoldScores:
    """Under the selection's own ridge or, where the task has none, under each candidate."""
    problem, supports, judge = (
        selection.problem,
        selection.supports,
        Judge(selection.problem.task, split, measures),
    )
    source, base, level = (
        holding(selection.source, supports.values()),
        problem.base.model,
        problem.level[..., None],
    )

    def candidates(size: int) -> tuple[Array, Array]:
        start = source.on(*supports[size][:2])
        return (np.zeros(1), base.coef[None]) if start.width == base.width else ridge_path(start)

    if problem.settings.s is None:
        paths = dict(zip(supports, source.each(candidates, list(supports)), strict=True))
    else:
        fits = refit(source, list(supports.values()), [selection.s] * len(supports))
        paths = {
            size: (np.array([selection.s]), fit.model.coef[None])
            for size, fit in zip(supports, fits, strict=True)
        }
    design = source.objective.design_on(judge.rows)

    def score(size: int) -> SizeScores:
        positions, (ridges, coefs) = supports[size].positions, paths[size]
        etas = design.predict(padded(coefs, source.index_of(positions), source.width)) + level
        return SizeScores(positions, ridges, judge(etas), etas[..., : judge.n_test * keep].copy())

    null = judge((problem.null.eta + level)[None, ..., judge.rows])[:, 0]
    return FoldScores(
        dict(zip(supports, design.each(score, list(supports)), strict=True)), null, selection.screened
    )


def score_table(folds: Sequence[FoldScores], sizes: Sequence[int]) -> tuple[Array, Array]:
    """All the folds' falling ridges, and the scores of shape (measures, folds, sizes, ridges)."""
    ridges = np.unique(np.concatenate([fold.sizes[size].ridges for fold in folds for size in sizes]))[::-1]
    table = [[(own := fold.sizes[size]).scores[:, own.at(ridges)] for size in sizes] for fold in folds]
    return ridges, np.moveaxis(np.array(table), 2, 0)

"""Additive models along a path of sizes, in the form that held-out rows choose for each.

A form says whether the features were selected by their lines or by whole curves, and how many of each term's
columns are kept, smoothest first. The first form is the linear model, and the last leaves every term as rough as its
evidence allows. Each fold places its own knots, selects, and judges its own terms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...matrix import Array
from ...runtime import expect, report
from ...validation import Splits
from ..fsa.core.model import Model
from ..fsa.core.newton import solve, solve_or_regularize, with_predictors
from ..fsa.core.objective import TRUSTED_MOVE, exact_curvature, padded
from ..fsa.folds import FoldScores, Judge, SizeScores, score_table
from ..fsa.path import ENOUGH_ROWS, Path, Run
from ..fsa.ridge import informative_rows
from ..fsa.screen.problem import Problem, Task
from ..fsa.selection import Selection, Support
from .responses import Responses
from .selecting import curved_supports
from .smoothing import Smoothed
from .terms import Roles


class Form(NamedTuple):
    by_curves: bool
    width: float


#: Simplest first.
FORMS = [Form(by_curves, width) for width, by_curves in product((0, 3, 12, math.inf), (False, True))]


def _supports(selection: Selection, roles: Roles) -> dict[int, tuple[Support, Support]]:
    """By size, those that the lines and the curves select."""
    problem, lines = selection.problem, selection.supports

    def selected(curved: Array) -> dict[int, Support]:
        own = replace(roles, curved=curved)
        return lines | (
            curved_supports(problem, own, selection.sizes, selection.s) if selection.sizes else {}
        )

    if problem.task.features.groups is not None:
        # Again, for rare levels to have no say here either.
        lines = selected(np.zeros_like(roles.curved))
    curves = selected(roles.curved) if roles.curved.any() else lines
    return {size: (support, curves[size]) for size, support in lines.items()}


class AdditivePath(Path):
    """`fits` hold the lines' coefficients and the whole predictor. `responses` and `importance` go by size too."""

    def __init__(self, selection: Selection, roles: Roles) -> None:
        self.roles, self.forms = roles, dict[int, Form]()
        self.responses: dict[int, Responses] = {}
        self.importance: dict[int, Array] = {}
        self._candidates: dict[int, tuple[Support, Support]] = {}
        super().__init__(selection)

    def add(self, selection: Selection) -> Path:
        """The fits wait for `shrink`, by when the folds have chosen their forms."""
        self.screened, self._candidates = (
            selection.screened,
            self._candidates | _supports(selection, self.roles),
        )
        self.overfitted = set(self._candidates)
        return self

    def columns(self, size: int) -> Array:
        """Those of the task that this size's model has."""
        count = self.problem.whole.columns.n_fixed
        return self.supports[size].positions[count:] - count

    def shrink(self, ridges: dict[int, float]) -> None:
        def fit(size: int) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                self._fit(size, self.forms.get(size, FORMS[-1]), ridges.get(size, self.s))
            report("smoothing", len(self.fits), len(self._candidates))

        expect("smoothing", 1)
        self.problem.design.each(fit, list(self._candidates))

    def _fit(self, size: int, form: Form, s: float) -> None:
        problem, support = self.problem, self._candidates[size][form.by_curves]
        self.supports[size], self.ridges[size], lines = (
            support,
            s,
            problem.whole.columns.take(support.positions),
        )
        if not lines.size:
            self.fits[size], self.responses[size], self.importance[size] = (
                problem.null,
                Responses({}, []),
                np.empty(0),
            )
            return
        smoothed = Smoothed(problem, support.positions, self.roles, self.s)
        terms, model, prior = smoothed.within(form.width)
        (fit,) = with_predictors(model, [solve_or_regularize(model, model.ridge(s) + prior)])
        coef, weights, count = np.atleast_2d(fit.model.coef), problem.family.weights, lines.n_fixed
        means, (gram,) = model.objective.exact.design.products(weights, weights[None])
        responses = smoothed.dictionary.responses(terms, coef[:, count:].T, means[count:])
        center, spread = problem.units_of(smoothed.features)
        self.responses[size] = responses.in_units(
            center, spread, coef[:, count : len(lines.codes)].T / spread[:, None]
        )
        # Each group's part of the predictor is its lines and its bends, all of mean 0.
        owners, codes = smoothed.dictionary.owners(terms), lines.codes[count:]
        members = [count + np.flatnonzero((owners >= 0) & (codes[owners] == code)) for code in codes]
        variances = [np.vdot(coef[:, own], coef[:, own] @ gram[np.ix_(own, own)]) for own in members]
        self.importance[size] = np.sqrt(np.maximum(variances, 0))
        own = fit.model.coef[..., : len(lines.codes)].copy()
        own[..., 0] += fit.model.coef[..., count:] @ (means[count:] * (owners < 0))
        self.fits[size] = replace(fit, model=Model(model.objective, lines, own))


class AdditiveRun(Run):
    """Its `folds` hold the scores of the `forms` that they chose."""

    def __init__(self, roles: Roles, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.roles, self.forms = roles, dict[int, Form]()
        self._scores: list[dict[int, list[SizeScores]]] = [{} for _ in self.splits]

    def _path_of(self, selection: Selection) -> Path:
        path = AdditivePath(selection, self.roles)
        path.forms = self.forms
        return path

    def on_all_rows(self, labels: Array) -> Run:
        run = AdditiveRun(self.roles, self.task, self.s, Splits(), labels)
        run.forms = self.forms
        return run

    def _score(self, selection: Selection) -> FoldScores:
        problem, supports = selection.problem, _supports(selection, self.roles)
        judge = Judge(problem.task, self.splits[problem.number], self.measures)
        null = (problem.null.eta + problem.level[..., None])[None, ..., judge.rows]
        ridges = np.array([self.s]) if problem.settings.s is not None else _candidate_ridges(problem)

        def scored(positions: Array, etas: Array) -> SizeScores:
            return SizeScores(
                positions, ridges[-len(etas) :], judge(etas), etas[..., : judge.n_test * self.keep].copy()
            )

        def by_width(positions: Array) -> Callable[[float], SizeScores]:
            if len(positions) == problem.whole.columns.n_fixed:
                return lambda width: scored(positions, null)
            smoothed, known = Smoothed(problem, positions, self.roles, self.s), dict[int, SizeScores]()
            design = smoothed.model.objective.design_on(judge.rows)

            def at(width: float) -> SizeScores:
                kept = np.flatnonzero(smoothed.ranks <= width)
                if len(kept) not in known:
                    coefs = _ridge_path(*smoothed.within(width)[1:], ridges)
                    etas = design.predict(padded(coefs, kept, design.width)) + problem.level[..., None]
                    known[len(kept)] = scored(positions, etas)
                return known[len(kept)]

            return at

        def score(size: int) -> None:
            lines, curves = (support.positions for support in supports[size])
            routes = [first := by_width(lines), first if np.array_equal(lines, curves) else by_width(curves)]
            self._scores[problem.number][size] = [routes[by_curves](width) for by_curves, width in FORMS]

        problem.design.each(score, list(supports))
        return FoldScores({}, judge(null)[:, 0], selection.screened)

    def add(self, sizes: Sequence[int], screens: bool = True) -> Run:
        super().add(sizes, screens)
        for size in sizes if self.folds else ():
            forms = [
                replace(fold, sizes=dict(enumerate(own[size])))
                for fold, own in zip(self.folds, self._scores, strict=True)
            ]
            place, _ = self.curve(score_table(forms, range(len(FORMS)))[1][0]).best
            self.forms[size] = FORMS[place]
            for fold, own in zip(self.folds, self._scores, strict=True):
                fold.sizes[size] = own.pop(size)[place]
        return self


def _candidate_ridges(problem: Problem) -> Array:
    """Falling powers of √10, from one that leaves almost nothing of a coefficient to a weak prior, or to none."""
    family, units = problem.family.smooth(), problem.whole.columns.units
    scale = family.curvature(problem.null.eta).sum() * np.median(units) ** 2
    top, bottom = (round(2 * math.log10(scale * bound)) for bound in (30, 0.05 / family.count))
    return np.append(10 ** (np.arange(top, bottom - 1, -1) / 2), [0] * family.is_quadratic)


def _ridge_path(model: Model, prior: Array, ridges: Array) -> Array:
    """About the optimum under each. The model's coefficients suit a weak ridge, so it starts from there."""
    model, coefs = model.with_family(model.family.smooth()), []
    point = model.objective.at(model.coef, exact_curvature)
    for s in ridges[::-1]:
        fit = solve(model, model.ridge(s) + prior, TRUSTED_MOVE, point)
        if fit.unbounded:
            fit = solve_or_regularize(model, model.ridge(s) + prior)
        point = fit.point or point
        coefs.append(fit.model.coef)
    return np.array(coefs[::-1])


def fit_additive_path(
    task: Task, sizes: Sequence[int], labels: Array, splitter: Callable[[float], Splits], roles: Roles
) -> Path:
    """As `fit_path`, but folds judge every size. Without any, each has the last form and no ridge."""
    expect("fit", 0.8)
    run = AdditiveRun(
        roles, task, task.settings.s or 0, splitter(ENOUGH_ROWS / informative_rows(task)), labels
    ).add(sizes)
    assert run.path is not None
    run.path.shrink(run.best_ridges(sizes) if run.folds else {})
    run.path.splits = run.splits
    return run.path

"""One annealed pass through a list of model sizes, with an exact solve at each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...matrix import Array, Matrix
from ...runtime import report
from .anneal import Annealer, Model
from .exchange import Chance, Search
from .losses import Binomial, Gaussian, Loss
from .objective import Objective
from .problem import Problem, Roles
from .products import Products
from .schedule import later_sizes, model_sizes
from .settings import Settings
from .solve import ROUGH, Solution, solve
from .trace import Observer, Trace

# Where outcomes can separate, normal priors on the standardised coefficients keep them finite. These are
# the variances: for comparing supports, and for a final fit that has no optimum.
_COMPARING_PRIOR = 10.0
_FINAL_PRIOR = 100.0


@dataclass(frozen=True)
class Path:
    """One entry for each size, largest first, on the scale of the matrix that was given.

    `columns` is the largest support. `coef` (sizes, [responses,] columns) and `selected` (sizes, columns)
    run over it. Predictors, (sizes, [responses,] rows), leave out the offset. `predictor()` is that of
    the matrix's own rows.
    """

    columns: Array
    selected: Array
    coef: Array
    intercept: Array
    predictor: Callable[[], Array]
    null_predictor: Array
    separated: Array
    converged: Array
    n_swaps: Array
    n_iter: int
    n_backoffs: int
    trace: Trace | None

    def predict(self, matrix: Matrix) -> Array:
        """The predictor of other rows with the same columns."""
        product = matrix.select(columns=self.columns) @ self.coef.reshape(-1, len(self.columns)).T
        return product.T.reshape(*self.intercept.shape, -1) + self.intercept[..., None]


def fit_path(
    matrix: Matrix,
    loss: Loss,
    sizes: Sequence[int],
    roles: Roles,
    settings: Settings,
    products: Products | None,
) -> Path:
    """`sizes` fall. One above the number of usable features, which can happen in a fold, gives them all."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _Pass(Problem.of(matrix, loss, roles, settings, products), settings).run(sizes)


class _Pass:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings, self.loss = problem, settings, problem.loss
        self.selecting = self.loss.balanced() if settings.balance else self.loss
        self.null = self._null_model(self.selecting)
        self.rng = np.random.default_rng(settings.random_state)
        self.observer = Observer(problem, settings)
        self.backoffs = 0
        # A wide design fits any labels, and coefficients that chase the last few rows rank features badly.
        # So annealing has a ridge of its own, whose bias the exchanges then undo.
        crowding = math.log1p((problem.objective.width - 1) / self.loss.count)
        self.calming = self.loss.annealing_ridge * crowding * settings.exchange

    def run(self, sizes: Sequence[int]) -> Path:
        problem = self.problem
        whole = problem.objective.with_loss(self.selecting)
        coef = np.zeros((*self.loss.responses, whole.width))
        coef[..., 0] = self.null[0]
        wider, annealed_yet = Model(whole, np.arange(whole.width), coef), False
        models: list[Model] = []
        solutions, swaps = [], []
        for number, size in enumerate(sizes):
            size, annealed, last = min(size, whole.width - 1), wider, number == len(sizes) - 1
            if size < len(wider.support) - 1:
                annealed = self._anneal(wider, size, first=not annealed_yet, last=last)
                annealed_yet = True
            elif last and self.settings.keep_trace:
                self._anneal(wider, size, first=True, last=True)
            # The last size's optimum is a nearer start for the solves than where annealing has got to.
            chosen = annealed
            if models:
                chosen = replace(
                    annealed, coef=models[-1].coef[..., models[-1].support.searchsorted(annealed.support)]
                )
            if self.settings.exchange and annealed is not wider:
                chosen = self._exchange(wider, chosen)
            solutions.append(self._finish(chosen))
            models.append(chosen)
            swaps.append(len(set(chosen.support.tolist()).difference(annealed.support.tolist())))
            if self.settings.announce:
                report("solve", number + 1, len(sizes))
            wider = chosen if last else self._resumed(annealed, chosen)
        return self._gather(models, solutions, swaps)

    def _null_model(self, loss: Loss) -> tuple[Array, float]:
        design = self.problem.objective.take(np.zeros(1, np.intp)).design
        coef = np.reshape(loss.intercept_guess() * float(self.settings.intercept), (*loss.responses, 1))
        if self.settings.intercept and not loss.guess_is_exact:
            coef = solve(Objective(design, loss), np.zeros(1), coef).coef
        return coef[..., 0], loss.value(design.predict(coef))

    def _anneal(self, start: Model, size: int, first: bool, last: bool) -> Model:
        settings, problem, support = self.settings, self.problem, start.support
        width = len(support) - 1
        if first:
            schedule = model_sizes(
                width, size, settings.niter, settings.mu, settings.schedule, settings.perc_exp
            )
            sizes = [width] * settings.nwarm + schedule.tolist()
        else:
            sizes = later_sizes(width, size, settings.niter).tolist()
        start = replace(start, objective=start.objective.with_loss(self.selecting))
        annealer = Annealer(
            start,
            problem.units[support],
            problem.ridge(support, settings.s, self.calming * size),
            problem.protected[support],
            self.null,
            settings,
            self.rng,
        )
        # Once the size is reached no step can change the selection, and the exact solve takes over.
        needed = sizes.index(size) + 1 if size < width else 0
        self.observer.expect(needed)
        annealer.run(sizes[:needed], self.observer)
        model = annealer.model()
        self.backoffs += annealer.backoffs
        if settings.keep_trace and last and needed < len(sizes):
            annealer.run(sizes[needed:], self.observer.record)
        return model

    def _exchange(self, wider: Model, annealed: Model) -> Model:
        loss, problem = self.selecting.smooth(), self.problem
        search = Search(
            wider.objective.with_loss(loss),
            wider.support,
            problem.ridge(
                slice(None), self.settings.s, 0 if isinstance(loss, Gaussian) else 0.5 / _COMPARING_PRIOR
            ),
            problem.protected,
            Chance.of(loss.count, problem.objective.width - 1, math.prod(loss.responses)),
            self.null[1] or 1.0,
        )
        fit = search.improve(search.fit(annealed.objective, annealed.support, annealed.coef))
        if (robust := self._tolerant(fit.model)) is not None:
            search = replace(search, candidates=search.candidates.with_loss(robust))
            fit = search.improve(search.fit(fit.model.objective, fit.model.support, fit.model.coef))
        return fit.model

    def _tolerant(self, model: Model) -> Loss | None:
        loss = model.objective.loss
        return (
            loss.tolerant(model.objective.design.predict(model.coef)) if isinstance(loss, Binomial) else None
        )

    def _resumed(self, annealed: Model, chosen: Model) -> Model:
        """Where annealing goes on from: for a loss that separates, a point that its own ridge would reach."""
        if not self.calming:
            return chosen
        objective = chosen.objective.with_loss(self.selecting.smooth())
        if chosen.support is annealed.support and annealed.coef[..., 1:].any():
            return replace(chosen, coef=annealed.coef)
        ridge = self.problem.ridge(chosen.support, self.settings.s, self.calming * (len(chosen.support) - 1))
        return replace(
            chosen,
            coef=solve(objective, ridge, annealed.coef * (chosen.support == annealed.support), ROUGH).coef,
        )

    def _finish(self, model: Model) -> Solution:
        """The optimum under the user's own weights and ridge or, where there is none, under a weak prior."""
        objective, ridge = (
            model.objective.with_loss(self.loss),
            partial(self.problem.ridge, model.support, self.settings.s),
        )
        solution = solve(objective, ridge(), model.coef)
        if not solution.unbounded:
            return solution
        return replace(solve(objective, ridge(0.5 / _FINAL_PRIOR), model.coef), unbounded=True)

    def _gather(self, models: list[Model], solutions: list[Solution], swaps: list[int]) -> Path:
        problem, largest, responses = self.problem, models[0], self.loss.responses
        width = len(largest.support)
        coef, selected = np.zeros((len(models), *responses, width)), np.zeros((len(models), width), bool)
        for number, (model, solution) in enumerate(zip(models, solutions, strict=True)):
            inside = largest.support.searchsorted(model.support)
            coef[number][..., inside], selected[number, inside] = solution.coef, True

        def predictor() -> Array:
            lines = largest.objective.design.predict(coef.reshape(-1, width))
            return lines.reshape(*coef.shape[:-1], -1) + problem.level[..., None]

        null = self.null if self.selecting is self.loss else self._null_model(self.loss)
        columns, slopes, intercept = problem.restore(largest.support, coef)
        return Path(
            columns,
            selected[:, 1:],
            slopes,
            intercept + problem.level,
            predictor,
            (null[0] + problem.level)[..., None] + np.zeros(len(self.loss.weights)),
            np.array([solution.unbounded for solution in solutions]),
            np.array([solution.converged for solution in solutions]),
            np.array(swaps),
            self.observer.count,
            self.backoffs,
            self.observer.trace,
        )

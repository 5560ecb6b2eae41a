"""A support for each of some sizes: the screen down to a pool, and then the core on that pool for each size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ...matrix import Array
from ...runtime import expect
from .core.anneal import Course, anneal, tame_expansion
from .core.exchange import Exchange, roughly_solved
from .core.model import Model
from .core.newton import Solution
from .screen.batches import in_batches, in_cores
from .screen.pool import Pool, pool_size, second_look, wide_sizes
from .screen.problem import Problem, Task
from .screen.steps import Annealer, anneal_together
from .trace import Observer

Outcome = TypeVar("Outcome")

# With this many rows, the ridge under which a fit anneals is twice as strong.
_FEW_ROWS = 150


class Support(NamedTuple):
    """Columns of `Problem.whole`, coefficients near their optimum, and how many of them exchanges brought."""

    positions: Array
    coef: Array
    n_swaps: int = 0


class Screened(NamedTuple):
    """All that the core needs for more sizes: the pool of each start, and the positions that swaps may draw on."""

    pools: list[Pool]
    candidates: Array | None = None


class Selection:
    """One sample's selection under the ridge `s`. `source` is a model that holds every column of the `supports`."""

    def __init__(
        self, problem: Problem, sizes: Sequence[int], s: float, observer: Observer | None = None
    ) -> None:
        self.problem, self.settings, self.s, self.observer = problem, problem.settings, s, observer
        family = problem.family.balanced() if self.settings.balance else problem.family
        whole, self.source = problem.adjusted.with_family(family), problem.whole
        base = whole.with_coef(whole.constant())
        if len(problem.kept) > 1:
            base = whole.starting_at(problem.fit_on(problem.kept, family).model)
        second = family.second_start() if self.settings.exchange else None
        self.starts = [base] if second is None else [base, whole.with_family(second)]
        self.screened = Screened([])
        n_kept = whole.columns.take(problem.kept).size
        self.supports: dict[int, Support] = {}
        for size in sizes:
            if not n_kept < size < problem.size:
                positions = problem.kept if size <= n_kept else problem.usable
                self._record(size, positions, base.coef.take(positions, -1))
        #: The sizes at which there is a choice. A trace shows the steps even where there is none.
        self.sizes = [size for size in sizes if size not in self.supports]
        self._steps_to = self.sizes or [problem.size] * bool(observer and observer.trace)

    def _record(self, size: int, positions: Array, coef: Array, n_swaps: int = 0) -> None:
        self.supports.setdefault(size, Support(positions, self.problem.unadjusted(positions, coef), n_swaps))

    def _ridge(self, model: Model, size: int) -> Array:
        """A wide design fits any labels, and coefficients that chase the last few rows rank features badly.

        So it anneals under a prior of precision ∝ k·log(1 + p/n), and more with few rows. Exchanges undo its bias.
        """
        family, p = model.family, len(self.problem.usable) - model.columns.n_fixed
        precision = 2 * family.annealing_ridge * size * p / self.problem.size * math.log1p(p / family.count)
        return model.ridge(self.s, precision * (1 + _FEW_ROWS / family.count) * self.settings.exchange)

    def annealers(self) -> list[tuple[Annealer, Array]]:
        """For the screen: each start, with its schedule. Without exchanges that is the whole of the paper's."""
        if not self._steps_to or self.screened.pools:
            return []
        problem, settings, size = self.problem, self.settings, self._steps_to[0]
        if settings.exchange:
            sizes = wide_sizes(
                settings.schedule, problem.size, size, pool_size(problem.size, len(problem.usable), size)
            )
        else:
            sizes = _until(settings.schedule.sizes(problem.size, size), size)
        sizes, watchers = np.append(np.full(settings.nwarm, problem.size), sizes), [self.observer, None]
        if self.observer:
            self.observer.total += len(sizes) + len(
                self._pool_sizes(sizes.min(initial=problem.size), self._steps_to[-1])
            )
        return [
            (Annealer(start, problem.usable, problem.size, self._ridge(start, size), settings, watch), sizes)
            for start, watch in zip(self.starts, watchers, strict=False)
        ]

    def take_over(self, annealers: Sequence[Annealer]) -> None:
        """From the screen."""
        if annealers and self.observer:
            self.observer.backoffs += annealers[0].backoffs
        if annealers and self.settings.exchange:
            self.screened = Screened([Pool(*own.survivors(), own.rate) for own in annealers])
        elif annealers:
            self._anneal_within(annealers[0])

    def _anneal_within(self, annealer: Annealer) -> None:
        """The paper's path: each smaller size is annealed within the last one."""
        schedule = self.settings.schedule
        for size in self._steps_to:
            if size < annealer.size:
                anneal_together([annealer], [_until(schedule.between(annealer.size, size), size)], "path")
            self._record(size, *annealer.survivors())
        if self.observer and self.observer.trace:
            annealer.watch = self.observer.record
            anneal_together([annealer], [np.full(self.observer.steps_left, annealer.size)], "trace")

    def _pool_sizes(self, pool: int, size: int) -> Array:
        sizes = self.settings.schedule.sizes(self.problem.size, size)
        return (
            _until(sizes[np.count_nonzero(sizes > pool) + (pool < self.problem.size) :], size)
            if pool > size
            else sizes[:0]
        )

    def finish(self) -> None:
        """The core: anneal each size in the pool, look again at all the features, and exchange."""
        if not self.screened.pools:
            return
        (pools, candidates), whole = self.screened, self.starts[0]
        expect("anneal", 0.4)
        pool, local, annealed = self._anneal(whole, pools[0], self.observer)
        others = [
            self._exchanged(*self._anneal(*pair, None), [])
            for pair in zip(self.starts[1:], pools[1:], strict=True)
        ]
        if candidates is None:
            candidates = np.unique(np.concatenate([own.positions for own in pools]))
            if len(candidates) < len(self.problem.usable):
                looked = second_look(whole.with_family(pool.family), self.problem.usable, pool, annealed)
                candidates = np.union1d(candidates, looked)
            self.screened = Screened(pools, candidates)
        if len(candidates) > pool.width:
            pool = whole.with_family(pool.family).on(candidates).condensed()
        expect("exchange", 0.6)
        for size, before, fit in zip(
            self.sizes, annealed, self._exchanged(pool, local, annealed, others), strict=False
        ):
            positions = fit.model.columns.positions
            self._record(
                size,
                positions,
                fit.model.coef,
                len(positions) - np.isin(positions, before.model.columns.positions, True).sum(),
            )
        if self.problem.adjusted is self.problem.whole:
            self.source = pool.with_family(self.problem.family)

    def _anneal(
        self, whole: Model, screened: Pool, observer: Observer | None
    ) -> tuple[Model, Model, list[Solution]]:
        """The pool, its first quadratic model, and a fit of each size."""
        pool = whole.with_family(whole.family.smooth()).on(screened.positions, screened.coef).condensed()
        courses = [
            Course(self._pool_sizes(pool.columns.size, size), self._ridge(pool, size), None)
            for size in self._steps_to
        ]
        courses[-1] = courses[-1]._replace(watch=observer)
        local = tame_expansion(pool)
        models = anneal(pool, local, courses, screened.rate, self.settings)
        held = pool.holding(model.columns.positions for model in models)

        def exact(model: Model) -> Model:
            return held.on(model.columns.positions, model.coef)

        if observer and observer.trace:
            # Nothing is left to select, so the rest of the trace leads to the fit itself.
            last, rest = exact(models[-1]), np.full(observer.steps_left, self._steps_to[-1])
            course = Course(rest, last.ridge(self.s), observer.record)
            anneal(last, tame_expansion(last), [course], screened.rate, self.settings)
        return pool, local, held.each(lambda model: roughly_solved(exact(model), self.s), models)

    def _exchanged(
        self, pool: Model, local: Model, fits: list[Solution], others: list[list[Solution]]
    ) -> list[Solution]:
        return Exchange(pool, local, self.s, self.problem.size, self.problem.task.inflation).run(fits, others)


def _until(sizes: Array, size: int) -> Array:
    """Once the size is reached no step can change the selection, and the exact solve takes over."""
    return np.append(sizes[sizes > size], size)


def select(
    task: Task,
    samples: Sequence[Array | None],
    begin: Callable[[Problem], Selection],
    then: Callable[[Selection], Outcome],
) -> list[Outcome]:
    """``then(selection)`` for each mask over the rows, where None is all of them. They share their passes."""

    def finish(selection: Selection) -> Outcome:
        with np.errstate(over="ignore", invalid="ignore"):
            selection.finish()
            outcome = then(selection)
        # It may hold a copy of the pool.
        selection.source = selection.problem.whole
        return outcome

    def run(problems: list[Problem]) -> list[Outcome]:
        with np.errstate(over="ignore", invalid="ignore"):
            selections = [begin(problem) for problem in problems]
            _screen(selections)
        expect("core", 1)
        return in_cores(task, finish, selections)

    return in_batches(task, run, samples)


def _screen(selections: Sequence[Selection]) -> None:
    groups = [selection.annealers() for selection in selections]
    pairs = [pair for group in groups for pair in group]
    expect(
        "screen", 0.6 if len(selections) == 1 else 0.3, max((len(sizes) for _, sizes in pairs), default=None)
    )
    if len(selections) > 1:
        anneal_together([annealer for annealer, _ in pairs], [sizes for _, sizes in pairs])
    else:
        selections[0].starts[0].each(lambda pair: anneal_together([pair[0]], [pair[1]]), pairs)
    for selection, group in zip(selections, groups, strict=True):
        selection.take_over([annealer for annealer, _ in group])

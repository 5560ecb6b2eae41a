"""Nested supports for a list of sizes: the paper's annealing, with our additions around it.

On a large design, whose every product may be a read, there are two shortcuts. The schedule falls to a few
hundred features in a few steps, and the steps after that run on a quadratic expansion of the loss.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...matrix import Array
from .anneal import Annealer
from .design import gram_width, small_width
from .exchange import Exchange
from .losses import Poisson
from .model import Model
from .objective import Quadratic
from .problem import Problem
from .solve import solve, solve_or_regularize
from .trace import Observer

# Where the expansion is renewed, as shares of the steps. The coefficients move most at first.
_RENEWALS = (0.06, 0.25)


class Support(NamedTuple):
    """Columns of `Problem.adjusted`, coefficients near their optimum, and how many features exchanges brought."""

    positions: Array
    coef: Array
    n_swaps: int = 0


class Selection:
    def __init__(self, problem: Problem, s: float, observer: Observer | None = None) -> None:
        self.problem, self.settings, self.s = problem, problem.settings, s
        self.observer = observer or Observer(problem)
        self.loss = problem.loss.balanced() if self.settings.balance else problem.loss
        self.whole = problem.adjusted[0].with_loss(self.loss)
        self.rng = np.random.default_rng(self.settings.random_state)
        self.exchange = Exchange(s, self.whole.columns.size)

    def path(self, sizes: Sequence[int]) -> list[Support]:
        """`sizes` fall. One above the number of usable features, which can happen in a fold, gives them all."""
        base = self.problem.base.model
        if self.loss is not base.loss:
            base = solve_or_regularize(base.with_loss(self.loss), np.zeros(base.coef.shape[-1])).model
        return self._descend(
            self.whole.starting_at(base.columns.positions, base.coef), sizes, is_fitted=False
        )

    def between(self, wider: Support, narrower: Support, sizes: Sequence[int]) -> list[Support]:
        """More sizes of a path, whose supports lie within one of its own and hold another."""
        start = self.whole.take(self.whole.index_of(wider.positions))
        kept = np.isin(wider.positions, narrower.positions)
        start = replace(
            start.starting_at(wider.positions, wider.coef), columns=replace(start.columns, always_kept=kept)
        )
        return self._descend(self.exchange.solve(start.local()).model, sizes, is_fitted=True)

    def _descend(self, wider: Model, sizes: Sequence[int], is_fitted: bool) -> list[Support]:
        supports = []
        for size in sizes:
            chosen, n_swaps, is_last = wider, 0, size == sizes[-1]
            if size <= wider.columns.take(np.flatnonzero(wider.columns.always_kept)).size:
                chosen = wider.take(np.flatnonzero(wider.columns.always_kept))
            elif size < wider.columns.size:
                chosen, n_swaps = self._select(wider, size, is_fitted, is_last)
                is_fitted = True
            elif is_last and self.observer.trace is not None:
                self._anneal(wider, wider.columns.size, is_fitted=False, is_last=True)
            supports.append(Support(chosen.columns.positions, chosen.coef, n_swaps))
            wider = chosen.with_loss(self.loss)
        return supports

    def _select(self, wider: Model, size: int, is_fitted: bool, is_last: bool) -> tuple[Model, int]:
        if not self.settings.exchange:
            return self._anneal(wider, size, is_fitted, is_last), 0
        if is_fitted:
            wider = wider.local()
        on_logs = self.loss.on_log_scale() if isinstance(self.loss, Poisson) and not is_fitted else None
        if on_logs is None:
            annealed = self._anneal(wider, size, is_fitted, is_last)
            # Looking for wrong labels would cost a read at every size of a large path.
            chosen = self.exchange.run(wider, annealed, allows_flips=wider.is_small or not is_fitted)
        else:
            annealed, chosen = self._from_two_starts(wider, wider.with_loss(on_logs), size, is_last)
        return chosen, len(np.setdiff1d(chosen.columns.positions, annealed.columns.positions))

    def _from_two_starts(self, wider: Model, on_logs: Model, size: int, is_last: bool) -> tuple[Model, Model]:
        """Where a few counts dwarf the rest, their logarithms rank the features better. The better end wins."""

        def finish(start: Model) -> tuple[float, Model, Model]:
            if start is wider:
                annealed = self._anneal(wider, size, False, is_last)
            else:
                start = replace(start, coef=np.zeros_like(start.coef))
                found = self.exchange.run(
                    start, self._anneal(start, size, False, False, Observer(self.problem))
                )
                annealed = found.with_loss(self.loss)
                offset = self.loss.shifted(annealed.objective.predict(annealed.coef))
                annealed.coef[0] += (
                    replace(self.loss, offset=offset).intercept_guess() * self.settings.intercept
                )
            chosen = self.exchange.run(wider, annealed)
            return chosen.objective.exact.at(chosen.coef).value, annealed, chosen

        ends = wider.objective.exact.design.each(finish, [wider, on_logs])
        return ends[int(not ends[0][0] <= ends[1][0] * (1 + 1e-3))][1:]

    def _anneal(
        self, start: Model, size: int, is_fitted: bool, is_last: bool, observer: Observer | None = None
    ) -> Model:
        settings, observer, width = self.settings, observer or self.observer, start.columns.size
        ridge = start.ridge(self.s, self._annealing_precision(start, size))
        narrow = self._narrow_size(start, size)
        if not is_fitted:
            exact = small_width(start.loss.n_rows) * width // start.coef.shape[-1]
            sizes = settings.schedule.shortened(width, size, max(narrow, exact))
            sizes = np.append([width] * settings.nwarm, sizes)
        else:
            sizes = settings.schedule.between(width, size)
            if settings.exchange and start.loss.annealing_ridge:
                start = replace(
                    start, coef=solve(start.with_loss(start.loss.smooth()), ridge, rough=True).model.coef
                )
        # Once the size is reached no step can change the selection, and the exact solve takes over.
        needed, rest = np.split(sizes.astype(np.int64), [np.argmax(sizes == size) + 1 if size < width else 0])
        observer.total += len(needed)
        annealer = Annealer(start, ridge, settings, self.rng)
        if is_fitted or 0 < settings.minibatch < start.loss.n_rows:
            annealer.run(needed.tolist(), observer)
        else:
            self._run_with_expansions(annealer, needed, narrow, observer)
        model = annealer.model()
        observer.backoffs += annealer.length.backoffs
        if is_last and observer.trace is not None:
            annealer.run(rest.tolist(), observer.record)
        return model

    def _annealing_precision(self, start: Model, size: int) -> float:
        """A wide design fits any labels, and coefficients that chase the last few rows rank features badly.

        So classifiers and Cox models anneal under a prior of precision ∝ k·log(1 + p/n). Exchanges undo its bias.
        """
        loss, p = start.loss, self.whole.coef.shape[-1] - self.whole.columns.n_fixed
        k = size * p / self.whole.columns.size
        return 2 * loss.annealing_ridge * k * math.log1p(p / loss.count) * self.settings.exchange

    def _narrow_size(self, start: Model, size: int) -> int:
        """The size from which the steps run on a Gram matrix."""
        width = start.coef.shape[-1] - start.columns.n_fixed
        columns = gram_width(start.loss.n_rows, width)
        return max(int(columns * start.columns.size / width), size + min(size, 1000))

    def _run_with_expansions(self, annealer: Annealer, sizes: Array, narrow: int, observer: Observer) -> None:
        wide = np.count_nonzero(np.append(annealer.size, sizes) > narrow)
        annealer.run(sizes[:wide].tolist(), observer)
        # A Cox model's expansion takes two reads.
        shares = _RENEWALS if self.loss.by_row or narrow <= small_width(self.loss.n_rows) else _RENEWALS[:1]
        for stage in np.split(sizes[wide:], [math.ceil(share * len(sizes[wide:])) for share in shares]):
            if len(stage):
                self._expand(annealer)
                annealer.run(stage.tolist(), observer)

    def _expand(self, annealer: Annealer) -> None:
        model = annealer.model()
        if isinstance(model.objective, Quadratic) and model.objective.is_exact:
            return
        annealer.objective = model.objective.exact.local(model.coef)

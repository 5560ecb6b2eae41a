"""The rest of the paper's schedule, on quadratic models of the loss over a pool."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ....matrix import Array
from ..settings import Settings
from . import annealing_loops
from .model import Model
from .objective import TRUSTED_MOVE, Quadratic

#: Is told, after a step, the positions of the columns that are left, their coefficients, and the step length.
Watcher = Callable[[Array, Array, float], None]

# Where the model is renewed, as shares of the steps. The coefficients move most at first.
_RENEWALS = (0.02, 0.12)
# The most steps in one call of the loops, so that a long schedule can be watched and cancelled.
_SPAN = 256


class Course(NamedTuple):
    """The falling `sizes` that lead to one support, under this `ridge` on the pool's columns."""

    sizes: Array
    ridge: Array
    watch: Watcher | None


@dataclass
class _State:
    """How far a course has come. Its model is renewed between the `stages` that are left."""

    course: Course
    model: Model
    velocity: Array
    stages: list[Array]

    def __post_init__(self) -> None:
        self.ridge = self.course.ridge

    def step(self, local: Model, rate: float, settings: Settings) -> None:
        """Through the next stage."""
        own = local.on(self.model.columns.positions, self.model.coef)
        sizes = self.stages.pop(0)
        coef, alive = _steps(own, self.velocity, self.ridge, sizes, rate, settings, self.course.watch)
        self.model = own.with_coef(coef).take(alive)
        self.velocity, self.ridge = self.velocity.take(alive, -1), self.ridge[alive]


def _stages(sizes: Array, shares: Sequence[float]) -> list[Array]:
    stages = np.split(sizes, [math.ceil(share * len(sizes)) for share in shares])
    return [stage for stage in stages if len(stage)] or [sizes]


def _alike(local: Model, states: list[_State]) -> list[list[_State]]:
    """Runs whose predictors are so near the first one's that its quadratic model serves them all.

    On a long record that is every size beyond the true one.
    """
    quadratic, runs, first = local.objective, list[list[_State]](), local.coef
    assert isinstance(quadratic, Quadratic)
    for state in states:
        coef = local.starting_at(state.model).coef
        if runs and quadratic.move(coef - first) < TRUSTED_MOVE:
            runs[-1].append(state)
        else:
            runs, first = [*runs, [state]], coef
    return runs


def tame_expansion(model: Model) -> Model:
    """The quadratic model at its coefficients or, if steps have overshot, at a point nearer the constant model."""
    for _ in range(60):
        local = model.expanded()
        if model.family.is_quadratic or local.objective.at(local.coef).value <= 2 * model.family.null_value:
            break
        model = model.with_coef((np.nan_to_num(model.coef) + model.constant()) / 2)
    return local


def anneal(
    pool: Model, local: Model, courses: Sequence[Course], rate: float, settings: Settings
) -> list[Model]:
    """What each course leaves of the `pool`, as a quadratic model. `local` is the first, and `rate` the step length.

    Courses share each renewal of the model for as long as their predictors stay close.
    """
    shares = () if pool.family.is_quadratic else _RENEWALS
    states = [
        _State(course, local, np.zeros(local.coef.shape), _stages(course.sizes, shares)) for course in courses
    ]

    def go_on(pool: Model, local: Model, states: list[_State]) -> None:
        for state in states:
            state.step(local, rate, settings)
        pool.each(partial(renew, pool), _alike(local, [state for state in states if state.stages]))

    def renew(pool: Model, run: list[_State]) -> None:
        part = pool.holding(state.model.columns.positions for state in run).starting_at(run[0].model)
        renewed = tame_expansion(part)
        for state in run:
            shift = (renewed.coef - part.coef).take(part.index_of(state.model.columns.positions), -1)
            state.model = state.model.with_coef(state.model.coef + shift)
        go_on(part, renewed, run)

    go_on(pool, local, states)
    return [state.model for state in states]


def _steps(
    local: Model,
    velocity: Array,
    ridge: Array,
    sizes: Array,
    rate: float,
    settings: Settings,
    watch: Watcher | None,
) -> tuple[Array, Array]:
    quadratic, columns, coef = local.objective, local.columns, local.coef.copy()
    assert isinstance(quadratic, Quadratic)
    moments, alive, count = np.atleast_2d(quadratic.moments), np.arange(local.width), local.width
    classes = np.empty((0, 0)) if quadratic.classes is None else quadratic.classes
    model, spread = (
        (quadratic.gram, classes, moments, ridge),
        np.linalg.norm(classes, 2) if classes.size else 1,
    )
    # A quadratic's stable limit is known, so even without `cap` no step needs to be taken back.
    eta = settings.eta if settings.adapt else rate
    limits = (math.inf, 1.0) if eta is None else (eta, settings.reach)
    steering = settings.mom, settings.mom * settings.nesterov, *limits, float(spread)
    for start in range(0, len(sizes), _SPAN):
        span = sizes[start : start + _SPAN] + columns.n_fixed
        trace, rates = np.full((len(span) if watch else 0, *moments.shape), np.nan), np.empty(len(span))
        state = coef.reshape(moments.shape), velocity.reshape(moments.shape), alive, count
        count = annealing_loops.anneal(model, *state, columns.for_steps, span, steering, trace, rates)
        for values, length in zip(trace.reshape(-1, *coef.shape), rates, strict=False):
            left = ~np.isnan(np.atleast_2d(values)[0])
            watch(columns.positions[left], values[..., left], length)  # type: ignore[misc]
    return coef, alive[:count]

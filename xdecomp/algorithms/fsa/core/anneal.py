"""The rest of the paper's schedule, on quadratic models of the loss over a pool."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ....matrix import Array
from ..settings import Settings
from . import annealing_loops
from .model import Model
from .objective import Quadratic

#: Is told, after a step, the positions of the columns that are left, their coefficients, and the step length.
Watcher = Callable[[Array, Array, float], None]

# Where the model is renewed, as shares of the steps. The coefficients move most at first.
_RENEWALS = (0.02, 0.12)
# The most steps in one call of the loops, so that a long schedule can be watched and cancelled.
_SPAN = 256


def tame_expansion(model: Model) -> Model:
    """The quadratic model at its coefficients or, if steps have overshot, at a point nearer the constant model."""
    for _ in range(60):
        local = model.expanded()
        if model.family.is_quadratic or local.objective.at(local.coef).value <= 2 * model.family.null_value:
            break
        model = model.with_coef((np.nan_to_num(model.coef) + model.constant()) / 2)
    return local


def anneal(
    pool: Model,
    local: Model,
    ridge: Array,
    sizes: Array,
    rate: float,
    settings: Settings,
    watch: Watcher | None,
) -> Model:
    """The `pool` cut down to each of the `sizes`. `local` is its quadratic model, and `rate` the step length so far."""
    renewals = [] if pool.family.is_quadratic else [math.ceil(share * len(sizes)) for share in _RENEWALS]
    velocity = np.zeros(local.coef.shape)
    for number, stage in enumerate(np.split(sizes, renewals) if renewals else [sizes]):
        if len(stage):
            local = tame_expansion(pool) if number else local
            coef, alive = _steps(local, velocity, ridge, stage, rate, settings, watch)
            pool, velocity, ridge = pool.with_coef(coef).take(alive), velocity.take(alive, -1), ridge[alive]
    return pool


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

"""The paper's algorithm on the loss itself: a gradient step, then the removal of the smallest coefficients."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ....linalg.selection import first_best
from ....matrix import Array
from ....runtime import map_queue, report
from ..core import annealing_loops
from ..core.anneal import Watcher
from ..core.design import Point
from ..core.model import Model
from ..core.objective import Objective, Quadratic
from ..settings import Settings
from .design import back_all, predict_all

# A loss this many times the constant model's means that the steps are too long.
_DIVERGED = 1.5
# Dropped features are given zeros until this share is left, which repays a copy.
_SHRINKS_AT = 0.3


class Annealer:
    """Minimises ``L(β) + Σ ridge·β² / 2`` on ever fewer of the columns `alive`, whose mean square is 1.

    The step length `rate` is 1/L, where L is the largest eigenvalue of the loss's curvature bound. That comes from
    power iteration, which goes on from its last `vector` when the size has fallen to `due`.
    """

    def __init__(
        self, start: Model, alive: Array, size: int, ridge: Array, settings: Settings, watch: Watcher | None
    ) -> None:
        self.model, self.alive, self.size, self.ridge = (
            start.with_coef(start.coef.copy()),
            alive.copy(),
            size,
            ridge,
        )
        self.settings, self.watch, self.velocity = settings, watch, np.zeros(start.coef.shape)
        self.rate, self.due, self.backoffs = math.nan, math.inf, 0
        self.vector: Any = None
        self._eta: Array | None = None
        self._batches = _minibatches(start.family.weights, settings.minibatch, settings.random_state)

    def survivors(self) -> tuple[Array, Array]:
        """Their positions in the whole design, and their coefficients."""
        return self.model.columns.positions[self.alive], self.model.coef.take(self.alive, -1)

    def shrink(self) -> None:
        alive, self.alive = self.alive, np.arange(len(self.alive))
        self.model, self.ridge, self.velocity = (
            self.model.take(alive),
            self.ridge[alive],
            self.velocity.take(alive, -1),
        )
        self.vector = None if self.vector is None else self.vector[alive]

    def next_objective(self) -> Objective | Quadratic:
        objective, rows = self.model.objective, next(self._batches)
        if rows is not None:
            return Objective(
                objective.design_on(rows).take(np.arange(self.model.width)), objective.family.on_rows(rows)
            )
        if self._eta is not None and self.settings.exchange:
            # A family's own parameters lag a step, which saves a read.
            return objective.with_family(objective.family.held_at(self._eta))
        return objective

    def ahead(self) -> Array:
        return (
            self.model.coef + self.settings.mom * self.velocity if self.settings.nesterov else self.model.coef
        )

    def safe_gradient(self, objective: Objective | Quadratic, point: Point) -> Array:
        """The gradient at this point or, if the steps have diverged, at one nearer the constant model."""
        family = objective.family if self.settings.minibatch else self.model.family
        for _ in range(60):
            value = point.value if family is objective.family else family.value(point.eta)
            # The first test is the cheap one. Without an intercept, or on a minibatch, the second allows more.
            if value <= _DIVERGED * self.model.family.null_value or value <= _DIVERGED * family.value(
                family.constant(self.model.constant()[..., 0])
            ):
                self._eta = None if self.settings.minibatch else point.eta
                return point.gradient + self.ridge * point.coef
            # What blew up lies along a direction that the last estimate of L missed.
            self.vector, self.due, self.backoffs = (
                _largest_row(np.nan_to_num(point.gradient)),
                math.inf,
                self.backoffs + 1,
            )
            constant, self.velocity = self.model.constant(), np.zeros(point.coef.shape)
            shrunk = np.nan_to_num(point.coef - constant) * min(
                0.5, np.nan_to_num(family.null_value / value) ** 0.5
            )
            self.model, objective = self.model.with_coef(constant + shrunk), objective.with_family(family)
            point = objective.at(self.model.coef)
        raise FloatingPointError("The gradient steps diverge at any length. Rescale y and the offset.")

    def units(self) -> Array:
        units = np.zeros(self.model.width)
        units[self.alive] = self.model.columns.units[self.alive]
        return units

    def set_rate(self, norm: float, units: Array) -> None:
        settings, family, squares = self.settings, self.model.family, units * units
        curvature = family.step_curvature.sum()
        bound = max(norm, squares.max() * curvature, (squares * self.ridge).max())
        if 0 < settings.minibatch < family.n_rows:
            # A batch's own curvature scatters about the mean, and momentum adds that noise up.
            bound += (
                curvature
                * squares.sum()
                * (1 / settings.minibatch - 1 / family.n_rows)
                * 2
                / (1 - settings.mom)
            )
        if settings.eta is None or self.backoffs:
            self.rate = min(1 / bound, settings.eta or math.inf) / 2**self.backoffs
        else:
            self.rate = min(settings.eta, settings.reach / bound) if settings.cap else settings.eta
        # Each estimate is a read.
        self.due = settings.adapt * self.size / (8 if settings.exchange else 2)

    def step(self, gradient: Array, size: int) -> None:
        (coef, velocity, gradient), columns = (
            np.atleast_2d(self.model.coef, self.velocity, gradient),
            self.model.columns,
        )
        state = coef, velocity, np.ascontiguousarray(gradient), self.alive, len(self.alive), columns.for_steps
        count = annealing_loops.step(*state, float(self.rate), self.settings.mom, columns.n_fixed + size)
        self.alive, self.size = self.alive[:count], size


def anneal_together(annealers: Sequence[Annealer], schedules: Sequence[Array], stage: str = "screen") -> None:
    """For each size Mₑ of its schedule, each takes a step and keeps Mₑ features. They share every product."""
    length = max(map(len, schedules), default=0)
    for number in range(length):
        fits = [fit for fit, sizes in zip(annealers, schedules, strict=True) if number < len(sizes)]
        sizes = [int(sizes[number]) for sizes in schedules if number < len(sizes)]
        if len(annealers) == 1 and len(fits[0].alive) <= (_SHRINKS_AT if number else 1) * fits[0].model.width:
            fits[0].shrink()
        objectives = [fit.next_objective() for fit in fits]
        points = _points(objectives, [fit.ahead() for fit in fits])
        gradients = list(map(Annealer.safe_gradient, fits, objectives, points))
        del points
        _estimate_rates([(fit, own) for fit, own in zip(fits, gradients, strict=True) if fit.size <= fit.due])
        map_queue(lambda own: Annealer.step(*own), list(zip(fits, gradients, sizes, strict=True)))
        del gradients  # They would be held through the next read.
        for fit in fits:
            if fit.watch is not None:
                fit.watch(*fit.survivors(), fit.rate)
        report(stage, number + 1, length)


def _points(objectives: Sequence[Objective | Quadratic], coefs: Sequence[Array]) -> list[Point]:
    if len(objectives) == 1:
        return [objectives[0].at(coefs[0])]
    designs = [objective.exact.design for objective in objectives]
    etas = predict_all(designs, coefs)
    values, slopes, _ = zip(
        *(o.family.terms(eta) for o, eta in zip(objectives, etas, strict=True)), strict=True
    )
    return list(map(Point, coefs, values, back_all(designs, slopes), repeat(None), etas))


def _step_products(objectives: Sequence[Objective | Quadratic], vectors: Sequence[Array]) -> list[Array]:
    if len(objectives) == 1:
        return [objectives[0].step_product(vectors[0])]
    designs = [objective.exact.design for objective in objectives]
    etas = predict_all(designs, vectors)
    return back_all(designs, [o.family.step_curvature * eta for o, eta in zip(objectives, etas, strict=True)])


def _estimate_rates(due: Sequence[tuple[Annealer, Array]]) -> None:
    """For these annealers, from their gradients if they have no vector yet."""
    if not due:
        return
    fits, settings = [fit for fit, _ in due], due[0][0].settings
    units, is_first = [fit.units() for fit in fits], fits[0].vector is None
    for (fit, gradient), own in zip(due, units, strict=True):
        vector = own * _largest_row(gradient) if fit.vector is None else fit.vector * (own > 0)
        fit.vector = vector if 0 < np.linalg.norm(vector) < math.inf else 1.0 * (own > 0)
    # Heavy-ball steps are stable up to 2(1 + mom) / L, so a rough L will do. Nesterov's need a close one.
    for _ in range(8 if settings.nesterov or settings.mom < 0.5 else 1 + (is_first or not settings.exchange)):
        vectors = [
            fit.vector * (own / (np.linalg.norm(fit.vector) or 1))
            for fit, own in zip(fits, units, strict=True)
        ]
        images = _step_products([fit.model.objective for fit in fits], vectors)
        for fit, own, vector, image in zip(fits, units, vectors, images, strict=True):
            fit.vector = (image + fit.ridge * vector) * own
    for fit, own in zip(fits, units, strict=True):
        fit.set_rate(float(np.linalg.norm(fit.vector)), own)


def _largest_row(values: Array) -> Array:
    return values if values.ndim == 1 else values[first_best(np.abs(values).sum(axis=1))]


def _minibatches(weights: Array, size: int, seed: int) -> Iterator[Array | None]:
    """Epoch after epoch, so that the noise of a batch is cancelled by the others. None stands for all the rows."""
    if not 0 < size < np.count_nonzero(weights):
        yield from repeat(None)
    rows, rng = np.flatnonzero(weights), np.random.default_rng(seed)
    while True:
        yield from np.sort(rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size))

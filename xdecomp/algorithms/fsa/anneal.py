"""The annealing loop: a gradient step with momentum, then the removal of the smallest coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...matrix import Array
from .objective import Objective, Quadratic
from .ranking import coarse, lowest, magnitudes
from .settings import Settings

# Up to this many features, iterations are cheap and their overhead is what counts.
_NARROW = 128
_VAST = 2**17
# A Gram matrix this wide costs less than the reads of a lazy source that it saves.
_LAZY_GRAM_WIDTH = 2048
# With this many rows a narrow design takes its later steps on the loss's quadratic expansion, which is
# renewed ever more rarely, so that a few dozen reads do for hundreds of steps.
_TALL, _EXACT_STEPS = 8_000, 12
_CHECK_EVERY = 8
# A loss this many times the constant model's means that the steps are too long.
_DIVERGED = 1.5
_MAX_BACKOFFS = 60


@dataclass(frozen=True)
class Model:
    """Coefficients on the coordinates `support` of the whole design, and the objective on just those."""

    objective: Objective
    support: Array
    coef: Array


def _batches(rows: Array, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Epoch after epoch, so that the noise of a batch is cancelled by the others of its epoch."""
    while True:
        yield from np.sort(rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size))


class Annealer:
    """One run down to a size. The design's columns have unit mean square.

    `units` takes a coefficient from the scale on which it is stepped, ranked and penalised to the design's.
    `ridge` is the penalty's second derivative on the design's scale, and `protected` is never removed.
    `null` is the constant model's intercept and loss. The annealer takes these arrays as its own.
    """

    def __init__(
        self,
        start: Model,
        units: Array,
        ridge: Array,
        protected: Array,
        null: tuple[Array, float],
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.objective, self.support, self.coef = start.objective, start.support, start.coef.copy()
        self.settings, self.null_intercept = settings, null[0]
        self._ceiling = _DIVERGED * null[1] + np.vdot(start.coef * ridge, start.coef) / 2 + 1e-300
        # A removed feature has units of 0 until the design is next shrunk.
        self.units, self.ridge = units, ridge
        self.immune = protected
        self.velocity, self.safe = np.zeros_like(self.coef), start.coef
        self.size = self.measure_at = len(units) - 1
        self.backoffs = 0
        self.eta, self.steps, self.leading = math.nan, np.empty(0), np.empty(0)
        self._expansion: Objective | None = None
        self._expand_at = _EXACT_STEPS
        loss = self.objective.loss
        in_batches = 0 < settings.minibatch < loss.n_rows
        self._batches = (
            _batches(np.flatnonzero(loss.weights), settings.minibatch, rng) if in_batches else None
        )
        self._wary = loss.unbounded or settings.eta is not None or self._batches is not None

    def run(self, sizes: Sequence[int], observe: Callable[[Annealer], None]) -> None:
        """Take one step for each size, and keep that many features after it."""
        settings, penalised, final = self.settings, bool(self.ridge.any()), min(sizes, default=self.size)
        momentum, nesterov = np.array(settings.mom), settings.nesterov
        loss = self.objective.loss
        tall = loss.expands and loss.n_rows >= _TALL and self._batches is None
        self._condense(final)
        for iteration, size in enumerate(sizes):
            expand = tall and self.size <= _NARROW and iteration >= self._expand_at
            if expand:
                self._shrink()
            point = self.coef + momentum * self.velocity if nesterov else self.coef
            if expand:
                point, gradient = self._checked_gradient(point)
                self._expansion = self.objective.expansion(point, gradient)
                self._expand_at = iteration + iteration // 2
            elif self._expansion:
                gradient = self._expansion.evaluate(point, False)[1]
            elif self._wary or self.size > _NARROW or iteration % _CHECK_EVERY == 0:
                point, gradient = self._checked_gradient(point)
            else:
                gradient = self.objective.evaluate(point, False)[1]
            if penalised:
                gradient += self.ridge * point
            if self.size <= self.measure_at:
                self._measure(gradient)
            gradient *= self.steps
            self.velocity *= momentum
            self.velocity -= gradient
            self.coef += self.velocity
            del gradient
            if size < self.size:
                self._remove(self.size - size)
                if size + 1 <= self.objective.shrinks_at * self.objective.width:
                    self._shrink()
                    self._condense(final)
            observe(self)

    def model(self) -> Model:
        self._shrink()
        return Model(self.objective, self.support, self.coef.copy())

    def survivors(self) -> tuple[Array, Array]:
        """The coordinates still in play, in the whole design, and their coefficients."""
        alive = np.flatnonzero(self.units)
        return self.support[alive], self.coef[..., alive]

    def _remove(self, count: int) -> None:
        scores = magnitudes(self.coef)
        scores /= self.units
        scores[self.immune] = np.inf
        dropped = lowest(scores, count)
        self.units[dropped] = self.steps[dropped] = self.coef.T[dropped] = self.velocity.T[dropped] = 0
        self.immune[dropped] = True
        self.size -= count

    def _shrink(self) -> None:
        (alive,) = self.units.nonzero()
        if len(alive) == len(self.units):
            return
        for name in ("support", "coef", "velocity", "safe", "units", "ridge", "immune", "steps", "leading"):
            setattr(self, name, getattr(self, name).take(alive, axis=-1))
        self.objective = self.objective.take(alive)
        self._expansion = self._expansion and self._expansion.take(alive)

    def _condense(self, final: int) -> None:
        objective, widest = self.objective, _NARROW
        if not isinstance(objective, Quadratic):
            design = objective.design
            widest = (
                _LAZY_GRAM_WIDTH if design.is_streamed else min(3 * final, design.height, _LAZY_GRAM_WIDTH)
            )
        if self.size <= max(widest, _NARROW) and self._batches is None:
            self.objective = objective.condensed()

    def _checked_gradient(self, point: Array) -> tuple[Array, Array]:
        """The gradient at the point or, if the steps have diverged, at one further back."""
        objective, ceiling = self.objective, self._ceiling
        if self._batches is not None:
            objective = objective.on_rows(rows := next(self._batches))
            constant = self.null_intercept[..., None] + np.zeros(len(rows))
            ceiling = max(ceiling, _DIVERGED * objective.loss.value(constant))
        for _ in range(_MAX_BACKOFFS):
            value, gradient = objective.evaluate(point, True)
            if value + np.vdot(point * self.ridge, point) / 2 <= ceiling:
                self.safe = point.copy()
                return point, gradient
            point = self._back_off(gradient)
        raise FloatingPointError("The gradient steps diverge at any length. Rescale y and the offset.")

    def _back_off(self, gradient: Array) -> Array:
        self.safe = self.safe * (self.units > 0) / 2
        self.safe[..., 0] += self.null_intercept / 2
        self.coef, self.velocity = self.safe.copy(), np.zeros_like(self.safe)
        if len(self.steps):
            self.backoffs += 1
            # What blew up lies along the direction that the last estimate missed.
            self.leading, self.measure_at = self._strongest(gradient), self.size
        return self.coef

    def _strongest(self, values: Array) -> Array:
        rows = values.reshape(-1, values.shape[-1])
        return self.units * rows[coarse(np.abs(rows).sum(axis=1)).argmax()]

    def _measure(self, gradient: Array) -> None:
        """Set the step from L, the largest eigenvalue of the curvature, by power iteration."""
        settings, units, first = self.settings, self.units, not len(self.steps)
        # The intercept moves as the widest feature does, so it never limits the step.
        units[0] = units[1:].max()
        # Heavy-ball steps are stable up to 2(1 + mom) / L, so a rough L will do. Nesterov's need a close one.
        rounds = 8 if settings.nesterov or settings.mom < 0.5 else 1 + (self.size <= _NARROW or first)
        if len(self.leading):
            vector = self.leading * (units > 0)
        else:
            # At a fitted model the gradient is mere rounding, which would differ between storages.
            vector = self._strongest(self.coef if self.coef[..., 1:].any() else gradient)
        if not 0 < (norm := math.sqrt(vector.dot(vector))) < math.inf:
            vector, norm = np.sign(units), math.sqrt(self.size + 1)
        for _ in range(rounds):
            vector = vector * (units / (norm or 1))
            vector = self.objective.step_product(vector) + self.ridge * vector
            vector *= units
            norm = math.sqrt(vector.dot(vector))
        squares, curvature = units * units, self.objective.loss.step_curvature.sum()
        largest = max(norm, squares[0] * curvature, (squares * self.ridge).max())
        if self._batches is not None:
            # A batch's own curvature scatters about the mean, and momentum adds that noise up.
            noise = 1 / settings.minibatch - 1 / self.objective.loss.n_rows
            largest += curvature * squares.sum() * noise * 2 / (1 - settings.mom)
        self.eta = self._step_length(largest)
        squares *= self.eta
        self.steps, self.leading = squares, vector
        # A wide design is measured again only once it has been shrunk, which makes the reads cheap.
        shrinkage = 16 if self.size > _VAST else 5 if first and self.size > 4 * _NARROW else 2
        self.measure_at = settings.adapt * self.size // shrinkage

    def _step_length(self, largest: float) -> float:
        settings, natural = self.settings, 1 / largest
        if settings.eta is None or self.backoffs:
            return min(natural, settings.eta or natural) / 2**self.backoffs
        # Half of the stable limit, because L is estimated from below.
        limit = natural if settings.nesterov else (1 + settings.mom) * natural
        return min(settings.eta, limit) if settings.cap else settings.eta

"""The paper's algorithm: a gradient step, then the removal of the smallest coefficients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

import numpy as np

from ...matrix import Array
from ...matrix.store import pick
from .design import small_width
from .model import Model
from .objective import Objective, Point, Quadratic, padded
from .settings import Settings
from .step_length import StepLength

# A loss this many times the constant model's means that the steps are too long.
_DIVERGED = 1.5


class Annealer:
    """Minimises ``L(β) + Σ ridge·β² / 2`` on ever fewer features. The design's columns have unit mean square."""

    def __init__(self, start: Model, ridge: Array, settings: Settings, rng: np.random.Generator) -> None:
        self.settings, self.columns, self.ridge = settings, start.columns, ridge
        self.coef, self.velocity = start.coef, np.zeros(start.coef.shape)
        self.length = StepLength(settings, start.loss)
        self.use(start.objective)
        self._safe, self._intercept = (
            start.coef,
            np.asarray(start.loss.intercept_guess() * settings.intercept),
        )
        # A large design sheds features so fast that a swing of the momentum through 0 would lose true ones.
        # So it starts again whenever it runs uphill (O'Donoghue and Candès 2015).
        self._restarts = settings.exchange and not (start.is_small or settings.minibatch)
        self._previous: Point | None = None
        self._batches = _minibatches(start.loss.weights, settings.minibatch, rng)

    def run(self, sizes: Iterable[int], observe: Callable[[Annealer], None]) -> None:
        """For each size Mₑ: ``β ← β − η·∇L(β)``, with momentum, and keep the Mₑ features of the largest |β|."""
        mom = self.settings.mom
        for size in sizes:
            gradient = self._gradient(
                self.coef + mom * self.velocity if self.settings.nesterov else self.coef
            )
            if self._restarts and np.vdot(gradient, self.velocity) > 0:
                self.velocity = np.zeros(self.coef.shape)
            units = self._units()
            self.velocity = mom * self.velocity - self.length.eta * units**2 * gradient
            del gradient  # It would be held through the next read.
            self.coef = self.coef + self.velocity
            if size < self.columns.size:
                self._keep(self.columns.strongest(self.columns.signed_squares(self.coef / units), size))
            if self.columns.signs is not None:
                allowed = self.coef * self.columns.signs >= 0
                self.coef, self.velocity = self.coef * allowed, self.velocity * allowed
            observe(self)

    def model(self) -> Model:
        if self._active is not None:
            self.use(self.objective.take(self._active))
        return Model(self.objective, self.columns, self.coef)

    def use(self, objective: Objective | Quadratic) -> None:
        """Go on with this objective over the surviving columns."""
        self.objective = objective
        # The survivors among the objective's columns, until so few are left that a copy pays.
        self._active: Array | None = None

    def _keep(self, index: Array) -> None:
        self.columns, self.ridge = self.columns.take(index), self.ridge[index]
        self.coef, self.velocity, self._safe = (
            a.take(index, -1) for a in (self.coef, self.velocity, self._safe)
        )
        self.length.vector = pick(self.length.vector, index)
        self._active, objective = index if self._active is None else self._active[index], self.objective
        turns_small = len(index) <= small_width(objective.loss.n_rows) < objective.width
        if turns_small or len(index) <= objective.shrinks_at * objective.width:
            self.use(objective.take(self._active))

    def _units(self) -> Array:
        """The fixed columns move as the widest feature does, so they never limit the step."""
        units, count = self.columns.units, self.columns.n_fixed
        return units if self.settings.standardize else np.append([units[count:].max()] * count, units[count:])

    def _padded(self, values: Array) -> Array:
        return values if self._active is None else padded(values, self._active, self.objective.width)

    def _gradient(self, coef: Array) -> Array:
        """The gradient there or, if the steps have diverged, at a point further back. It sets η when that is due."""
        objective, rows = self.objective, next(self._batches)
        if rows is not None:
            objective, self._previous = objective.exact.on_rows(rows), None
        for _ in range(60):
            point = objective.after(self._previous, self._padded(coef))
            gradient = (point.gradient if self._active is None else point.gradient.take(self._active, -1)) + (
                self.ridge * coef
            )
            if not self._has_diverged(point.value, objective):
                break
            coef = self._back_off(gradient)
        else:
            raise FloatingPointError("The gradient steps diverge at any length. Rescale y and the offset.")
        self._safe, self._previous = coef, point._replace(coef=coef[..., :0], gradient=coef[..., :0])
        if self.columns.size <= self.length.due:
            # At a fitted model the gradient is mere rounding, which would differ between storages.
            self._estimate(coef if (coef * ~self.columns.always_kept).any() else gradient)
        return gradient

    def _has_diverged(self, value: float, objective: Objective | Quadratic) -> bool:
        # The first test is the cheap one. Without an intercept, or on a minibatch, the second allows more.
        return not (
            value <= _DIVERGED * self.objective.loss.null_value
            or value <= _DIVERGED * objective.value_of_constant(self._intercept)
        )

    def _back_off(self, gradient: Array) -> Array:
        """Go halfway from the last safe point to the constant model, and start again with shorter steps."""
        self.coef = self._safe = (self._safe + padded(self._intercept[..., None], [0], len(self.ridge))) / 2
        self.velocity, self._previous = np.zeros(self.coef.shape), None
        self.length.back_off(gradient)
        return self.coef

    def _estimate(self, start: Array) -> None:
        def times(vector: Array) -> Array:
            return pick(self.objective.step_product(self._padded(vector)), self._active)

        # On a large design each round is a read.
        is_large = len(self.ridge) > small_width(self.objective.loss.n_rows)
        rounds = 1 if is_large and self.length.vector is not None else 2
        self.length.estimate(times, start, self._units(), self.ridge, rounds)
        self.length.due = self.settings.adapt * self.columns.size / (8 if is_large else 2)


def _minibatches(weights: Array, size: int, rng: np.random.Generator) -> Iterator[Array | None]:
    """Epoch after epoch, so that the noise of a batch is cancelled by the others. None stands for all the rows."""
    if not 0 < size < np.count_nonzero(weights):
        yield from repeat(None)
    rows = np.flatnonzero(weights)
    while True:
        yield from np.sort(rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size))

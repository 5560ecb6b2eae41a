"""The paper's algorithm: a gradient step, then the removal of the smallest coefficients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

import numpy as np

from ...matrix import Array
from ...matrix.store import pick
from .design import small_width
from .model import Model
from .objective import Objective, Quadratic, padded
from .settings import Settings
from .step_length import StepLength

# A loss this many times the constant model's means that the steps are too long.
_DIVERGED = 1.5


class Annealer:
    """Minimises ``L(β) + Σ ridge·β² / 2`` on ever fewer features. The design's columns have unit mean square.

    A removed feature stays in the arrays, at 0 and not `alive`, until so few are left that a copy pays.
    """

    def __init__(self, start: Model, ridge: Array, settings: Settings, rng: np.random.Generator) -> None:
        self.settings, self.objective, self.columns, self.ridge = (
            settings,
            start.objective,
            start.columns,
            ridge,
        )
        self.coef, self.velocity = start.coef, np.zeros(start.coef.shape)
        self.alive, self.size = np.ones(len(ridge), bool), start.columns.size
        self.length = StepLength(settings, start.loss)
        self._safe = start.coef
        self._previous: Array | None = None
        self._batches = _minibatches(start.loss.weights, settings.minibatch, rng)
        # A large design sheds features so fast that a swing of the momentum through 0 would lose true ones.
        # So it starts again whenever it runs uphill (O'Donoghue and Candès 2015).
        self._restarts = settings.exchange and not (start.is_small or settings.minibatch)

    def run(self, sizes: Iterable[int], observe: Callable[[Annealer], None]) -> None:
        """For each size Mₑ: ``β ← β − η·∇L(β)``, with momentum, and keep the Mₑ features of the largest |β|."""
        mom, nesterov = self.settings.mom, self.settings.nesterov
        for size in sizes:
            gradient = self._gradient(self.coef + mom * self.velocity if nesterov else self.coef)
            if self._restarts and np.vdot(gradient, self.velocity) > 0:
                self.velocity = np.zeros(self.coef.shape)
            gradient *= self.length.eta * self._rates()
            self.velocity = mom * self.velocity - gradient
            del gradient  # It would be held through the next read.
            self.coef = self.coef + self.velocity
            if size < self.size:
                self._keep(size)
            if self.columns.signs is not None:
                self._zero_outside(self.coef * self.columns.signs >= 0)
            observe(self)

    def model(self) -> Model:
        self._compact()
        return Model(self.objective, self.columns, self.coef)

    def _keep(self, size: int) -> None:
        merits = self.columns.signed_squares(
            self.coef / self._units() if self.columns.has_units else self.coef
        )
        self.alive, self.size = self.columns.strongest(np.where(self.alive, merits, -np.inf), size), size
        self._zero_outside(self.alive)
        count, objective = np.count_nonzero(self.alive), self.objective
        turns_small = count <= small_width(objective.loss.n_rows) < objective.width
        if turns_small or count <= objective.shrinks_at * objective.width:
            self._compact()

    def _zero_outside(self, allowed: Array) -> None:
        self.coef *= allowed
        self.velocity *= allowed

    def _compact(self) -> None:
        if not self.alive.all():
            index = np.flatnonzero(self.alive)
            self.columns, self.length.vector = self.columns.take(index), pick(self.length.vector, index)
            self.coef, self.velocity, self._safe, self.ridge, self.alive = (
                a.take(index, -1) for a in (self.coef, self.velocity, self._safe, self.ridge, self.alive)
            )
            self.objective = self.objective.take(index)

    def _units(self) -> Array:
        """The fixed columns move as the widest feature does, so they never limit the step."""
        units, count = self.columns.units, self.columns.n_fixed
        if self.settings.standardize:
            return units
        return np.append([units[count:][self.alive[count:]].max()] * count, units[count:])

    def _rates(self) -> Array:
        return self._units() ** 2 * self.alive if self.columns.has_units else self.alive

    def _gradient(self, coef: Array) -> Array:
        """The gradient there or, if the steps have diverged, at a point further back. It sets η when that is due."""
        objective, rows = self.objective, next(self._batches)
        if rows is not None:
            objective, self._previous = objective.exact.on_rows(rows), None
        for _ in range(60):
            _, value, gradient, _, eta = objective.after(self._previous, coef)
            gradient = gradient + self.ridge * coef
            if not self._has_diverged(value, objective):
                break
            coef = self._back_off(gradient * self.alive)
        else:
            raise FloatingPointError("The gradient steps diverge at any length. Rescale y and the offset.")
        self._safe, self._previous = coef, eta
        if self.size <= self.length.due:
            # At a fitted model the gradient is mere rounding, which would differ between storages.
            self._estimate(coef if (coef * ~self.columns.always_kept).any() else gradient * self.alive)
        return gradient

    def _intercept(self) -> Array:
        return np.asarray(self.objective.loss.intercept_guess() * self.settings.intercept)

    def _has_diverged(self, value: float, objective: Objective | Quadratic) -> bool:
        # The first test is the cheap one. Without an intercept, or on a minibatch, the second allows more.
        return not (
            value <= _DIVERGED * self.objective.loss.null_value
            or value <= _DIVERGED * objective.value_of_constant(self._intercept())
        )

    def _back_off(self, gradient: Array) -> Array:
        """Go halfway from the last safe point to the constant model, and start again with shorter steps."""
        constant = padded(self._intercept()[..., None], [0], len(self.ridge))
        self.coef = self._safe = (self._safe * self.alive + constant) / 2
        self.velocity, self._previous = np.zeros(self.coef.shape), None
        self.length.back_off(gradient)
        return self.coef

    def _estimate(self, start: Array) -> None:
        # On a large design each round is a read.
        is_large = np.count_nonzero(self.alive) > small_width(self.objective.loss.n_rows)
        rounds = 1 if is_large and self.length.vector is not None else 2
        self.length.estimate(
            self.objective.step_product, start, self._units() * self.alive, self.ridge, rounds
        )
        self.length.due = self.settings.adapt * self.size / (8 if is_large else 2)


def _minibatches(weights: Array, size: int, rng: np.random.Generator) -> Iterator[Array | None]:
    """Epoch after epoch, so that the noise of a batch is cancelled by the others. None stands for all the rows."""
    if not 0 < size < np.count_nonzero(weights):
        yield from repeat(None)
    rows = np.flatnonzero(weights)
    while True:
        yield from np.sort(rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size))

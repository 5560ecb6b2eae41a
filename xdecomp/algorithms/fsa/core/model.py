"""Coefficients on some of the design's columns, with what is known of those columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....matrix import Array
from ....runtime.caching import cached_property
from ..families import Family
from .objective import Objective, Quadratic, padded


@dataclass(frozen=True, eq=False)
class Columns:
    """One entry for each column. The first `n_fixed` are the fixed ones, and the others are features.

    `positions` are those in the whole design. A coefficient is stepped and ranked as ``coef / units``. `penalty`
    is the second derivative of ‖β‖². `signs` holds -1, 0 or 1. `codes` rise, and are equal within a group.
    """

    n_fixed: int
    positions: Array
    penalty: Array
    units: Array
    signs: Array
    always_kept: Array
    codes: Array

    @property
    def for_steps(self) -> tuple[Array, Array, Array, Array]:
        return self.units, self.signs, self.always_kept, self.codes

    def take(self, index: Array) -> Columns:
        return Columns(
            self.n_fixed, *(array[index] for array in (self.positions, self.penalty, *self.for_steps))
        )

    @cached_property
    def starts(self) -> Array:
        """Where each group starts, and where the last ends. A fixed column is a group of its own."""
        return np.flatnonzero(np.concatenate([[True], self.codes[1:] != self.codes[:-1], [True]]))

    @cached_property
    def size(self) -> int:
        """What k counts: the features, or their groups."""
        return int(np.count_nonzero(self.codes[1:] != self.codes[:-1])) + 1 - self.n_fixed


@dataclass(frozen=True, eq=False)
class Model:
    objective: Objective | Quadratic
    columns: Columns
    coef: Array

    @property
    def family(self) -> Family:
        return self.objective.family

    @property
    def width(self) -> int:
        return self.coef.shape[-1]

    def take(self, index: Array) -> Model:
        columns = self.columns if len(index) == self.width else self.columns.take(index)
        return Model(self.objective.take(index), columns, self.coef.take(index, axis=-1))

    def index_of(self, positions: Array) -> Array:
        return self.columns.positions.searchsorted(positions)

    def on(self, positions: Array, coef: Array | None = None) -> Model:
        """These columns of the whole design alone, with their own coefficients or with these."""
        model = self.take(self.index_of(positions))
        return model if coef is None else model.with_coef(coef)

    def holding(self, supports: Iterable[Array]) -> Model:
        """On the columns that any of these has. Each is then cut from one small copy, and not from the data."""
        return self.on(np.unique(np.concatenate([*supports])))

    def with_coef(self, coef: Array) -> Model:
        return Model(self.objective, self.columns, coef)

    def starting_at(self, other: Model) -> Model:
        """With the coefficients of a model on some of its columns, and 0 elsewhere."""
        return self.with_coef(padded(other.coef, self.index_of(other.columns.positions), self.width))

    def with_family(self, family: Family) -> Model:
        return Model(self.objective.with_family(family), self.columns, self.coef)

    def expanded(self) -> Model:
        return Model(self.objective.expanded(self.coef), self.columns, self.coef)

    def condensed(self) -> Model:
        """The same loss, as a quadratic if it is one."""
        return self.expanded() if self.family.is_quadratic else self

    def constant(self) -> Array:
        """The coefficients of the best constant predictor."""
        objective = self.objective.source if isinstance(self.objective, Quadratic) else self.objective
        return padded(
            np.asarray(self.family.intercept_guess() * objective.design.constant)[..., None], [0], self.width
        )

    def ridge(self, s: float, precision: float = 0.0) -> Array:
        """The second derivative of s·‖β‖², and of a normal prior of this precision on the features' coefficients."""
        return float(s) * self.columns.penalty + (precision / self.family.count) * ~self.columns.always_kept

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """``[function(item) for item in items]``, sharing any reads of this model's columns."""
        if isinstance(self.objective, Quadratic):
            return [function(item) for item in items]
        return self.objective.design.each(function, items)

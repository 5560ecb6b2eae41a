"""Coefficients on some of the design's columns, with what is known of those columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...linalg.selection import largest
from ...matrix import Array
from ...matrix.store import pick
from ...runtime.caching import cached_property
from .design import small_width
from .losses import Loss
from .objective import Objective, Quadratic, padded


@dataclass(frozen=True, eq=False)
class Columns:
    """One entry for each column. The first `n_fixed` are the fixed ones, and the others are features.

    `positions` are those in the whole design. A coefficient is stepped and ranked as ``coef / units``.
    `penalty` is the second derivative of ‖β‖². `signs` holds -1, 0 or 1, and `groups` each feature's code.
    """

    n_fixed: int
    positions: Array
    units: Array
    penalty: Array
    always_kept: Array
    signs: Array | None
    groups: Array | None

    def take(self, index: Array) -> Columns:
        arrays = self.positions, self.units, self.penalty, self.always_kept, self.signs, self.groups
        return Columns(self.n_fixed, *(pick(array, index) for array in arrays))

    @cached_property
    def has_units(self) -> bool:
        return bool((self.units != 1).any())

    @cached_property
    def codes(self) -> Array:
        """Each feature's group, numbered from 0."""
        if self.groups is None:
            return np.arange(len(self.positions) - self.n_fixed)
        return np.unique(self.groups[self.n_fixed :], return_inverse=True)[1]

    @property
    def size(self) -> int:
        """What k counts: the features, or their groups."""
        return (
            len(self.positions) - self.n_fixed if self.groups is None else int(self.codes.max(initial=-1)) + 1
        )

    def strongest(self, scores: Array, size: int, kept: Array | None = None) -> Array:
        """A mask of the fixed columns and of the best `size` features or groups, with those to be `kept`.

        `scores` are squares, which may carry a sign. A group's score is the mean of its members'.
        """
        scores = np.where(self.always_kept if kept is None else kept, np.inf, scores)
        if self.groups is None:
            return largest(scores, self.n_fixed + size)
        means = np.bincount(self.codes, scores[self.n_fixed :]) / np.bincount(self.codes)
        return np.append(np.ones(self.n_fixed, bool), largest(means, size)[self.codes])

    def signed_squares(self, coef: Array) -> Array:
        """Each column's sum of squares over the responses, in which a forbidden sign counts against it."""
        squares = (
            coef * coef
            if self.signs is None
            else coef * np.where(self.signs, self.signs * np.abs(coef), coef)
        )
        return squares if squares.ndim == 1 else squares.sum(axis=0)


@dataclass(frozen=True, eq=False)
class Model:
    objective: Objective | Quadratic
    columns: Columns
    coef: Array

    @property
    def loss(self) -> Loss:
        return self.objective.loss

    @property
    def is_small(self) -> bool:
        return self.coef.shape[-1] <= small_width(self.loss.n_rows)

    def take(self, index: Array) -> Model:
        return Model(self.objective.take(index), self.columns.take(index), self.coef.take(index, axis=-1))

    def index_of(self, positions: Array) -> Array:
        return self.columns.positions.searchsorted(positions)

    def starting_at(self, positions: Array, coef: Array) -> Model:
        """With these coefficients at those of the `positions` that it has, and 0 elsewhere."""
        index = self.index_of(positions).clip(max=len(self.columns.positions) - 1)
        shared = self.columns.positions[index] == positions
        return replace(self, coef=padded(coef[..., shared], index[shared], self.coef.shape[-1]))

    def with_loss(self, loss: Loss) -> Model:
        return replace(self, objective=self.objective.with_loss(loss))

    def local(self) -> Model:
        return replace(self, objective=self.objective.local(self.coef))

    def ridge(self, s: float, precision: float = 0.0) -> Array:
        """The second derivative of s·‖β‖², and of a normal prior of this precision on the features' coefficients."""
        return float(s) * self.columns.penalty + (precision / self.loss.count) * ~self.columns.always_kept

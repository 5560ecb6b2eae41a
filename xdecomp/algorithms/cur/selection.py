"""From singular vectors to an ordered selection, by any of the five methods. Rows are selected as columns are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...linalg.selection import TIE, best_first
from ...linalg.symmetric import eigenpairs
from ...matrix import Array
from .constraints import Constraints
from .mixture import Mixture, fit_mixture
from .sequential import deim, greedy

METHODS = ("leverage", "mixture", "random", "deim", "greedy")
# With quotas, greedy also predicts what each group's columns share, with this weight. It otherwise favours an item
# for its own noise, which it explains too. On bfi, 1 gives most of the gain, and past 2 there is no more.
_GROUP_WEIGHT = 2


def leverage_scores(vectors: Array) -> Array:
    """The mean squared entry of each row of the k leading singular vectors. The scores sum to 1."""
    return np.einsum("ij,ij->i", vectors, vectors) / vectors.shape[1]


def _leading_component(columns: Array) -> Array:
    """The scores of their first principal component."""
    if columns.shape[1] <= len(columns):
        return columns @ eigenpairs(columns.T @ columns, 1)[1][:, 0]
    values, vectors = eigenpairs(columns @ columns.T, 1)
    return vectors[:, 0] * np.sqrt(max(values[0], 0))


@dataclass(frozen=True)
class Selection:
    """Positions, best first. Stage i takes the first ``counts[i]``."""

    leverage: Array
    order: Array
    counts: Array
    mixture: Mixture | None = None
    cutoffs: Array | None = None

    def first(self, count: int) -> Selection:
        return replace(self, order=self.order[:count], counts=np.minimum([count], len(self.order)))


@dataclass(frozen=True)
class Rule:
    """A method, and what it knows of each column besides the data.

    `boost` multiplies a column's leverage, and its merit under the sequential methods. `noise` is the variance
    of its future readings. `draws` are the exponential variates of the method "random".
    """

    method: str
    constraints: Constraints
    boost: Array
    noise: Array
    draws: Array

    @classmethod
    def of(cls, method: str, size: int, seed: Sequence[int]) -> Rule:
        ones = np.broadcast_to(1.0, size)
        draws = np.random.default_rng(seed).exponential(size=size) if method == "random" else ones
        return cls(method, Constraints.none(size), ones, np.broadcast_to(0.0, size), draws)

    def within(self, columns: Array) -> Rule:
        """The same for these ascending positions, numbered anew."""
        own = self.boost[columns], self.noise[columns], self.draws[columns]
        return Rule(self.method, self.constraints.within(columns), *own)

    def greedy_picks(
        self,
        candidates: Array,
        targets: Array,
        n: float,
        ridge: float,
        count: int,
        tails: Array | float = 0.0,
    ) -> list[int]:
        """`ridge` is a variance, like `noise`, and the arrays stand for n rows."""
        ridges, groups, quotas = n * (ridge + self.noise), self.constraints.groups, self.constraints.quotas
        if groups is not None and quotas is not None:
            # The last code is that of the columns without a group.
            shared = [
                _leading_component(candidates[:, groups == code])
                for code in np.unique(groups[groups < len(quotas) - 1])
            ]
            targets = np.column_stack([targets, *(np.sqrt(_GROUP_WEIGHT) * score for score in shared)])
        return greedy(candidates, targets, ridges, count, self.constraints, self.boost, tails)

    def deim_picks(self, vectors: Array, k: int, count: int) -> list[int]:
        return deim(vectors * np.sqrt(self.boost)[:, None], k, count, self.constraints)

    def select(self, vectors: Array, counts: Array, picks: list[int] | None = None) -> Selection:
        """The selections of these sizes, from the k leading vectors. They start with a sequential method's `picks`.

        The rest go by leverage (Mahoney and Drineas 2009). Divided by exponential variates, the largest scores
        are a sample by leverage without replacement, in the order drawn.
        """
        scores, constraints = leverage_scores(vectors) * self.boost, self.constraints
        mixture = cutoffs = None
        if self.method == "mixture":
            # Villegas et al. (2019): each size is a proportion, which sets a quantile of the mixture.
            open_scores = np.sort(scores[constraints.allowed])
            mixture, proportions = fit_mixture(open_scores), counts / len(open_scores)
            cutoffs = np.where(proportions < 1, mixture.cutoffs(proportions), open_scores[0])
            counts = len(open_scores) - np.searchsorted(open_scores, cutoffs - TIE * np.abs(cutoffs))
            counts = np.maximum(counts, max(len(constraints.include), 1))
        count = int(counts.max())
        is_free = constraints.allowed.all() and constraints.cost is None and constraints.groups is None
        ranked = best_first(scores / self.draws / constraints.prices, count if is_free else None)
        order = constraints.completed(picks or list(constraints.include), ranked, count)
        return Selection(scores, order, np.minimum(counts, len(order)), mixture, cutoffs)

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
from .sequential import Candidates, deim, greedy

METHODS = ("leverage", "mixture", "random", "deim", "greedy")
# With quotas, greedy also predicts what each group's columns share, with this weight. It otherwise favours an item
# for its own noise, which it explains too. On bfi, 1 gives most of the gain, and past 2 there is no more.
_GROUP_WEIGHT = 2
# A sensor gains nothing while it is down, its pairwise covariances rest on fewer rows and so flatter it more, and a
# broken record is likelier to end. On Colorado's stations, the third power gains up to 7% and beats the first.
_UPTIME_POWER = 3


def leverage_scores(vectors: Array) -> Array:
    """The mean squared entry of each row of the k leading singular vectors. The scores sum to 1."""
    return np.einsum("ij,ij->i", vectors, vectors) / vectors.shape[1]


def _leading_component(columns: Array) -> Array:
    """The scores of their first principal component."""
    if columns.shape[1] <= len(columns):
        return columns @ eigenpairs(columns.T @ columns, 1)[1][:, 0]
    values, vectors = eigenpairs(columns @ columns.T, 1)
    return vectors[:, 0] * np.sqrt(max(values[0], 0))


def _likeness(candidates: Candidates, n: float, power: float) -> Array:
    """A weight for each column, by the share of it that ridge regression on the targets explains.

    Among many columns and few rows, some far-off one always seems to explain what is left of a region. Ensemble
    filters localise for the same reason. A target of few dimensions says little of what is near it, so the weight
    stays above one over the square of their effective number.
    """
    X, Y, tails = candidates.X, candidates.Y, candidates.tails
    energies, vectors = np.linalg.eigh(Y.T @ Y / (total := np.vdot(Y, Y) or 1))
    spreads = np.maximum(energies, 0) + 1 / n
    explained = ((Y @ vectors / np.sqrt(total * spreads)).T @ X) ** 2
    shares = explained.sum(axis=0) / np.maximum(np.einsum("ij,ij->j", X, X) + tails, np.finfo(float).tiny)
    floor = max(np.sum(energies / spreads), 1) ** -2
    return floor + (1 - floor) * (shares / (shares.max() or 1)) ** power


@dataclass(frozen=True)
class Selection:
    """Each column's leverage, and the picks, best first. Stage i takes the first ``counts[i]``."""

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
    of its future readings. `is_target` marks the columns to be predicted, if not all are, and `locality` is
    the power to which greedy favours those that resemble them. It also favours a high `uptime`, the share of
    the times at which a column has a reading.

    Columns with the same code in `sites` are picked together. Picks and counts, the `constraints`, and the
    exponential `draws` of the method "random", are then of sites. Otherwise each column is its own site.
    """

    method: str
    constraints: Constraints
    boost: Array
    noise: Array
    draws: Array
    sites: Array | None = None
    is_target: Array | None = None
    locality: float = 0.0
    uptime: Array | None = None

    @classmethod
    def of(cls, method: str, size: int, seed: Sequence[int], sites: Array | None = None) -> Rule:
        ones, count = np.broadcast_to(1.0, size), size if sites is None else int(sites.max()) + 1
        draws = np.random.default_rng(seed).exponential(size=count) if method == "random" else ones[:count]
        return cls(method, Constraints.none(count), ones, np.broadcast_to(0.0, size), draws, sites)

    def sites_of(self, columns: Array) -> Array:
        """The ascending sites of these ascending columns."""
        return columns if self.sites is None else np.unique(self.sites[columns])

    def columns_of(self, picks: Array) -> Array:
        """The columns of each of these sites in turn."""
        if self.sites is None:
            return picks
        turn = np.full(len(self.draws), len(picks))
        turn[picks] = np.arange(len(picks))
        return np.argsort(turn[self.sites], kind="stable")[: self.ends(picks)[-1]]

    def ends(self, picks: Array) -> Array:
        """How many columns the first 0, 1, ... of these sites have."""
        sizes = np.ones(len(picks), np.intp) if self.sites is None else np.bincount(self.sites)[picks]
        return np.append(0, np.cumsum(sizes))

    def by_site(self, values: Array) -> Array:
        return values if self.sites is None else np.bincount(self.sites, values)

    @property
    def columns_per_site(self) -> float:
        """Among the sites that may be picked."""
        return 1 if self.sites is None else float(np.bincount(self.sites)[self.constraints.allowed].mean())

    @property
    def favour(self) -> Array:
        """What multiplies each column's merit under greedy."""
        return self.boost if self.uptime is None else self.boost * self.uptime**_UPTIME_POWER

    def within(self, columns: Array) -> Rule:
        """The same for these ascending positions, numbered anew."""
        own = self.sites_of(columns)
        return Rule(
            self.method,
            self.constraints.within(own),
            self.boost[columns],
            self.noise[columns],
            self.draws[own],
            None if self.sites is None else np.searchsorted(own, self.sites[columns]),
            None if self.is_target is None else self.is_target[columns],
            self.locality,
            None if self.uptime is None else self.uptime[columns],
        )

    def greedy_picks(
        self, X: Array, Y: Array, n: float, ridge: float, count: int, tails: Array | float = 0.0
    ) -> list[int]:
        """From the columns X, to predict Y. `ridge` is a variance, like `noise`, and the arrays stand for n rows."""
        groups, quotas, ones = self.constraints.groups, self.constraints.quotas, np.ones(X.shape[1])
        if groups is not None and quotas is not None and self.is_target is None:
            groups = groups if self.sites is None else groups[self.sites]
            # The last code is that of the columns without a group.
            shared = [
                _leading_component(X[:, groups == code])
                for code in np.unique(groups[groups < len(quotas) - 1])
            ]
            Y = np.column_stack([Y, *(np.sqrt(_GROUP_WEIGHT) * score for score in shared)])
        is_target = ones if self.is_target is None else self.is_target
        candidates = Candidates(X, Y, n * (ridge + self.noise), tails * ones, is_target).narrowed()
        boost = self.favour * (_likeness(candidates, n, self.locality) if self.locality else 1)
        boost = self.by_site(boost) / self.by_site(ones)
        return greedy(candidates, count, self.constraints, boost, self.sites)

    def deim_picks(self, vectors: Array, k: int, count: int) -> list[int]:
        return deim(vectors * np.sqrt(self.boost)[:, None], k, count, self.constraints)

    def select(self, vectors: Array, counts: Array, picks: list[int] | None = None) -> Selection:
        """The selections of these sizes, from the k leading vectors. They start with a sequential method's `picks`.

        The rest go by leverage (Mahoney and Drineas 2009). Divided by exponential variates, the largest scores
        are a sample by leverage without replacement, in the order drawn.
        """
        leverage, constraints = leverage_scores(vectors) * self.boost, self.constraints
        scores, mixture, cutoffs = self.by_site(leverage), None, None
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
        return Selection(leverage, order, np.minimum(counts, len(order)), mixture, cutoffs)

"""Held-out losses over a grid of candidates, and the choice among them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..matrix import Array
from .splits import Splits

# Losses that agree to this share differ by rounding alone.
_ROUNDING = 1e-10
_ENOUGH_FOLDS = 5


@dataclass(frozen=True)
class Curve:
    """`losses` has the shape (folds, *grid), and less is better. Along each axis the simplest candidate is first.

    `shares` weighs the folds, and sums to 1. `repeats` is how often a row was held out. A choice is an int on a
    grid of one axis, and otherwise a tuple: either indexes `mean`. A candidate with a NaN is never chosen.
    """

    losses: Array
    shares: Array
    repeats: float = 1.0
    #: How many independent rows were held out, where that is known.
    n_rows: float | None = None

    @classmethod
    def of(cls, losses: Any, splits: Splits, weights: Array | None = None) -> Curve:
        """From each fold's mean losses and the rows' weights. A fold that is NaN throughout does not count."""
        losses = np.asarray(losses, float)
        shares = np.array([len(test) if weights is None else weights[test].sum() for test in splits.tests])
        shares = shares * ~np.isnan(losses).reshape(len(losses), -1).all(axis=1)
        return cls(losses, shares / (shares.sum() or 1), splits.repeats)

    @property
    def n_independent(self) -> float:
        """Repeats deal the same rows again, so they steady the estimates but add no evidence."""
        return np.count_nonzero(self.shares) / self.repeats

    @property
    def mean(self) -> Array:
        counted = self.shares > 0
        return np.tensordot(self.shares[counted], self.losses[counted], 1)

    @property
    def error(self) -> Array:
        """The standard error of `mean`. One fold gives NaN."""
        counted = self.shares > 0
        with np.errstate(invalid="ignore", divide="ignore"):
            scales = np.sqrt(self.shares[counted] / np.float64(self.n_independent - 1))
            # An overfitted model can score beyond what can be squared.
            return np.abs(np.hypot.reduce((self.losses[counted] - self.mean).T * scales, axis=-1).T)

    @property
    def best(self) -> Any:
        """Of equally good candidates, the simplest."""
        return self._simplest_within(0)

    @property
    def within_one_error(self) -> Any:
        """The simplest along the first axis that comes within one standard error of the best, at its own best."""
        close = self._simplest_within(np.nan_to_num(self.error[self.best]))
        if self.losses.ndim == 2:
            return close
        rest = Curve(self.losses[:, close[0]], self.shares, self.repeats).best
        return close[0], *np.atleast_1d(rest).tolist()

    def _simplest_within(self, slack: float) -> Any:
        mean = np.where(np.isnan(self.mean), np.inf, self.mean)
        first = np.argwhere(mean <= mean.min() + _ROUNDING * abs(mean.min()) + slack)[0].tolist()
        return first[0] if len(first) == 1 else tuple(first)

    def evidence(self, null: Array, choice: Any = None) -> float:
        """The t statistic of the folds' log(null / loss), for the best candidate unless one is given.

        `null` holds each fold's loss under the null model, and all losses are positive. The folds' own scatter
        measures chance, so this needs no estimate of the dependence between rows. Too few folds say little of their
        scatter, so the variance 4·R² / `n_rows` of normal errors stands in for those that lack. Without that, one
        fold is taken at its word.
        """
        choice = self.best if choice is None else choice
        pairs = np.column_stack([null, self.losses[:, *np.atleast_1d(choice)]])
        means = Curve(pairs, self.shares).mean
        # A model that wins most folds by a little, and loses the rest by a lot, has no skill.
        if not means[1] < means[0] * (1 - _ROUNDING):
            return 0.0
        logs = np.log(np.maximum(pairs, _ROUNDING * means[0]))
        ratios = Curve(logs[:, :1] - logs[:, 1:], self.shares, self.repeats)
        freedom, lacking = self.n_independent - 1, self._lacking_folds
        variance = freedom * np.nan_to_num(ratios.error[0]) ** 2 + lacking * 4 * (1 - means[1] / means[0]) / (
            self.n_rows or 1
        )
        return float(ratios.mean[0] * np.sqrt((freedom + lacking) / variance)) if variance > 0 else np.inf

    @property
    def _lacking_folds(self) -> float:
        return max(_ENOUGH_FOLDS - self.n_independent, 0) if self.n_rows else 0

    def beats(self, null: Array, choice: Any = None, chance: float = 0.05) -> bool:
        """Whether `evidence` passes Student's one-sided test, which asks more of fewer folds: 2.13 of five."""
        return bool(
            self.evidence(null, choice)
            > stdtrit(max(self.n_independent - 1 + self._lacking_folds, 1), 1 - chance)
        )

"""The binomial losses, as functions of the margin u: the linear predictor times a label of ±1."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ....matrix import Array

SVM_WIDTH = 0.1
# In log-likelihood. Correct labels reach it by chance less than once in a thousand fits.
_FLIP_EVIDENCE = 7.0


class Margin(ABC):
    """`bound` limits the second derivative, and so sets the gradient step."""

    bound: float
    annealing_ridge = 4.0

    @abstractmethod
    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        """The loss, its slope, and its second derivative or a positive stand-in that keeps Newton's steps downhill."""

    def smooth(self) -> Margin:
        """A version whose quadratic model is good enough to compare supports."""
        return self

    def continuation(self) -> list[Margin]:
        """The losses to minimise in turn, each from the last one's solution, to minimise this one."""
        return [self]


@dataclass(frozen=True)
class Logistic(Margin):
    """log(1 + e⁻ᵘ)."""

    bound = 0.25
    annealing_ridge = 0.5

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        odds = np.exp(-np.abs(u))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        return np.log1p(odds) - np.minimum(u, 0), -np.where(u > 0, rarer, likelier), rarer * likelier


@dataclass(frozen=True)
class NoisyLogistic(Margin):
    """Minus the log-likelihood of a logistic model whose labels are flipped with probability `flips`."""

    flips: float
    bound = 0.25

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        """With Fisher's information."""
        clean = expit(u)
        chance, slope = self.flips + (1 - 2 * self.flips) * clean, (1 - 2 * self.flips) * clean * (1 - clean)
        return -np.log(chance), -slope / chance, slope * slope / (chance * (1 - chance))


@dataclass(frozen=True)
class Lorenz(Margin):
    """log(1 + (u − 1)²) below 1, else 0."""

    bound = 2.0

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        gap = np.maximum(1 - u, 0)
        square = gap * gap
        curvature = (u < 1) * 2 * np.maximum((1 - square) / (1 + square), 0.05) / (1 + square) + 1e-8
        return np.log1p(square), -2 * gap / (1 + square), curvature


@dataclass(frozen=True)
class RoundedHinge(Margin):
    """The hyperbola of this `width` whose asymptotes are the hinge. Curved everywhere, it suits Newton."""

    width: float
    bound = 0.5 / SVM_WIDTH

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        root = np.hypot(1 - u, self.width)
        return (1 - u + root) / 2, -(1 + (1 - u) / root) / 2, (self.width / root) ** 2 / (2 * root)


@dataclass(frozen=True)
class Hinge(Margin):
    """(1 − u)₊, and (1 + h − u)² / 4h where |1 − u| ≤ h. With h = 0 it is the plain hinge."""

    h: float = 0.0
    bound = 0.5 / SVM_WIDTH

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        if not self.h:
            return np.maximum(1 - u, 0), -1.0 * (u < 1), np.zeros_like(u)
        is_round, share = np.abs(1 - u) <= self.h, np.clip((1 + self.h - u) / (2 * self.h), 0, 1)
        losses = np.where(is_round, self.h * share**2, np.maximum(1 - u, 0))
        return losses, -share, np.maximum(is_round / (2 * self.h), 1e-6)

    def smooth(self) -> Margin:
        return RoundedHinge(0.3)

    def continuation(self) -> list[Margin]:
        if self.h:
            return [RoundedHinge(self.h), self]
        return [RoundedHinge(0.1 / 4**step) for step in range(11)]


def flip_rate(u: Array, counts: Array) -> float:
    """The share of flipped labels that the margins of a logistic fit point to, or 0 without firm evidence.

    Wrong labels flatten the fit, so each rate is tried with steeper margins too. The evidence is the
    likelihood ratio, with `counts` as each row's weight.
    """
    if not u.min() <= -1:
        return 0.0
    # Rows of nearly the same margin are pooled, so that the search costs no more on a long record.
    bins = (200 * (u.clip(-30, 30) + 30)).astype(np.intp)
    totals = np.bincount(bins, counts)
    u, counts = np.bincount(bins, counts * u)[totals > 0] / totals[totals > 0], totals[totals > 0]
    rates, steepness = np.array([0, 0.01, 0.03, 0.06, 0.12]), np.array([1, 1.7, 3])[:, None, None]
    clean = 1 / (1 + np.exp(np.minimum(-steepness * u, 700)))
    values = (-np.log(rates[:, None] + (1 - 2 * rates[:, None]) * clean) @ counts).min(axis=0)
    return float(rates[values.argmin()]) if values.min() < values[0] - _FLIP_EVIDENCE else 0.0


MARGIN_LOSSES = ("logistic", "lorenz", "svm", "hinge")


def margin_loss(name: str, h: float = SVM_WIDTH) -> Margin:
    return {"logistic": Logistic(), "lorenz": Lorenz(), "svm": Hinge(h), "hinge": Hinge()}[name]

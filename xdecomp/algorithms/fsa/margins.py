"""The binomial losses, as functions of the margin u: the linear predictor times a label of ±1."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ...matrix import Array

SVM_WIDTH = 0.1
# In log-likelihood. Correct labels reach it by chance less than once in a thousand fits.
_FLIP_EVIDENCE = 7.0


class Margin(ABC):
    """`bound` limits the second derivative, and so sets the gradient step."""

    bound: float
    annealing_ridge = 4.0

    @abstractmethod
    def value(self, u: Array) -> Array: ...

    @abstractmethod
    def slope(self, u: Array) -> Array:
        """The first derivative."""

    @abstractmethod
    def curvature(self, u: Array) -> Array:
        """The second derivative, or a positive stand-in for it that keeps Newton's steps downhill."""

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

    def value(self, u: Array) -> Array:
        return np.log1p(np.exp(-np.abs(u))) - np.minimum(u, 0)

    def slope(self, u: Array) -> Array:
        return -1 / (1 + np.exp(u))

    def curvature(self, u: Array) -> Array:
        odds = np.exp(-np.abs(u))
        return odds / (1 + odds) ** 2


@dataclass(frozen=True)
class NoisyLogistic(Margin):
    """Minus the log-likelihood of a logistic model whose labels are flipped with probability `flips`."""

    flips: float
    bound = 0.25

    def _chances(self, u: Array) -> tuple[Array, Array]:
        clean = 1 / (1 + np.exp(-u))
        return self.flips + (1 - 2 * self.flips) * clean, (1 - 2 * self.flips) * clean * (1 - clean)

    def value(self, u: Array) -> Array:
        return -np.log(self._chances(u)[0])

    def slope(self, u: Array) -> Array:
        chance, slope = self._chances(u)
        return -slope / chance

    def curvature(self, u: Array) -> Array:
        """Fisher's information."""
        chance, slope = self._chances(u)
        return slope * slope / (chance * (1 - chance))


@dataclass(frozen=True)
class Lorenz(Margin):
    """log(1 + (u − 1)²) below 1, else 0."""

    bound = 2.0

    def value(self, u: Array) -> Array:
        return np.log1p(np.maximum(1 - u, 0) ** 2)

    def slope(self, u: Array) -> Array:
        gap = np.maximum(1 - u, 0)
        return -2 * gap / (1 + gap * gap)

    def curvature(self, u: Array) -> Array:
        square = (1 - u) ** 2
        return (u < 1) * 2 * np.maximum((1 - square) / (1 + square), 0.05) / (1 + square) + 1e-8


@dataclass(frozen=True)
class RoundedHinge(Margin):
    """The hyperbola of this `width` whose asymptotes are the hinge. Curved everywhere, it suits Newton."""

    width: float
    bound = 0.5 / SVM_WIDTH

    def value(self, u: Array) -> Array:
        return (1 - u + np.sqrt((1 - u) ** 2 + self.width**2)) / 2

    def slope(self, u: Array) -> Array:
        return -(1 + (1 - u) / np.sqrt((1 - u) ** 2 + self.width**2)) / 2

    def curvature(self, u: Array) -> Array:
        square = (1 - u) ** 2 + self.width**2
        return self.width**2 / 2 / (square * np.sqrt(square))


@dataclass(frozen=True)
class Hinge(Margin):
    """(1 − u)₊, and (1 + h − u)² / 4h where |1 − u| ≤ h. With h = 0 it is the plain hinge."""

    h: float = 0.0
    bound = 0.5 / SVM_WIDTH

    def value(self, u: Array) -> Array:
        if not self.h:
            return np.maximum(1 - u, 0)
        return np.where(np.abs(1 - u) <= self.h, (1 + self.h - u) ** 2 / (4 * self.h), np.maximum(1 - u, 0))

    def slope(self, u: Array) -> Array:
        return -np.clip((1 + self.h - u) / (2 * self.h), 0, 1) if self.h else -1.0 * (u < 1)

    def curvature(self, u: Array) -> Array:
        return np.maximum((np.abs(1 - u) <= self.h) / (2 * self.h), 1e-6)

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

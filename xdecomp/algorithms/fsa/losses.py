"""The families' losses. A loss sees only the targets and the linear predictor η.

A predictor has shape (n,), or (responses, n). Weights sum to 1, so a loss is a weighted mean. It is never
negative, and the offset is added here.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import entr, expit

from ...matrix import Array, effective_rows
from ...runtime.caching import cached_property
from .margins import Logistic, Margin, NoisyLogistic, flip_rate

# exp() of this, summed over any number of rows, is still finite.
_LARGEST_EXPONENT = 600.0

Product = Callable[[Array], Array]


@dataclass(eq=False)
class Loss(ABC):
    """`count` is the effective number of rows, which turns the mean loss into a log-likelihood."""

    y: Array
    weights: Array
    offset: Array | None
    count: float

    #: Whether the loss is a sum over rows, so that blocks of rows can be handled apart.
    by_row: ClassVar[bool] = True

    @property
    def responses(self) -> tuple[int, ...]:
        """The leading shape of the predictor and of the coefficients."""
        return self.y.shape[:-1]

    @property
    def annealing_ridge(self) -> float:
        """The strength of the ridge under which this loss is annealed, per feature and observation."""
        return 0.0

    @property
    def is_likelihood(self) -> bool:
        return True

    @property
    def is_smooth(self) -> bool:
        """Whether a quadratic expansion can stand in for the loss near a fit."""
        return True

    @property
    def unit(self) -> float:
        """The unit of the loss, by which priors are scaled."""
        return 1.0

    @cached_property
    def n_rows(self) -> int:
        """The rows that have any weight."""
        return int(np.count_nonzero(self.weights))

    def weighted(self, weights: Array) -> Self:
        return replace(self, weights=weights / weights.sum(), count=effective_rows(weights))

    def on_rows(self, rows: Array) -> Self:
        offset = None if self.offset is None else self.offset[..., rows]
        return replace(self, y=self.y[..., rows], offset=offset).weighted(self.weights[rows])

    def shifted(self, eta: Array) -> Array:
        return eta if self.offset is None else eta + self.offset

    def constant(self, intercept: Any) -> Array:
        """The predictor that is this on every row."""
        return np.zeros((*self.responses, len(self.weights))) + np.asarray(intercept)[..., None]

    @abstractmethod
    def value(self, eta: Array) -> float: ...

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """The derivative of `value` by each entry of the predictor."""

    @abstractmethod
    def curvature(self, eta: Array) -> Array:
        """The second derivative, as one number for each row."""

    def class_curvature(self, eta: Array) -> Array | None:
        """A matrix over the responses which, times `curvature`, stands for their second derivative."""
        return None

    def hessian_product(self, eta: Array) -> Product:
        """The exact second derivative, as a function of a change in the predictor."""
        return self.curvature(eta).__mul__

    @cached_property
    def step_curvature(self) -> Array:
        """The curvature of each row that a gradient step must allow for."""
        return self.weights

    @abstractmethod
    def intercept_guess(self) -> Any:
        """The best constant predictor, or one near it."""

    @cached_property
    def null_value(self) -> float:
        return self.value(self.constant(self.intercept_guess()))

    def residuals(self, eta: Array) -> Array:
        return -self.slope(eta) / np.where(self.weights > 0, self.weights, 1)

    def null_residuals(self) -> Array:
        with np.errstate(over="ignore"):
            return self.residuals(self.constant(self.intercept_guess()))

    @property
    def least_dispersion(self) -> float | None:
        """None where the dispersion is 1. Otherwise it is estimated from the residuals, but is at least this."""
        return None

    def dispersion(self, value: float, n_coef: int) -> float:
        """What turns this loss, at a fit with this value, into minus a log-likelihood."""
        if self.least_dispersion is None:
            return 1.0
        estimate = 2 * value * self.count / max(self.count - n_coef, 1) / math.prod(self.responses)
        return max(estimate, self.least_dispersion)

    def likelihood_ratio(self, before: float, after: float, n_coef: int, inflation: float = 1.0) -> float:
        """The χ² statistic of a fall in the loss, if so many rows carry the information of one.

        Where the dispersion is estimated, it is Bartlett's form of the F statistic.
        """
        count, least = self.count / inflation, self.least_dispersion
        plain = 2 * count * (before - after)
        if least is None:
            return plain
        floor = 1e-24 * self.null_value + 1e-300
        freedom = max(count * (1 - n_coef / self.count) - (1 - 1 / inflation), 0) * math.prod(self.responses)
        estimated = freedom * (math.log(max(before, floor)) - math.log(max(after, floor)))
        return min(estimated, plain / least) if least else estimated

    def deviance(self, eta: Array, total_weight: float) -> float:
        return 2 * total_weight * self.value(eta)

    def separates(self, eta: Array) -> bool:
        """Whether a larger multiple of this predictor always fits better."""
        return False

    def balanced(self) -> Loss:
        """The loss with the same total weight on each class."""
        return self

    def _divided_by(self, totals: Array) -> Self:
        return replace(self.weighted(self.weights / totals), count=self.count)

    def smooth(self) -> Loss:
        return self

    def continuation(self) -> list[Loss]:
        return [self]


class Gaussian(Loss):
    """Half the squared residual, summed over the responses."""

    @cached_property
    def target(self) -> Array:
        return self.y if self.offset is None else self.y - self.offset

    def value(self, eta: Array) -> float:
        residual = eta - self.target
        return float(np.vdot(residual * self.weights, residual)) / 2

    def slope(self, eta: Array) -> Array:
        return (eta - self.target) * self.weights

    def curvature(self, eta: Array) -> Array:
        return self.weights

    def intercept_guess(self) -> Any:
        return self.target @ self.weights

    @property
    def least_dispersion(self) -> float:
        return 0.0


@dataclass(eq=False)
class Binomial(Loss):
    """A loss of the margin, for labels of ±1."""

    margin: Margin

    @property
    def annealing_ridge(self) -> float:
        return self.margin.annealing_ridge

    @property
    def is_likelihood(self) -> bool:
        return isinstance(self.margin, Logistic)

    @property
    def is_smooth(self) -> bool:
        return isinstance(self.margin, Logistic | NoisyLogistic)

    def margins(self, eta: Array) -> Array:
        return self.y * self.shifted(eta)

    def value(self, eta: Array) -> float:
        return float(self.margin.value(self.margins(eta)) @ self.weights)

    def slope(self, eta: Array) -> Array:
        return self.margin.slope(self.margins(eta)) * self.y * self.weights

    def curvature(self, eta: Array) -> Array:
        return self.margin.curvature(self.margins(eta)) * self.weights

    @cached_property
    def step_curvature(self) -> Array:
        return self.margin.bound * self.weights

    def _shares(self) -> tuple[float, float]:
        return float(self.weights @ (self.y > 0)), float(self.weights @ (self.y < 0))

    def intercept_guess(self) -> Any:
        positive, negative = self._shares()
        guess = np.log(positive / negative) if self.is_likelihood else positive - negative
        return guess if self.offset is None else guess - self.offset @ self.weights

    def likelihood_ratio(self, before: float, after: float, n_coef: int, inflation: float = 1.0) -> float:
        if self.is_likelihood:
            return super().likelihood_ratio(before, after, n_coef, inflation)
        # A margin loss falls as the errors do, so its fall, in standard errors, is squared.
        return self.count / inflation * (before - after) * abs(before - after) / (before or 1)

    def allowing_flips(self, eta: Array) -> Loss | None:
        """A likelihood that allows for wrong labels, if this fit shows that there are some."""
        flips = self.is_likelihood and flip_rate(self.margins(eta), self.weights * self.count)
        return replace(self, margin=NoisyLogistic(flips)) if flips else None

    def separates(self, eta: Array) -> bool:
        return bool(((eta * self.y > 0) | (self.weights == 0)).all())

    def balanced(self) -> Loss:
        return self._divided_by(np.where(self.y > 0, *self._shares()))

    def smooth(self) -> Loss:
        return self if self.margin.smooth() is self.margin else replace(self, margin=self.margin.smooth())

    def continuation(self) -> list[Loss]:
        return [self if m is self.margin else replace(self, margin=m) for m in self.margin.continuation()]


class Proportions(Loss):
    """Half the binomial deviance of one trial, for shares y of successes."""

    @property
    def annealing_ridge(self) -> float:
        return Logistic.annealing_ridge * self.unit

    @cached_property
    def unit(self) -> float:
        """The share of a trial's variance that the proportions show, which is small where they hold many."""
        mean = self.y @ self.weights
        return float((self.y - mean) ** 2 @ self.weights / (mean * (1 - mean))) or 1.0

    def value(self, eta: Array) -> float:
        link = self.shifted(eta)
        losses = Logistic().value(link) + (1 - self.y) * link - entr(self.y) - entr(1 - self.y)
        return max(float(losses @ self.weights), 0)

    def slope(self, eta: Array) -> Array:
        return (expit(self.shifted(eta)) - self.y) * self.weights

    def curvature(self, eta: Array) -> Array:
        return Logistic().curvature(self.shifted(eta)) * self.weights

    @cached_property
    def step_curvature(self) -> Array:
        return Logistic.bound * self.weights

    def intercept_guess(self) -> Any:
        guess = np.log(self.y @ self.weights / ((1 - self.y) @ self.weights))
        return guess if self.offset is None else guess - self.offset @ self.weights

    @property
    def least_dispersion(self) -> float:
        return 0.0


class Poisson(Loss):
    """Half the unit deviance, y·log(y / μ) − y + μ, with μ = exp(η)."""

    @cached_property
    def _are_counts(self) -> bool:
        return bool((self.y % 1 == 0).all())

    @property
    def unit(self) -> float:
        return 1.0 if self._are_counts else float(self.y @ self.weights)

    @cached_property
    def _log_y(self) -> Array:
        return np.log(np.where(self.y > 0, self.y, 1))

    def _mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(self.shifted(eta), _LARGEST_EXPONENT))

    def value(self, eta: Array) -> float:
        # In this form nothing cancels near a fit, however large the counts.
        excess = np.minimum(self.shifted(eta) - self._log_y, _LARGEST_EXPONENT / 2)
        losses = np.where(self.y > 0, self.y * (np.expm1(excess) - excess), np.exp(excess))
        return float(losses @ self.weights)

    def slope(self, eta: Array) -> Array:
        return (self._mean(eta) - self.y) * self.weights

    def curvature(self, eta: Array) -> Array:
        return self._mean(eta) * self.weights

    @cached_property
    def step_curvature(self) -> Array:
        """The fitted means travel from the constant model's toward the counts."""
        return (self._mean(self.constant(self.intercept_guess())) + self.y) / 2 * self.weights

    def intercept_guess(self) -> Any:
        return np.log(self.y @ self.weights / (self._mean(self.constant(0)) @ self.weights))

    @property
    def least_dispersion(self) -> float:
        """Counts vary at least as much as Poisson's law says. Rates have no scale of their own."""
        return float(self._are_counts)

    def on_log_scale(self) -> Gaussian | None:
        """Least squares on log(1 + rate), if a few rows hold most of the counts and would steer every step."""
        if effective_rows(self.y * self.weights) > self.count / 8:
            return None
        rates = self.y / self._mean(self.constant(0))
        target = np.log1p(rates / rates[(rates > 0) & (self.weights > 0)].min())
        return Gaussian(target - target @ self.weights, self.weights, None, self.count)


class Multinomial(Loss):
    """Minus the log of the softmax at the true class. `y` has one row of indicators for each class."""

    @property
    def annealing_ridge(self) -> float:
        return Logistic.annealing_ridge

    def _probabilities(self, eta: Array) -> Array:
        return softmax(self.shifted(eta))

    def value(self, eta: Array) -> float:
        eta = self.shifted(eta)
        eta = eta - eta.max(axis=0)
        return float((np.log(np.exp(eta).sum(axis=0)) - (eta * self.y).sum(axis=0)) @ self.weights)

    def slope(self, eta: Array) -> Array:
        return (self._probabilities(eta) - self.y) * self.weights

    def curvature(self, eta: Array) -> Array:
        probabilities = self._probabilities(eta)
        return (probabilities * (1 - probabilities)).sum(axis=0) * self.weights / (len(self.y) - 1)

    def class_curvature(self, eta: Array) -> Array:
        probabilities = self._probabilities(eta)
        weighted = probabilities * self.weights
        total = np.diag(weighted.sum(axis=1)) - weighted @ probabilities.T
        return total * ((len(self.y) - 1) / (total.trace() or 1))

    def pair_curvature(self, eta: Array) -> Array:
        """pₐ·p_b for each pair a < b. The second derivative is the sum of these times (eₐ − e_b)(eₐ − e_b)ᵀ."""
        probabilities, (first, second) = self._probabilities(eta), np.triu_indices(len(self.y), 1)
        return probabilities[first] * probabilities[second] * self.weights

    def hessian_product(self, eta: Array) -> Product:
        probabilities = self._probabilities(eta)
        weighted = probabilities * self.weights
        return lambda change: weighted * (change - (probabilities * change).sum(axis=-2, keepdims=True))

    @cached_property
    def step_curvature(self) -> Array:
        return self.weights / 2

    def intercept_guess(self) -> Any:
        guess = np.log(self.y @ self.weights)
        return guess - guess.mean()

    def separates(self, eta: Array) -> bool:
        own, others = (eta * self.y).sum(axis=0), np.where(self.y > 0, -np.inf, eta).max(axis=0)
        return bool(((own > others) | (self.weights == 0)).all())

    def balanced(self) -> Loss:
        return self._divided_by(self.y @ self.weights @ self.y)


def softmax(eta: Array, axis: int = 0) -> Array:
    odds = np.exp(eta - eta.max(axis=axis, keepdims=True))
    return odds / odds.sum(axis=axis, keepdims=True)

"""The families' losses. A loss sees only the targets and the linear predictor.

Observations lie along the last axis: a predictor has shape (n,), or (responses, n). Weights sum to 1, so
a loss is a weighted mean. It is never negative, and the offset is added here.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from ...matrix import Array
from .margins import Logistic, Margin, NoisyLogistic, flip_rate

# exp() of this, summed over any number of rows, is still finite.
_LARGEST_EXPONENT = 600.0

Product = Callable[[Array], Array]


class Loss(ABC):
    #: Whether the loss is a sum over rows, so that blocks of rows can be handled apart.
    by_row: ClassVar[bool] = True
    #: Whether no bound holds for the curvature, so that any step may diverge.
    unbounded: ClassVar[bool] = False
    #: The strength of the ridge that calms annealing, for each selected feature and per observation.
    annealing_ridge = 0.0

    def __init__(self, y: Array, weights: Array, offset: Array | None = None) -> None:
        self.y, self.weights, self.offset = y, weights, offset
        #: How many observations each row stands for, where that is not one.
        self.repeats: Array | None = None

    @property
    def maker(self) -> Callable[..., Loss]:
        """Builds this kind of loss from other targets, weights and offsets. It holds no array."""
        return type(self)

    @property
    def responses(self) -> tuple[int, ...]:
        """The leading shape of the predictor and of the coefficients."""
        return self.y.shape[:-1]

    @cached_property
    def n_rows(self) -> int:
        """The rows that have any weight."""
        return int(np.count_nonzero(self.weights))

    @cached_property
    def count(self) -> float:
        """The observations behind those rows, which turns the mean loss into a log-likelihood."""
        return self.n_rows if self.repeats is None else float(self.repeats @ (self.weights > 0))

    def repeated(self, repeats: Array | None) -> Self:
        self.repeats = repeats
        return self

    def weighted(self, weights: Array) -> Loss:
        return self.maker(self.y, weights / weights.sum(), self.offset).repeated(self.repeats)

    def on_rows(self, rows: Array) -> Loss:
        weights = self.weights[rows]
        offset = None if self.offset is None else self.offset[..., rows]
        return self.maker(self.y[..., rows], weights / weights.sum(), offset)

    def shifted(self, eta: Array) -> Array:
        return eta if self.offset is None else eta + self.offset

    @abstractmethod
    def value(self, eta: Array) -> float: ...

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """The derivative of `value` by each entry of the predictor."""

    @abstractmethod
    def curvature(self, eta: Array) -> Array:
        """The diagonal of the second derivative."""

    @cached_property
    def step_curvature(self) -> Array:
        """The curvature of each row that a gradient step must allow for."""
        return self.weights

    @abstractmethod
    def intercept_guess(self) -> Any:
        """The best constant predictor, or one near it."""

    def hessian_product(self, eta: Array) -> Product | None:
        """The second derivative as a function of a direction, where it is not diagonal."""
        return None

    def shared_curvature(self, eta: Array) -> tuple[Array, Array | None]:
        """The second derivative as one factor for each row, times one matrix over the responses if needed."""
        return self.curvature(eta), None

    @property
    def guess_is_exact(self) -> bool:
        return True

    @property
    def is_likelihood(self) -> bool:
        return True

    @property
    def resolution(self) -> float:
        """The change in the predictor over which the curvature changes."""
        return 1.0

    @property
    def expands(self) -> bool:
        """Whether `curvature` gives a quadratic that can stand in for the loss near a fit."""
        return self.is_likelihood and not self.responses and not isinstance(self, Gaussian)

    def dispersion(self, value: float, n_coef: int) -> float:
        """What turns this loss, at a fit with this value, into minus a log-likelihood."""
        return 1.0

    def deviance(self, eta: Array, total_weight: float) -> float:
        return 2 * total_weight * self.value(eta)

    def classes_apart(self, eta: Array) -> bool:
        """Whether the predictor, less its offset, puts every observation in its own class."""
        return False

    def balanced(self) -> Loss:
        """The loss with the same total weight on each class."""
        return self

    def smooth(self) -> Loss:
        return self

    def approach(self) -> list[Loss]:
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

    def dispersion(self, value: float, n_coef: int) -> float:
        return 2 * value * self.count / (self.count - n_coef) / math.prod(self.responses)


class Binomial(Loss):
    """A loss of the margin, for labels of ±1."""

    def __init__(self, y: Array, weights: Array, offset: Array | None = None, *, margin: Margin) -> None:
        super().__init__(y, weights, offset)
        self.margin, self._outward, self.annealing_ridge = margin, -y * weights, margin.annealing_ridge

    @property
    def maker(self) -> Callable[..., Loss]:
        return partial(Binomial, margin=self.margin)

    def using(self, margin: Margin) -> Binomial:
        if margin == self.margin:
            return self
        return Binomial(self.y, self.weights, self.offset, margin=margin).repeated(self.repeats)

    def margins(self, eta: Array) -> Array:
        return self.y * self.shifted(eta)

    def value(self, eta: Array) -> float:
        return float(self.margin.value(self.margins(eta)) @ self.weights)

    def slope(self, eta: Array) -> Array:
        return self.margin.pull(self.margins(eta)) * self._outward

    def curvature(self, eta: Array) -> Array:
        return self.margin.curvature(self.margins(eta)) * self.weights

    @cached_property
    def step_curvature(self) -> Array:
        return self.margin.bound * self.weights

    def _shares(self) -> tuple[float, float]:
        return float(self.weights @ (self.y > 0)), float(self.weights @ (self.y < 0))

    def intercept_guess(self) -> Any:
        positive, negative = self._shares()
        guess = np.log(positive / negative) if isinstance(self.margin, Logistic) else positive - negative
        return guess if self.offset is None else guess - self.offset @ self.weights

    @property
    def guess_is_exact(self) -> bool:
        return self.is_likelihood and self.offset is None

    @property
    def is_likelihood(self) -> bool:
        return isinstance(self.margin, Logistic)

    @property
    def resolution(self) -> float:
        return self.margin.resolution

    def tolerant(self, eta: Array) -> Loss | None:
        """A version that allows for wrong labels, if this fit shows that there are some."""
        if not self.is_likelihood:
            return None
        flips = flip_rate(self.margins(eta), self.weights * self.count)
        return self.using(NoisyLogistic(flips)) if flips else None

    def classes_apart(self, eta: Array) -> bool:
        return bool((eta * self._outward < 0).sum() == self.n_rows)

    def balanced(self) -> Loss:
        positive, negative = self._shares()
        return (
            self
            if abs(positive - negative) < 1e-12
            else self.weighted(self.weights / np.where(self.y > 0, positive, negative))
        )

    def smooth(self) -> Loss:
        return self.using(self.margin.smooth())

    def approach(self) -> list[Loss]:
        return [self.using(margin) for margin in self.margin.approach()]


class Poisson(Loss):
    """Half the unit deviance, y·log(y / μ) − y + μ, with μ = exp(predictor)."""

    unbounded = True

    @cached_property
    def _log_y(self) -> Array:
        return np.log(np.where(self.y > 0, self.y, 1))

    def _mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(self.shifted(eta), _LARGEST_EXPONENT))

    def value(self, eta: Array) -> float:
        link = np.minimum(self.shifted(eta), _LARGEST_EXPONENT)
        return float((self.y * (self._log_y - link - 1) + np.exp(link)) @ self.weights)

    def slope(self, eta: Array) -> Array:
        return (self._mean(eta) - self.y) * self.weights

    def curvature(self, eta: Array) -> Array:
        return self._mean(eta) * self.weights

    @cached_property
    def step_curvature(self) -> Array:
        """The fitted means travel from the constant model's toward the counts."""
        start = self._mean(np.full(len(self.y), self.intercept_guess()))
        return (start + self.y) / 2 * self.weights

    def intercept_guess(self) -> Any:
        return np.log(self.y @ self.weights / (self._mean(np.zeros(len(self.y))) @ self.weights))

    def dispersion(self, value: float, n_coef: int) -> float:
        return max(2 * value * self.count / (self.count - n_coef), 1)


class Multinomial(Loss):
    """Minus the log of the softmax at the true class. `y` has one row of indicators for each class."""

    annealing_ridge = 0.5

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
        return probabilities * (1 - probabilities) * self.weights

    @cached_property
    def step_curvature(self) -> Array:
        return self.weights / 2

    def hessian_product(self, eta: Array) -> Product:
        probabilities = self._probabilities(eta)
        weighted = probabilities * self.weights
        return lambda change: weighted * (change - np.einsum("ci,ci->i", probabilities, change))

    def intercept_guess(self) -> Any:
        guess = np.log(self.y @ self.weights)
        return guess - guess.mean()

    @property
    def guess_is_exact(self) -> bool:
        return self.offset is None

    def shared_curvature(self, eta: Array) -> tuple[Array, Array | None]:
        probabilities = self._probabilities(eta)
        weighted = probabilities * self.weights
        by_row = (weighted * (1 - probabilities)).sum(axis=0) / (len(self.y) - 1)
        return by_row, (np.diag(weighted.sum(axis=1)) - weighted @ probabilities.T) / by_row.sum()

    def classes_apart(self, eta: Array) -> bool:
        own, rival = (eta * self.y).sum(axis=0), np.where(self.y > 0, -np.inf, eta).max(axis=0)
        return bool(((own > rival) | (self.weights == 0)).all())

    def balanced(self) -> Loss:
        return self.weighted(self.weights * (1 / (self.y @ self.weights) @ self.y))


def softmax(eta: Array, axis: int = 0) -> Array:
    odds = np.exp(eta - eta.max(axis=axis, keepdims=True))
    return odds / odds.sum(axis=axis, keepdims=True)

"""Two classes, or proportions of successes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import entr, expit

from ....matrix import Array
from ....runtime.caching import cached_property
from .base import Family, Terms
from .concordance import concordance
from .margins import MARGIN_LOSSES, Logistic, Margin, NoisyLogistic, flip_rate, margin_loss
from .target import Target, check_varies, not_negative


@dataclass(eq=False)
class Binomial(Family):
    """A loss of the margin, for labels y of ±1."""

    margin: Margin = Logistic()  # noqa: RUF009

    losses = MARGIN_LOSSES
    ratio = "odds_ratio"
    predictions = "link", "response", "class"
    on_several_columns = (
        " Pass one class label for each. For successes and failures, pass the proportion of successes as y, "
        "and the trials as weights."
    )

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        if not target.holds_proportions():
            return cls._with(
                target, 2.0 * target.classes(2)[0] - 1, target.offset(), margin=margin_loss(loss)
            )
        if loss != "logistic":
            raise ValueError(f"y holds proportions, which need the logistic loss, not loss={loss!r}.")
        return Proportions.of(target, loss)

    def row_terms(self, link: Array) -> Terms:
        losses, slopes, curvatures = self.margin.terms(self.y * link)
        return losses, slopes * self.y, curvatures

    def intercept_guess(self) -> Any:
        positive, negative = self.weights @ (self.y > 0), self.weights @ (self.y < 0)
        guess = np.log(positive / negative) if self.is_likelihood else positive - negative
        return guess if self.offset is None else guess - self.offset @ self.weights

    @staticmethod
    def response(link: Any, own: Any = None) -> Any:
        return np.exp(np.minimum(link, 0)) / (1 + np.exp(-np.abs(link)))

    @property
    def classes(self) -> Array:
        return (self.y > 0).astype(np.intp)

    @cached_property
    def step_curvature(self) -> Array:
        return self.margin.bound * self.weights

    def separates(self, eta: Array) -> bool:
        return bool(((eta * self.y > 0) | (self.weights == 0)).all())

    @property
    def annealing_ridge(self) -> float:
        return self.margin.annealing_ridge

    def smooth(self) -> Family:
        return self if self.margin.smooth() is self.margin else replace(self, margin=self.margin.smooth())

    def continuation(self) -> list[Family]:
        return [self if m is self.margin else replace(self, margin=m) for m in self.margin.continuation()]

    def robust(self, eta: Array) -> Family | None:
        """A likelihood that allows for wrong labels."""
        flips = self.is_likelihood and flip_rate(self.y * self.link(eta), self.weights * self.count)
        return replace(self, margin=NoisyLogistic(flips)) if flips else None

    @property
    def is_likelihood(self) -> bool:
        return isinstance(self.margin, Logistic)

    def likelihood_ratio(self, before: float, after: float, n_coef: int, inflation: float = 1.0) -> float:
        if self.is_likelihood:
            return super().likelihood_ratio(before, after, n_coef, inflation)
        # A margin loss falls as the errors do, so its fall, in standard errors, is squared.
        return self.count / inflation * (before - after) * abs(before - after) / (before or 1)

    @property
    def measures(self) -> tuple[str, ...]:
        """Errors of the response need a probability."""
        return ("deviance", "class", "auc", *("mse", "mae") * self.is_likelihood)

    @property
    def observed(self) -> Array:
        return self.classes

    def score(self, measure: str, eta: Array) -> float:
        if measure == "auc":
            return concordance(-self.y, self.y > 0, self.link(eta), self.weights)
        if measure == "class":
            return float(((self.link(eta) > 0) != (self.y > 0)) @ self.weights)
        return super().score(measure, eta)

    def mislabelled(self) -> Family:
        return replace(self, y=-self.y)


class Proportions(Family):
    """Half the binomial deviance of one trial, for shares y of successes."""

    response = staticmethod(Binomial.response)
    ratio = "odds_ratio"

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        y, offset = not_negative(target, "proportions"), target.offset()
        target.refuse(y > 1, "y is a proportion above 1", "Correct it.")
        check_varies(target, y, offset)
        return cls._with(target, y, offset)

    def row_terms(self, link: Array) -> Terms:
        losses, _, curvatures = Logistic().terms(link)
        losses = losses + (1 - self.y) * link - entr(self.y) - entr(1 - self.y)
        return np.maximum(losses, 0), expit(link) - self.y, curvatures

    def intercept_guess(self) -> Any:
        guess = np.log(self.y @ self.weights / ((1 - self.y) @ self.weights))
        return guess if self.offset is None else guess - self.offset @ self.weights

    @property
    def outcomes(self) -> dict[str, Array]:
        return {"success": self.y > 0, "failure": self.y < 1}

    @cached_property
    def step_curvature(self) -> Array:
        return Logistic.bound * self.weights

    @property
    def annealing_ridge(self) -> float:
        return Logistic.annealing_ridge * self.unit

    @cached_property
    def unit(self) -> float:
        """The share of a trial's variance that the proportions show, which is small where they hold many."""
        mean = self.y @ self.weights
        return float((self.y - mean) ** 2 @ self.weights / (mean * (1 - mean))) or 1.0

    @property
    def least_dispersion(self) -> float:
        return 0.0

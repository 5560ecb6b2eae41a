"""Several classes, in no order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ....matrix import Array
from ....runtime.caching import cached_property
from .base import Family, Product, Terms
from .margins import Logistic
from .target import Target

# The exact Hessian takes a Gram matrix for each pair of classes. Past this, conjugate gradients are quicker.
_MOST_PAIRED_CLASSES = 12


class Multinomial(Family):
    """Minus the log of the softmax at the true class. `y` has one row of indicators for each class."""

    couples_responses = True
    ratio = "odds_ratio"
    predictions = "link", "response", "class"
    on_several_columns = " Pass one class label for each."

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        classes, count = target.classes()
        return cls._with(
            target, (classes == np.arange(count)[:, None]) * 1.0, target.offset(per_response=True)
        )

    def row_terms(self, link: Array) -> Terms:
        link = link - link.max(axis=-2, keepdims=True)
        odds = np.exp(link)
        totals = odds.sum(axis=-2)
        chances = odds / totals[..., None, :]
        curvatures = (chances * (1 - chances)).sum(axis=-2) / (len(self.y) - 1)
        return np.log(totals) - (link * self.y).sum(axis=-2), chances - self.y, curvatures

    def intercept_guess(self) -> Any:
        guess = np.log(self.y @ self.weights)
        return guess - guess.mean()

    @staticmethod
    def response(link: Any, own: Any = None) -> Any:
        odds = np.exp(link - link.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    @property
    def classes(self) -> Array:
        return self.y.argmax(axis=0)

    def _chances(self, eta: Array) -> Array:
        return self.response(self.link(eta).T).T

    def hessian_product(self, eta: Array) -> Product:
        chances = self._chances(eta)
        weighted = chances * self.weights
        return lambda change: weighted * (change - (chances * change).sum(axis=-2, keepdims=True))

    def class_curvature(self, eta: Array) -> Array:
        chances = self._chances(eta)
        weighted = chances * self.weights
        total = np.diag(weighted.sum(axis=1)) - weighted @ chances.T
        return total * ((len(self.y) - 1) / (total.trace() or 1))

    def pair_curvature(self, eta: Array) -> Array | None:
        if len(self.y) > _MOST_PAIRED_CLASSES:
            return None
        chances = self._chances(eta)
        return np.concatenate([own * self.weights * chances[a + 1 :] for a, own in enumerate(chances[:-1])])

    @cached_property
    def step_curvature(self) -> Array:
        return self.weights / 2

    def separates(self, eta: Array) -> bool:
        own, others = (eta * self.y).sum(axis=0), np.where(self.y > 0, -np.inf, eta).max(axis=0)
        return bool(((own > others) | (self.weights == 0)).all())

    @property
    def annealing_ridge(self) -> float:
        return Logistic.annealing_ridge

    @property
    def measures(self) -> tuple[str, ...]:
        return "deviance", "class", "mse", "mae"

    def mislabelled(self) -> Family:
        return replace(self, y=(1 - self.y) / (len(self.y) - 1))

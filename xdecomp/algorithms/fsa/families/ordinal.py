"""Ordered classes, by proportional odds (McCullagh 1980): P(y ≤ j) = σ(thresholdⱼ − link)."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from ....matrix import Array
from ....runtime.caching import cached_property
from .base import Family, Terms
from .binomial import Binomial
from .margins import Logistic
from .target import Target

_MOST_STEPS = 100
# Stands for the infinite thresholds below the first class and above the last.
_FAR = 1e300


@dataclass(eq=False)
class Ordinal(Family):
    """With a = thresholdᵧ − link and b = thresholdᵧ₋₁ − link, the loss is −log σ(a) − log σ(−b) − log(1 − eᵇ⁻ᵃ)."""

    n_classes: int = 2

    parameter = "thresholds", "cut"
    has_intercept = False
    ratio = "odds_ratio"
    predictions = "link", "response", "class"
    on_several_columns = " Pass one class label for each."

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        classes, count = target.classes(ordered=True)
        return cls._with(target, classes, target.offset(), n_classes=count)

    def _sides(self, link: Array, thresholds: Any) -> tuple[Terms, Terms, Array]:
        """The logistic terms at a and at −b, and each class's width a − b."""
        edges = np.concatenate([[-_FAR], thresholds, [_FAR]])
        return (
            Logistic().terms(edges[self.y + 1] - link),
            Logistic().terms(link - edges[self.y]),
            np.diff(edges),
        )

    def row_terms(self, link: Array) -> Terms:
        above, below, widths = self._sides(link, self.own)
        losses = above[0] + below[0] - np.log(-np.expm1(-widths))[self.y]
        return losses, below[1] - above[1], above[2] + below[2]

    def _by_thresholds(self, link: Array, thresholds: Any) -> tuple[float, Array, Array, Array]:
        """The loss, its gradient and Hessian by the thresholds, and each row's curvature at a and at −b."""
        above, below, widths = self._sides(link, thresholds)
        shares, slope_a, curve_a, slope_b, curve_b = (
            np.bincount(self.y, self.weights * values, self.n_classes)
            for values in (1, *above[1:], *below[1:])
        )
        odds = 1 / np.expm1(np.minimum(widths, 700))
        pull, spring = shares * odds, shares * odds * (1 + odds)
        hessian = np.diag((curve_a + spring)[:-1] + (curve_b + spring)[1:] + 1e-14)
        hessian -= np.diag(spring[1:-1], 1) + np.diag(spring[1:-1], -1)
        value = (above[0] + below[0]) @ self.weights - shares @ np.log(-np.expm1(-widths))
        return value, (slope_a - pull)[:-1] - (slope_b - pull)[1:], hessian, np.array([above[2], below[2]])

    def best_own(self, link: Array) -> Array:
        """By Newton's method, from the thresholds that a normal link of this spread would have."""
        mean, below = link @ self.weights, np.bincount(self.y, self.weights, self.n_classes).cumsum()[:-1]
        spread = np.sqrt(1 + 0.35 * (link - mean) ** 2 @ self.weights)
        # A minibatch may lack a class.
        below = (below + 1e-9 * np.arange(1, self.n_classes)) / (1 + 1e-9 * self.n_classes)
        thresholds = mean + spread * logit(below)
        value, gradient, hessian, _ = self._by_thresholds(link, thresholds)
        step = np.linalg.solve(hessian, gradient)
        for _ in range(_MOST_STEPS):
            is_ordered = (np.diff(trial := thresholds - step) > 0).all()
            if not gradient @ step > 1e-13 * value:
                return trial if is_ordered else thresholds
            if is_ordered and (new := self._by_thresholds(link, trial))[0] < value:
                thresholds, (value, gradient, hessian, _) = trial, new
                step = np.linalg.solve(hessian, gradient)
            else:
                step = step / 2
        return thresholds

    def own_terms(self, link: Array) -> tuple[Array, Array, Array]:
        (above, below, widths), cuts = self._sides(link, self.own), np.arange(self.n_classes - 1)[:, None]
        upper, lower = (self.y == cuts) * self.weights, (self.y == cuts + 1) * self.weights
        odds = 1 / np.expm1(np.minimum(widths, 700))[self.y]
        scores = upper * (above[1] - odds) - lower * (below[1] - odds)
        return scores, -upper * above[2] - lower * below[2], self._by_thresholds(link, self.own)[2]

    def coupling(self, eta: Array) -> Array:
        if self.by_row:
            return super().coupling(eta)
        *_, hessian, (above, below) = self._by_thresholds(self.link(eta), self.held_at(eta).own)
        cuts = np.arange(self.n_classes - 1)[:, None]
        cross = ((self.y == cuts) * above + (self.y == cuts + 1) * below) * self.weights
        return np.linalg.solve(np.linalg.cholesky(hessian), cross)

    def intercept_guess(self) -> Any:
        return 0.0

    @staticmethod
    def response(link: Any, own: Any = None) -> Any:
        edges = np.pad(own, [(0, 0)] * (own.ndim - 1) + [(1, 1)], constant_values=(-_FAR, _FAR))
        upper, lower = Binomial.response(edges[..., 1:] - link), Binomial.response(link - edges[..., :-1])
        return upper * lower * -np.expm1(-np.diff(edges))

    @property
    def classes(self) -> Array:
        return self.y

    @cached_property
    def step_curvature(self) -> Array:
        return self.weights / 2

    def separates(self, eta: Array) -> bool:
        parts = [eta[(self.y == code) & (self.weights > 0)] for code in range(self.n_classes)]
        return all(low.max() < high.min() for low, high in pairwise(parts))

    @property
    def annealing_ridge(self) -> float:
        return Logistic.annealing_ridge

    @property
    def measures(self) -> tuple[str, ...]:
        return "deviance", "class", "mse", "mae"

    @property
    def observed(self) -> Array:
        return self.y == np.arange(self.n_classes)[:, None]

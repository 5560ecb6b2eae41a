"""A fitted additive model's terms, as tables of values that need no basis. Responses are on the last axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from ...matrix import Array


def _interpolated(knots: Sequence[Array], values: Array, x: Array) -> Array:
    """Linear between the knots, and flat beyond them. `x` has a column for each set of knots."""
    within = np.clip(x, [own[0] for own in knots], [own[-1] for own in knots])
    return RegularGridInterpolator(knots, values, bounds_error=False)(within)


class Curve(NamedTuple):
    """A feature's whole response, at rising `knots`. `shares` is the part of the data that lies about each.

    `values` is None for a feature that keeps its plain coefficient.
    """

    feature: int
    knots: Array
    shares: Array
    values: Array | None


class Surface(NamedTuple):
    """A part of a pair's response, on a grid over two features. A category has a part for each of its dummies."""

    features: tuple[int, int]
    knots: tuple[Array, Array]
    values: Array


class Responses(NamedTuple):
    """Features are numbered as the columns of the `x` that the methods take. The strongest pair is first."""

    curves: dict[int, Curve]
    pairs: list[list[Surface]]

    @property
    def curved(self) -> list[int]:
        return [feature for feature, curve in self.curves.items() if curve.values is not None]

    def of_feature(self, feature: int, x: Array) -> Array:
        """From the values of that feature alone."""
        _, knots, _, values = self.curves[feature]
        assert values is not None
        return _interpolated([knots], values, x[:, None])

    def of_pair(self, number: int, x: Array) -> Array:
        return np.sum(
            [_interpolated(knots, values, x[:, own]) for own, knots, values in self.pairs[number]], 0
        )

    def total(self, x: Array) -> Array | float:
        curves = sum(self.of_feature(feature, x[:, feature]) for feature in self.curved)
        return curves + sum(self.of_pair(number, x) for number in range(len(self.pairs)))

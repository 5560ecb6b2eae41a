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

    def in_units(self, center: Array, scale: Array, coef: Array) -> Responses:
        """For the features ``x * scale + center``. A curve's straight part becomes `coef` times its feature."""

        def converted(feature: int, knots: Array) -> tuple[Array, Array]:
            # Short decimals come back as they were. Other ends move out, so that rounding leaves no value beyond them.
            knots = knots * scale[feature] + center[feature]
            tidy, slack = np.round(knots, 7 - int(np.log10(np.ptp(knots)))) + 0, 1e-15 * np.abs(knots).max()
            knots = np.where(
                np.abs(tidy - knots) <= slack, tidy, knots + np.linspace(-slack, slack, len(knots))
            )
            return np.unique(knots, return_index=True)

        def curve(feature: int, knots: Array, shares: Array, values: Array | None) -> Curve:
            knots, own = converted(feature, knots)
            values = None if values is None else values[own] + center[feature] * coef[feature]
            return Curve(feature, knots, np.add.reduceat(shares, own), values)

        def surface(features: tuple[int, int], knots: tuple[Array, Array], values: Array) -> Surface:
            (first, rows), (second, columns) = map(converted, features, knots)
            return Surface(features, (first, second), values[np.ix_(rows, columns)])

        curves = {feature: curve(*own) for feature, own in self.curves.items()}
        return Responses(curves, [[surface(*own) for own in pair] for pair in self.pairs])

    def renumbered(self, numbers: Array) -> Responses:
        """Features that get a negative number, which no pair has, are left out."""
        new = numbers.tolist()
        curves = {
            new[old]: curve._replace(feature=new[old]) for old, curve in self.curves.items() if new[old] >= 0
        }
        pairs = [
            [own._replace(features=(new[own.features[0]], new[own.features[1]])) for own in pair]
            for pair in self.pairs
        ]
        return Responses(curves, pairs)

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

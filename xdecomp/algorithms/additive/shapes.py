"""Orthonormal functions of a feature, from smooth to rough.

A curve's prior is a smoothing spline's, along a scale t that lies between the feature's values and its ranks. The
functions are its principal components under the data's distribution, so a ridge for each is the whole penalty.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array
from ...matrix.knots import Knots

# Ranks alone would flatten the tails, and values alone would give a skewed feature's bulk no room.
_BY_VALUE = 0.6


class Shapes(NamedTuple):
    """`values` is (features, functions, knots). `variances` (features, functions) fall from 1, and 0 marks none."""

    values: Array
    variances: Array


def bends(knots: Knots, count: int) -> Shapes:
    """The smoothest departures from a straight line. A feature with m values has m − 2."""
    line, spline = _line_and_spline(knots)
    return _components(spline - line @ (line.mT @ knots.gram @ spline), knots.gram, count)


def factors(knots: Knots, line_only: Array) -> Shapes:
    """The functions whose products make a pair's surface. The first is nearly straight, but with milder tails."""
    line, spline = _line_and_spline(knots)
    return _components(
        np.concatenate([line / 2, spline * ~line_only[:, None, None]], axis=2),
        knots.gram,
        spline.shape[2] - 1,
    )


def _line_and_spline(knots: Knots) -> tuple[Array, Array]:
    """Centred, at the knots: the standardised feature (features, m, 1), and the prior's root (features, m, m)."""
    places, gram = knots
    gaps = np.diff(places, axis=1, prepend=places[:, :1])
    by_value, by_rank = (
        np.cumsum(own, axis=1) / np.maximum(own.sum(axis=1, keepdims=True), 1e-300)
        for own in (gaps, gaps > 0)
    )
    t, waves = (_BY_VALUE * by_value + (1 - _BY_VALUE) * by_rank)[..., None], np.arange(1, places.shape[1])
    # Cosines are level at both ends, and the parabola frees them.
    spline = np.concatenate([(2 * t - 1) ** 2, np.cos(np.pi * waves * t) / waves**2], axis=2)
    line, spline = (values - gram.sum(axis=1)[:, None] @ values for values in (by_value[..., None], spline))
    variance = line.mT @ gram @ line
    return line / np.sqrt(np.where(variance > 0, variance, np.inf)), spline


def _components(root: Array, gram: Array, count: int) -> Shapes:
    variances, vectors = (part[..., : -count - 1 : -1] for part in np.linalg.eigh(root.mT @ gram @ root))
    variances = np.where(variances > GRAM_ROUNDING, variances, 0)
    values = (root @ vectors / np.sqrt(np.where(variances > 0, variances, np.inf))[:, None]).mT
    # Eigenvectors have arbitrary signs, which must not depend on rounding.
    values *= np.where(values[..., -1:] < 0, -1, 1)
    return Shapes(values, variances / np.maximum(variances[:, :1], GRAM_ROUNDING))

"""Marks that show on any colour: rings with a halo, and numbers that make room for each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np
from numpy.typing import NDArray as Array

from .layer import Layer
from .style import INK, ORANGE, styled

# The group of the layers that `numbers` gives. A figure for a paper places them again, at its own size.
NUMBERS = "Numbers"
DISC = 15
_MOST_NUMBERED = 30
# The places that a number may move to, in diameters and nearest first.
_STEPS = np.mgrid[-8:8.1:0.25, -8:8.1:0.25].reshape(2, -1).T
_STEPS = _STEPS[np.argsort(np.hypot(*_STEPS.T), kind="stable")]


def haloed(points: Any, size: float, hover: Sequence[tuple[str, str]] = (), width: float = 1.25) -> list[Any]:
    """Dark rings edged with white, which leave the colour inside them in sight."""
    across, *others = points.dimensions()
    halo = hv.Scatter(points.columns(), across, others)
    return [
        styled(halo, size=size, fill_alpha=0, line_color="white", line_width=width + 2, show_legend=False),
        styled(points, hover, size=size, fill_alpha=0, line_color=INK, line_width=width),
    ]


def is_numbered(layer: Layer) -> bool:
    """Whether the marks have an order, and are few enough for it to be read."""
    return layer.ranks is not None and len(layer.marks) > 0 and layer.ranks.max() <= _MOST_NUMBERED


def spread(places: Array, frame: Array) -> Array:
    """Where discs of diameter 1 go, each as near to its place (n, 2) as it can, in a frame of this size.

    A disc stays if it covers no other place. One that moves covers no place and no disc.
    """
    gaps = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(len(places))
    crowded = gaps.min(axis=1) < 1
    discs = places.copy()
    for number in np.flatnonzero(crowded):
        trials = places[number] + _STEPS
        settled = discs[~crowded | (np.arange(len(places)) < number)]
        room = np.minimum(_nearest(trials, settled) - 1.05, _nearest(trials, places) - 0.9)
        room = np.minimum(room, np.minimum(trials, frame - trials).min(axis=1) - 0.5)
        discs[number] = trials[np.minimum(room, 0).argmax()]
    return discs


def _nearest(trials: Array, others: Array) -> Array:
    return np.linalg.norm(trials[:, None] - others, axis=2).min(axis=1, initial=np.inf)


def numbers(
    layer: Layer, points: Any, hover: Sequence[tuple[str, str]], under: Any, pixels: tuple[float, float]
) -> list[Any]:
    """A dot on each of the marks `points`, and its number on a disc: there, or at the end of a line.

    The frame has about this many `pixels`, and spans the element `under`.
    """
    assert layer.ranks is not None
    # The features of one site share a number.
    ranks, first = np.unique(layer.ranks[layer.marks].astype(int), return_index=True)
    x, y, *extras = (points.dimension_values(column)[first] for column in (0, 1, "value", "name"))
    ends = [np.array(under.range(side)).astype(values.dtype) for side, values in enumerate((x, y))]
    low, high = np.array([pair.astype(float) for pair in ends]).T
    frame = np.array(pixels) / DISC
    scale = frame / np.where(high > low, high - low, 1)
    places = (np.c_[x.astype(float), y.astype(float)] - low) * scale
    shifts = (spread(places, frame) - places) / scale
    across, up = x + shifts[:, 0].astype((x - x).dtype), y + shifts[:, 1]
    lines = hv.Segments((x, y, across, up), ["x", "y", "across", "up"], group=NUMBERS)
    discs = hv.Scatter((across, up, *extras), "x", ["y", "value", "name"], group=NUMBERS)
    words = hv.Labels(
        (across, up, ranks.astype(str), x, y), ["x", "y"], ["text", "at_x", "at_y"], group=NUMBERS
    )
    look = {"fill_color": ORANGE, "line_color": "white"}
    return [
        styled(lines, color=ORANGE, line_width=1, show_legend=False),
        styled(points, hover, size=7, **look),
        styled(discs, hover, size=DISC, show_legend=False, **look),
        styled(words, text_color="white", text_font_size="7pt", show_legend=False),
    ]

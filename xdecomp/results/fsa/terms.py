"""The curves and pairs of an additive result, on new data."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...algorithms.additive.responses import Responses
from ...api.fsa.responses import restored_responses
from ...labels import NewData
from ...matrix import Array, Partial
from ...matrix.blocks import Block, densify
from .models import Models

# A bend or a direction this small beside the whole is rounding.
_ROUNDING = 1e-8


def feature_terms(models: Models, new: NewData, intercept: Array) -> Any:
    """The intercept and all that the features add to it, (observations, k, responses). Lazy for dask data."""
    coef, responses = models.coef.copy(), restored_responses(models.fitted, models.used)
    for size, own in enumerate(responses or ()):
        coef[own.curved, size] = 0
    link = new.project(coef.reshape(len(coef), -1), intercept.ravel())
    if models.gap_coef.any():
        link = link + new.project_gaps(models.gap_coef.reshape(len(coef), -1))
    if responses:
        link = link + new.store.map_rows(_curved_rows, (responses, coef.shape[2]), link.shape[1])
    return link.reshape(-1, *coef.shape[1:])


def _curved_rows(tile: Block, responses: list[Responses], width: int) -> Partial:
    x = densify(tile)
    return Partial(stacks=(np.hstack([own.total(x) + np.zeros((len(x), width)) for own in responses]),))


def fitted_shapes(models: Models, x: Array) -> list[tuple[list[list[int]], Array]]:
    """For a model of one size, the columns that a refit needs beside `x`, which is (rows, used features).

    A curve that bends gives itself, and a pair its surface: one column, or a few for several responses. Each
    comes with the places among `used` of its feature, or of each of its two features or categories.
    """
    (responses,) = restored_responses(models.fitted, models.used) or [Responses({}, [])]
    shapes = []
    for place in responses.curved:
        _, knots, _, values = responses.curves[place]
        straight = knots[:, None] * models.coef[place, 0]
        if np.abs(values - straight).max() > _ROUNDING * np.abs(straight).max():
            shapes.append(
                ([[place]], responses.of_feature(place, x[:, place]) @ _directions(values - straight))
            )
    for number, surfaces in enumerate(responses.pairs):
        sides = [sorted({surface.features[side] for surface in surfaces}) for side in (0, 1)]
        table = np.vstack([surface.values.reshape(-1, models.coef.shape[2]) for surface in surfaces])
        shapes.append((sides, responses.of_pair(number, x) @ _directions(table)))
    return shapes


def _directions(table: Array) -> Array:
    """The combinations of the responses in which a term varies. Those of classes sum to 0, so they have one fewer."""
    _, sizes, directions = np.linalg.svd(table, full_matrices=False)
    return np.eye(1) if table.shape[1] == 1 else directions[sizes > _ROUNDING * sizes[0]].T

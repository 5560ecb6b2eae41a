"""`additive` and `interactions`: what they ask of each column, and what they add to a result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...algorithms.additive.path import AdditivePath
from ...algorithms.additive.responses import Responses
from ...algorithms.additive.terms import Roles
from ...algorithms.fsa.path import Path
from ...algorithms.fsa.screen.problem import Coefficients, Task
from ...arguments import check_count, plain
from ...labels import Axis
from ...labels.fitting.indicators import Regressors
from ...labels.matching.feature_sets import feature_positions
from ...labels.recording.layout import Layout
from ...matrix import Array, Matrix
from ...runtime import check_fits
from .arguments import FsaArguments
from .responses import categories, recorded

# What one fit holds for each feature while it places the knots and shapes the bends that select it.
_BYTES_A_FEATURE = 4000


def roles_of(study: FsaArguments, layout: Layout, regressors: Regressors, task: Task) -> Roles | None:
    """For the task's columns. None if the model is linear."""
    positions, is_gap = regressors.positions, regressors.is_gap
    additive, features = plain(study.additive), layout.features
    n_pairs = check_count("interactions", study.interactions, least=0)
    if additive is None or isinstance(additive, bool):
        curved = np.full(len(positions), bool(additive))
    else:
        curved = np.isin(positions, feature_positions(features, "additive", additive))
    if not (curved.any() or n_pairs):
        return None
    if not task.has_intercept:
        raise ValueError(
            "additive and interactions need an intercept, because their terms average 0. Leave it True."
        )
    variable, signs = np.arange(len(positions)), task.features.signs
    if signs is not None and (signed := np.flatnonzero(signs)).size:
        if (both := signed[curved[signed]]).size:
            raise ValueError(
                f"{features.describe(positions[both])} cannot have both a sign and a curve, which may turn. "
                "Pass the labels of the other features as additive."
            )
        variable[signed] = -1
    if curved.any():
        check_fits(
            _BYTES_A_FEATURE * len(positions),
            f"Selecting among {len(positions):,} curves",
            "Keep fewer features, as by a linear fit",
        )
    values = np.flatnonzero(~is_gap)
    for levels in categories(layout, positions[values]).values():
        places = values[list(levels)]
        curved[places], variable[places] = False, variable[places].min()
    curved[is_gap], variable[is_gap] = False, -1
    return Roles(curved, variable, n_pairs)


def _responses(path: AdditivePath, sizes: Sequence[int], numbers: Array) -> list[Responses]:
    """Those of each size, with each column of the task under this number."""
    return [path.responses[size].renumbered(numbers[path.columns(size)]) for size in sizes]


def additive_variables(
    path: Path, sizes: Sequence[int], features: Axis, regressors: Regressors
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables and coordinates that an additive result has beside a linear one's."""
    if not isinstance(path, AdditivePath):
        return {}, {}
    positions = regressors.positions
    # A gap's effect is no curve, which a negative number says.
    numbers = np.where(regressors.is_gap, -1, positions)
    variables, coords = recorded(_responses(path, sizes, numbers), features, path.problem.family.responses)
    importance = np.zeros((len(sizes), features.size))
    for own, size in zip(importance, sizes, strict=True):
        own[positions[path.columns(size)]] = path.importance[size]
    return variables | {"importance": replace(features, kept=None).wrap(importance, "k")}, coords


def terms_at(path: Path, models: Coefficients, values: Matrix) -> Array:
    """What the features add to each size's predictor, (k, responses, rows), for values of the models' columns."""
    coef = models.coef.reshape(len(models.coef), -1, len(models.columns)).copy()
    curves = np.zeros((*coef.shape[:2], values.shape[0]))
    if isinstance(path, AdditivePath):
        places = models.columns.searchsorted(np.arange(models.columns.max() + 1))
        x = values.to_dense()
        for size, responses in enumerate(_responses(path, sorted(path.fits, reverse=True), places)):
            coef[size][:, responses.curved], curves[size] = 0, np.transpose(responses.total(x))
    return curves + (values @ coef.reshape(-1, coef.shape[2]).T).T.reshape(curves.shape)

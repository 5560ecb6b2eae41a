"""`prepare` for the methods that need only covariances, and so can take ``missing="pairwise"``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from ...arguments import check_choice
from ...linalg.pairwise import Pairwise, check_pairwise_size, covariances, root_matrix
from ...matrix import Array, Matrix
from ...matrix.sample import has_gaps
from ...matrix.store import Recipe
from ..table import Table
from .prepare import Missing, Prepared, prepare

MissingOrPairwise: TypeAlias = Literal[Missing, "pairwise"]


@dataclass(frozen=True, eq=False)
class WithCovariances:
    """`matrix` has the AᵀA to decompose. It is ``prepared.weighted``, unless `pairwise` had gaps to work around.

    Then its rows are no observations: take scores from ``prepared.matrix``, whose gaps hold the mean.
    """

    prepared: Prepared
    matrix: Matrix
    pairwise: Pairwise | None = None


def prepare_covariances(
    table: Table,
    *,
    missing: MissingOrPairwise,
    center: bool,
    standardize: bool,
    weights: Array | None = None,
    **options: Any,
) -> WithCovariances:
    """`weights` is what `observation_weights` gives. The other options are those of `prepare`."""
    if weights is not None:
        targets = {**(options.get("targets") or {}), "weights": np.isnan(weights)}
        options |= {"weights": np.nan_to_num(weights, nan=1), "ignored": weights == 0, "targets": targets}
    choice: Any = check_choice("missing", missing, get_args(MissingOrPairwise))
    if choice != "pairwise":
        prepared = prepare(table, missing=choice, center=center, standardize=standardize, **options)
        return WithCovariances(prepared, prepared.weighted)
    check_pairwise_size(table.store.shape[1])
    options["rank"] = 0
    prepared = prepare(table, missing="mean", center=center, standardize=standardize, **options)
    prepared = replace(prepared, missing="pairwise")
    if prepared.adjustment is not None and not has_gaps(prepared.matrix):
        return WithCovariances(prepared, prepared.weighted)
    rows, features = prepared.layout.observations, prepared.layout.features
    columns, everyone = features.positions, np.arange(prepared.matrix.shape[0])
    row_weights = np.ones(len(everyone)) if prepared.row_weights is None else prepared.row_weights
    multiplier = np.ones(len(columns)) if prepared.weights is None else prepared.weights[columns]
    store = table.store.apply(Recipe(rows.kept, features.kept))
    pairwise = Pairwise(store, prepared.center[columns], multiplier, center or standardize, row_weights)
    if prepared.adjustment is not None:
        pairwise = replace(pairwise.about(prepared.matrix), center=True)
    (sums,) = pairwise.sums([everyone])
    if np.allclose(sums[0], len(everyone), rtol=1e-12):
        return WithCovariances(prepared, prepared.weighted)
    if standardize:
        # Filling in the mean has shrunk each deviation.
        scale = prepared.scale.copy()
        scale[columns] = np.sqrt(covariances(sums, center=True).diagonal())
        matrix, weighted = (
            view.scaled((prepared.scale / scale)[columns]) for view in (prepared.matrix, prepared.weighted)
        )
        prepared = replace(prepared, matrix=matrix, weighted=weighted, scale=scale)
        pairwise = replace(pairwise, multiplier=multiplier / scale[columns])
    return WithCovariances(prepared, root_matrix(pairwise.gram(sums, everyone)), pairwise)

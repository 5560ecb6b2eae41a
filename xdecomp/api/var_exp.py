"""`var_exp`: the variance that each principal component explains."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ..arguments import check_flag, check_rank, check_rank_fits, check_seed, shared_arguments
from ..labels import Dim, Variables, names_in, open_table
from ..labels.fitting.folds import observation_weights
from ..labels.fitting.pairwise import MissingOrPairwise, prepare_covariances
from ..linalg import truncated_svd
from ..matrix import Matrix
from ..matrix.planner import check_gram_fits
from ..runtime import Callback, running


@shared_arguments
def var_exp(
    data: Any,
    k: float | None = None,
    *,
    center: bool = True,
    standardize: bool = False,
    weights: Any = None,
    dim: Dim = None,
    variables: Variables = None,
    missing: MissingOrPairwise = "raise",
    feature_weights: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """The singular values of the data, and the share of its variance that each explains.

    Parameters
    ----------
    k : int or float, optional
        How many components, or a proportion of the variance in (0, 1) to reach. The default is all of
        them, which needs a square matrix as large as the data's shorter side.
    center : bool
        Subtract each feature's mean. Without it, the shares are of the raw sum of squares.
    weights, missing
        As in `cur`.

    Returns
    -------
    xarray.Dataset
        `singular_values`, `explained_variance_ratio` and `cumulative_variance_ratio` along `component`.
        Values past the rank of the data are 0.
    """
    rank = None if k is None else check_rank(k)
    center, standardize = check_flag("center", center), check_flag("standardize", standardize)
    random_state = check_seed(random_state)
    with running("var_exp", progress, callback):
        table = open_table(data, dim, variables, names_in(weights))
        if rank is None and not table.store.in_memory:
            check_gram_fits(Matrix(table.store))
        ready = prepare_covariances(
            table,
            center=center,
            standardize=standardize,
            missing=missing,
            feature_weights=feature_weights,
            rank=rank,
            weights=observation_weights(table, weights),
        )
        matrix, layout = ready.matrix, ready.prepared.layout
        shape = ready.prepared.matrix.shape[0], layout.features.n_present
        check_rank_fits(rank or 0, shape)
        values = truncated_svd(matrix, rank, random_state=random_state).values
        count = min(shape) if rank is None else max(int(rank), len(values))
        count = max(count, len(values))
        values = np.append(values, np.zeros(count - len(values)))
        ratio = values**2 / matrix.squared_norm()
    spectrum = {
        "singular_values": values,
        "explained_variance_ratio": ratio,
        "cumulative_variance_ratio": np.minimum(np.cumsum(ratio), 1),
    }
    coords = {
        "component": np.arange(1, count + 1),
        "centered": center or standardize,
        "standardize": standardize,
    }
    return xr.Dataset(
        {name: ("component", values) for name, values in spectrum.items()}, coords, layout.attrs("var_exp")
    )

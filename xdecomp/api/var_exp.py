"""`var_exp`: the variance that each principal component explains."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ..algorithms import modes
from ..arguments import check_flag, check_rank, check_rank_fits, check_seed, shared_arguments
from ..labels import Dim, Variables, names_in, open_table
from ..labels.fitting.folds import observation_weights, sampling_of
from ..labels.fitting.pairwise import MissingOrPairwise, WithCovariances, prepare_covariances
from ..labels.fitting.seasons import cycle_baseline
from ..linalg import Svd, truncated_svd
from ..matrix import Array, Matrix, effective_rows
from ..matrix.planner import check_gram_fits
from ..runtime import Callback, running, warn
from ..validation.dependence import follows_order
from .components import sample_weights


@shared_arguments
def var_exp(
    data: Any,
    k: float | None = None,
    *,
    center: bool = True,
    standardize: bool = False,
    weights: Any = None,
    adjust: Any = None,
    time: Any = None,
    chance_level: bool = False,
    dim: Dim = None,
    variables: Variables = None,
    missing: MissingOrPairwise = "raise",
    feature_weights: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """The singular values of the data, and the share of its variance that each explains, and which stand out.

    Parameters
    ----------
    k : int or float, optional
        How many components, or a proportion of the variance in (0, 1) to reach. The default is all of
        them, which needs a square matrix as large as the data's shorter side.
    center : bool
        Subtract each feature's mean. Without it, the shares are of the raw sum of squares.
    weights, missing
        As in `cur`.
    chance_level : bool
        Compare each mode with twenty copies of the data whose features are shuffled apart. Along time each
        feature is shifted whole, and so keeps its memory. The copies are dense, and must fit the memory budget.

    Returns
    -------
    xarray.Dataset
        `singular_values`, `explained_variance_ratio` and `cumulative_variance_ratio` along `component`.
        Values past the rank of the data are 0. `sampling_error` is each ratio's standard error by the rule of
        North et al. (1982), with the effective number of rows. `chance_level`, on request, is the ratio that
        chance passes one time in twenty.
    """
    rank = None if k is None else check_rank(k)
    center, standardize = check_flag("center", center), check_flag("standardize", standardize)
    center = center or standardize or adjust is not None
    chance_level, random_state = check_flag("chance_level", chance_level), check_seed(random_state)
    with running("var_exp", progress, callback):
        table = open_table(data, dim, variables, names_in(weights, adjust, time))
        if chance_level:
            modes.check_surrogates_fit(table.store.shape)
        if rank is None and not table.store.in_memory:
            check_gram_fits(Matrix(table.store))
        ready = prepare_covariances(
            table,
            center=center,
            standardize=standardize,
            missing=missing,
            adjust=adjust,
            feature_weights=feature_weights,
            rank=rank,
            weights=observation_weights(table, weights),
        )
        matrix, prepared, layout = ready.matrix, ready.prepared, ready.prepared.layout
        shape = prepared.matrix.shape[0], layout.features.n_present
        check_rank_fits(rank or 0, shape)
        ranks = sampling_of(table, layout.observations, time=time).time
        svd = truncated_svd(matrix, rank, random_state=random_state)
        count = max(min(shape) if rank is None else int(rank), svd.rank)
        values = np.append(svd.values, np.zeros(count - svd.rank))
        ratio = values**2 / matrix.squared_norm()
        spectrum = {
            "singular_values": values,
            "explained_variance_ratio": ratio,
            "cumulative_variance_ratio": np.minimum(np.cumsum(ratio), 1),
            "sampling_error": modes.sampling_errors(ratio, _effective_sizes(ready, svd, ranks)),
        }
        if chance_level:
            if time is None and ranks is None and follows_order((prepared.matrix @ svd.head(10).right).T):
                warn(
                    "The leading modes change smoothly from each observation to the next, but nothing names a time, "
                    "so smooth noise would stand out too. Pass time=True if the observations are in order, or the "
                    "name of their time. Pass time=False if they are independent."
                )
            is_pairwise = ready.pairwise is not None
            analysis = modes.ParallelAnalysis(
                prepared.matrix, sample_weights(prepared), ranks, center, is_pairwise
            )
            spectrum["chance_level"] = analysis.levels(count, random_state)
        found = {name: ("component", values) for name, values in spectrum.items()} | cycle_baseline(
            table, prepared
        )
    coords = {"component": np.arange(1, count + 1), "centered": center, "standardize": standardize}
    attrs: dict[str, Any] = {"n_modes": min(prepared.matrix.shape)}
    if prepared.adjustment is not None:
        attrs["adjust_coding"] = prepared.adjustment.coding.to_json()
    return xr.Dataset(found, coords, layout.attrs("var_exp", attrs))


def _effective_sizes(ready: WithCovariances, svd: Svd, time: Array | None) -> Array:
    """Along time, the leading modes' scores take one more read of tall data."""
    weights, leading = sample_weights(ready.prepared), svd.head(modes.MEASURED_MODES)
    if time is None:
        return np.array([effective_rows(weights)])
    scores = leading.left if ready.pairwise is None else ready.prepared.weighted @ leading.right
    return modes.effective_sizes(scores.T, time, weights)

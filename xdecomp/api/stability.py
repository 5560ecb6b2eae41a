"""`stability`: how sure a selection is."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.stability import component_frequency, nogueira_index, substitutes
from ..arguments import check_choice, check_count, check_number, check_seed, shared_arguments
from ..matrix import Array, resample
from ..runtime import Callback, expect, running
from .fsa.resampling import discoveries
from .selecting import Selecting

_MODULES = {"cur": "cur.resampling", "gpower": "gpower.fit", "supsvd": "supsvd.fit", "fsa": "fsa.resampling"}
_MOST_RESAMPLES = 10_000


@shared_arguments
def stability(
    data: Any,
    method: str | None = None,
    /,
    *,
    n_resamples: int = 100,
    fdr: float | None = None,
    groups: Any = None,
    time: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
    **arguments: Any,
) -> xr.Dataset:
    """Repeat a selection on halves of the observations, and count how often each feature is selected.

    The halves are made of blocks along time, or of whole `groups`, and are stratified by class or event. Each
    is centred and scaled on its own rows, and all share their reads of the data.

    Parameters
    ----------
    method : {"cur", "gpower", "supsvd", "fsa"}
        The method that selects. SupSVD needs `n_nonzero`.
    n_resamples : int
        The number of subsamples.
    fdr : float, optional
        For FSA: choose the size from the data, and keep only the features that can be defended, so that the
        expected share of false ones is about this or less. `k` is then an upper limit, and may be left out.
        The subsamples hold 80% of the observations.
    groups : name, labelled object or array, optional
        Observations with the same value, such as a patient's or ``"time.year"``, stay together.
    **arguments
        The method's own, such as ``k=10`` or ``y="diagnosis"``.

    Returns
    -------
    xarray.Dataset
        Over the features: `frequency`, the share of the subsamples that select each;
        `frequency_with_substitutes`, the share that select it or a feature correlated with it by 0.8 or more;
        `support`, the selection on all the data; and its commonest `substitutes`. `stability` is Nogueira's
        index, and `in_subsample` holds the subsamples. GPower and SupSVD add `component_frequency`.
        With `fdr`, `probability` is each feature's chance of being a true one, and `credible_set` is 0, or the
        number of a small set of stand-ins of which at least one is true, with a probability of 1 − `fdr` or more.

    Examples
    --------
    >>> data = xdecomp.datasets.load_breast_cancer()
    >>> data.decomp.stability("fsa", y="diagnosis", family="binomial", fdr=0.1).decomp.selected()
    """
    # CUR has a `method` of its own, which the keyword means once this one is given by position.
    method = check_choice("method", method or arguments.pop("method", None), list(_MODULES))
    count, seed = (
        check_count("n_resamples", n_resamples, least=2, most=_MOST_RESAMPLES),
        check_seed(random_state),
    )
    if fdr is not None:
        fdr = check_number(
            "fdr", fdr, "(0, 0.5]", "It is the share of the selected features that may be false."
        )
        if method != "fsa":
            raise ValueError(
                f"fdr needs a target to be false about, so it is only for 'fsa', not {method!r}."
            )
    arguments |= {"random_state": seed} | ({} if time is None else {"time": time})
    with running("stability", progress, callback):
        if fdr is None:
            selecting = import_module(f".{_MODULES[method]}", __package__).selecting(
                data, groups, **arguments
            )
        else:
            selecting = discoveries(data, groups, fdr, **arguments)
        sampling = selecting.sampling
        if sampling.order is None and sampling.time is None:
            sampling = sampling.ordered_by(selecting.prepared.matrix.T.column_squares())
        samples = sampling.subsamples(count, selecting.share, seed)
        expect("subsamples", 0.6 if selecting.confirm else 0.9)
        whole, *parts = selecting.select([np.ones(samples.shape[1], bool), *samples])
        return _result(selecting, samples, whole, parts, {"method": method} | ({"fdr": fdr} if fdr else {}))


def _result(
    selecting: Selecting, samples: Array, whole: Array, parts: list[Array], coords: dict[str, Any]
) -> xr.Dataset:
    prepared = selecting.prepared
    features, observations = prepared.layout.features, prepared.layout.observations
    selected = np.array([weights.any(axis=0) for weights in parts])
    frequency = selected.mean(axis=0)
    found = selecting.confirm(frequency) if selecting.confirm else None
    support = found.support if found else np.asarray(whole.any(axis=0))
    centred = prepared.weighted
    if not np.nan_to_num(prepared.center).any():
        weights = np.ones(samples.shape[1]) if prepared.row_weights is None else prepared.row_weights
        centred = resample(prepared.matrix, weights, center=True, standardize=False).weighted
    shared, names = substitutes(centred, selected, support), np.full(features.size, "", object)
    for column, others in shared.commonest.items():
        names[features.positions[column]] = features.describe(features.positions[others])
    variables = {
        "frequency": features.wrap(frequency),
        "frequency_with_substitutes": features.wrap(shared.frequency),
        "support": features.wrap(support),
        "substitutes": replace(features, kept=None).wrap(names),
        "stability": nogueira_index(selected),
        "in_subsample": observations.wrap(samples, "subsample"),
    }
    if found:
        variables["probability"] = features.wrap(found.probability)
        variables["credible_set"] = features.wrap(found.credible_set)
        variables |= found.prior
    if selecting.components:
        matched = component_frequency(prepared.weighted, whole, parts)
        variables["component_frequency"] = features.wrap(matched, "component")
        coords["component"] = np.arange(1, len(whole) + 1)
    return prepared.result(
        "stability", variables, coords | {"n_resamples": len(samples)}, subsamples=selecting.sampling.kind
    )

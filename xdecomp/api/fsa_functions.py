"""`fsa_losses` and `fsa_schedule`: the solver's own losses and schedules, for study and for plots."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.fsa.families.margins import MARGIN_LOSSES, margin_loss
from ..algorithms.fsa.schedule import Schedule
from ..arguments import check_choice, check_count, check_number


def fsa_losses(u: Any, loss: str = "logistic", h: float = 0.1) -> Any:
    """A binomial loss at each margin: the linear predictor times a label of ±1.

    Parameters
    ----------
    u : float, array-like or DataArray
        The margins.
    loss : {"logistic", "lorenz", "svm", "hinge"}
        log(1 + e⁻ᵘ); log(1 + (u − 1)²) below 1, else 0; the hinge, rounded to (1 + h − u)² / 4h where
        \\|1 − u\\| ≤ h; or the hinge, max(1 − u, 0).
    h : float
        The half-width of the rounding in ``"svm"``. `fsa` uses 0.1.

    Returns
    -------
    numpy.ndarray or xarray.DataArray
        The losses, in the shape of `u`. A DataArray keeps its labels.
    """
    margin = margin_loss(check_choice("loss", loss, MARGIN_LOSSES), check_number("h", h, "[0, inf)"))
    margins = np.asarray(u)
    if margins.dtype.kind not in "iuf":
        raise TypeError(f"u must hold real numbers, not values of dtype {margins.dtype}.")
    with np.errstate(over="ignore"):
        values = margin.terms(margins.astype(np.float64))[0]
    return xr.DataArray(values, u.coords, u.dims, name=loss) if isinstance(u, xr.DataArray) else values[()]


def fsa_schedule(
    n_features: int,
    k: int,
    niter: int = 500,
    mu: float = 300,
    schedule: str = "inverse",
    perc_exp: float = 0.8,
) -> xr.DataArray:
    """How many features `fsa` keeps after each iteration e, on its way from M features to k.

    Parameters
    ----------
    n_features, k : int
        M, and the size to reach.
    niter : int
        The number of iterations.
    mu : float
        How fast the inverse schedule falls.
    schedule : {"inverse", "exponential", "linear"}
        k + (M − k) · max(0, (niter − 2e) / (2e · mu + niter)); k + (M − k) · perc_expᵉ; or the first with
        mu = 0. Each is rounded down, and ends at k.
    perc_exp : float
        The share of the surplus that each iteration of the exponential schedule keeps.

    Returns
    -------
    xarray.DataArray
        The sizes, along `iteration` from 1 to `niter`.
    """
    n_features, k = check_count("n_features", n_features), check_count("k", k)
    if k > n_features:
        raise ValueError(f"k={k} is above n_features={n_features}. Pass a k of at most {n_features}.")
    sizes = Schedule(niter, mu, schedule, perc_exp).sizes(n_features, k)
    return xr.DataArray(sizes, {"iteration": np.arange(1, len(sizes) + 1)}, "iteration", name="model_size")

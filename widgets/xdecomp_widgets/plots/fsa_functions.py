"""FSA's losses and schedules, drawn from the functions that the solver uses."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

import xdecomp

from . import charts
from .kinds import public
from .style import Panel, panel


@public
def plot_losses(
    loss: str | Sequence[str] = ("logistic", "lorenz", "svm", "hinge"), h: float = 0.1, u: Any = None
) -> list[Panel]:
    """Draw the binomial losses of `fsa` against the margin.

    Parameters
    ----------
    loss : str or sequence of str
        Any of "logistic", "lorenz", "svm" and "hinge".
    h : float
        The half-width of the rounding in ``"svm"``.
    u : array-like, optional
        The margins. The default runs from -4 to 3.

    Returns
    -------
    holoviews.Overlay
    """
    margins = np.linspace(-4, 3, 281) if u is None else np.sort(np.ravel(u))
    lines = {name: xdecomp.fsa_losses(margins, name, h) for name in _listed("loss", loss)}
    names = "margin (label × linear predictor)", "loss"
    # The hinge lies on the svm loss almost everywhere, and would hide it.
    layers = charts.curves(margins, lines, names, dashed=["hinge"])
    return [panel(layers, "Losses for two classes", *names, width=520, padding=0.03)]


@public
def plot_schedule(
    n_features: int = 1000,
    k: int = 10,
    niter: int = 500,
    mu: float | Sequence[float] = 300,
    schedule: str | Sequence[str] = "inverse",
    perc_exp: float = 0.8,
) -> list[Panel]:
    """Draw how many features `fsa` keeps after each iteration.

    The arguments are those of `fsa_schedule`. Several values of `mu` or `schedule` give a curve each.

    Returns
    -------
    holoviews.Overlay
    """
    lines = {}
    for name, rate in product(_listed("schedule", schedule), _listed("mu", mu)):
        sizes = xdecomp.fsa_schedule(n_features, k, niter, rate, name, perc_exp)
        lines[f"inverse, mu = {rate:g}" if name == "inverse" else name] = np.append(n_features, sizes)
    names = "iteration", "features kept"
    layers = charts.curves(np.arange(niter + 1), lines, names)
    title = f"Annealing from {n_features:,} features to {k:,}"
    return [
        panel(
            layers,
            title,
            *names,
            width=520,
            height=330,
            legend_cols=4,
            **charts.log_counts("y", k, n_features),
        )
    ]


def _listed(name: str, value: Any) -> list[Any]:
    values = [value] if np.ndim(value) == 0 else list(value)
    if not values:
        raise ValueError(f"{name} must hold at least one value, but it is empty.")
    return values

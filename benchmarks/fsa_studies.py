"""FSA in the studies that mislead it most easily: python -m benchmarks.fsa_studies [--runs N] [name ...]."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import xdecomp

from .fsa_peers import fit_abess, planted_groups, support


def batch(rng: np.random.Generator) -> dict[str, float]:
    """200 rows, and a batch that shifts the outcome by 2 and 200 of 1,000 features. Five others are true."""
    X, batch = rng.standard_normal((200, 1000)), np.arange(200) % 2
    y, true = 0.35 * X[:, -5:].sum(axis=1) + 2 * batch + rng.standard_normal(200), set(range(995, 1000))
    X[:, :200] += 1.5 * batch[:, None]
    residuals = [v - np.array([v[batch == b].mean(axis=0) for b in (0, 1)])[batch] for v in (X, y)]
    adjusted = xdecomp.fsa(X, y, k=5, adjust=batch)
    return {
        "exact recovery with `adjust`": support(adjusted.coef) == true,
        "after regressing the batch out": support(xdecomp.fsa(*residuals, k=5, s=0).coef) == true,
        "with neither": support(xdecomp.fsa(X, y, k=5, s=0).coef) == true,
        "the batch's coefficient": adjusted.adjust_coef.item(),
    }


def groups(rng: np.random.Generator, by_abess: bool = False) -> dict[str, float]:
    """200 groups of five correlated features, of which eight are true."""
    found = {}
    for family, rows in (("gaussian", 200), ("binomial", 600)):
        X, y, codes, true = planted_groups(family, rows, 1000, 8, rng)
        if by_abess:
            coef = fit_abess(family, X, y, [8], group=codes).coef_
        else:
            coef = xdecomp.fsa(X, y, family, k=8, feature_groups=codes, s=0).coef
        found[f"exact recovery, {family}"] = support(coef) == true
    return found


def noise(rng: np.random.Generator) -> dict[str, float]:
    """The default `cv_fsa` on 100 × 1,000, with an unrelated target."""
    targets: dict[str, dict[str, Any]] = {
        "gaussian": {"y": rng.standard_normal(100)},
        "binomial": {"y": rng.integers(2, size=100)},
        "cox": {"y": rng.exponential(size=100), "event": rng.random(100) < 0.7},
    }
    X = rng.standard_normal((100, 1000))
    return {
        f"`k_1se` is 0, {family}": int(xdecomp.cv_fsa(X, family=family, **target).k_1se) == 0
        for family, target in targets.items()
    }


def smooth(rng: np.random.Generator, family: str) -> dict[str, float]:
    """The default `cv_fsa` on 300 steps of 200 smooth series, with a smooth and unrelated target."""
    outcome = {}
    for width in (5, 15, 40):
        series = gaussian_filter1d(rng.standard_normal((300, 201)), width, axis=0)
        field = xr.DataArray(series[:, 1:], {"time": xr.date_range("2000", periods=300)}, ("time", "cell"))
        y, event = series[:, 0], None
        if family == "binomial":
            y = y > np.median(y)
        elif family == "cox":
            y, event = np.exp(y / y.std()), rng.random(300) < 0.7
        try:
            fit = xdecomp.cv_fsa(field, y, family, event=event)
        except ValueError as error:
            # A slow target can leave a whole class to one block and its gaps.
            if "One fold holds" not in str(error):
                raise
            continue
        outcome[f"`k_1se` is 0, smoothed over {width} steps"] = int(fit.k_1se) == 0
        outcome[f"claimed R², smoothed over {width} steps"] = float(
            1 - fit.cv_mean.sel(k=fit.k_min) / fit.cv_null
        )
    return outcome


STUDIES: dict[str, tuple[Callable[[np.random.Generator], dict[str, float]], int]] = {
    "batch": (batch, 100),
    "groups": (groups, 100),
    "groups-abess": (partial(groups, by_abess=True), 100),
    "noise": (noise, 10),
} | {f"smooth-{family}": (partial(smooth, family=family), 10) for family in ("gaussian", "binomial", "cox")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STUDIES))
    parser.add_argument("--runs", type=int)
    args = parser.parse_args()
    print("| study | measure | mean | runs with an answer |\n|" + " --- |" * 4)
    for title in args.names:
        study, runs = STUDIES[title]
        outcomes = [study(np.random.default_rng(1000 + run)) for run in range(args.runs or runs)]
        for name in dict.fromkeys(name for outcome in outcomes for name in outcome):
            values = [outcome[name] for outcome in outcomes if name in outcome]
            print(f"| {title} | {name} | {np.mean(values):.3g} | {len(values)} |", flush=True)

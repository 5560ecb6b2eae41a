"""How often the intervals of `estimates` and `score` cover: python -m benchmarks.reporting_quality [RUNS] [STUDY ...].

Each run selects 5 of 100 correlated features on half of the rows. Three matter, one of them so weakly that it is
often missed. The truth for an interval is the coefficient of that same model in an endless sample, for which one of
20,000 rows stands in.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import xdecomp

FEATURES, SIZE, LARGE = 100, 5, 20_000
Study = Callable[[np.random.Generator, int], tuple[np.ndarray, dict[str, Any]]]


def _design(white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours correlate at 0.5."""
    X = lfilter([0.75**0.5], [1, -0.5], white, axis=1)
    return X, X[:, [10, 30, 50]] @ [0.8, -0.6, 0.25]


def unequal_noise(rng: np.random.Generator, n: int) -> tuple[np.ndarray, dict[str, Any]]:
    X, signal = _design(rng.standard_normal((n, FEATURES)))
    return X, {"y": signal + (0.3 + np.abs(X[:, 10])) * rng.standard_normal(n)}


def logistic(rng: np.random.Generator, n: int) -> tuple[np.ndarray, dict[str, Any]]:
    X, signal = _design(rng.standard_normal((n, FEATURES)))
    return X, {"y": signal + rng.logistic(size=n) > 0.5, "family": "binomial"}


def cox(rng: np.random.Generator, n: int) -> tuple[np.ndarray, dict[str, Any]]:
    X, signal = _design(rng.standard_normal((n, FEATURES)))
    time, end = rng.exponential(np.exp(-signal)), rng.exponential(2, n)
    return X, {"y": np.minimum(time, end), "family": "cox", "event": time < end}


def grouped_rows(rng: np.random.Generator, n: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Five rows a group, which share half of the variance of the features and of the noise."""
    groups, white = np.arange(n) // 5, rng.standard_normal((2, n, FEATURES + 1))
    white = (white[0] + white[1, groups]) / np.sqrt(2)
    X, signal = _design(white[:, 1:])
    return X, {"y": signal + white[:, 0], "groups": groups}


def _series(white: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    X, signal = _design(white[:, 1:] / white.std())
    return X, {"y": signal + white[:, 0] / white.std(), "time": True}


def smooth_series(rng: np.random.Generator, n: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Features and noise are smoothed by a Gaussian of three steps."""
    return _series(gaussian_filter1d(rng.standard_normal((n, FEATURES + 1)), 3, axis=0, mode="wrap"))


def red_noise(rng: np.random.Generator, n: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Features and noise have a lag-1 correlation of 0.8."""
    return _series(lfilter([1], [1, -0.8], rng.standard_normal((n + 50, FEATURES + 1)), axis=0)[50:])


STUDIES: dict[Study, tuple[int, str]] = {
    unequal_noise: (300, "mse"),
    logistic: (300, "auc"),
    cox: (300, "C"),
    grouped_rows: (300, "mse"),
    smooth_series: (600, "mse"),
    red_noise: (600, "mse"),
}


def _best_model(X: np.ndarray, target: dict[str, Any]) -> np.ndarray:
    """By a few lines of Newton's method that share nothing with the library."""
    family, y = target.get("family", "gaussian"), target["y"]
    if family == "cox":
        order = np.argsort(-y)
        X, event, coef = X[order], target["event"][order], np.zeros(X.shape[1])
        for _ in range(5):
            total = np.cumsum(risk := np.exp(X @ coef))
            means = (np.cumsum(X * risk[:, None], axis=0) / total[:, None])[event]
            expected = risk * np.cumsum((event / total)[::-1])[::-1]
            coef += np.linalg.solve((X.T * expected) @ X - means.T @ means, X.T @ (event - expected))
        return coef
    X, coef = np.column_stack([X, np.ones(len(X))]), np.zeros(X.shape[1] + 1)
    for _ in range(1 if family == "gaussian" else 5):
        mean = X @ coef if family == "gaussian" else 1 / (1 + np.exp(-X @ coef))
        variance = 1 if family == "gaussian" else mean * (1 - mean)
        coef += np.linalg.solve((X.T * variance) @ X, X.T @ (y - mean))
    return coef[:-1]


def coverage(study: Study, runs: int, all_columns: bool = True) -> dict[str, float]:
    """The shares of the 95% intervals that hold the truth."""
    rng, (rows, measure) = np.random.default_rng(0), STUDIES[study]
    population, outcomes = study(rng, LARGE)
    population = np.asfortranarray(population)
    known = {name: outcomes[name] for name in ("y", "event") if name in outcomes}
    found: dict[str, list[Any]] = {"estimates": [], "score": [], "same rows": []}
    for run in range(runs):
        X, target = study(rng, rows)
        fit = xdecomp.fsa(X, **target, k=SIZE, holdout=0.5, random_state=run)
        table = fit.decomp.estimates()
        truth = _best_model(population[:, list(table.index)], outcomes)
        found["estimates"] += [*((table.lower < truth) & (truth < table.upper))]
        if not all_columns:
            continue
        score = fit.decomp.score(level=0.95).loc[measure]
        found["score"].append(score.lower < fit.decomp.score(population, **known)[measure] < score.upper)

        # What is refused: the rows that chose the features, passed off as a model fixed in advance.
        chosen = xdecomp.fsa(X, **target, k=SIZE).decomp.selected().index
        fixed = xdecomp.fsa(X[:, chosen], **target, k=SIZE)
        own = {name: value for name, value in target.items() if name != "family"}
        table = fixed.decomp.estimates(X[:, chosen], **own).sort_index()
        truth = _best_model(population[:, chosen], outcomes)
        found["same rows"] += [*((table.lower < truth) & (truth < table.upper))]
    return {name: float(np.mean(hits)) for name, hits in found.items() if hits}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    print(
        "| study | rows | `estimates` | `score` | on the rows that chose |\n| --- | --- | --- | --- | --- |"
    )
    for one, (size, name) in STUDIES.items():
        if one.__name__ in sys.argv[2:] or len(sys.argv) < 3:
            shares = [f"{100 * share:.1f}" for share in coverage(one, count).values()]
            print(
                f"| {one.__name__.replace('_', ' ')} | {size} | {shares[0]} | {shares[1]} ({name}) | {shares[2]} |",
                flush=True,
            )

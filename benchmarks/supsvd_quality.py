"""How well the supervised SVD recovers a simulated signal and its rank: ``python -m benchmarks.supsvd_quality``."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import xdecomp
from xdecomp.datasets import make_supervised

RUNS = 200
CASES = ("supervised", "pca", "reduced_rank")
Draw = Callable[[str, int], tuple[np.ndarray, np.ndarray, np.ndarray]]


def simulator(case: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, Y and the signal from `make_supervised`, whose loadings have unit length: a faint signal."""
    data = make_supervised(case=case, random_state=seed)
    return data.X.values, data.covariates.values, data.true_scores.values @ data.true_loadings.values


def manual(case: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same at the settings of the example in SuperPCA's manual, whose loadings are standard normal."""
    rng, root = np.random.default_rng(seed), 1.5**0.5
    Y, coef = rng.standard_normal((100, 4)), np.array([[-1, 1], [1, 1], [-root, -1], [-1, root]])
    scores = Y @ coef * (case != "pca") + rng.standard_normal((100, 2)) * [3, 2] * (case != "reduced_rank")
    signal = scores @ rng.standard_normal((2, 68))
    return signal + rng.normal(0, 3, signal.shape), Y, signal


def truncated(values: np.ndarray) -> np.ndarray:
    right = np.linalg.svd(values, full_matrices=False)[2][:2]
    return values @ right.T @ right


def study(draw: Draw, case: str) -> str:
    errors, converged, ranks = [], 0, []
    for seed in range(RUNS):
        X, Y, signal = (values - values.mean(axis=0) for values in draw(case, seed))
        fit = xdecomp.supsvd(X, Y, 2)
        estimates = (
            fit.scores.values @ fit.loadings.values,
            truncated(X),
            truncated(Y @ np.linalg.lstsq(Y, X)[0]),
        )
        errors.append([((estimate - signal) ** 2).mean() for estimate in estimates])
        converged += bool(fit.converged)
        ranks.append(int(xdecomp.supsvd(X, Y, "bic").k))
    means = " | ".join(f"{error:.4f}" for error in np.mean(errors, axis=0))
    best = np.count_nonzero(np.argmin(errors, axis=1) == 0)
    return f"| {draw.__name__} | {case} | {means} | {best} | {converged} | {ranks.count(2)} |"


if __name__ == "__main__":
    print(
        "| setting | case | SupSVD | PCA | regression | SupSVD best | converged | BIC finds 2 |\n|"
        + " --- |" * 8
    )
    for setting in (manual, simulator):
        for name in CASES:
            print(study(setting, name), flush=True)

"""The data and the peers that FSA's speed and quality are measured with."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from xdecomp.datasets import make_correlated

from .harness import DATA

_ABESS = {
    "gaussian": "LinearRegression",
    "binomial": "LogisticRegression",
    "poisson": "PoissonRegression",
    "multinomial": "MultinomialRegression",
    "mgaussian": "MultiTaskRegression",
    "cox": "CoxPHSurvivalAnalysis",
}
FAMILIES = tuple(_ABESS)


def fit_abess(
    family: str, X: Any, y: Any, sizes: list[int], event: Any = None, folds: Any = None, **options: Any
) -> Any:
    import abess

    target = np.column_stack([y, event]) if family == "cox" else y
    if folds is not None:
        options |= {"cv": len(np.unique(folds)), "thread": 0}
    model = getattr(abess, _ABESS[family])(support_size=sorted(sizes), **options)
    return model.fit(X, target, cv_fold_id=folds)


def l0learn_fits(
    family: str, X: Any, y: Any, largest: int, ridges: tuple[float, float, int] | None = None, folds: int = 0
) -> Iterator[tuple[Any, float, float]]:
    """L0Learn's paths with swaps, to `largest` features: each model's coefficients, intercept and error in `folds`.

    `ridges` is the largest, the smallest and their number.
    """
    import fastsparsegams

    options: dict[str, Any] = {"algorithm": "CDPSI", "max_support_size": largest}
    if family == "binomial":
        y, options["loss"] = 2 * y - 1, "Logistic"
    if ridges:
        options |= dict(zip(("gamma_max", "gamma_min", "num_gamma"), ridges, strict=True), penalty="L0L2")
    X, y = np.asfortranarray(X, float), y.astype(float)
    fit = (
        fastsparsegams.cvfit(X, y, num_folds=folds, **options)
        if folds
        else fastsparsegams.fit(X, y, **options)
    )
    for path, (coefs, intercepts) in enumerate(zip(fit.coeffs, fit.intercepts, strict=True)):
        errors = np.ravel(fit.cv_means[path]) if folds else np.full(len(intercepts), np.nan)
        yield from zip(coefs.toarray().T, intercepts, errors, strict=True)


def support(coef: Any) -> set[int]:
    coef = np.asarray(coef)
    return set(np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1)).tolist())


def dexter(split: str) -> tuple[Any, np.ndarray]:
    """The word counts, and labels of 0 and 1."""
    counts = sp.dok_array((300, 20_000))
    for row, line in enumerate((DATA / f"dexter/dexter_{split}.data").read_text().splitlines()):
        for index, value in (pair.split(":") for pair in line.split()):
            counts[row, int(index) - 1] = float(value)
    return sp.csr_matrix(counts), (np.loadtxt(DATA / f"dexter/dexter_{split}.labels") > 0).astype(int)


def planted(
    family: str, n: int = 1000, p: int = 1000, k: int = 10, seed: int = 0
) -> tuple[Any, Any, Any, set[int]]:
    """The paper's correlated features, with a target of this family: X, y, the Cox status and the true set."""
    data, rng = make_correlated(n, p, k=k, random_state=seed), np.random.default_rng(seed + 1)
    X, true = data.X.values, np.flatnonzero(data.true_coef)
    signal, several = (
        X[:, true].sum(axis=1),
        X[:, true] @ rng.choice([-1.0, 0.0, 1.0], (k, 3), p=[0.45, 0.1, 0.45]),
    )
    targets = {
        "gaussian": data.y.values,
        "binomial": (signal + rng.logistic(size=n) > 0).astype(int),
        "poisson": rng.poisson(np.exp(1 + signal / signal.std())),
        "multinomial": (several + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "mgaussian": several + rng.standard_normal((n, 3)),
        "cox": rng.exponential(np.exp(-signal / 2)),
    }
    return X, targets[family], rng.random(n) < 0.7 if family == "cox" else None, set(true.tolist())


def planted_groups(
    family: str, n: int, p: int, k: int, rng: np.random.Generator
) -> tuple[Any, Any, Any, set[int]]:
    """Groups of five features that correlate by 0.5, of which k matter: X, y, the groups and the true features."""
    codes = np.arange(p) // 5
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, p // 5))[:, codes]
    true = np.flatnonzero(np.isin(codes, rng.choice(p // 5, k, replace=False)))
    signal = X[:, true] @ (rng.uniform(0.15, 0.5, len(true)) * rng.choice([-1, 1], len(true)))
    y = (
        signal + 1.5 * rng.standard_normal(n)
        if family == "gaussian"
        else (signal + rng.logistic(size=n) > 0) * 1
    )
    return X, y, codes, set(true.tolist())


def lasso_fits(family: str, X: Any, y: Any, event: Any, alphas: Any) -> Iterator[tuple[Any, Any]]:
    """The coefficients (features[, response]) and the intercept at each penalty, from skglm's warm starts."""
    import skglm
    from skglm import datafits, penalties, solvers

    if family == "multinomial":
        yield from _multinomial_lasso(X, y, alphas)
        return
    if family == "poisson":
        solver = solvers.ProxNewton(warm_start=True)
        model = skglm.GeneralizedLinearEstimator(datafits.Poisson(), penalties.L1(1.0), solver)
    elif family == "cox":
        model = skglm.CoxEstimator(l1_ratio=1.0, method="breslow", tol=1e-3)
    else:
        kinds = {"gaussian": skglm.Lasso, "binomial": skglm.SparseLogisticRegression}
        model = kinds.get(family, skglm.MultiTaskLasso)(warm_start=True)
    X, target = np.asfortranarray(X), np.column_stack([y, event]) if family == "cox" else y.astype(float)
    for alpha in alphas:
        (model.penalty if family == "poisson" else model).alpha = alpha
        model.fit(X, target)
        yield np.squeeze(model.coef_.T).copy(), np.copy(model.intercept_)


def _multinomial_lasso(X: Any, y: Any, alphas: Any) -> Iterator[tuple[Any, Any]]:
    """skglm has none. FISTA on the group lasso, in which a feature enters for all the classes at once."""
    A, classes = np.column_stack([np.ones(len(X)), X]), np.eye(y.max() + 1)[y]
    step, coef = 2 * len(A) / np.linalg.norm(A, 2) ** 2, np.zeros((A.shape[1], classes.shape[1]))
    for alpha in alphas:
        ahead = coef
        for t in range(300):
            moved = ahead - step * A.T @ (softmax(A @ ahead, axis=1) - classes) / len(A)
            moved[1:] *= np.clip(1 - step * alpha / np.linalg.norm(moved[1:], axis=1, keepdims=True), 0, None)
            ahead, coef = moved + t / (t + 3) * (moved - coef), moved
        yield coef[1:], coef[0]


def lasso_path(family: str, X: Any, y: Any, event: Any, largest: int) -> Callable[[], list[Any]]:
    """A call that gives the supports at ten penalties, from an empty model to one of about `largest` features."""

    def supports(alphas: Any) -> Iterator[set[int]]:
        return (support(coef) for coef, _ in lasso_fits(family, X, y, event, alphas))

    grid = np.geomspace(30, 1e-4, 90)
    sizes = [len(found) for found in takewhile(lambda found: len(found) < largest, supports(grid))]
    alphas = np.geomspace(grid[np.flatnonzero(sizes)[0]], grid[len(sizes)], 10)
    return lambda: list(supports(alphas))

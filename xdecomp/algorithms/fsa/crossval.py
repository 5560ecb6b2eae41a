"""Cross-validation. A fold is the whole matrix with no weight on the held-out rows, so nothing is copied."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...matrix import Array, Matrix, parallel_map
from .losses import Loss
from .measures import HIGHER_IS_BETTER, added_deviances, score
from .path import fit_path
from .problem import Roles
from .products import Products
from .settings import Settings

_THREADED_VALUES = 2**17


@dataclass(frozen=True)
class Trial:
    """What every fold fits and measures. `folds` numbers each row's fold from 0."""

    family: str
    measure: str
    loss: Loss
    sizes: Sequence[int]
    roles: Roles
    settings: Settings
    products: Products | None
    folds: Array


@dataclass(frozen=True)
class Validation:
    """`mean` and `error`, its standard error, have shape (sizes, ridges). The rest is at the best ridge.

    `best`, `within_one_error` and `best_ridge` are positions. `predictor` holds each row's held-out one.
    """

    mean: Array
    error: Array
    best: int
    within_one_error: int
    best_ridge: int
    predictor: Array


def split(count: int, nfolds: int, strata: Array | None, groups: Array | None, random_state: int) -> Array:
    """Each row's fold. Groups stay whole, and each stratum is spread evenly as far as that allows."""
    from sklearn import model_selection

    if strata is not None and np.bincount(strata).max() < nfolds:
        strata = None
    kind = ("" if strata is None else "Stratified") + ("" if groups is None else "Group") + "KFold"
    splitter = getattr(model_selection, kind)(nfolds, shuffle=True, random_state=random_state % 2**32)
    folds = np.empty(count, np.intp)
    with warnings.catch_warnings():
        # A class with fewer members than folds is missing from some held-out parts, which does no harm.
        warnings.filterwarnings("ignore", "The least populated class")
        for number, (_, rows) in enumerate(splitter.split(folds, strata, groups)):
            folds[rows] = number
    return np.unique(folds, return_inverse=True)[1]


def cross_validate(matrix: Matrix, trial: Trial, ridges: Sequence[float]) -> Validation:
    nfolds = int(trial.folds.max()) + 1
    # A fold's own sums are formed once, and serve every ridge.
    batches = [ridges] if trial.products else [[s] for s in ridges]
    items = [(fold, batch) for fold in range(nfolds) for batch in batches]
    runs = parallel_map(_run_fold, items, matrix, trial, small_steps=matrix.n_values < _THREADED_VALUES)
    outcomes = [outcome for run in runs for outcome in run]
    scores = np.array([scores for scores, _ in outcomes]).reshape(nfolds, len(ridges), -1).T
    # A fold without a pair to compare has no AUC or C.
    scored = ~np.isnan(scores).all(axis=(0, 1))
    if scored.sum() < 2:
        raise ValueError(
            f"measure={trial.measure!r} needs pairs to compare within a fold, and fewer than two folds have any. "
            "Use fewer folds, or measure='deviance'."
        )
    scores, shares = scores[..., scored], np.bincount(trial.folds, trial.loss.weights)[scored]
    with np.errstate(invalid="ignore"):
        mean = np.average(scores, axis=-1, weights=shares)
        # An overfitted Poisson model can score beyond what can be squared.
        deviations = (scores - mean[..., None]) * np.sqrt(shares / shares.sum() / (len(shares) - 1))
        error = np.hypot.reduce(deviations, axis=-1)
    badness = np.nan_to_num(-mean if trial.measure in HIGHER_IS_BETTER else mean, nan=np.inf)
    # Of equally good models, the smallest, and then the one with the strongest ridge.
    tied = np.argwhere(badness <= badness.min() + 1e-10 * abs(badness.min()))
    best, best_ridge = max(tied.tolist(), key=lambda cell: (cell[0], ridges[cell[1]]))
    close = np.flatnonzero(badness[:, best_ridge] <= badness[best, best_ridge] + error[best, best_ridge])
    predictor = np.empty((len(trial.sizes), *trial.loss.responses, len(trial.folds)))
    for fold in range(nfolds):
        predictor[..., trial.folds == fold] = outcomes[fold * len(ridges) + best_ridge][1]
    return Validation(mean, error, best, int(close.max(initial=best)), best_ridge, predictor)


def _run_fold(
    item: tuple[int, Sequence[float]], matrix: Matrix, trial: Trial
) -> list[tuple[list[float], Array]]:
    """For each ridge, the scores and the held-out predictors."""
    fold, ridges = item
    loss, held_out = trial.loss, trial.folds == fold
    rows, training = np.flatnonzero(held_out), loss.weighted(loss.weights * ~held_out)
    part = products = None
    if trial.products:
        part = matrix.take(rows) if matrix.is_streamed else matrix.select(rows)
        products = trial.products.without(part, loss, rows)

    def outcome(s: float) -> tuple[list[float], Array]:
        settings = replace(trial.settings, s=s, keep_trace=False, announce=False)
        path = fit_path(matrix, training, trial.sizes, trial.roles, settings, products)
        if trial.family == "cox" and trial.measure == "deviance":
            predictors = path.predictor()
            return added_deviances(loss, training, rows, predictors), predictors[..., rows]
        predictors, test = path.predict(part) if part else path.predictor()[..., rows], loss.on_rows(rows)
        return [score(trial.measure, trial.family, test, eta) for eta in predictors], predictors

    with np.errstate(over="ignore", invalid="ignore"):
        return [outcome(s) for s in ridges]

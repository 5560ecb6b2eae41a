"""`cv_fsa`: the model size and the ridge penalty, chosen by cross-validation."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.fsa.crossval import Trial, cross_validate, split
from ..algorithms.fsa.families import CLASSIFIERS
from ..algorithms.fsa.measures import MEASURES
from ..arguments import check_count, check_flag, check_number, listed, shared_arguments
from ..labels import Dim, Missing, Variables, listing
from ..matrix import Array
from ..runtime import Callback, report, running
from .fsa import fsa
from .fsa_problem import FsaProblem
from .fsa_result import by_observation, path_result

_FSA_DEFAULTS = {name: parameter.default for name, parameter in inspect.signature(fsa).parameters.items()}


@shared_arguments
def cv_fsa(
    data: Any,
    y: Any,
    family: str = "gaussian",
    *,
    k: int | Sequence[int] | None = None,
    s: float | Sequence[float] = 0,
    measure: str = "default",
    nfolds: int = 10,
    foldid: Any = None,
    groups: Any = None,
    keep: bool = False,
    dim: Dim = None,
    variables: Variables = None,
    missing: Missing = "raise",
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> xr.Dataset:
    """Choose the model size of `fsa`, and its ridge penalty, by cross-validation.

    Each fold standardises, selects and fits on its own training rows. Folds run on the active dask
    scheduler, and share the data.

    Parameters
    ----------
    y, family, k
        As in `fsa`.
    s : float or sequence of float
        The ridge penalties to compare.
    measure : {"default", "deviance", "mse", "mae", "class", "auc", "C"}
        The default is the deviance, which for the Gaussian families is the mean squared error. "class" is the
        share misclassified, "auc" is for two classes, and "C" is Harrell's concordance for Cox models.
    nfolds : int
        The number of folds. They are stratified by class, or by event.
    foldid : name, labelled object or array, optional
        Each observation's fold, in place of random ones.
    groups : name, labelled object or array, optional
        Observations with the same value, such as a patient's, are held out together.
    keep : bool
        Keep each observation's held-out linear predictor, and its fold.
    **options
        Any other argument of `fsa`, such as `weights`, `event` or `loss`.

    Returns
    -------
    xarray.Dataset
        The result of `fsa` on all the data at the best penalty, `s_min`. Along k, at that penalty: `cv_mean`,
        its standard error `cv_sd`, `cv_lower` and `cv_upper`. `cv_surface` (k, s). `k_min`, the best size, and
        `k_1se`, the smallest within one standard error of it. With `keep`, `prevalidated` and `foldid`.
    """
    given = dict(locals())
    if unknown := sorted(options.keys() - _FSA_DEFAULTS.keys()):
        raise TypeError(f"cv_fsa() got an unexpected keyword argument {unknown[0]!r}.")
    ridges = list(dict.fromkeys(check_number("s", value, "[0, inf)") for value in listed("s", s)))
    nfolds, keep = check_count("nfolds", nfolds, least=2), check_flag("keep", keep)
    if foldid is not None and groups is not None:
        raise ValueError(
            "foldid and groups were both given, but foldid already fixes the folds. Pass one of them."
        )
    with running("cv_fsa", progress, callback):
        problem = FsaProblem({**_FSA_DEFAULTS, **given, **options, "s": min(ridges)})
        measure = _measure(measure, problem.family)
        folds, fold_labels = _folds(problem, nfolds)
        report("folds", 0, len(fold_labels))
        products = problem.products(len(ridges) * len(fold_labels) + 1)
        trial = Trial(
            problem.family,
            measure,
            problem.loss,
            problem.sizes,
            problem.roles,
            problem.settings,
            products,
            folds,
        )
        validation = cross_validate(problem.matrix, trial, ridges)
        report("folds", len(fold_labels), len(fold_labels))
        mean, error = validation.mean[:, validation.best_ridge], validation.error[:, validation.best_ridge]
        outcome = {
            "cv_mean": ("k", mean),
            "cv_sd": ("k", error),
            "cv_lower": ("k", mean - error),
            "cv_upper": ("k", mean + error),
            "cv_surface": (("k", "s"), validation.mean),
            "k_min": problem.sizes[validation.best],
            "k_1se": problem.sizes[validation.within_one_error],
            "s_min": ridges[validation.best_ridge],
        }
        if keep:
            outcome["prevalidated"] = by_observation(problem, problem.loss.shifted(validation.predictor))
            idle = {"O": "", "f": np.nan, "i": -1}.get(fold_labels.dtype.kind, 0)
            outcome["foldid"] = problem.observations.wrap(fold_labels[folds], idle=idle)
        coords = {"s": np.array(ridges), "measure": measure, "nfolds": len(fold_labels)}
        path = problem.fit(ridges[validation.best_ridge], products)
        return path_result(problem, "cv_fsa", path, outcome, coords)


def _measure(measure: Any, family: str) -> str:
    choices = MEASURES[family]
    if not isinstance(measure, str) or measure not in ("default", *choices):
        raise ValueError(f"measure must be one of {listing(choices)} for family={family!r}, not {measure!r}.")
    return choices[0] if measure == "default" else measure


def _folds(problem: FsaProblem, nfolds: int) -> tuple[Array, Array]:
    """Each row's fold, numbered from 0, and the folds' labels."""
    given, rows, y = problem.given, problem.observations.positions, problem.targets.y
    strata = y if problem.family in CLASSIFIERS else y[1].astype(np.intp) if problem.family == "cox" else None
    if "foldid" in given.values:
        folds, labels = given.codes("foldid", rows)
        if len(labels) < 2:
            raise ValueError(
                f"foldid must name at least two folds, but it is {listing(labels.tolist())} throughout."
            )
    else:
        groups = given.codes("groups", rows)[0] if "groups" in given.values else None
        units, unit = (len(rows), "observations") if groups is None else (groups.max() + 1, "groups")
        if nfolds > units:
            raise ValueError(
                f"nfolds={nfolds} is above the {units:,} {unit}. Pass an nfolds of at most {units:,}."
            )
        folds = split(len(rows), nfolds, strata, groups, problem.settings.random_state)
        labels = np.arange(1, folds.max() + 2)
    _check_training_sets(problem, folds)
    return folds, labels


def _check_training_sets(problem: FsaProblem, folds: Array) -> None:
    """What a fit cannot do without must lie in at least two folds."""
    y, labels = problem.targets.y, problem.targets.labels
    needed = {}
    if problem.family == "cox":
        needed["every event"] = y[1] > 0
    elif problem.family == "poisson":
        needed["every count above 0"] = y > 0
    elif problem.family in CLASSIFIERS and labels is not None:
        needed = {
            f"every member of the class {label!r}": y == code for code, label in enumerate(labels.tolist())
        }
    for what, rows in needed.items():
        if np.ptp(folds[rows]) == 0:
            raise ValueError(
                f"One fold holds {what} ({rows.sum():,} in all), so its training rows have none. Cross-validation "
                "needs them in at least two folds: change the folds, or merge or drop a rare class."
            )

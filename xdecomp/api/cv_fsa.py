"""`cv_fsa`: the model size and the ridge penalty, chosen by cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.additive.path import AdditiveRun
from ..algorithms.fsa.crossval import CrossValidation, Validation
from ..algorithms.fsa.path import Run
from ..arguments import check_count, check_flag, check_number, listed, shared_arguments
from ..labels import Dim, Variables, listing
from ..labels.fitting.indicators import MissingOrIndicator
from ..matrix import Array
from ..runtime import Callback, running
from ..validation import Split, Splits
from .fsa.arguments import FsaArguments
from .fsa.problem import LARGEST_GROWN_K, FsaProblem
from .fsa.result import by_feature, by_observation, path_result

_FOLDS = 10


@shared_arguments
def cv_fsa(
    data: Any,
    y: Any,
    family: str = "gaussian",
    *,
    k: int | Sequence[int] | None = None,
    s: float | Sequence[float] | None = None,
    measure: str = "default",
    nfolds: int | None = None,
    cv: Any = None,
    foldid: Any = None,
    groups: Any = None,
    time: Any = None,
    keep: bool = False,
    dim: Dim = None,
    variables: Variables = None,
    missing: MissingOrIndicator = "raise",
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> xr.Dataset:
    """Choose the model size of `fsa`, and its ridge penalty, by cross-validation.

    Each fold fills gaps, standardises, selects and fits on its own training rows. The folds share their reads.

    Parameters
    ----------
    y, family
        As in `fsa`.
    k : int or sequence of int, optional
        The sizes to compare. The default is 0 to 100, with more while the largest is the best, and next to the best.
    s : float or sequence of float, optional
        The ridge penalties to compare. By default each size gets its own, from the same folds.
    measure : {"default", "deviance", "mse", "mae", "class", "auc", "C"}
        The default is the deviance, which for the Gaussian families is the mean squared error. "class" is the
        share misclassified, "auc" is for two classes, and "C" is Harrell's concordance for Cox models.
    nfolds : int, optional
        10 by default: contiguous blocks along time, and otherwise random ones, stratified by class or event.
    cv : int, scikit-learn splitter or (train, test) pairs, optional
        In place of `nfolds`, such as ``TimeSeriesSplit(5)`` or ``RepeatedKFold()``.
    foldid : name, labelled object or array, optional
        Each observation's fold, in place of both.
    keep : bool
        Keep each observation's held-out linear predictor, and its fold.
    **options
        Any other argument of `fsa`, such as `weights`, `event` or `loss`.

    Returns
    -------
    xarray.Dataset
        The path on all the data. Along k: `cv_mean`, its standard error `cv_sd`, `cv_lower` and `cv_upper`, and
        `frequency`, the share of the folds that selected each feature. `cv_null` scores the model with no feature.
        `k_min` is the best size, `s_min` its ridge, and `k_1se` the smallest size within one standard error of
        it. They fall to 0, if that is on the path, where chance could explain the gain over it. `beats_null` says
        whether any size clearly does better, by the t statistic `cv_evidence`. `cv_surface` has every size and ridge.
        With `keep`, also `prevalidated` and `foldid`.
    """
    ridges = (
        None if s is None else list(dict.fromkeys(check_number("s", v, "[0, inf)") for v in listed("s", s)))
    )
    own = {"data": data, "y": y, "family": family, "k": k, "s": ridges and min(ridges)}
    folds = {"cv": cv, "foldid": foldid, "groups": groups, "time": time, "random_state": random_state}
    study = FsaArguments.of(
        "cv_fsa", options | own | folds | {"dim": dim, "variables": variables, "missing": missing}
    )
    nfolds, keep = (
        None if nfolds is None else check_count("nfolds", nfolds, least=2),
        check_flag("keep", keep),
    )
    if foldid is not None and (other := "groups" if groups is not None else "cv" if cv is not None else None):
        raise ValueError(
            f"foldid and {other} were both given, but foldid already fixes the folds. Pass one of them."
        )
    with running("cv_fsa", progress, callback):
        problem = FsaProblem(study, nfolds or _FOLDS, is_validated=True)
        measure, (splits, fold_labels) = _measure(measure, problem), _splits(problem, nfolds)
        sizes = problem.sizes + [0] * (k is None and not problem.n_kept)
        most = None if k is not None else min(problem.n_usable, LARGEST_GROWN_K) if s is None else sizes[0]
        run_of = Run if problem.roles is None else partial(AdditiveRun, problem.roles)
        validation = CrossValidation(
            problem.task, measure, splits, ridges or [0], problem.positions, keep, problem.time, run_of
        ).run(sizes, most)
        ridge_dim = "candidate_s" if ridges is None else "s"
        outcome = _scores(problem, validation, ridge_dim)
        if keep:
            outcome |= _held_out(problem, validation, splits, fold_labels)
        coords = {ridge_dim: validation.ridges, "measure": measure, "nfolds": len(splits)}
        return path_result(problem, "cv_fsa", validation.path, outcome, coords)


def _measure(measure: Any, problem: FsaProblem) -> str:
    choices = problem.targets.family.measures
    if not isinstance(measure, str) or measure not in ("default", *choices):
        loss = f" with this y and loss={problem.loss_name!r}" * bool(
            problem.loss_name != problem.study.family
        )
        raise ValueError(
            f"measure must be one of {listing(choices)} for family={problem.study.family!r}{loss}, not {measure!r}."
        )
    return choices[0] if measure == "default" else measure


def _splits(problem: FsaProblem, nfolds: int | None) -> tuple[Splits, Array]:
    """The folds, and their labels."""
    if "foldid" in problem.given.values:
        folds, labels = problem.given.codes("foldid", problem.observations.positions)
        if len(labels) < 2:
            raise ValueError(
                f"foldid must name at least two folds, but it is {listing(labels.tolist())} throughout."
            )
        splits = Splits.of_folds(folds)
    else:
        argument, count = ("nfolds", nfolds) if problem.study.cv is None else ("cv", problem.study.cv)
        splits = problem.sampling.splits(count, problem.settings.random_state, argument, _FOLDS)
        if not splits:
            raise ValueError("Cross-validation needs at least two groups, or two times, but there is one.")
        labels = np.arange(1, len(splits) + 1)
    for split in splits:
        if lacking := problem.lacking(split.train):
            raise ValueError(
                f"One fold holds {lacking}, so its training rows have none. Cross-validation needs them in at "
                "least two folds: change the folds, or merge or drop a rare class."
            )
    return splits, labels


def _scores(problem: FsaProblem, validation: Validation, ridge_dim: str) -> dict[str, Any]:
    mean, error, sizes, folds = validation.mean, validation.error, validation.sizes, validation.folds
    count = validation.path.problem.whole.columns.n_fixed
    chosen = [
        np.concatenate([fold.sizes[size].positions[count:] for fold in folds]) - count for size in sizes
    ]
    columns = np.unique(np.concatenate(chosen))
    counts = np.array([np.bincount(columns.searchsorted(own), minlength=len(columns)) for own in chosen])
    return {
        "cv_mean": ("k", mean),
        "cv_sd": ("k", error),
        "cv_lower": ("k", mean - error),
        "cv_upper": ("k", mean + error),
        "cv_null": validation.null,
        "cv_evidence": validation.evidence,
        "beats_null": validation.beats_null,
        "cv_surface": (("k", ridge_dim), validation.surface),
        "frequency": by_feature(problem, counts / len(folds), columns),
        "k_min": validation.best,
        "k_1se": validation.within_one_error,
        "s_min": float(validation.path.ridges[validation.best]),
    }


def _held_out(
    problem: FsaProblem, validation: Validation, splits: Sequence[Split], labels: Array
) -> dict[str, Any]:
    """A row that several splits hold out has the last one's values."""
    family, idle = problem.targets.family, {"O": "", "f": np.nan, "i": -1}.get(labels.dtype.kind, 0)
    predictor = np.full((len(validation.sizes), *family.responses, len(family.weights)), np.nan)
    foldid = np.full(len(family.weights), idle, labels.dtype)
    for (_, test), fold, label in zip(splits, validation.folds, labels, strict=True):
        chosen = ((fold.sizes[size], np.array(validation.path.ridges[size])) for size in validation.sizes)
        predictor[..., test] = [own.predictors[own.at(ridge)] for own, ridge in chosen]
        foldid[test] = label
    return {
        "prevalidated": by_observation(problem, family.link(predictor)),
        "foldid": problem.observations.wrap(foldid, idle=idle),
    }

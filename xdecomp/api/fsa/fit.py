"""`fsa`: a generalised linear model with exactly k features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import xarray as xr

from ...algorithms.additive.path import fit_additive_path
from ...algorithms.fsa.path import fit_path
from ...arguments import gives_splits, shared_arguments
from ...labels import Dim, Variables
from ...labels.fitting.indicators import MissingOrIndicator
from ...runtime import Callback, running
from .arguments import FsaArguments
from .problem import FsaProblem
from .result import path_result


@shared_arguments
def fsa(
    data: Any,
    y: Any,
    family: str = "gaussian",
    *,
    k: int | Sequence[int] | None = None,
    nk: int = 10,
    loss: str | None = None,
    s: float | None = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    holdout: float | None = None,
    niter: int = 500,
    mu: float = 300,
    eta: float | None = None,
    mom: float = 0.9,
    nesterov: bool = False,
    minibatch: int = 0,
    schedule: str = "inverse",
    perc_exp: float = 0.8,
    standardize: bool = True,
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    adjust: Any = None,
    include: Any = None,
    exclude: Any = None,
    feature_groups: Any = None,
    sign: Any = None,
    additive: Any = False,
    interactions: int = 0,
    nwarm: int = 10,
    adapt: bool = True,
    cap: bool = True,
    balance: bool = True,
    exchange: bool = True,
    keep_trace: bool = False,
    event: Any = None,
    strata: Any = None,
    start: Any = None,
    dim: Dim = None,
    variables: Variables = None,
    missing: MissingOrIndicator = "raise",
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """Fit a generalised linear model with exactly k features, by Feature Selection with Annealing.

    It minimises the weighted mean loss plus ``s * ‖β‖²``. Gradient steps alternate with the removal of the
    smallest coefficients, and the features that are left get an exact fit.

    Parameters
    ----------
    y : name, list of names, labelled object or array
        The target: numbers, counts, class labels of any kind, proportions, several responses, or survival times.
    family : {"gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox", "negbin", "ordinal"}
        The model. Of two classes, the later in sorted or categorical order is the positive one.
        A binomial `y` may also hold proportions, with the trials as `weights`.
    k : int or sequence of int, optional
        The model size, or several, which share their passes over the data. The default is
        `nk` sizes, evenly spaced in the logarithm, from min(features, observations / 2, 100) down to 1. In a
        Cox model the events take the place of the observations. 0 is the model with no feature.
    nk : int
        How many sizes the default path has, at most.
    loss : {"logistic", "lorenz", "svm", "hinge"}, optional
        For the binomial family. Logistic, the default, gives probabilities; Lorenz resists wrong labels.
    s : float, optional
        The ridge penalty, on the standardised coefficients. By default the features are selected without one,
        and each size's final fit gets the ridge that predicts held-out rows best, or 0 if it needs none.
    cv : int or scikit-learn splitter, optional
        The folds that choose the ridge. The default is 5: blocks along time, and otherwise random ones.
    holdout : float, optional
        The share of the rows to keep from the fit, for `estimates`, `score` and `calibration`: some of each class,
        whole `groups`, or the latest times. The result then holds their targets and selected features.
    niter : int
        The length of the schedule. The size reaches k about halfway, where the exact solve takes over.
    mu : float
        How fast the inverse schedule falls. 0 is linear, which is slower and gentler.
    eta : float, optional
        The length of the gradient step. The default is 1/L, with L the loss's curvature times the design's
        squared norm.
    mom : float
        The momentum, in [0, 1).
    nesterov : bool
        Take the gradient at the point that momentum leads to.
    minibatch : int
        The rows drawn for each step over all the features; 0 is all of them. The later steps use every row.
    schedule : {"inverse", "exponential", "linear"}
        How the size falls; see `fsa_schedule`.
    perc_exp : float
        The share of the surplus features that each iteration of the exponential schedule keeps.
    standardize : bool
        Step, rank and penalise the coefficients per weighted standard deviation of their features, so that
        units do not matter. Sparse data stays sparse, and `coef` is in the data's units either way.
    intercept : bool
        Fit an intercept. Without one, the features are not centred. Cox models have none.
    weights : name, labelled object or array, optional
        Each observation's weight. Only their proportions matter, and one of 0 leaves the observation out.
    offset : name, list of names, labelled object or array, optional
        A known term of the linear predictor, such as the log of an exposure.
    adjust : name, list of names, labelled object or array, optional
        Covariates, such as age or batch: always in the model, never penalised, and not counted in k. Text and
        categorical ones are dummy-coded against their first level.
    include, exclude : label, list of labels or boolean mask, optional
        Features that are always kept, are never penalised, and count toward k; and ones that are never considered.
    feature_groups : name of a feature coordinate, or labelled array, optional
        Features with the same value enter together, and count once toward k.
    sign : {1, -1}, labelled array or dict, optional
        Keep the coefficients non-negative or non-positive. With one value for each feature, 0 leaves it free.
    additive : bool, list of labels or boolean mask
        Give every feature, or these, a curve in place of a slope. k still counts features. Held-out rows choose how
        rough the curves may be, down to straight. A curve is flat beyond the fitted range. See `effects()`.
    interactions : int
        The most pairs, among the selected features, that get a joint response. Each must earn its place.
    nwarm : int
        The steps before the first removal.
    adapt : bool
        Estimate L again as the design shrinks.
    cap : bool
        Hold `eta` under the stable limit. Steps that diverge are taken back and shortened in any case.
    balance : bool
        Give the classes equal total weight while selecting. The final coefficients use `weights` alone.
    exchange : bool
        After annealing, swap features for dropped ones where that lowers the loss by more than chance would.
        False is the paper's algorithm, whose paths are nested.
    keep_trace : bool
        Keep the coefficients, the size and the step length after every iteration.
    event : name, labelled object or array, optional
        For Cox models, the status: 1 or True for an event, 0 or False for censoring.
    strata : name, list of names, labelled object or array, optional
        For Cox models: observations with the same values share a baseline hazard.
    start : name, labelled object or array, optional
        For Cox models, the time of entry: a row is at risk in (start, y].
    variables : list, slice or boolean mask, optional
        The features. The default is every column that the call does not name, less dates and identifiers. A text or
        categorical column is dummy-coded, and counts once toward k.
    missing : {"raise", "drop", "drop_features", "mean", "indicator"}
        What to do about gaps in the features and in `adjust`: raise, drop those observations, drop those features,
        or fill in the mean. "indicator" also gives a gap an effect of its own, `gap_coef`, in its feature's group.

    Returns
    -------
    xarray.Dataset
        `coef` (k, features[, response]) in the data's units, `support`, `intercept`, `deviance`,
        `null_deviance`, `fitted` on the scale of the response, `separated`, `converged`, `n_swaps`,
        `n_iter`, the ridge `s`, and any `adjust_coef`. With `keep_trace`, also
        `coef_trace`, `size_trace` and `eta_trace` along `iteration`.
    """
    study = FsaArguments.of("fsa", locals())
    with running("fsa", progress, callback):
        problem, s = FsaProblem(study), study.settings.s
        parts = problem.task, problem.sizes, problem.positions, problem.ridge_splits
        if problem.roles is None:
            path = fit_path(*parts, gives_splits(study.cv))
        else:
            path = fit_additive_path(*parts, problem.roles)
        return path_result(problem, "fsa", path, {}, {} if s is None else {"s": s})

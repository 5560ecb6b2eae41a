"""`fsa`: a generalised linear model with exactly k features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import xarray as xr

from ..arguments import shared_arguments
from ..labels import Dim, Missing, Variables
from ..runtime import Callback, running
from .fsa_problem import FsaProblem
from .fsa_result import path_result


@shared_arguments
def fsa(
    data: Any,
    y: Any,
    family: str = "gaussian",
    *,
    k: int | Sequence[int] | None = None,
    nk: int = 10,
    loss: str | None = None,
    s: float = 0,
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
    include: Any = None,
    exclude: Any = None,
    nwarm: int = 10,
    adapt: bool = True,
    cap: bool = True,
    balance: bool = True,
    exchange: bool = True,
    keep_trace: bool = False,
    event: Any = None,
    dim: Dim = None,
    variables: Variables = None,
    missing: Missing = "raise",
    random_state: int = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> xr.Dataset:
    """Fit a generalised linear model with exactly k features, by Feature Selection with Annealing.

    It minimises the weighted mean loss plus ``s * ‖β‖²``. Gradient steps alternate with the removal of the
    smallest coefficients, and the features that are left get an exact, unshrunk fit.

    Parameters
    ----------
    y : name, list of names, labelled object or array
        The target: numbers, counts, class labels of any kind, several responses, or survival times.
    family : {"gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox"}
        The model. Of two classes, the later in sorted or categorical order is the positive one.
    k : int or sequence of int, optional
        The model size, or several, which are fitted in one pass and have nested supports. The default is
        `nk` sizes, evenly spaced in the logarithm, from min(features, observations / 2, 100) down to 1.
    nk : int
        How many sizes the default path has, at most.
    loss : {"logistic", "lorenz", "svm", "hinge"}, optional
        For the binomial family. Logistic, the default, gives probabilities; Lorenz resists wrong labels.
    s : float
        The ridge penalty, on the standardised coefficients. The intercept is free.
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
        The rows drawn for each step; 0 is all of them. Exchanges and the exact solve use every row.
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
        Each observation's weight. One of 0 leaves the observation out.
    offset : name, list of names, labelled object or array, optional
        A known term of the linear predictor, such as the log of an exposure.
    include, exclude : label, list of labels or boolean mask, optional
        Features that are always kept, and count toward k; and features that are never considered.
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
    keep_trace : bool
        Keep the coefficients, the size and the step length after every iteration.
    event : name, labelled object or array, optional
        For Cox models, the status: 1 or True for an event, 0 or False for censoring.

    Returns
    -------
    xarray.Dataset
        `coef` (k, features[, response]) in the data's units, `support`, `intercept`, `deviance`,
        `null_deviance`, `fitted` on the scale of the response, `separated`, `converged`, `n_swaps` and
        `n_iter`. With `keep_trace`, also `coef_trace`, `size_trace` and `eta_trace` along `iteration`.
    """
    arguments = dict(locals())
    with running("fsa", progress, callback):
        problem = FsaProblem(arguments)
        path = problem.fit(problem.settings.s, problem.products(1))
        return path_result(problem, "fsa", path, {}, {"s": problem.settings.s})

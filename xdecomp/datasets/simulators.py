"""Matrices with planted structure: ``X`` is the data, and the ``true_*`` coordinates are the answer."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from xdecomp.arguments import check_choice, check_number

_SUPPORT_SPACING = 10
_NOISY_LABEL_SHARE = 0.1
_SLAB_VALUES = 1 << 20


def make_spectral(
    n_observations: int = 1000,
    n_features: int = 200,
    *,
    rank: int = 60,
    noise: float = 1.0,
    dtype: DTypeLike = "float64",
    random_state: int | None = 0,
) -> xr.Dataset:
    """Simulate a low-rank matrix whose singular values fall as 1/i, plus normal noise.

    The i-th singular value of the signal is ``sqrt(n_observations * n_features) / i``, so the first
    component has unit variance per entry at every size.

    Parameters
    ----------
    n_observations, n_features : int
        The shape.
    rank : int
        The signal's rank, lowered to the shorter side where that is smaller.
    noise : float
        The noise's standard deviation.
    dtype : {"float64", "float32"}
        The type of ``X``.
    random_state : int or None
        The seed.

    Returns
    -------
    xarray.Dataset
        ``X`` (observation, variable), with the coordinates ``true_singular_values`` (component) and
        ``true_loadings`` (component, variable).
    """
    check_sizes(n_observations=n_observations, n_features=n_features, rank=rank)
    check_choice("dtype", np.dtype(dtype).name, ("float64", "float32"))
    rng = np.random.default_rng(random_state)
    rank = min(rank, n_observations, n_features)
    singular_values = np.sqrt(n_observations * n_features) / np.arange(1, rank + 1)
    scores = _orthonormal_rows(rng, rank, n_observations).T * singular_values
    loadings = _orthonormal_rows(rng, rank, n_features)
    return _labelled(
        noisy_product(rng, scores, loadings, noise, dtype),
        component=np.arange(1, rank + 1),
        true_singular_values=("component", singular_values),
        true_loadings=(("component", "variable"), loadings),
    )


def make_correlated(
    n_observations: int = 1000,
    n_features: int = 1000,
    *,
    k: int = 10,
    task: Literal["regression", "classification", "noisy"] = "regression",
    correlation: float = 0.9,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Simulate the feature-selection problem of Barbu, She, Ding and Gramajo (2017).

    Rows are standard normal, and features i and j have correlation ``correlation ** abs(i - j)``. The 10th,
    20th, ... features (labels 9, 19, ...) have coefficient 1, and the rest have 0.

    Parameters
    ----------
    n_observations, n_features : int
        The shape. ``n_features`` is at least ``10 * k``.
    k : int
        How many features matter.
    task : {"regression", "classification", "noisy"}
        ``y`` is the linear predictor plus unit noise; 1 where the predictor is positive and 0 elsewhere;
        or the same classes with a coin toss in place of the label on 10% of the rows.
    correlation : float
        The correlation of neighbouring features, between -1 and 1.
    random_state : int or None
        The seed. It gives the same ``X`` for every task.

    Returns
    -------
    xarray.Dataset
        ``X`` (observation, variable), with the coordinates ``y`` (observation) and ``true_coef`` (variable).
    """
    check_sizes(n_observations=n_observations, n_features=n_features, k=k)
    check_choice("task", task, ("regression", "classification", "noisy"))
    if n_features < _SUPPORT_SPACING * k:
        raise ValueError(f"k={k} needs n_features of at least {_SUPPORT_SPACING * k}, got {n_features}.")
    correlation = check_number("correlation", correlation, "(-1, 1)")
    rng = np.random.default_rng(random_state)
    values = autoregressive_rows(rng, n_observations, n_features, correlation)
    coef = np.zeros(n_features)
    coef[_SUPPORT_SPACING - 1 : _SUPPORT_SPACING * k : _SUPPORT_SPACING] = 1
    predictor = values @ coef
    y = (
        predictor + rng.standard_normal(n_observations)
        if task == "regression"
        else (predictor > 0).astype(np.int64)
    )
    if task == "noisy":
        tossed = rng.choice(n_observations, round(_NOISY_LABEL_SHARE * n_observations), replace=False)
        y[tossed] = rng.integers(2, size=tossed.size)
    return _labelled(values, y=("observation", y), true_coef=("variable", coef))


def make_sparse_components(
    n_observations: int = 200,
    n_features: int = 500,
    *,
    k: int = 3,
    n_nonzero: int = 10,
    noise: float = 1.0,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Simulate principal components that each involve a few features, plus normal noise.

    The components have disjoint random supports and weights of equal size with random signs. Their scores
    are uncorrelated, and give each of their features a signal variance that falls evenly from 9 (the first
    component) to 3 (the last).

    Parameters
    ----------
    n_observations, n_features : int
        The shape. ``n_features`` is at least ``k * n_nonzero``, and ``n_observations`` at least ``k``.
    k : int
        The number of components.
    n_nonzero : int
        The number of features in each.
    noise : float
        The noise's standard deviation.
    random_state : int or None
        The seed.

    Returns
    -------
    xarray.Dataset
        ``X`` (observation, variable), with the coordinates ``true_weights`` (component, variable; unit
        length) and ``true_scores`` (observation, component).
    """
    check_sizes(n_observations=n_observations, n_features=n_features, k=k, n_nonzero=n_nonzero)
    if k * n_nonzero > n_features or k > n_observations:
        raise ValueError(
            f"k={k} components of n_nonzero={n_nonzero} need a shape of at least {k} by {k * n_nonzero}, "
            f"got n_observations={n_observations} and n_features={n_features}."
        )
    rng = np.random.default_rng(random_state)
    supports = rng.choice(n_features, (k, n_nonzero), replace=False)
    weights = np.zeros((k, n_features))
    np.put_along_axis(weights, supports, rng.choice([-1, 1], supports.shape) / np.sqrt(n_nonzero), axis=1)
    variances = n_nonzero * np.linspace(9, 3, k)
    scores = _orthonormal_rows(rng, k, n_observations).T * np.sqrt(n_observations * variances)
    return _labelled(
        noisy_product(rng, scores, weights, noise),
        component=np.arange(1, k + 1),
        true_weights=(("component", "variable"), weights),
        true_scores=(("observation", "component"), scores),
    )


def make_supervised(
    n_observations: int = 100,
    n_features: int = 68,
    *,
    n_covariates: int = 4,
    k: int = 2,
    case: Literal["supervised", "pca", "reduced_rank"] = "supervised",
    noise: float = 3.0**0.5,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Simulate the supervised SVD model of Li, Yang, Nobel and Shen (2016): X = (Y·B + F)·Vᵀ + E.

    Y is standard normal and V is orthonormal. The standard deviations of the columns of F fall evenly from
    3 to 2, and so do those of Y·B.

    Parameters
    ----------
    n_observations, n_features : int
        The shape of X.
    n_covariates : int
        The number of columns of Y.
    k : int
        The rank, at most ``n_covariates`` and ``n_features``.
    case : {"supervised", "pca", "reduced_rank"}
        The full model; B = 0, so that the covariates say nothing; or F = 0, so that they fix the scores.
    noise : float
        The standard deviation of E.
    random_state : int or None
        The seed. It gives the same Y, V and E for every case.

    Returns
    -------
    xarray.Dataset
        ``X`` (observation, variable), with the coordinates ``covariates`` (Y: observation, covariate),
        ``true_loadings`` (V), ``true_scores`` (Y·B + F), ``true_coef`` (B) and ``true_score_variance``
        (the variances of F).
    """
    check_sizes(n_observations=n_observations, n_features=n_features, n_covariates=n_covariates, k=k)
    check_choice("case", case, ("supervised", "pca", "reduced_rank"))
    if k > min(n_covariates, n_features):
        raise ValueError(
            f"k must be at most n_covariates={n_covariates} and n_features={n_features}, got {k}."
        )
    rng = np.random.default_rng(random_state)
    sizes = np.linspace(3, 2, k)
    covariates = rng.standard_normal((n_observations, n_covariates))
    loadings = _orthonormal_rows(rng, k, n_features)
    coef = _orthonormal_rows(rng, k, n_covariates).T * sizes * (case != "pca")
    score_sd = sizes * (case != "reduced_rank")
    scores = covariates @ coef + rng.standard_normal((n_observations, k)) * score_sd
    return _labelled(
        noisy_product(rng, scores, loadings, noise),
        component=np.arange(1, k + 1),
        covariate=[f"y{number}" for number in range(1, n_covariates + 1)],
        covariates=(("observation", "covariate"), covariates),
        true_loadings=(("component", "variable"), loadings),
        true_scores=(("observation", "component"), scores),
        true_coef=(("covariate", "component"), coef),
        true_score_variance=("component", score_sd**2),
    )


def check_sizes(**sizes: int) -> None:
    """As in a NumPy shape, a size is an integer and never a float."""
    for name, size in sizes.items():
        if isinstance(size, bool) or not isinstance(size, Integral) or size < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {size!r}.")


def autoregressive_rows(rng: np.random.Generator, n_rows: int, length: int, correlation: float) -> np.ndarray:
    """Draw standard normal rows whose entries i and j have correlation ``correlation ** abs(i - j)``."""
    values = rng.standard_normal((n_rows, length))
    values[:, 1:] *= np.sqrt(1 - correlation**2)
    # Doubling the lag sums the recursion in a few whole-slab steps; later terms are below rounding error.
    for slab in _slabs(values):
        lag = 1
        while lag < length and abs(correlation) ** lag > np.finfo(float).eps:
            values[slab, lag:] += correlation**lag * values[slab, :-lag]
            lag *= 2
    return values


def noisy_product(
    rng: np.random.Generator,
    scores: np.ndarray,
    loadings: np.ndarray,
    noise: float,
    dtype: DTypeLike = "float64",
) -> np.ndarray:
    """Return ``scores @ loadings`` plus normal noise, without a second array of that size."""
    noise = check_number("noise", noise, "[0, inf)", "It is a standard deviation.")
    values = np.empty((len(scores), loadings.shape[1]), dtype)
    for slab in _slabs(values):
        values[slab] = scores[slab] @ loadings + rng.normal(0, noise, values[slab].shape)
    return values


def _slabs(values: np.ndarray) -> list[slice]:
    step = max(1, _SLAB_VALUES // values.shape[1])
    return [slice(start, start + step) for start in range(0, len(values), step)]


def _orthonormal_rows(rng: np.random.Generator, n_rows: int, length: int) -> np.ndarray:
    basis, triangle = np.linalg.qr(rng.standard_normal((length, n_rows)))
    # QR's signs are LAPACK's choice; fixing them makes a seed mean the same data everywhere.
    return np.ascontiguousarray((basis * np.sign(np.diag(triangle))).T)


def _labelled(values: np.ndarray, **coords: Any) -> xr.Dataset:
    positions = {"observation": np.arange(values.shape[0]), "variable": np.arange(values.shape[1])}
    return xr.Dataset({"X": (("observation", "variable"), values)}, coords=positions | coords)

"""What a gain in fit is worth where the noise is not normal.

A feature's one large value meets the target's by chance in 1 case of n, and the χ² of that is huge. So the score
Σ d·r, for a change d in the predictor, is judged against residuals r that are dealt to the rows at random. Its
tail comes from the saddlepoint approximation.
"""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from ...matrix import Array
from .families import Family

# From each end of the sorted values. The most extreme stay single, and the others are pooled ever more widely.
_BINS = 48
# Counts that vary this many times more than Poisson's law says do not follow it.
_OVERDISPERSED = 1.5


def calibrated_ratio(
    family: Family, before: Array, after: Array, n_coef: int, inflation: float = 1.0
) -> float:
    """`Family.likelihood_ratio` between two predictors, for as much of the gain as the residuals' tails allow.

    It is for the losses whose dispersion is estimated. Labels, and the order of events, have no tails to allow for.
    """
    start, end = family.value(before), family.value(after)
    plain = family.likelihood_ratio(start, end, n_coef)
    if plain > 1 and not _follows_poisson(family, after):
        nominal, allowed = _score_tests(family, before, after)
        if allowed < (claimed := min(nominal, plain)):
            end = start - (start - end) * allowed / claimed
    return family.likelihood_ratio(start, end, n_coef, inflation)


def _pearson_dispersion(family: Family, eta: Array) -> float:
    """The mean squared Pearson residual. The likelihood gives all the responses this one dispersion."""
    return float(np.mean(family.slope(eta) ** 2 @ (1 / (family.curvature(eta) + 1e-300))))


def _follows_poisson(family: Family, eta: Array) -> bool:
    return bool(family.least_dispersion) and _pearson_dispersion(family, eta) < _OVERDISPERSED


def _score_tests(family: Family, before: Array, after: Array) -> tuple[float, float]:
    """The χ² of the score: for normal noise, and for noise like the residuals."""
    rows, dispersion = family.weights > 0, _pearson_dispersion(family, before)
    weights, curvature = family.weights[rows], family.curvature(before)[rows] + 1e-300
    change, residuals = np.atleast_2d((after - before)[..., rows], family.residuals(before)[..., rows])
    # One feature moves several responses in one direction.
    direction = np.linalg.eigh(change @ change.T)[1][:, -1]
    change, residuals = direction @ change, direction @ residuals
    score, variance = weights @ (change * residuals), family.noise_variance(before, dispersion)[rows]
    nominal = family.count * (score / (curvature @ change**2)) * (score / dispersion)
    deviation = np.sqrt(variance + 1e-300)
    return nominal, tail_chi_square(weights * change * deviation, residuals / deviation, score)


def tail_chi_square(factors: Array, residuals: Array, score: float) -> float:
    """2·maxₜ (t·score − K(t)), where K is the cumulant function of Σ factors·r, with each r drawn from `residuals`.

    For normal residuals it is the squared score over its variance.
    """
    from scipy.optimize import minimize_scalar

    residuals = residuals - residuals.mean()
    deviation = np.linalg.norm(factors) * residuals.std()
    if not (score > 0 and 0 < deviation < np.inf):
        return 0.0
    (factors, counts), (residuals, draws) = _binned(factors), _binned(residuals)
    terms, standard = np.outer(factors, residuals) / np.sqrt(counts.sum()), score / deviation

    def objective(t: float) -> float:
        return float(counts @ logsumexp(t * terms, axis=1, b=draws / draws.sum()) - t * standard)

    # Normal residuals have their optimum at the standardised score, and heavier tails have it nearer.
    return -2 * float(minimize_scalar(objective, bounds=(0, 3 * standard), options={"xatol": 1e-3}).fun)


def _binned(values: Array) -> tuple[Array, Array]:
    """The bins' means, scaled to a mean square of 1, and their counts."""
    ranks = np.geomspace(1, len(values) / 2, _BINS).astype(int)
    edges = np.unique(np.concatenate([[0, len(values)], ranks, len(values) - ranks]))
    counts = np.diff(edges)
    means = np.add.reduceat(np.sort(values), edges[:-1]) / counts
    return means / np.sqrt(counts @ means**2 / len(values)), counts

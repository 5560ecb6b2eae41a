"""One-dimensional Gaussian mixtures for leverage scores, all candidates fitted at once by EM."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ...matrix import Array

MAX_COMPONENTS = 9
MODELS = ("E", "V")

# EM stops when the log-likelihood per score gains less than this.
_TOLERANCE = 1e-5
_MAX_ITERATIONS = 2000
# A component that collapses onto equal scores has an unbounded likelihood, and rules its model out.
_COLLAPSED_VARIANCE = 1e-12
_BINS = 1024


@dataclass(frozen=True)
class Mixture:
    """The mixture with the best BIC. `bic` is (components, models), and NaN where a fit degenerates."""

    bic: Array
    model: str
    weights: Array
    means: Array
    deviations: Array

    def cutoffs(self, proportions: Array) -> Array:
        """The scores above which these proportions of the mixture lie."""
        reach = 10 * self.deviations
        low = np.full(len(proportions), (self.means - reach).min())
        high = np.full(len(proportions), (self.means + reach).max())
        # Bisection, to the last digit.
        for _ in range(52 * bool(reach.any())):
            middle = (low + high) / 2
            is_low = ndtr((self.means - middle[:, None]) / self.deviations) @ self.weights >= proportions
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        return low


def fit_mixture(scores: Array) -> Mixture:
    """Try 1 to 9 components, with equal (E) and free (V) variances, from quantile groups."""
    n, centre, spread = len(scores), scores.mean(), scores.std()
    bic = np.full((MAX_COMPONENTS, len(MODELS)), np.nan)
    if spread <= 1e-9 * centre:
        return Mixture(bic, "E", np.ones(1), np.array([scores.min()]), np.zeros(1))
    sums = _binned_sums(np.sort((scores - centre) / spread))
    sizes = np.repeat(np.arange(1, min(MAX_COMPONENTS, n) + 1), 2)
    free = np.arange(len(sizes)) % 2 == 1
    middles = (np.cumsum(sums[:, 0]) - sums[:, 0] / 2) / n
    groups = {size: (middles * size).astype(int) == np.arange(size)[:, None] for size in set(sizes)}
    penalties = np.where(free, 3 * sizes - 1, 2 * sizes) * np.log(n)
    starts = np.vstack([groups[size] @ sums for size in sizes])
    likelihoods, fits = _expectation_maximization(sums, starts, sizes, free)
    criteria = 2 * (likelihoods - n * np.log(spread)) - penalties
    bic[sizes - 1, free.astype(int)] = criteria
    best = int(np.argmax(criteria >= np.nanmax(criteria) - 1e-9 * n))
    weights, means, variances = fits[best]
    return Mixture(
        bic, MODELS[int(free[best])], weights, centre + spread * means, spread * np.sqrt(variances)
    )


def _binned_sums(ordered: Array) -> Array:
    """Each bin's count, sum and sum of squares. Bins are narrow both in rank and in value."""
    powers = np.stack([np.ones(len(ordered)), ordered, ordered**2], axis=1)
    if len(ordered) <= 2 * _BINS:
        return powers
    by_rank = np.linspace(0, len(ordered), _BINS, endpoint=False).astype(int)
    by_value = np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], _BINS, endpoint=False))
    return np.add.reduceat(powers, np.union1d(by_rank, by_value))


def _expectation_maximization(
    sums: Array, moments: Array, sizes: Array, free: Array
) -> tuple[Array, dict[int, Array]]:
    """`moments` has one row a component, model after model. Each model leaves the batch as it finishes."""
    counts, n = sums[:, 0], sums[:, 0].sum()
    powers = np.ascontiguousarray((sums / counts[:, None]).T)
    likelihoods, fits, active = np.full(len(sizes), -np.inf), {}, np.arange(len(sizes))
    for iteration in range(_MAX_ITERATIONS):
        owner = np.repeat(np.arange(len(active)), sizes[active])
        membership = np.eye(len(active))[:, owner]
        mass = np.maximum(moments[:, 0], 1e-200)
        means = moments[:, 1] / mass
        scatter = moments[:, 2] - means * moments[:, 1]
        variances = np.where(free[active][owner], scatter / mass, (membership @ scatter)[owner] / n)
        degenerate = membership @ ((variances < _COLLAPSED_VARIANCE) | (mass < 1e-6)) > 0

        precision = 1 / np.maximum(variances, _COLLAPSED_VARIANCE)
        constant = np.log(mass / n * np.sqrt(precision / (2 * np.pi))) - precision * means**2 / 2
        logs = np.array([constant, precision * means, -precision / 2]).T @ powers
        densities, totals, log_totals = _densities(logs, membership, owner)
        likelihood = np.where(degenerate, np.nan, log_totals @ counts)

        gain, likelihoods[active] = likelihood - likelihoods[active], likelihood
        done = ~(gain > _TOLERANCE * n) | (iteration == _MAX_ITERATIONS - 1)
        for model in np.flatnonzero(done):
            fits[int(active[model])] = np.array([mass / n, means, variances])[:, owner == model]
        densities *= (1 / totals)[owner]
        moments, active = (densities @ sums)[~done[owner]], active[~done]
        if not active.size:
            break
    return likelihoods, fits


def _densities(logs: Array, membership: Array, owner: Array) -> tuple[Array, Array, Array]:
    """Each component's density, each model's, and its log. Only where those underflow are the peaks taken out."""
    # Clipped, because arithmetic on the denormal numbers below is very slow.
    densities = np.maximum(logs, -600)
    np.exp(densities, out=densities)
    totals = membership @ densities
    if totals.min() > 1e-240:
        return densities, totals, np.log(totals)
    peaks = np.maximum.reduceat(logs, np.searchsorted(owner, np.arange(len(membership))))
    densities, totals, log_totals = _densities(logs - peaks[owner], membership, owner)
    return densities, totals, log_totals + peaks

"""Each feature's probability of being in the true model, by Gibbs sampling on a quadratic expansion of the loss.

The model has some slots. Each is empty or holds a feature, whose coefficient has a normal prior. A step draws
one slot's occupant given the others. Features that stand in for each other then share a slot's probability.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.special import softmax

from ...linalg.selection import best_first
from ...matrix import Array
from .core.hessian import contrasts
from .core.model import Model
from .core.objective import Quadratic

# Each step averages over all the candidates, so this many settle a probability to a few hundredths.
_STEPS, _FEWEST_SWEEPS = 2000, 5


class Sampler:
    """`pool` holds the candidates, expanded at a fit. Its loss over `unit` is minus a log-likelihood.

    `change` takes the model with no feature to that fit, and gains the χ² statistic `evidence`.
    """

    def __init__(self, pool: Model, unit: float, change: Array, evidence: float) -> None:
        objective, self.columns = pool.objective, pool.columns
        assert isinstance(objective, Quadratic)
        self.groups = np.unique(self.columns.codes[self.columns.n_fixed :], return_inverse=True)[1]
        moments, coef, change = np.atleast_2d(objective.moments / unit, pool.coef, change)
        if objective.classes is not None:
            values, vectors = contrasts(objective.classes)
            roots = np.sqrt(values)[:, None]
            moments, coef, change = (
                vectors @ moments / roots,
                roots * (vectors @ coef),
                roots * (vectors @ change),
            )
        # Near a strong fit the loss is flat toward 0, so its expansion would let the whole model fade away. It is
        # stiffened in that direction alone, until dropping every feature costs what it truly does.
        image = change @ objective.gram / unit
        stiffening = (
            max(evidence / np.vdot(image, change) - 1, 0) * image.T @ np.linalg.pinv(image @ change.T) @ image
        )
        variance = float(
            np.sum(coef[:, ~self.columns.always_kept] ** 2)
            / np.count_nonzero(coef[:, ~self.columns.always_kept])
        )
        self.moments, prior = (
            moments + coef @ stiffening,
            np.where(self.columns.always_kept, 1e-9, 1) / variance,
        )
        self.hessian = objective.gram / unit + stiffening + np.diag(prior)
        self.variance, self.codes = variance, np.append(np.full(self.columns.n_fixed, -1), self.groups)
        # Groups of one size are handled together, as stacks of their columns.
        sizes, members = (
            np.bincount(self.groups),
            self.columns.n_fixed + self.groups.argsort(kind="stable"),
        )
        firsts = sizes.cumsum() - sizes
        self.stacks = [members[firsts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]

    def log_bayes_factors(self, others: Array) -> Array:
        """gᵀ·D⁻¹·g / 2 − log det(variance·D) / 2 for each group, with gradient g and Hessian D given the `others`."""
        inside = np.flatnonzero(self.columns.always_kept | np.isin(self.codes, others))
        whitening = np.linalg.inv(np.linalg.cholesky(self.hessian[np.ix_(inside, inside)]))
        whitened = (whitening @ self.hessian[inside]).T
        gradient = self.moments.T - whitened @ (whitening @ self.moments[:, inside].T)
        factors = np.full(self.columns.size, -np.inf)
        for stack in self.stacks:
            stack = stack[~np.isin(stack[:, 0], inside)]
            given = self.hessian[stack[:, :, None], stack[:, None]] - whitened[stack] @ whitened[stack].mT
            given += 1e-12 * self.hessian.max() * np.eye(stack.shape[1])
            coef = np.linalg.solve(given, gradient[stack])
            own = (coef * gradient[stack]).sum(axis=(1, 2)) - len(self.moments) * np.linalg.slogdet(
                self.variance * given
            )[1]
            if (signs := self.columns.signs).any():
                own[(coef * signs[stack, None] < 0).all(axis=(1, 2))] = -np.inf
            factors[self.codes[stack[:, 0]]] = own / 2
        return factors

    def probabilities(self, start: Array, n_candidates: int, rng: np.random.Generator) -> Array:
        """For each group. The chain starts with the groups `start`, whose number is also the prior's mean."""
        spare = len(start) // 3 + 1
        log_odds = np.log(len(start) / spare / max(n_candidates - len(start), 1))
        # An order of the data's own, so that the draws do not depend on that of the features.
        order = best_first(np.bincount(self.groups, (self.moments**2).sum(axis=0)[self.columns.n_fixed :]))
        slots = np.append(order[np.isin(order, start)], np.full(spare, -1))
        total, sweeps = np.zeros(len(order)), max(min(_STEPS // len(slots), 200), _FEWEST_SWEEPS)

        # The chain returns to the same few states.
        @cache
        def chances_given(others: frozenset[int]) -> Array:
            logs = np.append(self.log_bayes_factors(np.array([*others]))[order] + log_odds, 0)
            return softmax(logs)

        for slot in np.tile(np.arange(len(slots)), sweeps):
            slots[slot] = -1
            chances = chances_given(frozenset(slots.tolist()))
            total[order] += chances[:-1]
            slots[slot] = rng.choice(np.append(order, -1), p=chances)
        return np.minimum(total / sweeps, 1)


def within_rate(probabilities: Array, fdr: float) -> Array:
    """The positions of the likeliest, as many as bring their mean chance of being false nearest to `fdr`.

    None is more likely false than true.
    """
    order = best_first(probabilities, int(np.sum(probabilities > 0.5)))
    rates = np.append(0, np.cumsum(1 - probabilities[order]) / np.arange(1, len(order) + 1))
    return order[: np.count_nonzero((rates[:-1] + rates[1:]) / 2 <= fdr)]

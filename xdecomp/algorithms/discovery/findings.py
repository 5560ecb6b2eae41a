"""What the posterior allows one to claim: single features up to a rate, and credible sets of stand-ins."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from ...linalg.selection import best_first
from ...matrix import Array
from .pool import PURITY, explore
from .sampler import Posterior
from .size import Sizing

_LARGEST_SET = 20
# The closest stand-ins form their sets first, so that a loose set does not mix two signals.
_PURITIES = 0.9, 0.7, PURITY


class Findings(NamedTuple):
    """For each feature: whether it is defended, its probability, and the number of its credible set or 0.

    `prior` has the mean size, and the variance of a standardised coefficient.
    """

    support: Array
    probability: Array
    credible_set: Array
    prior: dict[str, float]


def findings(sizing: Sizing, seen: Array) -> Findings:
    """`seen` lists the features that any subsample selects. One that is no candidate has the probability 0."""
    kept, fdr, most = sizing.problem.task.features.included, sizing.fdr, sizing.most - sizing.n_kept
    support, probability, numbers = kept.copy(), 1.0 * kept, np.zeros(len(kept), np.int32)
    if sizing.size == sizing.n_kept:
        return Findings(support, probability, numbers, {"prior_size": 0, "prior_variance": 0.0})
    pool, posterior = explore(sizing, seen)
    features, groups = pool.features, pool.groups
    chosen = within_rate(posterior.probability, fdr)[:most]
    support[features], probability[features] = np.isin(groups, chosen), posterior.probability[groups]
    sets = credible_sets(posterior, pool.closeness, 1 - fdr)
    for number, members in enumerate(sets[:most], 1):
        numbers[features[np.isin(groups, members)]] = number
    prior = {"prior_size": pool.sizes.mean, "prior_variance": pool.variance}
    return Findings(support, probability, numbers, prior)


def within_rate(probabilities: Array, fdr: float) -> Array:
    """The positions of the likeliest, as many as keep their mean chance of being false within `fdr`.

    None is more likely false than true.
    """
    order = best_first(probabilities, int(np.sum(probabilities > 0.5)))
    rates = np.cumsum(1 - probabilities[order]) / np.arange(1, len(order) + 1)
    return order[: np.count_nonzero(rates <= fdr)]


def credible_sets(posterior: Posterior, closeness: Array, level: float) -> list[list[int]]:
    """Disjoint sets, of correlated features, of which one or more is true with a chance of `level`.

    From the likeliest feature on, each takes the stand-in that adds most: its probability, less that of the
    models which hold it beside a member.
    """
    probability, draws, sets = posterior.probability, posterior.draws, []
    free = np.ones(len(probability), bool)
    leads = best_first(probability, int(np.sum(probability >= level / _LARGEST_SET))).tolist()
    for purity, lead in product(_PURITIES, leads):
        members, chance, allowed = [lead], probability[lead], free & free[lead]
        while chance < level and len(members) < _LARGEST_SET:
            allowed &= (closeness[members[-1]] >= purity) & (probability < level)
            allowed[members] = False
            gains = allowed * (probability - draws[draws[:, members].any(axis=1)].sum(axis=0) / len(draws))
            if gains.max() <= 0:
                break
            members.append(int(gains.argmax()))
            chance += gains.max()
        if chance >= level and free[lead]:
            sets.append(members)
            free[members] = False
    return sets

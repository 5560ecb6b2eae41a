"""The features among which the posterior is sampled: those that compete for a place in some likely model."""

from __future__ import annotations

import numpy as np
from scipy.special import log_expit

from ...linalg.selection import best_first, largest
from ...matrix import Array
from ...runtime import expect
from ..fsa.core.model import Model
from ..fsa.saddlepoint import calibrated_ratio
from .evidence import Evidence
from .sampler import Posterior, SizePrior, sample
from .size import Sizing

#: The least correlation between two members of a set, as in Wang, Sarkar, Carbonetto and Stephens (2020).
PURITY = 0.5
# Each look at all the features brings about this many, and at least a few for each thing that it looks for.
_NEWCOMERS, _FEWEST_NEWCOMERS = 150, 5
# The second look is from this many of the pilot's commonest models.
_CONTEXTS = 10
# A feature that is less likely than this is not worth a test of the noise's tails.
_WORTH_TESTING = 0.1
# Normal noise alone moves a calibrated χ² by about this much.
_CHANCE_DISCOUNT = 2.0


class Pool:
    """The whole groups of some `positions` of the design, around a `model` of the chosen size.

    `features` and `groups` have an entry for each column that is not always kept, and `closeness` a row
    for each group. Groups are as close as the correlation of their closest columns.
    """

    def __init__(self, sizing: Sizing, model: Model, positions: Array) -> None:
        problem, family = sizing.problem, sizing.problem.family
        self.family, self.seed, codes = family, problem.settings.random_state, problem.whole.columns.codes
        self.positions = problem.usable[np.isin(codes[problem.usable], codes[positions])]
        pool = problem.whole.on(self.positions).starting_at(model)
        free = ~pool.columns.always_kept
        self.variance = float(np.mean(model.coef[..., ~model.columns.always_kept] ** 2))
        self.inflation = sizing.inflation(sizing.fits[sizing.size - sizing.n_kept])
        self.evidence = Evidence(pool, self.variance, self.inflation)
        self.sizes, self.width = SizePrior(len(self.evidence.start), sizing.n_candidates), model.width
        self.features, self.groups = self.positions[free] - pool.columns.n_fixed, self.evidence.groups[free]
        starts = np.flatnonzero(np.diff(self.groups, prepend=-1))
        design = pool.objective.exact.design
        scores, (gram,) = design.products(family.null_residuals() * family.weights, family.weights[None])
        self.order = best_first(np.bincount(self.groups, (np.atleast_2d(scores)[:, free] ** 2).sum(axis=0)))
        closeness = np.maximum.reduceat(np.abs(gram[np.ix_(free, free)]), starts)
        self.closeness = np.maximum.reduceat(closeness, starts, axis=1)

    def sample(self, is_pilot: bool = False) -> Posterior:
        expect("probabilities", 0.2 if is_pilot else 0.9)
        return sample(self.evidence, self.sizes, self.order, self.seed, is_pilot)

    def discounted(self, probability: Array) -> Array:
        """Less what each feature owes to noise with heavy tails, which a likelihood with a dispersion overlooks.

        Beside the likely features, its odds against an empty slot lose the part of its χ² that the saddlepoint denies.
        """
        tested = np.flatnonzero(probability >= _WORTH_TESTING).tolist()
        if self.family.least_dispersion is None or not tested:
            return probability
        likely, probability = frozenset(np.flatnonzero(probability > 0.5).tolist()), probability.copy()
        pairs = [(likely - {own}, likely | {own}) for own in tested]
        models = list(dict.fromkeys(members for pair in pairs for members in pair))
        etas = dict(zip(models, self.evidence.predictors(models), strict=True))
        for own, (narrow, wide) in zip(tested, pairs, strict=True):
            before, after, shared = etas[narrow], etas[wide], (self.width, self.inflation)
            start, end = (max(self.family.value(eta), self.evidence.floor) for eta in (before, after))
            plain = self.family.likelihood_ratio(start, end, *shared)
            discount = max(
                plain - calibrated_ratio(self.family, before, after, *shared) - _CHANCE_DISCOUNT, 0
            )
            log_odds = self.evidence.of(wide) - self.evidence.of(narrow) + self.sizes.log_odds(len(narrow))
            probability[own] *= np.exp(log_expit(log_odds - discount / 2) - log_expit(log_odds))
        return probability


def explore(sizing: Sizing, seen: Array) -> tuple[Pool, Posterior]:
    """The pool has the features `seen` in subsamples, those of the largest size tried, and the fit's correlates.

    Those that fit best by chance are among them, so it would overrate them. A second look brings their rivals.
    """
    problem, model = sizing.problem, sizing.fits[sizing.size - sizing.n_kept].model
    known = [seen + model.columns.n_fixed, model.columns.positions, sizing.fits[-1].model.columns.positions]
    pool = Pool(sizing, model, np.concatenate([*known, _correlates(sizing, model)]))
    if len(pool.positions) < len(problem.usable):
        contexts = [members for members, _ in pool.sample(is_pilot=True).contexts.most_common(_CONTEXTS)]
        slopes = np.array([problem.family.slope(eta) for eta in pool.evidence.predictors(contexts)])
        gradients = problem.design.products(slopes)[0].reshape(len(contexts), -1, problem.whole.width)
        merits = (gradients**2).sum(axis=1)
        merits[:, pool.positions] = 0
        rivals = np.flatnonzero(_best_of_each(merits, 0).any(axis=0))
        pool = Pool(sizing, model, np.append(pool.positions, rivals))
    posterior = pool.sample()
    return pool, posterior._replace(probability=pool.discounted(posterior.probability))


def _correlates(sizing: Sizing, model: Model) -> Array:
    problem, free = sizing.problem, np.flatnonzero(~model.columns.always_kept)
    if len(free) > _NEWCOMERS:
        return free[:0]
    values = model.objective.predict(np.eye(model.width)[free])
    closeness = np.abs(problem.design.products(values * problem.family.weights)[0])
    return np.flatnonzero(_best_of_each(closeness, PURITY).any(axis=0))


def _best_of_each(merits: Array, least: float) -> Array:
    count = min(max(_NEWCOMERS // len(merits), _FEWEST_NEWCOMERS), merits.shape[1])
    return largest(merits, count) & (merits > least)

"""Features that can be defended at a false discovery rate. The rate is calibrated by simulation, not proved.

1. The size is chosen by the penalty of Abramovich, Benjamini, Donoho and Johnstone (2006), and may be 0.
2. Fits of that size on subsamples give each feature's frequency, and the features that compete for a place.
3. Of those that recur, the likeliest in a `posterior` are kept, up to the rate. A feature's probability is
   capped by a Bayes factor from the test of dropping it.
"""

from __future__ import annotations

import math
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import chdtri, expit

from ...linalg.selection import largest
from ...matrix import Array
from ...validation import variance_inflation
from .core.exchange import roughly_solved
from .core.newton import Solution, with_predictors
from .posterior import Sampler, within_rate
from .refit import holding, refit
from .saddlepoint import calibrated_ratio
from .screen.problem import Problem, Task
from .selection import Selection, Support, select

# The sizes are tried up to this, and then up to three times as many, for as long as the choice is near the top.
_FIRST_LIMIT = 30
# A feature that fewer subsamples select rests on a few rows, whatever the likelihood says.
_LEAST_FREQUENCY = 0.15
# Near separation, useless features gain far more than χ² says (Sur and Candès 2019). That takes huge coefficients,
# so classifiers and Cox models are compared under a normal prior of this precision.
_PRECISION = 0.5


class Discovery:
    """`size` is the size chosen, at most `most`. `time` and `groups` tie rows together, as codes."""

    def __init__(self, task: Task, fdr: float, most: int, time: Array | None, groups: Array | None) -> None:
        problem = Problem(task)
        self.problem, self.fdr, self.time, self.groups = problem, fdr, time, groups
        self.n_kept = problem.base.model.columns.size
        self.n_candidates = problem.size - self.n_kept
        # A slow series has few independent values, and as many slow features would reproduce it by chance.
        independent = problem.family.count / self._inflation(problem.base)
        self.most = most = min(most, self.n_kept + math.ceil(independent / 2))
        limit = min(self.n_kept + _FIRST_LIMIT, most)
        while True:
            sizes = list(range(limit, self.n_kept - 1, -1))
            begin = partial(Selection, sizes=sizes, s=task.settings.s or 0)
            (supports,) = select(task, [None], begin, lambda selection: selection.supports)
            self.fits = self._refit([supports[size] for size in sizes[::-1]])
            self.size = self.n_kept + self._n_discoveries()
            if limit == most or 3 * (self.size - self.n_kept) < 2 * (limit - self.n_kept):
                break
            limit = min(3 * limit, most)

    def _refit(self, supports: list[Support]) -> list[Solution]:
        precision = _PRECISION if self.problem.family.least_dispersion is None else 0
        source = holding(self.problem.whole, supports)
        with np.errstate(over="ignore", invalid="ignore"):
            return with_predictors(source, refit(source, supports, [0] * len(supports), precision))

    def _inflation(self, fit: Solution) -> float:
        """What a feature gains by chance grows with the dependence between the rows of what is left to explain."""
        return variance_inflation(self.problem.family.residuals(fit.eta), self.time, self.groups)

    def _gain(self, narrow: Solution, wide: Solution) -> tuple[float, int]:
        """The χ² by which one fit beats another that lies within it, and its degrees of freedom."""
        loss, width = self.problem.family, wide.model.coef.shape[-1]
        responses = math.prod(loss.responses) - loss.couples_responses
        freedom = max(width - narrow.model.coef.shape[-1], 1) * responses
        if loss.least_dispersion is not None:
            return calibrated_ratio(loss, narrow.eta, wide.eta, width, self._inflation(narrow)), freedom
        # The prior does not restrain covariates, so each uses up an observation, or an event.
        count = loss.count * (loss.informative @ loss.weights)
        left = max(1 - (self.fits[0].model.coef.shape[-1] - 1) / count, 0)
        return left * loss.likelihood_ratio(narrow.value, wide.value, width, self._inflation(narrow)), freedom

    def _n_discoveries(self) -> int:
        """The k that minimises the deviance plus Σᵢ χ²(fdr·i/p), over the upper quantiles up to k."""
        gains, freedoms = np.reshape([self._gain(*pair) for pair in pairwise(self.fits)], (-1, 2)).T
        levels = self.fdr * np.arange(1, len(self.fits)) / self.n_candidates
        # At the full rate, data with no signal would give a discovery in that share of runs. Half leaves a margin.
        if not (np.cumsum(gains - chdtri(freedoms, levels / 2)) > 0).any():
            return 0
        return int(np.append(0, np.cumsum(gains - chdtri(freedoms, levels))).argmax())

    def confirm(self, frequency: Array) -> tuple[Array, Array]:
        """From each feature's frequency, whether it is defended, and its probability: 0 if it is no candidate."""
        whole, fit = self.problem.whole, self.fits[self.size - self.n_kept]
        count, kept = whole.columns.n_fixed, self.problem.task.features.included
        support, probability = kept.copy(), 1.0 * kept
        if self.size == self.n_kept:
            return support, probability
        sampler = self._sampler(fit, count + np.flatnonzero(frequency))
        features, codes = sampler.columns.positions[count:] - count, sampler.groups
        start = np.unique(codes[np.isin(features + count, fit.model.columns.positions) & ~kept[features]])
        rng = np.random.default_rng(self.problem.settings.random_state)
        chances = sampler.probabilities(start, self.n_candidates, rng)
        likely = np.flatnonzero(chances > 0.5)
        ceilings = self._ceilings([count + features[codes == code] for code in likely])
        chances[likely] = np.minimum(chances[likely], ceilings)
        recurs = np.bincount(codes, frequency[features] >= _LEAST_FREQUENCY) > 0
        # Near separation the expansion understates what a feature is worth, but the subsamples do not.
        always = np.bincount(codes, frequency[features] >= 1 - self.fdr) > 0
        chances_or_more = np.where(always & (chances > 0.5), np.maximum(chances, 1 - self.fdr), chances)
        chosen = within_rate(chances_or_more * recurs, self.fdr)[: self.most - self.n_kept]
        support[features] |= np.isin(codes, chosen)
        probability[features] += chances[codes]
        return support, probability

    def _ceilings(self, members: list[Array]) -> Array:
        """For each of these features or groups, the probability that its own gain allows, given the others.

        The sampler takes the likelihood for normal, which overstates what rests on a few rows. Here the Bayes
        factor is exp(χ²/2) / √(1 + mean χ²) for each degree of freedom, and the prior odds are k/p.
        """
        if not members:
            return np.empty(0)
        everything = np.union1d(self.fits[0].model.columns.positions, np.concatenate(members))
        supports = [
            Support(positions, np.zeros((*self.problem.family.responses, len(positions))))
            for positions in (everything, *(np.setdiff1d(everything, own) for own in members))
        ]
        full, *others = self._refit(supports)
        gains, freedoms = np.transpose([self._gain(other, full) for other in others])
        log_factors = (gains - freedoms * np.log1p(max(gains.sum(), 0) / freedoms.sum())) / 2
        return expit(log_factors + math.log(len(members) / self.n_candidates))

    def _sampler(self, fit: Solution, seen: Array) -> Sampler:
        """Over the features that could take a place."""
        loss, whole = self.problem.family, self.problem.whole
        model = roughly_solved(fit.model, 0).model
        positions = np.unique(
            np.concatenate([seen, model.columns.positions, self.fits[-1].model.columns.positions])
        )
        if whole.columns.size == whole.width - whole.columns.n_fixed and model.width <= 100:
            # Close substitutes that no subsample happened to select.
            values = model.objective.predict(np.eye(model.width)[whole.columns.n_fixed :])
            likeness = np.abs(self.problem.design.products(values * loss.weights)[0])
            positions = np.union1d(
                positions,
                np.intersect1d(np.flatnonzero(largest(likeness, 5).any(axis=0)), self.problem.usable),
            )
        pool = whole.on(positions).starting_at(model).expanded()
        value = max(loss.value(fit.eta), 1e-12 * loss.null_value)
        unit = loss.dispersion(value, model.coef.shape[-1]) * self._inflation(fit) / loss.count
        base = self.fits[0]
        change = pool.coef - pool.starting_at(base.model).coef
        return Sampler(pool, unit, change, 2 * (loss.value(base.eta) - value) / unit)

"""How many features a false discovery rate allows, after Abramovich, Benjamini, Donoho and Johnstone (2006)."""

from __future__ import annotations

import math
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import chdtri

from ...matrix import Array
from ...validation import variance_inflation
from ..fsa.core.newton import Solution, with_predictors
from ..fsa.refit import holding, refit
from ..fsa.saddlepoint import calibrated_ratio
from ..fsa.screen.problem import Problem, Task
from ..fsa.selection import Selection, Support, select

# The sizes are tried up to this, and then up to three times as many, for as long as the choice is near the top.
_FIRST_LIMIT = 30
# Near separation, useless features gain far more than χ² says (Sur and Candès 2019). That takes huge coefficients,
# so classifiers and Cox models are compared under a normal prior of this precision.
_PRECISION = 0.5


class Sizing:
    """`size` is the size chosen, at most `most`. `time` and `groups` tie rows together, as codes.

    `fits` has a fit of each size that was tried, from the one with only the `n_kept` features that are always kept.
    """

    def __init__(self, task: Task, fdr: float, most: int, time: Array | None, groups: Array | None) -> None:
        problem = Problem(task)
        self.problem, self.fdr, self.time, self.groups = problem, fdr, time, groups
        self.n_kept = problem.base.model.columns.size
        self.n_candidates = problem.size - self.n_kept
        # A slow series has few independent values, and as many slow features would reproduce it by chance.
        independent = problem.family.count / self.inflation(problem.base)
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

    def inflation(self, fit: Solution) -> float:
        """What a feature gains by chance grows with the dependence between the rows of what is left to explain."""
        return variance_inflation(self.problem.family.residuals(fit.eta), self.time, self.groups)

    def _gain(self, narrow: Solution, wide: Solution) -> tuple[float, int]:
        """The χ² by which one fit beats another that lies within it, and its degrees of freedom."""
        loss, width = self.problem.family, wide.model.coef.shape[-1]
        responses = math.prod(loss.responses) - loss.couples_responses
        freedom = max(width - narrow.model.coef.shape[-1], 1) * responses
        if loss.least_dispersion is not None:
            return calibrated_ratio(loss, narrow.eta, wide.eta, width, self.inflation(narrow)), freedom
        # The prior does not restrain covariates, so each uses up an observation, or an event.
        count = loss.count * (loss.informative @ loss.weights)
        left = max(1 - (self.fits[0].model.coef.shape[-1] - 1) / count, 0)
        return left * loss.likelihood_ratio(narrow.value, wide.value, width, self.inflation(narrow)), freedom

    def _n_discoveries(self) -> int:
        """The k that minimises the deviance plus Σᵢ χ²(fdr·i/p), over the upper quantiles up to k."""
        gains, freedoms = np.reshape([self._gain(*pair) for pair in pairwise(self.fits)], (-1, 2)).T
        levels = self.fdr * np.arange(1, len(self.fits)) / self.n_candidates
        # At the full rate, data with no signal would give a discovery in that share of runs. Half leaves a margin.
        if not (np.cumsum(gains - chdtri(freedoms, levels / 2)) > 0).any():
            return 0
        return int(np.append(0, np.cumsum(gains - chdtri(freedoms, levels))).argmax())

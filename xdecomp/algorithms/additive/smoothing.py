"""The curves and pairs of a model on one support: which it has, and how rough each may be.

A term starts with its few smoothest columns. Each round scores the residuals against all its columns, which costs
no Gram matrix, widens the terms that seem to need more, and then judges them exactly, each given the others.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ...matrix import Array
from ...runtime import check_fits
from ..fsa.core.model import Columns, Model
from ..fsa.core.newton import solve
from ..fsa.core.objective import Objective
from ..fsa.screen.design import SweptDesign
from ..fsa.screen.problem import Problem
from .evidence import Evidence, best_prior
from .terms import Dictionary, Roles, Term, pair_of

_FIRST_WIDTH, _PAIR_WIDTH = 8, 48
# Pairs are sought among this many of the strongest variables. So many more than are wanted get an exact test.
_PAIRED_VARIABLES, _SPARE_PAIRS = 20, 6
# The log of the Bayes factor that a bend needs. A straight effect reaches it about once in 20. A pair must also
# overcome the odds against its being among those wanted.
_BEND_COST = 1.5
# While terms are judged, each line has the prior of so many rows of no effect.
_LINE_PRIOR = 10
# Up to this many columns are fitted under any budget.
_ANY_BUDGET = 1500


@dataclass(eq=False)
class _Part:
    """A term with its first `width` columns in play. `coef` and `variances` run over all of them."""

    term: Term
    coef: Array
    variances: Array
    width: int = _FIRST_WIDTH
    gain: float = 0.0

    @property
    def in_play(self) -> Term:
        return self.term.take(slice(self.width))


class Smoothed:
    """`model` has the fixed columns, a line for each feature, and then the columns of the `terms`.

    `prior` is the second derivative of each column's roughness penalty, and `ranks` its place in its term, from 1.
    """

    def __init__(self, problem: Problem, positions: Array, roles: Roles, s: float) -> None:
        self.problem, self.family, self._lines = (
            problem,
            problem.family.smooth(),
            problem.whole.columns.take(positions),
        )
        self.features = positions[self._lines.n_fixed :] - self._lines.n_fixed
        matrix = problem.design.features.take(columns=self.features)
        self.dictionary = Dictionary(matrix, self.family.weights, roles.take(self.features))
        self._pair_cost = _BEND_COST
        self._freedom = math.prod(self.family.responses) - self.family.couples_responses
        model = self._model([])
        self._ridge = model.ridge(s, _LINE_PRIOR * self.family.curvature(problem.null.eta).sum())
        self._keep(solve(model.with_coef(model.constant()), self._ridge, 0).model, model.width)
        self._coef = self._fit.coef

        parts = [self._part(term) for term in self.dictionary.curves]
        self._round(parts, [])
        self._widen(parts)
        parts += self._round(parts, self._likely_pairs(parts))
        if self._widen([part for part in parts if part.variances.any()]) or not self.family.is_quadratic:
            self._round(parts, [])

        parts = sorted((part for part in parts if part.variances.any()), key=lambda part: -part.gain)
        self._used = used = [np.flatnonzero(part.variances) for part in parts]
        self.terms = [part.term.take(own) for part, own in zip(parts, used, strict=True)]
        coef = [part.coef[..., own] for part, own in zip(parts, used, strict=True)]
        model = self._model(self.terms).with_family(problem.family)
        self.model = model.with_coef(np.concatenate([self._coef, *coef], -1)).condensed()
        nothing = np.zeros(len(positions))
        self.prior = np.concatenate(
            [nothing, *(self._noise / part.variances[own] for part, own in zip(parts, used, strict=True))]
        )
        self.ranks = np.concatenate([nothing, *(own + 1 for own in used)])

    def within(self, width: float) -> tuple[list[Term], Model, Array]:
        """The terms, the model and its prior, less the columns past this place in their term."""
        kept = np.flatnonzero(self.ranks <= width)
        terms = [
            term.take(own < width) for term, own in zip(self.terms, self._used, strict=True) if own[0] < width
        ]
        return terms, self.model.take(kept), self.prior[kept]

    def _part(self, term: Term) -> _Part:
        return _Part(term, np.zeros((*self.family.responses, len(term.shape))), np.zeros(len(term.shape)))

    def _model(self, terms: list[Term]) -> Model:
        lines, count, whole = self._lines, sum(len(term.shape) for term in terms), self.problem.design
        index = np.arange(len(lines.positions) + count)
        if len(index) > _ANY_BUDGET:
            what = f"An additive model of {len(index):,} columns"
            check_fits(64 * len(index) ** 2, what, "Pass a smaller k, or fewer interactions")
        unit = np.median(lines.units[lines.n_fixed :])
        added = {"penalty": 2 / unit**2, "units": unit, "signs": np.int8(0), "always_kept": False}
        arrays = {
            name: np.append(getattr(lines, name), np.full(count, value)) for name, value in added.items()
        }
        design = SweptDesign(whole.fixed, self.dictionary.design(terms).take(), whole.n_rows).take(index)
        columns = Columns(lines.n_fixed, index, codes=index, **arrays)
        return Model(Objective(design, self.family), columns, np.zeros((*self.family.responses, len(index))))

    def _keep(self, fit: Model, n_effective: float) -> None:
        """Note the predictor, and what turns the loss into minus a log-likelihood there."""
        family = self.family
        self._fit, self._eta = fit, fit.objective.predict(fit.coef)
        value = max(family.value(self._eta), 1e-12 * family.null_value)
        self._noise = (
            family.dispersion(value, round(n_effective)) * self.problem.task.inflation / family.count
        )

    def _round(self, parts: list[_Part], pairs: list[_Part]) -> list[_Part]:
        """Judge the parts again, add the best of the pairs, which it returns, and refit."""
        if not (every := parts + pairs):
            return []
        coef = np.concatenate([self._coef, *(part.coef[..., : part.width] for part in every)], -1)
        model = self._model([part.in_play for part in every]).with_coef(coef).condensed()
        local = model.objective.expanded(coef)
        moments = coef @ local.gram - local.at(coef).gradient
        precisions = np.append(self._ridge / self._noise, np.zeros(model.width - len(self._ridge)))
        evidence = Evidence(
            local.gram / self._noise, np.atleast_2d(moments) / self._noise, precisions, self._freedom
        )
        edges = np.cumsum([len(self._ridge), *(len(part.in_play.shape) for part in every)])
        columns = {
            part: np.arange(start, stop) for part, start, stop in zip(every, edges, edges[1:], strict=False)
        }
        for part, own in columns.items():
            evidence.set(own, part.variances[: part.width])

        def gain_of(part: _Part) -> float:
            return evidence.prior(columns[part], part.in_play.shape).gain

        def judge(part: _Part) -> None:
            part.gain, variances = evidence.prior(columns[part], part.in_play.shape)
            part.variances[: part.width] = variances * (
                part.gain > (self._pair_cost if part.term.is_pair else _BEND_COST)
            )
            evidence.set(columns[part], part.variances[: part.width])

        # Strongest first, so that the order of the features does not matter.
        for part in sorted(parts, key=lambda part: -(part.gain or gain_of(part))):
            judge(part)
        chosen: list[_Part] = []
        while pairs and len(chosen) < self.dictionary.roles.n_pairs:
            gains = {part: gain_of(part) for part in pairs}
            pairs = sorted((part for part in pairs if gains[part] > self._pair_cost), key=gains.__getitem__)
            if pairs:
                chosen.append(pairs.pop())
                judge(chosen[-1])

        kept = np.flatnonzero(np.isfinite(precisions))
        self._keep(solve(model.take(kept), precisions[kept] * self._noise, 0).model, evidence.n_effective())
        coef = model.starting_at(self._fit).coef
        self._coef = coef[..., : edges[0]]
        for part, own in columns.items():
            part.coef[..., : part.width] = coef[..., own]
        return chosen

    def _scores(self, terms: list[Term]) -> list[tuple[Array, Array]]:
        """For each term, the log-likelihood's slope along its columns, (responses, columns), and its curvature."""
        _, slope, curvature = self.family.terms(self._eta)
        back, squares = self.dictionary.design(terms, with_lines=False).moments(
            np.vstack([-slope, curvature]).T / self._noise
        )
        edges = np.cumsum([len(term.shape) for term in terms])[:-1]
        return list(zip(np.split(back.T[:-1], edges, axis=1), np.split(squares[:, -1], edges), strict=True))

    def _widen(self, parts: list[_Part]) -> bool:
        """Whether any part gets more columns."""
        narrow = [part for part in parts if part.width < len(part.term.shape)]
        before = [part.width for part in narrow]
        for part, (slope, information) in zip(
            narrow, self._scores([part.term for part in narrow]) if narrow else [], strict=True
        ):
            scores = np.sum((slope + information * part.coef) ** 2, axis=0)
            gain, variances = best_prior(scores, information, part.term.shape, self._freedom)
            if gain > _BEND_COST:
                part.width = max(part.width, 1 + np.flatnonzero(variances).max(initial=0))
        return before != [part.width for part in narrow]

    def _likely_pairs(self, curves: list[_Part]) -> list[_Part]:
        """Those whose smoothest products follow the residuals best."""
        dictionary, roles = self.dictionary, self.dictionary.roles
        variable, wanted = roles.variable, roles.n_pairs
        squares = np.sum(np.atleast_2d(self._coef)[:, self._lines.n_fixed :] ** 2, axis=0)
        for part in curves:
            squares[dictionary.basis.owners[part.term.factors[0, 0]]] += np.sum(part.coef**2)
        names = np.unique(variable[variable >= 0]) if wanted else variable[:0]
        strongest = sorted(names, key=lambda name: -squares[variable == name].sum())
        factors = [
            dictionary.factors_of(name)
            for name in strongest[: max(_PAIRED_VARIABLES, math.ceil(2 * wanted**0.5))]
        ]
        if not (pairs := [pair_of(first, second, _PAIR_WIDTH) for first, second in combinations(factors, 2)]):
            return []
        self._pair_cost += math.log(max(len(pairs) / wanted, 1))
        smoothest = [pair.take(slice(_FIRST_WIDTH)) for pair in pairs]
        gains = [
            best_prior(np.sum(slope**2, axis=0), information, pair.shape, self._freedom).gain
            for pair, (slope, information) in zip(smoothest, self._scores(smoothest), strict=True)
        ]
        best = np.argsort(np.negative(gains), kind="stable")[: wanted + _SPARE_PAIRS]
        return [replace(self._part(pairs[number]), width=2 * _FIRST_WIDTH) for number in best]

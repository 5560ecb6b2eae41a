"""The columns that curves and pairs add to a model, and the way back from their coefficients to responses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...matrix import Array, Matrix
from ...matrix.basis import Basis
from ...matrix.knots import Knots, nested_means
from ..fsa.screen.pool import POOL_COLUMNS
from . import shapes
from .responses import Curve, Responses, Surface

# Features are selected by their line and a bend for every so many rows, as far as one pool holds them all, but
# within these bounds. They have 2**depth + 1 knots for that.
_ROWS_A_BEND, _SELECTING_BENDS, _SELECTING_DEPTH = 100, (3, 7), 3
# A rarer level can only fit its own few rows, so it has no say in whether its category is selected.
_FEWEST_IN_LEVEL = 10
# The final curves share about this many columns, or as many as there are rows. Pairs have coarser knots.
_COLUMNS, _DEPTHS, _PAIR_DEPTH = 1000, (5, 7), 4


@dataclass(frozen=True, eq=False)
class Roles:
    """For each column of the matrix: whether it may be `curved`; and the `variable` as which it joins pairs.

    The dummies of a category are one variable, and -1 is none. `n_pairs` is the most that a model has.
    """

    curved: Array
    variable: Array
    n_pairs: int

    def take(self, columns: Array) -> Roles:
        return Roles(self.curved[columns], self.variable[columns], self.n_pairs)


class Term(NamedTuple):
    """A curve or a pair. `factors` (2, columns) is as in `Basis`, smoothest first, and `shape` falls from 1."""

    factors: Array
    shape: Array

    def take(self, columns: Array | slice) -> Term:
        return Term(self.factors[:, columns], self.shape[columns])

    @property
    def is_pair(self) -> bool:
        return bool(self.factors[1, 0] >= 0)


def _basis(knots: Knots, curved: Array, *sets: tuple[Array, shapes.Shapes]) -> tuple[Basis, Array]:
    """Each feature's line, and then these features' functions; and the prior variance of each."""
    count = len(curved)
    owners, values, variances = [np.arange(count)], [knots.places * curved[:, None]], [np.ones(count)]
    for features, (own, shape) in sets:
        owners.append(features[np.nonzero(shape)[0]])
        values.append(own[shape > 0])
        variances.append(shape[shape > 0])
    functions = np.arange(sum(map(len, owners)))
    slopes = np.append(~curved, np.zeros(len(functions) - count))
    factors = np.array([functions, np.full(len(functions), -1)])
    return Basis(
        knots.places, np.concatenate(owners), np.asfortranarray(np.concatenate(values)), slopes, factors
    ), np.concatenate(variances)


def _bends(knots: Knots, curved: Array, count: int) -> tuple[Array, shapes.Shapes]:
    features = np.flatnonzero(curved & (np.count_nonzero(np.diff(knots.places), axis=1) > 1))
    return features, shapes.bends(Knots(knots.places[features], knots.gram[features]), count)


def selecting_basis(
    matrix: Matrix, weights: Array, curved: Array, groups: Array, information: float
) -> Basis:
    """The columns by which the features of a standardised matrix are selected. Those of one are orthonormal.

    `information` is the number of independent rows that the data is worth.
    """
    knots = nested_means(matrix, weights, _SELECTING_DEPTH)
    count = int(
        np.clip(min(information // _ROWS_A_BEND, POOL_COLUMNS // max(curved.sum(), 1)), *_SELECTING_BENDS)
    )
    basis, _ = _basis(knots, curved, _bends(knots, curved, count))
    # A standardised dummy with m rows of n reaches √(n / m). Filled gaps give it a third value.
    is_rare = np.max(knots.places**2, axis=1) * _FEWEST_IN_LEVEL > np.count_nonzero(weights)
    is_rare &= np.count_nonzero(np.diff(knots.places), axis=1) <= 2
    is_rare &= np.bincount(groups, ~is_rare)[groups] > 0
    functions = np.flatnonzero(~is_rare[basis.owners])
    return basis.with_columns(functions[basis.owners[functions].argsort(kind="stable")])


class Dictionary:
    """Every term that a model on the columns of this standardised matrix may use. Its lines are always in it."""

    def __init__(self, matrix: Matrix, weights: Array, roles: Roles) -> None:
        self.matrix, self.roles, self.n_lines = matrix, roles, matrix.shape[1]
        width = max(
            min(_COLUMNS, int(np.count_nonzero(weights)))
            // max(len(np.unique(roles.variable[roles.curved])), 1),
            _SELECTING_BENDS[0],
        )
        self.knots = knots = nested_means(
            matrix, weights, depth := int(np.clip(np.ceil(np.log2(width)), *_DEPTHS))
        )
        self.step, paired = (
            2 ** (depth - _PAIR_DEPTH),
            np.flatnonzero((roles.variable >= 0) & (roles.n_pairs > 0)),
        )
        coarse, spread = Knots(knots.places[paired], knots.gram[paired]).coarser(self.step)
        factors, bends = shapes.factors(coarse, ~roles.curved[paired]), _bends(knots, roles.curved, width)
        self.basis, self.variances = _basis(
            knots, roles.curved, bends, (paired, factors._replace(values=factors.values @ spread.mT))
        )
        first_factor = self.n_lines + np.count_nonzero(bends[1].variances)
        of_curves, self._factors = np.split(
            np.arange(self.n_lines, len(self.variances)), [first_factor - self.n_lines]
        )
        owners = self.basis.owners[of_curves]
        self.curves = [
            Term(self.basis.factors[:, own], self.variances[own])
            for own in (of_curves[owners == feature] for feature in np.unique(owners))
        ]

    def factors_of(self, variable: int) -> tuple[Array, Array]:
        """Its functions, and their prior variances. Those of a category make its levels' effects alike in size."""
        functions = self._factors[self.roles.variable[self.basis.owners[self._factors]] == variable]
        owners, variances = self.basis.owners[functions], self.variances[functions]
        if len(np.unique(owners)) > 1:
            variances = 1 / np.ptp(self.knots.places[owners], axis=1) ** 2
        return functions, variances

    def design(self, terms: Sequence[Term], with_lines: bool = True) -> Matrix:
        lines = self.basis.factors[:, : self.n_lines * with_lines]
        return self.basis.with_columns(*np.hstack([lines, *(term.factors for term in terms)])).of(self.matrix)

    def owners(self, terms: Sequence[Term]) -> Array:
        """The feature of each column of `design`, or -1 for a pair's."""
        first, second = np.hstack([self.basis.factors[:, : self.n_lines], *(term.factors for term in terms)])
        return np.where(second < 0, self.basis.owners[first], -1)

    def responses(self, terms: Sequence[Term], coef: Array, means: Array) -> Responses:
        """For `coef` (columns of `design`, responses), in the matrix's units. Pairs are less their columns' `means`."""
        basis, edges = self.basis, self.n_lines + np.cumsum([0, *(len(term.shape) for term in terms)])
        values, pairs = basis.values[: self.n_lines, :, None] * coef[: self.n_lines, None], []
        for term, start, stop in zip(terms, edges, edges[1:], strict=False):
            if term.is_pair:
                first, *others = self._surfaces(term, coef[start:stop])
                pairs.append(
                    [first._replace(values=first.values - means[start:stop] @ coef[start:stop]), *others]
                )
            else:
                values[basis.owners[term.factors[0, 0]]] += basis.values[term.factors[0]].T @ coef[start:stop]
        curves = {}
        for feature in range(self.n_lines):
            own = values[feature, _distinct(basis.knots[feature])] if self.roles.curved[feature] else None
            curves[feature] = Curve(feature, *self.knots.distinct(feature), own)
        return Responses(curves, pairs)

    def _surfaces(self, term: Term, coef: Array) -> list[Surface]:
        basis, owners, surfaces = self.basis, self.basis.owners[term.factors], []
        for features in np.unique(owners, axis=1).T:
            own, places = (
                (features == owners.T).all(axis=1),
                [self.step * _distinct(basis.knots[f, :: self.step]) for f in features],
            )
            first, second = (
                basis.values[np.ix_(functions[own], at)]
                for functions, at in zip(term.factors, places, strict=True)
            )
            knots = basis.knots[features[0], places[0]], basis.knots[features[1], places[1]]
            surfaces.append(
                Surface(tuple(features.tolist()), knots, np.einsum("ca,cb,cr->abr", first, second, coef[own]))
            )
        return surfaces


def pair_of(first: tuple[Array, Array], second: tuple[Array, Array], width: int) -> Term:
    """The smoothest products of two variables' functions."""
    variances = np.outer(first[1], second[1])
    # Rounded, so that ties do not fall by the order of a sum.
    order = np.argsort(-np.round(np.log(variances), 6), axis=None, kind="stable")[:width]
    rows, columns = np.unravel_index(order, variances.shape)
    return Term(np.array([first[0][rows], second[0][columns]]), variances[rows, columns] / variances.max())


def _distinct(knots: Array) -> Array:
    return np.unique(knots, return_index=True)[1]

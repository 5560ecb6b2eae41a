"""Choosing the columns, and cross-validating the picks and the regression on them together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...linalg.rounding import GRAM_ROUNDING
from ...linalg.symmetric import eigenpairs
from ...matrix import Array
from ...matrix.sample import has_gaps
from .folds import FoldData
from .gaps import held_out_errors_with_gaps
from .regression import RIDGES, Contest, HeldOut, Picks, held_out_errors
from .search import LARGEST_POOL, Search, column_pool, greedy_columns, select_columns
from .selection import Rule, Selection
from .spectrum import SEARCHED_CELLS, Spectrum

# The best of p chance correlations on n rows grows as log(p) / n, and so does the weight on resembling a target
# within the data. Regions of three fields gain 4 to 9% anywhere from 50 to 100, and tables nothing.
_LOCALITY = 75


@dataclass(frozen=True)
class Sensors:
    """A selection of columns. `selection_ridge` is a variance, on the scale of the matrix."""

    rule: Rule
    selection: Selection
    search: Search | None = None
    selection_ridge: float = 0.0

    @property
    def columns(self) -> Array:
        return self.rule.columns_of(self.selection.order)


def choose(rule: Rule, spectrum: Spectrum, count: int, with_ridge: bool) -> Sensors:
    """Select the columns: for ridge regression, or else for least squares on the fitted rows."""
    search, ridge, constraints = None, 0.0, rule.constraints
    if rule.method == "greedy":
        # Under a budget the count is only a bound, and may be a loose one.
        price = 0 if constraints.cost is None else np.median(constraints.cost[constraints.allowed])
        likely = min(count, constraints.max_cost / price) if price else count
        ridge = spectrum.selection_ridge(likely * rule.columns_per_site) * with_ridge
        if with_ridge and spectrum.n / 8 < likely < count:
            # So few rows favour whatever buys the most picks. The middle power predicts about as well as the best.
            rule = replace(rule, constraints=replace(constraints, price_powers=(0.5,)))
        if with_ridge and rule.is_target is not None and rule.is_target.any():
            surplus = np.count_nonzero(constraints.allowed) / spectrum.n
            rule = replace(rule, locality=_LOCALITY * np.log(max(surplus, 1)) / spectrum.n)
        search = greedy_columns(rule, spectrum, count, ridge)
    return Sensors(rule, select_columns(rule, spectrum, spectrum.k, np.array([count]), search), search, ridge)


def affordable_folds(count: int, n_folds: int) -> Array:
    """Which of the default folds to run for this many columns. Each costs the count's square or more."""
    affordable = np.clip(round(n_folds * (600 / count) ** 2), min(2, n_folds), n_folds)
    return ((np.arange(affordable) + 0.5) * n_folds / affordable).astype(np.intp)


def validated(sensors: Sensors, spectrum: Spectrum, data: FoldData) -> HeldOut:
    """The regression's ridge, and the held-out errors of picking and predicting in this way.

    Each fold picks again, from the picks, their shortlist and a pool of other columns. The pool shrinks as the
    record grows, since the picks then owe less to any one fold.
    """
    rule, columns = sensors.rule, sensors.columns
    size = np.clip((SEARCHED_CELLS + 1536 * len(columns)) / spectrum.n - 32, 0, LARGEST_POOL)
    shortlist = columns if sensors.search is None else np.union1d(sensors.search.candidates, columns)
    candidates = np.union1d(column_pool(rule, spectrum, size), shortlist)
    own, count = rule.within(candidates), len(sensors.selection.order)
    contest = Contest(
        candidates,
        partial(_fold_picks, own, spectrum.k, count, sensors.selection_ridge),
        Picks(np.searchsorted(candidates, columns), rule.ends(sensors.selection.order)),
        own.noise,
        np.isin(candidates, data.target_columns),
        len(data.target_columns),
        spectrum.mean_square * RIDGES,
    )
    return (held_out_errors_with_gaps if has_gaps(data.matrix) else held_out_errors)(data, contest)


def _fold_picks(rule: Rule, k: int, count: int, ridge: float, X: Array, Y: Array, n: float) -> Picks:
    """The method again, on a fold's training rows. A mixture keeps the count that it gave on all the rows."""
    counts = np.array([count])
    if rule.method == "greedy":
        picks = rule.greedy_picks(X, Y, n, ridge, count)
        order = rule.select(np.linalg.norm(X, axis=0)[:, None], counts, picks).order
    else:
        vectors = _right_vectors(X, Y, max(k, count) if rule.method == "deim" else k)
        k = min(k, vectors.shape[1])
        if rule.method == "deim":
            order = rule.select(vectors[:, :k], counts, rule.deim_picks(vectors, k, count)).order
        else:
            plain = replace(rule, method="leverage")
            order = plain.select(vectors[:, :k], counts).order
    return Picks(rule.columns_of(order), rule.ends(order))


def _right_vectors(X: Array, Y: Array, count: int) -> Array:
    """The entries, for the columns X, of the leading right singular vectors of the data for which Y stands: Xᵀu / s."""
    is_wide = len(Y) <= Y.shape[1]
    energies, vectors = (
        part[..., :count] for part in eigenpairs(Y @ Y.T if is_wide else Y.T @ Y, min(count, *Y.shape))
    )
    kept = energies > GRAM_ROUNDING * energies.max(initial=0)
    lengths = np.sqrt(energies[kept])
    left = vectors[:, kept] if is_wide else Y @ vectors[:, kept] / lengths
    return X.T @ left / lengths if kept.any() else np.ones((X.shape[1], 1))

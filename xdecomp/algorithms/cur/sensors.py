"""Choosing the columns and both ridges, by cross-validating the picks and the regression together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...linalg.roots import gram_root
from ...linalg.selection import first_best
from ...matrix import Array
from ...runtime import report
from .constraints import Constraints
from .folds import SAMPLE, SHORT_RECORD, Fold, Folds
from .gaps import GappyFolds
from .regression import FoldRegression, HeldOut, best_ridge
from .selection import Rule, Selection
from .spectrum import MOST_REPICKED, Search, Spectrum, column_pool, greedy_columns, select_columns

# The picks' ridge, as a share of the mean square, with which the regression's ridge is first chosen.
_FIRST_RIDGE = 0.03
# The picks' ridge as a share of the regression's. The held-out error is too flat in it to search for directly,
# and a third was best on average over splits of OSTIA, Pacific winters and zipcode digits.
_SELECTION_SHARE = 1 / 3
# Folds cost the cube of the count. Past this, they run only where the caller asks for them.
MOST_VALIDATED = 500

# The folds over some candidate columns.
FoldsOf = Callable[[Array], Folds]


@dataclass
class Sensors:
    """A selection of columns. The ridges are variances, on the scale of the matrix."""

    rule: Rule
    selection: Selection
    search: Search | None
    selection_ridge: float = 0.0
    ridge: float = 0.0
    held_out: HeldOut | None = None
    # The folds that chose `selection_ridge`, until `validated` has used them again.
    folds: Folds | None = None


def picks_afresh(n: int, count: int) -> bool:
    """Whether each fold picks among all the columns. On a long record, picks owe little to any one fold."""
    return n <= SHORT_RECORD and count <= MOST_REPICKED


def choose(rule: Rule, spectrum: Spectrum, count: int, folds_of: FoldsOf | None) -> Sensors:
    """Select the columns. On a short record, greedy allows for a ridge that these folds choose."""
    folds, search, ridge = None, None, 0.0
    if rule.method == "greedy":
        if folds_of is not None and spectrum.n <= SHORT_RECORD:
            rule, ridge, folds = _tuned(rule, spectrum, count, folds_of)
        search = greedy_columns(rule, spectrum, count, ridge)
    selection = select_columns(rule, spectrum, spectrum.k, np.array([count]), search)
    return Sensors(rule, selection, search, ridge, folds=folds)


def _tuned(rule: Rule, spectrum: Spectrum, count: int, folds_of: FoldsOf) -> tuple[Rule, float, Folds | None]:
    """The picks' ridge, and under a budget the rule with the power of the price that predicts best."""
    first, constraints = _FIRST_RIDGE * spectrum.mean_square, rule.constraints
    rules = [
        replace(rule, constraints=replace(constraints, price_powers=(power,)))
        for power in constraints.price_powers
    ]
    if constraints.max_cost < np.inf:
        # The count is then only a bound, and may be a loose one.
        count = max(len(greedy_columns(rules[0], spectrum, count, first).picks), 1)
    if count > MOST_REPICKED:
        return rule, 0.0, None
    folds = folds_of(column_pool(rule, spectrum, spectrum.n, count))
    ridges, errors = zip(
        *(best_ridge(_regressions(each, spectrum, folds, count, first), spectrum) for each in rules),
        strict=True,
    )
    best = first_best(-np.array(errors))
    return rules[best], _SELECTION_SHARE * ridges[best], folds


def validated(sensors: Sensors, spectrum: Spectrum, folds_of: FoldsOf, gappy: GappyFolds | None) -> Sensors:
    """With the regression's ridge, and the held-out errors of picking and predicting in this way."""
    rule, order, count = sensors.rule, sensors.selection.order, len(sensors.selection.order)
    is_afresh = sensors.folds is not None or picks_afresh(spectrum.n, count)
    folds, sensors.folds = sensors.folds or folds_of(_candidates(sensors, rule, spectrum)), None
    if is_afresh or len(folds.candidates) > count:
        regressions = _regressions(rule, spectrum, folds, count, sensors.selection_ridge)
    else:
        regressions = _with_picks(rule, folds, order)
    ridge = best_ridge(regressions, spectrum)[0]
    sizes = np.array([fold.n_test for fold in folds.folds])
    spread, p = None, len(spectrum.squares)
    if gappy is not None:
        by_count = gappy.errors_by_count([each.columns for each in regressions], rule.noise, ridge, count)
    else:
        by_count = np.array([each.errors_by_count(ridge, count) for each in regressions]) / sizes[:, None]
        if folds.sample_weight is not None:
            # A ratio estimator: the sample gives the share that is unexplained, and the data its size.
            by_count *= p * spectrum.mean_square / (np.vdot(folds.Y, folds.Y) / folds.sample_weight or 1)
    # With several rows a pick, the fitted rows show well enough how the error is spread, and cost no pass.
    if folds.sample_weight is None and (p <= SAMPLE or spectrum.n < 4 * count):
        if is_afresh and len(folds.candidates) < p:
            # The pool may lack some picks, and the picks alone need fewer stand-in rows.
            del folds, regressions
            folds = folds_of(np.sort(order))
        spread, final = np.zeros(p), _with_picks(rule, folds, order)
        for positions, slab in folds.slabs():
            spread[positions] = sum(each.errors_by_column(ridge, positions, slab) for each in final)
    return replace(sensors, ridge=ridge, held_out=HeldOut(by_count, sizes / sizes.sum(), spread))


def _candidates(sensors: Sensors, rule: Rule, spectrum: Spectrum) -> Array:
    """What the folds pick among: a pool of all the columns, greedy's shortlist, or just the picks."""
    order = sensors.selection.order
    if picks_afresh(spectrum.n, len(order)):
        # A fold's singular vectors need the barred columns too.
        anywhere = (
            rule if rule.method == "greedy" else replace(rule, constraints=Constraints.none(len(rule.noise)))
        )
        return np.union1d(column_pool(anywhere, spectrum, spectrum.n, len(order)), order)
    if sensors.search is not None and len(order) <= MOST_REPICKED:
        return np.union1d(sensors.search.candidates, order)
    return np.sort(order)


def _with_picks(rule: Rule, folds: Folds, order: Array) -> list[FoldRegression]:
    picks, noise = np.searchsorted(folds.candidates, order), rule.noise[folds.candidates]
    return [FoldRegression(folds, fold, picks, noise) for fold in folds.folds]


def _regressions(
    rule: Rule, spectrum: Spectrum, folds: Folds, count: int, ridge: float
) -> list[FoldRegression]:
    own, regressions = rule.within(folds.candidates), []
    for fold in folds.folds:
        picks = _fold_picks(own, folds, fold, spectrum.k, count, ridge)
        regressions.append(FoldRegression(folds, fold, picks, own.noise))
        report("cross-validating", len(regressions), len(folds.folds))
    return regressions


def _fold_picks(rule: Rule, folds: Folds, fold: Fold, k: int, count: int, ridge: float) -> Array:
    """The method again, on the fold's training rows. A mixture keeps the count that it gave on all the rows."""
    X, Y, counts = fold.parts(folds.X)[0], fold.parts(folds.Y)[0], np.array([count])
    if rule.method == "greedy":
        picks = rule.greedy_picks(X, Y, fold.n_train, ridge, count)
        return rule.select(np.linalg.norm(X, axis=0)[:, None], counts, picks).order
    # The rows of the root are s·uᵀ, from the smallest up, and the right singular vectors are Xᵀu / s.
    root = gram_root(Y @ Y.T)[::-1][: max(k, count)]
    vectors = X.T @ root.T / np.vecdot(root, root) if len(root) else np.ones((X.shape[1], 1))
    k = min(k, vectors.shape[1])
    if rule.method == "deim":
        return rule.select(vectors[:, :k], counts, rule.deim_picks(vectors, k, count)).order
    return replace(rule, method="leverage").select(vectors[:, :k], counts).order

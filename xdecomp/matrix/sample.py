"""A matrix as one fold or resample sees it: filled, centred and standardised on its own rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..runtime import memory_budget
from .batch import side_by_side
from .blocks import Array
from .store import Recipe, Store, pick
from .survey import Moments, survey
from .view import Known, Matrix

# Centring inside a product cancels the digits of mean / deviation. Beyond this, tiles are centred first.
CENTRING_LIMIT = 30
# A spread this small beside the mean is rounding, as between 0.3 and 0.1 + 0.2.
ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Sample:
    """``matrix = (original - center) / scale``, over all rows. Columns that do not vary are zero.

    `weights` sum to the number of rows in the sample, and `weighted` has each row times the root of its own.
    """

    matrix: Matrix
    weighted: Matrix
    weights: Array
    center: Array
    scale: Array
    varies: Array
    #: Its position among the samples of `over_samples`.
    number: int = 0


def effective_rows(weights: Array) -> float:
    """``(Σw)² / Σw²``: the number of equally weighted rows that carry as much information."""
    return float(weights.sum() ** 2 / (weights @ weights))


def shifts(store: Store, mean: Array, scatter: Array, weight: float, limit: float = CENTRING_LIMIT) -> Array:
    """What to subtract from each column as it is read: the mean, where centring within a product would cancel."""
    cancels = weight * mean**2 > limit**2 * scatter
    if store.is_sparse:
        # Implicit zeros cannot be shifted.
        cancels &= (
            store.counts is not None and pick(store.counts, store.recipe.columns) >= store.source.shape[0]
        )
    return np.where(cancels & (scatter > weight * (ROUNDING * mean) ** 2), mean, 0)


def has_gaps(matrix: Matrix) -> bool:
    return matrix.root.recipe.fill is not None


def with_gaps(matrix: Matrix) -> Matrix:
    """The same with NaN where gaps were filled, for `to_dense` alone."""
    store = matrix.store
    return replace(matrix, root=store.read_as(replace(store.recipe, fill=None)), rows=None, columns=None)


def _uncentred(matrix: Matrix) -> tuple[Matrix, Array]:
    """A view and an offset for each column, whose difference is the matrix.

    One extreme cell spoils the mean of all the rows, so a sample takes its own from the stored values.
    """
    left, right = matrix.left, matrix.right
    if left is None or right is None or left.shape[1] > 1 or np.any(left != 1):
        return matrix, np.zeros(matrix.shape[1])
    return replace(matrix, left=None, right=None, known=Known(), known_of_rows=Known()), right[:, 0]


def _is_plain(view: Matrix) -> bool:
    """Whether it is only the stored columns, scaled."""
    return not view.row_axis and view.row_scale is None and view.left is None


def _unit(view: Matrix) -> Array:
    return np.ones(view.shape[1]) if view.column_scale is None else view.column_scale


def resample(
    matrix: Matrix, weights: Array, *, center: bool, standardize: bool, moments: Moments | None = None
) -> Sample:
    """The same rows and columns, with gaps filled from, and centred and standardised on, these row weights.

    A weight of 0 holds a row out. Standardising also centres, and gives each column back the mean square
    that it has in `matrix`, so feature weights survive. It takes one read, or none given the `moments` of the
    stored values, and one more of any columns whose mean in the sample is far larger than their spread. The
    Gram matrix of `moments` becomes the sample's, in place.
    """
    count = int(np.count_nonzero(weights))
    weights, (view, offset) = weights * (count / weights.sum()), _uncentred(matrix)
    unit, gram = _unit(view), None
    if _is_plain(view):
        stored, moved, moments = _stored_moments(view, weights, moments)
        view, offset = stored, offset - moved * unit
        mean, scatter, gram = moments.mean * unit, moments.scatter * unit**2, moments.gram
        noise = (
            ROUNDING * (moments.mean + (0 if (shift := view.store.recipe.shift) is None else shift)) * unit
        )
    else:
        sums, squares = (part[:, 0] for part in view.moments(weights[:, None]))
        mean, scatter = sums / count, np.maximum(squares - sums**2 / count, 0)
        noise = np.sqrt(ROUNDING * squares)
    level = mean if center or standardize else offset
    squares = scatter + count * (mean - level) ** 2
    varies, scale = squares > count * noise**2, np.ones(len(mean))
    if standardize:
        target = matrix.known.weighted_squares
        target = (matrix.column_squares() if target is None else target) / len(weights)
        varies &= target > 0
        scale[varies] = np.sqrt(squares[varies] / count / target[varies])
    factor = varies / scale
    if gram is not None:
        gram *= np.outer(unit * factor, unit * factor)
        if (rest := (mean - level) * factor).any():
            gram += np.outer(rest, rest) * count
    own = (view.minus(np.ones(len(weights)), level) if level.any() else view).scaled(factor)
    weighted = replace(own.T.scaled(np.sqrt(weights)).T, known=Known(squares * factor**2, gram))
    return Sample(own, weighted, weights, level - offset, scale, varies)


def _stored_moments(view: Matrix, weights: Array, moments: Moments | None) -> tuple[Matrix, Array, Moments]:
    """The view with the sample's own fill and shifts, how far those move each column, and the moments after."""
    store, count, fill = view.store, weights.sum(), None
    if store.recipe.fill is not None:
        facts = survey(store.read_as(replace(store.recipe, fill=None)), weights=weights)
        moments = Moments(count, facts.mean, facts.scatter)
        fill = facts.mean + (0 if store.recipe.shift is None else store.recipe.shift)
    elif moments is None:
        # As a product, which the samples of a batch share.
        sums, squares = (part[:, 0] for part in replace(view, column_scale=None).moments(weights[:, None]))
        moments = Moments(count, sums / count, squares - sums**2 / count)
        if (unsure := np.flatnonzero(moments.scatter < squares / (10 * CENTRING_LIMIT) ** 2)).size:
            facts = survey(store.apply(Recipe(columns=unsure)), weights=weights)
            moments.mean[unsure], moments.scatter[unsure] = facts.mean, facts.scatter
    # A store of its own costs a sample the shared product, so it waits for a higher limit than the whole did.
    moved = shifts(store, moments.mean, moments.scatter, count, 10 * CENTRING_LIMIT)
    if fill is None and not moved.any():
        return view, moved, moments
    shift = (moved if moved.any() else None) if store.recipe.shift is None else store.recipe.shift + moved
    own = replace(view, root=store.apply(Recipe(fill=fill, shift=shift)), rows=None, columns=None)
    return own, moved, replace(moments, mean=moments.mean - moved)


class SharedBlocks:
    """The blocks of rows that samples have in common, as folds do, each with its Gram matrix, from one read.

    A sample adds up its own blocks. Subtracting the others from the whole would cancel an extreme cell badly.
    """

    def __init__(self, store: Store, base: Array, labels: Array) -> None:
        self.base, order = base, np.argsort(labels, kind="stable")
        blocks = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        self.blocks = [rows for rows in blocks if base[rows[0]]]

        self.nbytes = 8 * len(self.blocks) * store.shape[1] ** 2

        def measure(rows: Array) -> Moments:
            facts = survey(store.apply(Recipe(rows)), with_gram=True, weights=base[rows])
            return Moments(base[rows].sum(), facts.mean, facts.scatter, facts.gram)

        if store.in_memory:
            self.moments = [measure(rows) for rows in self.blocks]
        else:
            self.moments = side_by_side(measure, self.blocks, Matrix(store), 16 * store.shape[1] ** 2)

    @classmethod
    def of(cls, matrix: Matrix, weights_list: Sequence[Array]) -> SharedBlocks | None:
        """None where the samples share too little, or differ in how their gaps are filled."""
        view, store = _uncentred(matrix)[0], matrix.store
        if not (_is_plain(view) and store.recipe.fill is None and store.can_sweep(0)):
            return None
        # Rows are in one block if their weights are in the same proportions, which a random mixture tells.
        base = reduce(np.maximum, weights_list).astype(float)
        mixture = np.random.default_rng(0).random(len(weights_list))
        signature = sum(share * weights for share, weights in zip(mixture, weights_list, strict=True))
        labels = np.unique(np.round(signature / np.where(base > 0, base, 1), 12), return_inverse=True)[1]
        count, (rows, columns) = labels.max() + 1, matrix.shape
        # Adding a block's Gram matrix costs about as much as forming it from 256 rows.
        if count * 256 > max(rows, 256 * len(weights_list)) or 16 * count * columns**2 > memory_budget():
            return None
        return cls(store, base, labels)

    def moments_of(self, weights: Array) -> Moments:
        """Under these weights, scaled to sum to the number of rows that have any."""
        weights = weights * (np.count_nonzero(weights) / weights.sum())
        shares = np.array([weights[rows[0]] / self.base[rows[0]] for rows in self.blocks])
        used = [(share, own) for share, own in zip(shares, self.moments, strict=True) if share]
        totals = np.array([share * own.weight for share, own in used])
        # Measured from the first block's mean, so that a constant column gives exactly zero.
        gaps = np.array([own.mean for _, own in used]) - used[0][1].mean
        offset = totals @ gaps / totals.sum()
        gram = ((gaps - offset).T * totals) @ (gaps - offset)
        for share, own in used:
            gram += share * own.gram
        return Moments(totals.sum(), used[0][1].mean + offset, np.maximum(gram.diagonal(), 0), gram)

"""A matrix as one fold or resample sees it: filled, adjusted, centred and standardised on its own rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import call
from typing import Any

import numpy as np

from ..runtime import memory_budget
from .batch import side_by_side
from .blocks import Array
from .regression import LEAST_RESIDUAL, DesignSums, design_sums, regress, without_fill
from .store import Baseline, Recipe, Store, pick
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
    Where the original is adjusted, ``design_of(original)[:, 1:] @ slopes`` is subtracted along with `center`.
    """

    matrix: Matrix
    weighted: Matrix
    weights: Array
    center: Array
    scale: Array
    varies: Array
    #: Its position among the samples of `over_samples`.
    number: int = 0
    slopes: Array | None = None

    def anomalies(self, original: Matrix, rows: Array) -> Matrix:
        """These rows of `matrix`, but with the values of the columns that do not vary in the sample."""
        view = original.select(rows=rows)
        if (design := design_of(view)) is None or self.slopes is None:
            return view.minus(np.ones(len(rows)), self.center).scaled(1 / self.scale)
        return view.minus(design, np.vstack([self.center, self.slopes]).T).scaled(1 / self.scale)


@dataclass(frozen=True)
class BlockMoments(Moments):
    """With the columns' products with the design, where there is one."""

    cross: Array | None = None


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
    return replace(matrix, root=without_fill(matrix.store), rows=None, columns=None)


def design_of(matrix: Matrix) -> Array | None:
    """Ones and the covariates, (rows, 1 + q), if the matrix is its stored columns less their regression on these."""
    return matrix.left if matrix.is_adjusted else None


def less_baseline(view: Matrix, design: Array | None, coef: Array) -> Matrix:
    """Stored columns less ``design @ coef.T``. Without a design, `coef` (p, 1) holds their centres."""
    if design is not None:
        return replace(view.minus(design, coef), is_adjusted=True)
    return view.minus(np.ones(view.shape[0]), coef) if coef.any() else view


def uncentred(matrix: Matrix) -> tuple[Matrix, Array]:
    """A view, and each column's offset (p, 1 + q) along ones and any covariates, whose difference is the matrix.

    One extreme cell spoils the mean of all the rows, so a sample takes its own from the stored values.
    """
    left, right = matrix.left, matrix.right
    if (
        left is None
        or right is None
        or not (matrix.is_adjusted or (left.shape[1] == 1 and np.all(left == 1)))
    ):
        return matrix, np.zeros((matrix.shape[1], 1))
    return replace(
        matrix, left=None, right=None, known=Known(), known_of_rows=Known(), is_adjusted=False
    ), right


def _is_plain(view: Matrix) -> bool:
    """Whether it is only the stored columns, scaled."""
    return not view.row_axis and view.row_scale is None and view.left is None


def _unit(view: Matrix) -> Array:
    return np.ones(view.shape[1]) if view.column_scale is None else view.column_scale


def resample(
    matrix: Matrix, weights: Array, *, center: bool, standardize: bool, moments: Moments | None = None
) -> Sample:
    """The same rows and columns, with gaps filled from, and centred and standardised on, these row weights.

    A weight of 0 holds a row out. An adjusted matrix is regressed on its covariates anew. Standardising also
    centres, and gives each column back the mean square that it has in `matrix`, so feature weights survive.
    It takes one read, or none given the `moments` of the stored values, and one more of any columns whose mean
    in the sample is far larger than their spread. The Gram matrix of `moments` becomes the sample's, in place.
    """
    count, design = int(np.count_nonzero(weights)), design_of(matrix)
    weights, (view, offset) = weights * (count / weights.sum()), uncentred(matrix)
    unit, gram = _unit(view), None
    if _is_plain(view):
        view, moved, moments, coef = _stored_moments(view, design, weights, moments)
        offset = raised(offset, -moved * unit)
        mean, scatter, gram = coef * unit[:, None], moments.scatter * unit**2, moments.gram
        noise = (
            ROUNDING * (moments.mean + (0 if (shift := view.store.recipe.shift) is None else shift)) * unit
        )
    else:
        mean, squares = (part / count for part in view.moments(weights[:, None]))
        scatter = count * np.maximum(squares - mean**2, 0)[:, 0]
        noise = np.sqrt(ROUNDING * count * squares[:, 0])
    level = mean if center or standardize or design is not None else offset
    squares = scatter + count * (rest := (mean - level)[:, 0]) ** 2
    varies, scale = squares > count * noise**2, np.ones(len(mean))
    if standardize:
        target = matrix.known.weighted_squares
        target = (matrix.column_squares() if target is None else target) / len(weights)
        varies &= target > 0
        scale[varies] = np.sqrt(squares[varies] / count / target[varies])
    factor = varies / scale
    if gram is not None:
        gram *= np.outer(unit * factor, unit * factor)
        if (rest := rest * factor).any():
            gram += np.outer(rest, rest) * count
    own = less_baseline(view, design, level).scaled(factor)
    weighted = replace(own.T.scaled(np.sqrt(weights)).T, known=Known(squares * factor**2, gram))
    change = (level - offset).T
    return Sample(
        own, weighted, weights, change[0], scale, varies, slopes=None if design is None else change[1:]
    )


def resample_all(
    matrix: Matrix, weights_list: Sequence[Array], *, center: bool, standardize: bool
) -> list[Sample]:
    """`resample` for each set of weights. Plain stored columns give all their moments in one product."""
    view = uncentred(matrix)[0]
    moments: Sequence[Moments | None] = [None] * len(weights_list)
    if weights_list and _is_plain(view) and not has_gaps(matrix) and design_of(matrix) is None:
        weights = np.array([own * (np.count_nonzero(own) / own.sum()) for own in weights_list])
        sums, squares = (
            np.ascontiguousarray(part.T) for part in replace(view, column_scale=None).moments(weights.T)
        )
        totals = map(DesignSums, sums[:, :, None], squares)
        moments = [_moments_from(own, view.store, row) for own, row in zip(totals, weights, strict=True)]
    return [
        resample(matrix, weights, center=center, standardize=standardize, moments=own)
        for weights, own in zip(weights_list, moments, strict=True)
    ]


def _stored_moments(
    view: Matrix, design: Array | None, weights: Array, moments: Moments | None
) -> tuple[Matrix, Array, Moments, Array]:
    """The view with the sample's own fill and shifts, and how far those move each column.

    Then the moments after that, whose scatter is about the baseline, and the baseline's coefficients (p, 1 + q).
    """
    store, count, is_filled = view.store, weights.sum(), view.store.recipe.fill is not None
    sums = DesignSums(cross) if (cross := getattr(moments, "cross", None)) is not None else None
    if is_filled and design is None:
        facts = survey(without_fill(store), weights=weights)
        moments = Moments(count, facts.mean, facts.scatter)
    elif moments is None or (design is not None and sums is None):
        sums = design_sums(view, np.ones((len(weights), 1)) if design is None else design, weights, is_filled)
        moments = _moments_from(sums, store, weights)
    coef = moments.mean[:, None]
    if design is not None and sums is not None:
        coef, explained, projections = regress(view, design, weights, sums, moments.mean)
        scatter = moments.scatter - explained
        gram = None if moments.gram is None else moments.gram - projections @ projections.T
        moments = Moments(count, moments.mean, scatter * (scatter > LEAST_RESIDUAL * moments.scatter), gram)
    # A store of its own costs a sample the shared product, so it waits for a higher limit than the whole did.
    moved = shifts(store, moments.mean, moments.scatter, count, 10 * CENTRING_LIMIT)
    if not is_filled and not moved.any():
        return view, moved, moments, coef
    shift: Any = store.recipe.shift
    fill = baseline(design, raised(coef, 0 if shift is None else shift)) if is_filled else None
    shift = (moved if moved.any() else None) if shift is None else shift + moved
    own = replace(view, root=store.apply(Recipe(fill=fill, shift=shift)), rows=None, columns=None)
    return own, moved, replace(moments, mean=moments.mean - moved), raised(coef, -moved)


def _moments_from(sums: DesignSums, store: Store, weights: Array) -> Moments:
    """Columns whose sums cancel are surveyed."""
    count, totals = weights.sum(), sums.cross[:, 0]
    present = count if sums.lost is None else np.maximum(count - sums.lost[:, 0], ROUNDING * count)
    mean, scatter = totals / present, sums.squares - totals**2 / present
    if (unsure := np.flatnonzero(scatter < sums.squares / (10 * CENTRING_LIMIT) ** 2)).size:
        facts = survey(without_fill(store).apply(Recipe(columns=unsure)), weights=weights)
        mean[unsure], scatter[unsure] = facts.mean, facts.scatter
    return Moments(count, mean, scatter)


def baseline(design: Array | None, coef: Array) -> Array | Baseline:
    """What coefficients (p, 1 + q) give, as a recipe takes it."""
    return coef[:, 0] if design is None else Baseline(design, coef)


def raised(coef: Array, amount: Any) -> Array:
    """Coefficients (p, 1 + q) with this added to their intercepts."""
    return np.column_stack([coef[:, 0] + amount, coef[:, 1:]])


class SharedBlocks:
    """The blocks of rows that samples have in common, as folds do, each with its Gram matrix, from one read.

    A sample adds up its own blocks. Subtracting the others from the whole would cancel an extreme cell badly.
    """

    def __init__(self, store: Store, base: Array, labels: Array, design: Array | None = None) -> None:
        self.base, order = base, np.argsort(labels, kind="stable")
        blocks = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        self.blocks = [rows for rows in blocks if base[rows[0]]]

        self.nbytes = 8 * len(self.blocks) * store.shape[1] ** 2

        def measure(rows: Array) -> Moments:
            facts = survey(store.apply(Recipe(rows)), with_gram=True, weights=base[rows])
            return Moments(base[rows].sum(), facts.mean, facts.scatter, facts.gram)

        def cross(rows: Array) -> Array:
            return Matrix(store.apply(Recipe(rows))).T @ (pick(design, rows) * base[rows, None])

        steps = (measure,) if design is None else (measure, cross)
        tasks: list[Any] = [partial(step, rows) for rows in self.blocks for step in steps]
        state = 16 * store.shape[1] ** 2 / len(steps)
        found = [*map(call, tasks)] if store.in_memory else side_by_side(call, tasks, Matrix(store), state)
        self.moments, self.crosses = found[:: len(steps)], None if design is None else found[1::2]

    @classmethod
    def of(cls, matrix: Matrix, weights_list: Sequence[Array]) -> SharedBlocks | None:
        """None where the samples share too little, or differ in how their gaps are filled."""
        view, store = uncentred(matrix)[0], matrix.store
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
        return cls(store, base, labels, design_of(matrix))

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
        cross = None if self.crosses is None else np.tensordot(shares, self.crosses, 1)
        scatter = np.maximum(gram.diagonal(), 0)
        return BlockMoments(totals.sum(), used[0][1].mean + offset, scatter, gram, cross)

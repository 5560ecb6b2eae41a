"""Each stored column's least-squares regression on a few covariates, from one read, with or without gaps.

A design is an array (rows, 1 + q) whose first column is ones.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from . import planner
from .blocks import Array, Block, with_values
from .device import to_host
from .products import replay
from .store import Partial, Store
from .view import Matrix

#: A column whose covariates leave less than this share of its scatter has only rounding left.
LEAST_RESIDUAL = 1e-11
# A combination of the covariates with less than this share of its usual weight in some rows is not seen there.
_UNSEEN = 1e-9


class DesignSums(NamedTuple):
    """For columns X, the design Z and row weights W: `cross` is XᵀWZ (p, 1 + q), and `squares` is (X∘X)ᵀw.

    Gaps count as 0. `lost` (p, pairs) is what they take from each column's own ZᵀWZ, at the entries of `_pairs`.
    """

    cross: Array
    squares: Any = None
    lost: Array | None = None


class Regression(NamedTuple):
    """`coef` is (p, 1 + q). `explained` is the part of each column's scatter that the fit takes away.

    Without gaps, ``projections @ projections.T`` is what it takes from the centred Gram matrix.
    """

    coef: Array
    explained: Array
    projections: Array


def design_sums(view: Matrix, design: Array, weights: Array, has_gaps: bool) -> DesignSums:
    """Of the view's stored values, in one read."""
    if not has_gaps:
        # As a product, which the samples of a batch share.
        response = replace(view, column_scale=None).sweep(
            None, replay, design * weights[:, None], weights[:, None]
        )
        return DesignSums(response.back, response.squares[:, 0])
    store, pairs = without_fill(view.store), _pairs(design)
    if store.natural_axis:
        return DesignSums(*store.sweep(1, _column_tile, shared=(design, weights, pairs)).stacks)
    return DesignSums(*store.sweep(0, _row_tile, (design, weights), (pairs,)).totals)


def without_fill(store: Store) -> Store:
    return store.read_as(replace(store.recipe, fill=None))


def _pairs(design: Array) -> tuple[Array, ...]:
    """The entries of ZᵀZ's upper triangle that any row adds to. The levels of one category never meet."""
    sizes = np.abs(design)
    return np.nonzero(np.triu(sizes.T @ sizes))


def _column_tile(tile: Block, *operands: Any) -> Partial:
    return Partial(stacks=_row_tile(to_host(tile).T, *operands).totals)


def _row_tile(tile: Block, design: Array, weights: Array, pairs: tuple[Array, Array]) -> Partial:
    gaps: Any
    if sp.issparse(tile):
        absent = np.isnan(tile.data)
        values, gaps = with_values(tile, np.where(absent, 0, tile.data)), with_values(tile, absent * 1.0)
    else:
        absent = np.isnan(tile := to_host(tile))
        values, gaps = np.where(absent, 0, tile), absent * 1.0
    weighted = design * weights[:, None]
    lost = gaps.T @ (weighted[:, pairs[0]] * design[:, pairs[1]])
    return Partial((values.T @ weighted, (values * values).T @ weights, lost))


def regress(view: Matrix, design: Array, weights: Array, sums: DesignSums, mean: Array) -> Regression:
    """The regression over the rows that have weight, given their `design_sums` and the columns' means.

    A level that only held-out rows have, as when whole batches are held out, is measured on those rows, for
    one more read: their own level is no part of any score. Where a column has no value at a level, it gets
    its mean there.
    """
    scales, vectors = np.linalg.eigh(design.T @ design / len(design))
    basis = _whitened(scales, vectors)
    shares, vectors = np.linalg.eigh(basis.T @ _gram(design, weights / weights.sum()) @ basis)
    is_seen, start = shares > _UNSEEN, np.outer(mean, np.eye(design.shape[1])[0])
    fit = _least_squares(design, weights, sums, basis @ vectors[:, is_seen], start)
    if is_seen.all():
        return fit
    unseen = basis @ vectors[:, ~is_seen]
    novel = 1.0 * np.any(np.abs(design @ unseen) > _UNSEEN**0.5, axis=1)
    own = design_sums(view, design, novel, sums.lost is not None)
    return fit._replace(coef=_least_squares(design, novel, own, unseen, fit.coef).coef)


def _gram(design: Array, weights: Array) -> Array:
    return (design.T * weights) @ design


def _whitened(values: Array, vectors: Array) -> Array:
    kept = values > 1e-14 * values.max()
    return vectors[:, kept] / np.sqrt(values[kept])


def _least_squares(
    design: Array, weights: Array, sums: DesignSums, directions: Array, start: Array
) -> Regression:
    """The best coefficients of the form ``start + steps @ directions.T``."""
    gram = _gram(design, weights)
    basis = directions @ _whitened(*np.linalg.eigh(directions.T @ gram @ directions))
    steps = (sums.cross - start @ gram) @ basis
    explained = np.vecdot(steps, steps)
    if sums.lost is not None:
        (first, second), gappy = _pairs(design), np.flatnonzero(sums.lost[:, 0])
        for own in np.array_split(gappy, len(gappy) * gram.size // planner.TILE_CELLS + 1):
            lost = np.zeros((len(own), *gram.shape))
            lost[:, first, second] = lost[:, second, first] = sums.lost[own]
            targets = steps[own] + (start[own, None] @ lost)[:, 0] @ basis
            # The ridge leaves the start as it is along whatever a column's own rows do not show.
            grams = (1 + _UNSEEN) * np.eye(basis.shape[1]) - basis.T @ lost @ basis
            steps[own] = np.linalg.solve(grams, targets[:, :, None])[:, :, 0]
            explained[own] = np.vecdot(steps[own], targets + _UNSEEN * steps[own])
    return Regression(start + steps @ basis.T, explained, steps)

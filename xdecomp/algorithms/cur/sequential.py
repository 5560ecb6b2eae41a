"""The rules that pick one column at a time, each pick allowing for those before it. Rows are picked alike."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...linalg.roots import whitening, with_fewer_columns
from ...linalg.rounding import DATA_ROUNDING, GRAM_ROUNDING
from ...linalg.selection import TIE, best_first, first_best
from ...linalg.symmetric import eigenpairs
from ...matrix import Array, rows_times
from ...runtime import report
from .constraints import Constraints

# A downdated figure loses digits as it shrinks. Under this share of its start, all are computed afresh.
_REFRESH_SHARE = 1e-4
# By then the picks far outnumber the directions searched, and one more hardly changes the others' gains.
_MOST_STEPS = 1024


def deim(vectors: Array, k: int, count: int, constraints: Constraints) -> list[int]:
    """Interpolation points for the singular vectors V, of shape (columns, r).

    The first k are the pivots of QR on V[:, :k].T (Drmač and Gugercin 2016). Each later vector adds the point
    where the earlier ones interpolate it worst (Chaturantabut and Sorensen 2010). When the vectors run out, a
    pick is the one that adds most to the volume det(V[picks].T @ V[picks]).
    """
    picks, leading = list[int](), np.ascontiguousarray(vectors[:, :k])

    def pick(merits: Array) -> bool:
        if len(picks) < len(constraints.include):
            picks.append(int(constraints.include[len(picks)]))
            return True
        merits = merits * constraints.open_after(picks)
        if found := len(picks) < count and merits.max() > TIE**2:
            picks.append(first_best(merits))
        return found

    residuals, basis = np.vecdot(leading, leading), np.empty((0, k))
    while len(picks) < k and pick(residuals):
        direction = leading[picks[-1]]
        for _ in range(2):
            direction = direction - (basis @ direction) @ basis
        if (length := np.linalg.norm(direction)) > TIE:
            basis = np.vstack([basis, direction / length])
            residuals -= (leading @ basis[-1]) ** 2
    for j in range(k, min(vectors.shape[1], count)):
        fitted = vectors[:, :j] @ np.linalg.lstsq(vectors[picks, :j], vectors[picks, j])[0]
        pick((vectors[:, j] - fitted) ** 2)
    if len(picks) >= count or not picks:
        return picks
    whitened = vectors @ np.linalg.pinv(vectors[picks], TIE)
    gains, covariance = np.vecdot(whitened, whitened), np.eye(len(picks))
    while pick(gains):
        direction = covariance @ whitened[picks[-1]] / np.sqrt(1 + gains[picks[-1]])
        covariance -= np.outer(direction, direction)
        gains -= (whitened @ direction) ** 2
    return picks


@dataclass(frozen=True)
class Candidates:
    """The columns X (d, m) from which to predict Y (d, t), by ridge regression with a `ridge` for each column.

    A column's tail is the sum of squares that X leaves out of it. It is taken to be unrelated to any other's, so
    it acts as noise, and reading the column explains it, which counts where the column `is_target`.
    """

    X: Array
    Y: Array
    ridge: Array
    tails: Array
    is_target: Array

    @property
    def floors(self) -> Array:
        """Under this, what is left of a column is rounding."""
        return DATA_ROUNDING * (np.einsum("ij,ij->j", self.X, self.X) + self.tails) + np.finfo(float).tiny

    def narrowed(self) -> Candidates:
        """The same problem in no more rows than there are candidates; of very many, in its leading directions."""
        X, Y, tails = self.X, self.Y, self.tails
        if len(X) > 2 * X.shape[1]:
            basis = whitening(gram := X.T @ X)
            X, Y = basis @ gram, basis @ (X.T @ Y)
        Y = with_fewer_columns(Y)
        if len(X) > (most := most_directions(X.shape[1])):
            spread = X @ X.T / np.vdot(X, X) + Y @ Y.T / (np.vdot(Y, Y) or 1)
            rotation, squares = eigenpairs(spread, most)[1][:, :most].T, np.einsum("ij,ij->j", X, X)
            X, Y = rotation @ X, with_fewer_columns(rotation @ Y)
            tails = tails + np.maximum(squares - np.einsum("ij,ij->j", X, X), 0)
        return replace(self, X=X, Y=Y, tails=tails)


def most_directions(candidates: int) -> int:
    """Each pick costs their product, so it is exact for up to 512 candidates, and then fades to 256 directions."""
    return max(2**18 // candidates, 256)


def greedy(
    candidates: Candidates, count: int, constraints: Constraints, boost: Array, sites: Array | None = None
) -> list[int]:
    """Pick the columns, or whole `sites` of them, that lower the error most for their price.

    It stops early once the constraints admit no more, or nothing is left to explain.
    """
    forward = _forward_selection if sites is None else partial(_forward_selection_of_sites, sites)
    runs = [
        forward(candidates, count, constraints, boost / constraints.prices**power)
        for power in constraints.price_powers
    ]
    return runs[first_best(np.array([explained for _, explained in runs]))][0]


def _next_pick(picks: list[int], gains: Array, constraints: Constraints, worth: Array) -> int | None:
    if len(picks) < len(constraints.include):
        return int(constraints.include[len(picks)])
    useful = constraints.open_after(picks) & (gains > DATA_ROUNDING)
    return first_best(gains * worth * useful) if useful.any() else None


def _forward_selection(
    candidates: Candidates, count: int, constraints: Constraints, worth: Array
) -> tuple[list[int], float]:
    """The picks, and the sum of their gains.

    With P = I − QQᵀ the posterior covariance after the picks so far, column x lowers the posterior variance of
    Y by ‖YᵀPx‖² / (xᵀPx + ridge). A tail t adds t below the line, and for a target 2t·xᵀPx + t² above it.
    """
    X, Y, tails, floors = candidates.X, candidates.Y, candidates.tails, candidates.floors
    picks, explained, noise = list[int](), 0.0, candidates.ridge + tails
    # Gains are shares of Y's sum of squares, since fourth powers of the data may overflow.
    total = np.vdot(Y, Y) or 1.0
    Y, own = Y / np.sqrt(total), candidates.is_target * tails / total
    while True:
        # `variances` holds xᵀPx, and `overlaps` ‖YᵀPx‖². The rows of Q are filled as the picks are made.
        variances, overlaps = (np.einsum("ij,ij->j", part, part) for part in (X, Y.T @ X))
        started, reliable = len(picks), _REFRESH_SHARE * overlaps
        least, Q = np.maximum(_REFRESH_SHARE**2 * variances, floors), np.empty((count - started, len(X)))
        while len(picks) < count:
            totals = np.maximum(variances + noise, least)
            gains = (overlaps + own * (2 * variances + tails)) / totals * (totals > floors)
            if len(picks) >= max(_MOST_STEPS, len(constraints.include)):
                chosen = constraints.completed(picks, best_first(gains * worth), count)
                return chosen.tolist(), explained + gains[chosen[len(picks) :]].sum()
            pick = _next_pick(picks, gains, constraints, worth)
            if pick is None or (len(picks) > started and overlaps[pick] < reliable[pick]):
                break
            known = Q[: len(picks) - started]
            q = (X[:, pick] - known @ X[:, pick] @ known) / np.sqrt(totals[pick])
            q = Q[len(known)] = q * (totals[pick] > floors[pick])
            image = Y @ (q @ Y)
            shares, cross = rows_times(np.array([q, image - known @ image @ known]), X)
            variances -= shares**2
            overlaps += shares * (shares * (q @ image) - 2 * cross)
            picks.append(pick)
            explained += gains[pick]
            report("selecting", len(picks), count)
        if len(picks) in (count, started):
            return picks, explained
        root = _posterior_root(X[:, picks[started:]], noise[picks[started:]], floors[picks[started:]])
        X, Y = root @ X, root @ Y


def _forward_selection_of_sites(
    sites: Array, candidates: Candidates, count: int, constraints: Constraints, worth: Array
) -> tuple[list[int], float]:
    """The same for sets of columns. A site's columns Z lower the variance by tr((ZᵀPZ + ridge)⁻¹ ZᵀPYYᵀPZ)."""
    # Sites of one size lie side by side, so that their small matrices are solved together.
    sizes = np.bincount(sites)
    order = np.lexsort((sites, sizes[sites]))
    sites, total = sites[order], np.vdot(candidates.Y, candidates.Y) or 1.0
    columns, Y, tails = candidates.X.T[order], candidates.Y / np.sqrt(total), candidates.tails[order]
    noise, floors = candidates.ridge[order] + tails, candidates.floors[order]
    own, picks, explained = candidates.is_target[order] * tails / total, list[int](), 0.0
    runs = [np.flatnonzero(sizes[sites] == size).reshape(-1, size) for size in np.unique(sizes)]
    while len(picks) < count:
        gains, images = np.zeros(len(sizes)), columns @ Y
        for run in runs:
            Z, W = (part[run[0, 0] : run[-1, -1] + 1].reshape(*run.shape, -1) for part in (columns, images))
            variances, unit, t = Z @ Z.mT, np.eye(run.shape[1]), own[run][:, None]
            overlaps = W @ W.mT + variances * (t + t.mT) + unit * t * tails[run][:, None]
            totals = variances + unit * ((noise + floors)[run][:, None] + GRAM_ROUNDING * variances)
            gains[sites[run[:, 0]]] = np.linalg.trace(np.linalg.solve(totals, overlaps))
        if (pick := _next_pick(picks, gains, constraints, worth)) is None:
            break
        members = sites == pick
        root = _posterior_root(columns[members].T, noise[members], floors[members])
        columns, Y = columns @ root.T, root @ Y
        picks.append(pick)
        explained += gains[pick]
        report("selecting", len(picks), count)
    return picks, explained


def _posterior_root(columns: Array, noise: Array, floors: Array) -> Array:
    """F with FᵀF = P after these picks, by Potter's square-root update, which keeps small residuals accurate."""
    root = np.eye(len(columns))
    for column, own_noise, floor in zip(columns.T, noise, floors, strict=True):
        residual = root @ column
        if (total := residual @ residual + own_noise) > floor:
            root -= np.outer(residual / (total + np.sqrt(total) * np.sqrt(own_noise)), residual @ root)
    return root

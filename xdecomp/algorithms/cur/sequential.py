"""The rules that pick one column at a time, each pick allowing for those before it. Rows are picked alike."""

from __future__ import annotations

import numpy as np

from ...linalg.rounding import DATA_ROUNDING
from ...linalg.selection import TIE, first_best
from ...matrix import Array
from ...runtime import report
from .constraints import Constraints

# A downdated figure loses digits as it shrinks. Under this share of its start, all are computed afresh.
_REFRESH_SHARE = 1e-4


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


def greedy(
    candidates: Array,
    targets: Array,
    ridge: Array,
    count: int,
    constraints: Constraints,
    boost: Array,
    tails: Array | float = 0.0,
) -> list[int]:
    """Pick the columns of X (d, m) from which ridge regression best predicts Y (d, t), by gain for the price.

    It stops early once the constraints admit no more, or nothing is left to explain.
    """
    worths = [boost / constraints.prices**power for power in constraints.price_powers]
    runs = [
        _forward_selection(candidates, targets, ridge, tails, count, constraints, worth) for worth in worths
    ]
    return runs[first_best(np.array([explained for _, explained in runs]))][0]


def _forward_selection(
    X: Array, Y: Array, ridge: Array, tails: Array | float, count: int, constraints: Constraints, worth: Array
) -> tuple[list[int], float]:
    """The picks, and the sum of their gains.

    With P = I − QQᵀ the posterior covariance after the picks so far, column x lowers the posterior variance of
    Y by ‖YᵀPx‖² / (xᵀPx + ridge). A column's tail is the sum of squares t that X leaves out of it. It is taken
    to be unrelated to any other's, which adds 2t·xᵀPx + t² above the line and t below.
    """
    picks, explained, noise = list[int](), 0.0, ridge + tails
    floors = DATA_ROUNDING * (np.einsum("ij,ij->j", X, X) + tails) + np.finfo(float).tiny
    # Gains are shares of Y's sum of squares, since fourth powers of the data may overflow.
    total = np.vdot(Y, Y) or 1.0
    Y = Y / np.sqrt(total)
    while True:
        # `variances` holds xᵀPx, and `overlaps` ‖YᵀPx‖².
        variances, overlaps = (np.einsum("ij,ij->j", part, part) for part in (X, Y.T @ X))
        started, reliable = len(picks), _REFRESH_SHARE * overlaps
        least, Q = np.maximum(_REFRESH_SHARE**2 * variances, floors), np.empty((len(X), 0))
        while len(picks) < count:
            totals = np.maximum(variances + noise, least)
            gains = (overlaps + tails / total * (2 * variances + tails)) / totals * (totals > floors)
            if len(picks) < len(constraints.include):
                pick = int(constraints.include[len(picks)])
            elif (useful := constraints.open_after(picks) & (gains > DATA_ROUNDING)).any():
                pick = first_best(gains * worth * useful)
            else:
                break
            if len(picks) > started and overlaps[pick] < reliable[pick]:
                break
            picks.append(pick)
            explained += gains[pick]
            q = (X[:, pick] - Q @ (X[:, pick] @ Q)) / np.sqrt(totals[pick]) * (totals[pick] > floors[pick])
            image = Y @ (q @ Y)
            shares, cross = np.array([q, image - Q @ (image @ Q)]) @ X
            variances -= shares**2
            overlaps += shares * (shares * (q @ image) - 2 * cross)
            Q = np.column_stack([Q, q])
            report("selecting", len(picks), count)
        if len(picks) in (count, started):
            return picks, explained
        root = _posterior_root(X[:, picks[started:]], noise[picks[started:]], floors[picks[started:]])
        X, Y = root @ X, root @ Y


def _posterior_root(columns: Array, noise: Array, floors: Array) -> Array:
    """F with FᵀF = P after these picks, by Potter's square-root update, which keeps small residuals accurate."""
    root = np.eye(len(columns))
    for column, own_noise, floor in zip(columns.T, noise, floors, strict=True):
        residual = root @ column
        if (total := residual @ residual + own_noise) > floor:
            root -= np.outer(residual / (total + np.sqrt(total * own_noise)), residual @ root)
    return root

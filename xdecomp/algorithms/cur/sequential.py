"""The rules that pick one line at a time, each pick allowing for those before it.

Neither looks at how many picks are wanted, so a shorter selection is a prefix of a longer one.
"""

from __future__ import annotations

import numpy as np

from ...matrix import Array
from ...runtime import report
from .leverage import first_best

_EPSILON = np.finfo(np.float64).eps
# Downdated figures lose digits as they shrink, so they are computed afresh after falling this far.
_REFRESH_SHARE = 1e-4
_TIE_SHARE = 1e-7


def deim(vectors: Array, count: int) -> list[int]:
    """The pivots of QR on the transposed singular vectors (Drmač and Gugercin 2016).

    There are as many pivots as vectors. Each later pick is the line that adds most to the volume of
    the selection, which is the same criterion.
    """
    rank = vectors.shape[1]
    residuals = np.einsum("ij,ij->i", vectors, vectors)
    basis, picks = np.empty((0, rank)), list[int]()
    while len(picks) < min(rank, count):
        picks.append(first_best(residuals))
        direction = vectors[picks[-1]]
        for _ in range(2):
            direction = direction - (basis @ direction) @ basis
        basis = np.vstack([basis, direction / np.linalg.norm(direction)])
        residuals -= (vectors @ basis[-1]) ** 2
        residuals[picks[-1]] = -np.inf
    if count <= rank:
        return picks
    inverse = np.linalg.inv(vectors[picks])
    whitened, covariance = vectors @ inverse, np.eye(rank)
    gains = np.einsum("ij,ij->i", whitened, whitened)
    gains[picks] = -np.inf
    while len(picks) < count and gains.max() > _EPSILON:
        picks.append(pick := first_best(gains))
        direction = covariance @ whitened[pick] / np.sqrt(1 + gains[pick])
        covariance -= np.outer(direction, direction)
        gains -= (whitened @ direction) ** 2
        gains[pick] = -np.inf
        report("selecting", len(picks), count)
    return picks


def greedy(vectors: Array, values: Array, tails: Array, count: int, boost: Array | float = 1.0) -> list[int]:
    """Repeatedly pick the line whose span lowers the squared error most, until nothing is left to explain.

    A line is its coordinates b = vectors · values, plus a tail of squared length `tails` that is taken
    as unrelated to any other's. With P = FᵀF the part of the coordinates still unexplained, a pick
    gains (‖values · Pb‖² + 2·tail·bᵀPb + tail²) / (bᵀPb + tail). Without tails that is exact.
    """
    values, tails = values / values[0], tails / values[0] ** 2
    lines, energies = vectors * values, values**2
    factor, picks = np.eye(len(values)), list[int]()
    floor = _EPSILON * (np.einsum("ij,ij->i", lines, lines) + tails).max()
    while len(picks) < count:
        unexplained = lines @ factor.T if picks else lines
        lengths = np.einsum("ij,ij->i", unexplained, unexplained)
        unexplained = unexplained @ (factor * values) if picks else lines * values
        overlaps = np.einsum("ij,ij->i", unexplained, unexplained)
        floors = np.maximum(1e-8 * lengths, floor)
        floors[picks] = np.inf
        first_gain = 0.0
        while len(picks) < count:
            remaining = lengths + tails
            gains = boost * (overlaps + tails * (lengths + remaining)) / np.maximum(remaining, floors)
            gains[remaining <= floors] = 0
            pick = first_best(gains, _TIE_SHARE)
            if gains[pick] <= _REFRESH_SHARE * first_gain:
                break
            first_gain = first_gain or gains[pick]
            picks.append(pick)
            floors[pick] = np.inf
            own = factor @ lines[pick]
            length = np.sqrt(own @ own + tails[pick])
            direction = own @ factor / length
            shares, cross = lines @ direction, lines @ (factor @ (energies * direction) @ factor)
            lengths -= shares**2
            overlaps += shares * (shares * (energies @ direction**2) - 2 * cross)
            # Potter's square-root update keeps small residuals accurate.
            factor -= np.outer(own / (length + np.sqrt(tails[pick])), direction)
            report("selecting", len(picks), count)
        if not first_gain:
            break
    return picks

"""How well a linear predictor does on held-out observations."""

from __future__ import annotations

import numpy as np

from ...matrix import Array
from .families import inverse_link
from .losses import Loss

# Each family's measures; the first is its default.
MEASURES = {
    "gaussian": ("mse", "deviance", "mae"),
    "mgaussian": ("mse", "deviance", "mae"),
    "binomial": ("deviance", "class", "auc", "mse", "mae"),
    "multinomial": ("deviance", "class", "mse", "mae"),
    "poisson": ("deviance", "mse", "mae"),
    "cox": ("deviance", "C"),
}
HIGHER_IS_BETTER = ("auc", "C")


def added_deviances(loss: Loss, training: Loss, rows: Array, predictors: Array) -> list[float]:
    """What the held-out `rows` add to a Cox model's whole partial deviance, for predictors of every row.

    A fold's own risk sets would be too small (Verweij and van Houwelingen 1993).
    """
    share, total = loss.weights[rows].sum(), loss.count
    return [
        (loss.deviance(eta, total) - training.deviance(eta, total * (1 - share))) / (total * share)
        for eta in predictors
    ]


def score(measure: str, family: str, loss: Loss, eta: Array) -> float:
    if measure == "deviance":
        return 2 * loss.value(eta)
    link, weights = loss.shifted(eta), loss.weights
    y = loss.y > 0 if family == "binomial" else loss.y
    if measure == "auc":
        return concordance(1.0 - y, y, link, weights)
    if measure == "C":
        return concordance(y[0], y[1] > 0, link, weights)
    if measure == "class":
        wrong = (link > 0) != y if family == "binomial" else link.argmax(axis=0) != y.argmax(axis=0)
        return float(wrong @ weights)
    errors = np.abs(inverse_link(family, link, 0) - y)
    return float(np.sum(errors ** (2 if measure == "mse" else 1) @ weights))


def concordance(time: Array, event: Array, risk: Array, weights: Array) -> float:
    """Harrell's C: of the pairs whose order of failure is known, the share that `risk` orders rightly.

    Equal risks count a half. Someone censored at an event's time outlived it. NaN without any pair.
    """
    # Longest survivors first, so that those who outlived an event are a prefix.
    order = np.lexsort((event, -time))
    time, event, weights = time[order], event[order], weights[order]
    ranks = np.unique(risk[order], return_inverse=True)[1]
    starts_group = np.append(True, (np.diff(time) != 0) | (event[1:] != event[:-1]))
    ends = np.maximum.accumulate(np.where(starts_group, np.arange(len(time)), 0))[event]
    pairs = np.append(0, weights.cumsum())[ends] @ weights[event]
    if pairs <= 0:
        return float("nan")
    limits = np.array([ranks[event], ranks[event] + 1])
    return float(_weight_below(ranks, weights, limits, ends).mean(axis=0) @ weights[event] / pairs)


def _weight_below(ranks: Array, weights: Array, limits: Array, ends: Array) -> Array:
    """For each limit, the weight of the first `ends` entries whose rank is under it, in O(n log² n).

    The ranks under a limit are one block of 2ᵇ ranks for each bit b that is set in it.
    """
    size, total = len(ranks), np.zeros(limits.shape)
    for bit in range(int(limits.max()).bit_length()):
        keys = (ranks >> bit) * size + np.arange(size)
        order = keys.argsort()
        keys, running, first = (
            keys[order],
            np.append(0, weights[order].cumsum()),
            ((limits >> bit) - 1) * size,
        )
        total += (limits >> bit & 1) * (
            running[keys.searchsorted(first + ends)] - running[keys.searchsorted(first)]
        )
    return total

"""How well a linear predictor does on held-out observations."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...matrix import Array
from .families import inverse_link
from .losses import Binomial, Loss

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


def measures_of(family: str, loss: Loss) -> tuple[str, ...]:
    """Errors of the response need one, which margin losses lack. Proportions have no classes."""
    if family != "binomial":
        return MEASURES[family]
    lacking = (
        ("class", "auc") if not isinstance(loss, Binomial) else () if loss.is_likelihood else ("mse", "mae")
    )
    return tuple(measure for measure in MEASURES[family] if measure not in lacking)


def held_out_scorer(
    measure: str, family: str, loss: Loss, train: Array, test: Array
) -> Callable[[Array], float]:
    """The score on the `test` rows, as a function of the predictor of all the rows."""
    if family != "cox" or measure != "deviance":
        own = loss.on_rows(test)
        return lambda eta: score(measure, family, own, eta[..., test])
    # A fold's own risk sets would be too small, so it scores what it adds (Verweij and van Houwelingen 1993).
    weights, both = loss.weights * loss.n_rows, np.union1d(train, test)
    with_test, without, added = loss.on_rows(both), loss.on_rows(train), weights[test].sum()
    total = weights[train].sum()
    return lambda eta: (
        (with_test.deviance(eta[both], total + added) - without.deviance(eta[train], total)) / added
    )


def score(measure: str, family: str, loss: Loss, eta: Array) -> float:
    """The weighted mean of a measure."""
    if measure == "deviance":
        return loss.deviance(eta, loss.n_rows) / loss.n_rows
    link, weights = loss.shifted(eta), loss.weights
    y = loss.y > 0 if isinstance(loss, Binomial) else loss.y
    if measure == "auc":
        return concordance(1.0 - y, y, link, weights)
    if measure == "C":
        return concordance(y[0], y[1] > 0, link, weights, y[2], y[3])
    if measure == "class":
        wrong = (link > 0) != y if family == "binomial" else link.argmax(axis=0) != y.argmax(axis=0)
        return float(wrong @ weights)
    errors = np.abs(inverse_link(family, link, 0) - y)
    return float(np.sum(errors ** (2 if measure == "mse" else 1) @ weights))


def concordance(
    time: Array,
    event: Array,
    risk: Array,
    weights: Array,
    start: Array | None = None,
    strata: Array | None = None,
) -> float:
    """Harrell's C: of the pairs whose order of failure is known, the share that `risk` orders rightly.

    An event is paired with those of its stratum who had entered before it and outlived it, as someone censored
    at its time did. Equal risks count a half. NaN without any pair.
    """
    start, strata = (
        np.full(len(time), -np.inf) if start is None else start,
        0 * time if strata is None else strata,
    )
    clock = np.unique([start, time], return_inverse=True)[1].reshape(2, -1)
    entry, exit_ = 2 * (clock + strata.astype(np.int64) * (clock.max() + 1))
    # Each row is counted from its exit back to its entry. Longest survivors come first, so that those who
    # outlived an event are a prefix, in which the later strata have cancelled.
    keys, signed, risks = exit_ + ~event, weights, risk
    if np.isfinite(start).any() or strata.any():
        keys, signed, risks = np.append(keys, entry + 1), np.append(weights, -weights), np.tile(risk, 2)
    order, ranks = np.argsort(-keys, kind="stable"), np.unique(risks, return_inverse=True)[1]
    ends = np.searchsorted(-keys[order], -exit_[event])
    pairs = np.append(0, signed[order].cumsum())[ends] @ weights[event]
    if pairs <= 1e-12 * weights.sum() * weights[event].sum():
        return float("nan")
    limits = ranks[: len(time)][event] + np.arange(2)[:, None]
    return float(
        _weight_below(ranks[order], signed[order], limits, ends).mean(axis=0) @ weights[event] / pairs
    )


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

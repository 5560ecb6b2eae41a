"""The posterior over models, by Metropolis–Hastings sampling.

A model has some slots. Each is empty or holds a feature, so the prior of its size is binomial, and all models
of one size are equally likely. A step proposes one slot's occupant from a forecast, given the other slots, and
accepts it by the evidence itself. Features that stand in for each other then share a slot's probability.
"""

from __future__ import annotations

import math
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from ...matrix import Array
from ...runtime import report
from .evidence import Evidence, Members

# Sampling ends once no probability has a larger standard error, by the means of this many batches of sweeps.
_ERROR, _BATCHES = 0.01, 10
# Or at this many steps, or fits and forecasts, which leave errors of a few hundredths.
_MOST_STEPS, _MOST_WORK = 30_000, 3000
# A slot's first sweeps rarely show its doubts, but with many slots that many would take long.
_FEWEST_SWEEPS, _FEWEST_STEPS = 5, 400


class Posterior(NamedTuple):
    """Each feature's chance of being in the model, and a mask (draws, features) of some models.

    `contexts` counts the steps by the features in the other slots.
    """

    probability: Array
    draws: Array
    contexts: Counter[Members]


class SizePrior(NamedTuple):
    """Models of `n_candidates` features have this mean size."""

    mean: int
    n_candidates: int

    @property
    def spare_slots(self) -> int:
        return self.mean // 3 + 1

    def log_odds(self, n_others: int) -> float:
        """That a slot holds one given feature, against none."""
        return math.log(self.mean / self.spare_slots / max(self.n_candidates - n_others, 1))


def sample(
    evidence: Evidence, sizes: SizePrior, order: Array, seed: int, is_pilot: bool = False
) -> Posterior:
    """From `evidence.start`. The draws follow `order`, so that they need not depend on that of the features."""
    rng, empty, contexts = np.random.default_rng(seed), evidence.size, Counter[Members]()
    slots = [own for own in order.tolist() if own in evidence.start] + [empty] * sizes.spare_slots
    order = np.append(order, empty)

    def exact(others: Members, occupant: int) -> float:
        return evidence.of(others if occupant == empty else others | {occupant})

    # The chain returns to the same few states.
    @cache
    def proposal(others: Members) -> tuple[Array, Array, Array]:
        logs, prior = evidence.forecast(others), np.zeros(empty + 1)
        prior[:-1] = sizes.log_odds(len(others))
        # A false favourite would be proposed and refused at every step.
        while (log := exact(others, best := int((logs + prior).argmax()))) < logs[best] - 1:
            logs[best] = log
        chances = np.exp(logs + prior - logs[best] - prior[best])
        chances /= chances.sum()
        return logs, chances, chances[order].cumsum()

    def sweep() -> Array:
        """The expected occupants. Only refusals add noise to the proposal's own chances."""
        total = np.zeros(empty + 1)
        for slot, (pick, luck) in enumerate(rng.random((len(slots), 2)).tolist()):
            old, others = slots[slot], frozenset(slots) - {slots[slot], empty}
            logs, chances, cumulative = proposal(others)
            total += chances
            contexts[others] += 1
            if (new := int(order[cumulative.searchsorted(pick * cumulative[-1], "right")])) != old:
                surprise = exact(others, new) - logs[new] - exact(others, old) + logs[old]
                refusal = -math.expm1(min(surprise, 0))
                total[old] += refusal
                total[new] -= refusal
                slots[slot] = old if luck < refusal else new
        return total[:-1]

    sums, states = [np.zeros(empty)], []
    fewest = max(_FEWEST_SWEEPS, _FEWEST_STEPS // len(slots))
    while True:
        sums.append(sums[-1] + sweep())
        states.append(slots.copy())
        count = len(states)
        spent = max(count * len(slots) / _MOST_STEPS, evidence.work / _MOST_WORK)
        report("probabilities", min(int(100 * spent), 100), 100)
        if (count >= _FEWEST_SWEEPS and spent >= 1) or (is_pilot and count * len(slots) >= _FEWEST_STEPS):
            break
        if count >= fewest and not count % _BATCHES:
            means = np.diff(sums[:: count // _BATCHES], axis=0) / (count // _BATCHES)
            if means.std(axis=0, ddof=1).max() <= _ERROR * _BATCHES**0.5:
                break
    draws = np.zeros((count, empty + 1), bool)
    np.put_along_axis(draws, np.array(states), True, axis=1)
    return Posterior(np.clip(sums[-1] / count, 0, 1), draws[:, :-1], contexts)

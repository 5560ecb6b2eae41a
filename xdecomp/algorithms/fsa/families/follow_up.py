"""Censored times, and the weights with which measures at a horizon allow for the censoring."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....matrix import Array


@dataclass(frozen=True)
class FollowUp:
    """Rows that are watched from the time 0 until their `event`, or until they are censored."""

    time: Array
    event: Array
    weights: Array

    def on_rows(self, rows: Array) -> FollowUp:
        return FollowUp(self.time[rows], self.event[rows], self.weights[rows])

    def known_at(self, horizon: float) -> tuple[Array, Array]:
        """Whether each row had its event by the horizon, and weights with which those whose outcome is known stand
        for the rest: 1 over Kaplan and Meier's chance to stay uncensored that long (Graf et al. 1999).
        """
        times, places = np.unique(self.time, return_inverse=True)
        censored, ended = (np.bincount(places, self.weights * kind) for kind in (~self.event, self.event))
        # In a tie the events come first, so they were never at risk of that censoring.
        later = np.append((censored + ended)[:0:-1].cumsum()[::-1], 0)
        staying = np.append(1, np.cumprod(1 - censored / np.maximum(later + censored, 1e-300)))
        failed, survived = self.event & (self.time <= horizon), self.time > horizon
        chances = np.where(failed, staying[places], staying[times.searchsorted(horizon, "right")])
        weights = np.divide(self.weights, chances, np.zeros(len(places)), where=failed | survived)
        return failed, weights / self.weights.sum()

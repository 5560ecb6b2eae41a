"""Cox's partial likelihood, with Breslow's rule for ties."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....linalg.selection import largest
from ....matrix import Array
from ....runtime.caching import cached_property
from .base import Family, Product, Terms
from .concordance import concordance
from .follow_up import FollowUp
from .poisson import Poisson
from .risk_sets import RiskSets, Shares
from .target import Target, not_negative

# The mean of a risk set drifts smoothly with time, so a few periods capture nearly all of that drift.
_PERIODS = 8


@dataclass(eq=False)
class Cox(Family):
    """−Σ w·log P[e, e] over the events e, where P[e, i] is row i's share of the risk in e's risk set.

    `y` has four rows: the times, the 0/1 status, the entry times (−∞ for none) and the strata's codes.
    """

    level: float | None = None

    arguments = "event", "strata", "start"
    has_intercept = False
    ratio = "hazard_ratio"
    predictions = "link", "response", "survival"
    on_several_columns = " Pass the status as `event`."
    response = staticmethod(Poisson.response)

    @classmethod
    def of(cls, target: Target, loss: str) -> Family:
        if not target.has("event"):
            raise ValueError(
                "family='cox' needs `event`, the status: 1 for an event and 0 for censoring. y is the time."
            )
        time = not_negative(target, "times", durations=True)
        start = (
            target.numbers("start", durations=True) if target.has("start") else np.full(len(time), -np.inf)
        )
        target.refuse(start >= time, "start is not before the time y", "A row is at risk in (start, y].")
        strata = target.codes("strata") if target.has("strata") else np.zeros(len(time))
        y = np.array([time, _checked_status(target.numbers("event")), start, strata])
        family = cls._with(target, y, target.offset(of_log=True))
        if not (target.is_new or family.null_value > 0):
            raise ValueError(
                "No event has another observation at risk beside it, so a Cox model has nothing to compare. "
                "Check that `strata` does not give each row a stratum of its own."
            )
        return family

    def row_terms(self, link: Array) -> Terms:
        raise TypeError("The partial likelihood is no sum over rows.")

    @property
    def responses(self) -> tuple[int, ...]:
        return ()

    @property
    def by_row(self) -> bool:
        return False

    @property
    def fold_strata(self) -> Array:
        return self.y[1].astype(np.intp)

    @property
    def outcomes(self) -> dict[str, Array]:
        return {"event": self.y[1] > 0}

    @property
    def informative(self) -> Array:
        return self.y[1] * self.weights > 0

    @property
    def annealing_ridge(self) -> float:
        return 2.0

    @cached_property
    def risk_sets(self) -> RiskSets:
        stop, status, start, strata = self.y
        return RiskSets(stop, status, start, strata, self.weights > 0)

    @cached_property
    def _log_weights(self) -> Array:
        return self.link(np.log(np.where(self.weights > 0, self.weights, 1)))

    def _at(self, eta: Array) -> tuple[Shares, Array, Array]:
        """The shares, the events' weights, and each row's expected events."""
        if (latest := self._latest)[0] is not eta:
            shares = Shares(self.risk_sets, eta + self._log_weights)
            # An event that holds all the risk of its set has no derivatives, only rounding as large as its values.
            weights = self.weights[self.risk_sets.events] * (shares.surprise > 1e-13)
            latest = self._latest = eta, shares, weights, shares.spread(weights)
        return latest[1:]

    def terms(self, eta: Array) -> Terms:
        """The curvature is the expected events. The second derivative is their diagonal matrix less Pᵀ·diag(w)·P."""
        shares, weights, expected = self._at(eta)
        observed = np.bincount(self.risk_sets.events, weights, len(eta))
        return float(shares.surprise @ weights), expected - observed, expected

    def hessian_product(self, eta: Array) -> Product:
        shares, weights, expected = self._at(eta)
        return lambda change: expected * change - shares.spread(weights * shares.means(change))

    def hessian(self, eta: Array, columns: Array) -> Array:
        shares, weights, expected = self._at(eta)
        centred = columns - (columns @ expected / (expected.sum() or 1))[:, None]
        means = shares.means(centred) * np.sqrt(weights)
        centred *= np.sqrt(expected)
        return centred @ centred.T - means @ means.T

    def derivatives(self, eta: Array, columns: Array, emphasis: Any = 1) -> tuple[Array, Array]:
        """Lin and Wei's (1989) score residuals. Each event counts by its `emphasis`."""
        (shares, weights, _), events = self._at(eta), self.risk_sets.events
        weights, means = weights * emphasis, shares.means(columns)
        expected = columns * shares.spread(weights)
        scores = expected - shares.spread(weights * means)
        scores[:, events] -= weights * (columns[:, events] - means)
        return scores, expected @ columns.T - (means * weights) @ means.T

    def sandwich_factor(self, n_units: int, n_fitted: int) -> float:
        return 1.0

    def checks(self, eta: Array, columns: Array) -> dict[str, tuple[Array, Array]]:
        """Effects that drift with the rank of the event's time (Grambsch and Therneau 1994)."""
        times = self.y[0, self.risk_sets.events]
        ordered = np.sort(times)
        drift = (ordered.searchsorted(times) + ordered.searchsorted(times, "right")) / len(times) - 1
        (plain, first), (drifting, mixed), (_, second) = (
            self.derivatives(eta, columns, drift**n) for n in range(3)
        )
        return {
            "proportional_hazards": (
                np.vstack([plain, drifting]),
                np.block([[first, mixed], [mixed, second]]),
            )
        }

    def follow_up(self) -> FollowUp:
        if (self.y[2] > 0).any():
            raise ValueError(
                "Measures at `times` need every row to be watched from the time 0, but `start` is later."
            )
        return FollowUp(self.y[0], self.y[1] > 0, self.weights)

    def until(self, horizon: float) -> Family:
        return replace(self, y=np.array([self.y[0], self.y[1] * (self.y[0] <= horizon), *self.y[2:]]))

    def coupling(self, eta: Array) -> Array:
        """A few rows C with Cᵀ·C close to Pᵀ·diag(w)·P: the events pooled by period, less any that stand out."""
        shares, weights, _ = self._at(eta)
        periods = np.arange(len(weights)) * _PERIODS // len(weights)
        dominant = largest(np.where(weights > 0, -shares.surprise, -np.inf), _PERIODS) & (shares.surprise < 1)
        periods[dominant] = _PERIODS + np.arange(np.count_nonzero(dominant))
        pooled = (periods == np.arange(periods.max() + 1)[:, None]) * weights
        return shares.spread(pooled / np.sqrt(pooled.sum(axis=1, keepdims=True) + 1e-300))

    def held_at(self, eta: Array) -> Family:
        """The full likelihood, with Breslow's baseline hazard at η."""
        hazards = np.log(np.maximum(self.curvature(eta), 1e-300)) - eta - self._log_weights
        return Poisson(self.y[1], self.weights, self.link(hazards), self.count)

    def log_hazards(self, eta: Array) -> Array:
        """The log of the step in Breslow's cumulative baseline hazard at each event."""
        return -self._at(eta)[0].surprise - self.link(eta)[self.risk_sets.events]

    def baseline(self, etas: Array) -> tuple[Array, Array, Array]:
        time, _, _, strata = self.y[:, self.risk_sets.events]
        steps = np.split(
            np.array([self.log_hazards(eta) for eta in etas]), np.flatnonzero(np.diff(strata)) + 1, 1
        )
        last = np.append((np.diff(time) != 0) | (np.diff(strata) != 0), True)
        cumulative = np.hstack([np.logaddexp.accumulate(part, axis=1) for part in steps])
        return strata[last].astype(np.intp), time[last], cumulative[:, last]

    @cached_property
    def step_curvature(self) -> Array:
        return (self.curvature(self.constant(0)) + self.y[1] * self.weights) / 2

    def intercept_guess(self) -> Any:
        return 0.0

    def deviance(self, eta: Array, total_weight: float) -> float:
        """Minus twice the log partial likelihood, whose risk sets hold the weights as they were given."""
        weights = self.weights[self.risk_sets.events]
        return 2 * total_weight * (self.value(eta) + float(np.log(total_weight * weights) @ weights))

    def separates(self, eta: Array) -> bool:
        return self.value(eta) < 1e-6 * self.null_value

    @property
    def measures(self) -> tuple[str, ...]:
        return "deviance", "C"

    def score(self, measure: str, eta: Array) -> float:
        time, status, start, strata = self.y
        if measure == "C":
            return concordance(time, status > 0, self.link(eta), self.weights, start, strata)
        if self.level is None:
            return super().score(measure, eta)
        return 2 * (self.value(eta) - self.null_value + self.level * float(status @ self.weights))

    def score_level(self) -> float:
        """What one more event adds to the loss at η = 0, as in `held_out`: the log of its risk set's size, and 1 to
        the others' risk sets.
        """
        return (
            self.deviance(self.constant(0), self.n_rows) / (2 * self.n_rows * float(self.y[1] @ self.weights))
            + 1
        )

    def scored_at(self, level: float) -> Family:
        return replace(self, level=level)

    def held_out(self, measure: str, etas: Array, train: Array, test: Array) -> Array:
        """A fold's own risk sets would be too small, so it scores what it adds (Verweij and van Houwelingen 1993)."""
        if measure == "C":
            tested = self.on_rows(test)
            return np.array([tested.score(measure, eta) for eta in etas[:, test]])
        weights, without = self.weights * self.n_rows, self.on_rows(train)
        added, total = weights[test].sum(), weights[train].sum()
        gains = [self.deviance(e, total + added) - without.deviance(e[train], total) for e in etas]
        return np.array(gains) / added


def _checked_status(status: Array) -> Array:
    found = np.unique(status).tolist()
    if not set(found) <= {0, 1}:
        coded = "If it is coded 1/2 with 2 for an event, pass `status == 2`."
        shown = ", ".join(f"{code:g}" for code in found[:5]) + ", ..." * (len(found) > 5)
        raise ValueError(
            f"event must be 1 for an event and 0 for censoring, but it holds {shown}. "
            f"{coded if set(found) <= {1, 2} else 'Recode it.'}"
        )
    if not status.any():
        raise ValueError("event is 0 throughout: with no events, a Cox model has no likelihood.")
    return status

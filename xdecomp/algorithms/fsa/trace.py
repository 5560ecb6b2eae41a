"""Watching the annealing: the progress bar, the callback and the kept trace."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...matrix import Array
from ...runtime import has_callback, report
from .anneal import Annealer
from .problem import Problem


@dataclass(frozen=True)
class Trace:
    """After each step: the surviving columns, their coefficients in the data's units, and the step length."""

    columns: list[Array] = field(default_factory=list)
    coef: list[Array] = field(default_factory=list)
    eta: list[float] = field(default_factory=list)


class Observer:
    """`labels` identifies the matrix's columns to a callback. A fold has none, and reports only its progress."""

    def __init__(self, problem: Problem, labels: Array | None = None) -> None:
        self.problem, self.labels, self.count, self.total, self.backoffs = problem, labels, 0, 0, 0
        self.trace = Trace() if problem.settings.keep_trace and labels is not None else None

    def __call__(self, annealer: Annealer) -> None:
        self.count += 1
        self.record(annealer)
        if self.labels is None or not has_callback():
            return report("fold" if self.labels is None else "anneal", self.count, self.total)
        columns, coef = self._survivors(annealer)
        values = {
            "features": self.labels[columns],
            "coef": coef.T,
            "scale": self.problem.task.features.scale[columns],
        }
        report("anneal", self.count, self.total, size=annealer.size, eta=annealer.length.eta, **values)

    def record(self, annealer: Annealer) -> None:
        if self.trace is not None:
            columns, coef = self._survivors(annealer)
            self.trace.columns.append(columns)
            self.trace.coef.append(coef)
            self.trace.eta.append(annealer.length.eta)

    def _survivors(self, annealer: Annealer) -> tuple[Array, Array]:
        positions, coef = annealer.columns.positions[annealer.alive], annealer.coef[..., annealer.alive]
        return self.problem.restore(positions, self.problem.unadjusted(positions, coef))[:2]

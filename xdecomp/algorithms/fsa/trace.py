"""Watching the annealing: the progress bar, the callback and the kept trace."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...matrix import Array
from ...runtime import has_callback, report
from .anneal import Annealer
from .problem import Problem
from .settings import Settings


@dataclass(frozen=True)
class Trace:
    """After each step: the surviving columns, their coefficients in the data's units, and the step length."""

    columns: list[Array] = field(default_factory=list)
    coef: list[Array] = field(default_factory=list)
    eta: list[float] = field(default_factory=list)


class Observer:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.count, self.total = problem, 0, 0
        self.trace = Trace() if settings.keep_trace else None
        self._announce, self._detailed = settings.announce, settings.announce and has_callback()

    def expect(self, steps: int) -> None:
        self.total += steps

    def __call__(self, annealer: Annealer) -> None:
        self.count += 1
        if self.trace is not None:
            self.record(annealer)
        if self._detailed:
            columns, coef = self._survivors(annealer)
            features = self.problem.roles.positions[columns]
            report(
                "anneal",
                self.count,
                self.total,
                size=annealer.size,
                features=features,
                coef=coef.T,
                scale=self.problem.roles.scale[columns],
                eta=annealer.eta,
            )
        elif self._announce:
            report("anneal", self.count, self.total)

    def record(self, annealer: Annealer) -> None:
        assert self.trace is not None
        columns, coef = self._survivors(annealer)
        self.trace.columns.append(columns)
        self.trace.coef.append(coef)
        self.trace.eta.append(annealer.eta)

    def _survivors(self, annealer: Annealer) -> tuple[Array, Array]:
        columns, coef, _ = self.problem.restore(*annealer.survivors())
        return columns, coef / self.problem.roles.scale[columns]

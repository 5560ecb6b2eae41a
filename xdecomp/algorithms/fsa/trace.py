"""Watching the annealing of the fit on all the rows: the progress bar, the callback and the kept trace."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ...matrix import Array
from ...runtime import has_callback, report
from .screen.problem import Problem


@dataclass(frozen=True)
class Trace:
    """After each step: the surviving columns, their coefficients in the data's units, and the step length."""

    columns: list[Array] = field(default_factory=list)
    coef: list[Array] = field(default_factory=list)
    eta: list[float] = field(default_factory=list)


class Observer:
    """`labels` identifies the matrix's columns to a callback. `count` steps of the `total` are done."""

    def __init__(self, problem: Problem, labels: Array) -> None:
        self.problem, self.labels, self.count, self.total, self.backoffs = problem, labels, 0, 0, 0
        self.trace = Trace() if problem.settings.keep_trace else None

    @property
    def steps_left(self) -> int:
        """To the end of the schedule."""
        settings = self.problem.settings
        return max(settings.nwarm + settings.schedule.niter - self.count, 0)

    def __call__(self, positions: Array, coef: Array, rate: float) -> None:
        self.count += 1
        self.total = max(self.total, self.count)
        self.record(positions, coef, rate)
        if not has_callback():
            return report("anneal", self.count, self.total)
        columns, values = self._restored(positions, coef)
        size = len(np.unique(self.problem.whole.columns.codes[positions[len(positions) - len(columns) :]]))
        own = {
            "features": self.labels[columns],
            "coef": values.T,
            "scale": self.problem.task.features.scale[columns],
        }
        report("anneal", self.count, self.total, size=size, eta=rate, **own)

    def record(self, positions: Array, coef: Array, rate: float) -> None:
        if self.trace is not None:
            columns, values = self._restored(positions, coef)
            self.trace.columns.append(columns)
            self.trace.coef.append(values)
            self.trace.eta.append(rate)

    def _restored(self, positions: Array, coef: Array) -> tuple[Array, Array]:
        return self.problem.restore(positions, self.problem.unadjusted(positions, coef))[:2]

"""FSA's part in `stability`: its supports on samples of the rows, and the control of false discoveries."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...algorithms.additive.selecting import curved_task
from ...algorithms.discovery import Findings, Sizing, findings
from ...algorithms.fsa.screen.problem import Problem, Task
from ...algorithms.fsa.selection import Selection, select
from ...matrix import Array
from ...runtime import expect
from ..selecting import Selecting
from .arguments import FsaArguments
from .problem import FsaProblem

# With fewer of a class or of events, half of them is one.
_FEWEST_OUTCOMES = 4
# Halves miss too many true features to confirm them.
_CONFIRMING_SHARE = 0.8


def _open(data: Any, groups: Any, arguments: dict[str, Any]) -> FsaProblem:
    if "cv" in arguments:
        raise TypeError("cv chooses the ridge of a final fit, and stability makes none. Leave it out.")
    problem = FsaProblem(FsaArguments.of("stability", arguments | {"data": data, "groups": groups}), n_fits=2)
    if problem.study.k is not None and not problem.one_size:
        raise ValueError(f"k must be one size, not {problem.study.k!r}.")
    for what, rows in problem.targets.outcomes().items():
        if (count := int(rows.sum())) < _FEWEST_OUTCOMES:
            raise ValueError(
                f"Resampling needs at least {_FEWEST_OUTCOMES} of each outcome, but this one has only {count} of "
                f"the {len(rows):,} observations: {what}."
            )
    return problem


def selecting(data: Any, groups: Any, **arguments: Any) -> Selecting:
    """`fsa`'s support on samples of the rows."""
    if arguments.get("k") is None:
        raise ValueError("The stability of fsa needs a size k, or a false discovery rate, such as fdr=0.1.")
    problem = _open(data, groups, arguments)
    supports = partial(_supports, problem, *_task(problem), problem.sizes[0])
    return Selecting(problem.prepared, problem.sampling, supports)


def discoveries(data: Any, groups: Any, fdr: float, **arguments: Any) -> Selecting:
    """The same at the size that this false discovery rate allows, with the rule that confirms each feature."""
    problem = _open(data, groups, arguments)
    if not problem.task.family.is_likelihood:
        raise ValueError(
            "fdr needs a likelihood, which this loss is not. Use loss='logistic', or pass k alone."
        )
    sampling, (task, columns) = problem.sampling, _task(problem)
    expect("size", 0.1)
    sizing = Sizing(task, fdr, problem.sizes[0], sampling.time, sampling.groups)

    def confirm(frequency: Array) -> Findings:
        def spread(values: Array) -> Array:
            full = np.zeros(len(frequency), values.dtype)
            full[columns] = values
            return full

        with np.errstate(over="ignore", invalid="ignore"):
            support, probability, sets, prior = findings(sizing, np.flatnonzero(frequency[columns]))
        return Findings(spread(support), spread(probability), spread(sets), prior)

    # Where nothing can be defended, the frequencies still show what came nearest.
    supports = partial(
        _supports, problem, task, columns, max(sizing.size, min(problem.n_kept + 1, problem.sizes[0]))
    )
    return Selecting(problem.prepared, sampling, supports, share=_CONFIRMING_SHARE, confirm=confirm)


def _task(problem: FsaProblem) -> tuple[Task, Array]:
    """The task that selects; and for each of its columns, that of the prepared matrix, which has the excluded too."""
    columns = problem.features.positions.searchsorted(problem.positions)
    if problem.roles is None or not problem.roles.curved.any():
        return problem.task, columns
    # No row is scored, so the samples can share their knots.
    task, owners = curved_task(Problem(problem.task), problem.roles)
    return task, columns[owners]


def _supports(
    problem: FsaProblem, task: Task, columns: Array, size: int, samples: Sequence[Array]
) -> list[Array]:
    fewest, s = min(int(rows.sum()) for rows in samples), problem.settings.s or 0
    if size > fewest and not s:
        raise ValueError(
            f"k={size} is above the {fewest:,} observations of a subsample, out of {len(samples[0]):,}. "
            "Pass a smaller k."
        )
    if lacking := next(filter(None, map(problem.lacking, samples)), None):
        raise ValueError(f"A subsample misses {lacking}. There are too few groups, or times, that hold one.")

    def mask_of(selection: Selection) -> Array:
        count, support = selection.source.columns.n_fixed, selection.supports[size]
        mask = np.zeros((1, problem.prepared.matrix.shape[1]), bool)
        mask[0, columns[support.positions[count:] - count]] = True
        return mask

    return select(task, [None, *samples[1:]], lambda own: Selection(own, [size], s), mask_of)

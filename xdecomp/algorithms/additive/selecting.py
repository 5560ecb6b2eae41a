"""Selection by whole curves: the core's own, on a task in which each feature is a group of a few columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...matrix import Array
from ...matrix.view import Known
from ..fsa.ridge import informative_rows
from ..fsa.screen.problem import Features, Problem, Task
from ..fsa.selection import Selection, Support, select
from .terms import Roles, selecting_basis


def curved_task(problem: Problem, roles: Roles) -> tuple[Task, Array]:
    """With knots from this sample's own rows; and, for each of its columns, the column of the problem's task."""
    task, weights, count = problem.task, problem.family.weights, problem.whole.columns.n_fixed
    columns, usable = problem.whole.columns, problem.usable[count:]
    matrix = problem.design.features.select(
        columns=usable - count if len(problem.usable) < problem.whole.width else None
    )
    basis = selecting_basis(
        matrix, weights, roles.curved[usable - count], columns.codes[usable] - count, informative_rows(task)
    )
    own, rows = usable[basis.owners[basis.factors[0]]], problem.family.n_rows
    matrix = basis.of(matrix).take()
    weighted = replace(
        matrix.T.scaled(np.sqrt(weights * rows)).T, known=Known(np.full(len(own), float(rows)))
    )
    groups = np.unique(columns.codes[own], return_inverse=True)[1]
    features = Features(
        np.zeros(len(own)), columns.units[own], columns.always_kept[own], columns.signs[own], groups
    )
    family = task.family.weighted(weights)
    return replace(task, matrix=matrix, weighted=weighted, features=features, family=family), own - count


def curved_supports(problem: Problem, roles: Roles, sizes: Sequence[int], s: float) -> dict[int, Support]:
    """As positions in the problem's own design. Their coefficients are yet to be found."""
    task, owners = curved_task(problem, roles)
    (supports,) = select(
        task, [None], lambda own: Selection(own, sizes, s), lambda selection: selection.supports
    )
    codes, count = problem.whole.columns.codes, problem.whole.columns.n_fixed

    def of_lines(support: Support) -> Support:
        chosen = np.append(codes[:count], codes[count + owners[support.positions[count:] - count]])
        positions = problem.usable[np.isin(codes[problem.usable], chosen)]
        return Support(positions, np.zeros((*problem.family.responses, len(positions))), support.n_swaps)

    return {size: of_lines(support) for size, support in supports.items()}

"""The exact fit on each support of a path, under the user's own weights."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .core.model import Model
from .core.newton import Solution, solve_or_regularize
from .selection import Support


def holding(source: Model, supports: Iterable[Support]) -> Model:
    """The source on the columns that any of these supports has."""
    return source.holding(support.positions for support in supports).condensed()


def refit(
    source: Model, supports: Sequence[Support], ridges: Sequence[float], precision: float = 0.0
) -> list[Solution]:
    """Each support with its own ridge, and under a normal prior of this precision. They share their reads."""

    def finish(number: int) -> Solution:
        positions, coef, _ = supports[number]
        model = source.on(positions)
        model = model.with_coef(coef * (coef * model.columns.signs >= 0))
        return solve_or_regularize(model, model.ridge(ridges[number], precision))

    return source.each(finish, range(len(supports)))

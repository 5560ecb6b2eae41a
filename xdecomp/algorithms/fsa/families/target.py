"""How a family reads its target, without seeing a label."""

from __future__ import annotations

from typing import Protocol

from ....matrix import Array


class Target(Protocol):
    """The user's arguments on some rows, none with a gap. New data (`is_new`) need not allow a fit."""

    name: str
    is_new: bool
    weights: Array

    def has(self, argument: str) -> bool: ...

    def numbers(self, argument: str = "y", durations: bool = False) -> Array:
        """One for each row. Durations count in days."""

    def responses(self) -> Array:
        """y as numbers of shape (responses, rows)."""

    def classes(self, most: int | None = None, ordered: bool = False) -> tuple[Array, int]:
        """y as numbers from 0, and how many classes there are."""

    def codes(self, argument: str) -> Array:
        """The labels of another argument, as numbers from 0."""

    def holds_proportions(self) -> bool: ...

    def offset(self, per_response: bool = False, of_log: bool = False) -> Array | None:
        """With `per_response` it has a row for each."""

    def refuse(self, wrong: Array, problem: str, remedy: str) -> None:
        """Raise an error that names these rows, if there are any."""


def check_varies(target: Target, y: Array, offset: Array | None) -> None:
    if not target.is_new and offset is None and (y == y[..., :1]).all():
        raise ValueError("y is constant, so no feature can explain any of it.")


def not_negative(target: Target, what: str, durations: bool = False) -> Array:
    y = target.numbers(durations=durations)
    target.refuse(y < 0, f"family={target.name!r} needs {what}, but y is negative", "Correct them.")
    return y

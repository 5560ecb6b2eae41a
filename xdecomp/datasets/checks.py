"""Argument checks that the simulators share."""

from collections.abc import Collection
from numbers import Integral, Real


def check_counts(**counts: int) -> None:
    """Require a whole number of at least 1 for each named argument."""
    for name, value in counts.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, got {value!r}.")


def check_noise(noise: float) -> None:
    """Require a usable standard deviation."""
    if not isinstance(noise, Real) or not 0 <= noise < float("inf"):
        raise ValueError(f"noise is a standard deviation and must be 0 or more, got {noise!r}.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Require one of the listed choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")

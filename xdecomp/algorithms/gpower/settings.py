"""What a GPower fit is asked for, and what its solvers give back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ...matrix import Array


@dataclass(frozen=True)
class Settings:
    """Either `rho` or `counts` has an entry for each component. `mu` is given for the block method alone."""

    k: int
    rho: Array | None
    counts: Array | None
    reg: str
    mu: Array | None
    non_negative: bool
    max_iter: int
    tol: float
    seed: int


class Solution(NamedTuple):
    """`weights` is (k, features). There is a trace of the objective for each component, or one for a block."""

    weights: Array
    traces: list[list[float]]
    converged: bool


def above_rank(k: int, rank: int) -> ValueError:
    return ValueError(
        f"k={k} is above the rank of the data: nothing but rounding is left after {rank} "
        f"component{'s' * (rank != 1)}. Pass a k of at most {rank}, or standardize=True if the "
        "features' units differ by many orders of magnitude."
    )

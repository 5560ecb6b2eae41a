"""What a GPower fit is asked for, and what its solvers give back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...matrix import Array


@dataclass(frozen=True)
class Request:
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

    def counting(self, count: int) -> Request:
        return replace(self, rho=None, counts=np.full(self.k, count))

    def head(self, k: int) -> Request:
        """For the first k components."""
        rho, counts, mu = (None if each is None else each[:k] for each in (self.rho, self.counts, self.mu))
        return replace(self, k=k, rho=rho, counts=counts, mu=mu)


class Solution(NamedTuple):
    """`weights` is (k, features). There is a trace of the objective for each component, or one for a block."""

    weights: Array
    traces: list[list[float]]
    converged: bool


class Unsolvable(ValueError):
    """This data has no k components of the size that was asked for."""


def above_rank(k: int, rank: int) -> Unsolvable:
    return Unsolvable(
        f"k={k} is above the rank of the data: nothing but rounding is left after {rank} "
        f"component{'s' * (rank != 1)}. Pass a k of at most {rank}, or standardize=True if the "
        "features' units differ by many orders of magnitude."
    )

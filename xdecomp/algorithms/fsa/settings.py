"""The arguments of a fit, once they have been checked."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The arguments of `xdecomp.fsa`, by name."""

    s: float
    niter: int
    mu: float
    eta: float | None
    mom: float
    nesterov: bool
    minibatch: int
    schedule: str
    perc_exp: float
    standardize: bool
    intercept: bool
    nwarm: int
    adapt: bool
    cap: bool
    balance: bool
    exchange: bool
    keep_trace: bool
    random_state: int
    #: False in a fold, whose steps would only confuse the progress bar and the callback.
    announce: bool = True

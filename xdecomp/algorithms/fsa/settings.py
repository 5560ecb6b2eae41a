"""The arguments of `xdecomp.fsa` that steer the algorithm."""

from __future__ import annotations

from dataclasses import dataclass, fields

from ...arguments import check_count, check_flag, check_number, check_seed
from .schedule import MOST_ITERATIONS, Schedule


@dataclass
class Settings:
    """They are checked on creation. `s` is None where the final ridge is to be chosen from the data."""

    s: float | None
    schedule: Schedule
    nwarm: int
    eta: float | None
    mom: float
    nesterov: bool
    minibatch: int
    adapt: bool
    cap: bool
    standardize: bool
    intercept: bool
    balance: bool
    exchange: bool
    keep_trace: bool
    random_state: int

    def __post_init__(self) -> None:
        if self.s is not None:
            self.s = check_number("s", self.s, "[0, inf)", "None chooses it. To compare several, use cv_fsa.")
        if self.eta is not None:
            self.eta = check_number("eta", self.eta, "(0, inf)", "None chooses it.")
        self.mom = check_number("mom", self.mom, "[0, 1)")
        self.minibatch = check_count("minibatch", self.minibatch, least=0, hint="0 means all the rows.")
        self.nwarm = check_count("nwarm", self.nwarm, least=0, most=MOST_ITERATIONS)
        self.random_state = check_seed(self.random_state)
        for field in fields(self):
            if field.type == "bool":
                setattr(self, field.name, check_flag(field.name, getattr(self, field.name)))

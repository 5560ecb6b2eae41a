"""The arguments of `xdecomp.fsa` that steer the algorithm."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

from ...arguments import check_count, check_flag, check_number, check_seed
from .schedule import MOST_ITERATIONS, Schedule


@dataclass
class Settings:
    """They are checked on creation. `s` is None where the final ridge is to be chosen from the data."""

    s: float | None = None
    schedule: Schedule = field(default_factory=Schedule)
    nwarm: int = 10
    eta: float | None = None
    mom: float = 0.9
    nesterov: bool = False
    minibatch: int = 0
    adapt: bool = True
    cap: bool = True
    standardize: bool = True
    intercept: bool = True
    balance: bool = True
    exchange: bool = True
    keep_trace: bool = False
    random_state: int = 0

    def __post_init__(self) -> None:
        if self.s is not None:
            self.s = check_number("s", self.s, "[0, inf)", "None chooses it. To compare several, use cv_fsa.")
        if self.eta is not None:
            self.eta = check_number("eta", self.eta, "(0, inf)", "None chooses it.")
        self.mom = check_number("mom", self.mom, "[0, 1)")
        self.minibatch = check_count("minibatch", self.minibatch, least=0, hint="0 means all the rows.")
        self.nwarm = check_count("nwarm", self.nwarm, least=0, most=MOST_ITERATIONS)
        self.random_state = check_seed(self.random_state)
        for own in fields(self):
            if own.type == "bool":
                setattr(self, own.name, check_flag(own.name, getattr(self, own.name)))

    @property
    def reach(self) -> float:
        """The longest step, times L: half of the stable limit, because L is estimated from below."""
        return 1.0 if self.nesterov else 1 + self.mom

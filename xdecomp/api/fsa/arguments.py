"""The arguments of `fsa`, as the one record that `cv_fsa` and `stability` take too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ...algorithms.fsa.families import FAMILIES
from ...algorithms.fsa.schedule import Schedule
from ...algorithms.fsa.settings import Settings
from ...arguments import check_choice, check_cv
from ...labels import Dim, Variables
from ...labels.fitting.indicators import MissingOrIndicator

_STEERING = {field.name for field in fields(Settings)} - {"schedule"}
_SCHEDULE = {"niter": "niter", "mu": "mu", "schedule": "kind", "perc_exp": "perc_exp"}


@dataclass(frozen=True, kw_only=True)
class FsaArguments:
    """What to fit, as it was given, and the checked `settings` that steer the algorithm."""

    data: Any
    settings: Settings
    y: Any = None
    family: str = "gaussian"
    loss: str | None = None
    k: int | Sequence[int] | None = None
    nk: int = 10
    cv: Any = None
    groups: Any = None
    time: Any = None
    holdout: float | None = None
    foldid: Any = None
    weights: Any = None
    offset: Any = None
    adjust: Any = None
    event: Any = None
    strata: Any = None
    start: Any = None
    include: Any = None
    exclude: Any = None
    feature_groups: Any = None
    sign: Any = None
    additive: Any = False
    interactions: int = 0
    dim: Dim = None
    variables: Variables = None
    missing: MissingOrIndicator = "raise"

    @classmethod
    def of(cls, caller: str, given: Mapping[str, Any]) -> FsaArguments:
        """From any of `fsa`'s arguments by name."""
        own = {
            name: value
            for name, value in given.items()
            if name not in {*_STEERING, *_SCHEDULE, "progress", "callback"}
        }
        if unknown := sorted(own.keys() - {field.name for field in fields(cls) if field.name != "settings"}):
            raise TypeError(f"{caller}() got an unexpected keyword argument {unknown[0]!r}.")
        schedule = Schedule(**{field: given[name] for name, field in _SCHEDULE.items() if name in given})
        settings = Settings(schedule=schedule, **{name: given[name] for name in _STEERING & given.keys()})
        return cls(settings=settings, **own | {"cv": check_cv(own.get("cv"))})

    def by_observation(self) -> dict[str, Any]:
        names = "y", "event", "strata", "start", "weights", "offset", "adjust", "groups", "foldid"
        return {name: getattr(self, name) for name in names}

    def loss_name(self) -> str:
        if choices := FAMILIES[self.family].losses:
            return choices[0] if self.loss is None else check_choice("loss", self.loss, choices)
        if self.loss is not None:
            owner = next(name for name, kind in FAMILIES.items() if kind.losses)
            raise ValueError(
                f"loss={self.loss!r} is only for family={owner!r}, not {self.family!r}. Leave it as None."
            )
        return self.family

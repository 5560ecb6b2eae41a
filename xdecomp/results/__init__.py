"""What one does with a result. Each module's public functions are the verbs of one method's results."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import xarray as xr

from ..labels import method_of, restored
from ..labels.recording.grid import on_grids
from .annotate import annotate
from .kinds import kind_of, verbs_of
from .shared import with_data_facts, with_places

__all__ = ["kind_of", "verb"]

_COMPLETIONS: dict[str, Callable[..., Any]] = {"summary": with_data_facts, "selected": with_places}


def verb(result: xr.Dataset, name: str) -> Callable[..., Any]:
    """The function that carries out this verb for this kind of result."""
    whole = restored(result)
    verbs: dict[str, Callable[..., Any]] = {**verbs_of(whole), "annotate": annotate}
    if name not in verbs:
        raise TypeError(f"A result of {method_of(whole)} has no {name}. It has {', '.join(verbs)} and plot.")

    @wraps(verbs[name])
    def call(fit: xr.Dataset, *arguments: Any, **options: Any) -> Any:
        fit = restored(fit)
        outcome = verbs[name](fit, *arguments, **options)
        if isinstance(outcome, xr.DataArray):
            return on_grids(fit, outcome)
        if isinstance(outcome, dict):
            return {label: on_grids(fit, array) for label, array in outcome.items()}
        return _COMPLETIONS[name](fit, outcome) if name in _COMPLETIONS else outcome

    return call

"""A fit, and what an explorer shows of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import xarray as xr

import xdecomp

from ..plots import stability
from ..plots.style import Panel

Callback = Callable[[xdecomp.State], bool]


@dataclass(frozen=True)
class Fit:
    """A result with its call. `shown` is the part of it that a tap, `focus`, chose.

    `settings` holds every control's value, whether or not it is an argument. `request` counts the times that
    a fit was asked for, so the fit with the latest count is the one that the controls stand for.
    """

    function: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    key: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    request: int = 0
    result: Any = None
    seconds: float = 0.0
    shown: Any = None
    focus: Mapping[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class View:
    """How one kind of result is shown. Each explorer is the view of its own method."""

    def panels(self, fit: Fit) -> dict[str, Panel]:
        """The plots, by name."""
        raise NotImplementedError

    def while_running(self, fit: Fit) -> dict[str, Panel]:
        return {}

    def selection(self, fit: Fit) -> pd.DataFrame:
        return fit.shown.decomp.selected()

    def hint(self, fit: Fit) -> str:
        return ""

    def tapped(self, fit: Fit, name: str, x: float, y: float) -> Mapping[str, int] | None:
        """What a tap on a plot chooses, if anything."""
        return None

    def part(self, fit: Fit, callback: Callback) -> xr.Dataset:
        """The fit to show, given what was tapped. Runs in the background."""
        return fit.result

    def part_code(self, fit: Fit, code: str) -> str:
        """The call that gives `part`, where `code` gives the result."""
        return code


class StabilityView(View):
    def panels(self, fit: Fit) -> dict[str, Panel]:
        drawn = stability.overview(fit.result)
        # The credible sets come last. They are bars, even where the frequencies are a map that takes the map tool.
        has_sets = "credible_set" in fit.result.data_vars and bool((fit.result["credible_set"] > 0).any())
        panels = numbered("frequency", drawn[: len(drawn) - has_sets]) | numbered(
            "sets", drawn[-1:] * has_sets
        )
        if "component_frequency" in fit.result.data_vars:
            panels |= numbered("component", stability.components(fit.result))
        return panels


def numbered(name: str, panels: list[Panel]) -> dict[str, Panel]:
    """Names for the panels of one kind of plot."""
    return {f"{name} {number}": panel for number, panel in enumerate(panels, 1)}

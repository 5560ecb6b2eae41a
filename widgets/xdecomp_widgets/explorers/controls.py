"""A method's arguments as widgets."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import ipywidgets
import numpy as np


def starting_rank(n_observations: int, n_features: int, most: int = 5) -> int:
    """Well short of the data's size, since some of its lines may be masked or constant."""
    return max(min(most, n_observations // 2, n_features // 2), 1)


class Controls(dict[str, Any]):
    """Widgets by argument. A starting value that no widget can hold stays `fixed`, and gets none.

    A widget stretches to hold its starting value, so that a wrong one gets the method's own message.
    """

    def __init__(self, start: Mapping[str, Any]) -> None:
        super().__init__()
        self.fixed = {name: v.item() if isinstance(v, np.generic) else v for name, v in start.items()}

    def arguments(self) -> dict[str, Any]:
        values = {name: widget.value for name, widget in self.items() if not widget.disabled}
        lists = {name: list(chosen) or None for name, chosen in values.items() if isinstance(chosen, tuple)}
        return values | lists | self.fixed

    def is_given(self, name: str) -> bool:
        return self.fixed.get(name) is not None

    def start(self, name: str, default: Any, kind: Any) -> Any:
        """The starting value if it is of this kind, and otherwise the default."""
        value = self.fixed.get(name)
        if isinstance(value, float) and not math.isfinite(value):
            return default
        return value if isinstance(value, kind) and isinstance(value, bool) == (kind is bool) else default

    def _add(self, name: str, widget: Any, **traits: Any) -> None:
        if self.is_given(name) and self.fixed[name] is not traits["value"]:
            return
        self.fixed.pop(name, None)
        look = {"style": {"description_width": "96px"}, "layout": {"width": "auto"}}
        self[name] = widget(description=name, **look, **traits)

    def count(self, name: str, default: int, most: int, least: int = 1) -> None:
        value = self.start(name, default, Integral)
        self._add(name, ipywidgets.IntSlider, value=value, min=min(least, value), max=max(most, value))

    def number(self, name: str, default: float, least: float, most: float, step: float = 0.01) -> None:
        value = self.start(name, default, Real)
        limits = {"min": min(least, value), "max": max(most, value)}
        self._add(
            name,
            ipywidgets.FloatSlider,
            value=value,
            step=step,
            readout_format=".0f" if step >= 1 else ".2f" if step >= 0.01 else ".3f",
            **limits,
        )

    def choice(self, name: str, options: Sequence[Any]) -> None:
        """The first option is the default."""
        value = self.start(name, options[0], str)
        listed = [*options, *([] if value in options else [value])]
        named = [("none" if option is None else str(option), option) for option in listed]
        self._add(name, ipywidgets.Dropdown, value=value, options=named)

    def several(self, name: str, options: Sequence[str]) -> None:
        """A list of names, which may start as one name."""
        start = self.fixed.get(name)
        names = [] if start is None else [start] if isinstance(start, str) else start
        are_names = isinstance(names, list | tuple) and all(isinstance(one, str) for one in names)
        # Strings that repeat are class labels.
        if are_names and len(set(names)) == len(names):
            self.fixed.pop(name, None)
            listed = list(dict.fromkeys([*names, *options]))
            self._add(name, ipywidgets.SelectMultiple, value=tuple(names), options=listed, rows=5)

    def use(self, name: str, used: bool) -> None:
        """A control that does not apply is hidden, and gives no argument."""
        if name in self:
            self[name].disabled, self[name].layout.display = not used, None if used else "none"

    def steps(self, name: str, default: float, options: Sequence[float]) -> None:
        """A slider over values that are not evenly spaced."""
        value = self.start(name, default, Real)
        named = [(f"{option:g}", option) for option in sorted({value, *options})]
        self._add(name, ipywidgets.SelectionSlider, value=value, options=named)

    def flag(self, name: str, default: bool = False) -> None:
        self._add(name, ipywidgets.Checkbox, value=self.start(name, default, bool))

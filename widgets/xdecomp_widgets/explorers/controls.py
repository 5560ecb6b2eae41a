"""A method's arguments as widgets."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, get_args

import ipywidgets
import numpy as np

from xdecomp.labels import Axis
from xdecomp.labels.reading.dummy_coding import SOURCE

from .regions import MapTool
from .sides import sides_of
from .slider import Slider

_MOST_TAGS = 5000


def starting_rank(n_observations: int, n_features: int, most: int = 5) -> int:
    """Well short of the data's size, since some of its rows or columns may be masked or constant."""
    return max(min(most, n_observations // 2, n_features // 2), 1)


def decades(lowest: int, highest: int) -> list[float]:
    """1 and 3 times each power of ten."""
    return [float(f"{digit}e{power}") for power in range(lowest, highest + 1) for digit in (1, 3)]


class Controls(dict[str, Any]):
    """Widgets by argument. A starting value that no widget can hold stays `fixed`, and gets none.

    A widget holds any starting value of its kind, so that a wrong one gets the method's own message.
    Those added after `fold` are `folded` away under a heading, which opens if any has a starting value.
    """

    def __init__(self, start: Mapping[str, Any]) -> None:
        super().__init__()
        self.fixed = {name: v.item() if isinstance(v, np.generic) else v for name, v in start.items()}
        self.started = {name for name in start if self.is_given(name)}
        self._n_unfolded: int | None = None

    def fold(self) -> None:
        self._n_unfolded = len(self)

    @property
    def folded(self) -> list[str]:
        return [] if self._n_unfolded is None else list(self)[self._n_unfolded :]

    def settings(self) -> dict[str, Any]:
        return {name: widget.value for name, widget in self.items() if not widget.disabled} | self.fixed

    def arguments(self) -> dict[str, Any]:
        values = self.settings()
        if values.pop("map", None) is not None:
            # A target that was chosen by name overrides one that was drawn.
            values |= {name: v for name, v in self["map"].arguments().items() if values.get(name) is None}
        lists = {
            name: list(v) or None
            for name, v in values.items()
            if isinstance(v, tuple | list) and name in self
        }
        return values | lists

    def is_given(self, name: str) -> bool:
        return self.fixed.get(name) is not None

    def start(self, name: str, default: Any, kind: Any) -> Any:
        """The starting value if it is of this kind, and otherwise the default."""
        value = self.fixed.get(name)
        if isinstance(value, float) and not math.isfinite(value):
            return default
        # A flag is an integer to Python, but no count.
        is_stray = isinstance(value, bool) and bool not in (kind, *get_args(kind))
        return value if isinstance(value, kind) and not is_stray else default

    def use(self, name: str, used: bool) -> None:
        """A control that does not apply is hidden, and gives no argument."""
        if name in self:
            self[name].disabled, self[name].layout.display = not used, None if used else "none"

    def _add(self, name: str, widget: Any, value: Any, **traits: Any) -> None:
        if not self.is_given(name) or self.fixed[name] is value:
            self.fixed.pop(name, None)
            self[name] = widget(description=name, value=value, **traits)

    def steps(self, name: str, default: Any, numbers: Sequence[float], **words: Any) -> None:
        """A slider over `words`, such as ``auto=None``, and then over ascending numbers."""
        value = self.start(name, default, Real)
        if name in self.fixed and any(self.fixed[name] is word for word in words.values()):
            value = self.fixed[name]
        elif self.start(name, "", str) in words:
            value = self.fixed[name] = words[self.fixed[name]]
        self._add(name, Slider, value, numbers=numbers, words=words)

    def count(self, name: str, default: int | None, most: int, least: int = 1, **words: Any) -> None:
        self.steps(name, default, range(least, max(most, least) + 1), **words)

    def number(self, name: str, default: float, least: float, most: float, step: float = 0.01) -> None:
        self.steps(name, default, np.arange(least, most + step / 2, step).round(9).tolist())

    def choice(self, name: str, options: Sequence[Any], kind: Any = str, **named: Any) -> None:
        """The first option is the default. Where there is nothing to choose, there is no control."""
        captions = {value: caption.replace("_", " ") for caption, value in named.items()}
        value = self.start(name, options[0], kind)
        listed = list(dict.fromkeys([*options, *captions, value]))
        if len(listed) > 1:
            pairs = [(captions.get(one, "none" if one is None else str(one)), one) for one in listed]
            self._add(name, ipywidgets.Dropdown, value, options=pairs)
            if name in self:
                # ipywidgets takes a value of None for no choice at all, and would show a blank.
                self[name].index = listed.index(value)

    def _names(self, name: str) -> list[str] | None:
        """The starting value as a list of names, if it is one. Strings that repeat are class labels."""
        start = self.fixed.get(name)
        names = [] if start is None else [start] if isinstance(start, str) else start
        are_names = isinstance(names, list | tuple) and all(isinstance(one, str) for one in names)
        return list(names) if are_names and len(set(names)) == len(names) else None

    def several(self, name: str, options: Sequence[str]) -> None:
        """A list of names to choose from, which may start as one name."""
        if (names := self._names(name)) is not None and (listed := list(dict.fromkeys([*names, *options]))):
            self.fixed.pop(name, None)
            rows = min(max(len(listed), 2), 5)
            self._add(name, ipywidgets.SelectMultiple, tuple(names), options=listed, rows=rows)

    def feature_sets(self, features: Axis, *names: str) -> None:
        """Sets such as `include`: a tool for the map where the features have one, and lists where they have names."""
        if sides := sides_of(features):
            self["map"] = MapTool(features, sides, {name: self.fixed.pop(name, None) for name in names})
        elif len(features.dims) == 1 and (labels := features.labels()).inferred_type == "string":
            # A category goes by its column's name too.
            labels = np.append(features.flat_coord(SOURCE), labels) if SOURCE in features.coords else labels
            for name in (name for name in names if name not in self):
                self._tags(name, labels)

    def _tags(self, name: str, options: Collection[str]) -> None:
        """A list of names to type, with completion where there are not too many."""
        if (names := self._names(name)) is not None:
            self.fixed.pop(name, None)
            allowed = list(dict.fromkeys([*names, *options])) if len(options) <= _MOST_TAGS else []
            self._add(name, _Tags, names, allowed=allowed)

    def flag(self, name: str, default: bool = False) -> None:
        self._add(name, ipywidgets.Checkbox, self.start(name, default, bool))


class _Tags(ipywidgets.HBox, ipywidgets.ValueWidget):
    """ipywidgets' TagsInput draws no description."""

    disabled = False

    def __init__(self, description: str, value: list[str], allowed: list[str]) -> None:
        tags = ipywidgets.TagsInput(value=value, allowed_tags=allowed, allow_duplicates=False)
        super().__init__([ipywidgets.Label(description), tags], value=value)
        self.add_class("xdecomp-tags")
        ipywidgets.link((self, "value"), (tags, "value"))

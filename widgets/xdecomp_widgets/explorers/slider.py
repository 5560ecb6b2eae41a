"""A slider beside a box that takes any number."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets
import traitlets


class Slider(ipywidgets.HBox, ipywidgets.ValueWidget):
    """The value is exactly what was given or typed, where ipywidgets' sliders would round it or clip it.

    The handle moves over `words`, such as ``{"auto": None}``, and then the ascending `numbers`. It rests on
    the nearest of them, and a range of counts grows to hold the value.
    """

    disabled = traitlets.Bool(False)

    def __init__(
        self, description: str, value: Any, numbers: Sequence[float], words: Mapping[str, Any] | None = None
    ) -> None:
        self.description, self._numbers, self._words = description, numbers, dict(words or {})
        self.handle = ipywidgets.IntSlider(description=description, readout=False)
        self.box = ipywidgets.Text(continuous_update=False)
        super().__init__([self.handle, self.box], value=value)
        self.add_class("xdecomp-slider")
        self._show()
        self.observe(lambda change: self._show(), "value")
        self.handle.observe(self._dragged, "value")
        self.box.observe(self._typed, "value")

    def _position(self) -> int:
        words, numbers = list(self._words.values()), self._numbers
        if self.value in words:
            return words.index(self.value)
        above = min(bisect_left(numbers, self.value), len(numbers) - 1)
        return len(words) + min(above, max(above - 1, 0), key=lambda at: abs(numbers[at] - self.value))

    def _text(self) -> str:
        return next((word for word, value in self._words.items() if value == self.value), str(self.value))

    def _show(self) -> None:
        if isinstance(self._numbers, range) and isinstance(self.value, int):
            self._numbers = range(self._numbers.start, max(self._numbers.stop, min(self.value, 10**9) + 1))
        # Two messages: given both in one, the page may clip the value to the old end, and send that back.
        self.handle.max = len(self._words) + len(self._numbers) - 1
        self.handle.value = self._position()
        self.box.value = self._text()

    def _dragged(self, change: Any) -> None:
        if (position := self.handle.value) != self._position():
            words = list(self._words.values())
            self.value = words[position] if position < len(words) else self._numbers[position - len(words)]

    def _typed(self, change: Any) -> None:
        text = self.box.value.strip()
        if text in self._words:
            self.value = self._words[text]
        elif text != self._text() and (number := _number(text)) is not None:
            is_count = isinstance(self._numbers, range) and number.is_integer()
            self.value = int(number) if is_count or text.isdecimal() else number
        self.box.value = self._text()


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None

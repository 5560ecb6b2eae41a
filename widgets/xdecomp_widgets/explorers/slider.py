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
    the nearest of them, and a range of counts stretches to hold a value that was typed.
    """

    disabled = traitlets.Bool(False)

    def __init__(
        self, description: str, value: Any, numbers: Sequence[float], words: Mapping[str, Any] | None = None
    ) -> None:
        self.description, self._numbers, self._words = description, numbers, dict(words or {})
        self._given, self._is_dragged = numbers, False
        self.handle = ipywidgets.IntSlider(description=description, readout=False, max=0)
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
        # The scale stays put under a handle that is being dragged.
        if isinstance(self._given, range) and not self._is_dragged:
            count = min(self.value, 10**9) if isinstance(self.value, int) else 0
            self._numbers = range(self._given.start, max(self._given.stop, count + 1))
        # One message each, with the value always within the end. Otherwise the page clips it, and sends that back.
        end = len(self._words) + len(self._numbers) - 1
        self.handle.max = max(end, self.handle.max)
        self.handle.value = self._position()
        self.handle.max = end
        self.box.value = self._text()

    def _dragged(self, change: Any) -> None:
        if (position := self.handle.value) != self._position():
            stops, self._is_dragged = len(self._words), True
            try:
                self.value = (
                    [*self._words.values()][position] if position < stops else self._numbers[position - stops]
                )
            finally:
                self._is_dragged = False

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

"""The progress bar: HTML in a notebook, a line on a terminal, and nothing where stderr is a file or a pipe."""

from __future__ import annotations

import sys
import time
from html import escape
from typing import Any

_REDRAW_SECONDS = 0.1


def open_bar() -> NotebookBar | TerminalBar:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return NotebookBar() if hasattr(shell, "kernel") else TerminalBar()


def _with_time(text: str, seconds_left: float | None) -> str:
    from tqdm import tqdm

    return text if seconds_left is None else f"{text}, about {tqdm.format_interval(seconds_left)} left"


class TerminalBar:
    def __init__(self) -> None:
        from tqdm import tqdm

        layout = "{desc} {percentage:3.0f}%|{bar}|"
        self._bar: Any = tqdm(total=1, leave=False, miniters=0, bar_format=layout, disable=None)

    def show(self, text: str, fraction: float, seconds_left: float | None) -> None:
        self._bar.set_description_str(_with_time(text, seconds_left), refresh=False)
        self._bar.update(fraction - self._bar.n)

    def close(self) -> None:
        self._bar.close()


class NotebookBar:
    """One output, rewritten in place and left empty. A closed widget would reopen as "model not found"."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output: Any = display({"text/html": "", "text/plain": ""}, raw=True, display_id=True)
        self._due = 0.0

    def show(self, text: str, fraction: float, seconds_left: float | None) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REDRAW_SECONDS
            text = f"{fraction:.0%} {_with_time(text, seconds_left)}"
            self._write(f'<progress value="{fraction:.3f}"></progress> {escape(text)}', text)

    def close(self) -> None:
        self._write("", "")

    def _write(self, html: str, text: str) -> None:
        self._output.update({"text/html": html, "text/plain": text}, raw=True)

"""A short report that reads well as text and as HTML."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd
import xarray as xr

_TABLE_ROWS = 12
# These classes keep MathJax from typesetting a label that holds dollar signs.
NO_MATH = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Summary:
    """Everything here is plain text, and is escaped for HTML. Only the table's first rows are shown."""

    title: str
    facts: Mapping[str, str]
    table: pd.DataFrame | None = None
    notes: Sequence[str] = ()

    def _footer(self) -> list[str]:
        hidden = 0 if self.table is None else len(self.table) - _TABLE_ROWS
        return [*([f"... and {hidden:,} more"] if hidden > 0 else []), *self.notes]

    def __repr__(self) -> str:
        width = max(map(len, self.facts), default=0)
        lines = [self.title, *(f"  {name:<{width}}  {value}" for name, value in self.facts.items())]
        if self.table is not None:
            lines += ["", self.table.head(_TABLE_ROWS).to_string(float_format=_figure)]
        return "\n".join([*lines, *self._footer()])

    def __contains__(self, text: str) -> bool:
        return text in repr(self)

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        facts = "".join(
            f"<tr>{cell('th', escape(name))}{cell('td', escape(value))}</tr>"
            for name, value in self.facts.items()
        )
        table = (
            "" if self.table is None else self.table.head(_TABLE_ROWS).to_html(float_format=_figure, border=0)
        )
        footer = "".join(f"<p>{escape(line)}</p>" for line in self._footer())
        return (
            f'<div class="{NO_MATH}"><strong>{escape(self.title)}</strong>'
            f"<table>{facts}</table>{table}{footer}</div>"
        )


def _figure(value: float) -> str:
    return f"{value:.4g}"


def describe_scaling(centered: bool, standardized: bool) -> str:
    return "standardised" if standardized else "centred" if centered else "as given"


def describe_cycle(fit: xr.Dataset) -> dict[str, str]:
    if "cycle_explained" not in fit.data_vars:
        return {}
    share = f"monthly means alone explain {float(fit['cycle_explained'].max()):.0%} of the variance"
    return {"seasonal cycle": f'{share}; adjust="time.month" takes them out'}

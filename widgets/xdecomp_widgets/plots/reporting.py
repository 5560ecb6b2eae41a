"""The figures of a paper's results: the forest plot and the calibration curve."""

from __future__ import annotations

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray as Array

from . import charts
from .coordinates import texts
from .style import BLUE, GREY, INK, Panel, panel, plain, shorten, styled

_MOST_PANELS, _MOST_TERMS = 24, 100
_FOREST_WIDTH, _ROW_HEIGHT = 620, 22
# The share of the forest plot's frame that its figures take.
_FIGURES = 0.38
# Ratios further from 1 than exp() of this are cut off at the frame.
_FARTHEST = 12


def estimates(fit: xr.Dataset, data: Any = None, level: float = 0.95, **options: Any) -> list[Panel]:
    """A forest plot of ``fit.decomp.estimates``, whose arguments it takes. Ratios are on a logarithmic axis.

    With `standardize`, a star marks each level and each feature of two values, which stay per unit.
    """
    table = fit.decomp.estimates(data, level, **options)
    ratio = next((name for name in table if name.endswith("_ratio")), None)
    quantity = "coefficient" if ratio is None else ratio.replace("_", " ")
    title = f"{quantity.capitalize()}s, with {100 * level:g}% intervals"
    quantity += " per standard deviation" if options.get("standardize") else ""
    if per_unit := table.attrs.get("per_unit"):
        quantity += " (* per unit)"
        table = table.rename({term: f"{term} *" for term in per_unit}, level="term")
    if table.empty:
        return [charts.notice(title, "The model has no feature.", quantity, "")]
    if "response" not in table.index.names:
        return [_forest(table, ratio is not None, title, quantity)]
    against = f" against {shorten(table.attrs['reference'])}" if "reference" in table.attrs else ""
    return [
        _forest(part, ratio is not None, f"{title}: {shorten(label)}{against}", quantity)
        for label, part in _parts(table, "response")
    ]


def _parts(table: pd.DataFrame, level: str) -> list[tuple[str, pd.DataFrame]]:
    labels = table.index.unique(level)
    if len(labels) > _MOST_PANELS:
        raise ValueError(
            f"There are {len(labels):,} classes, responses or times, and a plot shows at most {_MOST_PANELS}."
        )
    return [
        (text, table.xs(label, level=level))
        for label, text in zip(labels, texts(labels.to_numpy()), strict=True)
    ]


def _forest(table: pd.DataFrame, are_ratios: bool, title: str, quantity: str) -> Panel:
    title += f" · top {_MOST_TERMS}" if len(table) > _MOST_TERMS else ""
    table = table.head(_MOST_TERMS)
    rows, names = np.arange(len(table)), [str(name) for name in texts(table.index.to_numpy())]
    # On the scale of the coefficients, which for ratios is the logarithm.
    values = table[["coef", "lower", "upper"]].to_numpy().T
    places = values.clip(-_FARTHEST, _FARTHEST) if are_ratios else values
    low, high = np.nanmin(places, initial=0), np.nanmax(places, initial=0)
    margin = 0.05 * (high - low or 1)
    low, high = low - margin, high + margin
    room = (high - low) * _FIGURES / (1 - _FIGURES)
    with np.errstate(over="ignore"):
        shown = np.exp(values) if are_ratios else values
    written = [_interval(own, are_ratios, p) for own, p in zip(shown.T, table["p"], strict=True)]
    dots = hv.Scatter((places[0], rows, names, written), "x", ["y", "name", "figures"])
    figures = hv.Labels((np.full(len(rows), high + room / 2), rows, written), ["x", "y"], "text")
    layers = [
        charts.rule(0, -0.6, len(rows) - 0.4, "", GREY),
        _segments(places[1], rows, places[2], rows),
        styled(dots, [("term", "@name"), (quantity, "@figures")], color=BLUE, size=8),
        styled(figures, text_color=INK, text_font_size="9pt"),
    ]
    return panel(
        layers,
        title,
        quantity,
        "",
        _FOREST_WIDTH,
        xticks=_ratio_ticks(low, high) if are_ratios else _round_ticks(low, high),
        yticks=[(int(row), plain(shorten(name))) for row, name in zip(rows, names, strict=True)],
        xlim=(low, high + room),
        ylim=(-0.6, len(rows) - 0.4),
        invert_yaxis=True,
        height=_ROW_HEIGHT * len(rows) + 100,
        show_grid=False,
        show_legend=False,
    )


def _interval(numbers: Array, is_ratio: bool, p: float) -> str:
    """With the decimals that tell the limits apart."""
    _, lower, upper = numbers
    if np.isnan(lower):
        return "not determined" if np.isnan(p) else f"curve, p = {p:.2g}"
    width = np.clip(upper - lower, 1e-300, 1e300) / (1 if is_ratio else 2)
    needed, written = 1 - int(np.floor(np.log10(width))), []
    for number in numbers:
        # Journals give a ratio three digits, and a coefficient one decimal, at the least.
        decimals = max(needed, int(number < 10) + int(number < 100) if is_ratio else int(width < 100))
        written.append(format(number, f"z,.{decimals}f" if decimals <= 6 and abs(number) < 1e6 else ".3g"))
    return "{} ({} to {})".format(*written).replace("-", "−")


def _round_ticks(low: float, high: float) -> list[tuple[float, str]]:
    from matplotlib.ticker import MaxNLocator

    marks = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [(float(mark), f"{mark:z.6g}".replace("-", "−")) for mark in marks if low <= mark <= high]


def _ratio_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Round ratios, at their logarithms."""
    if high - low < 1.6:
        return [(float(np.log(mark)), text) for mark, text in _round_ticks(np.exp(low), np.exp(high))]
    leading, step = ((1, 2, 5), 1) if high - low < 6 else ((1,), 1 if high - low < 14 else 2)
    marks = [digit * 10.0**power for power in range(-6, 7, step) for digit in leading]
    return [(float(np.log(mark)), f"{mark:g}") for mark in marks if low <= np.log(mark) <= high]


def _segments(x0: Array, y0: Array, x1: Array, y1: Array) -> Any:
    gaps = np.full(len(x0), np.nan)
    line = hv.Curve((np.c_[x0, x1, gaps].ravel(), np.c_[y0, y1, gaps].ravel()), "x", "y")
    return styled(line, color=BLUE, line_width=1.5)


def calibration(fit: xr.Dataset, data: Any = None, **options: Any) -> list[Panel]:
    """Observed against predicted outcomes, from ``fit.decomp.calibration``, whose arguments it takes.

    Each class, response or time has a panel. The points of a well calibrated model lie on the diagonal.
    """
    table = fit.decomp.calibration(data, **options)
    quantity, intervals = table.attrs["quantity"], f"{100 * table.attrs['level']:g}% intervals"
    panels = []
    for label, part in _parts(table, table.index.names[0]):
        predicted, observed, lower, upper = part[["predicted", "observed", "lower", "upper"]].to_numpy().T
        low, high = (
            (0, 1) if quantity != "mean" else (np.nanmin([predicted, lower]), np.nanmax([predicted, upper]))
        )
        limits = low - (margin := 0.03 * (high - low or 1)), high + margin
        names = f"predicted {quantity}", f"observed {'share' if quantity != 'mean' else quantity}"
        ideal = hv.Curve(([low, high], [low, high]), "x", "y")
        dots = hv.Scatter((predicted, observed, part["count"]), "x", ["y", "count"])
        layers = [
            styled(ideal, color=GREY, line_dash="dashed", line_width=1.5),
            _segments(predicted, lower, predicted, upper),
            styled(dots, [(names[0], "@x"), (names[1], "@y"), ("rows", "@count")], color=BLUE, size=7),
        ]
        what = f"by time {label}" if table.index.names[0] == "time" else f"of {shorten(label, 20)}"
        title = f"Calibration {what}, with {intervals}"
        panels.append(panel(layers, title, *names, xlim=limits, ylim=limits, height=380, show_legend=False))
    return panels

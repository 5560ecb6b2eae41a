"""How long a slider takes to repaint its plots in JupyterLab, and plots of a million features."""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr

import xdecomp
from benchmarks.harness import DATA, Row, case, timed

_BUDGET_SECONDS = 0.2
_MOVES = 9

# From the key press on the slider until each new figure has replaced the old one, all in the page's own clock.
_MOVE = """async (root, name) => {
    const shown = [], observer = new MutationObserver(changes => {
        if (changes.some(change => change.removedNodes.length)) shown.push(performance.now());
    });
    for (const plot of root.querySelectorAll(".xdecomp-plots > * > *")) observer.observe(plot, {childList: true});
    const slider = [...root.querySelectorAll(".widget-slider")].find(one => one.firstChild.textContent == name);
    const start = performance.now();
    slider.querySelector(".noUi-handle").dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
    while (!shown.length || performance.now() - shown.at(-1) < 700) await new Promise(go => setTimeout(go, 50));
    observer.disconnect();
    return [shown[0] - start, shown.at(-1) - start];
}"""


@case("explorer-slider")
def slider() -> Iterator[Row]:
    from tests.widgets import lab

    setup = f"import pandas, xdecomp; aasp = pandas.read_csv({str(DATA / 'aasp.csv.gz')!r}).to_xarray()"
    start = "k=20, n_columns=40, standardize=True, variables=slice('hoessem', 'notabachillerato')"
    with (
        tempfile.TemporaryDirectory() as folder,
        lab.jupyter_lab(folder) as open_notebook,
        lab.chromium() as browser,
        open_notebook(browser, [setup, "%load_ext xdecomp"]) as notebook,
    ):
        area = notebook.run(f"aasp.decomp.explore('cur', {start})")
        lab.until(lambda: lab.titles(area), "the plots")
        time.sleep(2)
        for name in ("n_columns", "n_rows", "k"):
            first, last = np.array([area.evaluate(_MOVE, name) for _ in range(_MOVES)]).T / 1000
            quality = (
                f"median of {_MOVES} moves, to the last repaint; first repaint {np.median(first):.3f} s, "
                f"slowest move {last.max():.3f} s"
            )
            work = f"CUR explorer on AASP in JupyterLab, the `{name}` slider"
            yield Row(work, float(np.median(last)), "the budget", _BUDGET_SECONDS, 1, quality)


@case("plots-million")
def million() -> Iterator[Row]:
    import holoviews as hv
    from bokeh.embed import json_item

    def fits(features: int) -> Iterator[tuple[str, Callable[[], Any]]]:
        rng, side = np.random.default_rng(0), round(features**0.5)
        values = rng.standard_normal((40, features), dtype=np.float32)
        y = values[:, :5].sum(axis=1)
        table = xr.DataArray(values, {"gene": [f"gene {i}" for i in range(features)]}, ("sample", "gene"))
        curve = xr.DataArray(values, {"mass": np.linspace(50, 2000, features)}, ("sample", "mass"))
        places = {"lat": np.linspace(-80, 80, side), "lon": np.linspace(0, 359, side)}
        grid = xr.DataArray(values.reshape(40, side, side), places, ("sample", "lat", "lon"))
        for name, data in (("named", table), ("ordered", curve), ("gridded", grid)):
            yield f"CUR, {name}", xdecomp.cur(data, k=3, n_columns=20, progress=False).decomp.plot
        yield "GPower, gridded", xdecomp.gpower(grid, 2, n_nonzero=50, progress=False).decomp.plot
        yield "FSA path, named", xdecomp.fsa(table, y, progress=False).decomp.plot

    def serialised(plot: Callable[[], Any]) -> tuple[float, str]:
        return timed(lambda: json.dumps(json_item(hv.render(plot()))), seconds=0.7)

    for (name, large), (_, small) in zip(fits(1_000_000), fits(10_000), strict=True):
        seconds, text = serialised(large)
        work = f"`plot()` built and serialised: {name}, 1,000,000 features"
        yield Row(
            work, seconds, "the same at 10,000", serialised(small)[0], None, f"{len(text) / 1e6:.2f} MB"
        )

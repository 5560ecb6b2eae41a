"""Photographs the explorers for the manual: ``python -m docs.screenshots``, from the repository's root."""

from __future__ import annotations

import tempfile
from pathlib import Path

from tests.widgets import lab

FOLDER = Path(__file__).parent / "images"
# The cell that makes each explorer, and a title that shows when its last plot is drawn.
CELLS = {
    "explorer-cur": (
        """
sst = xdecomp.datasets.load_ostia()["sst"]
explorer = sst.decomp.explore("cur", n_columns=10)
explorer.result
tool, chart = explorer.controls["map"].tool, explorer.plots["columns 1"]
tool.value = "include"
chart.tap(165, 0)
tool.value = "exclude"
chart.box((190, 250), (-6, 6))
""",
        "Row leverage",
    ),
    "explorer-fsa": (
        """
diabetes = xdecomp.datasets.load_diabetes(interactions=True)
explorer = diabetes.decomp.explore("fsa", y="progression", fdr=0.1)
""",
        "Selection frequency",
    ),
}

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        lab.jupyter_lab(folder) as open_notebook,
        lab.chromium() as browser,
        open_notebook(browser, ["import xdecomp"], height=1300) as notebook,
    ):
        for name, (cell, title) in CELLS.items():
            explorer = notebook.run(f"{cell}explorer.result\nexplorer").locator(".xdecomp-explorer")
            lab.await_title(explorer, title)
            # Bokeh paints some time after it has laid a figure out.
            notebook.page.wait_for_timeout(3000)
            explorer.screenshot(path=FOLDER / f"{name}.png")

"""The notebooks, the demo and the Binder set-up."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from tests.widgets import lab

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

# An explorer shows its errors in its status line, where they would not fail a cell. They are noted as they are made:
# searching `gc.get_objects()` would lay hands on the tuples that a running fit is still building, a SystemError.
_NOTE_EXPLORERS = """
from xdecomp_widgets import Explorer as _Explorer

_explorers = []

def _noting(self, *arguments, _init=_Explorer.__init__, **options):
    _explorers.append(self)
    _init(self, *arguments, **options)

_Explorer.__init__ = _noting
"""
_CHECK_EXPLORERS = """
assert bool(_explorers) == {explores}
for found in _explorers:
    assert found.result is not None and "Done" in found.status.value, found.status.value
"""


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_no_outputs_and_runs_without_a_warning(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not [cell for cell in notebook.cells if cell.get("outputs") or cell.get("execution_count")]
    assert "widgets" not in notebook.metadata
    explores = any(".explore(" in cell.source for cell in notebook.cells if cell.cell_type == "code")
    notebook.cells.insert(0, new_code_cell(_NOTE_EXPLORERS))
    notebook.cells.append(new_code_cell(_CHECK_EXPLORERS.format(explores=explores)))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if "warning" in output.get("text", "").lower()]
    assert any("drawOutput(" in output.get("data", {}).get("text/html", "") for output in outputs)


def test_the_tour_links_to_every_other_notebook():
    tour = (ROOT / "notebooks/tour.ipynb").read_text()
    assert [path.name for path in NOTEBOOKS if f"({path.name})" not in tour] == ["tour.ipynb"]


def test_the_demo_names_its_selection_and_its_report_draws_offline(tmp_path):
    command = [sys.executable, ROOT / "notebooks/demo.py"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert all(
        name in printed for name in ("picked again", "body mass", "GPower sparse PCA", "Supervised SVD")
    )
    for pattern in (
        r"map to ([\d.]+) K.\nWith no buoy it is ([\d.]+) K",
        r"error is (\d+). With no predictor it is (\d+)",
    ):
        error, null_error = map(float, re.search(pattern, printed).groups())
        assert error < 0.8 * null_error
    lab.require_chromium()
    with lab.chromium() as browser:
        page, problems = lab.open_page(browser)
        page.goto((tmp_path / "build/report.html").as_uri())
        for title in ("10 picks", "Held-out error", "Selection frequency", "non-zero", "Covariates' effects"):
            lab.await_title(page.locator("body"), title)
        assert not problems


def test_binder_sends_the_dashboard_through_the_proxy():
    script = (
        "from distributed.utils import format_dashboard_link; print(format_dashboard_link('127.0.0.1', 8787))"
    )
    environment = os.environ | {"JUPYTERHUB_SERVICE_PREFIX": "/user/abc/"}
    link = subprocess.check_output(
        [ROOT / "binder/start", sys.executable, "-c", script], env=environment, text=True
    )
    assert link.strip() == "/user/abc/proxy/8787/status"

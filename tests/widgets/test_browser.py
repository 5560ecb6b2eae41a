"""Every explorer in real JupyterLab. The tests share one notebook, and wait on conditions only."""

from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from tests.widgets import lab

_SETUP = """
import threading, time
import xdecomp

cancer = xdecomp.datasets.load_breast_cancer()
ocean = xdecomp.datasets.make_ocean_field(60, 16, 32)
free, steps = threading.Event(), []
free.set()

def hold(state):
    steps.append(state.stage)
    free.wait(300)

def fits_running():
    return sum(thread.name == "xdecomp-explorer" for thread in threading.enumerate())
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    lab.require_chromium()
    with lab.jupyter_lab(tmp_path_factory.mktemp("lab")) as open_notebook, lab.chromium() as browser:
        yield lambda *cells: open_notebook(browser, [_SETUP, *cells])


@pytest.fixture(scope="module")
def shared(session):
    with session("%load_ext xdecomp") as notebook:
        yield notebook


@pytest.fixture
def notebook(shared):
    yield shared
    shared.ask("free.set()")
    problems, shared.problems[:] = list(shared.problems), []
    assert not problems
    assert not shared.page.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_inner_texts()


def opened(notebook, call, plots):
    area = notebook.run(f"explorer = {call}\nexplorer")
    expect(area.get_by_role("status")).to_contain_text("Done")
    lab.until(lambda: len(lab.titles(area)) == plots, f"{plots} plots")
    return area


def await_current(notebook, area):
    """Wait until the page shows the plots that the kernel holds."""
    held = "[p.panel.opts.get().kwargs['title'] for p in explorer.plots.values() if p.layout.display is None]"
    notebook.ask("explorer.code")
    lab.until(lambda: set(notebook.ask(held)) <= set(lab.titles(area)), "the current plots")


def slider_value(area, name):
    return int(lab.control(area, name).locator(".widget-readout").inner_text())


@pytest.mark.parametrize(
    ("call", "plots", "name", "value"),
    [
        ("ocean.decomp.explore('cur', method='deim'", 3, "n_columns", "explorer.result.n_columns"),
        ("cancer.decomp.explore('dcur', standardize=True", 5, "n_columns", "explorer.result.n_columns[-1]"),
        (
            "cancer.decomp.explore('gpower', k=2, standardize=True",
            4,
            "n_nonzero",
            "explorer.result.n_nonzero[0]",
        ),
        ("ocean.decomp.explore('supsvd', y='rainfall', k=1", 4, "k", "explorer.result.k"),
        ("cancer.decomp.explore('fsa', y='mean area', k=3", 2, "k", "explorer.result.k"),
    ],
    ids=["cur", "dcur", "gpower", "supsvd", "fsa"],
)
def test_a_slider_changes_the_plots_and_cancel_stops_a_fit(notebook, call, plots, name, value):
    area = opened(notebook, f"{call}, callback=hold)", plots)
    plot = area.locator(".xdecomp-plots > *").first
    before, start = lab.pixels(plot), slider_value(area, name)
    lab.drag(area, name, 0.25)
    moved = slider_value(area, name)
    assert moved != start
    lab.until(lambda: notebook.ask(f"int({value})") == moved, "the result to follow the slider")
    await_current(notebook, area)
    lab.until(lambda: lab.pixels(plot) not in (before, []), "the canvas to change")
    code = notebook.ask("explorer.code")
    expect(area.locator("code").last).to_have_text(code)
    assert (
        notebook.ask(f"__import__('xarray').testing.assert_allclose({code}, explorer.result, atol=1e-6)")
        is None
    )

    lab.until(lambda: not notebook.ask("fits_running()"), "the last fit's thread to end")
    notebook.ask("[free.clear(), steps.clear()]")
    lab.control(area, name).locator(".noUi-handle").press("ArrowRight")
    lab.until(lambda: notebook.ask("steps"), "the fit to start")
    area.get_by_role("button", name="Cancel").click()
    expect(area.get_by_role("status")).to_contain_text("Cancelled")
    notebook.ask("free.set()")
    lab.until(lambda: not notebook.ask("fits_running()"), "the fit to stop")
    assert notebook.ask("len(steps)") == 1
    assert notebook.ask(f"int({value})") == moved
    area.get_by_role("button", name="Run").click()
    expect(area.get_by_role("status")).to_contain_text("Done")
    assert notebook.ask(f"int({value})") == moved + 1


def test_the_annealing_draws_while_it_runs(notebook):
    slow = "niter=50_000, mu=0, callback=lambda state: time.sleep(0.02)"
    area = notebook.run(f"explorer = cancer.decomp.explore('fsa', y='mean area', {slow})\nexplorer")
    lab.await_title(area, "Annealing")
    for _ in range(2):
        before = lab.pixels(area)
        lab.until(lambda before=before: lab.pixels(area) != before, "the trace to grow")
    expect(area.get_by_role("status")).to_contain_text("anneal, step")
    assert notebook.ask("explorer.progress.value") > 0
    area.get_by_role("button", name="Cancel").click()
    expect(area.get_by_role("status")).to_have_text("Cancelled.")
    lab.until(lambda: not notebook.ask("fits_running()"), "the fit to stop")
    assert notebook.ask("explorer.result") is None


def tap(notebook, plot, x, y, expression, expected):
    """A tap is lost while a new plot is still connecting to the kernel, so a user would tap again."""

    def tapped():
        notebook.page.mouse.click(*lab.on_page(plot, x, y))
        notebook.page.wait_for_timeout(500)
        return notebook.ask(expression) == expected

    lab.until(tapped, "the tap to arrive")


def test_tapping_a_stage_shows_its_selection(notebook):
    area = opened(notebook, "cancer.decomp.explore('dcur', k=4, n_columns=[3, 7, 12], standardize=True)", 5)
    shown = "[int(explorer.shown.k), int(explorer.shown.n_columns)]"
    tap(notebook, area.locator(".xdecomp-surface"), 0, 1, shown, [2, 3])
    lab.await_title(area, "3 of 30 selected")
    expect(area.locator(".xdecomp-table tbody tr")).to_have_count(3)


def test_tapping_a_size_shows_that_model(notebook):
    area = opened(notebook, "cancer.decomp.explore('fsa', y='mean area', k=[1, 2, 4, 8])", 4)
    tap(notebook, area.locator(".xdecomp-path"), 2, 50, "int(explorer.shown.k)", 2)
    lab.await_title(area, "Coefficients at k = 2")
    expect(area.locator(".xdecomp-table tbody tr")).to_have_count(2)


def test_an_error_shows_as_a_sentence(notebook):
    area = opened(notebook, "cancer.decomp.explore('fsa', y='diagnosis', family='binomial', k=2)", 2)
    lab.control(area, "family").locator("select").select_option("cox")
    expect(area.get_by_role("status")).to_contain_text("The previous result is still shown.")


def test_changes_made_before_the_page_connects_are_not_lost(notebook):
    area = notebook.run("""
explorer = cancer.decomp.explore("cur", standardize=True)
display(explorer)
for count in range(6, 14):
    explorer.controls["n_columns"].value = count
    explorer.result
""")
    lab.await_title(area, "13 of 30 selected")
    await_current(notebook, area)


def test_an_explorer_can_be_displayed_again(notebook):
    first = opened(notebook, "cancer.decomp.explore('cur', standardize=True)", 4)
    notebook.run("explorer.controls['n_columns'].value = 8")
    lab.await_title(first, "8 of 30 selected")
    second = notebook.run("explorer")
    lab.await_title(second, "8 of 30 selected")
    lab.control(second, "n_columns").locator(".noUi-handle").press("ArrowRight")
    lab.await_title(second, "9 of 30 selected")


def test_markup_in_labels_stays_text(notebook):
    notebook.run("""
marked = cancer.rename({"worst area": "<b>x</b>", "mean area": "$$y$$", "observation": "<i>row</i></script>"})
marked = marked.rename({"mean perimeter": "</SCRIPT><b>z</b>", "worst perimeter": "<!--<script>"})
fields = ocean.rename(sst="<b>x</b> $$y$$").assign(**{"</script><b>": ocean.sst**2})
""")
    area = opened(notebook, "marked.decomp.explore('cur', k=2)", 4)
    expect(area.locator(".xdecomp-table td").first).to_have_text("<b>x</b>")
    expect(area.locator(".xdecomp-table")).to_contain_text("$$y$$")
    for plot, place, text in (
        (area.locator(".xdecomp-columns-1"), (0.1, "<b>x</b>"), "<b>x</b>"),
        (area.locator(".xdecomp-rows"), notebook.ask(_TOP_ROW), "<i>row</i>"),
    ):
        hover(notebook, plot, place, text)
    summary = notebook.run("explorer.result.decomp.summary()")
    expect(summary).to_contain_text("<b>x</b>")
    maps = notebook.run("fields.decomp.cur(k=2).decomp.plot.leverage()")
    lab.await_title(maps, "<b>x</b>")
    hover(notebook, maps, (201, 2), "201.563")
    for output in (area, summary, maps):
        assert not output.locator("b, mjx-container").count()


_TOP_ROW = "[int(explorer.result.row_leverage.values.argmax()), float(explorer.result.row_leverage.max())]"


def hover(notebook, plot, place, text):
    def shows():
        x, y = lab.on_page(plot, *place)
        notebook.page.mouse.move(x - 1, y)
        notebook.page.mouse.move(x, y)
        return [tip for tip in notebook.page.locator(".bk-tooltip-content").all_inner_texts() if text in tip]

    tips = lab.until(shows, f"a tooltip with {text!r}")
    assert not any("???" in tip for tip in tips)


def test_run_all_draws_the_whole_tour(session):
    tour = nbformat.read(Path(__file__).parents[2] / "notebooks/tour.ipynb", as_version=4)
    with session() as notebook:
        notebook.run_all([cell.source for cell in tour.cells if cell.cell_type == "code"])
        page = notebook.page.locator(".jp-Notebook")
        for title in (
            "6 of 30 selected",
            "5 non-zero",
            "Cross-validation",
            "Covariates'",
            "6 of 1,382 selected",
        ):
            lab.await_title(page, title)
        lab.control(page, "n_columns").locator(".noUi-handle").press("ArrowRight")
        lab.await_title(page, "7 of 1,382 selected")
        assert not notebook.problems


def test_a_plot_needs_no_extension_loaded(session):
    with session() as notebook:
        area = notebook.run("cancer.decomp.gpower(2, n_nonzero=3).decomp.plot()")
        lab.await_title(area, "3 non-zero")
        assert not notebook.problems

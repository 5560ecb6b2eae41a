"""Plots and explorers in real JupyterLab and Notebook 7. Most tests share one notebook, and wait on conditions only."""

import re
from io import BytesIO
from pathlib import Path

import nbformat
import pytest
from PIL import Image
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
        yield lambda *cells, **options: open_notebook(browser, cells, **options)


@pytest.fixture(scope="module")
def shared(session):
    with session(_SETUP) as notebook:
        yield notebook


@pytest.fixture
def notebook(shared):
    yield shared
    shared.ask("explorer.close() if 'explorer' in globals() else None")
    shared.ask("free.set()")
    problems, shared.problems[:] = list(shared.problems), []
    assert not problems
    assert not lab.complaints(shared.page)


def opened(notebook, call):
    area = notebook.run(f"explorer = {call}\nexplorer")
    expect(area.get_by_role("status")).to_contain_text("Done")
    await_current(notebook, area)
    return area


def await_current(notebook, area):
    """Wait until the page shows the plots that the kernel holds."""
    held = "[p.panel.opts.get().kwargs['title'] for p in explorer.plots.values()]"
    notebook.ask("explorer.code")
    lab.until(lambda: notebook.ask(held) == lab.titles(area), "the current plots")


def slider_value(area, name):
    text = lab.control(area, name).locator("input").input_value()
    return None if text == "auto" else int(text)


@pytest.mark.parametrize(
    ("call", "name", "value"),
    [
        ("ocean.decomp.explore('cur', method='deim'", "n_columns", "explorer.result.n_columns"),
        ("cancer.decomp.explore('dcur', standardize=True", "n_columns", "explorer.result.n_columns[-1]"),
        (
            "cancer.decomp.explore('gpower', k=2, standardize=True",
            "n_nonzero",
            "explorer.result.n_nonzero[0]",
        ),
        ("ocean.decomp.explore('supsvd', y='rainfall', k=1", "k", "explorer.result.k"),
        ("cancer.decomp.explore('fsa', y='mean area', k=3", "k", "explorer.result.k"),
    ],
    ids=["cur", "dcur", "gpower", "supsvd", "fsa"],
)
def test_a_slider_changes_the_plots_and_cancel_stops_a_fit(notebook, call, name, value):
    area = opened(notebook, f"{call}, callback=hold)")
    plot = area.locator(".xdecomp-plots > *").first
    before, start = lab.pixels(plot), slider_value(area, name)
    lab.drag(area, name, 0.25)
    lab.until(lambda: start != slider_value(area, name) == notebook.ask(f"int({value})"), "a new result")
    moved = slider_value(area, name)
    await_current(notebook, area)
    lab.until(lambda: lab.pixels(plot) not in (before, []), "the canvas to change")
    code = notebook.ask("explorer.code")
    expect(area.locator("code").first).to_have_text(code)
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
    expect(area.get_by_role("status")).to_contain_text(
        re.compile(r"Fitting \(anneal\): \d+%, about \d.* left")
    )
    assert notebook.ask("explorer.progress.value") > 0
    area.get_by_role("button", name="Cancel").click()
    expect(area.get_by_role("status")).to_have_text("Cancelled.")
    lab.until(lambda: not notebook.ask("fits_running()"), "the fit to stop")
    assert notebook.ask("explorer.result") is None


def tap(plot, x, y):
    plot.page.mouse.click(*lab.on_page(plot, x, y))


def test_tapping_a_stage_shows_its_curves_and_its_call(notebook):
    area = opened(notebook, "cancer.decomp.explore('dcur', k=4, n_columns=[1, 7, 12], standardize=True)")
    tap(area.locator(".xdecomp-surface"), 0, 1)
    lab.await_title(area, "Error by rows, at 1 column and k = 2")
    expect(area.locator(".xdecomp-table tbody tr")).to_have_count(1)
    expect(area.locator("code").last).to_contain_text("cancer.decomp.cur(k=2, n_columns=1,")


def test_an_error_outlasts_a_tap_on_the_path(notebook):
    area = opened(notebook, "cancer.decomp.explore('fsa', y='mean area', k=[1, 2, 4, 8])")
    lab.control(area, "family").locator("select").select_option("binomial")
    expect(area.get_by_role("status")).to_contain_text("The previous result is still shown.")
    tap(area.locator(".xdecomp-path"), 2, 50)
    lab.await_title(area, "Coefficients at k = 2")
    expect(area.locator(".xdecomp-table tbody tr")).to_have_count(2)
    expect(area.get_by_role("status")).to_contain_text("The previous result is still shown.")
    expect(area.get_by_role("button", name="Run")).to_be_enabled()


def test_values_stay_as_they_were_given_or_typed(notebook):
    area = opened(notebook, "ocean.decomp.explore('gpower', k=1, rho=0.004)")
    expect(lab.control(area, "rho").locator("input")).to_have_value("0.004")
    assert notebook.ask("float(explorer.result.rho.max())") == 0.004
    lab.control(area, "penalty").locator("select").select_option("n_nonzero")
    lab.enter(area, "n_nonzero", "300")
    lab.await_title(area, "300 non-zero")
    await_current(notebook, area)
    assert notebook.ask("int(explorer.result.n_nonzero[0])") == slider_value(area, "n_nonzero") == 300


def test_the_code_and_the_roles_follow_the_notebook(notebook):
    notebook.run("data = cancer.copy()")
    area = opened(notebook, "data.decomp.explore('supsvd', y=['mean area', 'mean radius'], k=1)")
    lab.control(area, "y").locator("select").select_option("mean area")
    expect(area.get_by_role("note")).to_have_text("Left out of the fit: 'mean radius'.")
    expect(area.locator("code").first).to_contain_text("data.decomp.supsvd(y=['mean area'], k=1, variables=")
    notebook.run("data = data.isel(observation=slice(99))")
    expect(area.locator("code").first).to_contain_text("<your data>.decomp.supsvd(")


def test_running_its_cell_again_stops_an_explorers_fit(notebook):
    notebook.run("made = []")
    slow = "niter=10**6, mu=0, callback=lambda state: time.sleep(0.02)"
    area = notebook.run(f"made.append(cancer.decomp.explore('fsa', y='mean area', {slow}))\nmade[-1]")
    lab.await_title(area, "Annealing")
    notebook.command("notebook:run-cell", cell=-1)
    lab.until(lambda: notebook.ask("[len(made), fits_running()]") == [2, 1], "the first fit to stop")
    assert "Cancelled" in notebook.ask("made[0].status.value")
    area.get_by_role("button", name="Cancel").click()
    lab.until(lambda: not notebook.ask("fits_running()"), "the second fit to stop")


def test_a_narrow_window_keeps_plots_whole_and_beside_the_controls(notebook):
    page = notebook.page
    static = notebook.run("cancer.decomp.gpower(2, n_nonzero=3).decomp.plot()")
    lab.await_title(static, "Scores")
    area = opened(notebook, "cancer.decomp.explore('gpower', k=5, n_nonzero=20)")
    assert sum("20 non-zero" in title for title in lab.titles(area)) == 5
    for width in (900, 650):
        page.set_viewport_size({"width": width, "height": 800})
        for output in (static, area):
            edges = "view.el.getBoundingClientRect().right - root.getBoundingClientRect().right"
            lab.until(
                lambda output=output, edges=edges: max(lab.of_figures(output, edges)) <= 1, "plots that fit"
            )
        area.locator(".xdecomp-body").scroll_into_view_if_needed()
        area.locator(".xdecomp-weights-5").scroll_into_view_if_needed()
        expect(area.locator(".xdecomp-weights-5")).to_be_in_viewport(ratio=0.8)
        expect(lab.control(area, "n_nonzero")).to_be_in_viewport()
    # The notice of more plots is a grey strip at their foot, which goes at their end.
    for top, colour in ((0, (238, 238, 238)), (10**5, (255, 255, 255))):
        (gallery := area.locator(".xdecomp-plots")).evaluate(f"plots => plots.scrollTop = {top}")
        picture = Image.open(BytesIO(gallery.screenshot())).convert("RGB")
        assert picture.getpixel((20, picture.height - 8)) == colour
    page.set_viewport_size({"width": 1400, "height": 1100})


def test_a_box_on_the_map_bars_a_region_and_a_tap_keeps_a_cell(notebook):
    area = opened(notebook, "ocean.decomp.explore('cur', n_columns=3)")
    plot, mouse = area.locator(".xdecomp-columns-1"), notebook.page.mouse
    lat, lon = notebook.ask("list(map(float, explorer.result.decomp.selected().index[0]))")
    area.get_by_role("button", name="bar").click()
    lab.until(
        lambda: lab.of_figures(plot, "view.model.toolbar.active_drag.type") == ["BoxSelectTool"], "the tool"
    )

    def boxed():
        """On a busy machine the button stays down so long before the first move that Bokeh sees a long press."""
        start, end = lab.on_page(plot, lon - 15, lat - 12), lab.on_page(plot, lon + 15, lat + 12)
        mouse.move(*start)
        mouse.down()
        mouse.move(*end, steps=2)
        mouse.up()
        notebook.page.wait_for_timeout(500)
        return notebook.ask("len(explorer.controls['map'].value)")

    lab.until(boxed, "the box to arrive")
    expect(area.locator("code").first).to_contain_text("exclude=")
    picks = notebook.ask("[list(map(float, place)) for place in explorer.result.decomp.selected().index]")
    assert all(abs(y - lat) > 12 or abs(x - lon) > 15 for y, x in picks)
    area.get_by_role("button", name="keep").click()
    tap(plot, lon, lat)
    expect(area.locator("code").first).to_contain_text(f"include=[({lat}, {lon})]")


def test_the_stability_switch_shows_frequencies(notebook):
    area = opened(notebook, "cancer.decomp.explore('fsa', y='mean area', k=3)")
    area.get_by_label("stability").check()
    lab.await_title(area, "Selection frequency: 3 selected")
    await_current(notebook, area)
    expect(area.locator("code")).to_contain_text("cancer.decomp.stability('fsa', ")


def test_a_wide_table_is_not_cut_off(notebook):
    call = (
        "xdecomp.datasets.load_digits().decomp.explore('fsa', y='digit', family='multinomial', k=3, s=0.01)"
    )
    area = notebook.run(f"explorer = {call}\nexplorer")
    expect(area.locator(".xdecomp-table tbody tr")).to_have_count(3)
    expect(area.locator(".xdecomp-table th", has_text="9")).to_have_count(1)
    assert area.locator(".xdecomp-table").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_a_cluster_can_stand_behind_an_explorer(notebook):
    notebook.run("""
from dask.distributed import Client
# Without a dashboard, the scheduler still serves HTTP, by default on a port that may be taken.
port = {"dashboard_address": "127.0.0.1:0"}
client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=port)
lazy = ocean.chunk(time=20)
client.get_task_stream()  # The first call starts the record.
""")
    try:
        area = opened(notebook, "lazy.decomp.explore('cur', k=3, n_columns=4)")
        lab.enter(area, "n_columns", "6")
        expect(area.locator(".xdecomp-table tbody tr")).to_have_count(6)
        await_current(notebook, area)
        assert notebook.ask("len(client.get_task_stream())")
        local = "ocean.decomp.cur(k=3, n_columns=6).column_order"
        assert notebook.ask(f"bool(({local} == explorer.result.column_order).all())")
    finally:
        notebook.run("client.shutdown()")


def test_changes_made_before_the_page_connects_are_not_lost(notebook):
    area = notebook.run("""
explorer = cancer.decomp.explore("cur", standardize=True)
display(explorer)
for count in range(6, 14):
    explorer.controls["n_columns"].value = count
    explorer.result
""")
    lab.await_title(area, "13 picks")
    await_current(notebook, area)


def test_plots_keep_up_on_a_page_that_was_busy_when_they_came(notebook):
    """anywidget's time limit for starting a widget runs out at once, as it does while a page draws many plots."""
    notebook.page.evaluate(
        "window.timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout.call(AbortSignal, 0); 0"
    )
    try:
        area = opened(notebook, "cancer.decomp.explore('gpower', k=1, n_nonzero=3)")
    finally:
        notebook.page.evaluate("AbortSignal.timeout = timeout; 0")
    lab.enter(area, "n_nonzero", "6")
    lab.await_title(area, "6 non-zero")


def test_an_explorer_can_be_displayed_again(notebook):
    first = opened(notebook, "cancer.decomp.explore('cur', standardize=True)")
    notebook.run("explorer.controls['n_columns'].value = 8")
    lab.await_title(first, "8 picks")
    second = notebook.run("explorer")
    lab.await_title(second, "8 picks")
    lab.control(second, "n_columns").locator(".noUi-handle").press("ArrowRight")
    lab.await_title(second, "9 picks")
    lab.await_title(first, "9 picks")


def test_markup_in_labels_stays_text(notebook):
    notebook.run("""
marked = cancer.rename({"worst area": "<b>x</b>", "mean area": "$$y$$", "observation": "<i>row</i></script>"})
marked = marked.rename({"mean perimeter": "</SCRIPT><b>z</b>", "worst perimeter": "<!--<script>"})
fields = ocean.rename(sst="<b>x</b> $$y$$").assign(**{"</script><b>": ocean.sst**2})
""")
    area = opened(notebook, "marked.decomp.explore('cur', k=2)")
    expect(area.locator(".xdecomp-table td").first).to_have_text("<b>x</b>")
    expect(area.locator(".xdecomp-table")).to_contain_text("$$y$$")
    for plot, place, text in (
        (area.locator(".xdecomp-columns-1"), (0.1, "1. <b>x</b>"), "<b>x</b>"),
        (area.locator(".xdecomp-rows"), notebook.ask(_TOP_ROW), "<i>row</i>"),
    ):
        hover(notebook, plot, place, text)
    summary = notebook.run("explorer.result.decomp.summary()")
    expect(summary).to_contain_text("<b>x</b>")
    maps = notebook.run("fields.decomp.cur(k=2).decomp.plot.leverage()")
    lab.await_title(maps, "<b>x</b>")
    hover(notebook, maps, (201, 2), "201.56")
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


@pytest.mark.parametrize("front", ["lab", "notebook"])
def test_a_saved_notebook_reopens_as_it_was(session, front):
    """After Run All twice, with the first cell's output cleared, and with an explorer's controls changed."""
    cells = [
        "import xdecomp\n%load_ext xdecomp\ncancer = xdecomp.datasets.load_breast_cancer()",
        "cancer.decomp.gpower(2, n_nonzero=3).decomp.plot()",
        "explorer = cancer.decomp.explore('gpower', k=1, n_nonzero=5)\nexplorer",
    ]
    with session(front=front) as notebook:
        notebook.run_all(cells)
        notebook.command("notebook:run-all-cells")
        notebook.command("notebook:clear-cell-output", cell=0)
        page = notebook.page.locator(".jp-Notebook")
        lab.await_title(page, "5 non-zero")
        lab.enter(page, "n_nonzero", "8")
        lab.await_title(page, "8 non-zero")
        before = lab.titles(page)
        assert len(before) == 6
        notebook.save_and_reload()
        lab.until(lambda: lab.titles(page) == before, "the same plots")
        expect(page.locator(".xdecomp-table tbody tr")).to_have_count(8)
        lab.enter(page, "n_nonzero", "9")
        lab.await_title(page, "9 non-zero")
        await_current(notebook, page.locator(".xdecomp-explorer"))
        # Notebook 7.7 logs errors of its own as it starts, and for its own fonts.
        assert not [text for text in notebook.problems if "/static/notebook/" not in text]


def test_run_all_draws_the_whole_tour(session):
    tour = nbformat.read(Path(__file__).parents[2] / "notebooks/tour.ipynb", as_version=4)
    with session() as notebook:
        notebook.run_all([cell.source for cell in tour.cells if cell.cell_type == "code"])
        page = notebook.page.locator(".jp-Notebook")
        await_current(notebook, page.locator(".xdecomp-explorer"))
        for output in page.locator(".jp-RenderedHTML > [class^=xdecomp-]").all():
            boxes = output.locator("> div").count()
            lab.until(lambda output=output, boxes=boxes: len(lab.titles(output)) == boxes, "every panel")
        assert len(lab.titles(page)) > 10
        assert not notebook.problems


def test_other_holoviews_plots_draw_too(notebook):
    """This comes last, since the DynamicMap loads HoloViews' own extension for good."""
    ours = "cancer.decomp.gpower(1, n_nonzero=4).decomp.plot.weights()"
    notebook.run("import holoviews as hv")
    for code, title in (
        (f"{ours} + hv.Curve([1, 2], label='own')", "own"),
        ("hv.DynamicMap(lambda: hv.Curve([1, 2], label='dynamic'))", "dynamic"),
        (ours, "4 non-zero"),
    ):
        lab.await_title(notebook.run(code), title)
    expect(
        notebook.run(ours.replace("weights()", "weights(backend='matplotlib')")).locator("img")
    ).to_be_visible()
    # HoloViews' own output asks a CDN for its style sheets.
    notebook.problems[:] = [text for text in notebook.problems if "cdn.holoviz.org" not in text]

"""A real JupyterLab and Notebook 7 on 127.0.0.1, driven through headless Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 180
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_ASK = """async code => {
    const future = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute(
        {code: "", silent: true, user_expressions: {answer: code}});
    return (await future.done).content.user_expressions.answer;
}"""
# The figures inside an element, in the page's order. Bokeh draws in shadow roots, which a selector does not enter.
FIGURES = """(async root => {
    const libraries = await Promise.all([window.Bokeh, ...Object.values(window.xdecompBokeh ?? {})]);
    const placeOf = view => {
        let node = view.el, outer = null;
        for (; node && node != root; node = node.parentNode ?? node.host) {
            if (node.style?.opacity == "0") return null;
            if (node.host) outer = node.host;
        }
        return node && (outer ?? view.el);
    };
    return libraries.flatMap(Bokeh => Bokeh ? [...Bokeh.index.all_views()] : [])
        .filter(view => view.model.type == "Figure" && placeOf(view))
        .sort((a, b) => placeOf(a).compareDocumentPosition(placeOf(b)) & Node.DOCUMENT_POSITION_PRECEDING ? 1 : -1);
})"""


def require_chromium():
    import pytest

    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        expect.set_options(timeout=1000 * PATIENCE)
        yield browser
        browser.close()


def open_page(browser, width=1400, height=1100):
    """A page, and the list of its JavaScript errors and of its attempts to reach another host."""
    page, problems = browser.new_page(viewport={"width": width, "height": height}), []
    page.set_default_timeout(1000 * PATIENCE)

    def note(error):
        # anywidget gives up waiting for a busy page. The plots are built not to mind.
        if "Failed to initialize model" not in error.message:
            problems.append(f"{error.message} {error.stack}"[:600])

    page.on("pageerror", note)
    page.on(
        "console",
        lambda message: (
            message.type == "error" and problems.append(f"{message.text} {message.location}"[:600])
        ),
    )

    def refuse(route):
        problems.append(f"request to {route.request.url}")
        route.abort()

    page.route(lambda url: urlsplit(url).hostname not in ("127.0.0.1", None), refuse)
    return page, problems


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return outcome


@contextmanager
def jupyter_lab(folder):
    """Start a server with settings of its own, and give a function that opens a notebook of some cells."""
    folder, token = Path(folder), secrets.token_hex(16)
    for name, values in _SETTINGS.items():
        path = folder / f"settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    root = Path(__file__).parents[2]
    homes = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    environment = os.environ | {name: str(folder / home) for name, home in homes.items()}
    environment |= {"JUPYTER_TOKEN": token, "PYTHONPATH": os.pathsep.join(map(str, (root, root / "widgets")))}
    options = [
        "--no-browser",
        "--ip=127.0.0.1",
        "--port=0",
        "--allow-root",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with (folder / "server.log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    record, numbers = folder / f"runtime/jpserver-{server.pid}.json", count()

    def port():
        assert server.poll() is None, (folder / "server.log").read_text()
        return record.exists() and record.read_text().endswith("}") and json.loads(record.read_text())["port"]

    @contextmanager
    def notebook(browser, cells, front="lab", **size):
        name = f"notebook{next(numbers)}"
        spec = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        nbformat.write(nbformat.v4.new_notebook(metadata=spec), folder / f"{name}.ipynb")
        page, problems = open_page(browser, **size)
        route = f"lab/workspaces/{name}/tree" if front == "lab" else "notebooks"
        page.goto(f"http://127.0.0.1:{until(port, 'the server')}/{route}/{name}.ipynb?token={token}")
        opened = Notebook(page, problems)
        try:
            for cell in cells:
                opened.run(cell)
            yield opened
        finally:
            page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
            page.close()

    try:
        yield notebook
    finally:
        server.terminate()
        server.wait()


class Notebook:
    def __init__(self, page, problems):
        self.page, self.problems = page, problems
        # Leaving a page with a running kernel asks first.
        page.on("dialog", lambda dialog: dialog.accept())
        self._connect()

    def _connect(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def command(self, name, cell=None):
        """Run one of the front end's commands, on the cell at this position if one is given."""
        self.page.evaluate(
            """async ([name, cell]) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                if (cell != null) notebook.activeCellIndex = (cell + notebook.widgets.length) % notebook.widgets.length;
                await jupyterapp.commands.execute(name);
            }""",
            [name, cell],
        )

    def save_and_reload(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        self.page.reload()
        self._connect()

    def run(self, code):
        """Run a new cell at the end, and give its output area."""
        index = self.page.evaluate(
            """async source => {
                const notebook = jupyterapp.shell.currentWidget.content, index = notebook.widgets.length;
                notebook.model.sharedModel.insertCell(index, {cell_type: "code", source, metadata: {trusted: true}});
                notebook.activeCellIndex = index;
                await jupyterapp.commands.execute("notebook:run-cell");
                return index;
            }""",
            code,
        )
        output = self.page.locator(".jp-Notebook .jp-CodeCell").nth(index).locator(".jp-Cell-outputArea")
        assert not (printed := complaints(output)), printed
        return output

    def run_all(self, sources):
        """Replace the cells, and queue them all at once."""
        self.page.evaluate(
            """async sources => {
                const cells = jupyterapp.shell.currentWidget.content.model.sharedModel, old = cells.cells.length;
                cells.insertCells(old, sources.map(source => ({cell_type: "code", source, metadata: {trusted: true}})));
                cells.deleteCellRange(0, old);
                await jupyterapp.commands.execute("notebook:run-all-cells");
            }""",
            sources,
        )

    def ask(self, expression):
        """The value of an expression in the kernel, which JSON must be able to carry."""
        answer = self.page.evaluate(_ASK, f"__import__('IPython').display.JSON([{expression}])")
        assert answer["status"] == "ok", answer
        return answer["data"]["application/json"][0]


def complaints(area):
    """What went to stderr, but for the notice that FSA's first fit in a new install gives."""
    printed = area.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_inner_texts()
    return [line for text in printed for line in text.splitlines() if "is compiling its loops" not in line]


def of_figures(area, expression):
    """A JavaScript expression in `view`, for each figure in an area."""
    return area.evaluate(f"async root => (await {FIGURES}(root)).map(view => {expression})")


def titles(area):
    return of_figures(area, "view.model.title.text")


def await_title(area, text):
    until(lambda: any(text in title for title in titles(area)), f"a plot titled {text!r}")


def pixels(area):
    """What the canvases hold. A model can change while its canvas stays frozen."""
    return of_figures(area, "view.canvas_view.primary.canvas.toDataURL()")


def on_page(area, x, y):
    """The page's pixel at data coordinates of the first plot in an area, which is scrolled into view."""
    area.scroll_into_view_if_needed()
    return area.evaluate(
        f"""async (root, [x, y]) => {{
            const [view] = await {FIGURES}(root), box = view.el.getBoundingClientRect();
            return [box.left + view.frame.x_scale.compute(x), box.top + view.frame.y_scale.compute(y)];
        }}""",
        [x, y],
    )


def control(area, name):
    rows = area.locator(":is(.xdecomp-side, .xdecomp-folded) > :not(.jupyter-widget-Accordion)")
    return rows.filter(has=area.page.locator(".widget-label").get_by_text(name, exact=True))


def enter(area, name, text):
    """Type into the box beside a slider."""
    box = control(area, name).locator("input")
    box.fill(text)
    box.press("Enter")


def drag(area, name, share):
    """Drag a slider's handle to this share of its length."""
    slider = control(area, name)
    slider.locator(".noUi-handle").hover()
    box, mouse = slider.locator(".noUi-base").bounding_box(), area.page.mouse
    mouse.down()
    mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=4)
    mouse.up()

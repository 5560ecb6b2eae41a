"""The explorers' behaviour, with no browser."""

import gc
import threading
import warnings
import weakref
from functools import cache

import holoviews as hv
import numpy as np
import pytest
import xarray as xr
from bokeh.models import CategoricalColorMapper, LinearColorMapper
from xdecomp_widgets.explorers.fsa import Recording

import xdecomp
from tests.widgets.reading import elements, only

cancer = cache(xdecomp.datasets.load_breast_cancer)
ocean = cache(lambda: xdecomp.datasets.make_ocean_field(30, 10, 20))
PATIENCE = 120


@pytest.fixture
def explore():
    opened = []

    def start(*arguments, data=None, **options):
        opened.append((cancer() if data is None else data).decomp.explore(*arguments, **options))
        return opened[-1]

    yield start
    for explorer in opened:
        explorer.close()


class Gate:
    """A callback that holds a fit at its next step, once `shut` is called."""

    def __init__(self, stage=None):
        self.stage, self.states = stage, []
        self.reached, self.opened = threading.Event(), threading.Event()
        self.opened.set()

    def shut(self):
        self.reached.clear()
        self.opened.clear()

    def __call__(self, state):
        self.states.append(state.stage)
        if self.stage in (None, state.stage):
            self.reached.set()
            assert self.opened.wait(PATIENCE)


def join_fits():
    for thread in threading.enumerate():
        if thread.name == "xdecomp-explorer":
            thread.join(PATIENCE)


@pytest.mark.parametrize(
    ("method", "start", "changes"),
    [
        ("cur", {}, {"n_columns": 9, "method": "greedy", "standardize": True}),
        ("cur", {"k": 0.9, "columns": 0.2, "rows": 1, "standardize": True}, {"columns": 0.5}),
        ("cur", {"method": "greedy", "max_error": 0.3, "standardize": True}, {"max_error": 0.2}),
        ("cur", {"k": np.int64(2), "variables": slice("mean radius", "mean area")}, {"k": 3}),
        ("dcur", {}, {"n_columns": 8, "k": 3}),
        ("dcur", {"k": 2, "columns": 0.5, "n_rows": [4, 9]}, {"dynamic_columns": True, "skip": 0.2}),
        ("gpower", {"standardize": True}, {"penalty": "rho", "rho": 0.6, "reg": "l0"}),
        ("gpower", {"k": 2, "n_nonzero": [5, 3]}, {"standardize": True}),
        ("supsvd", {"y": "diagnosis", "standardize": True}, {"k": 3, "y": ("diagnosis", "mean area")}),
        ("fsa", {"y": "diagnosis", "family": "binomial", "k": 3}, {"loss": "lorenz", "s": 0.01}),
        ("fsa", {"y": "mean area", "nfolds": 3, "include": ["mean texture", "mean radius"]}, {"k": 5}),
    ],
)
def test_the_result_follows_the_controls_and_the_code_reproduces_it(explore, method, start, changes):
    explorer = explore(method, **start)
    first = explorer.result
    for name, value in changes.items():
        explorer.controls[name].value = value
    result = explorer.result
    assert "Done" in explorer.status.value
    assert not result.identical(first)
    xr.testing.assert_allclose(result, eval(explorer.code, {"data": cancer()}), atol=1e-6)
    assert str(explorer.shown.decomp.selected().index[0]) in explorer.table.value
    assert explorer.plots


@pytest.mark.parametrize(
    ("method", "start"),
    [
        ("cur", {"k": 4}),
        ("dcur", {"k": 3, "columns": 0.3, "rows": 0.1, "dynamic_rows": True}),
        ("gpower", {"k": 2, "sparsity": 0.75}),
        ("supsvd", {"y": "diagnosis", "k": "bic", "variables": slice("mean radius", "mean concavity")}),
        ("fsa", {"y": "mean area", "k": 4, "s": 0.123, "niter": 77}),
    ],
)
def test_the_first_result_is_that_of_the_starting_arguments(explore, method, start):
    expected = getattr(xdecomp, method)(cancer(), standardize=True, **start)
    xr.testing.assert_allclose(explore(method, standardize=True, **start).result, expected, atol=1e-6)


def described(figure):
    """All that a reader would see of a Bokeh figure."""
    spans = [
        getattr(side, "factors", None) or (side.start, side.end) for side in (figure.x_range, figure.y_range)
    ]
    axes = [
        (axis.axis_label, getattr(axis.ticker, "ticks", None), axis.major_label_overrides)
        for axis in figure.axis
    ]
    ramps = sorted((ramp.low, ramp.high) for ramp in figure.select({"type": LinearColorMapper}))
    keys = sorted(sorted(key.factors) for key in figure.select({"type": CategoricalColorMapper}))
    data = [
        {name: repr(list(values)) for name, values in one.data_source.data.items()}
        for one in figure.renderers
    ]
    return {
        "title": figure.title.text,
        "spans": spans,
        "axes": axes,
        "ramps": ramps,
        "keys": keys,
        "data": data,
    }


@pytest.mark.parametrize(
    ("data", "method", "start", "changes"),
    [
        (cancer, "cur", {}, {"k": 12, "n_columns": 20, "standardize": True}),
        (ocean, "cur", {}, {"k": 2, "n_columns": 90}),
        (cancer, "dcur", {}, {"k": 9, "n_columns": 28, "standardize": True}),
        (cancer, "gpower", {"k": 2}, {"n_nonzero": 3, "standardize": True}),
        (ocean, "gpower", {"k": 2}, {"n_nonzero": 70}),
        (cancer, "supsvd", {"y": "diagnosis"}, {"y": ("mean area", "mean texture"), "standardize": True}),
        (cancer, "fsa", {"y": "mean area"}, {"y": "worst symmetry", "k": 28}),
        (cancer, "fsa", {"y": "mean area", "nfolds": 3}, {"y": "worst symmetry", "k": 4}),
    ],
)
def test_a_plot_updated_in_place_is_the_same_as_a_new_one(explore, data, method, start, changes):
    explorer = explore(method, data=data(), **start)
    assert explorer.result is not None
    live = {
        name: (plot.dynamic, hv.renderer("bokeh").get_plot(plot.dynamic))
        for name, plot in explorer.plots.items()
    }
    for name, value in changes.items():
        explorer.controls[name].value = value
    assert explorer.result is not None
    for name, (dynamic, rendered) in live.items():
        assert explorer.plots[name].dynamic is dynamic
        assert described(rendered.state) == described(hv.render(explorer.plots[name].panel))


@pytest.mark.parametrize(
    "include",
    [
        np.array(["mean radius", "mean texture", "mean perimeter"]),
        slice("mean radius", "mean perimeter"),
        [True] * 3 + [False] * 26,
    ],
    ids=["array", "slice", "mask"],
)
def test_a_path_starts_at_the_included_features(explore, include):
    explorer = explore("fsa", y="mean area", include=include)
    assert explorer.result["k"].min() == 3


def test_closing_frees_the_explorer_and_its_data():
    data = cancer().copy()
    explorer = data.decomp.explore("dcur")
    assert explorer.result is not None
    for _ in range(2):
        explorer._repr_mimebundle_()
    rendered = [hv.render(plot.dynamic) for plot in explorer.plots.values()]
    explorer.close()
    join_fits()
    held = weakref.ref(explorer), weakref.ref(data)
    del explorer, data
    gc.collect()
    assert rendered
    assert [reference() for reference in held] == [None, None]


def test_an_object_goes_by_its_argument_in_the_code(explore):
    explorer = explore(method="fsa", y=cancer()["mean area"].values, k=2)
    assert explorer.code == "data.decomp.fsa(k=2, y=y)"


def test_the_column_slider_runs_no_new_svd(explore):
    gate = Gate()
    explorer = explore("cur", k=3, callback=gate)
    assert explorer.result["n_columns"] == 3
    assert "singular vectors" in gate.states[: gate.states.index("approximating")]
    rows, gate.states = explorer.plots["rows"].panel, []
    explorer.controls["n_columns"].value = 11
    assert explorer.result["n_columns"] == 11
    assert gate.states[0] == "approximating"
    assert list(only(explorer.plots["columns 1"].panel, hv.Bars)["status"]).count("selected") == 11
    assert explorer.plots["rows"].panel is rows


def test_the_last_change_wins(explore):
    gate = Gate("approximating")
    gate.shut()
    explorer = explore("cur", k=3, callback=gate)
    assert gate.reached.wait(PATIENCE)
    for count in range(4, 13):
        explorer.controls["n_columns"].value = count
    gate.opened.set()
    join_fits()
    assert explorer.result["n_columns"] == 12
    assert gate.states.count("approximating") == 2


def test_cancel_stops_the_fit_and_keeps_the_last_result(explore):
    gate = Gate("anneal")
    explorer = explore("fsa", y="mean area", k=3, callback=gate)
    first, code, trace = explorer.result, explorer.code, explorer.plots["trace"].panel
    assert explorer.cancel_button.disabled
    gate.shut()
    gate.states.clear()
    explorer.controls["k"].value = 6
    assert gate.reached.wait(PATIENCE)
    assert not explorer.cancel_button.disabled
    explorer.cancel_button.click()
    gate.opened.set()
    join_fits()
    assert gate.states.count("anneal") == 1
    assert "Cancelled. The previous result is still shown." in explorer.status.value
    assert explorer.result is first
    assert explorer.code == code
    assert explorer.plots["trace"].panel is trace
    explorer.run_button.click()
    assert explorer.result["k"] == 6


def test_an_error_is_a_sentence_and_the_next_change_recovers(explore, capsys):
    explorer = explore("cur", k=300)
    assert explorer.result is None
    assert explorer.code == ""
    assert "k=300" in explorer.status.value
    assert "Traceback" not in explorer.status.value + capsys.readouterr().err
    explorer.controls["k"].value = 2
    assert explorer.result["k"] == 2
    assert "k=300" not in explorer.status.value


def test_an_unforeseen_error_is_named(explore):
    explorer = explore("cur", callback=lambda state: 1 / 0)
    assert explorer.result is None
    assert "It failed with ZeroDivisionError: division by zero." in explorer.status.value


def test_warnings_show_in_the_widget_and_labels_stay_text(explore):
    data = cancer().rename({"worst area": "<b>x</b>"}).assign({"<i>note</i>": cancer()["diagnosis"].variable})
    with warnings.catch_warnings(record=True) as caught:
        explorer = explore("cur", data=data)
        assert "<b>x</b>" in explorer.result.decomp.selected().index
    assert not caught
    assert "&lt;i&gt;note&lt;/i&gt;" in explorer.status.value
    assert "&lt;b&gt;x&lt;/b&gt;" in explorer.table.value


@pytest.mark.parametrize(("method", "y"), [("fsa", "mean area"), ("supsvd", ("diagnosis",))])
def test_a_supervised_explorer_asks_for_y(explore, method, y):
    explorer = explore(method, standardize=True)
    assert explorer.result is None
    assert "Choose y" in explorer.status.value
    explorer.controls["y"].value = y
    assert explorer.result.attrs["xdecomp_method"] == method


def test_wrong_names_are_refused_at_once(explore):
    with pytest.raises(ValueError, match=r"'gpower'.*not 'pca'"):
        explore("pca")
    with pytest.raises(TypeError, match="cur has no argument 'colums'"):
        explore("cur", colums=0.2)
    with pytest.raises(ValueError, match="dim='time'"):
        explore("cur", dim="time")


@pytest.mark.parametrize("method", ["leverage", "mixture"])
def test_tapping_a_stage_shows_its_selection(explore, method):
    explorer = explore("dcur", k=4, n_columns=[3, 6, 12], n_rows=[10, 50], method=method, standardize=True)
    stages = explorer.result
    explorer.plots["surface"].tap(x=1.3, y=1.8)
    assert explorer.shown["k"] == 3
    explorer.plots["n_rows"].tap(x=14, y=0.5)
    expected = cancer().decomp.cur(3, n_columns=6, n_rows=10, method=method, standardize=True)
    assert list(explorer.shown.decomp.selected().index) == list(expected.decomp.selected().index)
    assert explorer.shown["n_rows"] == expected["n_rows"]
    assert explorer.result is stages
    assert only(explorer.plots["n_columns"].panel, hv.Scatter, "shown")["x"][0] == 6


def test_tapping_a_size_shows_that_model(explore):
    explorer = explore("fsa", y="mean area", k=[1, 3, 9])
    assert explorer.shown["k"] == 9
    explorer.plots["path"].tap(x=2.6, y=0)
    xr.testing.assert_identical(explorer.shown, explorer.result.sel(k=3))
    assert len(only(explorer.plots["coef 1"].panel, hv.Bars)) == 3


@pytest.mark.parametrize("cv", [False, True])
def test_the_live_trace_agrees_with_the_kept_one(explore, cv):
    explorer = explore("fsa", y="mean area", k=[2, 4], niter=100, keep_trace=True, cv=cv)
    expected = explorer.result["coef_trace"] * explorer.result["scale"]
    paths = [path for group in elements(explorer.plots["trace"].panel, hv.Contours) for path in group.data]
    assert len(paths) == 29
    for path in paths:
        kept = expected.sel(variable=path["name"]).values
        assert np.all(np.diff(path["x"]) == 1)
        np.testing.assert_allclose(path["y"][:10], kept[:10])


def test_a_recording_stays_small():
    recording, features = Recording(), np.arange(5000)
    for step in range(1, 1500):
        values = {"features": features, "coef": features * 1.0, "scale": np.ones(5000)}
        recording.add(xdecomp.State("fsa", "anneal", step, None, values))
    assert sum(len(step[2]) for step in recording.steps) <= 202 * 2000
    assert (recording.steps[0][0], recording.steps[-1][0]) == (1, 1499)
    assert recording.steps[-1][2].min() == 3000

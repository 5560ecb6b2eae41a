"""The explorers' behaviour, with no browser."""

import gc
import re
import threading
import time
import warnings
import weakref
from functools import cache
from html import escape

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bokeh.models import CategoricalColorMapper
from sklearn.model_selection import KFold
from xdecomp_widgets.explorers.recording import Recording
from xdecomp_widgets.explorers.slider import Slider

import xdecomp
from tests.widgets.reading import cancer, elements, ocean, only, pasted
from xdecomp.runtime.options import option

PATIENCE = 120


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
        ("cur", {}, {"n_columns": 9, "method": "leverage", "standardize": True}),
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
    xr.testing.assert_allclose(result, pasted(explorer.code), atol=1e-6)
    xr.testing.assert_allclose(explorer.shown, pasted(explorer.shown_code), atol=1e-6)
    assert str(explorer.shown.decomp.selected().index[0]) in explorer.table.value
    assert explorer.plots


@pytest.mark.parametrize(
    ("method", "start"),
    [
        ("cur", {"k": 4}),
        ("cur", {"n_columns": 7}),
        ("fsa", {"y": "diagnosis", "family": "binomial", "k": 12, "cv": KFold(3)}),
        ("dcur", {"k": 3, "columns": 0.3, "rows": 0.1, "dynamic_rows": True}),
        ("gpower", {"k": 2, "sparsity": 0.75}),
        ("supsvd", {"y": "diagnosis", "k": "bic", "variables": slice("mean radius", "mean concavity")}),
        ("fsa", {"y": "mean area", "k": 4, "s": 0.123, "niter": 77}),
    ],
)
def test_the_first_result_is_that_of_the_starting_arguments(explore, method, start):
    expected = getattr(xdecomp, method)(cancer(), standardize=True, **start)
    xr.testing.assert_allclose(explore(method, standardize=True, **start).result, expected, atol=1e-6)


@cache
def study():
    """The cancer table as one matrix, with prices and groups for its features, and more about its rows."""
    rng, matrix = np.random.default_rng(0), cancer().to_dataarray().T
    return matrix.assign_coords(
        price=("variable", rng.uniform(1, 5, 30)),
        kind=("variable", np.repeat(["mean", "error", "worst"], 10)),
        **{name: ("observation", rng.uniform(1, 2, 569)) for name in ("age", "survey")},
        days=("observation", rng.exponential(1e3 / matrix.values[:, 3])),
        died=("observation", rng.random(569) < 0.7),
    )


@pytest.mark.parametrize(
    ("method", "start", "changes"),
    [
        ("cur", {"n_columns": 6}, {"cost": "price", "max_cost": 9, "noise": 0.3, "include": ["mean area"]}),
        ("cur", {"n_columns": 3}, {"feature_groups": "kind", "per_group": 1, "weights": "survey"}),
        ("gpower", {"k": 2, "n_nonzero": 4}, {"sign": 1, "exclude": ["worst area"], "missing": "pairwise"}),
        ("supsvd", {"y": "diagnosis", "k": 2}, {"n_nonzero": 4, "weights": "survey"}),
        ("supsvd", {"y": "age", "k": 2, "variables": slice("mean radius", "mean area")}, {"k": "bic"}),
        ("fsa", {"y": "days", "k": 2}, {"adjust": ["age"], "sign": -1}),
        ("fsa", {"y": "days", "k": 1}, {"feature_groups": "kind"}),
        (
            "cur",
            {"n_columns": 2},
            {"together": "kind", "target": ["mean area"], "adjust": ["age"], "time": True},
        ),
        ("gpower", {"k": 1}, {"adjust": ["diagnosis"], "time": True}),
        ("fsa", {"y": "days", "k": 2}, {"family": "cox", "event": "died", "strata": "diagnosis"}),
    ],
)
def test_the_controls_of_the_constraints_give_the_methods_own_answer(explore, method, start, changes):
    explorer = explore(method, data=study(), standardize=True, **start)
    for name, value in changes.items():
        explorer.controls[name].value = value
    expected = getattr(xdecomp, method)(study(), standardize=True, **start | changes)
    xr.testing.assert_allclose(explorer.result, expected, atol=1e-6)
    assert "Done" in explorer.status.value


@pytest.mark.parametrize(
    ("method", "start", "changes"),
    [
        ("cur", {"n_columns": 4}, {}),
        ("cur", {"n_columns": 4, "method": "deim"}, {}),
        ("gpower", {"k": 2, "n_nonzero": 4}, {}),
        ("supsvd", {"y": "diagnosis", "k": 1, "n_nonzero": 4}, {}),
        ("fsa", {"y": "mean area", "k": 3}, {}),
        ("fsa", {"y": "mean area"}, {"fdr": 0.1}),
    ],
)
def test_the_stability_switch(explore, method, start, changes):
    explorer = explore(method, standardize=True, **start)
    first, plots = explorer.result, list(explorer.plots)
    for name, value in ({"n_resamples": 20, "stability": True} | changes).items():
        explorer.controls[name].value = value
    expected = cancer().decomp.stability(method, n_resamples=20, standardize=True, **start | changes)
    xr.testing.assert_allclose(explorer.result, expected)
    xr.testing.assert_allclose(pasted(explorer.code), expected)
    assert "frequency 1" in explorer.plots
    assert "frequency" in explorer.table.value
    explorer.controls["stability"].value = False
    xr.testing.assert_allclose(explorer.result, first, atol=1e-6)
    assert list(explorer.plots) == plots


def test_fsa_draws_its_intervals_on_one_scale(explore):
    explorer = explore("fsa", y="mean area", k=3, holdout=0.5)
    expected = explorer.result.decomp.estimates(standardize=True).coef
    (dots,) = explorer.plots["estimates 1"].panel.traverse(specs=[hv.Scatter])
    np.testing.assert_allclose(dots["x"], expected)


@pytest.mark.parametrize(
    ("changes", "plots"),
    [
        ({"additive": True, "interactions": 1}, {"effects 1", "effects 2"}),
        (
            {"holdout": 0.3, "family": "negbin", "include": ["kind"]},
            {"coef 1", "estimates 1", "calibration 1"},
        ),
        ({"y": "grade", "family": "ordinal", "missing": "indicator"}, {"coef 1", "trace"}),
    ],
)
def test_fsa_draws_what_its_new_controls_add(explore, changes, plots):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 4)), columns=list("abcd")).assign(
        kind=rng.choice(list("xyz"), 150)
    )
    counts = rng.negative_binomial(5, 1 / (1 + np.exp(0.6 * table["a"] + (table["kind"] == "y"))))
    data = table.to_xarray().assign_coords(
        count=("index", counts), grade=("index", np.digitize(counts, [3, 8]))
    )
    if "missing" in changes:
        data["a"][::7] = np.nan
    explorer = explore("fsa", data=data, y="count", k=2)
    for name, value in changes.items():
        explorer.controls[name].value = value
    assert explorer.result is not None, explorer.status.value
    xr.testing.assert_allclose(
        explorer.result, xdecomp.fsa(data, **{"y": "count", "k": 2} | changes), atol=1e-6
    )
    assert "Done" in explorer.status.value
    assert plots <= explorer.plots.keys()


def test_cross_validation_can_find_that_nothing_predicts(explore):
    explorer = explore("fsa", data=study(), y="age", k=4, path=True, nfolds=5)
    assert explorer.result["k"].min() == 0
    explorer.plots["fit"].tap(0.1, 0)
    assert explorer.shown["k"] == 0
    assert "Done" in explorer.status.value


def test_a_fit_with_no_component_is_shown(explore):
    noise = xr.DataArray(np.random.default_rng(0).normal(size=(80, 9)), dims=("row", "column"))
    explorer = explore("supsvd", data=noise, y=np.arange(80.0), k="bic")
    assert explorer.result["k"] == 0
    assert "Done" in explorer.status.value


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
    explorer.close()
    join_fits()
    held = weakref.ref(explorer), weakref.ref(data)
    del explorer, data
    gc.collect()
    assert [reference() for reference in held] == [None, None]


def test_the_code_names_the_very_objects_or_cannot_run(explore, variables):
    variables["sea"], variables["data"] = ocean(), cancer()
    explorer = explore("supsvd", data=ocean().sst, y=ocean()["rainfall"], k=1)
    assert explorer.code == "sea['sst'].decomp.supsvd(k=1, y=sea['rainfall'])"
    xr.testing.assert_allclose(pasted(explorer.code), explorer.result)
    variables["sea"] = ocean().isel(time=slice(9))
    assert explorer.code == "<your data>.decomp.supsvd(k=1, y=<your y>)"
    variables["sea"] = ocean()
    for other in (
        cancer().isel(observation=slice(50)),
        ocean().sst.assign_coords(lon=ocean().lon + 1),
        ocean().sst.rename(time="month"),
    ):
        with pytest.raises(SyntaxError):
            pasted(explore("cur", data=other).code)


@pytest.mark.parametrize(("text", "value"), [("300", 300), (" 7 ", 7), ("1e1", 10), ("many", 5), ("nan", 5)])
def test_a_typed_count_is_taken_as_it_is(explore, text, value):
    data = xdecomp.datasets.make_spectral(70, 400)
    explorer = explore("cur", data=data, k=2, n_columns=5, method="leverage")
    slider = explorer.controls["n_columns"]
    slider.box.value = text
    assert (explorer.result["n_columns"], slider.box.value) == (value, str(value))
    slider.handle.value -= 1
    assert slider.value == value - 1


def test_the_page_learns_a_sliders_new_end_before_its_value(monkeypatch):
    slider, sent = Slider("count", 5, range(1, 201)), []
    monkeypatch.setattr(slider.handle.comm, "send", lambda data, buffers: sent.append(data["state"]))
    slider.box.value = "300"
    assert sent == [{"max": 299}, {"value": 299}]


def test_a_slider_shrinks_back_unless_it_is_being_dragged():
    slider = Slider("count", 5, range(1, 31), {"auto": None})
    slider.box.value = "9999"
    slider.handle.value = 500
    assert (slider.value, slider.handle.max) == (500, 9999)
    slider.box.value = "12"
    assert (slider.value, slider.handle.value, slider.handle.max) == (12, 12, 30)


def test_a_ladder_of_stages_starts_at_the_included_features(explore):
    explorer = explore("dcur", include=["mean radius", "mean area", "worst area"], k=2)
    assert explorer.result["n_columns"].values[[0, -1]].tolist() == [3, 15]


@pytest.mark.parametrize("step", ["call", "tapped", "hint", "part_code"])
def test_an_error_in_the_explorer_itself_reaches_the_status_line(explore, monkeypatch, step):
    explorer = explore("fsa", y="mean area", k=[1, 2])
    assert explorer.result is not None
    monkeypatch.setattr(explorer, step, lambda *arguments: 1 / 0)
    if step == "tapped":
        explorer.plots["path"].tap(1, 0)
    else:
        explorer.controls["s"].value = 0.1
    assert explorer.result is not None
    assert "ZeroDivisionError" in explorer.status.value
    monkeypatch.undo()
    explorer.run_button.click()
    assert explorer.result is not None
    assert "Done" in explorer.status.value


def test_a_value_between_the_sliders_stops_stays_exact(explore):
    explorer = explore("gpower", rho=0.004, k=1)
    assert explorer.result["rho"] == 0.004
    assert explorer.controls["rho"].box.value == "0.004"
    explorer.controls["rho"].box.value = "0.125"
    assert explorer.result["rho"] == 0.125


def test_the_column_slider_runs_no_new_svd(explore):
    gate = Gate()
    explorer = explore("cur", k=3, method="leverage", callback=gate)
    assert explorer.result["n_columns"] == 3
    assert "singular vectors" in gate.states[: gate.states.index("approximating")]
    rows, gate.states = explorer.plots["rows"].panel, []
    explorer.controls["n_columns"].value = 11
    assert explorer.result["n_columns"] == 11
    assert "singular vectors" not in gate.states[: gate.states.index("approximating")]
    assert len(only(explorer.plots["columns 1"].panel, hv.Bars)) == 11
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


def test_progress_only_rises_and_gives_the_time_left(explore):
    gate, seen = Gate(), []
    gate.shut()

    def slow(state):
        gate(state)
        time.sleep(0.01)
        return len(seen) >= 4

    explorer = explore("fsa", y="mean area", k=2, niter=20_000, mu=0, s=0, callback=slow)
    explorer.status.observe(lambda change: seen.append((explorer.progress.value, change["new"])), "value")
    gate.opened.set()
    assert explorer.result is None
    shares = [share for share, _ in seen[:4]]
    assert shares == sorted(shares)
    assert shares[0] < shares[-1]
    assert re.search(r"\d+%, about [\d.]+ (s|min|h) left", seen[3][1])


def test_an_error_is_a_sentence_and_the_next_change_recovers(explore, capsys):
    explorer = explore("cur", k=300)
    assert explorer.result is None
    assert explorer.code == ""
    assert "k=300" in explorer.status.value
    assert "Traceback" not in explorer.status.value + capsys.readouterr().err
    explorer.controls["k"].value = 2
    assert explorer.result["k"] == 2
    assert "k=300" not in explorer.status.value


@pytest.mark.parametrize("trouble", ["cancel", "error", "no y"])
def test_a_tap_leaves_the_notice_that_the_controls_were_not_fitted(explore, trouble):
    gate = Gate("anneal")
    explorer = explore("fsa", y="mean area", k=4, path=True, callback=gate)
    assert explorer.shown["k"] == 4
    if trouble == "cancel":
        gate.shut()
    explorer.controls["y"].value = {"cancel": "mean radius", "error": "diagnosis", "no y": None}[trouble]
    if trouble == "cancel":
        explorer.cancel()
        gate.opened.set()
    assert explorer.shown["k"] == 4
    notice = explorer.status.value
    explorer.plots["path"].tap(2, 0)
    assert explorer.shown["k"] == 2
    assert explorer.status.value == notice
    assert "The previous result is still shown" in notice
    assert not explorer.run_button.disabled
    explorer.controls["y"].value = "mean area"
    assert explorer.shown["k"] == 4
    assert "Done" in explorer.status.value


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


@pytest.mark.parametrize(("method", "start"), [("fsa", {"y": "mean area", "k": 2}), ("gpower", {"k": 2})])
def test_the_warning_of_the_call_shows_at_every_fit(explore, method, start):
    data = cancer().assign(seen=("observation", np.random.default_rng(0).permutation(569).astype("M8[D]")))
    explorer = explore(method, data=data, **start)
    with pytest.warns(UserWarning, match="seen") as caught:
        getattr(xdecomp, method)(data, **start, **({"n_nonzero": 3} if method == "gpower" else {}))
    for k in (2, 3, 1):
        explorer.controls["k"].value = k
        assert explorer.result is not None
        assert explorer.status.value.count(escape(str(caught[0].message))) == 1


def test_fits_keep_the_options_that_the_explorer_was_made_under(explore):
    budgets = set()
    with xdecomp.set_options(memory_budget=123_456_789):
        explorer = explore("cur", callback=lambda state: budgets.add(option("memory_budget")))
    explorer.controls["n_columns"].value = 2
    assert explorer.result is not None
    assert budgets == {123_456_789}


@pytest.mark.parametrize(("method", "y"), [("fsa", "mean area"), ("supsvd", ("diagnosis",))])
def test_a_supervised_explorer_asks_for_y(explore, method, y):
    explorer = explore(method, standardize=True)
    assert explorer.result is None
    assert "Choose y" in explorer.status.value
    assert explorer.controls["weights"].label == "none"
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
    assert ".cur(k=3, n_columns=6, n_rows=10" in explorer.shown_code
    assert escape(explorer.shown_code) in explorer.calls.value
    xr.testing.assert_allclose(pasted(explorer.shown_code), explorer.shown, atol=1e-6)
    stage, best = {"k": 3, "n_columns": 6, "n_rows": 10}, stages.decomp.optimal_stage()
    for dim in stage:
        held = {other: size for other, size in stage.items() if other != dim}
        panel = explorer.plots[dim].panel
        np.testing.assert_allclose(only(panel, hv.Curve)["y"], stages["relative_error"].sel(held))
        assert bool(elements(panel, hv.Scatter, "optimum")) == all(
            best[other] == held[other] for other in held
        )
    assert bool(elements(explorer.plots["surface"].panel, hv.Scatter, "optimum")) == (best["n_rows"] == 10)


def test_tapping_a_size_shows_that_model(explore):
    explorer = explore("fsa", y="mean area", k=[1, 3, 9])
    assert explorer.shown["k"] == 9
    explorer.plots["path"].tap(x=2.6, y=0)
    xr.testing.assert_identical(explorer.shown, explorer.result.sel(k=3))
    assert len(only(explorer.plots["coef 1"].panel, hv.Bars)) == 3
    assert explorer.shown_code == f"{explorer.code}.sel(k=3)"
    path, trace = (hv.render(explorer.plots[name].panel) for name in ("path", "trace"))
    assert trace.title.text == "Annealing: 1 feature left"
    assert len(colours(path)) > 3
    assert colours(path) == colours(trace)


def colours(figure):
    keys = figure.select({"type": CategoricalColorMapper})
    return {name: colour for key in keys for name, colour in zip(key.factors, key.palette, strict=False)}


@pytest.mark.parametrize(("k", "count"), [(5, 20), (14, 2)])
def test_every_component_and_weight_can_be_seen(explore, k, count):
    explorer = explore("gpower", k=k, n_nonzero=count, standardize=True)
    weights = explorer.result["weights"]
    assert explorer.table.value.count("<tr>") == k * count
    if k > 12:
        assert "Components 1 to 12 of 14" in explorer.status.value
        explorer.controls["first_drawn"].value = 12
        assert explorer.result["weights"].equals(weights)
    drawn = [only(plot.panel, hv.Bars) for name, plot in explorer.plots.items() if "weights" in name]
    assert len(drawn) == (3 if k > 12 else k)
    last = weights.sel(component=k).to_series()
    assert dict(zip(drawn[-1]["name"], drawn[-1]["value"], strict=True)) == last[last != 0].to_dict()


def features(explorer):
    return set(explorer.result["variable"].values)


def test_a_covariate_never_becomes_a_feature_unseen(explore):
    explorer = explore("supsvd", y=["mean area", "mean texture"], k=1)
    first = features(explorer)
    explorer.controls["y"].value = ("mean area",)
    assert features(explorer) == first
    assert "Left out of the fit: &#x27;mean texture&#x27;" in explorer.note.value
    xr.testing.assert_allclose(pasted(explorer.code), explorer.result, atol=1e-6)


@pytest.mark.parametrize("variables_given", [None, slice("mean radius", "mean symmetry")])
def test_a_feature_chosen_as_a_covariate_does_not_explain_itself(explore, variables_given):
    explorer = explore("supsvd", y="diagnosis", k=1, variables=variables_given)
    first = features(explorer)
    explorer.controls["y"].value = ("diagnosis", "mean area")
    assert features(explorer) == first - {"mean area"}
    assert "No longer a feature: &#x27;mean area&#x27;" in explorer.note.value
    explorer.controls["y"].value = ("diagnosis",)
    assert features(explorer) == first
    assert "A feature again: &#x27;mean area&#x27;" in explorer.note.value


def test_covariates_can_be_one_variable_of_two_dimensions(explore):
    data = xdecomp.datasets.make_supervised(60, 12).reset_coords("covariates")
    explorer = explore("supsvd", data=data, k=1)
    explorer.controls["y"].value = ("covariates",)
    xr.testing.assert_allclose(explorer.result, data.decomp.supsvd("covariates", k=1), atol=1e-6)


@pytest.mark.parametrize(
    ("method", "start", "name"), [("supsvd", {}, "effects 1"), ("fsa", {"family": "mgaussian"}, "response 1")]
)
def test_a_field_as_y_gets_maps_on_its_own_grid(explore, method, start, name):
    sst = ocean()["sst"].reset_coords(drop=True)
    explorer = explore(method, data=sst, y=(field := (sst[:, ::2, ::2] ** 2).rename("other")), k=1, **start)
    assert explorer.result is not None
    drawn = only(explorer.plots[name].panel, hv.Image).dimension_values("value", flat=False)
    np.testing.assert_array_equal(np.isnan(drawn), field[0].isnull())


def test_curves_for_a_field_as_y_are_drawn_as_maps_by_default():
    sst = ocean()["sst"].reset_coords(drop=True)
    field = (sst[:, ::2, ::2] ** 2).rename("other")
    images = elements(sst.decomp.fsa(field, "mgaussian", k=1, additive=True).decomp.plot(), hv.Image)
    assert field[0].shape in [image.dimension_values(2, flat=False).shape for image in images]


def test_data_without_a_target_says_how_to_give_one(explore):
    explorer = explore("supsvd", data=ocean().sst.reset_coords(drop=True))
    assert "explore(..., y=values)" in explorer.status.value


def test_cox_gets_a_control_for_the_event_which_is_never_a_feature(explore):
    data = cancer().assign(died=(cancer()["diagnosis"] == "malignant") * 1)
    explorer = explore("fsa", data=data, y="mean area", k=2)
    assert explorer.controls["event"].disabled
    explorer.controls["family"].value = "cox"
    explorer.controls["event"].value = "died"
    xr.testing.assert_allclose(
        explorer.result, data.decomp.fsa("mean area", "cox", k=2, event="died"), atol=1e-6
    )
    assert "died" not in features(explorer)
    assert "survival 1" in explorer.plots


def test_the_trace_names_the_features_of_the_current_target(explore):
    explorer = explore("fsa", y="diagnosis", family="binomial", k=2)
    explorer.controls["family"].value = "gaussian"
    explorer.controls["y"].value = "mean radius"
    chosen = set(explorer.result.decomp.selected().index)
    assert set(colours(hv.render(explorer.plots["trace"].panel))) - {"other"} == chosen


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
    recording, features = Recording(None), np.arange(5000)
    for step in range(1, 1500):
        values = {"features": features, "coef": features * 1.0, "scale": np.ones(5000), "size": 5000}
        recording.add(xdecomp.State("fsa", "anneal", step, None, values))
    assert sum(len(step[2]) for step in recording.steps) <= 202 * 2000
    assert (recording.steps[0][0], recording.steps[-1][0]) == (1, 1499)
    assert recording.steps[-1][2].min() == 3000

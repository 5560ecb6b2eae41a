"""The forest plot and the calibration curve draw their tables' numbers, on both back ends."""

import holoviews as hv
import numpy as np

import xdecomp
from tests.fsa.test_estimates import STUDY, trial
from tests.widgets.reading import elements, figures, only, titles


def test_the_forest_plot_shows_ratios_at_their_logarithms():
    fit = xdecomp.fsa(trial("binomial"), "y", "binomial", **STUDY, holdout=0.5)
    table, plot = fit.decomp.estimates(level=0.9), fit.decomp.plot.estimates(level=0.9)
    np.testing.assert_allclose(only(plot, hv.Scatter)["x"], table.coef)
    np.testing.assert_allclose(
        elements(plot, hv.Curve)[-1]["x"].reshape(-1, 3)[:, :2], table[["lower", "upper"]]
    )
    assert only(plot, hv.Labels)["text"][0].startswith(f"{table.odds_ratio.iloc[0]:.2f}")
    (figure,) = figures(plot)
    assert list(figure.yaxis.major_label_overrides.values()) == table.index.tolist()
    for place, text in figure.xaxis.major_label_overrides.items():
        np.testing.assert_allclose(np.exp(place), float(text))


def test_a_standardised_forest_plot_marks_the_terms_that_stay_per_unit():
    fit = xdecomp.datasets.load_diabetes().decomp.fsa("progression", k=2, adjust=["age", "sex"], holdout=0.4)
    raw, scaled = fit.decomp.estimates().coef, fit.decomp.estimates(standardize=True).coef
    assert raw.index[np.isclose(raw, scaled)].tolist() == ["sex"]
    for standardize, marked in ((True, ["sex *"]), (False, [])):
        (figure,) = figures(fit.decomp.plot.estimates(standardize=standardize))
        assert [name for name in figure.yaxis.major_label_overrides.values() if "*" in name] == marked
        assert ("(* per unit)" in figure.xaxis.axis_label) == standardize


def test_each_class_has_a_panel_in_a_figure_for_print(tmp_path):
    table = trial("multinomial").rename(columns={"x1": "$\\oops$"})
    fit = xdecomp.fsa(table[["$\\oops$", "x4", "y"]], "y", "multinomial", k=2, holdout=0.5)
    assert [title[-11:] for title in titles(fit.decomp.plot.estimates())] == ["1 against 0", "2 against 0"]
    points = elements(fit.decomp.plot.calibration(bins=4), hv.Scatter)
    np.testing.assert_allclose(
        np.concatenate([own["y"] for own in points]), fit.decomp.calibration(bins=4).observed
    )
    for kind in ("estimates", "calibration"):
        hv.save(fit.decomp.plot(kind, backend="matplotlib"), tmp_path / "figure.svg")
    fit.decomp.plot.estimates()

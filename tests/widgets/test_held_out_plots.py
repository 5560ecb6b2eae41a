"""GPower's held-out curve, and the errors of `var_exp`."""

import holoviews as hv
import pytest
from numpy.testing import assert_allclose

from tests.widgets.reading import cancer, only, titles


def test_the_curve_shows_the_chosen_count_beside_dense_pca():
    fit = cancer().decomp.gpower(2, standardize=True)
    plot = fit.decomp.plot.cv()
    assert_allclose(only(plot, hv.Curve, "sparse")["y"], 100 * fit["cv_explained"])
    assert_allclose(only(plot, hv.Curve, "dense PCA")["y"], 100 * float(fit["cv_explained_pca"]))
    assert only(plot, hv.Scatter, "chosen")["x"].tolist() == [fit["cv_count"]]
    assert titles(fit.decomp.plot())[-1].startswith("Held-out variance")
    with pytest.raises(ValueError, match="no held-out curve"):
        cancer().decomp.gpower(2, n_nonzero=3).decomp.plot.cv()


@pytest.mark.parametrize("steps", [{"n_nonzero": [9, 1, 3]}, {"rho": [0.5, 0.1, 0.3]}])
def test_a_path_is_drawn_in_order_on_both_back_ends(steps):
    path = cancer().decomp.gpower_path(2, **steps, cv=3, standardize=True)
    plot = path.decomp.plot()
    assert only(plot, hv.Curve, "sparse")["x"].tolist() == sorted(*steps.values())
    assert titles(plot)[1] == "Variance against sparsity"
    assert len(hv.render(path.decomp.plot(backend="matplotlib"), "matplotlib").axes) == 2


def test_each_mode_has_its_error_bar_and_chance_level():
    fit = cancer().decomp.var_exp(standardize=True, chance_level=True)
    plot, leading = fit.decomp.plot.scree(top=4), 100 * fit.isel(component=slice(4))
    for bars in (only(plot, hv.Segments), only(fit.decomp.plot.variance(), hv.Segments)):
        assert_allclose((bars["top"] - bars["y"])[:4], 2 * leading["sampling_error"])
    assert_allclose(only(plot, hv.Curve, "chance level")["y"], leading["chance_level"])
    assert len(titles(fit.decomp.plot())) == 2

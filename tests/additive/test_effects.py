"""`effects()` and its plot, for linear fits."""

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xdecomp
from tests.widgets.reading import elements, panels, titles


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"dose": rng.exponential(size=300), "share": rng.integers(4, size=300), "idle": rng.random(300)}
    )
    table["site"] = rng.choice(["north", "south", "$we$t"], 300, p=[0.6, 0.3, 0.1])
    return table.assign(y=2 * table.dose - table.share + 3 * (table.site == "south") + rng.normal(size=300))


@pytest.fixture(scope="module")
def fit(table):
    return xdecomp.fsa(table, "y", k=[3, 1, 0], s=0, variables=["dose", "share", "idle", "site"])


def test_effects_add_up_to_the_prediction_less_its_mean(table, fit):
    effects = fit.decomp.effects(table)
    assert list(effects) == ["dose", "site", "share"]
    total = (
        effects["site"].sel(site=table.site.values).values
        + effects["dose"].interp(dose=table.dose.values).values
    )
    total += effects["share"].sel(share_=table.share.values, method="nearest").values
    assert_allclose(total, fit.fitted.sel(k=3) - table.y.mean(), atol=1e-9)
    assert_allclose(effects["site"].share.to_series(), table.site.value_counts(normalize=True).sort_index())
    assert_allclose(effects["share"].share, table.share.value_counts(normalize=True).sort_index())
    assert_allclose(effects["dose"].dose[[0, -1]], [table.dose.min(), table.dose.max()])


def test_without_data_a_line_spans_two_deviations(table, fit):
    (effect,) = fit.decomp.effects(k=1).values()
    assert_allclose(effect.dose, table.dose.mean() + np.array([-2, 2]) * table.dose.std())
    assert_allclose(effect, np.array([-2, 2]) * table.dose.std() * np.polyfit(table.dose, table.y, 1)[0])
    assert fit.decomp.effects(k=0) == {}
    with pytest.raises(ValueError, match="one size"):
        fit.decomp.effects(k=[3, 1])


def test_a_grid_with_classes():
    rng = np.random.default_rng(0)
    field = xr.DataArray(
        rng.normal(size=(90, 2, 3)), {"lat": [10, 20]}, ("sample", "lat", "lon"), attrs={"units": "K"}
    )
    fit = xdecomp.fsa(
        field, np.digitize(field[:, 1, 2], [-0.5, 0.5]), "multinomial", k=1, s=0.1, dim="sample"
    )
    ((label, effect),) = fit.decomp.effects().items()
    assert label == (20, 2)
    assert effect.dims == ("20, 2", "response")
    assert effect["20, 2"].attrs == {"units": "K"}
    assert len(elements(fit.decomp.plot.effects(), hv.Curve)) == 3
    assert len(elements(fit.decomp.plot.effects(response=1), hv.Curve)) == 1


def test_the_plot_draws_the_effects(table, fit):
    plot, effects = fit.decomp.plot.effects(table), fit.decomp.effects(table)
    assert titles(plot) == ["dose", "site", "share_"]
    assert_allclose(elements(panels(plot)[0], hv.Curve)[0]["y"], effects["dose"])
    assert_allclose(elements(panels(plot)[0], hv.Rectangles)[0]["share"].sum(), 1)
    assert_allclose(elements(panels(plot)[1], hv.Rectangles)[0]["value"], np.sort(effects["site"]))
    assert titles(fit.decomp.plot.effects(k=0)) == ["Effects"]


def test_a_pair_lists_the_levels_in_the_order_of_their_own_bars():
    rng = np.random.default_rng(0)
    codes, dose = rng.integers(3, size=600), rng.normal(size=600)
    y = np.take([3, -3, 0], codes) + np.take([1, 2, -2], codes) * dose + rng.normal(size=600)
    table = pd.DataFrame({"site": np.take(["a", "b", "c"], codes), "dose": dose, "y": y})
    fit = xdecomp.fsa(table, "y", k=2, interactions=1)
    cells = elements(panels(fit.decomp.plot.effects())[-1], hv.Rectangles)[0].dframe()
    highest = cells[cells.x == cells.x.max()].sort_values("y")
    assert highest.up.tolist() == ["b", "c", "a"]
    assert highest.set_index("up").value.sort_values().index.tolist() == ["c", "a", "b"]

"""Every kind of plot as a Matplotlib figure."""

from itertools import product

import holoviews as hv
import numpy as np
import pytest
import xarray as xr
from matplotlib.colors import to_hex
from PIL import Image

import xdecomp
from tests.widgets.reading import figures, only, panels
from tests.widgets.test_geometry import noise
from tests.widgets.test_plots import _KINDS, fitted

PAPER = {"backend": "matplotlib"}
_REPEATS = {
    *product(["variance"], ["cur", "gpower", "supsvd"]),
    *product(["scores", "loadings", "trace"], ["supsvd"]),
    ("stages", "dcur"),
}


@pytest.fixture(autouse=True)
def back_to_bokeh():
    yield
    xdecomp.plot_losses("hinge")


def frames(plot):
    """The axes of the panels, and those of the colour bars."""
    every = hv.render(plot).axes
    return [one for one in every if one.get_title()], [one for one in every if not one.get_title()]


@pytest.mark.parametrize(
    ("method", "kind"),
    [(method, kind) for method in _KINDS for kind in _KINDS[method] if (kind, method) not in _REPEATS],
)
def test_both_backends_give_the_same_words(method, kind):
    screen = figures(fitted(method).decomp.plot(kind))
    paper, bars = frames(fitted(method).decomp.plot(kind, **PAPER))
    for ours, theirs in zip(paper, screen, strict=True):
        assert ours.get_title() == theirs.title.text
        assert (ours.get_xlabel(), ours.get_ylabel()) == (theirs.xaxis.axis_label, theirs.yaxis.axis_label)
        entries = [text.get_text() for text in ours.get_legend().get_texts()] if ours.get_legend() else []
        named = (
            [item.label.value for item in theirs.legend.items if hasattr(item.label, "value")]
            if theirs.legend
            else []
        )
        assert set(named) <= set(entries)
        assert bool(entries) == bool(theirs.legend and theirs.legend[0].items)
    scales = [part.title for one in screen for part in one.right if type(part).__name__ == "ColorBar"]
    assert [bar.get_ylabel() for bar in bars] == scales


def test_bars_keep_their_order_values_and_colours():
    fit = fitted("fsa")
    ((axes,), _), bars = frames(fit.decomp.plot.coef(**PAPER)), only(fit.decomp.plot.coef(), hv.Bars)
    assert axes.yaxis_inverted()
    assert [label.get_text() for label in axes.get_yticklabels()] == list(bars["label"])
    np.testing.assert_allclose([bar.get_width() for bar in axes.patches], bars["value"])
    expected = np.where(bars["value"] < 0, "#0072b2", "#d55e00")
    assert [to_hex(bar.get_facecolor()) for bar in axes.patches] == list(expected)
    assert len(set(expected)) == 2


def test_a_map_is_saved_in_each_format_at_the_width_of_a_page(tmp_path):
    fit = xdecomp.datasets.load_ostia().sst[:, :, ::8].decomp.gpower(1, n_nonzero=30)
    plot = fit.decomp.plot(**PAPER)
    (axes, _), (bar,) = frames(plot)
    assert (axes.get_xlabel(), axes.get_ylabel(), bar.get_ylabel()) == (
        "longitude (°E)",
        "latitude (°N)",
        "weight",
    )
    np.testing.assert_allclose(np.nanmax(axes.images[0].get_array()), fit["weights"].max(), rtol=1e-6)
    for suffix, start in {"pdf": b"%PDF", "svg": b"<?xml", "png": b"\x89PNG"}.items():
        hv.save(plot, tmp_path / f"map.{suffix}", dpi=100)
        assert (tmp_path / f"map.{suffix}").read_bytes().startswith(start)
    assert Image.open(tmp_path / "map.png").width == pytest.approx(700, abs=30)


@pytest.mark.parametrize(
    "coords",
    [
        {"level": [10.0, 20, 50, 200], "x": [0.0, 1, 2]},
        {"lat": [0.0, 1, 2], "lon": [0.0, 1, 2, 40, 41, 42]},
        {"date": xr.date_range("2020", periods=5)},
        {"name": list("abc"), "date": xr.date_range("2020", periods=3)},
        {"gene": ["$\\frac$", "a$b$c", "{x}"]},
    ],
    ids=["uneven", "two regions", "dates", "names by dates", "dollars"],
)
def test_any_layout_is_drawn_and_labels_stay_text(coords, tmp_path):
    plot = noise(coords).decomp.cur(k=2, n_columns=3, dim="observation").decomp.plot.picks(**PAPER)
    hv.save(plot, tmp_path / "plot.svg")
    assert all(name in (tmp_path / "plot.svg").read_text() for name in coords.get("gene", ()))


def test_the_next_plain_plot_is_for_the_screen_again():
    assert type(hv.render(xdecomp.plot_schedule(**PAPER))).__module__.startswith("matplotlib")
    assert type(hv.render(xdecomp.plot_schedule())).__module__.startswith("bokeh")
    assert len(panels(fitted("gpower").decomp.plot(components=2, **PAPER))) == 2
    with pytest.raises(ValueError, match="backend must be"):
        xdecomp.plot_schedule(backend="plotly")

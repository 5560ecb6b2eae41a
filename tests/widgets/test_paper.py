"""Every kind of plot as a Matplotlib figure."""

from itertools import product

import holoviews as hv
import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from PIL import Image
from scipy.spatial.distance import pdist
from xdecomp_widgets.plots.page import Numbers

import xdecomp
from tests.widgets.reading import cancer, figures, only, panels
from tests.widgets.test_geometry import crowded, noise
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
    assert Image.open(tmp_path / "map.png").width == pytest.approx(700, abs=3)


def test_a_pdf_embeds_no_type_3_font(tmp_path):
    with matplotlib.rc_context({"pdf.fonttype": 3}):
        hv.save(xdecomp.plot_losses(**PAPER), tmp_path / "plot.pdf")
    written = (tmp_path / "plot.pdf").read_bytes()
    assert b"/FontFile2" in written
    assert b"/Type3" not in written


@pytest.mark.parametrize("name", ["cur", "cv_fsa"])
def test_a_figure_for_one_column_stacks_its_panels_and_stays_readable(name):
    fit = fitted(name) if name != "cur" else crowded()
    figure = hv.render(fit.decomp.plot(**PAPER).opts(title="One column", fig_inches=(3.5, 2)))
    figure.draw_without_rendering()
    upper, lower = (axes for axes in figure.axes if axes.get_title())
    assert figure.get_figwidth() == 3.5
    assert upper.get_tightbbox().y0 >= lower.get_tightbbox().y1
    assert min(*upper.bbox.size, *lower.bbox.size) > 0.75 * figure.dpi
    (heading,) = figure.texts
    assert heading.get_size() <= 9
    assert heading.get_window_extent().y0 >= upper.get_tightbbox().y1
    for artist in upper.artists:
        assert isinstance(artist, Numbers)
        assert pdist(artist.centres()).min() >= artist.points * figure.dpi / 72
    assert len(upper.artists) == (name == "cur")


def test_a_legend_wraps_before_it_narrows_a_map_in_one_column():
    fit = xdecomp.datasets.load_ostia()["sst"].decomp.cur(n_columns=3)
    figure = hv.render(fit.decomp.plot(**PAPER).opts(fig_inches=(3.5, 2)))
    figure.draw_without_rendering()
    upper, lower = (axes for axes in figure.axes if axes.get_title())
    assert len(lower.get_legend().texts) == 3
    assert upper.bbox.width > 0.6 * figure.bbox.width


def test_a_target_shows_through_the_blank_around_it():
    field = noise({"level": [10.0, 20, 50, 200], "x": [0.0, 1, 2]})
    (axes,), _ = frames(field.decomp.cur(n_columns=1, target=field["x"] > 1).decomp.plot.picks(**PAPER))
    (canvas := FigureCanvasAgg(axes.figure)).draw()
    is_white = (np.asarray(canvas.copy_from_bbox(axes.bbox)) == 255).all(axis=2)
    assert is_white.mean() == pytest.approx(2 / 3, abs=0.06)


def test_a_size_that_has_room_is_kept():
    for plot, inches in ((fitted("fsa").decomp.plot.coef, (3.5, 2)), (fitted("fsa").decomp.plot, (6.5, 3.5))):
        assert tuple(hv.render(plot(**PAPER).opts(fig_inches=inches)).get_size_inches()) == inches


def test_one_bar_or_cell_does_not_fill_its_frame():
    fits = [
        cancer().decomp.fsa("mean area", k=1),
        cancer().decomp.fsa("diagnosis", "multinomial", k=1, s=0.01),
        cancer().decomp.cur(n_columns=1),
        cancer().decomp.var_exp(1),
    ]
    for fit in fits:
        axes = frames(fit.decomp.plot(**PAPER))[0][0]
        (canvas := FigureCanvasAgg(axes.figure)).draw()
        middle = np.asarray(canvas.copy_from_bbox(axes.bbox))
        assert 0.02 < (np.ptp(middle[..., :3], axis=2) > 60).mean() < 0.3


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

"""Reading back what a plot would draw."""

import sys
from functools import cache

import holoviews as hv
import numpy as np
from bokeh.models import Plot

import xdecomp

cancer = cache(xdecomp.datasets.load_breast_cancer)
ocean = cache(lambda: xdecomp.datasets.make_ocean_field(30, 10, 20))


def pasted(code):
    """What an explorer's code gives, among the user's variables."""
    return eval(code, vars(sys.modules["__main__"]))


def panels(plot):
    return list(plot) if isinstance(plot, hv.Layout) else [plot]


def elements(plot, kind, label=None):
    return [one for one in plot.traverse(specs=[kind]) if label is None or one.label == label]


def only(plot, kind, label=None):
    (element,) = elements(plot, kind, label)
    return element


def figures(plot):
    """Bokeh's figures, in the order of the panels. Rendering the whole plot first checks its layout."""
    assert len(list(hv.render(plot).select({"type": Plot}))) == len(panels(plot))
    return [hv.render(one) for one in panels(plot)]


def titles(plot):
    return [figure.title.text for figure in figures(plot)]


def points(plot):
    """How many numbers and labels go to the browser."""
    return sum(
        sum(np.size(entry) for entry in column) if isinstance(column, list) else np.size(column)
        for figure in figures(plot)
        for renderer in figure.renderers
        for column in renderer.data_source.data.values()
    )

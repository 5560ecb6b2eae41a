"""Draws the manual's pictures of results: ``python -m docs.figures [NAME ...]``, from the repository's root.

The tables are read as the tests read them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import holoviews as hv
import xarray as xr
from PIL import Image

import xdecomp
from tests.data import read_table
from tests.docs.test_examples import examples

FOLDER = Path(__file__).parent / "images"
PAPER = {"backend": "matplotlib"}


def _ostia() -> xr.DataArray:
    return xdecomp.datasets.load_ostia()["sst"]


def _big_five() -> Any:
    answers = read_table("big5").rename_axis(columns="item")
    return xdecomp.gpower(answers, 5, n_nonzero=8, standardize=True).decomp.plot(**PAPER)


def _yeast() -> Any:
    expression, binding = (
        read_table(name).set_index("gene") for name in ("yeast_expression", "yeast_tf_binding")
    )
    minutes = expression.columns.str.removeprefix("alpha").astype(float).rename("minutes")
    fit = xdecomp.supsvd(
        expression.set_axis(minutes, axis=1),
        binding.rename(columns=lambda name: name.removesuffix("_YPD")),
        4,
    )
    return fit.decomp.plot(**PAPER)


def _prostate() -> Any:
    return read_table("prostate").rename_axis(columns="gene")


def _panel() -> xr.Dataset:
    data, study = (
        xdecomp.datasets.load_diabetes(),
        {"y": "progression", "adjust": ["age", "sex"], "holdout": 0.4},
    )
    markers = list(data.decomp.stability("fsa", **study, fdr=0.1).decomp.selected().query("support").index)
    return data.decomp.fsa(**study, include=markers, k=len(markers))


def _cancer() -> xr.Dataset:
    return xdecomp.datasets.load_breast_cancer().decomp.fsa("diagnosis", "binomial", k=3, holdout=0.5)


def _effects_on(page: str) -> Any:
    """Of the `fit` that a page's own examples make."""
    names: dict[str, Any] = {}
    exec("\n".join(examples(FOLDER.parent / page)), names)
    return names["fit"].decomp.plot.effects(**PAPER)


PICTURES: dict[str, Callable[[], Any]] = {
    "cur-ostia": lambda: _ostia().decomp.cur(n_columns=10).decomp.plot(**PAPER),
    "gpower-ostia": lambda: _ostia().decomp.gpower(2, n_nonzero=600).decomp.plot(**PAPER),
    "gpower-count": lambda: _ostia()[:40].decomp.gpower(2, adjust="time.month").decomp.plot(**PAPER),
    "gpower-bigfive": _big_five,
    "supsvd-yeast": _yeast,
    "supsvd-cancer": lambda: (
        xdecomp.datasets.load_breast_cancer()
        .decomp.supsvd("diagnosis", k=2, n_nonzero=5, standardize=True)
        .decomp.plot.loadings(**PAPER)
    ),
    "fsa-diabetes": lambda: (
        xdecomp.datasets.load_diabetes()
        .isel(patient=slice(340))
        .decomp.cv_fsa("progression")
        .decomp.plot(**PAPER)
    ),
    "fsa-prostate": lambda: xdecomp.cv_fsa(_prostate(), "label", "binomial").decomp.plot(**PAPER),
    "effects-planted": lambda: _effects_on("additive.md"),
    "effects-diamonds": lambda: _effects_on("walkthroughs/prices.md"),
    "estimates-cancer": lambda: _cancer().decomp.plot.estimates(standardize=True, **PAPER),
    "estimates-diabetes": lambda: _panel().decomp.plot.estimates(standardize=True, **PAPER),
    "calibration-diabetes": lambda: _panel().decomp.plot.calibration(**PAPER),
    "stability-sets": lambda: (
        xdecomp.datasets.load_breast_cancer()
        .decomp.stability("fsa", y="diagnosis", family="binomial", fdr=0.1)
        .decomp.plot(**PAPER)
    ),
    "stability-prostate": lambda: xdecomp.stability(
        _prostate(), "fsa", y="label", family="binomial", k=10
    ).decomp.plot(**PAPER),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        path = FOLDER / f"{name}.png"
        hv.save(PICTURES[name](), path, dpi=130)
        # A palette makes the file a third of the size.
        Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)

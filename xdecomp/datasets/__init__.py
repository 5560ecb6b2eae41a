"""Labelled example data: downloads, offline sets and simulators.

Every function returns an :class:`xarray.Dataset` whose data variables are the features. Targets and planted
truth are coordinates, so no method takes them for features. AASP alone keeps its authors' table as it is.
"""

from xdecomp.datasets.downloads import fetch_aasp, fetch_dexter, fetch_gisette
from xdecomp.datasets.field import make_ocean_field
from xdecomp.datasets.offline import load_breast_cancer, load_diabetes, load_digits, load_ostia
from xdecomp.datasets.simulators import (
    make_correlated,
    make_sparse_components,
    make_spectral,
    make_supervised,
)

__all__ = [
    "fetch_aasp",
    "fetch_dexter",
    "fetch_gisette",
    "load_breast_cancer",
    "load_diabetes",
    "load_digits",
    "load_ostia",
    "make_correlated",
    "make_ocean_field",
    "make_sparse_components",
    "make_spectral",
    "make_supervised",
]

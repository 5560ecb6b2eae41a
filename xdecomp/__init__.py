"""Find which variables and observations matter in a labelled data set.

Importing this package registers ``.decomp`` on xarray's Dataset and DataArray.
"""

import lazy_loader

from . import accessor  # noqa: F401

__version__ = "0.3.0"

# The names listed in __init__.pyi load on first use, which keeps SciPy, dask and HoloViews out of the import.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__:
        from .runtime.cluster import shield_workers

        # Loading can take seconds of a cell's first fit, and Stop may come then.
        shield_workers()
    return _load(name)

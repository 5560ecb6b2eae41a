"""ipywidgets around the public API."""

from __future__ import annotations

from typing import Any

import xarray as xr

from .base import Explorer
from .components import GPowerExplorer, SupSvdExplorer
from .cur import CurExplorer, DynamicCurExplorer
from .fsa import FsaExplorer

__all__ = ["Explorer", "explore"]

_EXPLORERS = {
    explorer.function: explorer
    for explorer in (CurExplorer, DynamicCurExplorer, GPowerExplorer, SupSvdExplorer, FsaExplorer)
}


def explore(data: xr.Dataset | xr.DataArray, method: str = "cur", /, **starting_arguments: Any) -> Explorer:
    """An ipywidget with a method's controls, beside live plots and a table of the selection.

    Fits run in the background, and can be cancelled. Statistics and singular vectors are kept from one fit
    to the next, so do not change the data in place while exploring it.

    Parameters
    ----------
    method : {"cur", "dcur", "gpower", "supsvd", "fsa"}
    **starting_arguments
        Any of that method's arguments. Those that have a control start there, and the rest stay as given.

    Returns
    -------
    Explorer
        Its `result` is the current result, and its `code` the call that reproduces it.

    Examples
    --------
    >>> explorer = data.decomp.explore("cur", k=5, standardize=True)
    >>> explorer.result.decomp.selected()
    """
    # CUR has a `method` of its own, so the word may mean either.
    if isinstance(named := starting_arguments.get("method"), str) and named in _EXPLORERS:
        method = starting_arguments.pop("method")
    if not isinstance(method, str) or method not in _EXPLORERS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _EXPLORERS))}, not {method!r}.")
    return _EXPLORERS[method](data, starting_arguments)

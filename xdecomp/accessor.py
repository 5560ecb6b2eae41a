"""The ``.decomp`` accessor. It only delegates, and imports nothing until it is used."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import MethodType
from typing import Any

import xarray as xr


class _Method:
    """``xdecomp.<name>`` with the data as its first argument, so the signature and docstring are its own."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def function(self, data: Any) -> Callable[..., Any]:
        return getattr(import_module("xdecomp"), self.name)

    def __get__(self, accessor: DecompAccessor | None, owner: type) -> Any:
        if accessor is None:
            return self.function(None)
        return MethodType(self.function(accessor._data), accessor._data)


class _Verb(_Method):
    """The same for a function that depends on the kind of result."""

    def function(self, data: Any) -> Callable[..., Any]:
        from .results import verb

        try:
            return verb(data, self.name)
        except (TypeError, ValueError):
            # Raised on the call and not on access, which completion and `help` do to every attribute.
            return lambda result, *arguments, **options: verb(result, self.name)(
                result, *arguments, **options
            )


@xr.register_dataset_accessor("decomp")
@xr.register_dataarray_accessor("decomp")
class DecompAccessor:
    """On data, the methods. On their results, `summary`, `selected`, `transform`, `plot` and the rest."""

    def __init__(self, data: xr.Dataset | xr.DataArray) -> None:
        self._data = data

    var_exp = _Method()
    cur = _Method()
    dcur = _Method()
    gpower = _Method()
    gpower_path = _Method()
    supsvd = _Method()
    fsa = _Method()
    cv_fsa = _Method()
    stability = _Method()

    summary = _Verb()
    selected = _Verb()
    transform = _Verb()
    inverse_transform = _Verb()
    reconstruct = _Verb()
    predict = _Verb()
    score = _Verb()
    estimates = _Verb()
    calibration = _Verb()
    effects = _Verb()
    factors = _Verb()
    optimal_stage = _Verb()
    refit = _Verb()
    annotate = _Verb()

    @property
    def plot(self) -> Any:
        """HoloViews plots of a result: call it for the most useful view, or call one of its kinds."""
        from .labels import restored

        try:
            return _widgets().Plots(restored(self._data))
        except (TypeError, ValueError):
            # As with the verbs, the plot raises this when it is called.
            return _widgets().Plots(self._data)

    @property
    def explore(self) -> Any:
        """``explore(method, **starting_arguments)``: an ipywidget with the method's controls and live plots."""
        return MethodType(_widgets().explore, self._data)


def _widgets() -> Any:
    import xdecomp_widgets

    return xdecomp_widgets


def __getattr__(name: str) -> Any:
    """The plotting functions that the package exports."""
    if name in ("plot_losses", "plot_schedule"):
        return getattr(_widgets(), name)
    raise AttributeError(name)


def load_ipython_extension(shell: Any) -> None:
    """``%load_ext xdecomp`` registers the accessor and sets up plotting."""
    _widgets().load_backend()

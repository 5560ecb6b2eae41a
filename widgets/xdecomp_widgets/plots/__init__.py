"""Results as HoloViews objects. Each method's module lists its kinds in `__all__`, and has an `overview`."""

from __future__ import annotations

from importlib import import_module
from types import MethodType, ModuleType
from typing import Any

import xarray as xr

from xdecomp.labels import method_of
from xdecomp.results import kind_of

from .fsa_functions import plot_losses, plot_schedule
from .kinds import public

__all__ = ["Plots", "plot_losses", "plot_schedule"]


class Plots:
    """``fit.decomp.plot()`` is the most useful view of a result, and ``fit.decomp.plot.<kind>()`` one kind.

    The kinds are `variance` and `scree` for `var_exp`; `picks`, `error`, `leverage`, `variance` and `mixture`
    for CUR; `stages` and `surface` for dynamic CUR; `weights`, `scores`, `cv`, `variance`, `trace` and `path`
    for GPower; `loadings`, `coef`, `scores` and `trace` for supervised SVD; `coef`, `effects`, `estimates`,
    `calibration`, `path`, `trace`, `cv` and `survival` for FSA; and `frequency`, `sets` and `components` for stability.

    Each takes ``backend="matplotlib"``, for a figure that ``holoviews.save`` writes as PDF, SVG or PNG.
    """

    def __init__(self, result: xr.Dataset) -> None:
        self._result = result

    def _module(self) -> ModuleType:
        return import_module(f".{kind_of(self._result)}", __name__)

    def _kinds(self) -> list[str]:
        return self._module().__all__ if "xdecomp_method" in self._result.attrs else []

    def __call__(self, kind: str | None = None, **options: Any) -> Any:
        """The most useful view, or the kind that is named, with that kind's options."""
        if kind is not None:
            return getattr(self, kind)(**options)
        return public(self._module().overview)(self._result, **options)

    def __getattr__(self, kind: str) -> Any:
        if kind.startswith("_"):
            raise AttributeError(kind)
        if kind not in self._module().__all__:
            raise AttributeError(
                f"A result of {method_of(self._result)} has no plot {kind!r}. It has {', '.join(self._kinds())}."
            )
        return MethodType(public(getattr(self._module(), kind)), self._result)

    def __dir__(self) -> list[str]:
        return self._kinds()

    def __repr__(self) -> str:
        return f"<xdecomp plots: call this, or one of its kinds ({', '.join(self._kinds()) or 'fit first'})>"

"""The models that an `fsa` or `cv_fsa` result holds, as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ...arguments import check_choice, plain
from ...labels import Fitted, listing
from ...linalg.selection import best_first
from ...matrix import Array
from .importance import group_codes, importances

_CHOSEN = {"min": "k_min", "1se": "k_1se"}


def at_size(fit: xr.Dataset, k: Any) -> xr.Dataset:
    """The models of these sizes. None means the best one after cross-validation, and otherwise all."""
    k, sizes = plain(k), np.atleast_1d(fit["k"].values).tolist()
    if k is None and ("k_min" not in fit.variables or "k" not in fit.dims):
        return fit
    if k is None or isinstance(k, str):
        name = _CHOSEN[check_choice("k", k or "min", list(_CHOSEN))]
        if name not in fit.variables:
            raise ValueError(
                f"k={k!r} needs a result of cv_fsa. Pass one of the fitted sizes: {listing(sizes, most=20)}."
            )
        k = int(fit[name])
    if lacking := [size for size in np.atleast_1d(k).tolist() if size not in sizes]:
        raise ValueError(
            f"k={lacking[0]!r} was not fitted. The sizes in this result are {listing(sizes, most=20)}."
        )
    return fit.sel(k=k if np.ndim(k) == 0 else list(k)) if "k" in fit.dims else fit


class Models:
    """The features that any of a result's models uses, best first, with `coef` (features, k, responses)."""

    def __init__(self, fit: xr.Dataset, k: Any) -> None:
        self.fit = fit = at_size(fit, k)
        self.fitted, self.sizes = Fitted(fit), np.atleast_1d(fit["k"].values)
        self.dims: list[str] = [dim for dim in ("k", "response") if dim in fit.variables["coef"].dims]
        features = self.fitted.features
        support = features.flatten(self.fitted.single("support", "k")).reshape(len(self.sizes), -1) > 0
        used = np.flatnonzero(support.any(axis=0))
        coef = self._coefficients("coef", used)
        gap_coef = (
            self._coefficients("gap_coef", used) if "gap_coef" in fit.variables else np.zeros_like(coef)
        )
        # Each feature is judged in the smallest model that holds it.
        model = np.where(support[:, used].T, self.sizes, np.inf).argmin(axis=1)
        self.is_whole = np.array_equal(support.sum(axis=1), np.atleast_1d(fit.get("n_selected", fit["k"])))
        groups = group_codes(self.fitted, used)
        importance = importances(self.fitted, used, coef, gap_coef, groups)[np.arange(len(used)), model]
        # A group's members tie, and stay together.
        order = np.argsort(groups, kind="stable")
        order = order[best_first(importance[order])]
        order = order[np.argsort(self.sizes[model][order], kind="stable")]
        self.used, self.coef, self.gap_coef = used[order], coef[order], gap_coef[order]
        self.importance, self.smallest = importance[order], self.sizes[model][order]
        self.groups = groups[order]
        #: The place of the largest model that holds each.
        self.last = np.where(support[:, self.used].T, self.sizes, -1).argmax(axis=1)

    def group_names(self) -> list[Any]:
        """For each of `used`, the name of its group or, if it has none, its own label."""
        names = self.fitted.features.labels(self.used).tolist()
        if "feature_group" not in self.fit.variables:
            return names
        groups = np.atleast_2d(self.fitted.by_feature("feature_group")[..., self.used])[0]
        return [group or name for group, name in zip(groups, names, strict=True)]

    def _coefficients(self, name: str, used: Array) -> Array:
        values = self.fitted.features.flatten(self.fitted.single(name, *self.dims).transpose(*self.dims, ...))
        shape = len(self.sizes), self.fit.sizes.get("response", 1), len(used)
        return values[..., used].reshape(shape).transpose(2, 0, 1)

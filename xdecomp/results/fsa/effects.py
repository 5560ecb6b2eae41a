"""`effects`: what each selected feature, and each pair, adds to the linear predictor."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...algorithms.additive.responses import Responses
from ...api.fsa.responses import categories, restored_responses
from ...labels import NewData
from ...labels.recording.layout import units_of_field
from ...matrix import Array, Matrix
from ...matrix.knots import nested_means
from ...runtime import running
from .models import Models, at_size

# Without the data, a straight line is given over this many standard deviations on each side of the mean.
_REACH = np.array([-2.0, 2.0])
_DEPTH = 6
_GAP = "(missing)"


class _Scale(NamedTuple):
    """The points at which one feature, or one category, is shown. `values` is (points, its `places` in the model)."""

    label: Hashable
    places: list[int]
    points: Array
    values: Array
    shares: Array | None
    attrs: dict[str, Any]

    @property
    def dim(self) -> str:
        return ", ".join(map(str, self.label)) if isinstance(self.label, tuple) else str(self.label)

    @property
    def is_category(self) -> bool:
        return self.points.dtype.kind == "O"


def effects(fit: xr.Dataset, data: Any = None, k: Any = None) -> dict[Hashable, xr.DataArray]:
    """What each selected feature, and each pair, adds to the linear predictor, beside an average row.

    Parameters
    ----------
    data : Dataset, DataArray or array, optional
        Give each effect over the values that its feature has here. The default is those of the fitted rows. A fit
        without `additive` or `interactions` has not kept them, and gives the mean ± 2 standard deviations.
    k : int, "min" or "1se", optional
        The default is the best size after cross-validation, and otherwise the largest.

    Returns
    -------
    dict of xarray.DataArray
        By each feature's label, the most important first, and then by a tuple of two labels for each pair. A
        dimension is named after its feature, and holds its values or a category's levels. The coordinate `share`
        is the part of the data that lies about each. Between values an effect is linear, so ``.interp`` is exact.
        With ``missing="indicator"``, a gap's effect is the level "(missing)", or the coordinate `missing_effect`.
    """
    fit = at_size(fit, k)
    if "k" in fit.dims and np.ndim(k):
        raise ValueError(f"k must be one size, not {k!r}.")
    models = Models(fit.isel(k=fit["k"].values.argmax()) if "k" in fit.dims else fit, None)
    (responses,) = restored_responses(models.fitted, models.used) or [Responses({}, [])]
    scales = _scales(models, responses, data)
    found = {own.label: _with_gap(models, responses, own) for own in scales}
    for number, surfaces in enumerate(responses.pairs):
        first, second = (_for_pair(scales, surfaces, side) for side in (0, 1))
        x = np.zeros((len(first.points), len(second.points), len(models.used)))
        x[..., first.places], x[..., second.places] = first.values[:, None], second.values
        values = responses.of_pair(number, x.reshape(-1, x.shape[-1])).reshape(*x.shape[:2], -1)
        found[first.label, second.label] = _array(models, values, first, second)
    return found


def _scales(models: Models, responses: Responses, data: Any) -> list[_Scale]:
    fitted, used = models.fitted, models.used
    layout, scales = fitted.layout, dict[int, _Scale]()
    for column, levels in categories(layout, used).items():
        values = 1.0 * (np.arange(len(layout.coding[column]))[:, None] == [*levels.values()])
        # The mean of a dummy is its level's share, and the rest is the baseline's.
        shares = values @ fitted.center[used[[*levels]]]
        shares[0] += 1 - shares.sum()
        seen = (shares > 1e-12) | values.any(axis=1)
        points = np.array(layout.coding[column], object)
        scale = _Scale(column, [*levels], points[seen], values[seen], shares[seen], {})
        scales |= dict.fromkeys(levels, scale)
    spreads = {place: (curve.knots, curve.shares) for place, curve in responses.curves.items()}
    if data is not None and len(used):
        with running("effects"):
            new = NewData(fitted, data, used)
            knots = nested_means(Matrix(new.store.settle()), np.ones(new.observations.size), _DEPTH)
        spreads = {place: knots.distinct(place) for place in range(len(used))}
        if wrong := [place for place, (points, _) in spreads.items() if not np.isfinite(points).all()]:
            raise ValueError(f"The data has infinite values in {fitted.features.describe(used[wrong])}.")
    names = fitted.features.flat_keys(used).get("variable", [layout.name] * len(used))
    for place, (label, name) in enumerate(zip(fitted.features.labels(used), names, strict=True)):
        if place not in scales:
            usual = fitted.center[used[place]] + _REACH / fitted.multiplier[used[place]]
            points, shares = spreads.get(place, (usual, None))
            units = units_of_field(layout.units, name)
            scales[place] = _Scale(
                label, [place], points, points[:, None], shares, {"units": units} if units else {}
            )
    return [scales[place] for place in range(len(used)) if place == min(scales[place].places)]


def _for_pair(scales: list[_Scale], surfaces: Any, side: int) -> _Scale:
    """A pair has its own, coarser knots."""
    (scale,) = (own for own in scales if surfaces[0].features[side] in own.places)
    knots = surfaces[0].knots[side]
    return scale if scale.is_category else scale._replace(points=knots, values=knots[:, None], shares=None)


def _with_gap(models: Models, responses: Responses, scale: _Scale) -> xr.DataArray:
    """The main effect and, where a gap has one of its own, that too: as one more level, or as a coordinate."""
    values, fitted = _main_effect(models, responses, scale), models.fitted
    used = models.used[scale.places]
    if "gap_share" not in fitted.result.variables or not (
        share := fitted.by_feature("gap_share")[used].sum()
    ):
        return _array(models, values, scale)
    own, fill = models.gap_coef[scale.places, 0].sum(axis=0), fitted.by_feature("imputed")[used]
    gap = _main_effect(
        models, responses, scale._replace(points=fill.astype(scale.points.dtype), values=fill[None])
    )
    values, gap = values - share * own, gap + (1 - share) * own
    if scale.is_category and scale.shares is not None:
        points, shares = np.append(scale.points, _GAP), np.append(scale.shares * (1 - share), share)
        return _array(models, np.vstack([values, gap]), scale._replace(points=points, shares=shares))
    array = _array(models, values, scale)
    return array.assign_coords(missing_effect=(array.dims[1:], gap.reshape(array.shape[1:])))


def _main_effect(models: Models, responses: Responses, scale: _Scale) -> Array:
    coef, center = models.coef[scale.places, 0], models.fitted.center[models.used[scale.places]]
    if scale.is_category or scale.places[0] not in responses.curved:
        return (scale.values - center) @ coef
    # A curve's bends average 0, so its mean is that of its straight part.
    return responses.of_feature(scale.places[0], scale.points) - center @ coef


def _array(models: Models, values: Array, *scales: _Scale) -> xr.DataArray:
    coords: dict[str, Any] = {"response": models.fit["response"].values} if "response" in models.dims else {}
    # A feature may have a name that the array needs for itself.
    dims = [scale.dim + "_" * (scale.dim in ("share", "effect", *coords)) for scale in scales]
    all_dims = [*dims, *coords]
    coords |= {dim: (dim, scale.points, scale.attrs) for dim, scale in zip(dims, scales, strict=True)}
    if len(scales) == 1 and scales[0].shares is not None:
        coords["share"] = dims[0], scales[0].shares
    attrs = {"units": models.fit.attrs["units"]} if "units" in models.fit.attrs else {}
    return xr.DataArray(values.reshape(values.shape[: len(all_dims)]), coords, all_dims, "effect", attrs)

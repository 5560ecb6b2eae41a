"""Any result, written into an AnnData as scanpy's tools write theirs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..labels import Axis, Layout, listing, method_of
from ..labels.lookup import AMBIGUOUS
from ..labels.matching.axes import match
from ..labels.reading.frame import frame_of_indexes, is_anndata
from ..labels.recording.record import layout_record
from ..matrix import Array
from .kinds import verbs_of

_SLOTS = ("obs", "obsm", "var", "varm")


def annotate(fit: xr.Dataset, adata: Any, key: str | None = None) -> None:
    """Write this result into `adata`, in place. Cells and genes are matched by name.

    - ``var[key + "_selected"]``: whether `selected` lists the gene.
    - ``var[key + "_" + name]``: each variable with one value for a gene, and in `obs` those for a cell.
    - ``varm[key + "_" + name]``: each variable with several values for a gene, and in `obsm` those for a cell.
    - ``obsm["X_" + key]``: the scores, for ``scanpy.pl.embedding(adata, key)``.
    - ``uns[key]``: everything else, with the settings under ``"params"``.

    Parameters
    ----------
    adata : AnnData
        Its cells and genes that were not in the fit get NaN, or False or 0 in a mask or an order.
    key : str, optional
        The method's name by default. What an earlier call wrote under this key is replaced.
    """
    if not is_anndata(adata) or not hasattr(adata, "obs"):
        raise TypeError(f"annotate writes into an AnnData, not a {type(adata).__name__}.")
    key = method_of(fit) if key is None else key
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key must be a name without a slash, such as 'cur_10', not {key!r}.")
    if key in adata.uns and not (isinstance(adata.uns[key], Mapping) and "written" in adata.uns[key]):
        raise ValueError(f"adata.uns[{key!r}] holds another tool's results. Pass another key, or delete it.")
    entries, rest = _entries(fit, adata, key)
    earlier = adata.uns.get(key, {}).get("written", {})
    for slot, values in entries.items():
        if taken := [
            name for name in values if name in getattr(adata, slot) and name not in earlier.get(slot, ())
        ]:
            raise ValueError(f"adata.{slot} already holds {listing(taken)}. Pass another key, or delete it.")
    # Nothing is changed until all of it is known to fit.
    for slot, names in earlier.items():
        for name in set(names).intersection(getattr(adata, slot)):
            del getattr(adata, slot)[name]
    for slot, values in entries.items():
        for name, value in values.items():
            getattr(adata, slot)[name] = value
    written = {slot: list(values) for slot, values in entries.items() if values}
    adata.uns[key] = {**rest, "written": written}


def _entries(fit: xr.Dataset, adata: Any, key: str) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """What goes into each slot, and into `uns`."""
    entries: dict[str, dict[str, Any]] = {slot: {} for slot in _SLOTS}
    params = {name: value for name, value in fit.attrs.items() if not name.startswith("xdecomp_")}
    rest: dict[str, Any] = {"params": params | {"xdecomp_method": method_of(fit)}}
    sides = _sides(fit, adata)
    known = {dim for axis, _ in sides.values() for dim in axis.dims}
    for name, variable in fit.variables.items():
        slot = next((slot for slot, (axis, _) in sides.items() if axis.dims[0] in variable.dims), None)
        if name in fit.coords and known.intersection(variable.dims):
            continue
        if slot is None:
            scalar = not variable.ndim
            target = rest["params"] if scalar and name in fit.coords else rest
            target[str(name)] = _storable(variable.values.item() if scalar else variable.values)
            continue
        axis, positions = sides[slot]
        values = _spread(variable.transpose(axis.dims[0], ...).values, positions)
        if values.ndim == 1:
            entries[slot][f"{key}_{name}"] = values
        else:
            entries[f"{slot}m"][f"X_{key}" if name == "scores" and values.ndim == 2 else f"{key}_{name}"] = (
                values
            )
            rest.setdefault("dims", {})[str(name)] = [str(dim) for dim in variable.dims if dim not in known]
    if "var" in sides and (chosen := _chosen(fit, sides["var"][0])) is not None:
        entries["var"][f"{key}_selected"] = _spread(chosen, sides["var"][1])
    return entries, rest


def _sides(fit: xr.Dataset, adata: Any) -> dict[str, tuple[Axis, Array]]:
    """For the genes and the cells, the result's axis and the position on it of each, or a negative number."""
    if not set(layout_record(fit)["features"]) <= set(fit.dims):
        return {}
    layout, sides = Layout.of_result(fit), {}
    for slot, axis, names in (
        ("var", layout.features, adata.var_names),
        ("obs", layout.observations, adata.obs_names),
    ):
        if not set(axis.dims) <= set(fit.dims):
            continue
        if len(axis.dims) > 1:
            raise ValueError(
                f"An AnnData's {slot} has one dimension, but this result has {listing(axis.dims)}."
            )
        frame = frame_of_indexes(names)
        target = frame.axis(list(frame.sizes)).renamed(axis.dims[0])
        positions = _positions(axis, target, slot)
        if (positions == AMBIGUOUS).any():
            raise ValueError(
                f"{target.describe(np.flatnonzero(positions == AMBIGUOUS))} is duplicated in {slot}_names, and so "
                f"ambiguous. Call adata.{slot}_names_make_unique() before fitting."
            )
        if (positions < 0).all():
            raise ValueError(
                f"None of this AnnData's {slot}_names ({listing(names[:3])}) is in the result, which has "
                f"{axis.describe(np.arange(axis.size))}. Pass the AnnData that was fitted."
            )
        sides[slot] = axis, positions
    return sides


def _positions(axis: Axis, target: Axis, slot: str) -> Array:
    (dim,) = axis.dims
    if axis.is_labelled(dim):
        return match(axis, target, "The result", np.arange(0))
    # The fit was of a plain matrix, or of some of its columns.
    bare = Axis(target.dims, target.shape, {}, {})
    found = match(bare, axis, f"adata.{slot}")
    positions = np.full(target.size, -1)
    positions[found] = np.arange(axis.size)
    return positions


def _spread(values: Array, positions: Array) -> Array:
    spread = _storable(values)[np.maximum(positions, 0)]
    spread[positions < 0] = {"f": np.nan, "O": ""}.get(spread.dtype.kind, 0)
    return spread


def _storable(values: Any) -> Any:
    """h5ad holds numbers and text, so dates and mixed labels become text."""
    if not isinstance(values, np.ndarray):
        return values if isinstance(values, str | int | float) else str(values)
    return values.copy() if values.dtype.kind in "biuf" else values.astype(str).astype(object)


def _chosen(fit: xr.Dataset, features: Axis) -> Array | None:
    if "selected" not in (verbs := verbs_of(fit)):
        return None
    return features.labels().isin(verbs["selected"](fit).index)

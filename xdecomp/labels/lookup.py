"""When two labels are the same label."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..matrix import Array

MISSING, AMBIGUOUS = -1, -2
# Shares of the largest label: what `arange` accumulates in double precision, and a few roundings in single.
_ROUNDING = {8: 1e-12, 4: 5e-7}


def lookup(have: Sequence[Array], want: Sequence[Array], one_to_one: bool = True) -> Array:
    """For each wanted label, its position among those we have, or MISSING or AMBIGUOUS.

    Each side has one array for each part of a label. Floats that differ only by rounding are equal. With
    `one_to_one`, a label that is wanted twice is ambiguous too, unless both sides are the same throughout.
    """
    pairs = [_comparable(ours, theirs) for ours, theirs in zip(have, want, strict=True)]
    found = _lookup(pairs, one_to_one)
    if (found == MISSING).any() and any(ours.dtype.kind == "f" for ours, _ in pairs):
        rounded = _lookup([_rounded_together(*pair) for pair in pairs], one_to_one)
        # Rounding may not spoil an exact match, as it would among labels that lie very close.
        if np.all((rounded == found) | (found < 0)):
            return rounded
    return found


def _lookup(pairs: Sequence[tuple[pd.Index, pd.Index]], one_to_one: bool) -> Array:
    size = len(pairs[0][0])
    if all(ours.equals(theirs) for ours, theirs in pairs):
        return np.arange(size)
    codes = np.zeros(size + len(pairs[0][1]), dtype=np.intp)
    for ours, theirs in pairs:
        level, distinct = ours.append(theirs).factorize(use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + level)[0] if len(pairs) > 1 else level
    place = np.full(len(codes), MISSING)
    place[codes[:size]] = np.arange(size)
    place[np.bincount(codes[:size], minlength=len(codes)) > 1] = AMBIGUOUS
    if one_to_one:
        place[(np.bincount(codes[size:], minlength=len(codes)) > 1) & (place >= 0)] = AMBIGUOUS
    return place[codes[size:]]


def _comparable(ours: Array, theirs: Array) -> tuple[pd.Index, pd.Index]:
    kinds = {ours.dtype.kind, theirs.dtype.kind}
    if "f" in kinds and kinds <= set("fiu"):
        # The same grid, stored once in single and once in double precision.
        single = kinds == {"f"} and min(ours.dtype.itemsize, theirs.dtype.itemsize) < 8
        ours, theirs = (labels.astype(np.float32 if single else np.float64) for labels in (ours, theirs))
    elif "S" in kinds:
        # netCDF 3 gives text back as bytes.
        ours, theirs = (
            np.char.decode(labels, errors="replace").astype(object) if labels.dtype.kind == "S" else labels
            for labels in (ours, theirs)
        )
    return pd.Index(ours, dtype=ours.dtype), pd.Index(theirs, dtype=theirs.dtype)


def _rounded_together(ours: pd.Index, theirs: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Codes that are shared by floats which lie within rounding of each other."""
    if not ours.dtype.kind == theirs.dtype.kind == "f":
        return ours, theirs
    values, codes = np.unique(np.concatenate([ours, theirs]), return_inverse=True)
    tolerance = _ROUNDING[values.dtype.itemsize] * np.abs(values[np.isfinite(values)]).max(initial=0)
    for side in (ours, theirs):
        # Neighbours on one side are distinct labels, so a whole step between them is never rounding.
        steps = np.diff(np.unique(side.dropna()))
        tolerance = min(tolerance, np.median(steps) / 4) if steps.size and side.is_unique else tolerance
    codes = np.append(0, np.cumsum(~(np.diff(values) <= tolerance)))[codes]
    return pd.Index(codes[: len(ours)]), pd.Index(codes[len(ours) :])

"""The arguments that `gpower` and `supsvd` share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from ..arguments import check_count, listed
from ..labels import Prepared, Table
from ..matrix import Array
from ..runtime import check_fits


def per_component(name: str, value: Any, k: int, check: Callable[[Any], float], hint: str = "") -> Array:
    values = listed(name, value)
    if len(values) not in (1, k):
        raise ValueError(
            f"{name} must be one value, or one for each of the k={k} components, but it has {len(values)}.{hint}"
        )
    return np.resize([check(entry) for entry in values], k)


def checked_counts(n_nonzero: Any, k: int, usable: int, hint: str = "") -> Array | None:
    if n_nonzero is None:
        return None
    counts = per_component("n_nonzero", n_nonzero, k, partial(check_count, "n_nonzero", hint=hint))
    if counts.max() > usable:
        raise ValueError(
            f"n_nonzero={counts.max()} is more than the {usable:,} usable features; constant, missing and "
            f"excluded ones do not count. Pass at most {usable:,}."
        )
    return counts


def check_components_fit(k: int, table: Table) -> None:
    """Sparse data can be far smaller than its components, which are dense."""
    p = table.store.shape[1]
    check_fits(8 * k * p, f"A result with k={k:,} components of {p:,} features", "Pass a smaller k")


def sample_weights(prepared: Prepared) -> Array:
    return np.ones(prepared.matrix.shape[0]) if prepared.row_weights is None else prepared.row_weights


def with_defaults(method: Callable[..., Any], data: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Every argument of a call to `method`, but those for its progress."""
    call = signature(method).bind(data, **arguments)
    call.apply_defaults()
    return {name: value for name, value in call.arguments.items() if name not in ("progress", "callback")}

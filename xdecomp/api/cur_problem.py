"""What `cur` and `dcur` do alike: their shared arguments, the SVD, and the selectors that follow from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ..algorithms.cur.correlation import check_correlation_defined, check_correlation_size, correlations
from ..algorithms.cur.selection import METHODS, Selector, leading_svd
from ..arguments import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_rank,
    check_rank_fits,
    check_seed,
    listed,
    rounded_up,
)
from ..labels import (
    Layout,
    Table,
    names_in,
    numeric_values,
    observation_values,
    open_table,
    prepare,
)
from ..linalg import Svd
from ..matrix import Array

_DEFAULT_VARIANCE = 0.8
_CORRELATION_CHOICES = {
    "correlation_type": ("partial", "semipartial"),
    "correlation_method": ("pearson", "spearman", "kendall"),
}


@dataclass(frozen=True)
class Size:
    """How many lines of one axis were asked for: a proportion, counts, or neither."""

    name: str
    proportion: float | None
    counts: tuple[int, ...]

    @classmethod
    def checked(cls, name: str, proportion: Any, counts: Any, several: bool = False) -> Size:
        if proportion is not None and counts is not None:
            raise ValueError(
                f"Pass {name}={proportion!r} (a proportion) or n_{name}={counts!r} (a count), not both."
            )
        if proportion is not None:
            return cls(name, check_number(name, proportion, "(0, 1]", f"For a count, pass n_{name}."), ())
        if counts is None:
            return cls(name, None, ())
        given = listed(f"n_{name}", counts) if several else [counts]
        hint = f"For a proportion, pass {name}."
        return cls(name, None, tuple(sorted({check_count(f"n_{name}", count, hint=hint) for count in given})))

    @property
    def is_given(self) -> bool:
        return self.proportion is not None or bool(self.counts)

    def resolve(self, usable: int, present: int, default: int) -> Array:
        """Counts, in ascending order. A proportion is of what is present, constants included."""
        if self.counts and self.counts[-1] > usable:
            idle = (
                f" The other {present - usable:,} are constant or have no weight." if present > usable else ""
            )
            raise ValueError(
                f"n_{self.name}={self.counts[-1]} is more than the {usable:,} {self.name} that can be selected.{idle}"
            )
        count = default if self.proportion is None else rounded_up(self.proportion, present)
        return np.array(self.counts or [min(count, usable)])


def _target(table: Table, correlation: Any) -> Array:
    values = observation_values(table, correlation, "correlation")
    if values.shape[1] != 1:
        raise ValueError(f"correlation must be one variable, not {values.shape[1]}.")
    return numeric_values(values, table.layout.observations, "correlation")[:, 0]


class CurProblem:
    """Checks the arguments and surveys the data. The SVD waits until it is needed, so refusals are quick.

    ``check_size(problem, k)`` refuses what the caller could not hold. It also sees a lazy source before any
    of it is read, with `shape` and `totals` as they are without masks, and the least possible k.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        sizes: tuple[Size, Size],
        check_size: Callable[[CurProblem, int], None],
    ) -> None:
        self.sizes, self.rank = sizes, check_rank(_DEFAULT_VARIANCE if given["k"] is None else given["k"])
        self.method, self.random_state = (
            check_choice("method", given["method"], METHODS),
            check_seed(given["random_state"]),
        )
        self.standardize = check_flag("standardize", given["standardize"])
        self.center = check_flag("center", given["center"]) or self.standardize
        self.correlation_type, self.correlation_method = (
            check_choice(name, given[name], choices) for name, choices in _CORRELATION_CHOICES.items()
        )
        table = open_table(given["data"], given["dim"], given["variables"], names_in(given["correlation"]))
        self.target = None if given["correlation"] is None else _target(table, given["correlation"])
        if not table.store.in_memory:
            self._check(table.store.shape, table.layout, check_size)
        self.prepared = prepare(
            table,
            center=self.center,
            standardize=self.standardize,
            missing=given["missing"],
            feature_weights=given["feature_weights"],
            targets=None if self.target is None else {"correlation": np.isnan(self.target)},
            rank=self.rank if self.target is None else None,
        )
        self.matrix, self.layout = self.prepared.matrix, self.prepared.layout
        if self.target is not None:
            check_correlation_defined(*self.matrix.shape)
        self._check(self.matrix.shape, self.layout, check_size)
        if self.rank < 1:
            check_size(self, self.k)

    def _check(
        self, shape: tuple[int, int], layout: Layout, check_size: Callable[[CurProblem, int], None]
    ) -> None:
        # `totals` are the columns and the rows that a proportion refers to.
        self.shape, self.totals = shape, (layout.features.n_present, layout.observations.n_present)
        check_rank_fits(self.rank, shape)
        if self.target is not None:
            check_correlation_size(shape[0], min(shape), self.correlation_method)
        check_size(self, max(int(self.rank), 1))

    @cached_property
    def _decomposition(self) -> tuple[Svd, int]:
        return leading_svd(self.matrix, self.rank, self.method, self.random_state)

    @cached_property
    def k(self) -> int:
        return int(self.rank) if self.rank >= 1 else self._decomposition[1]

    def counts(self, k: int) -> tuple[Array, Array]:
        """The requested numbers of columns and of rows."""
        (n, p), (columns, rows) = self.shape, self.sizes
        return columns.resolve(p, self.totals[0], k), rows.resolve(n, self.totals[1], 2 * k)

    @cached_property
    def correlations(self) -> Array | None:
        if self.target is None:
            return None
        target = self.target[self.layout.observations.positions]
        # Ranks come from the raw values, since centring can round close ones together.
        matrix = self.prepared.unweighted(self.correlation_method == "pearson")
        return correlations(matrix, target, self.correlation_type, self.correlation_method)

    @cached_property
    def selectors(self) -> tuple[Selector, Selector]:
        boost = None if self.correlations is None else 1 / (1 - self.correlations**2)
        return Selector.pair(self._decomposition[0], self.method, self.random_state, boost)

    def spectrum(self) -> tuple[Array, Array]:
        """For each rank up to k, its share of the variance, and the relative error of the SVD of that rank."""
        svd, total = self._decomposition[0].head(self.k), self.matrix.squared_norm()
        shares = svd.values**2 / total
        later = np.append(np.cumsum(shares[:0:-1])[::-1], 0)
        return shares, np.sqrt(svd.residual_squares() / total + later)

    def release_vectors(self) -> None:
        """The singular vectors are as long as the data, and the selections have no more need of them."""
        del self.selectors, self._decomposition

    def result(self, method: str, variables: Mapping[str, Any], coords: Mapping[str, Any]) -> xr.Dataset:
        variables = dict(variables)
        settings = {
            "method": self.method,
            "centered": self.center,
            "standardize": self.standardize,
        }
        attrs: dict[str, Any] = {"random_state": self.random_state}
        if self.correlations is not None:
            variables["correlation"] = self.layout.features.wrap(self.correlations)
            attrs |= {
                "correlation_type": self.correlation_type,
                "correlation_method": self.correlation_method,
            }
        return self.prepared.result(method, variables, {**coords, **settings}, **attrs)

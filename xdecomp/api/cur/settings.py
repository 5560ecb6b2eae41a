"""The arguments of `cur` and `dcur`, checked as far as they can be without the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ...algorithms.cur.selection import METHODS
from ...arguments import (
    check_choice,
    check_count,
    check_cv,
    check_flag,
    check_number,
    check_rank,
    check_seed,
    listed,
    rounded_up,
)
from ...labels import Dim, Variables
from ...labels.fitting.pairwise import MissingOrPairwise
from ...matrix import Array


@dataclass(frozen=True)
class Size:
    """How many columns, or rows, were asked for: a proportion, counts, or neither."""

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

    def resolve(self, usable: int, present: int, default: int, others: str = "", noun: str = "") -> Array:
        """Counts, in ascending order. A proportion is of what is present, constants included."""
        if self.counts and self.counts[-1] > usable:
            reason = f" The other {present - usable:,} are constant or have no weight{others}."
            raise ValueError(
                f"n_{self.name}={self.counts[-1]} is more than the {usable:,} {noun or self.name} that can be selected."
                + (reason if present > usable else "")
            )
        count = default if self.proportion is None else rounded_up(self.proportion, present)
        return np.array(self.counts or [min(count, usable)])


@dataclass(kw_only=True)
class CurSettings:
    """`cur` describes each. With `is_dynamic`, the counts may be lists, and k never follows them."""

    k: float | None = None
    columns: float | None = None
    rows: float | None = None
    n_columns: Any = None
    n_rows: Any = None
    method: str = "greedy"
    center: bool = True
    standardize: bool = False
    adjust: Any = None
    target: Any = None
    together: Any = None
    cv: Any = None
    groups: Any = None
    time: Any = None
    noise: Any = None
    include: Any = None
    exclude: Any = None
    cost: Any = None
    max_cost: float | None = None
    feature_groups: Any = None
    per_group: Any = None
    correlation: Any = None
    correlation_type: str = "partial"
    correlation_method: str = "pearson"
    max_error: float | None = None
    weights: Any = None
    dim: Dim = None
    variables: Variables = None
    missing: MissingOrPairwise = "raise"
    feature_weights: Any = None
    random_state: int = 0
    is_dynamic: bool = False
    column_size: Size = field(init=False)
    row_size: Size = field(init=False)

    @classmethod
    def of(cls, arguments: Mapping[str, Any], **others: Any) -> CurSettings:
        """From a public function's `locals()`."""
        return cls(
            **{own.name: arguments[own.name] for own in fields(cls) if own.name in arguments}, **others
        )

    def __post_init__(self) -> None:
        self.column_size = Size.checked("columns", self.columns, self.n_columns, self.is_dynamic)
        self.row_size = Size.checked("rows", self.rows, self.n_rows, self.is_dynamic)
        self.k = None if self.k is None else check_rank(self.k)
        self.method = check_choice("method", self.method, METHODS)
        self.standardize = check_flag("standardize", self.standardize)
        self.center = check_flag("center", self.center) or self.standardize or self.adjust is not None
        self.random_state = check_seed(self.random_state)
        self.cv = check_cv(self.cv)
        self.correlation_type = check_choice(
            "correlation_type", self.correlation_type, ("partial", "semipartial")
        )
        self.correlation_method = check_choice(
            "correlation_method", self.correlation_method, ("pearson", "spearman", "kendall")
        )
        if self.max_error is not None:
            self.max_error = check_number("max_error", self.max_error, "(0, 1)")
        if self.max_cost is not None:
            self.max_cost = check_number("max_cost", self.max_cost, "[0, inf]")
        self._check_together()

    def _check_together(self) -> None:
        for name in ("max_error", "cost", "target"):
            if getattr(self, name) is not None and self.method != "greedy":
                raise ValueError(f"{name} needs method='greedy', but method is {self.method!r}.")
        if self.together is not None and self.method == "deim":
            raise ValueError(
                "together does not go with method='deim', which picks one feature for each vector."
            )
        for name in ("target", "together"):
            if getattr(self, name) is not None and self.max_error is not None:
                raise ValueError(
                    f"max_error does not go with {name}. Pass n_columns, and read the count from cv_error."
                )
        if self.max_cost is not None and self.cost is None:
            raise ValueError("max_cost needs cost, the price of each feature.")
        if (self.feature_groups is None) != (self.per_group is None):
            raise ValueError(
                "Pass feature_groups, the group of each feature, and per_group, its quota, together."
            )
        if self.correlation is not None and self.weights is not None and self.correlation_method != "pearson":
            raise ValueError(
                f"correlation_method={self.correlation_method!r} takes no weights. Use 'pearson'."
            )
        if self.correlation is not None and self.missing == "pairwise":
            raise ValueError(
                "correlation needs whole observations. Pass missing='drop' or 'mean', not 'pairwise'."
            )

    @property
    def k_follows_count(self) -> bool:
        has_count = self.column_size.is_given or self.per_group is not None
        is_free = self.k is None and self.max_error is None and not self.is_dynamic
        return has_count and is_free and self.method in ("greedy", "deim")

"""The arguments of `gpower`, and the checks that need no data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from ...arguments import check_choice, check_count, check_cv, check_flag, check_number, check_seed, plain
from ...labels import Dim, Variables
from ...labels.fitting.pairwise import MissingOrPairwise

check_rho = partial(
    check_number,
    "rho",
    interval="[0, 1)",
    hint="From 1 up, no feature passes the threshold. Try 0.1, or n_nonzero.",
)


@dataclass(frozen=True)
class GPowerArguments:
    """As `gpower` describes them. `center` is on wherever `standardize` or `adjust` implies it."""

    k: int
    rho: Any
    n_nonzero: Any
    sparsity: float | None
    reg: str
    block: bool
    mu: Any
    sign: int
    exclude: Any
    weights: Any
    adjust: Any
    cv: Any
    groups: Any
    time: Any
    center: bool
    standardize: bool
    max_iter: int
    tol: float
    dim: Dim
    variables: Variables
    missing: MissingOrPairwise
    feature_weights: Any
    random_state: int

    @classmethod
    def checked(cls, call: Mapping[str, Any]) -> GPowerArguments:
        """From all the arguments of a call, by name."""
        given = {field.name: call[field.name] for field in fields(cls)}
        sizes = [name for name in ("rho", "n_nonzero", "sparsity") if given[name] is not None]
        if len(sizes) > 1:
            raise ValueError(
                f"Give at most one of rho, n_nonzero and sparsity, but {' and '.join(sizes)} were given. "
                "For example, n_nonzero=10 keeps ten features in each component."
            )
        if (cv := check_cv(given["cv"])) == 0 and not sizes:
            raise ValueError(
                "cv=0 holds out no rows on which to choose the number of weights. Pass n_nonzero, such as 10."
            )
        if (sparsity := given["sparsity"]) is not None:
            sparsity = check_number(
                "sparsity", sparsity, "[0, 1)", "It is the share of weights that are zero."
            )
        standardize = check_flag("standardize", given["standardize"])
        checked = {
            "k": check_count("k", given["k"]),
            "sparsity": sparsity,
            "reg": check_choice("reg", given["reg"], ("l1", "l0")),
            "block": check_flag("block", given["block"]),
            "sign": _checked_sign(given["sign"]),
            "cv": cv,
            "center": check_flag("center", given["center"]) or standardize or given["adjust"] is not None,
            "standardize": standardize,
            "max_iter": check_count("max_iter", given["max_iter"]),
            "tol": check_number("tol", given["tol"], "[0, inf)"),
            "random_state": check_seed(given["random_state"]),
        }
        return cls(**given | checked)

    @property
    def has_size(self) -> bool:
        return not (self.rho is None and self.n_nonzero is None and self.sparsity is None)

    @property
    def asks_for_folds(self) -> bool:
        return self.cv != 0 and not (self.cv is None and self.groups is None and self.time is None)


def _checked_sign(sign: Any) -> int:
    sign = plain(sign)
    if sign is not None and (isinstance(sign, bool) or np.ndim(sign) or sign not in (0, 1)):
        raise ValueError(
            f"sign must be 1, for non-negative weights, or None, not {sign!r}. A component and its negative "
            "are the same component."
        )
    return int(sign or 0)

"""GPower's arguments checked, and its data prepared, for one fit, a path or resamples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...algorithms.gpower.fit import GPower, n_products
from ...algorithms.gpower.settings import Settings
from ...arguments import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_rank_fits,
    check_seed,
    plain,
)
from ...labels import Dim, Prepared, Table, Variables, names_in, open_table
from ...labels.fitting.folds import observation_weights, sampling_of
from ...labels.fitting.pairwise import MissingOrPairwise, WithCovariances, prepare_covariances
from ...labels.matching.feature_sets import feature_positions
from ...linalg import Covariance, over_samples
from ...linalg.pairwise import Pairwise, root_matrix
from ...linalg.rounding import GRAM_ROUNDING
from ...matrix import Array, effective_rows, planner
from ...runtime import memory_budget, warn
from ...validation import Sampling
from ..components import (
    check_components_fit,
    checked_counts,
    per_component,
    sample_weights,
)

check_rho = partial(
    check_number,
    "rho",
    interval="[0, 1)",
    hint="From 1 up, no feature passes the threshold. Try 0.1, or n_nonzero.",
)


@dataclass(frozen=True)
class Problem:
    """`allowed` lists the matrix's columns that may get a weight."""

    table: Table
    groups: Any
    ready: WithCovariances
    settings: Settings
    allowed: Array
    center: bool
    standardize: bool
    n_products: float

    @property
    def prepared(self) -> Prepared:
        return self.ready.prepared

    @property
    def sampling(self) -> Sampling:
        return sampling_of(self.table, self.prepared.layout.observations, self.groups)

    def solver(self) -> GPower:
        return self._solver(Covariance.of(self.ready.matrix, self.n_products), sample_weights(self.prepared))

    def _solver(self, covariance: Covariance, weights: Array) -> GPower:
        return GPower(covariance, effective_rows(weights), self.allowed, self.settings.k)

    def select(self, masks: Sequence[Array]) -> list[Array]:
        """The weights for each sample of the rows."""
        if (pairwise := self.ready.pairwise) is not None:
            samples = zip(self._pairwise(pairwise, masks), masks, strict=True)
            return [self._weights(covariance, pairwise.weights[mask]) for covariance, mask in samples]
        return over_samples(
            lambda sample, covariance: self._weights(covariance, sample.weights),
            self.prepared.matrix,
            [sample_weights(self.prepared) * mask for mask in masks],
            center=self.center,
            standardize=self.standardize,
            n_products=self.n_products,
        )

    def _weights(self, covariance: Covariance, weights: Array) -> Array:
        return self._solver(covariance, weights).fit(self.settings).weights

    def _pairwise(self, pairwise: Pairwise, masks: Sequence[Array]) -> Iterator[Covariance]:
        """Each sample's own pairwise covariances. As many as fit the budget share a read."""
        features, given = self.prepared.layout.features, self.prepared.weights
        step = max(memory_budget() // (128 * len(pairwise.shift) ** 2), 1)
        for some in (masks[start : start + step] for start in range(0, len(masks), step)):
            for sums, mask in zip(pairwise.sums(some), some, strict=True):
                gram = pairwise.gram(sums, mask)
                if self.standardize:
                    shares = gram.diagonal() / (1 if given is None else given[features.positions] ** 2)
                    scale = np.sqrt(np.where(shares > GRAM_ROUNDING, shares, np.inf))
                    gram /= np.outer(scale, scale)
                yield Covariance.of(root_matrix(gram), self.n_products)


def open_problem(
    data: Any,
    *,
    k: int,
    rho: Any,
    n_nonzero: Any = None,
    sparsity: float | None = None,
    reg: str,
    block: bool,
    mu: Any,
    sign: int | None,
    exclude: Any,
    weights: Any,
    adjust: Any,
    center: bool,
    standardize: bool,
    max_iter: int,
    tol: float,
    dim: Dim,
    variables: Variables,
    missing: MissingOrPairwise,
    feature_weights: Any,
    random_state: int,
    groups: Any = None,
    n_fits: int = 1,
) -> Problem:
    """Whatever can be checked without reading the data is checked first."""
    ways = {"rho": rho, "n_nonzero": n_nonzero, "sparsity": sparsity}
    if len(given := [name for name, value in ways.items() if value is not None]) != 1:
        raise ValueError(
            f"Give exactly one of rho, n_nonzero and sparsity, but {' and '.join(given) or 'none'} "
            f"{'were' if given else 'was'} given. For example, n_nonzero=10 keeps ten features in each component."
        )
    k, reg, seed = check_count("k", k), check_choice("reg", reg, ("l1", "l0")), check_seed(random_state)
    block, standardize = check_flag("block", block), check_flag("standardize", standardize)
    center, non_negative = (
        check_flag("center", center) or standardize or adjust is not None,
        _is_non_negative(sign),
    )
    max_iter, tol = check_count("max_iter", max_iter), check_number("tol", tol, "[0, inf)")
    table = open_table(data, dim, variables, names_in(weights, adjust, groups))
    check_rank_fits(k, table.store.shape)
    check_components_fit(k, table)
    mu = per_component("mu", mu, k, partial(check_number, "mu", interval="(0, inf)"))
    if np.ptp(mu) and not block:
        warn("mu has no effect on components that are fitted one at a time. Pass block=True to use it.")
    if rho is not None:
        rho = per_component("rho", rho, k, check_rho, " To compare several penalties, use gpower_path.")
    if sparsity is not None:
        sparsity = check_number("sparsity", sparsity, "[0, 1)", "It is the share of weights that are zero.")
    counts = checked_counts(n_nonzero, k, table.store.shape[1], "For a share of zeros, pass sparsity.")
    excluded = feature_positions(table.layout.features, "exclude", exclude)

    products = n_fits * n_products(k, is_counted=rho is None)
    ready = prepare_covariances(
        table,
        center=center,
        standardize=standardize,
        missing=missing,
        adjust=adjust,
        feature_weights=feature_weights,
        weights=observation_weights(table, weights),
        rank=partial(planner.prefers_gram, n_products=products),
    )
    prepared = ready.prepared
    check_rank_fits(k, prepared.matrix.shape)
    allowed = np.flatnonzero(~np.isin(prepared.layout.features.positions, excluded))
    if len(allowed) < k:
        raise ValueError(
            f"exclude leaves {len(allowed):,} usable features, but k={k} components need at least {k}. "
            "Exclude fewer, or pass a smaller k."
        )
    if sparsity is None:
        counts = checked_counts(counts, k, len(allowed))
    else:
        counts = np.minimum(_counts_for(sparsity, k, prepared.layout.features.n_present), len(allowed))
    settings = Settings(k, rho, counts, reg, mu if block else None, non_negative, max_iter, tol, seed)
    return Problem(table, groups, ready, settings, allowed, center, standardize, products)


def _is_non_negative(sign: Any) -> bool:
    sign = plain(sign)
    if sign is not None and (isinstance(sign, bool) or np.ndim(sign) or sign not in (0, 1)):
        raise ValueError(
            f"sign must be 1, for non-negative weights, or None, not {sign!r}. A component and its negative "
            "are the same component."
        )
    return bool(sign)


def _counts_for(sparsity: float, k: int, p: int) -> Array:
    """The weights that leave the share nearest to `sparsity`, spread evenly, with any extra ones first."""
    each, extra = divmod(round((1 - sparsity) * p * k), k)
    if not each:
        raise ValueError(
            f"sparsity={sparsity} leaves a component empty, because there are only {p:,} features. Pass a "
            f"sparsity of at most {np.floor((1 - 1 / p) * 1e6) / 1e6:g}, or n_nonzero=1."
        )
    return each + (np.arange(k) < extra)

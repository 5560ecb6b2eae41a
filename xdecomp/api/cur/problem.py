"""What `cur` and `dcur` do alike: prepare the data, settle the sizes, find the SVD, and build the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...algorithms.cur.constraints import Constraints
from ...algorithms.cur.correlation import check_correlation_defined, check_correlation_size, correlations
from ...algorithms.cur.search import select_rows
from ...algorithms.cur.selection import Rule, Selection
from ...algorithms.cur.spectrum import (
    MOST_VECTORS,
    SEARCHED_CELLS,
    Spectrum,
    TargetModes,
    Wanted,
    with_row_gram,
)
from ...arguments import check_rank_fits
from ...labels import Layout, Table, names_in, numeric_values, observation_values, open_table
from ...labels.fitting.folds import observation_weights, sampling_of
from ...labels.fitting.pairwise import prepare_covariances
from ...linalg import Svd
from ...linalg.orthogonal import orthonormalize
from ...matrix import Array, Matrix, survey
from ...matrix.regression import without_fill
from ...matrix.sample import design_of
from ...runtime.caching import cached_property
from ...validation import Sampling
from .constraints import FeatureArguments
from .settings import CurSettings
from .target import Target, taken_from

_DEFAULT_VARIANCE = 0.8
# What to prepare for where an error, a budget or the spectrum will set the count.
_TYPICAL_COUNT = 50


def _external_variable(table: Table, correlation: Any) -> Array:
    values = observation_values(table, correlation, "correlation")
    if values.shape[1] != 1:
        raise ValueError(f"correlation must be one variable, not {values.shape[1]}.")
    return numeric_values(values, table.layout.observations, "correlation")[:, 0]


class CurProblem:
    """Surveys the data. The SVD waits until it is needed, so refusals are quick.

    `data` holds the weighted observations, and `matrix` has the AᵀA to decompose. They differ only with
    pairwise covariances. Where the target is another object, `whole` and `joined` are `prepared` and `matrix`
    with its columns after the data's. `targets` are the target's columns in those, and None stands for all.
    `within` marks the flat observations to use, if not all.

    ``check_size(problem, k)`` refuses what the caller could not hold. It also sees a lazy source before any
    of it is read, with the sizes as they are without masks and constraints, and the least possible k.
    """

    def __init__(
        self,
        data: Any,
        settings: CurSettings,
        check_size: Callable[[CurProblem, int], None],
        within: Array | None = None,
    ) -> None:
        self.settings, by_row = settings, (settings.weights, settings.adjust, settings.groups, settings.time)
        reserved = names_in(settings.correlation, *by_row, taken_from(data, settings.target))
        self.table = table = open_table(data, settings.dim, settings.variables, reserved)
        self.variable = (
            None if settings.correlation is None else _external_variable(table, settings.correlation)
        )
        self.target = target = None if settings.target is None else Target.of(table, settings.target)
        self.weights = observation_weights(table, settings.weights)
        self.by_feature = FeatureArguments(table, settings)
        if within is not None:
            self.weights = np.where(within, 1.0 if self.weights is None else self.weights, 0)
        self._measure(table.store.shape, table.layout, None)
        if not table.store.in_memory:
            self._check(check_size)
        ready = prepare_covariances(
            table if target is None else target.table,
            center=settings.center,
            standardize=settings.standardize,
            missing=settings.missing,
            feature_weights=(
                settings.feature_weights
                if target is None
                else target.feature_weights(table, settings.feature_weights)
            ),
            rank=self.wanted(self.shape).directions if self.variable is None else None,
            weights=self.weights,
            targets=None if self.variable is None else {"correlation": np.isnan(self.variable)},
            adjust=settings.adjust,
        )
        self.whole, self.joined, self.pairwise = ready.prepared, ready.matrix, ready.pairwise
        self.prepared = self.whole if target is None else target.data_part(table, self.whole)
        self.targets = None if target is None else target.columns(self.whole)
        layout, self.data = self.prepared.layout, self.prepared.weighted
        self._measure(self.data.shape, layout, self.by_feature.constraints(layout.features))
        if self.variable is not None:
            check_correlation_defined(*self.shape)
        self._check(check_size)
        if self.pairwise is None and settings.cv != 0 and not settings.is_dynamic:
            self.data = with_row_gram(self.data)
        self.matrix = self.data if self.pairwise is None else self.without_target(self.joined)
        if self.rank < 1:
            check_size(self, self.k)

    def without_target(self, joined: Matrix) -> Matrix:
        return joined if joined.shape[1] == self.shape[1] else joined.select(columns=np.arange(self.shape[1]))

    def _measure(self, shape: tuple[int, int], layout: Layout, constraints: Constraints | None) -> None:
        features, self.sites = layout.features, self.by_feature.site_codes(layout.features)
        n_sites = self.by_feature.count(
            np.ones(features.size, bool) if features.absent is None else ~features.absent
        )
        self.shape, self.layout, self.constraints = shape, layout, constraints or Constraints.none(n_sites)
        # The picks and the rows that a proportion refers to.
        self.totals = n_sites, layout.observations.n_present
        self.rank: float = self.settings.k or _DEFAULT_VARIANCE
        if self.settings.k_follows_count:
            self.rank = min(self._count_asked(), MOST_VECTORS, *shape)

    def in_columns(self, count: int) -> int:
        """About how many columns this many picks have."""
        return count if self.sites is None else round(count * self.shape[1] / (self.sites.max() + 1))

    def _check(self, check_size: Callable[[CurProblem, int], None]) -> None:
        check_rank_fits(self.rank, self.shape)
        if self.variable is not None:
            check_correlation_size(self.shape[0], min(self.shape), self.settings.correlation_method)
        check_size(self, max(int(self.rank), 1))

    def _count_asked(self) -> int:
        """The most picks that the arguments ask for, whether or not the data has them."""
        size, by_feature = self.settings.column_size, self.by_feature
        default = 1 if by_feature.groups is None else int(by_feature.quotas.sum())
        count = size.counts[-1] if size.counts else size.resolve(self.shape[1], self.totals[0], default)[0]
        return max(min(int(count), self.constraints.most_picks()), 1)

    def _columns_expected(self) -> int:
        settings, count = self.settings, self.in_columns(self._count_asked())
        is_open = (
            settings.max_error is not None or settings.max_cost is not None or settings.target is not None
        )
        return max(count, _TYPICAL_COUNT) if is_open and not settings.column_size.is_given else count

    def wanted(self, shape: tuple[int, int]) -> Wanted:
        """For a matrix of this shape, which may be a sample's."""
        rank = min(self.rank, *shape)
        return Wanted.of(self.settings.method, shape, rank, self._columns_expected(), self.target is not None)

    def spectrum_of(
        self, matrix: Matrix, n: int, joined: Matrix, targets: Array | None
    ) -> tuple[Spectrum, Svd]:
        """For the data or a sample of it, with n rows. `matrix` is the first columns of `joined`."""
        seed, width, count = self.settings.random_state, matrix.shape[1], self._columns_expected()
        aim = None if targets is None else partial(TargetModes.of, joined, targets, width, count, seed)
        return Spectrum.of(matrix, n, self.wanted((n, width)), seed, aim)

    def column_counts(self, k: int) -> Array:
        """The requested numbers of columns. A budget may buy fewer."""
        settings, constraints, included = self.settings, self.constraints, len(self.constraints.include)
        usable, default = replace(constraints, cost=None).most_picks(), max(k, included)
        if constraints.groups is not None or constraints.max_cost < np.inf:
            default = constraints.most_picks()
        if constraints.groups is None and constraints.has_free_columns:
            # No budget bounds these picks, so the data's rank does.
            default = min(default, max(min(self.shape), included))
        limits = [name for name in ("exclude", "per_group") if getattr(settings, name) is not None]
        others = f", or are ruled out by {' or '.join(limits)}" if limits else ""
        noun = "" if self.sites is None else "sites"
        counts = settings.column_size.resolve(usable, self.totals[0], default, others, noun)
        if counts[0] < included:
            raise ValueError(
                f"include names {included:,} features, but only {counts[0]:,} columns are to be selected. "
                "Included features count toward n_columns, so raise it."
            )
        return counts

    def counts(self, k: int) -> tuple[Array, Array]:
        """The requested numbers of columns and of rows."""
        rows = self.settings.row_size.resolve(self.shape[0], self.totals[1], 2 * k)
        return self.column_counts(k), rows

    @cached_property
    def _decomposition(self) -> tuple[Spectrum, Svd]:
        spectrum, svd = self.spectrum_of(self.matrix, self.shape[0], self.joined, self.targets)
        if spectrum.k < (self.settings.k or 0):
            raise ValueError(
                f"k={self.rank} is above the rank of the data, which is {spectrum.k}. Pass a k of at most that."
            )
        return spectrum, svd

    @property
    def spectrum(self) -> Spectrum:
        return self._decomposition[0]

    @cached_property
    def k(self) -> int:
        return int(self.rank) if self.settings.k and self.rank >= 1 else self.spectrum.k

    @cached_property
    def correlations(self) -> Array | None:
        if self.variable is None:
            return None
        kind, method = self.settings.correlation_type, self.settings.correlation_method
        # Ranks come from the raw values, since centring can round close ones together.
        matrix = self.prepared.unweighted(method == "pearson")
        variable = self.variable[self.layout.observations.positions]
        if (design := design_of(self.prepared.matrix)) is not None:
            roots = np.sqrt(self.row_weights)
            variable = variable - design @ np.linalg.lstsq(design * roots[:, None], variable * roots)[0]
        return correlations(matrix, variable, self.prepared.row_weights, kind, method)

    @cached_property
    def rule(self) -> Rule:
        """How the columns are selected."""
        prepared, features = self.prepared, self.layout.features
        rule = Rule.of(self.settings.method, self.shape[1], (self.settings.random_state, 1), self.sites)
        if self.targets is not None:
            rule = replace(rule, is_target=np.isin(np.arange(self.shape[1]), self.targets))
        if self.correlations is not None:
            rule = replace(rule, boost=1 / (1 - self.correlations**2))
        if (noise := self.by_feature.noise_deviations(features)) is not None:
            multiplier = (1 if prepared.weights is None else prepared.weights) / prepared.scale
            rule = replace(rule, noise=(noise * multiplier[features.positions]) ** 2)
        # Gaps along time are outages, which will recur. Elsewhere they may be by design, as in a survey.
        # Filling in the mean already weakens a feature by its gaps.
        is_network = rule.method == "greedy" and self.settings.cv != 0 and not self.settings.is_dynamic
        if is_network and self.pairwise is not None and self.sampling.time is not None:
            rule = replace(rule, uptime=survey(without_fill(prepared.matrix.store)).count / self.shape[0])
        return replace(rule, constraints=self.constraints)

    @cached_property
    def sampling(self) -> Sampling:
        return sampling_of(self.table, self.layout.observations, self.settings.groups, self.settings.time)

    @cached_property
    def row_weights(self) -> Array:
        weights = self.prepared.row_weights
        return np.broadcast_to(1.0, self.shape[0]) if weights is None else weights

    @cached_property
    def _left(self) -> Array:
        """The left singular vectors for the rows' selection. Greedy searches more than k, where they are short."""
        n, svd = self.shape[0], self._decomposition[1]
        svd = svd.head(max(self.k, SEARCHED_CELLS // n * (self.settings.method == "greedy")))
        return svd.left if self.pairwise is None else orthonormalize(self.data @ svd.right[:, :n])

    def scores(self, count: int) -> Array:
        """The observations' scores on up to this many leading modes."""
        left = self._left[:, :count]
        return left * self._decomposition[1].values[: left.shape[1]]

    def select_rows(self, ranks: range, counts: Array) -> list[Selection]:
        """A selection for each k."""
        rule = Rule.of(self.settings.method, self.shape[0], (self.settings.random_state, 0))
        values = self._decomposition[1].values[: self._left.shape[1]]
        return select_rows(rule, self._left, values, self.matrix.squared_norm(), ranks, counts)

    def shares_and_errors(self) -> tuple[Array, Array]:
        """For each rank up to k, its share of the variance, and the relative error of the SVD of that rank."""
        svd, total = self._decomposition[1].head(self.k), self.matrix.squared_norm()
        shares = svd.values**2 / total
        later = np.append(np.cumsum(shares[:0:-1])[::-1], 0)
        return shares, np.sqrt(svd.residual_squares() / total + later)

    def release_vectors(self) -> None:
        """The singular vectors are as long as the data, and the selections have no more need of them."""
        del self._decomposition, self._left

    def result(
        self, method: str, variables: Mapping[str, Any], coords: Mapping[str, Any], **attrs: Any
    ) -> xr.Dataset:
        settings, variables = self.settings, dict(variables)
        coords = {
            **coords,
            "method": settings.method,
            "centered": settings.center,
            "standardize": settings.standardize,
        }
        attrs["random_state"] = settings.random_state
        if self.correlations is not None:
            variables["correlation"] = self.layout.features.wrap(self.correlations)
            attrs |= {
                "correlation_type": settings.correlation_type,
                "correlation_method": settings.correlation_method,
            }
        everywhere = replace(self.layout.features, kept=None)
        for name, mask in {
            "included": self.by_feature.included,
            "excluded": self.by_feature.excluded,
        }.items():
            if mask.any():
                variables[name] = everywhere.wrap(mask.astype(np.int8))
        if self.weights is not None:
            variables["observation_weights"] = replace(self.layout.observations, kept=None).wrap(self.weights)
        if self.target is not None and self.target.grid is not None:
            variables, coords = self.target.grid.spread(variables, coords, self.layout)
        return self.prepared.result(method, variables, coords, **attrs)

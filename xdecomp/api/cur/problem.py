"""What `cur` and `dcur` do alike: prepare the data, settle the sizes, find the SVD, and build the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...algorithms.cur.constraints import Constraints
from ...algorithms.cur.correlation import check_correlation_defined, check_correlation_size, correlations
from ...algorithms.cur.folds import with_row_gram
from ...algorithms.cur.gaps import GappyFolds
from ...algorithms.cur.selection import Rule, Selection
from ...algorithms.cur.sensors import FoldsOf
from ...algorithms.cur.spectrum import MOST_VECTORS, SEARCHED_CELLS, Spectrum, Wanted, select_rows
from ...arguments import check_rank_fits
from ...labels import Layout, Table, names_in, numeric_values, observation_values, open_table
from ...labels.fitting.folds import observation_weights, sampling_of
from ...labels.fitting.pairwise import prepare_covariances
from ...linalg import Svd
from ...linalg.orthogonal import orthonormalize
from ...matrix import Array
from ...matrix.sample import has_gaps
from ...runtime.caching import cached_property
from ...validation import Sampling
from .constraints import FeatureArguments
from .folds import folds_of, splits_of
from .settings import CurSettings

_DEFAULT_VARIANCE = 0.8
# What to prepare for where an error or a budget will set the count.
_TYPICAL_COUNT = 50


def _target(table: Table, correlation: Any) -> Array:
    values = observation_values(table, correlation, "correlation")
    if values.shape[1] != 1:
        raise ValueError(f"correlation must be one variable, not {values.shape[1]}.")
    return numeric_values(values, table.layout.observations, "correlation")[:, 0]


class CurProblem:
    """Surveys the data. The SVD waits until it is needed, so refusals are quick.

    `data` holds the weighted observations, and `matrix` has the AᵀA to decompose. They differ only with
    pairwise covariances. `within` marks the flat observations to use, if not all.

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
        self.settings, reserved = settings, names_in(settings.correlation, settings.weights, settings.groups)
        self.table = table = open_table(data, settings.dim, settings.variables, reserved)
        self.target = None if settings.correlation is None else _target(table, settings.correlation)
        self.weights, self.by_feature = (
            observation_weights(table, settings.weights),
            FeatureArguments(table, settings),
        )
        if within is not None:
            self.weights = np.where(within, 1.0 if self.weights is None else self.weights, 0)
        self._measure(table.store.shape, table.layout, Constraints.none(table.store.shape[1]))
        if not table.store.in_memory:
            self._check(check_size)
        ready = prepare_covariances(
            table,
            center=settings.center,
            standardize=settings.standardize,
            missing=settings.missing,
            feature_weights=settings.feature_weights,
            rank=self.wanted(self.shape).directions if self.target is None else None,
            weights=self.weights,
            targets=None if self.target is None else {"correlation": np.isnan(self.target)},
        )
        self.prepared, self.matrix, self.pairwise = ready.prepared, ready.matrix, ready.pairwise
        self.data = self.matrix if self.pairwise is None else self.prepared.weighted
        layout = self.prepared.layout
        self._measure(self.data.shape, layout, self.by_feature.constraints(layout.features))
        if self.target is not None:
            check_correlation_defined(*self.shape)
        self._check(check_size)
        if self.pairwise is None and settings.cv != 0 and not settings.is_dynamic:
            self.matrix = self.data = with_row_gram(self.matrix)
        if self.rank < 1:
            check_size(self, self.k)

    def _measure(self, shape: tuple[int, int], layout: Layout, constraints: Constraints) -> None:
        self.shape, self.layout, self.constraints = shape, layout, constraints
        # The columns and the rows that a proportion refers to.
        self.totals = layout.features.n_present, layout.observations.n_present
        self.rank: float = self.settings.k or _DEFAULT_VARIANCE
        if self.settings.k_follows_count:
            self.rank = min(self._count_asked(), MOST_VECTORS, *shape)

    def _check(self, check_size: Callable[[CurProblem, int], None]) -> None:
        check_rank_fits(self.rank, self.shape)
        if self.target is not None:
            check_correlation_size(self.shape[0], min(self.shape), self.settings.correlation_method)
        check_size(self, max(int(self.rank), 1))

    def _count_asked(self) -> int:
        """The most columns that the arguments ask for, whether or not the data has them."""
        size, by_feature = self.settings.column_size, self.by_feature
        default = 1 if by_feature.groups is None else int(by_feature.quotas.sum())
        count = size.counts[-1] if size.counts else size.resolve(self.shape[1], self.totals[0], default)[0]
        return max(min(int(count), self.constraints.most_picks()), 1)

    def wanted(self, shape: tuple[int, int]) -> Wanted:
        """For a matrix of this shape, which may be a sample's."""
        settings, count = self.settings, self._count_asked()
        if not settings.column_size.is_given and (
            settings.max_error is not None or settings.max_cost is not None
        ):
            count = max(count, _TYPICAL_COUNT)
        return Wanted.of(settings.method, shape, min(self.rank, *shape), count)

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
        counts = settings.column_size.resolve(usable, self.totals[0], default, others)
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
        seed = self.settings.random_state
        spectrum, svd = Spectrum.of(self.matrix, self.shape[0], self.wanted(self.shape), seed)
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
        if self.target is None:
            return None
        kind, method = self.settings.correlation_type, self.settings.correlation_method
        # Ranks come from the raw values, since centring can round close ones together.
        matrix = self.prepared.unweighted(method == "pearson")
        target = self.target[self.layout.observations.positions]
        return correlations(matrix, target, self.prepared.row_weights, kind, method)

    @cached_property
    def rule(self) -> Rule:
        """How the columns are selected."""
        prepared, features = self.prepared, self.layout.features
        rule = Rule.of(self.settings.method, self.shape[1], (self.settings.random_state, 1))
        if self.correlations is not None:
            rule = replace(rule, boost=1 / (1 - self.correlations**2))
        if (noise := self.by_feature.noise_deviations(features)) is not None:
            multiplier = (1 if prepared.weights is None else prepared.weights) / prepared.scale
            rule = replace(rule, noise=(noise * multiplier[features.positions]) ** 2)
        return replace(rule, constraints=self.constraints)

    @cached_property
    def sampling(self) -> Sampling:
        return sampling_of(self.table, self.layout.observations, self.settings.groups)

    @cached_property
    def row_weights(self) -> Array:
        weights = self.prepared.row_weights
        return np.broadcast_to(1.0, self.shape[0]) if weights is None else weights

    def folds(self) -> tuple[FoldsOf | None, GappyFolds | None]:
        """The second judges the picks in place of the first, where gaps were filled."""
        settings, matrix, weights = self.settings, self.prepared.matrix, self.row_weights
        splits, gappy = splits_of(settings, self.sampling, self.data, lambda: self._decomposition[1]), None
        if self.pairwise is None and has_gaps(matrix):
            gappy = GappyFolds(
                matrix, weights, splits, settings.center, settings.standardize, settings.random_state
            )
        return folds_of(settings, splits, self.data, weights, self.pairwise), gappy

    def select_rows(self, ranks: range, counts: Array) -> list[Selection]:
        """A selection for each k. The left singular vectors are as long as the data, so they are not kept."""
        (n, _), method, svd = self.shape, self.settings.method, self._decomposition[1]
        wants_more = method == "greedy" and counts.min() < n
        svd = svd.head(max(self.k, SEARCHED_CELLS // n * wants_more))
        vectors = svd.left if self.pairwise is None else orthonormalize(self.data @ svd.right[:, :n])
        rule, values = Rule.of(method, n, (self.settings.random_state, 0)), svd.values[: vectors.shape[1]]
        return select_rows(rule, vectors, values, self.matrix.squared_norm(), ranks, counts)

    def shares_and_errors(self) -> tuple[Array, Array]:
        """For each rank up to k, its share of the variance, and the relative error of the SVD of that rank."""
        svd, total = self._decomposition[1].head(self.k), self.matrix.squared_norm()
        shares = svd.values**2 / total
        later = np.append(np.cumsum(shares[:0:-1])[::-1], 0)
        return shares, np.sqrt(svd.residual_squares() / total + later)

    def release_vectors(self) -> None:
        """The singular vectors are as long as the data, and the selections have no more need of them."""
        del self._decomposition

    def result(self, method: str, variables: Mapping[str, Any], coords: Mapping[str, Any]) -> xr.Dataset:
        settings, variables = self.settings, dict(variables)
        coords = {
            **coords,
            "method": settings.method,
            "centered": settings.center,
            "standardize": settings.standardize,
        }
        attrs: dict[str, Any] = {"random_state": settings.random_state}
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
        return self.prepared.result(method, variables, coords, **attrs)

"""From `include`, `cost`, `together` and their like, given by label, to arrays over the matrix's columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...algorithms.cur.constraints import BUDGET_POWERS, Constraints
from ...arguments import check_count, check_number, plain
from ...labels import Axis, Table, listing, numeric_values
from ...labels.matching.feature_sets import feature_column, feature_group_codes, feature_positions
from ...labels.matching.sites import Sites
from ...labels.reading.values import is_quantity, plain_values
from ...labels.recording.layout import Units, units_of_field
from ...matrix import Array
from .settings import CurSettings


class FeatureArguments:
    """These arguments over all the flat features. They are matched before any data is read."""

    def __init__(self, table: Table, settings: CurSettings) -> None:
        features = table.layout.features
        self.included, self.excluded = np.zeros((2, features.size), bool)
        sites = None if settings.together is None else Sites.of(table, settings.together)
        positions = partial(feature_positions, features) if sites is None else sites.positions
        self.included[positions("include", settings.include)] = True
        self.excluded[positions("exclude", settings.exclude)] = True
        # A site is picked without its excluded features.
        self.sites = None if sites is None else 2 * sites.codes + self.excluded
        if sites is not None:
            self.included &= ~(
                self.excluded & np.isin(sites.codes, sites.codes[self.included & ~self.excluded])
            )
        if (both := np.flatnonzero(self.included & self.excluded)).size:
            raise ValueError(
                f"include and exclude both name {features.describe(both)}. Remove them from one."
            )
        self.cost, self.noise = (
            _amounts(table, "cost", settings.cost),
            _amounts(table, "noise", _in_units(settings.noise, table.layout.units)),
        )
        self.max_cost = np.inf if settings.max_cost is None else settings.max_cost
        self.groups: Array | None = None
        if settings.feature_groups is not None:
            codes, self.group_labels = feature_group_codes(table, settings.feature_groups)
            # Features without a group make up a last one, which fills only a count that was asked for.
            self.groups = np.where(codes < 0, len(self.group_labels), codes)
            ungrouped = (
                features.size if settings.column_size.is_given else self.count(self.included & (codes < 0))
            )
            self.quotas = np.append(_quotas(settings.per_group, self.group_labels), ungrouped)

    def count(self, mask: Array) -> int:
        """How many picks it takes to have these flat features."""
        return int(mask.sum()) if self.sites is None else len(np.unique(self.sites[mask] // 2))

    def site_codes(self, features: Axis) -> Array | None:
        """For the columns that `features` keeps, from 0."""
        return (
            None if self.sites is None else np.unique(self.sites[features.positions], return_inverse=True)[1]
        )

    def constraints(self, features: Axis) -> Constraints:
        """For the columns that `features` keeps, or their sites. Constraints that cannot all hold are an error."""
        columns, sites, named = features.positions, self.site_codes(features), np.flatnonzero(self.included)
        is_kept = (
            np.isin(named, columns) if self.sites is None else np.isin(self.sites[named], self.sites[columns])
        )
        if (idle := named[~is_kept]).size:
            raise ValueError(
                f"include names {features.describe(idle)}, which cannot be selected: they are missing or constant, "
                "or have no weight. Leave them out of include."
            )
        if self.excluded[columns].all():
            raise ValueError("exclude leaves no feature that can be selected.")

        def largest(values: Array) -> Array:
            return values if sites is None else pd.Series(values).groupby(sites).max().to_numpy()

        included = (
            self.included[columns] if self.sites is None else np.isin(self.sites[columns], self.sites[named])
        )
        constraints = Constraints(np.flatnonzero(largest(included)), largest(~self.excluded[columns]))
        if self.groups is not None:
            groups = largest(self.groups[columns])
            if sites is not None and (split := columns[groups[sites] != self.groups[columns]]).size:
                raise ValueError(
                    f"feature_groups differs within the sites of {features.describe(split)}, which are picked whole. "
                    "Give all the features of a site one group."
                )
            constraints = replace(constraints, groups=groups, quotas=self.quotas)
            self._check_quotas(features, constraints)
        if self.cost is not None:
            cost = largest(self._of_candidates("cost", self.cost, features))
            constraints = replace(constraints, cost=cost, max_cost=self.max_cost)
            if self.max_cost < np.inf:
                constraints = replace(constraints, price_powers=BUDGET_POWERS)
            self._check_budget(constraints, cost)
        return constraints

    def noise_deviations(self, features: Axis) -> Array | None:
        return None if self.noise is None else self._of_candidates("noise", self.noise, features)

    def _of_candidates(self, argument: str, values: Array, features: Axis) -> Array:
        """Only a feature that can be selected needs a value."""
        columns = features.positions
        values = np.where(self.excluded, 0, values)[columns]
        if (wrong := columns[~(values >= 0)]).size:
            raise ValueError(
                f"{argument} is negative or NaN at {features.describe(wrong)}. "
                "Give each a value of 0 or more, or exclude it."
            )
        return values

    def _check_quotas(self, features: Axis, constraints: Constraints) -> None:
        assert constraints.groups is not None
        held = np.bincount(constraints.groups[constraints.include], minlength=len(self.quotas))
        for code in np.flatnonzero(held > self.quotas):
            raise ValueError(
                f"include names {features.describe(np.flatnonzero(self.included & (self.groups == code)))} "
                f"from the group {listing([self.group_labels[code]])}, but per_group allows {self.quotas[code]}."
            )
        if not constraints.most_picks():
            raise ValueError("per_group leaves no feature that can be selected.")

    def _check_budget(self, constraints: Constraints, cost: Array) -> None:
        if (spent := cost[constraints.include].sum()) > self.max_cost * (1 + 1e-12):
            raise ValueError(
                f"The features in include cost {spent:g}, which is over max_cost={self.max_cost:g}. "
                "Raise max_cost, or give what is already paid for a cost of 0."
            )
        if not constraints.most_picks():
            cheapest = cost[replace(constraints, cost=None).open_after([])].min()
            raise ValueError(f"max_cost={self.max_cost:g} buys nothing: the least cost is {cheapest:g}.")


def _amounts(table: Table, argument: str, spec: Any) -> Array | None:
    """A number, or one for each feature."""
    features = table.layout.features
    if spec is None:
        return None
    if isinstance(plain(spec), int | float):
        return np.full(features.size, check_number(argument, spec, "[0, inf)"))
    return numeric_values(feature_column(table, argument, spec).to_frame(argument), features, argument)[:, 0]


def _in_units(spec: Any, units: Units) -> Any:
    """With pint quantities as magnitudes in the data's units. A spread ignores their origins."""
    if isinstance(spec, xr.Dataset | dict):
        return {name: _in_units(spec[name], units_of_field(units, name)) for name in spec}
    if not is_quantity(values := spec.data if isinstance(spec, xr.DataArray) else spec):
        return spec
    if isinstance(units, dict):
        raise ValueError(
            "noise has one unit, but the fields have several. Pass a dict, with a noise for each field."
        )
    values = plain_values(values, units) - plain_values(type(values)(0.0, values.units), units)
    return spec.copy(data=values) if isinstance(spec, xr.DataArray) else values


def _quotas(per_group: Any, labels: pd.Index) -> Array:
    per_group = plain(per_group)
    if isinstance(per_group, xr.DataArray):
        per_group = per_group.to_series()
    if isinstance(per_group, list | tuple | np.ndarray):
        if len(per_group) != len(labels):
            raise ValueError(f"per_group has {len(per_group)} entries, but the groups are {listing(labels)}.")
        per_group = dict(zip(labels, per_group, strict=True))
    if not isinstance(per_group, Mapping | pd.Series):
        return np.full(len(labels), check_count("per_group", per_group))
    given = dict(per_group.items())
    if lacking := [label for label in labels if label not in given]:
        raise ValueError(
            f"per_group lacks the groups {listing(lacking)}. Give each a number, which may be 0."
        )
    if unknown := [label for label in given if label not in labels]:
        raise ValueError(f"per_group names {listing(unknown)}, but the groups are {listing(labels)}.")
    return np.array([check_count("per_group", given[label], least=0) for label in labels], np.intp)

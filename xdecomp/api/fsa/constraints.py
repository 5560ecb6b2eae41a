"""FSA's arguments that speak of features: which are kept or barred, their groups, and their signs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...arguments import plain
from ...labels import Axis, Table, listing
from ...labels.matching.feature_sets import (
    excluded_positions,
    feature_column,
    feature_group_codes,
    feature_positions,
)
from ...matrix import Array


@dataclass(frozen=True)
class Constraints:
    """`included` and `excluded` hold flat positions. `signs` and `groups` run over all the flat features.

    `group_labels` names the groups. A feature that has none is a group of its own, with a code past those.
    """

    included: Array
    excluded: Array
    signs: Array | None
    groups: Array | None
    group_labels: pd.Index | None

    @classmethod
    def of(cls, table: Table, include: Any, exclude: Any, sign: Any, feature_groups: Any) -> Constraints:
        features = table.layout.features
        included, excluded = (
            feature_positions(features, "include", include),
            excluded_positions(table, exclude),
        )
        if (both := np.intersect1d(included, excluded)).size:
            raise ValueError(
                f"include and exclude both name {features.describe(both)}. Keep it in one of them."
            )
        return cls(included, excluded, _signs(table, sign), *_groups(table, feature_groups))

    def kept_among(self, features: Axis, positions: Array) -> Array:
        """A mask over these usable features of those that are always kept. A group is kept whole."""
        if (useless := np.setdiff1d(self.included, positions) if self.included.size else self.included).size:
            raise ValueError(
                f"include names {features.describe(useless)}, which is constant or missing, so it cannot be used."
            )
        if self.groups is None:
            return np.isin(positions, self.included)
        return np.isin(self.groups[positions], self.groups[self.included])


def _groups(table: Table, feature_groups: Any) -> tuple[Array | None, pd.Index | None]:
    """The dummies of a categorical column make one group, unless they are given another."""
    if feature_groups is None and table.source_columns is None:
        return None, None
    count = table.layout.features.size
    codes, labels = (
        (np.full(count, -1), pd.Index([]))
        if feature_groups is None
        else feature_group_codes(table, feature_groups)
    )
    # A coordinate of text holds its gaps as empty text.
    has_none = np.append(np.asarray(labels, object) == "", True)[codes]
    if table.source_columns is None:
        return np.where(has_none, len(labels) + np.arange(count), codes), labels
    own, sources = pd.factorize(table.source_columns)
    return np.where(has_none, len(labels) + own, codes), pd.Index([*labels, *sources], dtype=object)


def _signs(table: Table, sign: Any) -> Array | None:
    features, sign = table.layout.features, plain(sign)
    if sign is None:
        return None
    if isinstance(sign, dict):
        values = np.zeros(features.size, object)
        for label, value in sign.items():
            values[feature_positions(features, "sign", label)] = value
    elif np.ndim(sign) == 0 and not isinstance(sign, str):
        values = np.full(features.size, sign)
    else:
        values = feature_column(table, "sign", sign).to_numpy()
    if wrong := [value for value in pd.unique(values).tolist() if value not in (-1, 0, 1)]:
        raise ValueError(
            f"sign must be -1, 0 or 1, or one of them for each feature, but it holds {listing(wrong)}."
        )
    return values.astype(np.int8) if values.any() else None

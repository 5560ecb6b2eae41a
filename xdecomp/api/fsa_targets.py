"""FSA's targets, weights and offsets: matched to the observations, checked, and coded as numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..algorithms.fsa.families import CLASSIFIERS
from ..labels import Table, listing, numeric_values, observation_values, offset_values
from ..labels.values import column_array, portable_labels
from ..matrix import Array

_LARGEST_TARGET = 1e100
# exp() of a larger offset overflows, which happens when an exposure is passed in place of its logarithm.
_LARGEST_LOG_OFFSET = 500
_ONE_TARGET_HINTS = {
    "gaussian": " For several responses use family='mgaussian'.",
    "cox": " Pass the status as `event`.",
    **dict.fromkeys(CLASSIFIERS, " Pass one class label for each."),
}


@dataclass(frozen=True)
class Targets:
    """Arrays with the observations last. `labels` names the classes or the responses, and `y` numbers classes from 0.

    For Cox, `y` holds the times and the status.
    """

    y: Array
    weights: Array
    offset: Array | None
    labels: Array | None


class GivenTargets:
    """The per-observation arguments as they were given, before any observation is left out."""

    def __init__(self, table: Table, family: str, specs: Mapping[str, Any]) -> None:
        if specs["y"] is None:
            raise TypeError("y must name or hold the target, not None.")
        if family == "cox" and specs["event"] is None:
            raise ValueError(
                "family='cox' needs `event`, the status: 1 for an event and 0 for censoring. y is the time."
            )
        if family != "cox" and specs["event"] is not None:
            raise ValueError(
                f"event is only for family='cox', not {family!r}. Leave it out, or change the family."
            )
        self.family, self.observations = family, table.layout.observations
        self.values = {
            name: observation_values(table, spec, name) for name, spec in specs.items() if spec is not None
        }
        for name, values in self.values.items():
            if values.shape[1] != 1 and name != "offset" and (name, family) != ("y", "mgaussian"):
                hint = _ONE_TARGET_HINTS.get(family, "") if name == "y" else ""
                raise ValueError(
                    f"{name} must have one value for each observation, not {values.shape[1]}.{hint}"
                )
        self.weights = self._weights()

    def gaps(self) -> dict[str, Array]:
        return {name: pd.isna(values.to_numpy()).any(axis=1) for name, values in self.values.items()}

    def _numbers(self, name: str) -> Array:
        values = self.values[name]
        if self.family == "cox" and values.iloc[:, 0].dtype.kind == "m":
            values = values / pd.Timedelta(days=1)
        try:
            return np.ascontiguousarray(numeric_values(values, self.observations, name).T)
        except TypeError as error:
            hint = " For class labels pass family='binomial' or 'multinomial'." * (name == "y")
            raise TypeError(f"{error}{hint}") from None

    def _refuse(self, wrong: Array, rows: Array, problem: str, remedy: str) -> None:
        if wrong.any():
            raise ValueError(f"{problem} at {self.observations.describe(rows[wrong])}. {remedy}")

    def _weights(self) -> Array:
        if "weights" not in self.values:
            return np.broadcast_to(1.0, self.observations.size)
        (weights,) = self._numbers("weights")
        self._refuse(
            weights < 0, np.arange(len(weights)), "weights is negative", "Pass weights of 0 or more."
        )
        if (weights == 0).all():
            raise ValueError("weights is zero throughout. At least two observations need a positive weight.")
        return weights

    def codes(self, name: str, rows: Array) -> tuple[Array, Array]:
        """Each row's number among the distinct values, and those values: sorted, or in a categorical's order."""
        column = self.values[name].iloc[:, 0]
        values = column_array(column)
        codes, labels = pd.factorize(values[rows], sort=True)
        if isinstance(labels[0], bytes):
            labels = [label.decode(errors="replace") for label in labels]
        return codes.astype(np.min_scalar_type(-len(labels) - 1)), portable_labels(np.asarray(labels))

    def on(self, rows: Array) -> Targets:
        """The targets at these flat positions, none of which has a gap."""
        family, labels = self.family, None
        if family in CLASSIFIERS:
            y, labels = self.codes("y", rows)
            _check_classes(family, labels, len(rows))
        else:
            y = self._numbers("y")[:, rows]
            too_large = np.abs(y).max(axis=0) > _LARGEST_TARGET
            self._refuse(
                too_large, rows, f"y is beyond {_LARGEST_TARGET:g}, too large to square,", "Rescale it."
            )
            if family == "mgaussian":
                labels = _response_labels(self.values["y"].columns)
            else:
                y = y[0]
        if family == "poisson":
            self._refuse(
                y < 0,
                rows,
                "family='poisson' needs counts, but y is negative",
                "Correct them, or use 'gaussian'.",
            )
            if not y.any():
                raise ValueError("y is zero throughout, so a Poisson model has nothing to fit.")
        if family == "cox":
            self._refuse(
                y < 0,
                rows,
                "family='cox' needs times, but y is negative",
                "Correct them, or mark them as NaN.",
            )
            y = np.array([y, _check_status(self._numbers("event")[0, rows])])
        offset = self.offset(rows, labels)
        if family.endswith("gaussian") and offset is None and (y == y[..., :1]).all():
            raise ValueError("y is constant, so no feature can explain any of it.")
        return Targets(
            y, self.weights if len(rows) == len(self.weights) else self.weights[rows], offset, labels
        )

    def offset(self, rows: Array, labels: Array | None) -> Array | None:
        if "offset" not in self.values:
            return None
        responses = None if self.family == "binomial" else labels
        offset = offset_values(
            self.values["offset"], self.observations, responses, self.family == "mgaussian"
        )[..., rows]
        if self.family in ("poisson", "cox"):
            remedy = "It is added to the log of the mean, so pass the logarithm of an exposure."
            self._refuse(
                np.abs(offset) > _LARGEST_LOG_OFFSET, rows, f"offset is beyond {_LARGEST_LOG_OFFSET}", remedy
            )
        return offset


def _response_labels(columns: pd.Index) -> Array:
    if not columns.is_unique:
        raise ValueError(
            f"y has the response {columns[columns.duplicated()][0]!r} twice. Give each its own name."
        )
    return portable_labels(columns.to_flat_index())


def _check_classes(family: str, labels: Array, count: int) -> None:
    shown = listing(labels.tolist())
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {shown}. family={family!r} needs at least two.")
    if family == "binomial" and len(labels) > 2:
        raise ValueError(
            f"family='binomial' needs two classes, but y has {len(labels):,}: {shown}. Use family='multinomial', "
            "or for proportions one row for each outcome, with the counts as weights."
        )
    if len(labels) > max(count / 2, 10):
        raise ValueError(
            f"y has {len(labels):,} classes among {count:,} observations: {shown}. For a measurement use "
            "family='gaussian'."
        )


def _check_status(status: Array) -> Array:
    found = np.unique(status).tolist()
    if not set(found) <= {0, 1}:
        remedy = (
            "If it is coded 1/2 with 2 for an event, pass `status == 2`."
            if set(found) <= {1, 2}
            else "Recode it."
        )
        shown = listing(int(code) if code.is_integer() else code for code in found)
        raise ValueError(f"event must be 1 for an event and 0 for censoring, but it holds {shown}. {remedy}")
    if not status.any():
        raise ValueError("event is 0 throughout: with no events, a Cox model has nothing to fit.")
    return status

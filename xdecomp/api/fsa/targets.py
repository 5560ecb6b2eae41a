"""FSA's arguments with a value for each observation: matched to the observations, checked, and coded as numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...algorithms.fsa.families import CLASSIFIERS, family_loss
from ...algorithms.fsa.losses import Loss
from ...labels import Table, listing, numeric_values, observation_values, offset_values
from ...labels.fitting.folds import observation_weights, single_column
from ...labels.reading.values import as_numbers, column_array, portable_labels
from ...matrix import Array
from ...runtime import check_fits

_LARGEST_TARGET = 1e100
# exp() of a larger offset overflows, which happens when an exposure is passed in place of its logarithm.
_LARGEST_LOG_OFFSET = 500
_MOST_CLASSES = 1000
_ONE_TARGET_HINTS = {
    "gaussian": " For several responses use family='mgaussian'.",
    "cox": " Pass the status as `event`.",
    **dict.fromkeys(CLASSIFIERS, " Pass one class label for each."),
}


@dataclass(frozen=True)
class Targets:
    """`labels` names the classes, which `classes` numbers, or the responses. `strata` names a Cox model's."""

    loss: Loss
    total_weight: float
    labels: Array | None
    classes: Array | None
    strata: Array | None

    def outcomes(self, family: str) -> dict[str, Array]:
        """Masks of the rows of which any fit needs at least one, by a description."""
        y = self.loss.y
        if self.classes is not None and self.labels is not None:
            labels = enumerate(self.labels.tolist())
            return {f"member of the class {label!r}": self.classes == code for code, label in labels}
        if family == "binomial":
            return {"success": y > 0, "failure": y < 1}
        return (
            {"event": y[1] > 0}
            if family == "cox"
            else {"count above 0": y > 0}
            if family == "poisson"
            else {}
        )


class GivenTargets:
    """The arguments as they were given, before any observation is left out."""

    def __init__(self, table: Table, family: str, specs: Mapping[str, Any]) -> None:
        specs = {name: spec for name, spec in specs.items() if spec is not None}
        if "y" not in specs:
            raise TypeError("y must name or hold the target, not None.")
        if family == "cox" and "event" not in specs:
            raise ValueError(
                "family='cox' needs `event`, the status: 1 for an event and 0 for censoring. y is the time."
            )
        if family != "cox" and (name := next((n for n in ("event", "strata", "start") if n in specs), None)):
            raise ValueError(
                f"{name} is only for family='cox', not {family!r}. Leave it out, or change the family."
            )
        self.family, self.observations = family, table.layout.observations
        self.weights = observation_weights(table, specs.pop("weights", None))
        self.values = {
            name: (observation_values if name in ("y", "offset", "adjust") else single_column)(
                table, spec, name
            )
            for name, spec in specs.items()
        }
        if (count := self.values["y"].shape[1]) != 1 and family != "mgaussian":
            hint = _ONE_TARGET_HINTS.get(family, "")
            raise ValueError(f"y must have one value for each observation, not {count}.{hint}")

    def gaps(self) -> dict[str, Array]:
        gaps = {name: values.isna().to_numpy().any(axis=1) for name, values in self.values.items()}
        return gaps if self.weights is None else gaps | {"weights": np.isnan(self.weights)}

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

    def codes(self, name: str, rows: Array, known: Array | None = None) -> tuple[Array, Array]:
        return label_codes(self.values[name].iloc[rows, 0], name, known)

    def on(
        self, rows: Array, margin: str, fitted_labels: Array | None = None, is_new: bool = False
    ) -> Targets:
        """The targets at these flat positions, none of which has a gap. New data need not allow a fit."""
        family, labels, classes, strata = self.family, fitted_labels, None, None
        if family in CLASSIFIERS and (labels is not None if is_new else not self._are_proportions(rows)):
            classes, labels = self.codes("y", rows, labels)
            if not is_new:
                _check_classes(family, labels, len(rows))
            y = classes if family == "binomial" else (classes == np.arange(len(labels))[:, None]) * 1.0
        elif family == "mgaussian":
            y, labels = self._responses(rows, labels)
        else:
            y = self._measurements(rows)[0]
        if family == "cox":
            y, strata = self._survival(y, rows)
        if family == "binomial" and classes is None and margin != "logistic":
            raise ValueError(f"y holds proportions, which need the logistic loss, not loss={margin!r}.")
        offset = self.offset(rows, labels)
        if not is_new:
            _check_varies(family, y, offset)
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        loss = family_loss(family, margin, y, weights, offset)
        return Targets(loss, float(weights.sum()), labels, classes, strata)

    def _are_proportions(self, rows: Array) -> bool:
        """Numbers from 0 to 1 that are not just two labels."""
        numbers = as_numbers(column_array(self.values["y"].iloc[rows, 0]), "y")
        if self.family != "binomial" or numbers is None or not 0 <= numbers.min() <= numbers.max() <= 1:
            return False
        return bool((numbers % 1).any()) and (self.weights is not None or len(np.unique(numbers)) > 2)

    def _measurements(self, rows: Array) -> Array:
        y, family = self._numbers("y")[:, rows], self.family
        too_large = np.abs(y).max(axis=0) > _LARGEST_TARGET
        self._refuse(too_large, rows, f"y is beyond {_LARGEST_TARGET:g}, too large to square,", "Rescale it.")
        if needs := {"poisson": "counts", "cox": "times", "binomial": "proportions"}.get(family):
            self._refuse(
                y[0] < 0, rows, f"family={family!r} needs {needs}, but y is negative", "Correct them."
            )
        self._refuse((y[0] > 1) & (family == "binomial"), rows, "y is a proportion above 1", "Correct it.")
        return y

    def _responses(self, rows: Array, known: Array | None) -> tuple[Array, Array]:
        columns, y = self.values["y"].columns, self._measurements(rows)
        if not columns.is_unique:
            raise ValueError(
                f"y has the response {columns[columns.duplicated()][0]!r} twice. Give each its own name."
            )
        labels = portable_labels(columns.to_flat_index())
        if known is None:
            return y, labels
        if (found := pd.Index(labels).get_indexer(known)).min() >= 0:
            return y[found], known
        if len(labels) != len(known) or not isinstance(columns, pd.RangeIndex):
            raise ValueError(f"y must hold the responses {listing(known)}, but it has {listing(labels)}.")
        return y, known

    def _survival(self, time: Array, rows: Array) -> tuple[Array, Array | None]:
        start = self._numbers("start")[0, rows] if "start" in self.values else np.full(len(rows), -np.inf)
        self._refuse(start >= time, rows, "start is not before the time y", "A row is at risk in (start, y].")
        codes, labels = self.codes("strata", rows) if "strata" in self.values else (np.zeros(len(rows)), None)
        return np.array([time, _check_status(self._numbers("event")[0, rows]), start, codes]), labels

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


def label_codes(column: pd.Series, name: str, known: Array | None = None) -> tuple[Array, Array]:
    """Each value's number among the labels, and those: the `known` ones, or else its own, in sorted order.

    A categorical keeps its own order, and a gap has the number -1.
    """
    codes, found = pd.factorize(column_array(column), sort=True)
    if len(found) and isinstance(found[0], bytes):
        found = [label.decode(errors="replace") for label in found]
    labels = portable_labels(np.asarray(found))
    if known is None:
        return codes, labels
    # True and 1 are one label, as they are once a result has been saved.
    places = pd.Index(known * 1 if known.dtype == bool else known).get_indexer(
        labels * 1 if labels.dtype == bool else labels
    )
    if (places < 0).any():
        raise ValueError(
            f"{name} holds {listing(labels[places < 0])}, which the fit did not see. It knows {listing(known)}."
        )
    return np.append(places, -1)[codes], known


def _check_varies(family: str, y: Array, offset: Array | None) -> None:
    if family == "poisson" and not y.any():
        raise ValueError("y is zero throughout, so a Poisson model has nothing to fit.")
    if family in ("gaussian", "mgaussian", "binomial") and offset is None and (y == y[..., :1]).all():
        raise ValueError("y is constant, so no feature can explain any of it.")


def _check_classes(family: str, labels: Array, count: int) -> None:
    shown = listing(labels.tolist())
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {shown}. family={family!r} needs at least two.")
    if family == "binomial" and len(labels) > 2:
        raise ValueError(
            f"family='binomial' needs two classes, but y has {len(labels):,}: {shown}. Use family='multinomial'. "
            "For successes out of trials, pass their proportions as y, and the trials as weights."
        )
    if len(labels) > (most := int(min(max(count / 2, 10), _MOST_CLASSES))):
        raise ValueError(
            f"y has {len(labels):,} classes among {count:,} observations: {shown}. The limit is {most:,}. "
            "For a measurement use family='gaussian'."
        )
    if len(labels) > 20:
        check_fits(64 * len(labels) * count, f"A model of {len(labels):,} classes", "Merge the rare classes")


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
        raise ValueError("event is 0 throughout: with no events, a Cox model has no likelihood.")
    return status

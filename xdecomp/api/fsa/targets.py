"""FSA's arguments with a value for each observation: matched to the observations, checked, and coded as numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...algorithms.fsa.families import FAMILIES, Family
from ...labels import Table, listing, numeric_values, observation_values, offset_values
from ...labels.fitting.folds import observation_weights, single_column
from ...labels.matching.adjustment import covariate_values
from ...labels.matching.fields import beside_field, field_values
from ...labels.matching.targets import gaps_in, known_names
from ...labels.matching.units import in_target_units
from ...labels.reading.values import as_numbers, column_array, label_text, portable_labels
from ...labels.recording.grid import Grid
from ...matrix import Array
from ...runtime import check_fits

_LARGEST_TARGET = 1e100
# exp() of a larger offset overflows, which happens when an exposure is passed in place of its logarithm.
_LARGEST_LOG_OFFSET = 500
_MOST_CLASSES = 1000


def are_names(table: Table, spec: Any) -> bool:
    """Whether this is a list of names. As many strings as observations are labels, unless they are all names."""
    are_text = isinstance(spec, list | tuple) and bool(spec) and all(isinstance(name, str) for name in spec)
    return are_text and (len(spec) != table.layout.observations.size or known_names(table).issuperset(spec))


def strata_column(table: Table, spec: Any, argument: str = "strata") -> pd.DataFrame:
    """One label for each observation. Several columns give labels such as "sex=f, site=2", in any order of them."""
    if are_names(table, spec):
        values = pd.concat([single_column(table, name, argument) for name in spec], axis=1)
    else:
        values = (single_column if isinstance(spec, str) else observation_values)(table, spec, argument)
    if values.shape[1] == 1:
        return values
    parts = [
        column.astype(object).map(lambda label, name=name: f"{name}={label_text(label)}")
        for name, column in sorted(values.items(), key=lambda item: str(item[0]))
    ]
    return parts[0].str.cat(parts[1:], sep=", ").where(values.notna().all(axis=1)).to_frame(argument)


_READERS: dict[str, Any] = {
    "y": observation_values,
    "offset": observation_values,
    "adjust": lambda table, spec, _: covariate_values(table, spec),
    "strata": strata_column,
}


@dataclass(frozen=True)
class Targets:
    """`labels` names the classes or the responses, and `strata` a Cox model's."""

    family: Family
    total_weight: float
    labels: Array | None
    strata: Array | None

    def outcomes(self) -> dict[str, Array]:
        """Masks of the rows of which any fit needs at least one, by a description."""
        if (classes := self.family.classes) is None or self.labels is None:
            return self.family.outcomes
        return {
            f"member of the class {label!r}": classes == code
            for code, label in enumerate(self.labels.tolist())
        }


class GivenTargets:
    """The arguments as they were given, before any observation is left out. `grid` is that of a field as y."""

    def __init__(self, table: Table, family: str, specs: Mapping[str, Any], grid: Grid | None = None) -> None:
        specs, kind = {name: spec for name, spec in specs.items() if spec is not None}, FAMILIES[family]
        if "y" not in specs:
            raise TypeError("y must name or hold the target, not None.")
        for owner, other in FAMILIES.items():
            if name := next(
                (own for own in other.arguments if own in specs and own not in kind.arguments), None
            ):
                raise ValueError(
                    f"{name} is only for family={owner!r}, not {family!r}. Leave it out, or change the family."
                )
        self.family, self.observations = family, table.layout.observations
        self.weights = observation_weights(table, specs.pop("weights", None))
        values, self.grid = {}, None
        if kind.on_several_columns is None:
            values["y"], self.grid = field_values(table, specs.pop("y"), "y", "response", grid)
            if "offset" in specs:
                values["offset"] = beside_field(table, specs.pop("offset"), "offset", self.grid)
        values |= {name: _READERS.get(name, single_column)(table, spec, name) for name, spec in specs.items()}
        # Without a link function, the offset is a part of y.
        like_y = ["offset"] * kind.is_quadratic + ["start"] * ("start" in kind.arguments)
        self.values, self.units = in_target_units(values, like_y)
        if (count := self.values["y"].shape[1]) != 1 and kind.on_several_columns is not None:
            raise ValueError(
                f"y must have one value for each observation, not {count}.{kind.on_several_columns}"
            )

    def gaps(self, in_adjust: bool = False) -> dict[str, Array]:
        """By argument, the observations that lack it. Those of `adjust` count only on request."""
        gaps = {
            name: own.isna().to_numpy().any(axis=1) for name, own in self.values.items() if name != "adjust"
        }
        if in_adjust and "adjust" in self.values:
            gaps |= gaps_in(self.values["adjust"], "adjust")
        return gaps if self.weights is None else gaps | {"weights": np.isnan(self.weights)}

    def codes(self, name: str, rows: Array, known: Array | None = None) -> tuple[Array, Array]:
        return label_codes(self.values[name].iloc[rows, 0], name, known)

    def on(self, rows: Array, loss: str, fitted_labels: Array | None = None, is_new: bool = False) -> Targets:
        """The targets at these flat positions, none of which has a gap. New data need not allow a fit."""
        reader = _Reader(self, rows, fitted_labels, is_new)
        family = FAMILIES[self.family].of(reader, loss)
        with np.errstate(over="ignore"):
            total = float(reader.weights.sum())
        if not total < _LARGEST_TARGET:
            raise ValueError(
                f"The weights sum to over {_LARGEST_TARGET:g}, too much for a deviance. Only their proportions "
                "matter, so divide them by their largest."
            )
        return Targets(family, total, reader.labels, reader.coded.get("strata"))

    def offset(self, rows: Array, responses: Array | None) -> Array | None:
        if "offset" not in self.values:
            return None
        may_be_shared = responses is not None and not FAMILIES[self.family].couples_responses
        return offset_values(self.values["offset"], self.observations, responses, may_be_shared)[..., rows]


class _Reader:
    """A family's `Target`. It keeps the labels of what it codes as numbers."""

    def __init__(self, given: GivenTargets, rows: Array, labels: Array | None, is_new: bool) -> None:
        self.given, self.rows, self.labels, self.is_new, self.name = given, rows, labels, is_new, given.family
        self.weights = np.ones(len(rows)) if given.weights is None else given.weights[rows]
        self.coded: dict[str, Array] = {}

    def has(self, argument: str) -> bool:
        return argument in self.given.values

    def refuse(self, wrong: Array, problem: str, remedy: str) -> None:
        if wrong.any():
            raise ValueError(f"{problem} at {self.given.observations.describe(self.rows[wrong])}. {remedy}")

    def _columns(self, name: str, durations: bool = False) -> Array:
        values = self.given.values[name]
        if durations and values.iloc[:, 0].dtype.kind == "m":
            values = values / pd.Timedelta(days=1)
        try:
            numbers = numeric_values(values, self.given.observations, name).T.take(self.rows, axis=1)
        except TypeError as error:
            hint = " For class labels pass family='binomial', 'multinomial' or 'ordinal'." * (name == "y")
            raise TypeError(f"{error}{hint}") from None
        too_large = np.abs(numbers).max(axis=0) > _LARGEST_TARGET
        self.refuse(too_large, f"{name} is beyond {_LARGEST_TARGET:g}, too large to square,", "Rescale it.")
        return numbers

    def numbers(self, argument: str = "y", durations: bool = False) -> Array:
        return self._columns(argument, durations)[0]

    def responses(self) -> Array:
        columns, y, known = self.given.values["y"].columns, self._columns("y"), self.labels
        if not columns.is_unique:
            raise ValueError(
                f"y has the response {columns[columns.duplicated()][0]!r} twice. Give each its own name."
            )
        labels = portable_labels(columns.to_flat_index())
        if known is None:
            self.labels = labels
        elif (found := pd.Index(labels).get_indexer(known)).min() >= 0:
            return y[found]
        elif len(labels) != len(known) or not isinstance(columns, pd.RangeIndex):
            raise ValueError(f"y must hold the responses {listing(known)}, but it has {listing(labels)}.")
        return y

    def classes(self, most: int | None = None, ordered: bool = False) -> tuple[Array, int]:
        codes, self.labels = self.given.codes("y", self.rows, self.labels)
        if not self.is_new:
            _check_classes(self.name, self.labels, len(codes), most)
            if ordered:
                _check_order(self.given.values["y"].iloc[:, 0], self.labels)
        return codes, len(self.labels)

    def codes(self, argument: str) -> Array:
        codes, self.coded[argument] = self.given.codes(argument, self.rows)
        return codes

    def holds_proportions(self) -> bool:
        """Numbers from 0 to 1 that are not just two labels."""
        if self.is_new:
            return self.labels is None
        numbers = as_numbers(column_array(self.given.values["y"].iloc[self.rows, 0]), "y")
        if numbers is None or not 0 <= numbers.min() <= numbers.max() <= 1:
            return False
        return bool((numbers % 1).any()) and (self.given.weights is not None or len(np.unique(numbers)) > 2)

    def offset(self, per_response: bool = False, of_log: bool = False) -> Array | None:
        offset = self.given.offset(self.rows, self.labels if per_response else None)
        if of_log and offset is not None:
            remedy = "It is added to the log of the mean, so pass the logarithm of an exposure."
            self.refuse(
                np.abs(offset) > _LARGEST_LOG_OFFSET, f"offset is beyond {_LARGEST_LOG_OFFSET}", remedy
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


def _check_classes(family: str, labels: Array, count: int, most: int | None) -> None:
    shown = listing(labels.tolist())
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {shown}. family={family!r} needs at least two.")
    if most is not None and len(labels) > most:
        raise ValueError(
            f"family={family!r} needs two classes, but y has {len(labels):,}: {shown}. Use family='multinomial'. "
            "For successes out of trials, pass their proportions as y, and the trials as weights."
        )
    if len(labels) > (most := int(min(max(count / 2, 10), _MOST_CLASSES))):
        raise ValueError(
            f"y has {len(labels):,} classes among {count:,} observations: {shown}. The limit is {most:,}. "
            "For a measurement use family='gaussian'."
        )
    if len(labels) > 20:
        check_fits(64 * len(labels) * count, f"A model of {len(labels):,} classes", "Merge the rare classes")


def _check_order(column: pd.Series, labels: Array) -> None:
    """Text would be put in the order of the alphabet, as "high", "low", "medium"."""
    values = column_array(column)
    is_sorted_text = labels.dtype.kind in "OUT" and labels.tolist() == sorted(labels.tolist(), key=str)
    if is_sorted_text and len(labels) > 2 and not getattr(values, "ordered", False):
        raise ValueError(
            f"y holds text whose order is not known: {listing(labels.tolist())}. Pass numbers, or "
            "pandas.Categorical(y, categories=[lowest, ..., highest], ordered=True)."
        )

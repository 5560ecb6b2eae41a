"""`holdout`: rows that take no part in the selection, and travel with the result so that it can be judged on them.

They are stored as one matrix of numbers: the features that any size uses, and then the columns of each argument.
Text is stored as its place among its levels, which the attribute `holdout` lists.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...arguments import check_number
from ...labels import Axis, Fitted, Layout, Prepared, Table, on_axes
from ...labels.fitting.folds import sampling_of
from ...labels.reading.values import as_numbers, column_array, portable_labels
from ...matrix import Array, Matrix
from ...runtime import check_fits
from .arguments import FsaArguments
from .targets import GivenTargets

_DIMS = "holdout_row", "holdout_column"


@dataclass(frozen=True)
class Holdout:
    """`rows` are flat positions, at which `arguments` has its values. `weights` leave them out of the fit."""

    rows: Array
    arguments: dict[str, pd.DataFrame]
    weights: Array
    n_between: int

    @classmethod
    def of(cls, study: FsaArguments, table: Table, given: GivenTargets) -> Holdout:
        """The features play no part, so every fit with the same target and seed holds out the same rows."""
        share, observations = check_number("holdout", study.holdout, "(0, 1)"), table.layout.observations
        weights = np.ones(observations.size) if given.weights is None else given.weights.copy()
        gaps = list(given.gaps().values())
        rows = np.flatnonzero((weights > 0) & ~np.any(gaps, axis=0))
        targets = given.on(rows, study.loss_name())
        sampling = sampling_of(table, replace(observations, kept=rows), study.groups, study.time)
        sampling = replace(sampling, strata=targets.family.fold_strata).spaced_for(
            targets.family.null_residuals()
        )
        ((train, test),) = sampling.holdout(share, study.settings.random_state)
        if lacking := [what for what, mask in targets.outcomes().items() if not mask[train].any()]:
            raise ValueError(
                f"holdout={share:g} takes every {lacking[0]}, so the fit has none. Hold out less, or merge or drop a "
                "rare class."
            )
        arguments = {name: own.iloc[rows[test]] for name, own in given.values.items() if name != "foldid"}
        held = sampling.within(test)
        codes = {
            "groups": held.groups,
            "time": held.time,
            "weights": None if given.weights is None else weights[rows[test]],
        }
        arguments |= {name: pd.DataFrame({name: own}) for name, own in codes.items() if own is not None}
        # Along time, the rows between the two parts serve neither.
        weights[np.delete(rows, train)] = 0
        return cls(rows[test], arguments, weights, len(rows) - len(train) - len(test))

    def named_in(self, prepared: Prepared) -> Prepared:
        """With the right reason for these rows among those that were left out."""
        left_out = prepared.layout.left_out
        counts = {"held out": len(self.rows), **left_out["observations"]}
        counts["of weight 0"] = counts.get("of weight 0", 0) - len(self.rows) - self.n_between
        counts["in the gap before those"] = self.n_between
        left_out = {
            **left_out,
            "observations": {cause: count for cause, count in counts.items() if count > 0},
        }
        return replace(prepared, layout=replace(prepared.layout, left_out=left_out))

    def stored(self, table: Table, fitted: Layout, used: Array) -> tuple[dict[str, Any], dict[str, str]]:
        """The result's variables and attributes, for models that use these flat features."""
        check_fits(
            8 * len(self.rows) * len(used),
            f"A holdout of {len(self.rows):,} rows and {len(used):,} features",
            "Hold out less, or split the data yourself and pass the other part to `estimates`",
        )
        chosen = fitted.with_average_levels(Matrix(table.store).select(self.rows, used), self.rows, used)
        columns = [chosen.to_dense()] if len(used) else []
        headings: dict[str, list[Any]] = {}
        for name, values in self.arguments.items():
            for label, (_, column) in zip(
                portable_labels(values.columns.to_flat_index()), values.items(), strict=True
            ):
                numbers, levels = _as_numbers(column)
                columns.append(numbers)
                headings.setdefault(name, []).append([label, levels])
        features, observations = table.layout.features, table.layout.observations
        places = np.full(features.size, -1, np.int32)
        places[used] = np.arange(len(used))
        variables = {
            "holdout": observations.wrap(np.isin(np.arange(observations.size), self.rows)),
            "holdout_values": (_DIMS, np.column_stack(columns).astype(float)),
            "holdout_place": features.wrap(places),
        }
        return variables, {"holdout": json.dumps(headings, default=lambda value: np.asarray(value).tolist())}


def _as_numbers(column: pd.Series) -> tuple[Array, list[Any] | None]:
    column = column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column
    if (numbers := as_numbers(column_array(column), column.name)) is not None:
        return numbers, None
    codes, levels = pd.factorize(column_array(column), sort=True)
    labels = [label.decode(errors="replace") if isinstance(label, bytes) else label for label in levels]
    return codes, [
        label if isinstance(label, str | int | float) else str(label) for label in np.array(labels, object)
    ]


def held_out(fitted: Fitted, used: Array) -> tuple[xr.DataArray, dict[str, Any]]:
    """The stored rows as a user would pass them: these flat features as the data, and the arguments."""
    values = fitted.single("holdout_values", *_DIMS).transpose(*_DIMS).values
    headings, arguments = json.loads(fitted.result.attrs["holdout"]), {}
    columns = iter(values.T[-sum(map(len, headings.values())) :])
    for name, own in headings.items():
        arguments[name] = pd.DataFrame(
            {
                label: numbers
                if levels is None
                else pd.Categorical.from_codes(numbers.astype(np.intp), levels)
                for (label, levels), numbers in zip(own, columns, strict=False)
            }
        )
    features, layout = fitted.features, fitted.layout
    places = features.flatten(fitted.single("holdout_place"))[used].astype(np.intp)
    # Data needs a feature, even for a model that has none.
    used, values = (
        (used, values[:, places]) if len(used) else (np.zeros(1, np.intp), np.zeros((len(values), 1)))
    )
    selected = features.subset(used, features.dims[0] if len(features.dims) == 1 else "feature")
    data = on_axes(values, Axis(_DIMS[:1], values.shape[:1], {}, {}), selected, layout.name, layout.units)
    return data, {"time": False} | arguments

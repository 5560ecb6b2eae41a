"""From a table to the matrix that algorithms see: masks, missing values, centring, scaling and weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import xarray as xr

from ...matrix import Array, Matrix, Store, Survey, planner, survey
from ...matrix.sample import ROUNDING, shifts
from ...matrix.store import Recipe, pick
from ...matrix.view import Known
from ...runtime import expect, report, reusable
from ..matching.feature_sets import feature_values
from ..recording.layout import Layout, reasons
from ..table import Table

Missing: TypeAlias = Literal["raise", "drop", "drop_features", "mean"]


@dataclass(frozen=True, eq=False)
class Prepared:
    """``matrix = (data - center) / scale * weights``, over the observations and features that `layout` keeps.

    `center`, `scale`, `weights` and `fill` (what replaced scattered NaN) run over all the features.
    `unweighted(standardized)` gives the same columns, standardised or raw, for a second survey if they differ.
    `row_weights` have mean 1, and are None if equal. `weighted`, the matrix to decompose, has each row times the
    root of its weight.
    """

    matrix: Matrix
    layout: Layout
    center: Array
    scale: Array
    weights: Array | None
    fill: Array | None
    missing: str
    unweighted: Callable[[bool], Matrix]
    row_weights: Array | None
    weighted: Matrix

    def result(
        self, method: str, variables: Mapping[str, Any], coords: Mapping[str, Any], **attrs: Any
    ) -> xr.Dataset:
        """A result Dataset, with all that `Fitted` needs to treat new data in the same way."""
        layout = self.layout
        everywhere = replace(layout.features, kept=None)
        stored = {
            "center": self.center,
            "scale": self.scale,
            "feature_weights": self.weights,
            "imputed": self.fill,
        }
        adjustments = {name: everywhere.wrap(values) for name, values in stored.items() if values is not None}
        return layout.result(method, {**variables, **adjustments}, coords, {"missing": self.missing, **attrs})


@partial(reusable, hints=("rank",))
def prepare(
    table: Table,
    *,
    center: bool = False,
    standardize: bool = False,
    missing: Missing = "raise",
    feature_weights: Any = None,
    weights: Array | None = None,
    targets: Mapping[str, Array] | None = None,
    rank: float | Callable[[Matrix], bool] | None = 0,
    ignored: Array | None = None,
    unused: Array | None = None,
) -> Prepared:
    """Survey the table in one read, and leave out what is missing or can contribute nothing.

    `targets` marks, by argument, the observations where a target is missing: `missing="drop"` drops
    them, and otherwise they are an error. `rank` announces a truncated SVD (0 for none), whose Gram
    matrix can then come from the same read; a method with its own rule for that passes the rule.
    `ignored` marks observations to leave out, whatever they hold. `unused` lists features that the
    method will not read, so their gaps and infinities do no harm. `weights` are the observations', for
    the means and deviations.
    """
    if missing not in get_args(Missing):
        raise ValueError(f"missing must be one of {get_args(Missing)}, not {missing!r}.")
    observations, features = table.layout.observations, table.layout.features
    # An observation with no weight is among the `targets`' gaps, so any number may stand in until it is dropped.
    weights = None if weights is None else np.where(np.isnan(weights), np.fmax.reduce(weights), weights)
    row_weights = None if weights is None or not np.ptp(weights) else weights / weights.max()
    weights = None if feature_weights is None else feature_values(table, feature_weights)
    store = table.store.settle()
    wants_gram = (
        rank if callable(rank) else lambda matrix: rank != 0 and planner.wants_exact_gram(matrix, rank)
    )
    with_gram = store.shape[0] >= store.shape[1] and wants_gram(Matrix(store))
    expect("statistics", 0.6 if with_gram else 0.05, 1)
    facts = _survey_without(store, with_gram, ignored, row_weights)
    if unused is not None and unused.size:
        facts = _masking_spoiled(facts, store, unused, ignored)
    report("statistics", 1, 1)
    store = store.counted(facts.stored)
    rows, present, scattered = _resolve_missing(facts, table.layout, missing, targets or {})
    dropped_rows: dict[str, Any] = {f"with no {name}": unknown for name, unknown in (targets or {}).items()}
    dropped_rows |= {"of weight 0": ignored, "NaN throughout": facts.missing_per_row == features.size}
    if not rows.all():
        store = store.apply(Recipe(rows=np.flatnonzero(rows)))
        if store.is_sparse or np.any(facts.missing_per_row[~rows] < features.size):
            store = store.settle()
            facts = survey(store, with_gram, pick(row_weights, rows))
            store = store.counted(facts.stored)
            present &= facts.count > 0
    n = store.shape[0]
    freedom: float = max(n - 1, 1)
    if row_weights is not None:
        if np.count_nonzero(row_weights := row_weights[rows]) < 2:
            raise ValueError("weights must be above 0 for at least two of the observations that are kept.")
        factor = n / row_weights.sum()
        gram = None if facts.gram is None else facts.gram * factor
        facts, row_weights = replace(facts, scatter=facts.scatter * factor, gram=gram), row_weights * factor
        # With the effective number of rows, (Σw)² / Σw², in place of n in n − 1.
        freedom = 2 * row_weights[1:] @ np.cumsum(row_weights)[:-1] / n
        row_weights = row_weights if np.ptp(row_weights) else None
    center = center or standardize
    varies = _varies(facts, n)
    usable = present & (varies if center else varies | (facts.mean**2 > 0))
    deviation = np.sqrt(np.where(varies, facts.scatter / freedom, 1))
    scale = deviation if standardize else np.ones(features.size)
    if weights is not None:
        if (undefined := np.flatnonzero(present & np.isnan(weights))).size:
            raise ValueError(
                f"feature_weights is NaN at {features.describe(undefined)}. Use 0 to leave a feature out."
            )
        usable &= weights != 0
    if not usable.any():
        raise ValueError(_nothing_to_use(n, center, weights is not None))

    layout = replace(
        table.layout,
        observations=observations.keeping(rows, ~rows),
        features=features.keeping(usable, ~present),
        left_out={
            "observations": reasons(rows, {**dropped_rows, "with gaps": True}),
            "features": reasons(
                usable,
                {
                    "NaN throughout": facts.count == 0,
                    "with gaps": ~present,
                    "of weight 0": None if weights is None else weights == 0,
                    "constant" if center else "all zeros": True,
                },
            ),
        },
    )
    multiplier = 1 / scale if weights is None else weights / scale
    impute = scattered and missing == "mean"
    view = partial(_views, store, layout.features.kept, impute, row_weights)
    matrix, weighted = view(facts, center, multiplier if standardize or weights is not None else None)
    is_unweighted = weights is None and standardize == center

    def unweighted(standardized: bool) -> Matrix:
        if is_unweighted and standardized == standardize:
            return matrix
        # Keeping the first survey would hold several more values for each feature throughout every fit.
        own = survey(store, weights=row_weights)
        inverse = np.sqrt(freedom / np.where(_varies(own, n), own.scatter, np.inf))
        return view(own, standardized, inverse if standardized else None)[0]

    centre, scale, fill = (
        np.where(present, values, np.nan) for values in (facts.mean * center, scale, facts.mean)
    )
    return Prepared(
        matrix,
        layout,
        centre,
        scale,
        weights,
        fill if missing == "mean" else None,
        missing,
        unweighted,
        row_weights,
        weighted,
    )


def _survey_without(
    store: Store, with_gram: bool, ignored: Array | None, weights: Array | None = None
) -> Survey:
    """Ignored observations are not read, and count as NaN throughout."""
    if ignored is None or not ignored.any():
        return survey(store, with_gram, weights)
    facts = survey(store.apply(Recipe(rows=np.flatnonzero(~ignored))), with_gram, pick(weights, ~ignored))
    missing_per_row = np.full(len(ignored), store.shape[1])
    missing_per_row[~ignored] = facts.missing_per_row
    return replace(facts, missing_per_row=missing_per_row)


def _masking_spoiled(facts: Survey, store: Store, unused: Array, ignored: Array | None) -> Survey:
    """Those of these features that have gaps or infinities count as NaN throughout.

    So do all of them, if an observation may have no other value.
    """
    spoiled, values_per_row = np.zeros(store.shape[1], bool), store.shape[1] - facts.missing_per_row
    spoiled[unused] = True
    most = min(np.count_nonzero(facts.count[unused]), np.count_nonzero(facts.count) - 1)
    if not np.any((values_per_row > 0) & (values_per_row <= most)):
        spoiled &= (facts.count < np.count_nonzero(values_per_row)) | _too_large(facts)
    if not (columns := np.flatnonzero(spoiled & (facts.count > 0))).size:
        return facts
    own = _survey_without(store.apply(Recipe(columns=columns)), False, ignored).missing_per_row
    count, mean, scatter = (
        np.where(spoiled, 0, values) for values in (facts.count, facts.mean, facts.scatter)
    )
    return Survey(count, mean, scatter, facts.stored, facts.missing_per_row - own + len(columns))


def _varies(facts: Survey, n: int) -> Array:
    return facts.scatter > n * (ROUNDING * facts.mean) ** 2


def _too_large(facts: Survey) -> Array:
    return ~np.isfinite(facts.scatter) | ~(np.abs(facts.mean) < 1e150)


def _resolve_missing(
    facts: Survey, layout: Layout, missing: str, targets: Mapping[str, Array]
) -> tuple[Array, Array, bool]:
    """The observations to keep, the features that are present, and whether NaN was scattered."""
    observations, features = layout.observations, layout.features
    if (infinite := np.flatnonzero(_too_large(facts))).size:
        raise ValueError(
            f"The data has infinite values, or ones too large to square, in {features.describe(infinite)}. "
            "Replace infinities, with NaN if they are missing, or rescale the data."
        )
    present, rows = facts.count > 0, facts.missing_per_row < features.size
    if not present.any():
        raise ValueError("The data is NaN throughout.")
    gaps = np.where(rows, facts.missing_per_row - np.count_nonzero(~present), 0)
    gappy = present & (facts.count < np.count_nonzero(rows))
    if gaps.any() and missing == "raise":
        raise ValueError(
            f"The data has {gaps.sum():,} missing values (NaN), "
            f"in the features {features.describe(np.flatnonzero(gappy))} "
            f"and the observations {observations.describe(np.flatnonzero(gaps))}. Pass missing='drop' to drop those "
            "observations, missing='drop_features' to drop those features, or missing='mean' to fill in the mean."
        )
    for argument, unknown in targets.items():
        if missing != "drop" and (lacking := np.flatnonzero(unknown & rows)).size:
            raise ValueError(
                f"{argument} has {len(lacking):,} missing values (NaN), at {observations.describe(lacking)}. "
                "Pass missing='drop' to drop those observations."
            )
        rows &= ~unknown
    if missing == "drop":
        rows &= gaps == 0
    elif missing == "drop_features":
        present &= ~gappy
    if not (rows.any() and present.any()):
        raise ValueError(
            f"missing={missing!r} leaves no data, because all of it has gaps. Try missing='mean'."
        )
    return rows, present, bool(gaps.any())


def _nothing_to_use(n: int, center: bool, weighted: bool) -> str:
    if center and n == 1:
        return "The data has only one observation, so centring leaves every feature constant. At least two are needed."
    cause = "constant" if center else "all zeros"
    return (
        f"There is nothing to decompose: every feature is {cause}{', or has weight 0' if weighted else ''}."
    )


def _views(
    store: Store,
    kept: Array | None,
    impute: bool,
    row_weights: Array | None,
    facts: Survey,
    center: bool,
    multiplier: Array | None,
) -> tuple[Matrix, Matrix]:
    """The matrix, without and with its rows' weights. The survey's squares and Gram matrix are the latter's."""
    n, stored = store.shape[0], kept
    if (
        kept is not None
        and not impute
        and np.all(facts.count == n)
        and len(kept) > planner.COPY_SHARE * store.shape[1]
    ):
        # Columns without NaN can stay in the store, whose tiles then need no copy.
        stored = None
    store, mean = store.apply(Recipe(columns=stored)), pick(facts.mean, stored)
    shift = shifts(store, mean, pick(facts.scatter, stored), n) if center else np.zeros(0)
    store = store.apply(Recipe(fill=mean if impute else None, shift=shift if shift.any() else None))
    matrix = Matrix(store.settle()).select(columns=kept if stored is None else None)
    rest = pick(mean - shift if shift.any() else mean, kept if stored is None else None)
    mean, squares, multiplier = pick(facts.mean, kept), pick(facts.scatter, kept), pick(multiplier, kept)
    gram = None if impute else Known(gram=facts.gram).of_columns(kept).gram
    if not center:
        squares, gram = squares + n * mean**2, None if gram is None else gram + np.outer(n * mean, mean)
    elif rest.any():
        matrix = matrix.minus(np.ones(n), rest)
    if multiplier is not None:
        matrix, squares = matrix.scaled(multiplier), squares * multiplier**2
        gram = None if gram is None else gram * np.outer(multiplier, multiplier)
        if np.ptp(squares) <= 4 * ROUNDING * squares[0]:
            # Standardised columns then tie exactly, and millions of them take no memory.
            squares = np.broadcast_to(squares[0], len(squares))
    if row_weights is None:
        return (matrix := replace(matrix, known=Known(squares, gram))), matrix
    weighted = replace(matrix.T.scaled(np.sqrt(row_weights)).T, known=Known(squares, gram))
    return replace(matrix, known=Known(weighted_squares=squares)), weighted

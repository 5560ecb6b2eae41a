"""From a table to the matrix that algorithms see: masks, missing values, centring, scaling and weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import xarray as xr

from ..linalg import wants_exact_gram
from ..matrix import Array, Matrix, Store, Survey, survey
from ..matrix.blocks import SMALL_CELLS
from ..matrix.store import Recipe, pick
from ..runtime import report, reusable
from .feature_sets import feature_values
from .layout import Layout, reasons
from .table import Table

Missing: TypeAlias = Literal["raise", "drop", "drop_features", "mean"]

# Centring inside a product cancels the digits of mean / deviation. Beyond this, tiles are centred first.
_IMPLICIT_CENTRING_LIMIT = 30
# A spread this small beside the mean is rounding, as between 0.3 and 0.1 + 0.2.
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Prepared:
    """``matrix = (data - center) / scale * weights``, over the observations and features that `layout` keeps.

    `center`, `scale`, `weights` and `fill` (what replaced scattered NaN) run over all the features.
    `unweighted(standardized)` gives the same columns, standardised or raw, with no second survey.
    """

    matrix: Matrix
    layout: Layout
    center: Array
    scale: Array
    weights: Array | None
    fill: Array | None
    missing: str
    unweighted: Callable[[bool], Matrix]
    row_weights: Array | None = None

    @property
    def weighted(self) -> Matrix:
        """The matrix to decompose: each row times the root of its weight."""
        return self.matrix if self.row_weights is None else self.matrix.T.scaled(np.sqrt(self.row_weights)).T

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
    method will not read, so their gaps and infinities do no harm.
    """
    if missing not in get_args(Missing):
        raise ValueError(f"missing must be one of {get_args(Missing)}, not {missing!r}.")
    observations, features = table.layout.observations, table.layout.features
    row_weights = weights
    weights = None if feature_weights is None else feature_values(table, feature_weights)
    store = table.store.settle()
    wants_gram = rank if callable(rank) else lambda matrix: rank != 0 and wants_exact_gram(matrix, rank)
    with_gram = store.shape[0] >= store.shape[1] and wants_gram(Matrix(store))
    facts = _survey_without(store, with_gram, ignored)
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
            facts = survey(store, with_gram)
            present &= facts.count > 0
    n = store.shape[0]
    freedom: float = max(n - 1, 1)
    if row_weights is not None:
        row_weights = row_weights[rows] * (n / row_weights[rows].sum()) if np.ptp(row_weights[rows]) else None
    if row_weights is not None:
        kept = np.flatnonzero(present)
        filled = Matrix(store.apply(Recipe(None, kept, facts.mean[kept])))
        sums, squares = np.zeros((2, features.size))
        sums[kept], squares[kept] = (part[:, 0] for part in filled.moments(row_weights[:, None]))
        scatter = np.where(facts.scatter > 0, np.maximum(squares - sums**2 / n, 0), 0)
        facts = replace(facts, mean=sums / n, scatter=scatter, gram=None)
        freedom = n - row_weights @ row_weights / n
    center = center or standardize
    varies = facts.scatter > n * (_ROUNDING * facts.mean) ** 2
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
    adjust = partial(
        _adjusted, store, replace(facts, gram=None) if impute else facts, layout.features.kept, impute
    )
    matrix = adjust(center, multiplier if standardize or weights is not None else None)

    def unweighted(standardized: bool) -> Matrix:
        if standardized == standardize == center and weights is None:
            return matrix
        return adjust(standardized, varies / deviation if standardized else None)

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
    )


def _survey_without(store: Store, with_gram: bool, ignored: Array | None) -> Survey:
    """Ignored observations are not read, and count as NaN throughout."""
    if ignored is None or not ignored.any():
        return survey(store, with_gram)
    facts = survey(store.apply(Recipe(rows=np.flatnonzero(~ignored))), with_gram)
    missing_per_row = np.full(len(ignored), store.shape[1])
    missing_per_row[~ignored] = facts.missing_per_row
    return replace(facts, missing_per_row=missing_per_row)


def _masking_spoiled(facts: Survey, store: Store, unused: Array, ignored: Array | None) -> Survey:
    """Those of these features that have gaps or infinities count as NaN throughout."""
    spoiled = np.zeros(store.shape[1], bool)
    spoiled[unused] = True
    spoiled &= (facts.count < np.count_nonzero(facts.missing_per_row < store.shape[1])) | _too_large(facts)
    if not (columns := np.flatnonzero(spoiled & (facts.count > 0))).size:
        return facts
    own = _survey_without(store.apply(Recipe(columns=columns)), False, ignored).missing_per_row
    count, mean, scatter = (
        np.where(spoiled, 0, values) for values in (facts.count, facts.mean, facts.scatter)
    )
    return Survey(count, mean, scatter, facts.stored, facts.missing_per_row - own + len(columns))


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


def _adjusted(
    store: Store, facts: Survey, kept: Array | None, impute: bool, center: bool, multiplier: Array | None
) -> Matrix:
    n = store.shape[0]
    squares = facts.scatter if center else facts.scatter + n * facts.mean**2
    mean, squares, multiplier = pick(facts.mean, kept), pick(squares, kept), pick(multiplier, kept)
    # Small data is cheaper to copy than to view, unless its Gram matrix spares most of the reads.
    small, shift = store.n_values <= SMALL_CELLS, None
    viewed = small and facts.gram is not None
    if center:
        full = pick(facts.stored, kept) >= n
        cancels = np.any(full & (n * mean**2 > _IMPLICIT_CENTRING_LIMIT**2 * squares))
        # Where tiles are copied anyway, centring them costs next to nothing.
        copied = not store.is_sparse and (store.dtype != np.float64 or kept is not None or impute or small)
        shift = np.where(full, mean, 0) if cancels or (copied and not viewed) else None
    matrix = Matrix(store.apply(Recipe(None, kept, mean if impute else None, shift)))
    if center and np.any(rest := mean if shift is None else mean - shift):
        matrix = matrix.minus(np.ones(n), rest)
    gram = facts.gram if facts.gram is None or kept is None else facts.gram[kept][:, kept]
    if gram is not None and not center:
        gram = gram + np.outer(n * mean, mean)
    if multiplier is not None:
        matrix, squares = matrix.scaled(multiplier), squares * multiplier**2
        gram = None if gram is None else gram * np.outer(multiplier, multiplier)
    matrix = matrix.knowing(squares, gram)
    return matrix if viewed else matrix.take()

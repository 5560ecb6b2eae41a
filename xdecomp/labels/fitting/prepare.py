"""From a table to the matrix that algorithms see: masks, missing values, covariates, centring, scaling and weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import xarray as xr

from ...matrix import Array, Matrix, Store, Survey, planner, survey
from ...matrix.regression import LEAST_RESIDUAL, design_sums, regress
from ...matrix.sample import ROUNDING, baseline, less_baseline, raised, shifts
from ...matrix.store import Recipe, pick
from ...matrix.view import Known
from ...runtime import expect, report, reusable
from ..matching.adjustment import Adjustment, Design, covariate_names, covariate_values
from ..matching.covariates import FILLING
from ..matching.feature_sets import feature_values
from ..matching.targets import gaps_in
from ..recording.layout import Layout, reasons
from ..table import Table

Missing: TypeAlias = Literal["raise", "drop", "drop_features", "mean"]


@dataclass(frozen=True, eq=False)
class Prepared:
    """``matrix = (data - center) / scale * weights``, over the observations and features that `layout` keeps.

    `center`, `scale`, `weights` and `fill` (what replaced scattered NaN) run over all the features.
    `unweighted(standardized)` gives the same columns, standardised or raw, for a second survey if they differ.
    `row_weights` have mean 1, and are None if equal. `weighted`, the matrix to decompose, has each row times the
    root of its weight. With an `adjustment`, the covariates' effects are subtracted along with `center`, a gap
    stands for no anomaly, and ``design_of(matrix)`` gives the covariates.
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
    adjustment: Adjustment | None = None

    @property
    def total_feature_weight(self) -> float:
        """What divides a row's sum of squared errors to put it on the scale of `score`."""
        present = ~np.isnan(self.center)
        return float(
            np.count_nonzero(present) if self.weights is None else np.sum(self.weights[present] ** 2)
        )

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
        if (adjustment := self.adjustment) is not None:
            adjustments["adjust_coef"] = everywhere.wrap(adjustment.slopes, "covariate")
            variables = {**variables, "adjust_mean": ("covariate", adjustment.means)}
            coords = {**coords, "covariate": adjustment.coding.names}
            attrs["adjust_coding"] = adjustment.coding.to_json()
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
    adjust: Any = None,
) -> Prepared:
    """Survey the table in one read, and leave out what is missing or can contribute nothing.

    `targets` marks, by argument, the observations where a target is missing: `missing="drop"` drops
    them, and otherwise they are an error. `rank` announces a truncated SVD (0 for none), whose Gram
    matrix can then come from the same read; a method with its own rule for that passes the rule.
    `ignored` marks observations to leave out, whatever they hold. `unused` lists features that the
    method will not read, so their gaps and infinities do no harm. `weights` are the observations', for
    the means and deviations. `adjust` is the user's argument: it centres too, and takes one more read.
    """
    if missing not in get_args(Missing):
        raise ValueError(f"missing must be one of {get_args(Missing)}, not {missing!r}.")
    observations, features = table.layout.observations, table.layout.features
    # An observation with no weight is among the `targets`' gaps, so any number may stand in until it is dropped.
    weights = None if weights is None else np.where(np.isnan(weights), np.fmax.reduce(weights), weights)
    row_weights = None if weights is None or not np.ptp(weights) else weights / weights.max()
    weights = None if feature_weights is None else feature_values(table, feature_weights)
    covariates = None if adjust is None else covariate_values(table, adjust)
    if covariates is not None:
        lacking = {} if missing in FILLING else gaps_in(covariates, "adjust")
        unknown = next(iter(lacking.values()), np.zeros(len(covariates), bool))
        targets = {**(targets or {}), **lacking}
        if not unknown.all():
            # Covariates that cannot be used are refused before the data is read.
            design = Design.learn(covariates[~unknown], covariate_names(table, adjust), observations, missing)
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
    center, impute = center or standardize or covariates is not None, scattered and missing == "mean"
    varies, is_explained, mean, adjustment, fit = _varies(facts, n), None, facts.mean, None, None
    if covariates is not None:
        if np.any(rows == unknown):
            design = Design.learn(covariates[rows], design.coding.sources, observations, missing)
        before, (facts, coef) = facts, _residuals(store, facts, present, design.values, row_weights, impute)
        is_explained = varies & (facts.scatter <= LEAST_RESIDUAL * before.scatter)
        varies, fit = varies & ~is_explained, (design.values, coef)
        mean, adjustment = design.adjustment(np.where(present[:, None], coef, np.nan), row_weights)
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
        raise ValueError(_nothing_to_use(n, center, weights is not None, adjust is not None))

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
                    "explained by adjust": is_explained,
                    "constant" if center else "all zeros": True,
                },
            ),
        },
    )
    multiplier = 1 / scale if weights is None else weights / scale
    view = partial(_views, store, layout.features.kept, impute, row_weights, fit)
    matrix, weighted = view(facts, center, multiplier if standardize or weights is not None else None)
    is_unweighted = weights is None and standardize == center

    def unweighted(standardized: bool) -> Matrix:
        if is_unweighted and standardized == standardize:
            return matrix
        if fit is not None:
            kept = layout.features.kept
            return matrix.scaled(1 / pick(multiplier, kept) / (pick(deviation, kept) if standardized else 1))
        # Keeping the first survey would hold several more values for each feature throughout every fit.
        own = survey(store, weights=row_weights)
        inverse = np.sqrt(freedom / np.where(_varies(own, n), own.scatter, np.inf))
        return view(own, standardized, inverse if standardized else None)[0]

    centre, scale, fill = (np.where(present, values, np.nan) for values in (mean * center, scale, mean))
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
        adjustment,
    )


def _residuals(
    store: Store, facts: Survey, present: Array, design: Array, weights: Array | None, has_gaps: bool
) -> tuple[Survey, Array]:
    """The survey with the scatter about each column's regression on the design, and its coefficients (p, 1 + q)."""
    n, columns = store.shape[0], None if present.all() else np.flatnonzero(present)
    store, mean = store.apply(Recipe(columns=columns)), pick(facts.mean, columns)
    shift = shifts(store, mean, pick(facts.scatter, columns), n)
    view = Matrix(store.apply(Recipe(shift=shift if shift.any() else None)))
    weights = np.ones(n) if weights is None else weights
    fit = regress(view, design, weights, design_sums(view, design, weights, has_gaps), mean - shift)
    coef, explained, projections = (np.zeros((len(present), *part.shape[1:])) for part in fit)
    coef[present], explained[present], projections[present] = raised(fit.coef, shift), *fit[1:]
    gram = None if facts.gram is None or has_gaps else facts.gram - projections @ projections.T
    return replace(facts, scatter=np.maximum(facts.scatter - explained, 0), gram=gram), coef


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
            "observations, missing='drop_features' to drop those features, or missing='mean' to fill in the mean. "
            "In FSA, missing='indicator' also gives each gap an effect of its own."
        )
    for argument, unknown in targets.items():
        if missing != "drop" and (lacking := np.flatnonzero(unknown & rows)).size:
            raise ValueError(
                f"{argument} has {len(lacking):,} missing values (NaN), at {observations.describe(lacking)}. "
                "Pass missing='drop' to drop those observations"
                + (", or missing='mean' to fill in the mean." if argument.endswith("adjust") else ".")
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


def _nothing_to_use(n: int, center: bool, weighted: bool, adjusted: bool) -> str:
    if center and n == 1:
        return "The data has only one observation, so centring leaves every feature constant. At least two are needed."
    cause = "constant once adjusted" if adjusted else "constant" if center else "all zeros"
    return (
        f"There is nothing to decompose: every feature is {cause}{', or has weight 0' if weighted else ''}."
    )


def _views(
    store: Store,
    kept: Array | None,
    impute: bool,
    row_weights: Array | None,
    fit: tuple[Array, Array] | None,
    facts: Survey,
    center: bool,
    multiplier: Array | None,
) -> tuple[Matrix, Matrix]:
    """The matrix, without and with its rows' weights. The survey's squares and Gram matrix are the latter's.

    `fit` holds the design, and the columns' coefficients on it.
    """
    n, stored, (design, coef) = store.shape[0], kept, fit or (None, facts.mean[:, None])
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
    coef = pick(coef, stored)
    fill = baseline(design, coef) if impute else None
    store = store.apply(Recipe(fill=fill, shift=shift if shift.any() else None))
    matrix = Matrix(store.settle()).select(columns=kept if stored is None else None)
    rest = pick(raised(coef, -shift) if shift.any() else coef, kept if stored is None else None)
    mean, squares, multiplier = pick(facts.mean, kept), pick(facts.scatter, kept), pick(multiplier, kept)
    gram = None if impute else Known(gram=facts.gram).of_columns(kept).gram
    if not center:
        squares, gram = squares + n * mean**2, None if gram is None else gram + np.outer(n * mean, mean)
    else:
        matrix = less_baseline(matrix, design, rest)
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

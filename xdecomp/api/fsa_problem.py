"""What `fsa` and `cv_fsa` share: checking the arguments, reading the data and fitting the path."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from ..algorithms.fsa.families import FAMILIES, family_loss
from ..algorithms.fsa.margins import MARGIN_LOSSES
from ..algorithms.fsa.path import Path, fit_path
from ..algorithms.fsa.problem import Roles
from ..algorithms.fsa.products import Products
from ..algorithms.fsa.settings import Settings
from ..arguments import check_choice, check_count, check_flag, check_number, check_seed, listed, plain
from ..labels import Axis, Prepared, aligned, locate, names_in, open_table, prepare
from ..matrix import Array
from ..matrix.store import pick
from ..runtime import ConvergenceWarning, check_fits, warn
from .fsa_functions import check_schedule
from .fsa_targets import GivenTargets

_FLAGS = ("nesterov", "standardize", "intercept", "adapt", "cap", "balance", "exchange", "keep_trace")
_PER_OBSERVATION = ("y", "event", "weights", "offset", "groups", "foldid")
_LARGEST_DEFAULT_K = 100


def _settings(arguments: Mapping[str, Any]) -> Settings:
    flags: dict[str, Any] = {name: check_flag(name, arguments[name]) for name in _FLAGS}
    eta = arguments["eta"]
    return Settings(
        s=check_number("s", arguments["s"], "[0, inf)", "To compare several, use cv_fsa."),
        eta=None if eta is None else check_number("eta", eta, "(0, inf)", "None chooses it."),
        mom=check_number("mom", arguments["mom"], "[0, 1)"),
        minibatch=check_count("minibatch", arguments["minibatch"], least=0, hint="0 means all the rows."),
        nwarm=check_count("nwarm", arguments["nwarm"], least=0),
        random_state=check_seed(arguments["random_state"]),
        **check_schedule(*(arguments[name] for name in ("niter", "mu", "schedule", "perc_exp"))),
        **flags,
    )


def _loss_name(family: str, loss: Any) -> str:
    if family == "binomial":
        return "logistic" if loss is None else check_choice("loss", loss, MARGIN_LOSSES)
    if loss is not None:
        raise ValueError(f"loss={loss!r} is only for family='binomial', not {family!r}. Leave it as None.")
    return family


def _rescaled(prepared: Prepared) -> Prepared:
    """Standardised with the divisor n, as weights need. The statistics behind the old view are let go."""
    rows, columns = prepared.matrix.shape
    ratio = math.sqrt(rows / (rows - 1))
    matrix = prepared.matrix.scaled(np.broadcast_to(ratio, columns))
    return replace(
        prepared, matrix=matrix, scale=prepared.scale / ratio, unweighted=lambda standardized: matrix
    )


def _positions(features: Axis, name: str, spec: Any) -> Array:
    """The flat positions of features given by label, or by a boolean mask."""
    if spec is None:
        return np.empty(0, np.intp)
    if isinstance(spec, list) and spec and all(isinstance(entry, bool | np.bool_) for entry in spec):
        spec = np.array(spec)
    if getattr(spec, "dtype", None) == "bool":
        return np.flatnonzero(aligned(spec, features, name).iloc[:, 0])
    if isinstance(spec := plain(spec), Sized) and not isinstance(spec, str) and not len(spec):
        return np.empty(0, np.intp)
    labels = features.labels()
    is_point = isinstance(spec, tuple) and labels.nlevels > 1 and not isinstance(spec[0], tuple)
    return np.unique(locate([spec] if is_point else spec, labels, name))


class FsaProblem:
    """`arguments` holds every argument of `fsa` by name, and perhaps `groups` and `foldid`."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.family = family = check_choice("family", arguments["family"], FAMILIES)
        self.loss_name, self.settings = _loss_name(family, arguments["loss"]), _settings(arguments)
        k, nk = plain(arguments["k"]), check_count("nk", arguments["nk"])
        self.one_size = k is not None and not isinstance(k, Iterable)
        sizes = (
            None if k is None else sorted({check_count("k", size) for size in listed("k", k)}, reverse=True)
        )

        self.specs = {name: arguments.get(name) for name in _PER_OBSERVATION}
        self.table = table = open_table(
            arguments["data"], arguments["dim"], arguments["variables"], names_in(*self.specs.values())
        )
        self.given = GivenTargets(table, family, self.specs)
        included, excluded = (
            _positions(table.layout.features, name, arguments[name]) for name in ("include", "exclude")
        )
        centred = self.settings.intercept or family == "cox"
        prepared = prepare(
            table,
            standardize=centred or self.settings.standardize,
            missing=arguments["missing"],
            targets=self.given.gaps(),
            ignored=self.given.weights == 0,
            unused=excluded,
        )
        self.prepared = prepared = _rescaled(prepared) if centred else prepared
        self.observations, self.features = prepared.layout.observations, prepared.layout.features
        self.targets = targets = self.given.on(self.observations.positions)
        self.loss = family_loss(family, self.loss_name, targets.y, targets.weights, targets.offset)
        self._choose_candidates(included, excluded, centred)
        self.sizes = self._checked_sizes(sizes or self._default_sizes(nk))
        self.response_dims = ("response",) * len(self.loss.responses)

    def _choose_candidates(self, included: Array, excluded: Array, centred: bool) -> None:
        features, prepared, matrix = self.features, self.prepared, self.prepared.matrix
        positions = features.positions
        if included.size and (both := np.intersect1d(included, excluded)).size:
            raise ValueError(
                f"include and exclude both name {features.describe(both)}. Keep it in one of them."
            )
        if included.size and (useless := included[~np.isin(included, positions)]).size:
            raise ValueError(
                f"include names {features.describe(useless)}, which is constant or missing, so it cannot be used."
            )
        if excluded.size:
            columns = np.flatnonzero(~np.isin(positions, excluded))
            if not columns.size:
                raise ValueError("exclude leaves no usable feature. Exclude fewer.")
            matrix, positions = matrix.take(columns=columns), positions[columns]
        kept = None if len(positions) == features.size else positions
        self.center, scale = pick(prepared.center, kept), pick(prepared.scale, kept)
        if not centred and self.center.any():
            # Without an intercept the origin matters, so the features are scaled and not centred.
            matrix = matrix.minus(np.ones(matrix.shape[0]), -self.center / scale)
            self.center = np.zeros(len(scale))
        protected = np.zeros(len(positions), bool)
        protected[positions.searchsorted(included)] = True
        self.matrix, self.roles = matrix, Roles(scale, centred, protected, positions)

    def _default_sizes(self, nk: int) -> list[int]:
        rows, columns = self.matrix.shape
        smallest = max(int(self.roles.included.sum()), 1)
        largest = max(min(columns, rows // 2, _LARGEST_DEFAULT_K), smallest)
        return sorted(set(np.geomspace(largest, smallest, nk).round().astype(int).tolist()), reverse=True)

    def _checked_sizes(self, sizes: list[int]) -> list[int]:
        (rows, columns), included, largest = self.matrix.shape, int(self.roles.included.sum()), sizes[0]
        if largest > columns:
            idle = self.features.size - columns
            cause = (
                f" ({idle:,} of the {self.features.size:,} are constant, missing or excluded)" if idle else ""
            )
            raise ValueError(
                f"k={largest} is above the {columns:,} usable features{cause}. Pass a k of at most {columns:,}."
            )
        if largest > rows and not self.settings.s:
            raise ValueError(
                f"k={largest} is above the {rows:,} observations, so the coefficients are not determined. "
                "Pass a smaller k, or a ridge penalty s above 0."
            )
        if sizes[-1] < included:
            raise ValueError(
                f"k={sizes[-1]} is below the {included} features in `include`, which count toward k. Raise k."
            )
        check_fits(
            32 * largest**2 * (largest > 1000), f"The exact solve at k={largest:,}", "Pass a smaller k"
        )
        if self.settings.keep_trace:
            cells = (
                (self.settings.nwarm + self.settings.niter)
                * self.features.size
                * math.prod(self.loss.responses)
            )
            check_fits(8 * cells, "keep_trace=True", "Lower niter, watch the fit with `callback`")
        return sizes

    def products(self, n_fits: int) -> Products | None:
        return Products.if_cheaper(self.matrix, self.loss, self.settings, n_fits)

    def fit(self, s: float, products: Products | None) -> Path:
        path = fit_path(self.matrix, self.loss, self.sizes, self.roles, replace(self.settings, s=s), products)
        if path.selected[0].sum() < self.sizes[0]:
            raise ValueError(
                f"k={self.sizes[0]} is above the {path.selected[0].sum():,} features that vary under these weights, "
                "or beside their mean without an intercept. Pass a smaller k."
            )
        if not path.converged.all():
            sizes = np.array(self.sizes)[~path.converged].tolist()
            warn(
                f"The exact solve did not converge at k={sizes}. A ridge penalty, such as s=1e-4, helps.",
                ConvergenceWarning,
            )
        if path.n_backoffs and self.settings.eta is not None:
            warn(
                f"eta={self.settings.eta:g} diverged, so the steps were shortened. eta=None chooses a safe one."
            )
        return path

"""The measures of `score`, as functions of the rows, so that the jackknife can leave some out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...algorithms.fsa.families.concordance import concordance
from ...matrix import Array
from .new_rows import NewRows
from .prediction import likeliest


@dataclass(frozen=True)
class Measures:
    """``on(rows)`` has the shape (names, k). A measure that is a share has in `trials` a mask of the rows behind it."""

    names: Sequence[str]
    trials: Sequence[Array | None]
    on: Callable[[Array], Array]

    @classmethod
    def joined(cls, parts: Sequence[Measures]) -> Measures:
        parts = [part for part in parts if part.names]
        return cls(
            [name for part in parts for name in part.names],
            [mask for part in parts for mask in part.trials],
            lambda rows: np.vstack([part.on(rows) for part in parts]),
        )


def of_family(new: NewRows, names: Sequence[str] = ()) -> Measures:
    """Those that cross-validation can use, each followed by that of the model with no feature."""
    family, names = new.family, names or list(dict.fromkeys(["deviance", *new.family.measures]))

    def on(rows: Array) -> Array:
        part = family.on_rows(rows)
        members = [part if one.own is None else replace(part, own=one.own) for one in new.families]
        etas = new.etas[..., rows]
        scores = np.array(
            [[one.score(name, eta) for one, eta in zip(members, etas, strict=True)] for name in names]
        )
        return np.stack(np.broadcast_arrays(scores[:, :-1], scores[:, -1:]), axis=1).reshape(
            2 * len(names), -1
        )

    everyone = np.ones(len(new.rows), bool)
    rarest = (
        family.informative
        if family.classes is None
        else family.classes == np.bincount(family.classes).argmin()
    )
    trials = {"class": everyone, "auc": rarest, "C": rarest}
    return Measures(
        [prefix + name for name in names for prefix in ("", "null_")],
        [trials.get(name) for name in names for _ in range(2)],
        on,
    )


def of_classes(new: NewRows) -> Measures:
    """The Brier score, which for classes is the mean squared error, and the share of each class that is found."""
    classes, weights, labels = new.family.classes, new.family.weights, new.labels
    if classes is None or labels is None:
        return Measures([], [], np.asarray)
    members = classes == np.arange(len(labels))[:, None]
    links = np.moveaxis(new.etas[:-1].reshape(len(new.etas) - 1, -1, len(classes)), -1, 0)
    found = likeliest(new.predictor.rivals(links)) == classes[:, None]

    def recalls(rows: Array) -> Array:
        shares = members[:, rows] * weights[rows]
        with np.errstate(invalid="ignore"):
            return shares @ found[rows] / shares.sum(axis=1, keepdims=True)

    recall = Measures([f"recall_{label}" for label in labels], list(members), recalls)
    if not new.family.is_likelihood:
        return recall
    brier = replace(of_family(new, ["mse"]), names=["brier", "null_brier"])
    return Measures.joined([brier, recall])


def at_times(new: NewRows, times: Any) -> Measures:
    """The Brier score and the AUC of having had the event by each time, weighted for censoring.

    The null score is that of one risk for all, Kaplan and Meier's.
    """
    follow_up, times, risks = new.risks(times)

    def on(rows: Array) -> Array:
        values, part = [], follow_up.on_rows(rows)
        for time, own in zip(times, risks[..., rows], strict=True):
            failed, weights = part.known_at(time)
            share = np.full(len(own), weights @ failed)
            auc = [concordance(1.0 - failed, failed, risk, weights) for risk in own]
            values += [(failed - own) ** 2 @ weights, share * (1 - share), auc]
        return np.array(values)

    return Measures(
        [f"{name}_{time:.12g}" for time in times for name in ("brier", "null_brier", "auc")],
        [mask for time in times for mask in (None, None, follow_up.known_at(time)[0])],
        on,
    )

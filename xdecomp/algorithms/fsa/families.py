"""The six families by name: their losses, and their predictions on the scale of the response."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...matrix import Array, effective_rows
from .cox import Cox
from .losses import Binomial, Gaussian, Loss, Multinomial, Poisson, Proportions, softmax
from .margins import margin_loss

FAMILIES = ("gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox")
CLASSIFIERS = ("binomial", "multinomial")


def family_loss(family: str, margin: str, y: Array, weights: Array, offset: Array | None) -> Loss:
    """A classifier's `y` holds class numbers from 0, a row of indicators for each class, or shares of successes."""
    rest = weights / weights.sum(), offset, effective_rows(weights / weights.max())
    if family == "binomial" and y.dtype.kind != "f":
        return Binomial(2.0 * y - 1, *rest, margin_loss(margin))
    kinds: dict[str, type[Loss]] = {
        "binomial": Proportions,
        "multinomial": Multinomial,
        "poisson": Poisson,
        "cox": Cox,
    }
    return kinds.get(family, Gaussian)(y, *rest)


def inverse_link(family: str, link: Any, class_axis: int) -> Any:
    """The mean, the probabilities or the relative risk. It is lazy if `link` is."""
    if family == "multinomial":
        return softmax(link, class_axis)
    with np.errstate(over="ignore"):
        if family == "binomial":
            return np.exp(np.minimum(link, 0)) / (1 + np.exp(-np.abs(link)))
        return np.exp(link) if family in ("poisson", "cox") else link

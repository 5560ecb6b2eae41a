"""The six families by name: their losses, and their predictions on the scale of the response."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...matrix import Array
from .cox import Cox
from .losses import Binomial, Gaussian, Loss, Multinomial, Poisson, softmax
from .margins import margin_loss

FAMILIES = ("gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox")
CLASSIFIERS = ("binomial", "multinomial")


def family_loss(family: str, loss: str, y: Array, weights: Array, offset: Array | None) -> Loss:
    """`y` holds class numbers from 0 for a classifier. `weights` may have any total."""
    return _loss(family, loss, y, weights / weights.sum(), offset).repeated(_repeats(weights))


def _repeats(weights: Array) -> Array | None:
    """Weights in whole-number proportions count observations, so that they equal repeated rows."""
    if weights.min() == weights.max():
        return None
    for candidate in (weights, weights / weights.min()):
        whole = candidate.round()
        if whole.max() < 2**31 and (np.abs(candidate - whole) <= 1e-9 * candidate).all():
            return whole / np.gcd.reduce(whole.astype(np.int64))
    return None


def _loss(family: str, loss: str, y: Array, weights: Array, offset: Array | None) -> Loss:
    if family == "binomial":
        return Binomial(2.0 * y - 1, weights, offset, margin=margin_loss(loss))
    if family == "multinomial":
        return Multinomial((y == np.arange(y.max() + 1)[:, None]).astype(np.float64), weights, offset)
    kinds: dict[str, type[Loss]] = {"poisson": Poisson, "cox": Cox}
    return kinds.get(family, Gaussian)(y, weights, offset)


def inverse_link(family: str, link: Any, class_axis: int) -> Any:
    """The mean, the probabilities or the relative risk. It is lazy if `link` is."""
    if family == "multinomial":
        return softmax(link, class_axis)
    with np.errstate(over="ignore"):
        if family == "binomial":
            return np.exp(np.minimum(link, 0)) / (1 + np.exp(-np.abs(link)))
        return np.exp(link) if family in ("poisson", "cox") else link

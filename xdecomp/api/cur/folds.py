"""The folds of `cur`, from `cv` and `groups`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...algorithms.cur.folds import SAMPLE, SHORT_RECORD, Splits, folds_of_pairs, folds_of_rows
from ...algorithms.cur.sensors import FoldsOf
from ...linalg import Svd
from ...linalg.pairwise import Pairwise
from ...matrix import Array, Matrix
from ...validation import Sampling
from .settings import CurSettings

# The leading modes, whose scores tell how long the data remembers.
_MODES = 10


def splits_of(settings: CurSettings, sampling: Sampling, matrix: Matrix, svd: Callable[[], Svd]) -> Splits:
    """There are none for ``cv=0``, or where the rows cannot be split."""
    if settings.cv == 0:
        return []
    # A longer record of tall data would need a read for its scores, and its blocks far outlast most memories.
    if sampling.time is not None and sampling.count <= max(SAMPLE, matrix.shape[1]):
        modes = svd().head(_MODES)
        # With pairwise covariances, the decomposed rows only stand in for the observations.
        scores = matrix @ modes.right if settings.missing == "pairwise" else modes.left * modes.values
        sampling = sampling.spaced_for(scores.T)
    if sampling.count <= SHORT_RECORD and sampling.time is None:
        # Here the folds sway the picks, which should not depend on the order of the rows.
        sampling = sampling.ordered_by(matrix.T.column_squares())
    if not (splits := sampling.splits(settings.cv, settings.random_state)) and settings.groups is not None:
        raise ValueError("groups puts every observation in one group, so none can be held out.")
    return splits


def folds_of(
    settings: CurSettings, splits: Splits, matrix: Matrix, weights: Array, pairwise: Pairwise | None = None
) -> FoldsOf | None:
    """The rows of `matrix` are weighted."""
    if not splits:
        return None
    if pairwise is not None:
        return partial(folds_of_pairs, pairwise, splits, settings.random_state)
    return partial(folds_of_rows, matrix, np.sqrt(weights), splits, settings.center, settings.random_state)

"""Dependence between rows: how much one tells of its neighbours in time, or of the rest of its group."""

from __future__ import annotations

import numpy as np

from ..matrix import Array

# A weaker correlation than this, or than chance would give, counts as none.
_LEAST_CORRELATION = 0.1


def autocorrelation(values: Array, time: Array) -> Array:
    """At lags 1, 2, ... for as long as it lasts. `values` has the rows last, and `time` ranks them from 0.

    Rows that share a time are averaged, and several series are pooled.
    """
    series = np.array([np.bincount(time, row) for row in np.atleast_2d(values)]) / np.bincount(time)
    length = series.shape[1]
    spectrum = np.abs(np.fft.rfft(series - series.mean(axis=1, keepdims=True), 2 * length)) ** 2
    covariances = np.fft.irfft(spectrum.sum(axis=0))[:length]
    correlations = covariances[1:] / (covariances[0] or 1)
    if length < 2 or correlations[0] < 3 / np.sqrt(length):
        return correlations[:0]
    return correlations[: np.argmax(np.append(correlations, 0) < _LEAST_CORRELATION)]


def variance_inflation(values: Array, time: Array | None, groups: Array | None = None) -> float:
    """How many rows carry the information of one, against a feature that is as dependent as any can be.

    Along time it is 1 + 2·Σρ. For groups it is the design effect, the squares of their sums over those of the rows.
    """
    inflation, rows = (
        1.0 if time is None else 1 + 2 * autocorrelation(values, time).sum(),
        np.atleast_2d(values),
    )
    if time is not None and len(time) > time.max() + 1:
        # Rows that share a time are a group too.
        inflation *= variance_inflation(values, None, time)
    if groups is not None:
        sums = np.array([np.bincount(groups, row) for row in rows])
        inflation = max(inflation, np.vdot(sums, sums) / (np.vdot(rows, rows) or 1))
    return float(inflation)

"""Dependence between rows: how much one tells of its neighbours in time, or of the rest of its group."""

from __future__ import annotations

import numpy as np

from ..matrix import Array

# A weaker correlation than this, or than chance would give, counts as none.
_LEAST_CORRELATION = 0.1
# Neighbours in a record correlate by this much, and differ this many times less than rows a little further apart.
_CLOSE, _FADING = 0.7, 1.5
_FEWEST_ROWS = 20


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


def swings(values: Array, time: Array) -> float:
    """About how often these series cross their mean, by Rice's formula n·√(2 − 2ρ₁) / π."""
    series = np.array([np.bincount(time, row) for row in np.atleast_2d(values)]) / np.bincount(time)
    squares = np.sum((series - series.mean(axis=1, keepdims=True)) ** 2)
    return float(series.shape[1] * np.sqrt(np.sum(np.diff(series) ** 2) / (squares or 1)) / np.pi)


def follows_order(values: Array) -> bool:
    """Whether most of these series, which have the rows last, run smoothly from each row to the next.

    A high correlation of neighbours is not enough, since a table that is sorted by one column has it too. But
    there the next row is no more alike than one a little further on, while in a record the likeness fades.
    """
    series = np.atleast_2d(values).astype(float)
    series, count = series[np.ptp(series, axis=1) > 0], series.shape[1]
    if count < _FEWEST_ROWS or not len(series):
        return False
    series /= np.abs(series).max(axis=1, keepdims=True)
    lags = (1, 3, count // 40 + 2, count // 20 + 2)
    # The ends of a sorted table hold its outliers, which do drift apart.
    inner = series[:, count // 10 : -(count // 10)]
    near, *far = (np.mean((inner[:, lag:] - inner[:, :-lag]) ** 2, axis=1) / 2 for lag in lags)
    is_smooth = (near < (1 - _CLOSE) * series.var(axis=1)) & (np.max(far, axis=0) > _FADING * near)
    return bool(is_smooth.mean() > 0.5)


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

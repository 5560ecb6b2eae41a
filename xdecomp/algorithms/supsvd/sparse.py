"""Loadings with a given number of non-zeros, our addition: EM, with a hard threshold in the step for V.

Sparse loadings cannot also be orthogonal and make Sf diagonal, so here Sf is any covariance. The likelihood then
still depends on the span of V alone, and every other parameter keeps its closed form.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...linalg.rounding import GRAM_ROUNDING
from ...linalg.selection import best_first, first_best, largest
from ...linalg.varimax import varimax
from ...matrix import Array
from ...runtime import report
from .likelihood import LEAST_RELIABILITY
from .search import ROUGH_TOL, Optimum, maximise
from .statistics import Statistics

# Steps run on this many times the loadings' own features, and a step on all features checks them.
_WORKING_SET = 3


def maximise_sparse(statistics: Statistics, counts: Array, max_iter: int, tol: float) -> Optimum:
    """The better of two starts: the dense fit to all features, and that to the likeliest ones alone."""
    size, k = statistics.covariance.size, len(counts)
    likeliest = np.flatnonzero(largest(_marginal_gains(statistics), 2 * int(counts.sum())))
    starts = np.zeros((2, size, k))
    starts[0] = _rotated(maximise(statistics, k, max_iter, ROUGH_TOL))
    starts[1, likeliest] = _rotated(maximise(statistics.restricted(likeliest), k, max_iter, ROUGH_TOL))
    columns = _working_set(np.hstack(list(starts)), np.tile(counts, 2))
    part = statistics.restricted(columns)
    rivals = [
        _iterate(part, _thresholded(start[columns], counts), counts, max_iter, 10 * ROUGH_TOL)
        for start in starts
    ]
    # Copies of one feature can give a start a high likelihood and too low a rank.
    optimum = rivals[
        first_best(np.array([own.estimate.value if own.rank == k else -np.inf for own in rivals]))
    ]
    trace, is_refined = optimum.trace, False
    while True:
        loadings = np.zeros((size, k))
        loadings[columns] = optimum.loadings
        optimum, targets = _step(statistics, loadings.copy(), counts, loadings)
        if (is_refined and not np.delete(loadings, columns, axis=0).any()) or len(trace) > max_iter:
            return replace(optimum, trace=trace, converged=len(trace) <= max_iter)
        columns, is_refined = _working_set(targets, counts), True
        part = statistics.restricted(columns)
        optimum = _iterate(part, loadings[columns], counts, max_iter - len(trace), tol)
        trace = trace + optimum.trace


def _iterate(statistics: Statistics, loadings: Array, counts: Array, max_iter: int, tol: float) -> Optimum:
    trace = list[float]()
    while True:
        optimum = _step(statistics, loadings.copy(), counts, loadings)[0]
        trace.append(max([optimum.estimate.value, *trace[-1:]]))
        report(f"rank {len(counts)}, sparse", len(trace))
        if len(trace) > max_iter or (len(trace) > 1 and trace[-1] - trace[-2] <= tol):
            return replace(optimum, trace=trace)


def _step(statistics: Statistics, loadings: Array, counts: Array, following: Array) -> tuple[Optimum, Array]:
    """The estimate at `loadings`. The next loadings go into `following`, and come back before the threshold.

    Given the others, column j minimises ``E‖X − U Vᵀ‖²`` at the largest entries of
    ``(Xᵀ E[uⱼ] − Σᵢ vᵢ E[uᵢᵀuⱼ]) / E[uⱼᵀuⱼ]``, with the sum over i ≠ j.
    """
    triangle = np.linalg.qr(loadings, mode="r")
    vectors = loadings @ np.linalg.inv(triangle)
    images = statistics.times(vectors)
    likelihood = statistics.within(vectors, images)
    estimate = likelihood.at(np.eye(len(counts)))
    rotation, reliability = estimate.loadings, np.maximum(estimate.reliability, LEAST_RELIABILITY)
    # The estimate's axes are ``loadings @ mixing``.
    mixing = np.linalg.solve(triangle, rotation)
    products = statistics.gradient(vectors @ rotation, images @ rotation, reliability) @ mixing.T
    variances = reliability * (estimate.score_variance + estimate.noise_variance)
    moments = mixing @ (rotation.T @ likelihood.supervised @ rotation + np.diag(variances)) @ mixing.T
    targets = np.empty_like(loadings)
    for j, count in enumerate(counts.tolist()):
        targets[:, j] = following[:, j] + (products[:, j] - following @ moments[j]) / moments[j, j]
        following[:, j] = targets[:, j] * largest(np.abs(targets[:, j]), count)
    following /= np.linalg.norm(following, axis=0)
    projected = rotation.T @ likelihood.total @ rotation
    return Optimum(replace(estimate, loadings=vectors @ rotation), loadings, projected, [], True), targets


def _marginal_gains(statistics: Statistics) -> Array:
    """The rise in likelihood from a component of each feature alone, with the mean variance as the noise."""
    totals = statistics.covariance.squares / statistics.total * statistics.n_features
    residuals = totals - np.vecdot(statistics.cross, statistics.cross) * statistics.n_features
    floored = np.maximum(residuals, 1)
    return np.where(totals > GRAM_ROUNDING, totals - np.log(floored) - residuals / floored, -1)


def _rotated(dense: Optimum) -> Array:
    """The sparsest axes of the dense loadings' span, the strongest first."""
    rotation = varimax(dense.loadings.T)
    return dense.loadings @ rotation[best_first(np.vecdot(rotation @ dense.projected, rotation))].T


def _working_set(loadings: Array, counts: Array) -> Array:
    masks = [
        largest(np.abs(own), _WORKING_SET * count) for own, count in zip(loadings.T, counts, strict=True)
    ]
    return np.flatnonzero(np.any(masks, axis=0))


def _thresholded(loadings: Array, counts: Array) -> Array:
    """Each column keeps its pivot of a Gaussian elimination, so that the columns stay independent."""
    sparse, rest = np.zeros_like(loadings), loadings
    for j, count in enumerate(counts.tolist()):
        sizes, pivot = np.abs(loadings[:, j]), first_best(np.abs(rest[:, j]))
        sizes[pivot] = np.inf
        sparse[:, j] = loadings[:, j] * largest(sizes, count)
        sparse[pivot, j] = rest[pivot, j]
        rest = rest - np.outer(rest[:, j], rest[pivot] / rest[pivot, j])
    return sparse / np.linalg.norm(sparse, axis=0)

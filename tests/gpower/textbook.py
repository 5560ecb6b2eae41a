"""GPower as the paper states it, on a dense array, with explicit deflation."""

import numpy as np

VARIANTS = [(reg, block) for reg in ("l1", "l0") for block in (False, True)]


def centred(values):
    values = np.asarray(values, dtype=float)
    return values - values.mean(axis=0)


def thresholded(projections, gamma, reg):
    if reg == "l1":
        directions = np.sign(projections) * np.maximum(np.abs(projections) - gamma, 0)
        return directions, (directions**2).sum()
    return projections * (projections**2 > gamma), np.maximum(projections**2 - gamma, 0).sum()


def single_unit(matrix, rhos, reg, tol=1e-4):
    weights = []
    for rho in rhos:
        norms = np.linalg.norm(matrix, axis=0)
        gamma, previous = rho * norms.max() ** (1 if reg == "l1" else 2), 0
        x = matrix[:, norms.argmax()] / norms.max()
        while True:
            directions, objective = thresholded(matrix.T @ x, gamma, reg)
            x = matrix @ directions / np.linalg.norm(matrix @ directions)
            if objective - previous <= tol * previous:
                break
            previous = objective
        z = thresholded(matrix.T @ x, gamma, reg)[0]
        if reg == "l1":
            z[z != 0] = np.linalg.svd(matrix[:, z != 0], full_matrices=False)[2][0]
        weights.append(z / np.linalg.norm(z))
        matrix = matrix - np.outer(matrix @ weights[-1], weights[-1])
    return np.array(weights)


def polar(columns):
    left, _, right = np.linalg.svd(columns, full_matrices=False)
    return left @ right


def block(matrix, x, rho, mu, reg, steps=3000):
    """The block method's weights and objective, run to its limit from X."""
    largest = mu * np.linalg.norm(matrix, axis=0).max()
    gamma = rho * (largest if reg == "l1" else largest**2)
    for _ in range(steps):
        directions, objective = thresholded(matrix.T @ x * mu, gamma, reg)
        x = polar(matrix @ directions * mu)
    weights = directions / np.linalg.norm(directions, axis=0)
    for _ in range(steps if reg == "l1" else 0):
        weights = matrix.T @ polar(matrix @ weights * mu) * (directions != 0)
        weights /= np.linalg.norm(weights, axis=0)
    return weights.T, objective


def regression(matrix, weights):
    """The coefficients of the data on its scores, and the share of variance that they explain."""
    scores = matrix @ weights.T
    loadings = np.linalg.lstsq(scores, matrix)[0]
    return loadings, ((scores @ loadings) ** 2).sum() / (matrix**2).sum()


def assert_same_up_to_sign(ours, theirs, atol):
    signs = np.sign((ours * theirs).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(ours * signs, theirs, atol=atol)

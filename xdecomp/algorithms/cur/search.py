"""The sequential methods on data too large to search whole. Their shortcuts follow the shape alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ...linalg.roots import cholesky_root, whitening
from ...linalg.selection import TIE, best_first
from ...matrix import Array
from .constraints import turns
from .selection import Rule, Selection, leverage_scores
from .sequential import most_directions
from .spectrum import SEARCHED_CELLS, Spectrum

LARGEST_POOL = 8192


def strips(size: int) -> list[slice]:
    """Few enough columns at a time that their copies stay in cache."""
    return [slice(start, start + 512) for start in range(0, size, 512)]


def _searchable(length: int, count: float) -> float:
    """How many columns of this length a search for `count` of them goes through."""
    return max(min(SEARCHED_CELLS // length, LARGEST_POOL), 4 * count)


def pool(rule: Rule, vectors: Array, scores: Array, size: float) -> Array:
    """The allowed columns, ascending; of more than `size`, strong ones that differ, in whole sites.

    Columns that share the signs of their leading singular vectors are alike. Each such kind, and each group,
    gives its best column before any gives its second best.
    """
    constraints, size = rule.constraints, int(size / rule.columns_per_site)
    chosen = np.flatnonzero(constraints.allowed)
    if len(chosen) > size:
        kinds = np.zeros(len(constraints.allowed), np.int32)
        for vector in map(rule.by_site, vectors.T[: max(size.bit_length() - 3, 0)]):
            kinds = 3 * kinds + (vector > TIE) - (vector < -TIE)
        order = chosen[best_first((rule.by_site(scores * rule.favour) / constraints.prices)[chosen])]
        order = order[np.argsort(turns(kinds[order]), kind="stable")]
        if constraints.groups is not None:
            order = order[np.argsort(turns(constraints.groups[order]), kind="stable")]
        chosen = np.union1d(order[:size], constraints.include)
    return np.sort(rule.columns_of(chosen))


def column_pool(rule: Rule, spectrum: Spectrum, size: float) -> Array:
    """With a target, a column is strong by what it alone explains of that."""
    squares, vectors = spectrum.squares, spectrum.vectors
    if spectrum.target is None:
        return pool(rule, vectors, leverage_scores(vectors) + squares / squares.sum(), size)
    explained = spectrum.target.products / np.sqrt(squares)[:, None]
    return pool(rule, vectors, np.vecdot(explained, explained), size)


@dataclass(frozen=True)
class Search:
    """Greedy picks, the ascending columns that they came from, and AᵀC for the picks' columns if it was read."""

    picks: list[int]
    candidates: Array
    cross: Array | None = None


def greedy_columns(rule: Rule, spectrum: Spectrum, count: int, ridge: float) -> Search:
    """Greedy on the singular vectors. Where they leave out part of A, that gives only a shortlist.

    One read then gives the shortlist's exact products with the targets, and greedy chooses again within it.
    """
    search = _on_singular_vectors(rule, spectrum, count, ridge)
    shortlist, matrix, cross = search.candidates, spectrum.matrix, None
    if spectrum.is_whole or not search.picks or most_directions(len(shortlist)) <= len(spectrum.values):
        return search
    if spectrum.target is None and (row_gram := matrix.known_of_rows.gram) is not None:
        X, Y = matrix.select(columns=shortlist).to_dense(), cholesky_root(row_gram).T
    else:
        cross = matrix.gram_columns(shortlist)
        basis = whitening(cross[shortlist])
        X = basis @ cross[shortlist]
        if spectrum.target is None:
            projected = (basis @ cross[strip].T for strip in strips(len(cross)))
            Y = cholesky_root(reduce(np.add, (part @ part.T for part in projected))).T
        else:
            Y = basis @ spectrum.target.products[shortlist]
    own = rule.within(shortlist)
    picks = np.array(own.greedy_picks(X, Y, spectrum.n, ridge, count), np.intp)
    cross = None if cross is None else cross[:, own.columns_of(picks)]
    return Search(rule.sites_of(shortlist)[picks].tolist(), shortlist, cross)


def _on_singular_vectors(rule: Rule, spectrum: Spectrum, count: int, ridge: float) -> Search:
    """The picks, and up to half as many again as candidates."""
    n, spare = spectrum.n, count + min(count // 2, 100) + 10
    length = 1 if spectrum.is_whole else len(spectrum.values)
    columns = column_pool(rule, spectrum, _searchable(length, spare * rule.columns_per_site))
    own, (X, Y) = rule.within(columns), _coordinates(spectrum, columns)
    tails = (
        0.0 if spectrum.is_whole else np.maximum(spectrum.squares[columns] - np.einsum("ij,ij->j", X, X), 0)
    )
    longer = replace(own, constraints=own.constraints.doubled()).greedy_picks(X, Y, n, ridge, spare, tails)
    is_bound = own.constraints.groups is not None or own.constraints.max_cost < np.inf
    picks = own.greedy_picks(X, Y, n, ridge, count, tails) if is_bound else longer[:count]
    shortlist = own.columns_of(np.unique(np.array([*picks, *longer], np.intp)))
    return Search(rule.sites_of(columns)[picks].tolist(), columns[np.sort(shortlist)])


def _coordinates(spectrum: Spectrum, columns: Array) -> tuple[Array, Array]:
    """These columns and the target, on the left singular vectors U and on what the target's modes Z add to them."""
    values, target = spectrum.values, spectrum.target
    X = (spectrum.vectors[columns] * values).T
    if target is None:
        return X, np.diag(values)
    # UᵀZ = S⁻¹VᵀAᵀZ, for modes of unit length.
    products = target.products / target.lengths
    inside = spectrum.vectors.T @ products / values[:, None]
    shares, rotation = np.linalg.eigh(np.eye(len(inside.T)) - inside.T @ inside)
    # Under this, a share is mostly the error of the singular vectors.
    is_new = shares > (np.inf if spectrum.is_whole else TIE**0.5)
    lengths, rotation = np.sqrt(shares[is_new])[:, None], rotation[:, is_new].T
    outside = rotation @ (products[columns].T - inside.T @ X) / lengths
    return np.vstack([X, outside]), np.vstack([inside, rotation * lengths]) * target.lengths


def select_columns(rule: Rule, spectrum: Spectrum, k: int, counts: Array, search: Search | None) -> Selection:
    """`search` holds the greedy picks, which are the same for every k."""
    picks = None if search is None else search.picks
    if rule.method == "deim":
        picks = rule.deim_picks(spectrum.vectors, k, int(counts.max()))
    return rule.select(spectrum.vectors[:, :k], counts, picks)


def select_rows(
    rule: Rule, vectors: Array, values: Array, total: float, ranks: range, counts: Array
) -> list[Selection]:
    """A selection for each k, from left singular vectors of a matrix whose sum of squares is `total`."""
    n, count = len(vectors), int(counts.max())
    # With every row kept their order changes nothing, and there may be millions.
    if rule.method not in ("deim", "greedy") or counts.min() == n:
        return [rule.select(vectors[:, :k], counts) for k in ranks]
    rows = pool(rule, vectors, leverage_scores(vectors), _searchable(len(values), count))
    own, part = rule.within(rows), vectors[rows]
    if rule.method == "deim":
        picks = [own.deim_picks(part[:, :k], k, count) for k in ranks]
    else:
        # What the vectors leave out of a row acts as noise in its reading of them.
        left_out = total - values @ values
        noise = left_out / n if left_out > TIE**1.5 * total else 0.0
        picks = [own.greedy_picks((part * values).T, np.diag(values), 1, noise, count)] * len(ranks)
    return [rule.select(vectors[:, :k], counts, rows[p].tolist()) for k, p in zip(ranks, picks, strict=True)]

"""The folds of a cross-validation, as a few hundred rows that stand in for the data.

Regressions on some candidate columns see a block of rows only through its projection on those columns, and
through the squares that are left. So each block that the folds treat alike shrinks to about as many rows as
there are candidates, and the folds then cost no read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

import numpy as np

from ...linalg.pairwise import Pairwise
from ...linalg.roots import cholesky_root, whitening
from ...matrix import Array, Matrix, Response, side_by_side
from ...matrix.sample import design_of
from ...runtime import check_fits, memory_budget
from ...runtime.caching import cached_property
from ...validation import Split, Splits

# A random sample of this many rows, and of half as many columns, measures an error to about 1%.
SAMPLE = 8192
# A combination of the covariates with less than this share of its weight in the training rows is not seen there.
_UNSEEN = 1e-9


@dataclass(frozen=True)
class FoldData:
    """What the folds are cut from. `weighted` has each row of `matrix` times the root of its weight.

    `targets` are the ascending positions of the columns to predict, if not all. `scores` (n, k) are those of the
    weighted matrix's leading modes, for the methods whose folds find singular vectors again.
    """

    matrix: Matrix
    weighted: Matrix
    weights: Array
    splits: Splits
    center: bool
    standardize: bool
    seed: int
    targets: Array | None = None
    pairwise: Pairwise | None = None
    scores: Array | None = None

    @property
    def target_columns(self) -> Array:
        return np.arange(self.matrix.shape[1]) if self.targets is None else self.targets

    def sampled_rows(self, size: int) -> Array:
        """Ascending. Each split keeps two training rows and a held-out one."""
        if (n := len(self.weights)) <= size:
            return np.arange(n)
        firsts = [row for train, test in self.splits for row in (*train[:2], test[0])]
        return np.union1d(np.random.default_rng(self.seed).choice(n, size, replace=False), firsts)

    def sampled_targets(self, size: float, candidates: Array) -> tuple[Array, Array]:
        """About this many, drawn by their squares, and all among the candidates; and the chance that each had."""
        targets = self.target_columns
        if len(targets) <= 2 * size:
            return targets, np.ones(len(targets))
        squares = self.weighted.column_squares()[targets]
        chances = np.minimum(size / 2 * (squares / squares.sum() + 1 / len(squares)), 1)
        chances[np.isin(targets, candidates)] = 1
        is_drawn = np.random.default_rng(self.seed).random(len(chances)) < chances
        return targets[is_drawn], chances[is_drawn]

    def mean_square(self) -> float:
        """A row's sum of squares over the targets."""
        return float(self.weighted.column_squares()[self.target_columns].sum() / self.weights.sum())


@dataclass(frozen=True)
class FoldRows:
    """One fold's rows, and the weights of the real rows that they stand for.

    `coefficients` takes training rows to their regression on the `design`, of which `test_design` is the held-out
    part. `unseen` is an orthonormal basis of the levels that only the held-out rows have, and measure themselves.
    """

    split: Split
    n_train: float
    n_test: float
    design: Array
    test_design: Array
    coefficients: Array
    unseen: Array

    @classmethod
    def of(cls, split: Split, ones: Array, design: Array) -> FoldRows:
        """The columns of `design` are orthonormal over all the rows."""
        own, held = design[split.train], design[split.test]
        shares, vectors = np.linalg.eigh(own.T @ own)
        seen = vectors[:, shares > _UNSEEN]
        unseen = held @ vectors[:, shares <= _UNSEEN]
        unseen = (
            unseen @ whitening(unseen.T @ unseen).T if np.vdot(unseen, unseen) > _UNSEEN else unseen[:, :0]
        )
        n_train, n_test = (float(ones[part] @ ones[part]) for part in split)
        return cls(
            split, n_train, n_test, own, held, seen / shares[shares > _UNSEEN] @ (own @ seen).T, unseen
        )

    def parts(self, rows: Array) -> tuple[Array, Array]:
        """The training and the held-out rows, less the mean and the covariates' effects in the former."""
        train, test = rows[self.split.train], rows[self.split.test]
        effects = self.coefficients @ train
        train -= np.dot(self.design, effects)
        test -= np.dot(self.test_design, effects)
        if self.unseen.size:
            test -= self.unseen @ (self.unseen.T @ test)
        return train, test


@dataclass(frozen=True)
class StandIn:
    """Over the stand-in rows: the constant column `ones`, the `design` that each fold regresses out, and the
    candidates `X`. ``slabs()`` gives the `n_targets` target columns, some at a time, with their positions.

    `is_sample` tells that all this stands for a sample of the rows or of the targets.
    """

    splits: Callable[[], Iterator[Split]]
    ones: Array
    design: Array
    X: Array
    slabs: Callable[[], Iterator[tuple[Array, Array]]]
    n_targets: int
    is_sample: bool
    row_gram: Array | None = None

    @classmethod
    def of(cls, data: FoldData, candidates: Array, all_targets: bool = False) -> StandIn:
        (n, p), matrix, ones = data.matrix.shape, data.weighted, np.sqrt(data.weights)
        covariates = design_of(data.matrix)
        design = ones[:, None] if covariates is None else ones[:, None] * covariates
        rows = data.sampled_rows(max(SAMPLE, 50 * len(candidates)))
        blocks, known = _blocks(data.splits, rows), design.shape[1] + len(candidates)
        known += 0 if data.scores is None else data.scores.shape[1]
        height = min(sum(min(len(block), known) + 1 for block in blocks), n)
        row_gram = matrix.known_of_rows.gram if data.targets is None and height == n else None
        targets, chances = data.sampled_targets(
            np.inf if all_targets or row_gram is not None else SAMPLE / 2, candidates
        )
        if height > 1024:
            what = f"Cross-validating {len(candidates):,} columns over {len(data.splits):,} splits"
            cells = height * min(height, len(targets) + len(candidates))
            check_fits(8 * 4 * cells, what, "Pass fewer folds as cv, or cv=0")
        is_sample = len(targets) < len(data.target_columns)
        if is_sample:
            # Scaled so that sums of squares stay unbiased.
            matrix = matrix.scaled(np.bincount(targets, chances**-0.5 - 1, p) + 1)
        # A slab is held twice while it is put together, beside the totals of the pass.
        groups = np.array_split(targets, 8 * 3 * height * len(targets) // memory_budget() + 1)
        if height == n:
            X, splits = matrix.select(columns=candidates).to_dense(), partial(iter, data.splits)

            def slab(number: int) -> Array:
                is_known = np.array_equal(groups[number], candidates)
                return X if is_known else matrix.select(columns=groups[number]).to_dense()

        else:
            given = design if data.scores is None else np.hstack([design, data.scores])
            read = lru_cache(maxsize=1)(partial(_projected, matrix, given, blocks, candidates, groups, {}))
            known_rows, _, heights = read(0)
            design, X = known_rows[:, : design.shape[1]], known_rows[:, given.shape[1] :]
            splits = partial(_stand_in_splits, data.splits, blocks, heights)
            is_sample |= len(rows) < n

            def slab(number: int) -> Array:
                return read(number)[1]

        def slabs() -> Iterator[tuple[Array, Array]]:
            return ((group, slab(number)) for number, group in enumerate(groups))

        basis = design @ whitening(design.T @ design).T if data.center else design[:, :0]
        return cls(splits, design[:, 0], basis, X, slabs, len(targets), is_sample, row_gram)

    def __iter__(self) -> Iterator[FoldRows]:
        return (FoldRows.of(split, self.ones, self.design) for split in self.splits())

    @cached_property
    def Y(self) -> Array:
        """The targets, or no more columns than there are rows, with the same YYᵀ."""
        if self.row_gram is not None:
            return cholesky_root(self.row_gram).T
        slabs = (slab for _, slab in self.slabs())
        if self.n_targets <= len(self.X):
            return np.hstack(list(slabs))
        return cholesky_root(reduce(np.add, (slab @ slab.T for slab in slabs))).T


def _blocks(splits: Splits, rows: Array) -> list[Array]:
    """The sets of these rows that every split treats alike."""
    codes = np.zeros(len(rows), np.intp)
    for train, test in splits:
        roles = np.isin(rows, train, kind="table") + 2 * np.isin(rows, test, kind="table")
        codes = np.unique(4 * codes + roles, return_inverse=True)[1]
    return np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])


def _stand_in_splits(splits: Splits, blocks: list[Array], heights: list[int]) -> Iterator[Split]:
    """A block's last row holds what no regression can reach, which counts only where it is held out."""
    firsts, lasts = np.repeat([block[0] for block in blocks], heights), np.cumsum(heights) - 1
    for split in splits:
        train, test = (np.isin(firsts, part, kind="table") for part in split)
        train[lasts] = False
        yield Split(np.flatnonzero(train), np.flatnonzero(test))


def _projected(
    matrix: Matrix,
    given: Array,
    blocks: list[Array],
    candidates: Array,
    groups: list[Array],
    bases: dict[int, Array],
    number: int,
) -> tuple[Array, Array, list[int]]:
    """The stand-in rows of the `given` columns and the candidates, those of one group, and each block's count.

    It takes one read. `bases` keeps each block's basis, which must be the same for every group.
    """
    columns = np.union1d(candidates, groups[number])
    own, wanted = np.searchsorted(columns, candidates), np.searchsorted(columns, groups[number])
    view = matrix if len(columns) == matrix.shape[1] else matrix.select(columns=columns)
    units = (columns[:, None] == candidates).astype(np.float64)

    def project(block: int) -> tuple[Array, Array]:
        rows = blocks[block]
        response = view.select(rows=rows).sweep(units, _beside, first := given[rows])
        products = response.back[own]
        gram = np.block([[first.T @ first, products[:, : len(first.T)].T], [products]])
        basis = bases.setdefault(block, np.pad(whitening(gram), ((0, 1), (0, 0))))
        inside = basis @ response.back.T
        inside[-1] = np.sqrt(np.maximum(response.squares[:, 0] - np.einsum("ij,ij->j", inside, inside), 0))
        inside[-1, own] = 0
        return basis @ gram, inside if len(wanted) == len(columns) else inside[:, wanted]

    state = 8 * 3 * units.size
    known, others = zip(*side_by_side(project, range(len(blocks)), matrix, state), strict=True)
    return np.vstack(known), np.vstack(others), [len(part) for part in known]


def _beside(candidates: Array, given: Array) -> Response:
    return Response(np.hstack([given, candidates]), squares=np.ones((len(given), 1)))

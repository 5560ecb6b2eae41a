"""What gets selected: the paper's simulations, exhaustive search, and real data."""

from itertools import combinations

import numpy as np
import pytest

import xdecomp
from tests.data import read_dexter
from tests.fsa.cases import planted, support
from xdecomp.algorithms.fsa.families.margins import flip_rate
from xdecomp.datasets import make_correlated


def recoveries(task, n, true_size, runs=20, **options):
    family, found = "gaussian" if task == "regression" else "binomial", 0
    for seed in range(runs):
        data = make_correlated(n, 1000, k=true_size, task=task, random_state=seed)
        fit = data.decomp.fsa("y", family, **{"k": [true_size]} | options).sel(k=true_size)
        found += support(fit) == np.flatnonzero(data.true_coef).tolist()
    return 100 * found / runs


@pytest.mark.parametrize(
    ("task", "n", "k", "loss", "least"),
    [
        ("regression", 300, 30, None, 90),
        ("classification", 300, 10, None, 50),
        ("classification", 1000, 30, None, 50),
        ("noisy", 1000, 10, None, 65),
        ("noisy", 1000, 10, "lorenz", 85),
    ],
)
def test_the_papers_hard_simulations(task, n, k, loss, least):
    assert recoveries(task, n, k, loss=loss) >= least


def test_exchanges_are_what_beats_the_paper():
    assert 30 <= recoveries("regression", 300, 30, exchange=False) <= 85


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_path_finds_the_truth_on_its_way_down(task):
    assert recoveries(task, 1000, 10, runs=10, k=[100, 50, 20, 10, 5]) >= 80


@pytest.mark.parametrize("seed", range(5))
def test_a_small_problem_reaches_the_best_subset(seed):
    rng = np.random.default_rng(seed)
    X = make_correlated(100, 12, k=1, random_state=seed).X.values
    y = X[:, [2, 3, 8]] @ [1.0, -1.0, 0.7] + rng.normal(0, 0.5, 100)
    best = min(
        np.linalg.lstsq(np.column_stack([np.ones(100), X[:, c]]), y)[1][0] for c in combinations(range(12), 3)
    )
    assert float(xdecomp.fsa(X, y, k=3, s=0).deviance) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_wrong_labels_are_suspected_only_where_there_are_some(seed):
    rng = np.random.default_rng(seed)
    link, counts = rng.normal(0, 5, 1000), np.ones(1000)
    margins = link * np.sign(link + rng.logistic(size=1000))
    assert flip_rate(margins, counts) == 0
    assert flip_rate(margins * rng.choice([-1, 1], 1000, p=[0.06, 0.94]) / 2, counts) >= 0.03


def test_dexter():
    (X, y), (new, truth) = read_dexter(), read_dexter("valid")
    fit = xdecomp.fsa(X, np.where(y > 0, "pos", "neg"), "binomial", k=20, s=0)
    assert (fit.decomp.predict(new, k=20, type="class") != np.where(truth > 0, "pos", "neg")).mean() <= 0.11
    default = xdecomp.fsa(X, y > 0, "binomial", k=20).decomp.score(new, truth > 0)
    assert default.deviance < fit.decomp.score(new, np.where(truth > 0, "pos", "neg")).deviance


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial", "cox", "ordinal"])
def test_shared_hessians_lead_to_the_features_that_new_ones_would(family, monkeypatch):
    X, target = planted(family, n=8000, p=120)
    # Blurred copies of the planted features, which annealing confuses with them.
    X[:, 60:] = X[:, np.tile([1, 4, 6], 20)] + 0.1 * X[:, 60:]
    path = xdecomp.fsa(X, **target, k=[10, 3, 2])
    assert path.n_swaps.sum() > 0
    monkeypatch.setattr("xdecomp.algorithms.fsa.core.anneal.TRUSTED_MOVE", 0)
    monkeypatch.setattr("xdecomp.algorithms.fsa.core.exchange._ROWS_PER_COLUMN", np.inf)
    whole = xdecomp.fsa(X, **target, k=[10, 3, 2])
    assert (path.deviance < 1.002 * whole.deviance).all()
    np.testing.assert_array_equal(path.support.sel(k=3), whole.support.sel(k=3))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_true_features_replace_their_blends(family):
    found = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, coef = rng.standard_normal((12_000, 200)), rng.uniform(0.3, 1, 12)
        # Each of these predicts better than any one true feature, and no single swap can part with it.
        shares = rng.standard_normal((12, 60)) + coef[:, None] / 2
        X[:, -60:] = X[:, :12] @ (shares / np.linalg.norm(shares, axis=0)) + 0.4 * X[:, -60:]
        y = X[:, :12] @ coef + rng.logistic(size=len(X)) / 2
        found.append(xdecomp.fsa(X, y > 0 if family == "binomial" else y, family, k=12).support[:12].sum())
    assert np.mean(found) > 11

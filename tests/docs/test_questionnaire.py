"""The questionnaire walk-through's own functions, on its simulation and on a real inventory."""

import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import xdecomp
from tests.data import read_table

PAGE = Path(__file__).parents[2] / "docs" / "walkthroughs" / "questionnaire.md"


@pytest.fixture(scope="module")
def page():
    names = {}
    for example in re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        exec(example, names)
    return names


def test_the_short_form_tells_more_of_the_true_trait_at_a_lower_alpha(page):
    ours, usual, unkeyed = (
        page["report"](page["forms"][name], page["scales"], trait=page["truth"])
        for name in ("cur", "item-total", "cur, no keys")
    )
    assert ours["trait"] > usual["trait"] + 0.03
    assert ours["alpha"] < usual["alpha"] - 0.1
    assert unkeyed["trait"] < 0.5


def test_keyed_scores_follow_every_scale_of_a_real_inventory(page):
    items = read_table("bfi_items").set_index("item")
    answers, scales = read_table("bfi")[items.index], items["scale"]
    fit = xdecomp.cur(
        answers[:1400], feature_groups=scales, per_group=2, missing="pairwise", standardize=True
    )
    later, picks = answers[1400:].dropna(), fit.decomp.selected().index
    true_scales = (later * items["sign"]).T.groupby(scales).sum().T
    keyed = page["keyed"](later, items["sign"], 1, 6)
    assert page["by_scale"](keyed[picks], scales).corrwith(true_scales).min() > 0.75
    assert page["by_scale"](later[picks], scales).corrwith(true_scales).min() < 0
    # Standardised, α follows from the mean correlation between items (Spearman and Brown).
    own = keyed.loc[:, scales == "agree"]
    mean = (own.corr().to_numpy().sum() - 5) / 20
    assert_allclose(page["alpha"](own / own.std()), 5 * mean / (1 + 4 * mean))

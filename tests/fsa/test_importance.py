"""`importance` is the standard deviation of a feature's, or a group's, part of the linear predictor."""

import numpy as np
import pandas as pd
import pytest

import xdecomp

FEATURES = ["zone", "area", "noise"]


def houses(order):
    """The zone "rare" lies far below the others, but has three houses, so area matters more."""
    rng = np.random.default_rng(0)
    zone = np.append(["rare"] * 3, rng.choice(["b", "c", "d"], 397))
    table = pd.DataFrame(rng.normal(size=(400, 3)), columns=["area", "noise", "age"])
    price = table.area + 2 * table.age - 3 * (zone == "rare") + 0.3 * (zone == "c") + rng.normal(0, 0.1, 400)
    return table.assign(zone=pd.Categorical(zone, order), price=price)


@pytest.mark.parametrize("order", [["rare", "b", "c", "d"], ["c", "d", "rare", "b"]])
def test_a_category_has_one_importance_whichever_level_is_the_baseline(order):
    table = houses(order)
    found = xdecomp.fsa(table, "price", k=2, variables=FEATURES, adjust="age").decomp.selected()
    assert found.group.tolist() == ["area", "zone", "zone", "zone"]
    part = sum(found.coef[f"zone={level}"] * (table.zone == level) for level in order[1:])
    np.testing.assert_allclose(found.importance, [found.coef["area"] * table.area.std(), *[part.std()] * 3])
    assert part.std() == pytest.approx(0.3, abs=0.03)


def test_covariates_are_listed_apart():
    table = houses(["rare", "b", "c", "d"])
    fit = xdecomp.fsa(table, "price", k=[1, 2], variables=FEATURES, adjust="age")
    assert "age" not in fit.decomp.selected().index
    covariates = fit.decomp.selected(axis="covariates")
    assert covariates.coef.to_dict() == {"age": pytest.approx(2, abs=0.02)}
    assert covariates.importance["age"] == pytest.approx(covariates.coef["age"] * table.age.std())


def test_members_of_a_group_that_cancel_matter_little():
    table = houses(["rare", "b", "c", "d"]).assign(twin=lambda table: table.age + table.noise / 20)
    table["price"] = table.area + 5 * (table.twin - table.age)
    groups = {"age": "pair", "twin": "pair", "area": ""}
    fit = xdecomp.fsa(table, "price", k=[2, 0], variables=list(groups), feature_groups=groups)
    np.testing.assert_allclose(
        fit.decomp.selected(2).importance, [table.area.std(), *[table.noise.std() / 4] * 2]
    )
    assert fit.sel(k=2).decomp.summary().table.index.tolist() == ["area", "pair"]


def test_a_path_lists_a_feature_that_larger_models_drop():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "sum"])
    table = table.assign(y=table.a + table.b, sum=table.a + table.b + table["sum"] / 3)
    found = xdecomp.fsa(table, "y", k=[1, 2]).decomp.selected()
    assert found[["smallest_k", "largest_k"]].loc[["sum", "a"]].values.tolist() == [[1, 1], [2, 2]]
    np.testing.assert_allclose(found.coef, 1, atol=0.1)


def test_the_effect_of_a_gap_is_listed_beside_its_feature():
    table = houses(["rare", "b", "c", "d"])[["area"]].assign(price=lambda table: table.area)
    table.loc[::5] = np.nan, 4
    found = xdecomp.fsa(table, "price", k=1, missing="indicator").decomp.selected()
    np.testing.assert_allclose(found[["coef", "gap_coef"]], [[1, 4 - table.area.mean()]])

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

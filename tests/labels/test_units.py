"""Numbers keep their units between a fit and its use."""

import numpy as np
import pytest

import xdecomp


@pytest.mark.parametrize("feature_weights", [None, np.linspace(0.5, 2, 20)])
def test_prediction_sd_is_in_the_units_of_predict(feature_weights):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(900, 3)) @ rng.normal(size=(3, 20)) + 0.5 * rng.normal(size=(900, 20))
    values *= np.geomspace(0.1, 1000, 20)
    fit = xdecomp.cur(values[:400], n_columns=4, standardize=True, feature_weights=feature_weights)
    errors = np.abs(fit.decomp.predict(values[400:]) - values[400:])
    covered = (errors < 1.96 * fit.prediction_sd).mean("observation")[fit.column_order == 0]
    assert covered.min() > 0.9
    assert covered.max() < 0.99

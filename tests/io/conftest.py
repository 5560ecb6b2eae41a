import numpy as np
import pytest
import scipy.sparse as sp


@pytest.fixture
def matrix():
    """60 by 40, with empty rows at both ends and in the middle."""
    dense = sp.random_array((60, 40), density=0.2, rng=np.random.default_rng(0)).toarray()
    dense[[0, 1, 30, 59]] = 0
    return sp.csr_array(dense)

"""Real data and the R packages' answers. The files belong to others, and live outside the repository."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

FOLDER = Path(os.environ.get("XDECOMP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_path(name):
    path = FOLDER / name
    if not path.exists():
        reason = f"{path} is missing; set XDECOMP_TEST_DATA to the folder of test data"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path


@cache
def _table(name):
    return pd.read_csv(data_path(f"{name}.csv.gz"))


def read_table(name):
    return _table(name).copy()


def reference(name):
    return json.loads(data_path(f"../reference/{name}.json").read_text())


def read_dexter(split="train"):
    """The word counts as a CSR array, and the labels."""
    counts = sp.dok_array((300, 20_000))
    for row, line in enumerate(data_path(f"dexter/dexter_{split}.data").read_text().splitlines()):
        for pair in line.split():
            index, value = pair.split(":")
            counts[row, int(index) - 1] = float(value)
    return counts.tocsr(), np.loadtxt(data_path(f"dexter/dexter_{split}.labels"))

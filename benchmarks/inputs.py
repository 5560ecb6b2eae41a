"""What each kind of input costs beside the plain array: ``python -m benchmarks.inputs``."""

from __future__ import annotations

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import anndata
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse as sp

import xdecomp

Case = tuple[str, Callable[[], Any]]


def tables() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 200_000)).T
    y = values[:, :10].sum(axis=1) + rng.normal(size=len(values))
    table = pd.DataFrame(values, columns=[f"x{j}" for j in range(200)], copy=False)
    fit = partial(xdecomp.fsa, y=y, k=10)
    model = fit(table)
    kinds: dict[str, Callable[[], Any]] = {
        "NumPy": lambda: values,
        "pandas": lambda: table,
        "Polars": lambda: pl.from_pandas(table),
        "Arrow": lambda: pa.Table.from_pandas(table),
        "dask array": lambda: da.from_array(values, (25_000, -1)),
        "dask DataFrame": lambda: dd.from_pandas(table, npartitions=8),
    }
    for name, make in kinds.items():
        data = make()
        yield f"fsa, {name}", partial(fit, data)
        yield f"predict, {name}", lambda data=data: model.decomp.predict(data).compute()
    yield "fsa, pandas, a mask of 190 columns", partial(fit, table, variables=np.arange(200) < 190)
    coded = table.assign(site=pd.Categorical(rng.integers(20, size=len(table))))
    yield "fsa, pandas, a column of 20 levels", partial(fit, coded, variables=list(coded))


def cells() -> Iterator[Case]:
    counts = sp.csr_matrix(sp.random_array((50_000, 20_000), density=0.01, rng=0, dtype=np.float32))
    adata = anndata.AnnData(counts, layers={"counts": counts})
    adata.raw = adata
    fit = partial(xdecomp.fsa, y=counts[:, :10].toarray().sum(axis=1), k=10, s=0)
    yield "fsa, SciPy", partial(fit, counts)
    yield "fsa, a layer", lambda: fit(xdecomp.as_dataarray(adata, layer="counts"))
    yield "fsa, raw", partial(fit, adata.raw)
    yield "annotate", partial(fit(adata).decomp.annotate, adata)


if __name__ == "__main__":
    for cases in (tables, cells):
        for name, call in cases():
            print(f"{name:40}{min(timeit.repeat(call, number=1, repeat=2)):7.3f} s", flush=True)

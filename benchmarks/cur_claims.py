"""CUR's claimed errors, and its targets, seasons, sites and gaps, on real data: python -m benchmarks.cur_claims

Name one of `TABLES` to print only that.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

import xdecomp

from .cur_quality import _field, _figures, _print
from .harness import DATA, read_table

_SPLITS = 8


def _repeated_splits() -> Iterator[tuple[str, list[tuple[np.ndarray, np.ndarray]], bool]]:
    """Tables are split 70/30 at random. Of a field, each window of times is followed by the times that judge it."""

    def numbers(name: str, *dropped: str) -> np.ndarray:
        return read_table(name).drop(columns=list(dropped)).select_dtypes("number").dropna().to_numpy(float)

    for name, values in {
        "zipcode": numbers("zipcode", "label")[:2000],
        "prostate": numbers("prostate", "label"),
        "sorlie": numbers("sorlie", "time", "status"),
        "Big Five": numbers("big5"),
        "leukaemia": np.load(DATA / "allaml.npz")["X"].astype(float),
        "CITE-seq counts": np.load(DATA / "citeseq.npz")["X"][::4].astype(float),
        "corn spectra": np.load(DATA / "nir.npz")["corn_X"].astype(float),
        "gasoline spectra": np.load(DATA / "nir.npz")["gas_X"].astype(float),
    }.items():
        shuffled = (np.random.default_rng(seed).permutation(values) for seed in range(_SPLITS))
        yield name, [tuple(np.split(rows, [int(0.7 * len(rows))])) for rows in shuffled], False
    for name, file, variable, size, later in (
        ("OSTIA", "ostia_monthly.nc", "surface_temperature", 36, 12),
        ("Pacific winters", "sst_ndjfm_anom.nc", "sst", 33, 10),
        ("A1B air temperature", "A1B_north_america.nc", "air_temperature", 80, 20),
    ):
        values = _field(file, variable).values
        starts = np.linspace(0, len(values) - size - later, _SPLITS).astype(int)
        yield name, [tuple(np.split(values[start : start + size + later], [size])) for start in starts], True


def claims() -> None:
    def row(name: str, splits: list[tuple[np.ndarray, np.ndarray]], time: bool) -> list[str]:
        errors = np.zeros((2, 3))
        for (train, test), (place, count) in product(splits, enumerate((10, 30))):
            fit = xdecomp.cur(train, n_columns=count, rows=1, time=time, progress=False)
            errors[place] += fit["cv_error"].values[-1], *fit.decomp.score(test)[["rmse", "null_rmse"]]
        ratios = (
            ", ".join(f"{ratio:.2f}" for ratio in errors[:, top] / errors[:, top + 1]) for top in (0, 1)
        )
        return ["{}, {:,} × {:,}".format(name, *splits[0][0].shape), *ratios]

    _print(["trained on", "claimed / true", "true / the mean's"], (row(*each) for each in _repeated_splits()))


def _ostia() -> tuple[xr.DataArray, xr.DataArray]:
    sst = xr.load_dataset(DATA / "ostia_monthly.nc")["surface_temperature"]
    return sst[:40], sst[40:]


def target() -> None:
    """The error within the Niño 3.4 region, where no sensor may go."""
    past, future = _ostia()
    nino = (past.longitude >= 190) & (past.longitude <= 240)

    def row(count: int) -> list[str]:
        plain, aimed = (past.decomp.cur(n_columns=count, exclude=nino, target=own) for own in (None, nino))
        error = np.sqrt(((plain.decomp.predict(future) - future) ** 2).where(nino).mean())
        figures = error, aimed.decomp.score(future)["rmse"], aimed["cv_error"][-1]
        return [str(count), *(f"{value:.3f}" for value in figures)]

    _print(["sensors", "without `target`", "with `target`", "its `cv_error`"], map(row, (5, 10, 20, 30)))


def _colorado(first: int, last: int, share: float) -> tuple[xr.Dataset, xr.Dataset]:
    """Those years and the later ones, at the stations that have this share of their months from the first year on."""
    months = xr.load_dataset(DATA / "colorado_monthly.nc").sel(time=slice(str(first), None))
    months = months.sel(station=(months.to_dataarray().notnull().mean("time") > share).all("variable"))
    return months.sel(time=slice(str(last))), months.sel(time=slice(str(last + 1), None))


def seasons() -> None:
    def row(name: str, past: xr.DataArray, future: xr.DataArray) -> list[str]:
        scores = pd.DataFrame(
            past.decomp.cur(n_columns=count, adjust=adjust, missing=missing).decomp.score(future)
            for missing in ["pairwise" if "station" in past.dims else "raise"]
            for adjust, count in product((None, "time.month"), (3, 10))
        )
        errors, nulls = scores["rmse"], scores["null_rmse"]
        return [name, _figures(nulls[:1]), _figures(nulls[3:]), _figures(errors[:2]), _figures(errors[2:])]

    titles = ["trained on", "the mean", "the monthly means", "raw", '`adjust="time.month"`']
    colorado = (part["tmax"] for part in _colorado(1950, 1985, 0.9))
    _print(titles, [row("OSTIA, 40 months", *_ostia()), row("Colorado's maxima, 1950 to 1985", *colorado)])


_PERIODS = (1931, 1980, 0.7), (1950, 1977, 0.8), (1950, 1985, 0.9), (1960, 1989, 0.8)


def gaps() -> None:
    def row(first: int, last: int, share: float) -> list[str]:
        past, future = (part["tmax"] for part in _colorado(first, last, share))
        fits = [past.decomp.cur(n_columns=20, missing=missing) for missing in ("mean", "pairwise")]
        errors = (_figures([fit["cv_error"][-1], fit.decomp.score(future)["rmse"]]) for fit in fits)
        return [f"{first} to {last}, {past.sizes['station']} stations", *errors]

    _print(
        ["trained on", '`"mean"`: claimed, later', '`"pairwise"`: claimed, later'],
        (row(*p) for p in _PERIODS),
    )


def sites() -> None:
    """All three variables are read at the stations, however those were picked."""

    def row(first: int, last: int, share: float) -> list[str]:
        past, future = _colorado(first, last, share)
        options = {"n_columns": 10, "missing": "pairwise", "standardize": True}
        choices = [None, *(list(past[name].decomp.cur(**options).decomp.selected().index) for name in past)]
        fits = (past.decomp.cur(together="variable", include=chosen, **options) for chosen in choices)
        errors = (f"{fit.decomp.score(future)['rmse']:.3f}" for fit in fits)
        return [f"{first} to {last}, {past.sizes['station']} stations", *errors]

    _print(["trained on", "`together`", "by `tmax`", "by `tmin`", "by `ppt`"], (row(*p) for p in _PERIODS))


TABLES = {table.__name__: table for table in (claims, target, seasons, gaps, sites)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()

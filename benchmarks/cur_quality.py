"""Held-out error of CUR's selections on real data, beside pysensors and skmatter: python -m benchmarks.cur_quality

Name one of `TABLES` to print only that.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

import xdecomp
from xdecomp.algorithms.cur.selection import METHODS

from .harness import DATA, read_table

COUNTS = (10, 30, 50)


def _field(file: str, name: str) -> xr.DataArray:
    """The cells with values, along one dimension."""
    field = xr.load_dataset(DATA / file)[name].astype(float)
    return field.stack(cell=field.dims[1:]).dropna("cell")


def _splits() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Fields are split in time, and tables at random. The constants were set on the first three alone."""

    def shuffled(name: str, *dropped: str) -> np.ndarray:
        values = read_table(name).drop(columns=list(dropped)).select_dtypes("number").to_numpy(float)
        return np.random.default_rng(0).permutation(values)

    air = _field("A1B_north_america.nc", "air_temperature").values
    for name, values, size in (
        ("OSTIA", _field("ostia_monthly.nc", "surface_temperature").values, 40),
        ("Pacific winters", _field("sst_ndjfm_anom.nc", "sst").values, 35),
        ("zipcode", shuffled("zipcode", "label"), 1000),
        ("A1B air temperature", air[:100], 45),
        ("A1B air temperature", air, 160),
        ("prostate", shuffled("prostate", "label"), 70),
        ("sorlie", shuffled("sorlie", "time", "status"), 80),
        ("Big Five", shuffled("big5"), 350),
    ):
        yield f"{name}, {size:,} × {values.shape[1]:,}", values[:size], values[size:]


def _rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def _pysensors(
    train: np.ndarray, test: np.ndarray, count: int, cost: np.ndarray | None = None
) -> Iterator[tuple]:
    """The sensors and the errors of each setting: as many modes as sensors, or half, with and without its prior."""
    from pysensors import SSPOR, basis, optimizers

    mean, most = train.mean(axis=0), min(count, len(train) - 1)
    for modes, method in product((most, most // 2) if cost is None else (most,), (None, "unregularized")):
        optimizer = optimizers.QR() if cost is None else optimizers.CCQR(cost)
        model = SSPOR(basis.SVD(modes, random_state=0), optimizer, count).fit(train - mean, seed=0)
        sensors = model.selected_sensors
        yield sensors, model.predict((test - mean)[:, sensors], method) + mean - test


def _skmatter(train: np.ndarray, test: np.ndarray, count: int) -> float:
    """It only selects, so its picks get a cross-validated ridge regression."""
    from sklearn.linear_model import RidgeCV
    from skmatter.feature_selection import CUR

    centred = train - train.mean(axis=0)
    picks = CUR(n_to_select=count, random_state=0).fit(centred).selected_idx_
    ridge = RidgeCV(np.logspace(-5, 2, 15) * np.mean(centred**2) * len(train)).fit(train[:, picks], train)
    errors = ridge.predict(test[:, picks]) - test
    errors[:, picks] = 0
    return _rmse(errors)


def _print(titles: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    titles = list(titles)
    print(f"| {' | '.join(titles)} |\n|{' --- |' * len(titles)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def _figures(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.3f}" for value in values)


def peers() -> None:
    def row(name: str, train: np.ndarray, test: np.ndarray) -> list[str]:
        data = xr.DataArray(train, dims=("row", "cell"))
        if name.startswith(("OSTIA", "Pacific", "A1B")):
            data = data.assign_coords(row=pd.date_range("2000", periods=len(train)))
        fits = [xdecomp.cur(data, n_columns=count, progress=False) for count in COUNTS]
        return [
            name,
            _figures(fit.decomp.score(test)["rmse"] for fit in fits),
            _figures(fit["cv_error"][-1] for fit in fits),
            _figures(min(_rmse(errors) for _, errors in _pysensors(train, test, count)) for count in COUNTS),
            _figures(_skmatter(train, test, count) for count in COUNTS),
            _figures([_rmse(test - train.mean(axis=0))]),
        ]

    titles = ["trained on", "`cur`", "its `cv_error`", "pysensors, best of four", "skmatter", "the mean"]
    _print(titles, (row(*split) for split in _splits()))


def methods() -> None:
    field = _field("ostia_monthly.nc", "surface_temperature")

    def row(method: str) -> list[str]:
        fits = [xdecomp.cur(field[:40], n_columns=count, method=method) for count in COUNTS]
        return [f"`{method}`", _figures(fit.decomp.score(field[40:])["rmse"] for fit in fits)]

    _print(["method", "OSTIA"], map(row, METHODS))


def barred() -> None:
    """The error within the Niño 3.4 region, where no sensor may go."""
    field = _field("ostia_monthly.nc", "surface_temperature")
    region, (train, test) = (
        ((field.longitude >= 190) & (field.longitude <= 240)).values,
        np.split(field.values, [40]),
    )

    def row(count: int) -> list[str]:
        errors = (
            xdecomp.cur(field[:40], n_columns=count, exclude=region).decomp.predict(field[40:]) - test
        ).values
        theirs = [_rmse(errors[:, region]) for _, errors in _pysensors(train, test, count, 1e6 * region)]
        null = _rmse((test - train.mean(axis=0))[:, region])
        return [str(count), *(f"{value:.3f}" for value in (_rmse(errors[:, region]), min(theirs), null))]

    _print(["sensors", "`cur`", "pysensors `CCQR`, best of two", "the mean"], map(row, (10, 20, 30)))


def costs() -> None:
    """A sensor costs 1 at the coast, and 10 farthest from it. We get the budget that pysensors spends."""
    from scipy.ndimage import distance_transform_edt

    field = _field("ostia_monthly.nc", "surface_temperature")
    distance = distance_transform_edt(
        xr.load_dataset(DATA / "ostia_monthly.nc")["surface_temperature"][0].notnull()
    )
    cost, (train, test) = 1 + 9 * distance[distance > 0] / distance.max(), np.split(field.values, [40])

    def row(count: int, weight: float) -> list[str]:
        runs = list(_pysensors(train, test, count, weight * cost))
        spent = cost[runs[0][0]].sum()
        fit = xdecomp.cur(field[:40], cost=cost, max_cost=spent)
        ours, theirs = fit.decomp.score(field[40:])["rmse"], min(_rmse(errors) for _, errors in runs)
        return [
            f"{spent:.0f}",
            f"{ours:.3f} ({int(fit['n_columns'])})",
            f"{theirs:.3f} ({count}, {weight:g})",
        ]

    titles = ["spent", "`cur` (sensors)", "pysensors `CCQR` (sensors, weight of cost)"]
    _print(titles, (row(*setting) for setting in product((5, 10, 20, 30), (1, 0.03, 0.003, 0))))


def questionnaire() -> None:
    """Short scores in held-out people, over 20 splits: their correlation with the whole scale, α and coverage."""
    _short_forms("bfi", read_table("bfi_items").set_index("item"), 2)
    # These answers come keyed.
    _short_forms(
        "big5",
        read_table("big5_items").set_index("item").rename(columns={"trait": "scale"}).assign(sign=1),
        6,
    )


def _short_forms(table: str, items: pd.DataFrame, count: int) -> None:
    raw, scales = read_table(table)[items.index], items["scale"]
    answers = raw * items["sign"]

    def by_scale(people: pd.DataFrame) -> pd.DataFrame:
        return people.T.groupby(scales).mean().T

    def alpha(own: pd.DataFrame) -> float:
        return len(own) / (len(own) - 1) * (1 - own.var(axis=1).sum() / own.sum().var())

    def covered(train: pd.DataFrame, test: pd.DataFrame, chosen: pd.Index) -> float:
        """The share of all the answers' variance that a regression on these items explains."""
        train, test = train - train.mean(), test - train.mean()
        errors = test.to_numpy() - test[chosen].to_numpy() @ np.linalg.lstsq(train[chosen], train)[0]
        return 1 - np.sum(errors**2) / np.sum(test.to_numpy() ** 2)

    results = []
    for seed in range(20):
        train = answers.sample(frac=0.5, random_state=seed)
        test = answers.drop(train.index).dropna()
        totals = by_scale(train)[scales].set_axis(items.index, axis=1)
        fit = xdecomp.cur(raw.loc[train.index], feature_groups=scales, per_group=count, missing="pairwise")
        picks = fit.decomp.selected().index
        forms = {"`cur`": test[picks], "`cur`, without the keys": raw.loc[test.index, picks]}
        for name, total in (
            ("item-total", totals),
            ("corrected item-total", scales.map(scales.value_counts()) * totals - train),
        ):
            forms[name] = test[train.corrwith(total).sort_values().groupby(scales).tail(count).index]
        forms["all items"] = test
        results.append(
            [
                [
                    by_scale(form).corrwith(by_scale(test)).mean(),
                    form.T.groupby(scales).apply(alpha).mean(),
                    covered(train.dropna(), test, form.columns),
                ]
                for form in forms.values()
            ]
        )
    rows = zip(forms, np.mean(results, axis=0), strict=True)
    _print([table, "correlation", "α", "covered"], [[name, *(f"{x:.3f}" for x in own)] for name, own in rows])


TABLES = {table.__name__: table for table in (peers, methods, barred, costs, questionnaire)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()

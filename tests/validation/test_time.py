"""What counts as along time."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

from xdecomp.labels import names_in, open_table
from xdecomp.labels.fitting.folds import sampling_of, warn_if_ordered
from xdecomp.matrix import Matrix
from xdecomp.validation import Sampling

pytestmark = pytest.mark.filterwarnings("ignore:Left out because")

VALUES = np.random.default_rng(0).normal(size=(12, 3))
ROWS, MIXED = np.arange(12), np.random.default_rng(0).permutation(12)
DATES = pd.date_range("2001-01-01", periods=12, freq="MS")


def ranks(data, time=None, dim=None):
    table = open_table(data, dim, None, names_in(time))
    found = sampling_of(table, table.layout.observations, None, time).time
    return None if found is None else found.tolist()


def array(dim="sample", **coords):
    return xr.DataArray(VALUES, dims=(dim, "x"), coords={name: (dim, v) for name, v in coords.items()})


def table(**columns):
    return pd.DataFrame(VALUES, columns=list("abc")).assign(**columns)


@pytest.mark.parametrize("name", ["time", "Year", "date", "t", "time2", "valid_time", "TimeStep", "days"])
def test_a_dimension_is_known_by_its_name(name):
    assert ranks(array(name)) == ROWS.tolist()
    assert ranks(array(name, **{name: MIXED * 0.5})) == MIXED.tolist()
    assert ranks(table().set_axis(pd.Index(MIXED, name=name))) == MIXED.tolist()
    assert ranks(array(name), time=False) is None


@pytest.mark.parametrize("name", ["sample", "candidate", "mineral", "sentiment", "t_cell"])
def test_other_names_are_not(name):
    assert ranks(array(name, **{name: ROWS})) is None


def test_text_labels_keep_their_own_order_unless_they_are_dates():
    assert ranks(array("month", month=DATES.month_name())) == ROWS.tolist()
    assert ranks(array("month", month=DATES[MIXED].strftime("%Y-%m"))) == MIXED.tolist()


def test_the_parts_of_a_date_go_from_the_coarsest():
    index = pd.MultiIndex.from_arrays([MIXED % 4, MIXED // 4], names=["month", "year"])
    assert ranks(table().set_axis(index)) == MIXED.tolist()
    assert ranks(table(m=MIXED % 4, y=MIXED // 4), ["y", "m"]) == MIXED.tolist()


@pytest.mark.parametrize(
    "dates",
    [
        DATES,
        DATES.tz_localize("UTC"),
        DATES.strftime("%Y-%m-%d"),
        DATES.date,
        DATES.to_period(),
        xr.date_range("2001", periods=12, calendar="360_day", use_cftime=True),
    ],
    ids=["plain", "zoned", "text", "date", "period", "cftime"],
)
def test_dates_beside_the_data_count_where_the_rows_stand_in_their_order(dates):
    for holder in (table, array, lambda **own: xr.Dataset({"v": array(), "when": ("sample", own["when"])})):
        assert ranks(holder(when=dates)) == ROWS.tolist()
        assert ranks(holder(when=dates[::-1])) == ROWS[::-1].tolist()
        assert ranks(holder(when=dates[MIXED])) is None
        assert ranks(holder(when=dates[MIXED]), "when") == MIXED.tolist()


def test_what_is_no_clock():
    # Sorted survival times, a few batches, and one date for all.
    assert ranks(array(time=ROWS * 1.5)) is None
    assert ranks(table(run=DATES[ROWS // 4])) is None
    assert ranks(array().expand_dims(time=DATES[:1]), dim=["time", "sample"]) is None


def test_members_share_their_times():
    members = xr.concat([array("step", when=DATES)] * 2, "member")
    assert ranks(members, dim=["member", "step"]) == ROWS.tolist() * 2
    assert ranks(members, "step", dim=["member", "step"]) == ROWS.tolist() * 2


def test_the_argument():
    assert ranks(VALUES, True) == ROWS.tolist()
    assert open_table(pd.DataFrame(VALUES), reserved=names_in(True, False)).store.shape == (12, 3)
    assert ranks(VALUES, MIXED) == MIXED.tolist()
    assert ranks(array("time", time=DATES), "time.quarter") == (ROWS // 3).tolist()
    seasons = pd.Categorical.from_codes(ROWS % 3, ["spring", "summer", "autumn"], ordered=True)
    assert ranks(table(season=seasons), "season") == (ROWS % 3).tolist()
    for values, cause in [
        (DATES.strftime("%d/%m/%Y"), "text whose order is not known"),
        (np.where(ROWS == 3, np.nan, ROWS), "1 missing values, at 3"),
        (np.ones(12), "the same for every observation"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ranks(table(when=values), "when")


def warns(features, target=None, time=None, **ties):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_if_ordered(Sampling(len(features), **ties), time, Matrix.of(features), target)
    return any("time=True" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("n", [50, 3000])
def test_a_record_with_no_named_time_is_noticed_but_a_sorted_table_is_not(n):
    rng = np.random.default_rng(n)
    smooth = gaussian_filter1d(rng.normal(size=(n, 60)), 3, axis=0)
    assert warns(smooth)
    assert warns(smooth[:, 1:], smooth[:, 0])
    assert not warns(smooth, rng.normal(size=n))
    assert not warns(smooth, time=False)
    assert not warns(smooth, groups=np.arange(n) // 10)
    # Every column correlates with the sorted one by 0.93, and so with its own next row by 0.86.
    key = np.sort(rng.normal(size=n))
    assert not warns(key[:, None] + 0.4 * rng.normal(size=(n, 60)), key)


def test_gaps_and_stray_cells_among_dates():
    assert ranks(table(when=DATES.where(ROWS != 3))) == [0, 1, 2, 2, *range(3, 11)]
    assert ranks(table(when=[*DATES.date[:-1], "unknown"])) is None

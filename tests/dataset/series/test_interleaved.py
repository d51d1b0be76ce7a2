"""Windows do not mix series that share their times, and one series whose times repeat is not taken for several."""

from itertools import product

import datasets
import numpy as np
import pandas as pd
import pytest

import stoker
from stoker import from_arrays, read_table
from stoker.core.errors import Refusal

DAYS = pd.date_range("2020-01-01", periods=20)


def grid(**columns):
    frame = pd.DataFrame(product(*columns.values()), columns=list(columns))
    return frame.assign(x=np.arange(len(frame)))


@pytest.mark.parametrize("by", [None, "date"])
@pytest.mark.parametrize("shops", [["a", "b"], [7, 3, 5], [1.0, 2.0]], ids=str)
@pytest.mark.parametrize("dates", [DAYS, DAYS[:4], DAYS[::-1], DAYS.strftime("%d/%m/%Y"), range(2000, 2020)])
def test_series_that_share_their_times_are_refused_and_the_advice_works(dates, shops, by):
    frame = grid(date=dates, shop=shops)
    data, oldest = read_table(frame), frame[frame.shop == shops[0]].x.tolist()[:: -1 if dates[0] == DAYS[-1] else 1]

    with pytest.raises(Refusal, match=r"group='shop'.*by=False"):
        data.windows(3, horizon=1, by=by)
    assert oldest[:3] in data.windows(3, horizon=1, group="shop", by=by).column("x").tolist()
    assert data.windows(3, by=False)[0]["x"].tolist() == [0, 1, 2]
    assert len(data.windows(1, by=by)) == len(frame)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.sample(frac=0.85, random_state=0).sort_values("date"),
        lambda f: f[(f.shop == "a") | (f.date > DAYS[13])],
        lambda f: pd.concat([f, f[9:10]]).sort_values("date"),
        lambda f: f.assign(size=f.x % 3)[["size", "date", "shop"]],
        lambda f: f.assign(delivery_time=f.x % 3 * 100 + f.x, hours_open=8 + f.x % 3),
        lambda f: f.assign(opened=DAYS[f.x % 3], weekday=f.date.dt.day_name()),
        lambda f: grid(date=DAYS, hour=range(24), shop="ab"),
        lambda f: grid(date=DAYS, shop="ab", hour=range(24)),
        lambda f: grid(year=[2020, 2021], month=range(1, 13), shop="ab"),
    ],
    ids=["holes", "late", "twice", "numbers", "durations", "dates", "hours", "days of hours", "months"],
)
def test_so_are_untidy_tables_of_them(change):
    with pytest.raises(Refusal, match="group='shop'"):
        read_table(change(grid(date=DAYS, shop="abc"))).windows(3)


def test_so_are_series_whose_column_was_left_out_or_is_of_another_library():
    frame = grid(date=DAYS, shop="ab")

    for data in (read_table(frame).select("x"), stoker.from_dataset(datasets.Dataset.from_pandas(frame))):
        with pytest.raises(Refusal, match="group='shop'"):
            data.windows(3)


def test_series_that_several_columns_name_are_refused():
    with pytest.raises(Refusal, match=r"each 'item' and 'shop' and 'land'.*group="):
        read_table(grid(date=DAYS, land="xy", shop=range(3), item="abcd")).windows(3)


def test_sorting_by_date_does_not_mix_series_that_stood_apart():
    stacked = read_table(grid(shop="ab", date=DAYS))
    parts = stoker.concat(*(from_arrays(date=DAYS, x=range(n, n + 20)) for n in (0, 20)))

    for data, message in ((stacked, "group='shop'"), (parts, "each part of the concat")):
        assert len(data.windows(3)) == 2 * 18
        with pytest.raises(Refusal, match=message):
            data.windows(3, by="date")


@pytest.mark.parametrize("by", [None, "date"])
@pytest.mark.parametrize(
    "within",
    [
        {"hour": range(24)},
        {"hour": range(6), "minute": [0, 30]},
        {"SettlementPeriod": range(1, 49)},
        {"period": ["morning", "noon", "evening"]},
        {"shift": "ABC"},
        {"at": ["9:00", "12:00"]},
        {"weekday": ["Mon", "Tue", "Wed"]},
    ],
    ids=str,
)
def test_the_parts_of_a_period_are_one_series(within, by):
    frame = grid(date=DAYS, **within)
    frame["tariff"] = frame.x % (len(frame) // len(DAYS))

    assert read_table(frame).windows(len(frame), by=by)[0]["x"].tolist() == frame.x.tolist()


@pytest.mark.parametrize("seed", range(10))
def test_so_are_hours_without_a_column_and_events_that_share_a_time(seed):
    random, hours = np.random.default_rng(seed), pd.date_range("2020-01-01", periods=240, freq="h")
    readings = {"temp": random.integers(0, 30, 240), "sun": np.sin(hours.hour), "weekday": hours.day_name()}
    kinds = {"kind": random.choice(["view", "click", "buy"], 240), "user": random.integers(0, 40, 240)}

    for columns in (
        {"date": hours.normalize(), **readings},
        {"date": hours.normalize(), "at": hours, "tariff": hours.hour},
        {"timestamp": np.arange(240) // 2, **kinds},
        {"timestamp": np.arange(240) // 2, "kind": ["view", "click", "buy"] * 80},
        *({"at": hours[np.sort(random.integers(0, times, 240))], **kinds} for times in (5, 60, 240)),
    ):
        assert from_arrays(x=range(240), **columns).windows(240)[0]["x"].tolist() == list(range(240))

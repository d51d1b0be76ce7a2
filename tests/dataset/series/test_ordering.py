"""Windows run forward in time and bridge no gap, and a split by time holds out what is later."""

from itertools import pairwise

import datasets
import numpy as np
import pandas as pd
import pytest

import stoker
from stoker import DataError, StokerWarning, from_arrays, read_table

DAYS = pd.date_range("2023-12-25", periods=20)
SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M:%S", "%b %d %Y", "%Y-%m-%dT%H:%M+02:00", "%Y/%m/%d"]


def spans(windows):
    return [[*sample["x"].tolist(), *sample.get("x_next", np.empty(0)).tolist()] for sample in windows]


def runs(kept, span, step=1):
    """Every run of consecutive numbers."""
    candidates = (list(range(first, first + span * step, step)) for first in sorted(kept))
    return [run for run in candidates if set(run) <= set(kept)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dated", [False, True])
def test_no_window_bridges_rows_that_were_left_out(seed, dated):
    keep = np.random.default_rng(seed).random(20) < 0.85
    data = from_arrays(x=range(20), **({"date": DAYS} if dated else {}))
    kept = np.flatnonzero(keep).tolist()

    for rows in (
        data.subset(keep),
        data.filter(lambda s: keep[s["x"]]).map(lambda s: {}).select("x"),
        data.subset(keep).subset(slice(None)).cache(),
        stoker.concat(data.subset(keep[:10].nonzero()[0]), data.subset(keep[10:].nonzero()[0] + 10)),
    ):
        assert spans(rows.windows(2, horizon=1)) == runs(kept, 3)


def test_gaps_are_found_within_each_group_however_the_groups_are_interleaved():
    shop = np.random.default_rng(0).integers(0, 2, 40)
    x = np.where(shop, 100 + shop.cumsum(), (1 - shop).cumsum())
    data = from_arrays(x=x, store=shop).subset(x % 100 != 7).rename(store="shop")

    assert sorted(spans(data.windows(3, group="shop"))) == runs(x[x % 100 != 7].tolist(), 3)
    one = data.filter(lambda s: s["shop"] == 1)
    assert spans(one.windows(3, group="shop")) == runs(one.column("x").tolist(), 3)


def test_one_series_taken_from_a_table_of_several_has_no_gaps():
    frame = pd.DataFrame({"x": np.arange(20).repeat(2), "date": DAYS.repeat(2), "shop": ["a", "b"] * 20})
    uneven = read_table(frame.drop([3, 9, 11]))

    assert spans(uneven.filter(lambda s: s["shop"] == "a").windows(3)) == runs(range(20), 3)


def test_thinning_sorting_and_joining_make_no_gaps():
    data, shuffled = from_arrays(x=range(20)), from_arrays(x=np.random.default_rng(0).permutation(20))

    assert spans(data.subset(slice(None, None, 3)).windows(3)) == runs(range(0, 20, 3), 3, step=3)
    assert spans(data.subset(slice(4, 15)).windows(3)) == runs(range(4, 15), 3)
    assert spans(shuffled.subset(shuffled.column("x").argsort()).windows(3)) == runs(range(20), 3)
    assert spans(stoker.concat(data, from_arrays(x=range(20, 25))).windows(3, by=False)) == runs(range(25), 3)


def test_rows_sorted_after_some_were_left_out_keep_their_gaps():
    x = np.random.default_rng(0).permutation(20)
    data = from_arrays(x=x, date=DAYS[x]).subset(x != 9)

    for windows in (data.windows(3, by="x"), data.subset(data.column("x").argsort()).windows(3)):
        assert spans(windows) == runs([n for n in range(20) if n != 9], 3)


def test_hours_left_out_of_a_day_are_a_gap():
    data = from_arrays(x=range(20), date=DAYS[:2].repeat(10)).subset(np.arange(20) != 5)

    assert spans(data.windows(3)) == runs(data.column("x").tolist(), 3)


def test_gaps_that_leave_nothing_are_explained_and_can_be_bridged_on_purpose():
    weekdays = from_arrays(x=range(20)).subset(DAYS.day_of_week < 5)

    with pytest.raises(DataError, match=r"at most 5 follow on.*by=False"):
        weekdays.windows(6)
    assert spans(weekdays.windows(6, by=False))[0] == [0, 1, 2, 3, 4, 7]
    with pytest.warns(StokerWarning, match="only 6 of 106 rows"):
        from_arrays(x=range(200)).subset(
            (np.arange(200) % 3 > 0) & (np.arange(200) < 150) | (np.arange(200) > 193)
        ).windows(4)


def test_windows_of_segments_stay_within_a_recording():
    pieces = from_arrays(x=np.arange(12).reshape(2, 6)).segments("x", 2)

    assert pieces.windows(3).column("x").reshape(2, 6).tolist() == [list(range(6)), list(range(6, 12))]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("step", [1, -1])
def test_the_horizon_is_later_however_the_file_is_listed(spelling, step, tmp_path):
    pd.DataFrame({"when": DAYS.strftime(spelling), "x": range(20)})[::step].to_csv(tmp_path / "p.csv", index=False)
    data = read_table(tmp_path / "p.csv")

    assert spans(data.windows(3, horizon=1)) == spans(data.select("x").windows(3, horizon=1)) == runs(range(20), 4)
    assert sorted(data.split(0.75, 0.25, by="when")[1].column("x")) == list(range(15, 20))


@pytest.mark.parametrize("dates", [DAYS, DAYS.date, DAYS.tz_localize("Asia/Tokyo"), DAYS.to_numpy("datetime64[D]")])
def test_dates_of_any_type_turn_only_the_series_that_are_newest_first(dates):
    x = np.r_[0:10, 19:9:-1]
    data = from_arrays(x=x, at=dates[x], shop=x // 10, opened=DAYS[x // 10])

    assert spans(data.windows(2, horizon=1, group="shop")) == runs(range(10), 3) + runs(range(10, 20), 3)


@pytest.mark.parametrize("dates", [DAYS, DAYS.date, DAYS.strftime("%Y-%m-%d")])
def test_so_do_the_dates_of_a_hugging_face_dataset(dates):
    source = datasets.Dataset.from_dict({"at": list(dates), "x": range(20)}).select(range(19, -1, -1))
    data = stoker.from_dataset(source)

    assert spans(data.windows(3, horizon=1)) == runs(range(20), 4)
    assert data.split(19, 1, by="at")[1].column("x").tolist() == [19]


def test_no_window_runs_from_one_series_into_the_next(shared):
    data = read_table(shared / "tables/stocks.csv").windows(12, horizon=1)

    assert len(data) == 560 - 5 * 12
    assert all(len(set(symbols)) == 1 for symbols in data.column("symbol").tolist())


def test_a_clock_that_is_put_back_is_a_gap_and_a_missing_date_is_none():
    assert spans(from_arrays(x=range(20), at=DAYS[np.r_[0:10, 8:18]]).windows(10)) == runs(range(20), 10)[::10]
    assert len(from_arrays(x=range(20), at=DAYS.where(DAYS.day != 2)).windows(10)) == 11


@pytest.mark.parametrize(
    ("name", "order"), [("date", np.random.default_rng(0).permutation(20)), ("timestamp", np.arange(20)[::-1])]
)
def test_an_order_that_is_in_doubt_is_refused_and_the_advice_works(name, order):
    data = from_arrays(x=order, **{name: DAYS[order] if name == "date" else 1_700_000_000 + order})

    with pytest.raises(DataError, match=f"by='{name}'.*by=False"):
        data.windows(3, horizon=1)
    assert spans(data.windows(3, horizon=1, by=name)) == runs(range(20), 4)
    assert spans(data.windows(3, horizon=1, by=False))[0] == order[:4].tolist()


def test_other_columns_do_not_pass_for_the_time():
    mixed = np.random.default_rng(0).permutation(20)
    others = {"left": range(20, 0, -1), "code": [str(2030 - n) for n in range(20)], "note": ["May 5 or so"] * 20}

    for columns in (others, {"date": DAYS, "born": DAYS[mixed]}, {"time": range(20), "born": DAYS[mixed]}):
        assert spans(from_arrays(x=range(20), **columns).windows(3)) == runs(range(20), 3)


def test_only_other_windows_have_another_fingerprint():
    def state(data, **options):
        return stoker.Loader(data.windows(3, **options)).state_dict()

    data = from_arrays(x=range(20), date=DAYS)
    assert state(data) == state(data, by=False) == state(data, by="x")
    assert state(data.subset(slice(None, None, -1))) != state(data.subset(slice(None, None, -1)), by=False)


@pytest.mark.parametrize("seed", range(5))
def test_each_part_of_a_split_by_time_is_wholly_earlier_than_the_next(seed):
    days = np.random.default_rng(seed).integers(0, 20, 200)

    parts = from_arrays(row=range(200), date=DAYS[days]).split(0.6, 0.2, 0.2, by="date")

    assert sorted(row for part in parts for row in part.column("row")) == list(range(200))
    assert all(a.column("date").max() < b.column("date").min() for a, b in pairwise(parts))
    np.testing.assert_allclose(list(map(len, parts)), [120, 40, 40], atol=15)


def test_windows_can_be_made_before_or_after_a_split_by_time():
    data = from_arrays(x=range(20), date=DAYS.strftime("%Y-%m-%d"))

    after = [spans(part.windows(2, horizon=1)) for part in data.split(14, 6, by="date")]
    before = [spans(part) for part in data.windows(2, horizon=1).split(14, 4, by="date")]

    assert after == before == [runs(range(14), 3), runs(range(14, 20), 3)]


@pytest.mark.parametrize(
    "times", [[2021, 2019, 2020], ["2021Q1", "2019Q4", "2020Q1"], ["1/1/2021", "2/2/2019", "3/3/2020"]]
)
def test_years_quarters_and_dates_whose_order_is_plain_are_split(times):
    assert from_arrays(x=range(3), t=times).split(2, 1, by="t")[1].column("x").tolist() == [0]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1.0, np.nan, 2.0], "no value in row 1"),
        (["2020-01-01", "2020-01-02", None], "no value in row 2"),
        (["spring", "summer", "autumn"], "neither numbers nor dates"),
        ([7, 7, 7], "1 different values"),
    ],
)
def test_times_that_give_no_order_are_refused(times, message):
    with pytest.raises(DataError, match=message):
        from_arrays(t=times).split(2, 1, by="t")


def test_a_day_that_may_be_a_month_is_refused_and_the_advice_works(tmp_path):
    (tmp_path / "t.csv").write_text("t,x\n01/02/2020,0\n02/01/2020,1\n")

    with pytest.raises(DataError, match=r'types=\{"t": "%d/%m/%Y"\}'):
        read_table(tmp_path / "t.csv").split(1, 1, by="t")
    assert read_table(tmp_path / "t.csv", types={"t": "%d/%m/%Y"}).split(1, 1, by="t")[1].column("x").tolist() == [0]


@pytest.mark.parametrize(
    "form",
    [
        *("%d-%b-%y", "%d%b%Y", "%b-%y", "%B %Y", "%m/%Y", "%Y %b %d", "%b. %d, %Y", "%A, %B %d, %Y"),
        *("%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %H:%M:%S UTC", "%Y/%m/%d %H:%M:%S.%f"),
    ],
)
def test_dates_in_other_spellings_are_followed(form):
    months = pd.date_range("2019-09-01", periods=10, freq="MS")
    data = from_arrays(when=list(months.strftime(form))[::-1], x=range(9, -1, -1))
    assert spans(data.windows(2, horizon=1)) == runs(range(10), 3)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("quarter", ["2021Q2", "2021Q1", "2020Q4", "2020Q3"]),
        *((name, [4, 3, 2, 1]) for name in ("unix", "OpenTime", "Time (s)", "time_idx", "week")),
    ],
)
def test_other_times_that_fall_are_refused_and_the_advice_works(name, times):
    data = from_arrays(**{name: times}, x=[3, 2, 1, 0])
    with pytest.raises(DataError, match="listed newest first"):
        data.windows(3)
    assert spans(data.windows(3, by=name)) == runs(range(4), 3)


def test_countdowns_and_text_with_numbers_are_no_times():
    falling = [4, 3, 2, 1]
    others = {"score": ["4-1", "3-1", "2-1", "1-1"], "item": ["item 14", "item 13", "item 12", "item 11"]}
    data = from_arrays(time_left=falling, lifetime=falling, ants=falling, x=range(4), **others)
    assert spans(data.windows(3)) == runs(range(4), 3)


def test_no_window_runs_from_one_source_into_another_unless_time_goes_on():
    first, second = from_arrays(x=range(5)), from_arrays(x=range(10, 15))
    apart, across = runs([*range(5), *range(10, 15)], 3), [[3, 4, 10], [4, 10, 11]]
    assert spans(stoker.concat(first, second).windows(3)) == apart
    for start, expected in ((0, apart), (5, sorted(apart + across))):
        timed = stoker.concat(first.with_columns(time=range(5)), second.with_columns(time=range(start, start + 5)))
        assert spans(timed.windows(3)) == expected


def test_rows_that_are_added_to_a_series_are_not_lost():
    data = stoker.concat(from_arrays(x=range(5)), from_arrays(x=[5]))
    with pytest.raises(DataError, match="by=False"):
        data.windows(3)
    assert spans(data.windows(3, by=False)) == runs(range(6), 3)


def test_no_window_bridges_rows_that_hugging_face_left_out():
    source = datasets.Dataset.from_dict({"x": range(12)})
    kept = [0, 1, 2, 3, 7, 8, 9]
    assert spans(stoker.from_dataset(source.select(kept)).windows(3)) == runs(kept, 3)
    assert spans(stoker.from_dataset(source.shuffle(seed=0).sort("x")).windows(3)) == runs(range(12), 3)
    assert len(stoker.from_dataset(source.select(range(0, 12, 2))).windows(3)) == 4


@pytest.mark.parametrize("by", [None, "date"])
@pytest.mark.parametrize(("days", "hours"), [(-1, 1), (-1, -1), (1, 1)])
@pytest.mark.parametrize(
    ("name", "clock"),
    [("hour", [9, 12, 15]), ("Time", ["9:00 AM", "12:00 PM", "3:00 PM"]), ("at", ["9:05", "9:10", "10:00"])],
)
def test_hours_run_forward_however_their_days_are_listed(name, clock, days, hours, by):
    x = np.arange(12).reshape(4, 3)[::days, ::hours].ravel()
    data = read_table(pd.DataFrame({"x": x, "date": DAYS[x // 3], name: np.array(clock)[x % 3]}))

    assert spans(data.windows(3, horizon=1, by=by)) == runs(range(12), 4)
    assert spans(data.subset(x != 7).windows(2, by=by)) == runs(set(range(12)) - {7}, 2)


def test_hours_that_fall_within_rising_days_are_turned_and_a_countdown_is_not():
    columns = {"x": range(6), "date": DAYS[:2].repeat(3)}

    assert spans(from_arrays(**columns, hour=[2, 1, 0] * 2).windows(6)) == [[2, 1, 0, 5, 4, 3]]
    assert spans(from_arrays(**columns, time_left=[2, 1, 0] * 2).windows(6)) == [list(range(6))]

"""Categories whose order the table declares."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stoker
from stoker import transforms as T
from tests.transforms.columns import whole_batch

LEVELS, CELLS = ["low", "mid", "high"], ["high", "low", "mid", "low"]


def frame(cells=CELLS, levels=LEVELS, ordered=True):
    return pd.DataFrame({"x": pd.Categorical(cells, levels, ordered), "row": range(len(cells))})


def polars_frame():
    return pl.DataFrame({"x": pl.Series(CELLS, dtype=pl.Enum(LEVELS))})


def written(write, path):
    write(path)
    return stoker.read_table(path)


SOURCES = {
    "pandas": lambda folder: stoker.read_table(frame()),
    "Arrow": lambda folder: stoker.read_table(pa.table(frame())),
    "Polars": lambda folder: stoker.read_table(polars_frame()),
    "pandas' Parquet": lambda folder: written(frame().to_parquet, folder / "table.parquet"),
    "Polars' Parquet": lambda folder: written(polars_frame().write_parquet, folder / "table.parquet"),
    "Feather": lambda folder: written(frame().to_feather, folder / "table.feather"),
    "a Series": lambda folder: stoker.from_arrays(x=frame()["x"]),
    "with_columns": lambda folder: stoker.from_arrays(x=range(4)).with_columns(x=frame()["x"].array),
}


def codes(data, train=None):
    return whole_batch(data.transform(T.Ordinal("x").fit(train or data)))["x"].tolist()


@pytest.mark.parametrize("source", SOURCES)
def test_encoders_keep_the_declared_order(source, tmp_path):
    data = SOURCES[source](tmp_path)

    assert codes(data) == frame()["x"].cat.codes.tolist()
    vectors = whole_batch(data.transform(T.OneHot("x").fit(data)))["x"]
    assert vectors.tolist() == pd.get_dummies(frame()["x"], dtype=float).to_numpy().tolist()


def test_levels_that_training_lacks_keep_their_place():
    data = stoker.read_table(frame())

    assert codes(data, data.subset([0, 1])) == [2, 0, 1, 0]


def test_the_order_outlasts_what_leaves_the_column_alone(tmp_path):
    data = stoker.read_table(frame()).rename(x="size").cache(tmp_path).map(lambda sample: {"extra": 1})

    assert codes(stoker.concat(data, data).rename(size="x")) == [2, 0, 1, 0] * 2


def test_a_map_that_changes_the_column_ends_its_order():
    data = stoker.read_table(frame()).map(lambda sample: {"x": sample["x"].upper()})

    assert T.Ordinal("x").fit(data).categories == {"x": ("HIGH", "LOW", "MID")}


def test_other_values_follow_the_levels():
    data = stoker.read_table(frame(["high", None]))

    assert codes(data) == [2, 3]
    assert codes(data.transform(T.Impute("x", "constant", fill_value="absent"))) == [2, 3]


def test_numbers_may_be_ordered_and_unordered_categories_are_sorted():
    assert codes(stoker.read_table(frame([1, 3], [3, 2, 1]))) == [2, 0]
    assert codes(stoker.read_table(frame(ordered=False))) == [0, 1, 2, 1]


def test_parts_whose_orders_disagree_need_categories():
    first, reverse, fewer = (stoker.read_table(frame(["low"], order)) for order in (LEVELS, LEVELS[::-1], LEVELS[::2]))

    with pytest.raises(stoker.DataError, match="categories="):
        codes(stoker.concat(first, reverse))
    assert stoker.concat(first, reverse).transform(T.Ordinal("x", categories=LEVELS))[1]["x"] == 0
    assert T.Ordinal("x").fit(stoker.concat(fewer, first)).categories == {"x": tuple(LEVELS)}


def in_files(folder, *orders):
    for number, order in enumerate(orders):
        frame(order, order).to_parquet(folder / f"part{number}.parquet")
    return stoker.read_table(folder)


@pytest.mark.parametrize("orders", [(LEVELS, LEVELS[::-1]), (LEVELS[::2], LEVELS[1:])], ids=["conflict", "unsettled"])
def test_files_that_settle_no_order_need_categories(tmp_path, orders):
    data = in_files(tmp_path, *orders)

    with pytest.raises(stoker.DataError, match=r"differently.*categories="):
        codes(data)
    assert data.transform(T.Ordinal("x", categories=LEVELS))[0]["x"] == 0
    assert T.OneHot("x").fit(data).width == 3


def test_orders_that_overlap_make_one(tmp_path):
    parts = [LEVELS[1:], LEVELS[:2]]
    joined = stoker.concat(*(stoker.read_table(frame(order, order)) for order in parts))

    assert codes(in_files(tmp_path, *parts)) == codes(joined) == [1, 2, 0, 1]


@pytest.mark.parametrize("options", [{"partition_cols": ["x"]}, {"use_dictionary": False}], ids=str)
def test_an_order_that_parquet_has_lost_is_not_guessed(tmp_path, options):
    frame().to_parquet(tmp_path / "ordered.parquet", **options)
    frame(ordered=False).to_parquet(tmp_path / "free.parquet", **options)

    with pytest.raises(stoker.DataError, match=r"do not hold the order.*categories="):
        codes(stoker.read_table(tmp_path / "ordered.parquet"))
    assert sorted(codes(stoker.read_table(tmp_path / "free.parquet"))) == [0, 1, 1, 2]


def test_durations_are_ordered_by_length():
    assert codes(stoker.read_table(pd.DataFrame({"x": pd.to_timedelta(["1D", None, "3D", "-2h"])}))) == [1, 3, 2, 0]

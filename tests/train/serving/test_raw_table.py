"""Tables at serving, for bundles of each version."""

import datetime
from dataclasses import replace
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from stoker import read_table
from stoker.train.exporting.sources import recipe_of
from stoker.train.serving.raw_table import read_raw_table
from tests.tables.table_values import values_of


def served(trained, source, version_1=False):
    data = read_table(trained)
    recipe = recipe_of(data.tree.root, tuple(data.schema))
    return values_of(read_raw_table(source, replace(recipe, version=1) if version_1 else recipe, list(data.schema)))


def test_typed_sources_get_the_types_of_training(tmp_path):
    trained = {"x": [0.5, 1.5], "kind": ["a", "12"]}
    pd.DataFrame({"Kind": [" a", 12], "x": [1.234, "2"]}).to_excel(tmp_path / "t.xlsx", index=False)
    frame = pl.DataFrame({"x": [Decimal("1.234"), Decimal(2)], "kind": pl.Series([" a", "12"], dtype=pl.Categorical)})

    assert served(trained, tmp_path / "t.xlsx") == served(trained, frame) == {"x": [1.234, 2], "kind": ["a", "12"]}


def test_version_1_keeps_its_numbers_days_and_order_of_files(tmp_path):
    pd.DataFrame({"x": [1.234], "y": ["1,2"]}).to_excel(tmp_path / "t.xlsx", index=False)
    for number in (9, 10):
        pq.write_table(pa.table({"x": [number]}), tmp_path / f"{number}.parquet")
    days = {"day": pa.array([datetime.date(2024, 1, 1)])}
    berlin = {"day": [pd.Timestamp("2024-03-01", tz="Europe/Berlin")]}

    for version_1, number, order, day in ((False, 1.234, [9, 10], 1), (True, 1234, [10, 9], 29)):
        assert served({"x": [0.5], "y": [0.5]}, tmp_path / "t.xlsx", version_1) == {"x": [number], "y": [1.2]}
        assert served({"x": [1]}, tmp_path / "*.parquet", version_1) == {"x": order}
        assert served(days, berlin, version_1)["day"][0].day == day

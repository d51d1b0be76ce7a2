"""The model here gives each window's newest price, which is 100 times the shop's number plus the day."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import stoker
from stoker import cli

DAYS = pd.date_range("2024-01-01", periods=12).strftime("%Y-%m-%d")
SALES = pd.DataFrame({"shop": np.repeat(["a", "b"], 12), "date": [*DAYS] * 2, "price": np.r_[1.0:13, 101:113]})


class Newest(torch.nn.Module):
    def forward(self, x):
        return x[:, -1]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    windows = stoker.read_table(SALES).windows(3, horizon=1, group="shop")
    folder = tmp_path_factory.mktemp("bundle")
    return stoker.train.load(stoker.train.export(Newest(), windows, folder, inputs="price", target="price"))


def test_windows_keep_their_group_and_times(bundle):
    last = bundle.read(SALES[::-1])[-1]

    assert (last["shop"], list(last["date"]), list(last["price"])) == ("a", list(DAYS[-3:]), [10, 11, 12])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_names_each_windows_group_and_newest_time(bundle, tmp_path, suffix):
    rows, file = SALES.sort_values("date", ascending=False, kind="stable"), tmp_path / f"new.{suffix}"
    rows.to_csv(file, index=False) if suffix == "csv" else rows.astype({"date": "M8[ns]"}).to_parquet(file, index=False)
    arguments = ["predict", str(bundle.path), str(file)]

    table = pd.read_csv(io.StringIO(CliRunner().invoke(cli.build("predict"), arguments).stdout))
    records = json.loads(CliRunner().invoke(cli.build("predict"), [*arguments, "--json"]).stdout)["predictions"]

    assert table.to_dict("records") == records
    assert table.drop(columns="input").to_dict("records") == SALES[SALES.date >= DAYS[2]].to_dict("records")
    assert table.input[0] == (f"{file}, line 24" if suffix == "csv" else f"{file}, row 22")


@pytest.mark.parametrize("columns", [["shop", "date", "price"], ["date", "price"]])
@pytest.mark.parametrize("late", [[5], [3, 4, 5]])
def test_rows_that_come_late_are_refused(bundle, columns, late):
    rows = SALES.iloc[[*(row for row in range(12) if row not in late), *late]]

    with pytest.raises(stoker.DataError, match=r"oldest first|lacks 'shop'"):
        bundle.predict(rows[columns])


def test_repeated_and_absent_times_are_warned_of(bundle):
    with pytest.warns(stoker.StokerWarning, match="'date' steps back 1 time"):
        assert bundle.predict(SALES.iloc[[*range(12), 10]]).tolist() == list(range(3, 13))
    with pytest.warns(stoker.StokerWarning, match="no times in 'date'"):
        bundle.read(SALES.drop(columns="date"))


def test_only_a_single_series_needs_no_group(bundle):
    rows = SALES.drop(columns="shop")

    assert bundle.predict(rows[:5][::-1]).tolist() == [3, 4, 5]
    with pytest.warns(stoker.StokerWarning, match="no times"):
        assert bundle.predict({"price": [1.0, 2, 3]}).tolist() == [3]
    for several in (rows, rows.sort_values("date"), rows[["price"]]):
        with pytest.raises(stoker.DataError, match="lacks 'shop'"):
            bundle.predict(several)

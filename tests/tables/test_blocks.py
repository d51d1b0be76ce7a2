"""Columns are typed many at a time, and each as if it stood alone."""

import pickle
import random
from datetime import datetime

import pyarrow.compute as pc
import pytest

from stoker import read_table
from tests.tables.table_values import values_of

COLUMNS = [
    (["1", "-2", "30"], [1, -2, 30]),
    (["1", "", "NA"], [1.0, None, None]),
    (["1", ".", "3"], [1.0, None, 3.0]),
    (["1200", "1.5", "2"], [1200.0, 1.5, 2.0]),
    (["0.1", "2e-05", "null"], [0.1, 2e-05, None]),
    ([" 4", "5 ", "\xa06"], [4, 5, 6]),
    (["", "", ""], [None, None, None]),
    (["007", "12", ""], ["007", "12", None]),
    (["0x1F", "0x20", "5"], ["0x1F", "0x20", "5"]),
    (["9007199254740993", "", "1"], ["9007199254740993", None, "1"]),
    (["99999999999999999999", "1", "2"], ["99999999999999999999", "1", "2"]),
    (["+4712345678", "+4787654321", "+4711112222"], ["+4712345678", "+4787654321", "+4711112222"]),
    (["True", "false", "TRUE"], [True, False, True]),
    (["True", "", "False"], [1.0, None, 0.0]),
    (["cat ", "", "NA"], ["cat", None, "NA"]),
    (["2020-01-02", "2020-01-01", ""], ["2020-01-02", "2020-01-01", None]),
]


def written(path, columns):
    rows = [[f"c{n}" for n in range(len(columns))], *zip(*columns, strict=True)]
    path.write_text("".join(",".join(row) + "\n" for row in rows), "utf-8")
    return path


@pytest.mark.parametrize("seed", range(5))
def test_a_column_has_its_values_whatever_its_neighbours(tmp_path, seed):
    chosen = random.Random(seed).choices(COLUMNS, k=60)
    data = read_table(written(tmp_path / "a.csv", [cells for cells, _ in chosen]), footer_rows=0)

    expected = {f"c{n}": values for n, (_, values) in enumerate(chosen)}
    assert repr(values_of(data)) == repr(expected)


def test_ten_times_the_columns_take_no_more_calls_of_arrow(tmp_path, monkeypatch):
    calls, cast = [], pc.cast
    monkeypatch.setattr(pc, "cast", lambda *given, **named: calls.append(1) or cast(*given, **named))

    def count(width):
        calls.clear()
        read_table(written(tmp_path / "a.csv", [["1", "7", "2"], ["0.5", "", "0.1"], ["x", "y", ""]] * width))
        return len(calls)

    assert 0 < count(1000) == count(100)


def test_a_pickled_table_holds_each_cell_once(tmp_path):
    path = written(tmp_path / "a.csv", [[f"word {n} {row}" for row in range(100)] for n in range(100)])

    assert len(pickle.dumps(read_table(path, header=True))) < 4 * path.stat().st_size


@pytest.mark.parametrize("cell", ["2024-02-29", "2024-02-29 07:05", "1969-12-31T23:59:59", "2024-01-01 00:00:00.25"])
def test_plain_times_are_those_that_python_reads(tmp_path, cell):
    data = read_table(written(tmp_path / "a.csv", [[cell, ""], ["1", "2"]]), types={"c0": "datetime64"})

    assert data.column("c0").tolist() == [datetime.fromisoformat(cell), None]

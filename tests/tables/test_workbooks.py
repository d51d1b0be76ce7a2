"""Workbooks, as openpyxl, XlsxWriter, odfpy and pandas write them."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from stoker import DataError, SampleError, read_table
from stoker.dataset.dataset import Dataset
from stoker.dataset.sources.tabular import Tabular
from stoker.tables.options import Options
from stoker.tables.parsing import parse_table
from tests.tables.table_values import notes_of, plain, values_of

ENGINES = {"openpyxl": "t.xlsx", "xlsxwriter": "t.xlsx", "odf": "t.ods"}


@pytest.fixture
def book(tmp_path):
    def write(rows=None, merged=(), hidden=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, own in (sheets or {"data": rows}).items():
            sheet = book.create_sheet(name)
            for row in own:
                sheet.append(row)
            for cells in merged:
                sheet.merge_cells(cells)
            sheet.sheet_state = dict(hidden).get(name, "visible")
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return write


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_a_number_is_not_read_again_as_text(book, options):
    path = book([["x", "note"], [1.234, "1,2"], [2.5, "3,4"], [1000.125, "5,6"]])

    assert values_of(read_table(path, **options)) == {"x": [1.234, 2.5, 1000.125], "note": ["1,2", "3,4", "5,6"]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.234, "1,5", 2.345], [1.234, 1.5, 2.345]),
        ([1.234, "n/a", None, 7], [1.234, None, None, 7]),
        ([1, " 2 ", 3], [1, 2, 3]),
        ([2**53 - 1, 1, 2], [2**53 - 1, 1, 2]),
        ([True, "n/a", False], [1, None, 0]),
        ([True, 2, False], [1, 2, 0]),
        ([12, "007", 13], ["12", "007", "13"]),
        (["A1", 1.5, "B2", "C3"], ["A1", "1.5", "B2", "C3"]),
        (["18", "3.50", "1e3"], ["18", "3.50", "1e3"]),
        (["true", "false", "true"], ["true", "false", "true"]),
        (["NA", "None", "[1, 2]"], ["NA", "None", "[1, 2]"]),
        (["  return x\n", " Paris", None], ["  return x\n", " Paris", None]),
        (["cat ", "cat", "dog"], ["cat", "cat", "dog"]),
        ([1, "#DIV/0!", 3], [1, None, 3]),
        ([datetime.date(2024, 1, 31), datetime.datetime(2024, 2, 1, 9, 30)], ["2024-01-31", "2024-02-01 09:30:00"]),
    ],
)
@pytest.mark.parametrize("name", ["x", "label"])
def test_cells_of_several_types_in_one_column(book, cells, expected, name):
    if name == "label" and "1,5" in cells:
        expected = list(map(str, cells))

    data = read_table(book([["n", name], *([n * n + 0.5, cell] for n, cell in enumerate(cells))]))

    assert values_of(data)[name] == expected


def test_text_over_numbers_is_a_header_however_it_is_spelt(book):
    assert values_of(read_table(book([["450", "500"], [1, 5], [3, 4]]))) == {"450": [1, 3], "500": [5, 4]}
    assert len(read_table(book([[450, 500], [1, 5], [3, 4]]))) == 3


@pytest.mark.parametrize("engine", ENGINES)
def test_an_empty_cell_of_the_only_column_is_a_missing_value(tmp_path, engine):
    pd.DataFrame({"x": [1.5, None, 2.5]}).to_excel(tmp_path / ENGINES[engine], index=False, engine=engine)

    assert values_of(read_table(tmp_path / ENGINES[engine])) == {"x": [1.5, None, 2.5]}


def test_the_totals_that_polars_writes_are_left_out(tmp_path):
    frame = pl.DataFrame({"x": [1.234, None], "note": ["1,2", "a"]})
    frame.write_excel(tmp_path / "t.xlsx", column_totals=True)

    assert values_of(read_table(tmp_path / "t.xlsx")) == frame.to_dict(as_series=False)


def test_options_reach_the_cells(book):
    day = datetime.date(2024, 2, 1)
    path = book([["n", "text", "day", "kind"], [-200, "18", day, "a "], [1.5, "3.50", "03/02/2024", "a"]])

    data = read_table(path, missing_values=[-200], types={"text": float, "day": "%d/%m/%Y"}, strip=False)

    assert values_of(data) == {
        "n": [None, 1.5],
        "text": [18, 3.5],
        "day": [day, day.replace(day=3)],
        "kind": ["a ", "a"],
    }
    assert values_of(read_table(path, types={"n": str}))["n"] == ["-200", "1.5"]
    with pytest.raises(DataError, match="count of days"):
        read_table(book([["day"], [45322]]), types={"day": "datetime64[D]"})


def test_a_word_among_numbers_is_named_by_its_line(book):
    data = read_table(book([["x"], [1.234], ["many"], [2.5]]))

    assert data[0]["x"] == 1.234
    with pytest.raises(SampleError, match="line 3 has 'many'"):
        data[1]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(book, state):
    path = book(lookup=[["a", "b"], [1, 2]], data=[["x"], [5], [6]], hidden={"lookup": state})

    assert values_of(read_table(path)) == {"x": [5, 6]}
    assert "and not 'lookup'" in notes_of(read_table(path))
    assert values_of(read_table(path, sheet="lookup")) == values_of(read_table(path, sheet=0)) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("name", "rows"),
    [("series", [["x"], [5]]), ("texts", [["text"], ["a"], ["b"], ["c"]]), ("test", [["text"], ["a"]])],
)
def test_a_sheet_of_one_column_may_be_the_table(book, name, rows):
    path = book(wide=[["a", "b"], [1, 2]], **{name: rows})

    with pytest.raises(DataError, match=r"several sheets.*sheet="):
        read_table(path)
    assert len(read_table(path, sheet=name)) == len(rows) - 1


@pytest.mark.parametrize(("name", "lines"), [("Sheet2", 1), ("README", 9)])
def test_a_note_beside_the_table_is_passed_over(book, name, lines):
    path = book(**{name: [["Collected in 2024."]] * lines}, wide=[["a", "b"], [1, 2]])

    assert values_of(read_table(path)) == {"a": [1], "b": [2]}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_merged_cell_has_its_value_in_every_row(tmp_path, engine):
    frame = pd.DataFrame({"site": ["a"] * 3 + ["b"] * 2, "day": [1, 2, 3, 1, 2], "x": [0.5, None, 2.5, 3.5, 4.5]})
    frame.set_index(["site", "day"]).to_excel(tmp_path / ENGINES[engine], engine=engine)

    assert values_of(read_table(tmp_path / ENGINES[engine])) == {name: plain(frame[name].tolist()) for name in frame}


def test_merged_titles_and_headings_are_not_rows(book):
    rows = [["Sales"], ["shop", "low", "high"], ["North"], ["a", 1.5, None], ["b", 2, 7], [None, 3, 9], ["Source: us"]]

    data = read_table(book(rows, merged=["A1:C1", "A3:C3", "B4:C4", "A5:A6", "A7:C7"]))

    assert values_of(data) == {"shop": ["a", "b", "b"], "low": [1.5, 2, 3], "high": [1.5, 7, 9]}
    assert "on line 3, 7" in notes_of(data)


def test_a_header_may_be_merged_down_and_across(book):
    rows = [["id", "size", None], [None, "height", "width"], ["a", 1.5, 2], ["b", 3.5, 4]]

    found = values_of(read_table(book(rows, merged=["A1:A2", "B1:C1"])))

    assert list(found.values()) == [["a", "b"], [1.5, 3.5], [2, 4]]
    assert [name.rpartition(".")[2] for name in found] == ["id", "height", "width"]


@pytest.mark.parametrize("index", [None, "id"])
def test_pandas_columns_of_two_levels(tmp_path, index):
    names = pd.MultiIndex.from_product([["a", "b"], ["x", "y"]])
    frame = pd.DataFrame(np.arange(12).reshape(3, 4) ** 2 + 0.5, pd.Index(["p", "q", "r"], name=index), names)
    frame.to_excel(tmp_path / "t.xlsx")

    found = values_of(read_table(tmp_path / "t.xlsx"))

    assert list(found.values()) == [["p", "q", "r"], *frame.to_numpy().T.tolist()]
    assert list(found)[1:] == ["a.x", "a.y", "b.x", "b.y"]


def test_a_row_of_totals_is_left_out(book):
    rows = [["shop", "town", "x"], ["a", "p", 1.125], ["b", "q", 2.25], ["c", "r", 4.5], ["Total", None, 7.875]]

    assert values_of(read_table(book(rows, merged=["A5:B5"])))["x"] == [1.125, 2.25, 4.5]


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formulas_without_a_result_are_not_zeros(tmp_path, engine):
    path = tmp_path / "t.xlsx"
    pd.DataFrame({"x": [1.5, 2.5], "y": ["=A2*2", "=A3*2"]}).to_excel(path, index=False, engine=engine)

    with pytest.raises(DataError, match=r"line 2 has a formula in column 'y'.*columns="):
        read_table(path)
    assert values_of(read_table(path, columns=["x"])) == {"x": [1.5, 2.5]}

    pd.DataFrame({"shop": ["a", "b", "Total"], "x": [1, 5, "=SUM(B2:B3)"]}).to_excel(path, index=False, engine=engine)
    assert values_of(read_table(path)) == {"shop": ["a", "b"], "x": [1, 5]}


def test_formulas_with_their_results_are_values(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        for row, x in enumerate([0, 4], 1):
            sheet.write(row, 0, x)
            sheet.write_formula(row, 1, f"=A{row + 1}*2", None, x * 2)

    assert values_of(read_table(tmp_path / "t.xlsx")) == {"x": [0, 4], "y": [0, 8]}


def test_workbooks_and_text_files_are_one_table(book, tmp_path):
    book([["x", "kind"], [1.234, "a"]])
    (tmp_path / "u.csv").write_text("x,kind\n2.5,b\nNA,c\n")
    (tmp_path / "~$t.xlsx").write_bytes(b"\x05owner")

    assert values_of(read_table(tmp_path)) == {"x": [1.234, 2.5, None], "kind": ["a", "b", "c"]}


def test_an_empty_workbook_says_so(book):
    with pytest.raises(DataError, match="is empty"):
        read_table(book([]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("engine", ENGINES)
def test_what_pandas_writes_comes_back(tmp_path, engine, seed):
    rng, path = np.random.default_rng(seed), tmp_path / ENGINES[engine]
    floats = [float(f"{x:.15g}") for x in rng.normal(size=30) * 10.0 ** rng.integers(-300, 300, 30)]
    moments = np.datetime64("1900-03-01") + rng.integers(0, 200 * 365 * 86400, 30).astype("m8[s]")
    columns = {
        "whole": rng.integers(-(10**15), 10**15, 30),
        "float": floats,
        "thousandths": rng.integers(1000, 9999, 30) / 1000,
        "gaps": np.where(rng.random(30) < 0.3, np.nan, rng.integers(0, 9, 30)),
        "flag": rng.random(30) < 0.5,
        "text": rng.choice(["007", "1,2", "NA", "1e3", "Zoë", "a & <b>", "5%", "TRUE", "1.200"], 30),
        "moment": moments,
    }
    pd.DataFrame(columns).to_excel(path, index=False, engine=engine, startrow=seed, startcol=seed)

    data = read_table(path, types={"moment": "datetime64[s]"})

    assert values_of(data) == {name: plain(values) for name, values in columns.items()}
    assert [kind.dtype for kind in data.schema.values()][:6] == ["int64", *["float64"] * 3, "bool", "str"]


def test_a_version_1_bundle_reads_the_values_that_it_was_trained_on(book):
    path = book([["x", "note", "site"], [1.234, "1,2", " a"], [2.345, "3,4", None]], merged=["C2:C3"])

    data = Dataset(Tabular(parse_table(path, Options(version_1=True))))

    assert values_of(data) == {"x": [1234, 2345], "note": [1.2, 3.4], "site": ["a", None]}

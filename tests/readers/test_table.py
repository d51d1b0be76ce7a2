import csv
import datetime
import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import stoker
from stoker import DataError, Loader, SampleError, StokerWarning, read_table
from tests.readers.contract import ReaderContract

VALUES = {
    "id": ["001", "002", "010", "011", "020", "021"],
    "name": ["Café", "Smith, J", "NA", "None", 'a "b"', "Zoë"],
    "count": [1200, 7, -3, 45, 0, 12],
    "price": [1234.5, 0.25, 19.99, -2.5, 3.0, 0.001],
    "sold": [True, False, True, True, False, False],
}
ROWS = [list(VALUES), *map(list, zip(*VALUES.values(), strict=True))]


def columns(data):
    (batch,) = Loader(
        data, len(data), fields={name: name for name in data.schema}, collate=dict.fromkeys(data.schema, list)
    )
    return {name: [v.tolist() if hasattr(v, "tolist") else v for v in values] for name, values in batch.items()}


def write_csv(path, rows, encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.fixture
def read(tmp_path):
    def read(text, name="t.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, **options)

    return read


class TestContract(ReaderContract):
    @pytest.fixture(params=["csv", "parquet"])
    def case(self, request, tmp_path):
        if request.param == "csv":
            return read_table(write_csv(tmp_path / "t.csv", ROWS)), VALUES
        values = {**VALUES, "tokens": [list(range(n)) for n in range(6)], "words": [["a"] * n for n in range(1, 7)]}
        pyarrow.parquet.write_table(pa.table(values), tmp_path / "t.parquet")
        return read_table(tmp_path / "t.parquet"), values


RECORDS = [dict(zip(VALUES, row, strict=True)) for row in ROWS[1:]]
WRITERS = {
    "t.tsv": lambda path: write_csv(path, ROWS, delimiter="\t"),
    "t.txt": lambda path: write_csv(path, ROWS, delimiter="|"),
    "T.CSV": lambda path: write_csv(path, ROWS, delimiter=";", quoting=csv.QUOTE_ALL),
    "bom.csv": lambda path: write_csv(path, ROWS, "utf-8-sig"),
    "utf16.csv": lambda path: write_csv(path, ROWS, "utf-16", delimiter="\t"),
    "windows.csv": lambda path: write_csv(path, ROWS, "cp1252"),
    "mac.csv": lambda path: write_csv(path, ROWS, lineterminator="\r"),
    "title.csv": lambda path: write_csv(path, [["Sales"], [], *ROWS]),
    "padded title.csv": lambda path: write_csv(path, [["Sales", *[""] * 4], *ROWS]),
    "details.csv": lambda path: write_csv(path, [["Exported", "2024-01-02"], ["Rows", 6], [], *ROWS]),
    "groups.csv": lambda path: write_csv(path, [["Item", "", "Figures", "", ""], *ROWS]),
    "gaps.csv": lambda path: write_csv(path, [[], *ROWS[:3], [], *ROWS[3:], [""] * 5, []]),
    "spaces.csv": lambda path: write_csv(path, [*ROWS[:3], ["  "], *ROWS[3:]]),
    "spare column.csv": lambda path: write_csv(path, [[*row, ""] for row in ROWS]),
    "padded.csv": lambda path: write_csv(path, [[f" {cell} " for cell in row] for row in ROWS]),
    "hint.csv": lambda path: path.write_bytes(b"sep=;\r\n" + write_csv(path, ROWS, delimiter=";").read_bytes()),
    "german.csv": lambda path: pd.DataFrame(VALUES).to_csv(path, sep=";", decimal=",", index=False),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(write_csv(path, ROWS).read_bytes())),
    "t.parquet": lambda path: pd.DataFrame(VALUES).to_parquet(path),
    "t.feather": lambda path: pyarrow.feather.write_feather(pa.table(VALUES), path),
    "t.xlsx": lambda path: write_workbook(path, about=[["Read me"]], data=[["Sales"], [], *ROWS], empty=[]),
    "records.json": lambda path: path.write_text(json.dumps(RECORDS)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"version": 1, "data": RECORDS})),
    "columns.json": lambda path: path.write_text(json.dumps(VALUES)),
    "pandas.json": lambda path: pd.DataFrame(VALUES).to_json(path),
    "split.json": lambda path: pd.DataFrame(VALUES).to_json(path, orient="split"),
    "array.jsonl": lambda path: path.write_text(json.dumps(RECORDS, indent=1)),
    "t.jsonl": lambda path: path.write_text("\n\n".join(map(json.dumps, RECORDS))),
    "lines.json": lambda path: path.write_text("\n".join(map(json.dumps, RECORDS))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_is_the_same_however_it_was_saved(name, tmp_path):
    WRITERS[name](tmp_path / name)

    data = read_table(tmp_path / name)

    assert columns(data) == VALUES
    assert [kind.dtype for kind in data.schema.values()] == ["str", "str", "int64", "float64", "bool"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_data_frames_keep_their_types(frame):
    assert columns(read_table(frame(VALUES))) == VALUES


def test_a_named_index_is_a_column_and_categories_are_text():
    frame = pd.DataFrame({"id": ["b", "a"], "kind": pd.Categorical(["x", None]), 3: pd.array([1, None], "Int64")})

    np.testing.assert_equal(
        columns(read_table(frame.set_index("id"))), {"id": ["b", "a"], "kind": ["x", None], "3": [1, np.nan]}
    )


def test_an_index_without_a_name_is_kept_unless_it_numbers_the_rows():
    assert columns(read_table(pd.DataFrame({"x": [1]}, index=["a.png"]))) == {"column_0": ["a.png"], "x": [1]}
    assert columns(read_table(pd.DataFrame({"x": [1]}, index=[7]))) == {"x": [1]}


def test_a_data_frame_can_change_afterwards():
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    data = read_table(frame)

    frame.loc[0, "x"] = 9

    assert data.column("x").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2 ", '"3"', "+4"], [1, 2, 3, 4]),
        (["1", "", "NA", "n/a", "?", "2"], [1, np.nan, np.nan, np.nan, np.nan, 2]),
        (["1e3", "-inf", ".5"], [1000, -np.inf, 0.5]),
        (["\u22123", "(4.5)", "6-", "\uff17"], [-3, -4.5, -6, 7]),
        (["1,234.5", "7"], [1234.5, 7]),
        (["1.234,5", "7"], [1234.5, 7]),
        (["1\xa0234,5", "7"], [1234.5, 7]),
        (["1.234.567", "7"], [1234567, 7]),
        (["TRUE", "false", ""], [1, 0, np.nan]),
        (["007", "12"], ["007", "12"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["123456789012345678901", "2"], ["123456789012345678901", "2"]),
        (["9007199254740993", ""], ["9007199254740993", None]),
        (["NA", "DE", "", "null"], ["NA", "DE", None, "null"]),
        (["1", "2", "X", "Y", "3"], ["1", "2", "X", "Y", "3"]),
        (["2024-01-31", "31.01.2024"], ["2024-01-31", "31.01.2024"]),
        (["[1, 2.5]", "[3. 4.]"], [[1, 2.5], [3, 4]]),
        (["[1]", "[]", "[2, 3]"], [[1], [], [2, 3]]),
        (["['a b', 'c']", "['d' 'e']"], [["a b", "c"], ["d", "e"]]),
        (["10\xb2", "10\xb3"], ["10\xb2", "10\xb3"]),
        (["[1.0, nan]", "[nan -inf]"], [[1, np.nan], [np.nan, -np.inf]]),
        (["[deleted]", "[1]"], ["[deleted]", "[1]"]),
    ],
)
def test_cells_get_their_values(read, cells, expected):
    data = read("n;x\n" + "".join(f"{number};{cell}\n" for number, cell in enumerate(cells)))

    np.testing.assert_equal(columns(data)["x"], expected)


@pytest.mark.parametrize(
    "cells",
    [["1.10", "1.1"], ["038.9", "250.1"], ["none", "NA"], ["12E3", "45E1"], ["1", "2", "3", "other"], ["8,20", "3"]],
)
@pytest.mark.parametrize("name", ["label", "file_name"])
def test_ids_and_labels_keep_their_spelling(read, cells, name):
    assert columns(read(f"n\t{name}\n" + "".join(f"7\t{cell}\n" for cell in cells)))[name] == cells


def test_a_late_cell_changes_the_type_of_the_whole_column(read):
    data = read("a,b\n" + "1,1\n" * 3000 + "1.5,007\n")

    assert data[3000] == {"a": 1.5, "b": "007"}
    assert data[0] == {"a": 1, "b": "1"}


def test_a_file_of_many_blocks_keeps_its_gaps_and_lines(read):
    row = '1,2.5,true,"some words to fill the line, and to fill the file"\n'
    data = read("a,b,c,d\n" + row * 80_000 + ",,,x\n\n" + "3,many,false, y\n")

    np.testing.assert_equal(data[80_000], {"a": np.nan, "b": np.nan, "c": np.nan, "d": "x"})
    assert data.select("a", "c", "d")[-1] == {"a": 3, "c": 0, "d": "y"}
    with pytest.raises(SampleError, match="line 80004 has 'many'"):
        data[-1]


@pytest.mark.parametrize("usual", ["12", "-12", "1.5", "-1.5"], ids=repr)
@pytest.mark.parametrize(
    "odd", ["", "-", ".", "-.", "1-2", "--1", "1.2.3", ".-1", "5.", "-.5", "7", "1e3", "9" * 17, "x"]
)
def test_one_odd_cell_among_plain_numbers_is_seen_at_opening(read, usual, odd):
    data = read("n,x\n" + f"1,{usual}\n" * 301 + f"1,{odd}\n" + f"1,{usual}\n" * 300)

    if odd in ("-.", "1-2", "--1", "1.2.3", ".-1", "x"):
        assert f"{odd!r} at" in data.tree.root.notes()[0]
    else:
        number = np.nan if odd in ("", "-", ".") else json.loads(odd) if odd.isdigit() else float(odd)
        expected = np.array([json.loads(usual)] * 301 + [number] + [json.loads(usual)] * 300)
        assert data.schema["x"].dtype == expected.dtype
        np.testing.assert_array_equal(data.column("x"), expected, strict=True)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d-%b-%Y", "%B %d, %Y"]
)
def test_dates_are_the_same_however_they_are_spelt(read, form):
    days = [datetime.date(2024, 2, 1), datetime.date(2024, 1, 31)]
    text = "n;day\n" + "".join(f"1;{day:{form}}\n" for day in days) + "1;\n"

    for kind in ("datetime64[D]", form):
        assert read(text, types={"day": kind}).column("day").astype("datetime64[D]").tolist() == [*days, None]


def test_dates_stored_as_numbers_are_not_days_since_1970():
    assert read_table({"day": [20240131]}, types={"day": "datetime64[D]"})[0]["day"] == np.datetime64("2024-01-31")


def test_a_mark_that_could_mean_two_things_is_not_guessed(read):
    with pytest.raises(DataError, match=r"line 3 has '1,200' in column 'x'.*decimal="):
        read("n;x\n1;7\n2;1,200\n")
    with pytest.raises(DataError, match=r"line 2 has '1,2'.*a fraction or a list"):
        read('n,x\n1,"1,2"\n')

    assert read("n;x\n1;7\n2;1,200\n", decimal=",")[1]["x"] == 1.2
    assert read("n;x\n1;7\n2;1,200\n", decimal=".")[1]["x"] == 1200
    assert read("n;x\n0,5;7\n2;1.200\n")[1]["x"] == 1200
    assert read('n,x\n1,7\n2,"1,200"\n')[1]["x"] == 1200


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,a\n2,b\n", {"column_0": [1, 2], "column_1": ["a", "b"]}),
        ("1,0\n0,1\n1,1\n", {"column_0": [1, 0, 1], "column_1": [0, 1, 1]}),
        ("1,5;2,5\n3,5;4,5\n", {"column_0": [1.5, 3.5], "column_1": [2.5, 4.5]}),
        (",,1\n2,b,3\n4,c,5\n", {"column_0": [np.nan, 2, 4], "column_1": [None, "b", "c"], "column_2": [1, 3, 5]}),
        ("a.jpg,cat\nb.jpg,dog\n", {"column_0": ["a.jpg", "b.jpg"], "column_1": ["cat", "dog"]}),
        ("a.jpg  3\nb.jpg 4\n", {"column_0": ["a.jpg", "b.jpg"], "column_1": [3, 4]}),
        ("a.jpg,\nb.jpg,x\nc.jpg,y\n", {"column_0": ["a.jpg", "b.jpg", "c.jpg"], "column_1": [None, "x", "y"]}),
        ("# made, once\n# by hand\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ("# note\n# x y\n1.0 2.0\n3.0 4.0\n", {"x": [1, 3], "y": [2, 4]}),
        ("# of rooms,b\n1,2\n", {"# of rooms": [1], "b": [2]}),
        ("cafe\u0301,b\n1,2\n", {"caf\xe9": [1], "b": [2]}),
        ('a,b\n"x"  ,"y ""z"""', {"a": ["x"], "b": ['y "z"']}),
        ("0,1\n0.5,1.5\n", {"0": [0.5], "1": [1.5]}),
        ("land,2019,2020\nx,1,2\n", {"land": ["x"], "2019": [1], "2020": [2]}),
        (",a\n0,x\n1,y\n", {"column_0": [0, 1], "a": ["x", "y"]}),
        ("a,a, b\nx,y,z\n", {"a": ["x"], "a_2": ["y"], "b": ["z"]}),
        ("a,b,,\nw,x,y,z\nw,x,y,z\n", {"a": ["w"] * 2, "b": ["x"] * 2, "column_2": ["y"] * 2, "column_3": ["z"] * 2}),
        ("a,b\nx,\ny,z\nv,w\n", {"a": ["x", "y", "v"], "b": [None, "z", "w"]}),
        ("a,b\n\nx,many\ny,1\nz,2\nv,3\nq,few\n", {"a": list("xyzvq"), "b": ["many", "1", "2", "3", "few"]}),
        ("Pets\n\na,b\nx,y\n", {"a": ["x"], "b": ["y"]}),
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("name\nday 1\nday 2\n", {"name": ["day 1", "day 2"]}),
        ("text\nyes; no\nmaybe\nnever\n", {"text": ["yes; no", "maybe", "never"]}),
        ('a, b\n1, "x, y"\n', {"a": [1], "b": ["x, y"]}),
        ('a,b\n1,"x\ny"\n2,5" nail\n', {"a": [1, 2], "b": ["x\ny", '5" nail']}),
    ],
)
def test_the_layout_is_found(read, text, expected):
    np.testing.assert_equal(columns(read(text)), expected)


def test_options_override_the_guesses(read):
    assert columns(read("1,2\n3,4\n", header=True)) == {"1": [3], "2": [4]}
    assert columns(read("a,b\nc,d\n", header=False, names=["x", "y"])) == {"x": ["a", "c"], "y": ["b", "d"]}
    assert columns(read("a,b\nc,d\n1,2\n", skip_rows=1, columns=["d"])) == {"d": [2]}
    assert columns(read("a:b,c\n1:2,x\n", separator=":")) == {"a": [1], "b,c": ["2,x"]}
    assert columns(read('a\tb\n1\t"x\n2\ty"\n', quote=None))["b"] == ['"x', 'y"']
    assert columns(read("a,b\n1,x \n", strip=False))["b"] == ["x "]
    assert columns(read("a,b\n1,кот\n".encode("cp1251"), encoding="cp1251"))["b"] == ["кот"]
    np.testing.assert_equal(
        columns(read("a,b\n-200,?\n1,x\n", missing_values=[-200, "?"])), {"a": [np.nan, 1], "b": [None, "x"]}
    )

    assert np.isnan(read("a;b\n-200,0;1,5\n", missing_values=[-200])[0]["a"])
    assert np.isnan(read_table({"a": np.float32([-9.9, 1])}, missing_values=[-9.9])[0]["a"])

    data = read("a,b,c,d\n1,007,2,2024-01-31\n", types={"a": str, "b": int, "c": "float32", "d": "datetime64[D]"})
    assert columns(data) == {"a": ["1"], "b": [7], "c": [2], "d": [datetime.date(2024, 1, 31)]}
    assert columns(read('a,b\n"$1,200.5",5 kg\n', types={"a": float, "b": int})) == {"a": [1200.5], "b": [5]}
    assert data.schema["c"].dtype == "float32"
    assert columns(read_table({"a": ["1", " 2"], "b": [3, 4]}, types={"a": int, "b": str})) == {
        "a": [1, 2],
        "b": ["3", "4"],
    }


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "t.csv is empty"),
        ("a,b\n", {}, "no rows, only the column names a, b"),
        ("name,n\nx,1\ny,2\nSmith, J,3\nz,4\nv,5\n", {}, "line 4 has 3 cells"),
        ("a,b\n1,2\n\n3,4,5\n6,7\n", {}, "line 4 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "line 3 opens a quote"),
        ('a,b\n1,x\n2,"y\n3,"z\n', {}, "line 3 opens a quote"),
        ("a,b\n1,2\n", {"types": {"B": int}}, "no column 'B'.*Did you mean 'b'"),
        ("a,b\n1,2\n1,2.5\n", {"types": {"b": int}}, "line 3 has 2.5 in column 'b'"),
        ("a,b\n1,300\n", {"types": {"b": "uint8"}}, "line 2 has 300"),
        ("a,b\n1,01/01/2024\n2,01/02/2024\n", {"types": {"b": "datetime64[D]"}}, "line 3 .* day or the month"),
        ("a,b\n1,45322\n", {"types": {"b": "datetime64[D]"}}, "line 2 has '45322'.* spreadsheet's count of days"),
        ("a,b\n1,2024-01-31\n2,today\n", {"types": {"b": "datetime64[D]"}}, "line 3 has 'today'"),
        ("a,b\n1,31/02/2024\n", {"types": {"b": "%d/%m/%Y"}}, "line 2 has '31/02/2024'"),
        ('a\tb\n1\t"Hi" she said\n', {}, "line 2 opens a quote.*quote=None"),
        ('{"a.jpg": 1, "a.jpg": 2}', {"name": "t.json"}, "the key 'a.jpg' 2 times"),
        ('{"columns": ["a", "b"], "data": [[1]]}', {"name": "t.json"}, "row 0 is not a list of 2 values"),
        ("a,b\n1,2\n", {"names": ["x"]}, "has 2 columns"),
        (b"a,b\n1,\xe9\n", {"encoding": "utf-8"}, "not utf-8 text"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", {}, "not a table"),
        ("PAR1 cut short", {"name": "t.parquet"}, "cannot read .*t.parquet"),
        ("PK\x03\x04 cut short", {"name": "t.xlsx"}, "cannot read .*t.xlsx"),
        ("<html>", {"name": "t.xlsx"}, "does not start as a .xlsx file"),
        ('{"a": 1}\n{"a": \n', {"name": "t.jsonl"}, "line 2 is not valid JSON"),
        ('{"a": [{"x": 1}], "b": [{"y": 1}]}', {"name": "t.json"}, "several tables: 'a', 'b'.*key="),
    ],
)
def test_what_cannot_be_read_says_why(read, text, options, message):
    with pytest.raises(DataError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,$2.5\n2,$3\n", r"have a unit, as in '\$2.5'"),
        ("a,b\n1,2.5 kg\n2,3 kg\n", "have a unit"),
        ("a,box\nx,10 200 300 400\n", "one number or four"),
        ("a,b\nx,[1 2 ... 9]\n", "line 2 was saved cut short"),
    ],
)
def test_what_is_doubtful_warns(read, text, message):
    with pytest.warns(StokerWarning, match=message):
        read(text)


def test_values_that_differ_by_spaces_are_one_and_noted(read):
    data = read("n,city\n1,Rome\n2,Rome \n")

    assert data.column("city").tolist() == ["Rome", "Rome"]
    assert "'Rome' and 'Rome '" in data.tree.root.notes()[0]


class TestStrayWord:
    PLACE = r"t\.csv, line 5 has 'many'"

    @pytest.fixture(params=["a", '"a"'])
    def data(self, read, request):
        return read(f"name,cells\n{request.param},19\n\nb,18\nc,many\nd,7\n")

    @pytest.mark.parametrize(
        "use",
        [
            lambda data: data,
            lambda data: data.cast(cells=stoker.Plain(dtype="float32")),
            lambda data: data.map_batch(lambda batch: {"cells": np.asarray(batch["cells"], np.float32)}),
            lambda data: data.windows(2),
        ],
    )
    def test_batches_name_its_line(self, data, use):
        with pytest.raises(SampleError, match=self.PLACE):
            list(Loader(use(data), 4))

    @pytest.mark.parametrize(
        "use", [np.mean, np.max, np.unique, lambda x: np.asarray(x, float), lambda x: x.astype(int), lambda x: x > 3]
    )
    def test_the_stored_column_names_its_line(self, data, use):
        with pytest.raises(DataError, match=self.PLACE):
            use(data.column("cells"))

    def test_torch_is_given_numbers_until_then(self, data):
        batches = iter(Loader(data, 2, fields="cells", to="torch"))

        assert next(batches).sum().item() == 37
        with pytest.raises(SampleError, match=self.PLACE):
            next(batches)

    def test_the_other_rows_and_columns_work(self, data):
        loader = Loader(data, 4, on_error="replace")

        assert next(iter(loader))["valid"].tolist() == [True, True, False, True]
        assert next(iter(Loader(data, 4, fields="name"))) == list("abcd")
        assert data.subset(data.column("cells") != "many").column("cells").astype(int).tolist() == [19, 18, 7]

    def test_lines_count_the_breaks_within_cells(self, read):
        with pytest.raises(SampleError, match=self.PLACE):
            read('name,cells\n"a\nb",19\nc,18\nd,many\n')[2]

    def test_a_data_frame_names_its_row(self):
        with pytest.raises(SampleError, match="row 1 has 'many'"):
            read_table(pd.DataFrame({"cells": [1, "many", 3]}))[1]


def test_lists_stack_or_are_padded():
    frame = pd.DataFrame({"fixed": [np.ones(2, "float32")] * 2, "grid": [np.eye(2)] * 2, "tokens": [[1], [2, 3]]})

    (batch,) = Loader(read_table(frame), 2)

    np.testing.assert_array_equal(batch["fixed"], np.ones((2, 2), "float32"), strict=True)
    np.testing.assert_array_equal(batch["grid"], [np.eye(2)] * 2)
    assert (batch["tokens"].tolist(), batch["tokens_length"].tolist()) == ([[1, 0], [2, 3]], [1, 2])


def test_a_cell_may_hold_thousands_of_floats(tmp_path):
    features = np.random.default_rng(0).random((3, 7576))
    pd.DataFrame({"note": ["a\nb", "c", "d"], "features": features.tolist()}).to_csv(tmp_path / "t.csv", index=False)

    np.testing.assert_array_equal(read_table(tmp_path / "t.csv").column("features"), features)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"a.jpg": ["x", "y"], "b.jpg": ["z", "w"]}, {"key": ["a.jpg", "b.jpg"], "value": [["x", "y"], ["z", "w"]]}),
        ({"a": {"n": 1}, "b": {"n": 2}}, {"key": ["a", "b"], "n": [1, 2]}),
        ([{"id": "12", "n": "12"}], {"id": ["12"], "n": ["12"]}),
        ({"a.jpg": {"0": 1, "1": 2}}, {"key": ["a.jpg"], "0": [1], "1": [2]}),
        ([[1, 2], [3]], {"value": [[1, 2], [3]]}),
        ([{"a": {"b": 1}}, {"a": {"b": 2}, "c": "x"}], {"a.b": [1, 2], "c": [None, "x"]}),
        ([{"a": 1}, {"a": "2"}], {"a": [1, 2]}),
    ],
)
def test_json_in_other_shapes(read, document, expected):
    assert columns(read(json.dumps(document), "t.json")) == expected


def test_a_workbook_with_several_sheets_asks_which(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", a=[["x"], [1]], b=[["day"], [datetime.date(2024, 1, 31)]])

    with pytest.raises(DataError, match="several sheets: 'a', 'b'"):
        read_table(path)
    assert columns(read_table(path, sheet="b")) == columns(read_table(path, sheet=1)) == {"day": ["2024-01-31"]}


def test_several_files_are_one_table_with_one_type_a_column(tmp_path):
    (tmp_path / "1.csv").write_text("id,x\n12,1\n13,2\n")
    (tmp_path / "2.csv").write_text("x,id\n2.5,007\n")

    data = read_table(tmp_path / "*.csv")

    assert columns(data) == {"id": ["12", "13", "007"], "x": [1, 2, 2.5]}
    assert data.tree.root.locate(2).endswith("2.csv, line 2")
    (tmp_path / "3.csv").write_text("id,y\n1,1\n")
    with pytest.raises(DataError, match=r"3\.csv differ in their columns \('x', 'y'\)"):
        read_table(tmp_path)


@pytest.mark.parametrize("seed", range(20))
def test_what_the_csv_module_writes_comes_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    texts = ["w" + "".join(rng.choice(list("ab,;|\t\"' \né"), 6)) + "w" for _ in range(30)]
    values = {"text": texts, "n": rng.integers(-999, 999, 30).tolist(), "x": rng.normal(size=30).tolist()}
    rows = [list(values), *zip(*values.values(), strict=True)]

    assert columns(read_table(write_csv(tmp_path / "t.csv", rows, delimiter=",;\t|"[seed % 4]))) == values

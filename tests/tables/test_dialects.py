"""Delimited text whose cells hold separators, or letters that numbers have too."""

import csv
import io

import pandas as pd
import pytest

from stoker import DataError
from stoker.core.errors import Refusal
from stoker.tables.options import Options
from stoker.tables.parsing import parse_table
from tests.readers.test_table import columns, read

__all__ = ["read"]


@pytest.mark.parametrize(
    "codes",
    [
        ["41E0207", "17E0045", "58E0112"],
        ["41E207", "17B045", "58E112"],
        ["8812345E770001", "8812345E770002"],
        ["1E01", "1E02", "2E11"],
        ["49018e16", "12345678"],
        [*map(str, range(4_100_000, 4_101_000)), "41E0207"],
    ],
)
def test_codes_with_an_e_stay_as_written(read, codes):
    assert columns(read("part,n\n" + "".join(f"{code},1\n" for code in codes)))["part"] == codes


@pytest.mark.parametrize(
    "cells",
    [["1e3", "5E4", "20"], ["2400e6", "125e12"], ["1e300", "9e999"], ["1e+05", "2e-07"], ["1.5E01", "2E01"]],
)
def test_numbers_with_an_exponent_are_numbers(read, cells):
    assert columns(read("rate,n\n" + "".join(f"{cell},1\n" for cell in cells)))["rate"] == list(map(float, cells))


def test_codes_with_an_e_are_numbers_on_request_and_in_version_1(read, tmp_path):
    (path := tmp_path / "old.csv").write_text("x,n\n1E01,1\n2E02,1\n")

    assert columns(read(path.read_text(), types={"x": float}))["x"] == [10, 200]
    assert list(parse_table(path, Options(version_1=True)).columns["x"]) == [10, 200]


@pytest.mark.parametrize("separator", ",;|\t")
def test_an_escaped_separator_stays_in_its_cell(read, separator):
    names = [f"Okafor{separator} Ada", 'the "tall" one', "C:\\new", "Lee"]
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_NONE, escapechar="\\")
    writer.writerows([("n", "who"), *enumerate(names)])

    assert columns(read(text.getvalue())) == {"n": [0, 1, 2, 3], "who": names}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"n","who"\n1, "Lee\\, Bo"\n2,"a \\"b\\""\n', ["Lee, Bo", 'a "b"']),
        # These backslashes are characters.
        ("who,n\nC:\\,1\nD:\\,2\n", ["C:\\", "D:\\"]),
        ('n,who\n1,"5\\,kg"\n2,b\n', ["5\\,kg", "b"]),
        ('"n","who"\n1,"5\\,kg, net"\n2,"a \\"b\\""\n', ["5\\,kg, net", 'a "b"']),
    ],
)
def test_a_backslash_escapes_only_where_the_file_shows_it(read, text, expected):
    assert columns(read(text))["who"] == expected


def test_a_backslash_does_not_excuse_a_long_row(read):
    with pytest.raises(DataError, match="line 3 has 3 cells"):
        read("who,n\nC:\\,1\nLee, Bo,2\n")


@pytest.mark.parametrize("name", ["tags", "Movie genres", "Which of these, if any, did you see in 2024?"])
@pytest.mark.parametrize(
    "cells",
    [
        ["Action|Comedy", "Drama|War", "Crime|Noir"],
        ["Action|Comedy", "Drama|War", "War|Drama", "Drama|War", "War|Drama"],
        ["3;7", "4;1", "9;2"],
        ["Home|Garden", "Toys|Dolls", "Toys|Dolls"],
        ["iOS;Android", "Linux;Windows", "Haiku;Solaris"],
        ["a;b", "c;d", "e;f"],
        ["red", "red;old", "red;new"],
        ["price;taste", "staff;price", "taste;noise"],
    ],
)
def test_a_lone_column_with_separators_in_its_cells_is_not_split_unasked(read, name, cells):
    text = pd.DataFrame({name: cells}).to_csv(index=False)

    with pytest.raises(Refusal, match='separator="," for one column'):
        read(text)
    assert columns(read(text, separator=",")) == {name: cells}


def test_a_lone_column_without_a_name_is_not_split_unasked(read):
    with pytest.raises(Refusal, match='separator="," for one column'):
        read(pd.Series(["Action|Comedy", "Drama|War", "Crime|Noir"]).to_csv(index=False))


@pytest.mark.parametrize("title", ["Personal", "Liste der Mitarbeiter 2024"])
@pytest.mark.parametrize(
    "values",
    [
        {"Vorname": ["Ada", "Bo"], "Alter": [31, 45]},
        {"Vorname": ["Ada", "Bo"], "Eintritt": ["01.02.2020", "15.07.2021"]},
        {"Vorname": ["Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"], "Abteilung": ["Lager", "Kasse"] * 4},
        {"vorname": ["Ada", "Bo"], "ort": ["Ulm", "Hof"]},
        {"Name": ["Ada", "Bo"], "Ort": ["Ulm", "Hof"]},
    ],
    ids=str,
)
def test_a_title_above_a_header_is_passed_over(read, title, values):
    assert columns(read(f"{title}\n" + pd.DataFrame(values).to_csv(sep=";", index=False))) == values


@pytest.mark.parametrize("title", ["Unser Team;\n", "Unser Team\n\n", "Unser Team, Mai\n"])
def test_a_title_that_no_column_is_named_like_is_passed_over(read, title):
    assert columns(read(title + "Vorname;Ort\nAda;Ulm\nBo;Hof\n")) == {"Vorname": ["Ada", "Bo"], "Ort": ["Ulm", "Hof"]}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Sales\nshop;sold\nAyr;3\nEly;4\n", {}, {"shop": ["Ayr", "Ely"], "sold": [3, 4]}),
        ("Staff\nname;town\nAda;Ayr\nBo;Ely\n", {}, {"name": ["Ada", "Bo"], "town": ["Ayr", "Ely"]}),
        ("Run\n\n3;7\n4;1\n", {}, {"column_0": [3, 4], "column_1": [7, 1]}),
        ("Run\n3,5;7\n4,5;1\n", {}, {"column_0": [3.5, 4.5], "column_1": [7, 1]}),
        ("Run\n3;7\n4;1\n", {"separator": ";"}, {"column_0": [3, 4], "column_1": [7, 1]}),
        ("Run\n3;7\n4;1\n", {"skip_rows": 1}, {"column_0": [3, 4], "column_1": [7, 1]}),
        ("note\nfine\nlate;cold\n", {}, {"note": ["fine", "late;cold"]}),
    ],
)
def test_a_title_of_one_word_is_passed_over(read, text, options, expected):
    assert columns(read(text, **options)) == expected

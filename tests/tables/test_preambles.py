"""What instruments, portals and spreadsheets put above and between the rows of a table."""

import csv
import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stoker import DataError, read_table
from stoker.core.errors import Refusal
from stoker.tables.options import Options
from stoker.tables.parsing import parse_table
from tests.readers.test_table import columns, read, write_workbook

__all__ = ["read"]

WEATHER = {"date": [f"2024-01-{day:02}" for day in range(1, 29)], "temp": [day + 0.5 for day in range(1, 29)]}
SIGNAL = {"t": [0, 1, 2], "x": [1.5, 2.5, 3.5]}
SENSORS = {"sensor": ["roof", "cellar", "hall", "shed"], "reading": [4, 9, 2, 7]}
PEOPLE = {"name": ["Ann", "Bo", "Cy"], "city": ["Rome", "Oslo", "Bern"]}
WIDE = {**SIGNAL, "y": [7, 3, 9]}


def written(values):
    return pd.DataFrame(values).to_csv(index=False, lineterminator="\n")


@pytest.fixture(params=["commas", "semicolons", "workbook"])
def saved(request, read, tmp_path):
    """Reads comma-separated text as it is, or as a spreadsheet would save it."""

    def saved(text, **options):
        if request.param == "commas":
            return read(text, **options)
        rows = list(csv.reader(io.StringIO(text)))
        if request.param == "semicolons":
            width = max(map(len, rows))
            return read("".join(";".join(row + [""] * (width - len(row))) + "\r\n" for row in rows), **options)
        cells = [[float(cell) if re.fullmatch(r"[0-9.]+", cell) else cell or None for cell in row] for row in rows]
        return read_table(write_workbook(tmp_path / "t.xlsx", data=cells), **options)

    return saved


@pytest.mark.parametrize(
    ("preamble", "values"),
    [
        ("Station,Oslo\nOperator,Ann\n\n", WEATHER),
        ("Station,Oslo\nOperator,Ann\n", WEATHER),
        ("Station,Oslo\n\n", WEATHER),
        ("Station,Oslo\n\nOperator,Ann\n\n", WEATHER),
        ("Station:,Oslo\nOperator:,Ann\n,\n", WEATHER),
        ("Weather log\nStation,Oslo\nHeight,94\n\n", WEATHER),
        ("Station,Oslo\nOperator,Ann\nRemarks,\n\n", WEATHER),
        ("Name,Ann\nDate,2024-02-01\n\n", WEATHER),
        ("Sample rate,100\nChannels,2\n\n", SIGNAL),
        ("Sample rate,100\nChannels,2\n", SIGNAL),
        ("Sample rate,100\n", SIGNAL),
        ("Sample rate,100\nOperator,Ann\n", SIGNAL),
        ("Sample rate,100\nChannels,2\n\n", WIDE),
        ("Site:,Oslo\nHeight:,94\n\n", SENSORS),
        ("Author:,Di\nTeam:,Sales\n\n", PEOPLE),
    ],
)
def test_keys_and_values_above_a_table_are_passed_over(saved, preamble, values):
    data = saved(preamble + written(values))

    assert columns(data) == values
    assert "Passed over" in " ".join(data.tree.root.notes())


def test_units_may_follow_the_header_below_a_preamble(saved):
    text = written(SIGNAL).replace("t,x\n", "t,x\ns,mV\n")

    assert columns(saved("Device,Scope\nOperator,Ann\n\n" + text)) == columns(saved("Rate,100\n" + text)) == SIGNAL


@pytest.mark.parametrize(
    ("preamble", "values"),
    [
        ("Station,Oslo\nOperator,Ann\n", SIGNAL),
        ("Station,Oslo\nOperator,Ann\n\n", SENSORS),
        ("Sample rate,100\nChannels,2\n\n", SENSORS),
        ("Author,Di\nTeam,Sales\n\n", PEOPLE),
        ("Station,Oslo,Norway\nOperator,Ann,Lee\n\n", WIDE),
        ("Station,Oslo,Norway\nOperator,Ann,Lee\n\n", WEATHER),
        ("shop,sold\nNorth,12\nSouth,30\n\n", WEATHER),
    ],
)
def test_lines_that_may_belong_to_a_table_are_refused_with_their_count(saved, preamble, values):
    count = preamble.count("\n")
    with pytest.raises(Refusal, match=f"skip_rows={count} to pass over"):
        saved(preamble + written(values))

    assert columns(saved(preamble + written(values), skip_rows=count)) == values


def test_the_other_advice_keeps_the_first_lines(saved):
    text = "pupil,points\nAnn,absent\n\nBo,ill\nCy,3\nDi,4\nEd,5\n"
    with pytest.raises(Refusal, match="skip_rows=0 if they belong"):
        saved(text)

    for options in ({"skip_rows": 0}, {"missing_values": ["absent", "ill"]}):
        assert list(saved(text, **options).column("pupil")) == ["Ann", "Bo", "Cy", "Di", "Ed"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("pupil,points\nAnn,1\n\nBo,absent\nCy,3\nDi,4\n", 4),
        ("pupil,points\nAnn,absent\nBo,ill\nCy,3\nDi,4\nEd,5\n", 5),
        ("pupil,math,art\nAnn,1,2\n\nBo,absent,ill\nCy,3,4\nDi,5,6\n", 4),
        ("day,temp\n2024-01-01,1.5\n\nunknown,broken\n2024-01-03,2.5\n2024-01-04,3.5\n", 4),
        ("day,temp\n2024-01-01,1.5\n\nday,temp\n2024-01-03,2.5\n2024-01-04,3.5\n", 3),
        ("time,speed\n\ns,km/h\n0,1.5\n1,2.5\n", 2),
        ("land,capital\nPeru,Lima\n\nMexico,Mexico City\nCuba,Havana\n", 3),
        ("english,german\ndog,Hund\n\nname,Name\ntitle,Text\n", 3),
        ("Name:,Age:\nAnn,3\n\nBo,unknown\nCy,4\nDi,5\n", 4),
        ("who,said\nAnn:,hello\n\nBo,bye\nCy,yes\n", 3),
    ],
)
def test_words_among_the_first_samples_are_no_header(saved, text, count):
    data = saved(text)

    assert (list(data.schema), len(data)) == (text.partition("\n")[0].split(","), count)


def test_a_bundle_of_version_1_keeps_the_rows_that_it_was_trained_on(tmp_path):
    (tmp_path / "t.csv").write_text("Station,Oslo\nOperator,Ann\n\n" + written(WEATHER))

    assert list(parse_table(tmp_path / "t.csv", Options(version_1=True)).columns) == ["Station", "Oslo"]


@pytest.mark.parametrize("years", [2, 10, 64])
@pytest.mark.parametrize("countries", [3, 60])
def test_a_header_of_years_is_found_below_a_preamble(saved, years, countries):
    names = ["Country Name", "Country Code", *map(str, range(1960, 1960 + years))]
    values = np.random.default_rng(0).integers(5000, 90000, (countries, years))
    rows = [[f"Land {n}", f"L{n}", *row] for n, row in enumerate(values.tolist())]
    rows[1][2] = ""
    lines = [["Data Source", "Indicators"], [], ["Last Updated Date", "2024-01-01"], [], names, *rows]

    data = saved("".join("".join(f'"{cell}",' for cell in line) + "\n" for line in lines))

    assert list(data.schema) == names
    assert data.column(names[-1]).tolist() == values[:, -1].tolist()


def test_a_first_sample_of_years_stays_below_a_header_with_a_gap(saved):
    assert list(saved("name,from,\nAnn,2019,2020\nBo,2001,2007\nCy,1999,2003\n").column("name")) == ["Ann", "Bo", "Cy"]


def test_the_cells_of_a_long_row_are_not_called_the_columns(read):
    with pytest.raises(DataError, match=r"line 3 has 3 cells \(Lee, Bo, 2\), but the table has 2 columns\. "):
        read("name,n\nAnn,1\nLee,Bo,2\nCy,3\nDi,4\n")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        "name,version,n\nA,2.0,1\nB,3.5,2\n,,\nC,4.0,3\n,,\n,,\n",
        "name,version\nA,2.0\nB,3.0\nC,4.0\n,\n,\n,\n",
        "x,y\n5.1,1.4\n,\n5.0,1.3\n4.9,1.5\n" + ",\n" * 500,
        "name,grade\nA,2.0\n,\nB,3.5\nC,4.0",
        "name,grade\nA,2\n,\nB,3.5\nC,4\n,\n",
        "name,city\nAnn,Rome\n,\nBo,Oslo\nCy,Bern\n",
        "name;grade\nA;2,0\n;\nB;3,5\nC;4,0\n;\n;\n",
        "name,cost\nA,12.0\nB,30.5\nC,4.0\n,\nTotal,46.5\n",
    ],
    ids=range(8),
)
def test_the_empty_rows_of_a_spreadsheet_are_left_out_whatever_its_line_ends(read, text, ending):
    clean = re.sub(r"(?m)^[,;]+\n", "", text)

    assert columns(read(text.replace("\n", ending))) == columns(read(clean))
    assert len(read(clean)) == 3


@pytest.mark.parametrize("values", [{"x": [2.0, None, 3.5], "y": [1.5, None, 0.2]}, {"x": [1.25, None, 3.5]}], ids=str)
def test_an_empty_row_that_a_frame_and_a_spreadsheet_write_alike_is_refused(read, values):
    text = written({**values, "name": ["a", None, "b"]})
    with pytest.raises(Refusal, match=r'line 3 has only empty cells.*empty_rows="keep"'):
        read(text)

    assert (len(read(text, empty_rows="keep")), len(read(text, empty_rows="drop"))) == (3, 2)


def test_a_frame_keeps_several_last_rows_of_nulls(read):
    values = {"n": [1, 2, None, None], "x": [2.0, 0.25, None, None]}

    assert len(read(written(values))) == len(read(pl.DataFrame(values).write_csv())) == 4


@pytest.mark.parametrize("repeat", ["file,label", "file, label ", '\ufeff"file","label"'])
def test_a_repeated_header_is_told_from_labels_of_its_length(read, repeat):
    rows = "".join(f"picture_{n}.jpg,{('llama', 'sea lion')[n % 2]}\n" for n in range(100_000))

    assert len(read(f"file,label\n{rows}{rows}{repeat}\nlast.jpg,label\n")) == 200_001

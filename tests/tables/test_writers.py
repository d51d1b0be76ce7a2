"""CSV and JSON as pandas, Polars, pyarrow and the json module write them."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

from stoker.core.errors import Refusal
from tests.readers.test_table import columns, read

__all__ = ["read"]

STRINGS = ["  return x\n", " Paris", "", "18", "3.50", "007", "true", "NA", "[1, 2]", "1,200", "a\u2028b"]
WORDS = ["plain", "a,b", 'say "hi"', "two\nlines", "a;b", "tab\there", "NA", "null", "Zoë 猫", "#1", "Total", "it's"]


def random_columns(seed, words):
    """The first column is never missing, so that no row is empty."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(3, 30))

    def drawn(values, missing=0.2):
        cells = [values[n] for n in rng.integers(len(values), size=count)]
        return [None if n > 1 and rng.random() < missing else cell for n, cell in enumerate(cells)]

    return {
        "whole": drawn([0, 1, -1, 255, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)], 0),
        "gaps": drawn([0, 1, -7, 2**40]),
        "real": drawn([0.1, -2.5, 1.234, 1e-300, 1.7e308, 1e16, 5e-324, *rng.normal(size=4).tolist()]),
        "flag": drawn([True, False], 0),
        "words": ["some words", "more words", *drawn(words)[2:]],
        "day": drawn(["2024-01-31", "0001-01-01", "9999-12-31"]),
    }


def assert_same(data, values):
    numeric = {name for name, cells in values.items() if not any(isinstance(cell, str | list) for cell in cells)}
    expected = {n: [np.nan if c is None and n in numeric else c for c in cells] for n, cells in values.items()}
    np.testing.assert_equal(columns(data), expected)


def arrow_csv(values, **options):
    sink = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(values), sink, pyarrow.csv.WriteOptions(**options))
    return sink.getvalue()


def records(values):
    return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]


CSV = {
    "pandas": lambda v: pd.DataFrame(v).to_csv(index=False),
    "pandas tsv": lambda v: pd.DataFrame(v).to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "pandas german": lambda v: pd.DataFrame(v).to_csv(index=False, sep=";", decimal=","),
    "pandas quoted": lambda v: pd.DataFrame(v).to_csv(index=False, quoting=1),
    "polars": lambda v: pl.DataFrame(v).write_csv(),
    "polars tsv": lambda v: pl.DataFrame(v).write_csv(separator="\t", quote_style="non_numeric", include_bom=True),
    "pyarrow": arrow_csv,
    "pyarrow bars": lambda v: arrow_csv(v, delimiter="|"),
}
JSON = {
    "records.json": lambda v: json.dumps(records(v)),
    "columns.json": lambda v: json.dumps(v, ensure_ascii=False),
    "lines.jsonl": lambda v: "\n".join(json.dumps(row, ensure_ascii=False) for row in records(v)),
    "polars.json": lambda v: pl.DataFrame(v).write_json(),
    "polars.ndjson": lambda v: pl.DataFrame(v).write_ndjson(),
}


@pytest.mark.parametrize("writer", CSV)
def test_delimited_text_comes_back(read, writer):
    for seed in range(8):
        values = random_columns(seed, WORDS)
        assert_same(read(CSV[writer](values)), values)


@pytest.mark.parametrize("name", JSON)
def test_json_comes_back(read, name):
    for seed in range(8):
        values = random_columns(seed, STRINGS)
        assert_same(read(JSON[name](values), name), values)


@pytest.mark.parametrize("name", JSON)
def test_json_strings_are_unchanged(read, name):
    values = {f"text_{number}": [text, text] for number, text in enumerate(STRINGS)}

    assert columns(read(JSON[name](values), name)) == values
    assert columns(read(JSON[name](values), name, types={"text_3": int}))["text_3"] == [18, 18]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.234, "N/A", None, "2"], [1.234, np.nan, np.nan, 2]),
        ([7, "007", 8], ["7", "007", "8"]),
        ([1.234, "1,2"], ["1.234", "1,2"]),
        ([42, " Paris", "", "Rome"], ["42", " Paris", "", "Rome"]),
        (["a", np.nan, ""], ["a", None, ""]),
        ([["a"], "bc"], ['["a"]', "bc"]),
        ([1.5, True], ["1.5", "true"]),
        ([2**64 - 1, 1], [2**64 - 1, 1]),
        ([2**70, 1], [str(2**70), "1"]),
    ],
)
def test_a_json_column_of_several_types_loses_nothing(read, cells, expected):
    np.testing.assert_equal(columns(read(json.dumps([{"x": cell} for cell in cells]), "t.json"))["x"], expected)


INDEXES = {
    "range": pd.RangeIndex(3),
    "sample": pd.Index([17, 4, 250]),
    "dates": pd.date_range("2024-01-01", periods=3),
    "early dates": pd.date_range("1960-01-01", periods=3),
    "files": pd.Index(["a.png", "b.png", "c.png"]),
    "names": pd.Index(["Ann", "Bob", "Cy"]),
}


@pytest.mark.filterwarnings("ignore:.*'epoch' date format")
@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_every_orientation_of_pandas_gives_its_rows(read, index, orient):
    for values in ({"x": [1.5, 2.5, 3.5], "y": [4, 5, 6]}, {"x": [1.5, 2.5, 3.5], "y": ["a", " b", "18"]}):
        for dates in ("iso",) if orient == "table" else ("iso", "epoch"):
            text = pd.DataFrame(values, INDEXES[index]).to_json(orient=orient, date_format=dates)

            assert columns(read(text, "t.json").select(*values)) == values


def test_an_index_of_dates_is_kept_and_values_alone_are_rows(read):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": list("abc")}, INDEXES["dates"])

    dated = read(frame[["x"]].to_json(date_format="iso"), "t.json", types={"key": "datetime64[D]"})
    assert dated.column("key").tolist() == frame.index.date.tolist()
    assert columns(read(frame.to_json(orient="values", date_format="iso"), "t.json")) == {
        "column_0": [1.5, 2.5, 3.5],
        "column_1": list("abc"),
    }


@pytest.mark.parametrize("labels", [{}, {"index": ["Ann", "Bob", "Cy"], "columns": ["x", "y"]}])
@pytest.mark.parametrize("orient", ["columns", "index"])
def test_an_object_that_reads_both_ways_is_refused(read, labels, orient):
    text = pd.DataFrame(np.arange(6).reshape(3, 2), **labels).to_json(orient=orient)
    with pytest.raises(Refusal, match=r'orient="columns".*orient="index"'):
        read(text, "t.json")

    assert list(columns(read(text, "t.json", orient=orient)).values())[-2:] == [[0, 2, 4], [1, 3, 5]]


def test_keys_that_differ_in_every_row_make_no_columns(read):
    text = "\n".join(json.dumps({"n": n, "counts": {f"word{n}": 1}}) for n in range(5000))
    with pytest.raises(Refusal, match=r"5,000 different keys in 'counts'.*columns="):
        read(text, "t.jsonl")

    assert read(text, "t.jsonl", columns=["n", "counts.word0"])[0] == {"n": 0, "counts.word0": 1}

"""What a table costs follows what it holds, and the forms that make it so change no value."""

import gc
import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import stoker
from stoker import transforms as T
from stoker.core.digest import digest
from stoker.core.errors import Refusal
from stoker.tables import table
from stoker.tables.column_types.mixed import spelt, spelt_cells
from tests.faults.apart import apart, cap_memory

WORDS = [letter * 1000 for letter in "tsrqponmlkjihgfedcba"]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def uses_of_long_categories(folder):
    codes = (np.arange(600_000) * 7 % 20).astype(np.int8)
    cells, folder = pa.table({"kind": pa.DictionaryArray.from_arrays(codes, WORDS)}), Path(folder)
    pyarrow.feather.write_feather(cells, folder / "a.feather")
    pyarrow.parquet.write_table(cells, folder / "a.parquet")
    (folder / "parts").mkdir()
    for part in range(3):
        own = cells.slice(part * 200_000, 200_000)
        pyarrow.parquet.write_table(own, folder / f"parts/{part}.parquet", store_schema=False, row_group_size=50_000)
    sources = [folder / "a.feather", folder / "a.parquet", cells.to_pandas(), folder / "parts"]
    pa.set_cpu_count(2)
    stoker.read_table(sources[-1], columns=["kind"])
    cap_memory(500 << 20)
    for source in sources:
        data = stoker.read_table(source)
        assert next(iter(stoker.Loader(data, 3, workers=0)))["kind"] == [WORDS[0], WORDS[7], WORDS[14]]
        assert data.column("kind")[-1] == WORDS[13]
    train, _ = data.split(0.5, 0.5, stratify="kind")
    loader = stoker.Loader(train, 4, order=stoker.Balanced("kind"), workers=0)
    next(iter(loader))
    loader.state_dict()
    return [len(pickle.dumps(data)), T.Ordinal("kind").fit(train).categories["kind"]]


def test_long_categories_are_never_spelt_out(tmp_path):
    pickled, categories = apart(uses_of_long_categories, tmp_path)

    assert pickled < 3_000_000
    assert categories == sorted(WORDS)


def test_shared_strings_have_the_hash_of_text_that_is_spelt_out():
    cells = ["é'", None, 'a"b', "x" * 100_000] * 5
    spelling = b"(20,)" + ascii(cells).encode()
    expected = hashlib.sha256(b"%d:" % len(spelling) + spelling).hexdigest()[:32]

    assert digest(np.array(cells, object)) == expected
    assert digest(np.array(cells, np.dtypes.StringDType(na_object=None))) == expected


def test_a_state_fits_however_the_categories_are_held(monkeypatch):
    cells = [WORDS[row % 3] for row in range(40)]
    plain = stoker.Loader(stoker.read_table({"kind": cells}), 4)
    next(iter(plain))
    monkeypatch.setattr(table, "MOST_SPELT_BYTES", 100)
    coded = stoker.read_table(pd.DataFrame({"kind": pd.Categorical(cells)}))

    assert coded.column("kind").dtype == object
    assert stoker.Loader(coded, 4).state_dict() == stoker.Loader(plain.dataset, 4).state_dict()


def test_parts_with_and_without_dictionaries_are_one_column(tmp_path):
    parts = [["b", None, "?", "a"] * 50, ["c", "a"], [None]]
    for number, cells in enumerate(parts):
        column = pa.array(cells).dictionary_encode() if number == 0 else pa.array(cells)
        pyarrow.parquet.write_table(pa.table({"kind": column}), tmp_path / f"{number}.parquet")

    data = stoker.read_table(tmp_path, missing_values=["?"])

    expected = [None if cell == "?" else cell for cells in parts for cell in cells]
    assert data.column("kind").tolist() == expected
    assert [sample["kind"] for sample in data] == expected


SPARSE = {
    "an object": lambda row: {f"k{row}": 1},
    "a list of objects": lambda row: [{f"k{row}": 1}],
    "few at each depth": lambda row: {f"a{row % 70}": {f"b{row % 97}": {"c": 1}}},
    "lists in lists": lambda row: [{"inner": [[{f"k{row}": 1}]]}],
}


@pytest.mark.parametrize("value", SPARSE.values(), ids=SPARSE)
def test_keys_that_differ_in_each_row_are_left_out_or_refused(tmp_path, value):
    path = write_lines(tmp_path / "a.jsonl", ({"id": row, "meta": value(row)} for row in range(6000)))

    assert stoker.read_table(path, columns=["id"]).column("id").tolist() == list(range(6000))
    with pytest.raises(Refusal, match=r"different keys in 'meta.*columns="):
        stoker.read_table(path)
    assert gc.isenabled()


def test_a_few_rare_keys_are_columns(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", ({"meta": {f"k{row}": row}} for row in range(100)))

    data = stoker.read_table(path)

    np.testing.assert_array_equal(data.column("meta.k7"), np.where(np.arange(100) == 7, 7, np.nan))


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([1, -(2**31), 2**31 - 1], "int64"),
        ([1, 2**31, 2**62 + 1, 3], "int64"),
        ([1, 2.5, 3], "float64"),
        ([0.1, 2, -1e300], "float64"),
        ([5e-324, float("inf"), 0.1 + 0.2], "float64"),
    ],
)
def test_json_numbers_are_exact_alone_and_in_lists(tmp_path, cells, dtype):
    data = stoker.read_table(write_lines(tmp_path / "a.jsonl", ({"x": cell, "all": cells} for cell in cells)))

    assert data.column("x").tolist() == data[0]["all"].tolist() == cells
    assert data.schema["x"].dtype == data.schema["all"].dtype == dtype


def test_a_flag_among_listed_numbers_is_no_number(tmp_path):
    data = stoker.read_table(write_lines(tmp_path / "a.jsonl", [{"x": [1, True, 2]}]))

    assert data[0] == {"x": "[1, true, 2]"}


def test_each_batch_has_records_of_its_own(tmp_path):
    turns = [{"role": "user", "words": ["a"]}]
    data = stoker.read_table(write_lines(tmp_path / "a.jsonl", [{"turns": turns}]))

    data[0]["turns"][0]["words"].append("b")

    assert data[0] == pickle.loads(pickle.dumps(data))[0] == {"turns": turns}


def test_text_in_chunks_is_the_same_in_every_epoch():
    cells = [None if row == 5 else f"{row} " + "é" * 200 for row in range(12)]
    loader = stoker.Loader(stoker.read_table(pa.table({"text": pa.chunked_array([cells[:7], cells[7:]])})), 4)

    for _ in range(3):
        assert [cell for batch in loader for cell in batch["text"]] == cells


def test_kept_strings_share_one_limit_and_give_it_back(monkeypatch):
    monkeypatch.setattr(table, "MOST_SPELT_BYTES", 30_000)
    monkeypatch.setattr(table, "_kept_bytes", {})
    columns, rows = [table.Text(pa.array(WORDS)) for _ in range(2)], np.arange(len(WORDS))

    def keeps_strings(column):
        epochs = [column.take(rows) for _ in range(4)]
        assert epochs == [WORDS] * 4
        return epochs[-1][0] is epochs[-2][0]

    assert list(map(keeps_strings, columns)) == [True, False]
    del columns[0]
    assert keeps_strings(columns[0])


def test_a_dataset_does_not_change_with_its_frame():
    values = np.arange(3)
    sources = [pd.DataFrame({"x": values}, copy=False), pa.table({"x": values}), {"x": values}]
    datasets = list(map(stoker.read_table, sources))

    values[:] = 9

    assert [data.column("x").tolist() for data in datasets] == [[0, 1, 2]] * 3


def test_categories_do_not_change_with_their_frame():
    # With so many words pandas' codes are int32, which Arrow takes without a copy.
    words = [f"word {number}" for number in range(40_000)]
    frame = pd.DataFrame({"kind": pd.Categorical.from_codes(np.arange(160_000) % 40_000, words)})
    data = stoker.read_table(frame)

    frame.loc[0, "kind"] = "word 7"

    assert data[0]["kind"] == "word 0"


def test_a_worksheet_is_spelt_as_each_of_its_cells_is():
    random = np.random.default_rng(0)
    floats = random.normal(size=4000) * 10.0 ** random.integers(-8, 20, 4000)
    edges = [-0.0, 1e-4, 1e9 - 0.5, 2.0**53, 2.0**54, float("inf"), float("nan"), True, 7, " ", "x"]
    cells = [*floats.tolist(), *floats.round(2).tolist(), *edges]

    spellings, places, sorts = spelt_cells(np.array(cells, object))

    assert list(zip(spellings.take(places).to_pylist(), sorts, strict=True)) == list(map(spelt, cells))


@pytest.mark.parametrize("compression", ["uncompressed", "lz4"])
def test_a_dataset_does_not_change_with_its_arrow_file(tmp_path, compression):
    values = np.random.default_rng(0).random(50_000)
    pyarrow.feather.write_feather(pa.table({"x": values}), path := tmp_path / "a.feather", compression=compression)
    data = stoker.read_table(path)

    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))

    np.testing.assert_array_equal(data.column("x"), values)

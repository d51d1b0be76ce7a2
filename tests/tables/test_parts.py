"""Tables in several files."""

import ast
import gzip
import json
import re
import subprocess
import sys

import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import stoker
from stoker import DataError, read_table
from stoker import transforms as T
from tests.readers.test_table import columns
from tests.tables.table_values import notes_of, values_of

TABLE = pa.table({"x": [1.5, 2.5, 3.5, 4.5], "label": ["cat", "a/b = ü%", None, "cat"], "year": [2024, 2023, 2023, -1]})


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def rows_of(columns):
    return sorted((dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)), key=_x)


def _x(row):
    return row["x"]


WRITERS = {
    "pyarrow": lambda folder: pq.write_to_dataset(TABLE, folder, ["label", "year"]),
    "pandas": lambda folder: TABLE.to_pandas().to_parquet(folder, partition_cols=["year"]),
    "Polars": lambda folder: pl.from_arrow(TABLE).write_parquet(folder, partition_by=["year", "label"]),
    **{
        form: lambda folder, form=form: ds.write_dataset(
            TABLE, folder, format=form, partitioning=["label", "year"], partitioning_flavor="hive"
        )
        for form in ("csv", "feather")
    },
}


@pytest.mark.parametrize("writer", WRITERS)
def test_partitions_are_columns(tmp_path, writer):
    WRITERS[writer](folder := tmp_path / "t")
    pq.write_metadata(TABLE.schema, folder / "_metadata")
    pq.write_metadata(TABLE.schema, folder / "_common_metadata")
    write(folder, {"_SUCCESS": "", "._SUCCESS.crc": "crc", "_temporary/0/part-0.parquet": {"x": [9.5]}})

    for source in (folder, f"{folder}/*=*/**"):
        assert rows_of(values_of(read_table(source))) == TABLE.to_pylist()
    assert rows_of(values_of(stoker.read(folder))) == TABLE.to_pylist()
    assert list(read_table(folder, columns=["year", "x"]).schema) == ["year", "x"]


def test_partitions_come_as_pyarrow_gives_them_also_behind_a_url(tmp_path):
    names = ["label=cat/month=01/a.parquet", "label=cat/month=02/a.parquet", "label=dog/a.parquet"]
    write(tmp_path, {name: {"x": [n, n + 0.5]} for n, name in enumerate(names)})
    fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)

    expected = ds.dataset(tmp_path, partitioning="hive").to_table().to_pydict()

    assert values_of(read_table(tmp_path)) == values_of(read_table(f"memory://{tmp_path.name}")) == expected
    assert list(read_table(tmp_path / "label=dog").schema) == ["x"]


@pytest.mark.parametrize(
    ("file", "word"), [("data_0.parquet", None), ("part-0.parquet", "NULL")], ids=["DuckDB", "other"]
)
def test_a_partition_called_null_is_missing_unless_it_may_be_a_word(tmp_path, file, word):
    write(tmp_path, {f"n=4/kind=INT/{file}": {"x": [1]}, f"n=NULL/kind=NULL/{file}": {"x": [2]}})

    data = read_table(tmp_path)

    assert data.column("n").tolist() == pytest.approx([4, float("nan")], nan_ok=True)
    assert data.column("kind").tolist() == ["INT", word]


def test_a_partition_keeps_its_spelling_and_may_name_the_split(tmp_path):
    write(tmp_path, {"split=train/zip=007/0.parquet": {"x": [1]}, "split=test/zip=7/0.parquet": {"x": [2]}})

    assert values_of(read_table(tmp_path)) == {"x": [2, 1], "split": ["test", "train"], "zip": ["7", "007"]}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_part_10_follows_part_9(tmp_path, suffix):
    write(tmp_path, {f"part.{n}.{suffix}": f"x\n{n}\n" if suffix == "csv" else {"x": [n]} for n in range(12)})

    assert values_of(read_table(tmp_path)) == values_of(read_table(tmp_path / "part.*")) == {"x": list(range(12))}
    assert values_of(read_table([tmp_path / f"part.{n}.{suffix}" for n in (10, 9)])) == {"x": [10, 9]}


@pytest.mark.parametrize(
    "names",
    [
        ("test.csv", "train.csv"),
        ("test/part-0.csv", "train/part-0.csv"),
        ("data/test-00000-of-00001.csv", "data/train-00000-of-00001.csv"),
        ("pets_train.csv", "pets_val.csv"),
    ],
)
def test_a_folder_of_splits_is_refused_and_the_advice_works(tmp_path, names):
    write(tmp_path, {name: f"x\n{n}\n" for n, name in enumerate(names)})

    with pytest.raises(DataError, match="look like splits") as refusal:
        read_table(tmp_path)

    globs = re.findall("'[^']+'", str(refusal.value))
    assert [values_of(read_table(ast.literal_eval(glob)))["x"] for glob in globs] == [[0], [1]]
    assert len(read_table(tmp_path / "**" / "*.csv")) == 2


def test_the_parts_of_one_split_are_one_table(tmp_path):
    assert len(read_table(write(tmp_path, {"train-0.csv": "x\n1\n", "train-1.csv": "x\n2\n"}))) == 2


@pytest.mark.parametrize(
    "side",
    [
        {"dataset_info.json": '{"features": {}}', "state.json": '{"_split": "train"}'},
        {"dataset-metadata.json": '{"title": "a"}', "README.md": "# a"},
        {"_spark_metadata/0.json": "{}", "_index/0.parquet": {"x": [9]}, "_stats.csv": "x\n9\n"},
        {".part-0.parquet.crc": "crc", "part-0.parquet.crc": "crc", "_committed_1": "{}", "a_$folder$": ""},
    ],
)
def test_side_files_are_not_rows(tmp_path, side):
    write(tmp_path, {"part-0.parquet": {"x": [1]}, "part-1.parquet": {"x": [2]}, **side})

    assert values_of(read_table(tmp_path)) == {"x": [1, 2]}


def test_side_files_are_noted_and_tables_with_such_names_open(tmp_path):
    write(tmp_path, {"a/0.csv": "x\n1\n", "a/metadata.json": '[{"x": 2}]', "b/_annotations.csv": "x\n3\n"})
    write(
        tmp_path, {"c/_a.csv": "x\n4\n", "c/b.csv": "x\n5\n", "d/metadata.json": '[{"x": 6}]', "e/_c=1/0.csv": "x\n7"}
    )

    assert "Left out metadata.json" in notes_of(read_table(tmp_path / "a"))
    sources = ("a/metadata.json", "b", "c", "d", "e")
    assert [values_of(read_table(tmp_path / name))["x"] for name in sources] == [[2], [3], [4, 5], [6], [7]]


def test_sparks_empty_parts_have_no_rows(tmp_path):
    write(tmp_path, {"part-00000-a.csv": "", "part-00001-a.csv": "x\n1\n", "part-00002-a.csv": "x\n"})

    assert values_of(read_table(tmp_path)) == {"x": [1]}


def test_a_table_saved_twice_is_not_read_twice(tmp_path):
    write(tmp_path, {"t.csv": "x\n1\n", "t.csv.gz": gzip.compress(b"x\n1\n")})

    with pytest.raises(DataError, match="saved twice") as refusal:
        read_table(tmp_path)

    assert len(read_table(re.search("'(.+)'", str(refusal.value))[1])) == 1
    (tmp_path / "t.csv.gz").rename(tmp_path / "u.csv.gz")
    assert len(read_table(tmp_path)) == 2


def commit(number, *actions):
    return {f"_delta_log/{number:020}.json": "\n".join(map(json.dumps, actions))}


PARTS = {"day=1/part-0.parquet": {"x": [1, 2]}, "day=1/part-1.parquet": {"x": [2]}}
ADDS = [{"add": {"path": name, "deletionVector": None}} for name in PARTS]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("Delta", PARTS | commit(0, ADDS[0]) | commit(1, {"remove": ADDS[0]["add"]}, ADDS[1])),
        ("Delta", PARTS | commit(0, ADDS[0], {"add": {**ADDS[1]["add"], "deletionVector": {"cardinality": 1}}})),
        ("Delta", PARTS | commit(0, ADDS[0])),
        ("Delta", PARTS | commit(10, *ADDS) | {f"_delta_log/{10:020}.checkpoint.parquet": {"add": [1]}}),
        ("Iceberg", {f"data/{name}": part for name, part in PARTS.items()} | {"metadata/v1.metadata.json": "{}"}),
        ("Hudi", PARTS | {".hoodie/hoodie.properties": "hoodie.table.name=t"}),
    ],
)
def test_a_table_with_a_log_of_deletions_is_refused_by_name(tmp_path, name, files):
    folder = write(tmp_path / "t", files)
    part = next(folder.rglob("part-0.parquet"))
    fsspec.filesystem("memory").put(str(folder), f"/{tmp_path.name}", recursive=True)

    for source in (folder, tmp_path, part.parent, folder / "**" / "*.parquet", f"memory://{tmp_path.name}"):
        with pytest.raises(DataError, match=f"is an? {name} table"):
            read_table(source)
    assert len(read_table(part)) == len(read_table([part])) == 2


def test_a_delta_table_that_was_only_added_to_opens(tmp_path):
    write(tmp_path, PARTS | commit(0, {"protocol": {"minReaderVersion": 1}}, ADDS[0]) | commit(1, ADDS[1]))

    assert values_of(read_table(tmp_path)) == {"x": [1, 2, 2], "day": [1, 1, 1]}


def test_folders_named_data_and_metadata_are_not_iceberg(tmp_path):
    write(tmp_path, {"data/0.parquet": {"x": [1]}, "metadata/columns.json": "{}"})

    assert len(read_table(tmp_path / "data")) == 1


def test_parts_get_one_type_a_column(tmp_path):
    first = {
        "x": pa.array([1], "int8"),
        "kind": pa.array(["a"]).dictionary_encode(),
        "note": pa.array([None], "double"),
    }
    write(tmp_path, {"0.parquet": first, "1.parquet": {"note": ["n"], "kind": ["b"], "x": [2.5]}})

    assert values_of(read_table(tmp_path)) == {"x": [1, 2.5], "kind": ["a", "b"], "note": [None, "n"]}


@pytest.mark.parametrize("other", [["007"], [0.5]])
def test_parts_whose_values_no_type_holds_are_refused(tmp_path, other):
    write(tmp_path, {"0.parquet": {"x": [2**60 + 1], "y": [1]}, "1.parquet": {"x": other, "y": [2]}})

    with pytest.raises(DataError, match=r"column 'x' is int64 in .*0\.parquet.*concat"):
        read_table(tmp_path)
    parts = [read_table(tmp_path / f"{n}.parquet", types={"x": str}) for n in (0, 1)]
    assert values_of(stoker.concat(*parts))["x"] == [str(2**60 + 1), str(other[0])]
    assert len(read_table(tmp_path, columns=["y"])) == 2


def test_pandas_parts_with_and_without_row_numbers_and_levels(tmp_path):
    for n, (index, levels) in enumerate([(None, ["low", "mid"]), ([9, 3, 4], ["mid", "high"])]):
        pd.DataFrame({"x": pd.Categorical(["mid"] * 3, levels, True)}, index).to_parquet(tmp_path / f"{n}.parquet")

    data = read_table(tmp_path)

    assert values_of(data) == {"x": ["mid"] * 6}
    assert T.Ordinal("x").fit(data).categories["x"][:3] == ("low", "mid", "high")


def test_parts_may_differ_in_the_fields_of_a_record_and_in_unwanted_columns(tmp_path):
    pq.write_table(pa.table({"id": [1], "meta": [{"a": "x", "b": 2}]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"id": [2], "meta": [{"b": 3, "c": "y"}]}), tmp_path / "2.parquet")
    (tmp_path / "1.csv").write_text("id,x\n1,5\n")
    (tmp_path / "2.csv").write_text("id,y\n2,6\n")

    expected = {"id": [1, 2], "meta.a": ["x", None], "meta.b": [2, 3], "meta.c": [None, "y"]}
    assert columns(read_table(tmp_path / "*.parquet")) == expected
    with pytest.raises(DataError, match="columns="):
        read_table(tmp_path / "*.csv")
    assert columns(read_table(tmp_path / "*.csv", columns=["id"])) == {"id": [1, 2]}


def test_periods_are_times_in_a_process_that_has_not_used_pandas(tmp_path):
    pd.DataFrame({"month": pd.period_range("2020-02", periods=2, freq="M")}).to_parquet(tmp_path / "t.parquet")
    code = "import sys, stoker; print(stoker.read_table(sys.argv[1])[0]['month'])"

    shown = subprocess.run([sys.executable, "-c", code, tmp_path / "t.parquet"], capture_output=True, text=True)

    assert shown.stdout.startswith("2020-02-01")


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("empty", [None, {"size": None}])
@pytest.mark.parametrize("step", [1, -1])
def test_a_record_that_is_null_throughout_a_file_has_missing_fields(tmp_path, suffix, empty, step):
    rows = [{"n": 1, "ids": [], "box": empty}, {"n": 2, "ids": [4], "box": {"size": {"unit": "cm"}}}][::step]
    for number, row in enumerate(rows):
        content = json.dumps(row) if suffix == "jsonl" else {name: [value] for name, value in row.items()}
        write(tmp_path, {f"{number}.{suffix}": content})

    data = read_table(tmp_path)

    assert set(data.schema) == {"n", "ids", "box.size.unit"}
    assert [(list(row["ids"]), row["box.size.unit"]) for row in data] == [([], None), ([4], "cm")][::step]


def test_a_value_in_one_file_and_a_record_in_another_are_refused(tmp_path):
    write(tmp_path, {"a.jsonl": '{"n": 1, "box": 3}', "b.jsonl": '{"n": 2, "box": {"size": 3}}'})

    with pytest.raises(DataError, match="differ in their columns"):
        read_table(tmp_path)

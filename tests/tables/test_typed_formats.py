"""Parquet, Arrow and data frames, against pandas, Polars and pyarrow."""

import datetime
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stoker import DataError, read_table
from tests.tables.table_values import plain, values_of

IDS = [1234567890123456789, 1234567890123456790]


def write_arrow(table, path, new=pa.ipc.new_file):
    with new(path, table.schema) as file:
        file.write_table(table, 7)


ROUTES = {
    "Arrow": None,
    "Parquet": pq.write_table,
    "small row groups": lambda table, path: pq.write_table(table, path, 7, compression="zstd", use_dictionary=False),
    "Feather": write_arrow,
    "a stream": lambda table, path: write_arrow(table, path, pa.ipc.new_stream),
    "Polars' Parquet": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "Polars' IPC": lambda table, path: pl.from_arrow(table).write_ipc(path),
}


@pytest.fixture(params=["Arrow", "Parquet", "Feather"])
def read(request, tmp_path):
    def read(column, **options):
        return through(request.param, pa.table({"x": column}), tmp_path, **options)

    return read


def through(route, table, folder, **options):
    if ROUTES[route] is None:
        return read_table(table, **options)
    path = folder / ("t.parquet" if "arquet" in route or "row" in route else "t.arrow")
    ROUTES[route](table, path)
    return read_table(path, **options)


def of_every_type(rng, nulls, count=20):
    def column(values, kind=None):
        gaps = (rng.random(count) < 0.3) & (np.arange(count) > 1) & nulls
        return pa.array([None if gap else value for value, gap in zip(values, gaps, strict=True)], kind)

    columns = {}
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"):
        low, high = np.iinfo(name).min, np.iinfo(name).max
        columns[name] = column([low, high, *rng.integers(low, high, count - 2, name).tolist()], name)
    for name in ("float32", "float64"):
        extremes = [np.finfo(name).max, np.finfo(name).smallest_subnormal, np.inf, -np.inf]
        columns[name] = column(np.array([*extremes, *rng.normal(size=count - 4)], name).tolist(), name)
    words = rng.choice(["", " a ", "007", "1,2", "NA", "null", "Zoë\n", "[1]", "true"], count).tolist()
    seconds = [-62135596800, 253402300799, *rng.integers(0, 2**32, count - 2).tolist()]
    return pa.table(
        {
            **columns,
            "flag": column((rng.random(count) < 0.5).tolist()),
            "text": column(words),
            "category": column(words).dictionary_encode(),
            "bytes": column([word.encode() + b"\0" for word in words]),
            "day": column([second // 86400 for second in seconds], pa.date32()),
            "moment": column([second * 10**6 for second in seconds], pa.timestamp("us")),
            "duration": column(seconds, pa.duration("ms")),
            "words": column([words[:n] for n in rng.integers(0, 4, count)], pa.list_(pa.string())),
            "tokens": column([list(range(n % 4)) for n in range(count)], pa.list_(pa.int32())),
            "vector": column(rng.normal(size=(count, 3)).tolist(), pa.list_(pa.float64(), 3)),
        }
    )


def expected_of(table):
    expected = table.to_pydict()
    for name in ("int64", "uint64"):
        if table[name].null_count:
            expected[name] = [value if value is None else str(value) for value in expected[name]]
    for name, missing in (("words", []), ("tokens", []), ("vector", [None] * 3)):
        expected[name] = [missing if value is None else value for value in expected[name]]
    return expected


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_every_type_comes_back(tmp_path, route, nulls):
    table = of_every_type(np.random.default_rng(len(route)), nulls)

    data = through(route, table, tmp_path)

    assert values_of(data) == values_of(pickle.loads(pickle.dumps(data))) == expected_of(table)
    assert nulls or [data.schema[name].dtype for name in table.column_names[:10]] == table.column_names[:10]


FRAMES = {
    "Polars": pl.from_arrow,
    "a lazy frame": lambda table: pl.from_arrow(table).lazy(),
    "Polars' columns": lambda table: pl.from_arrow(table).to_dict(),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow's columns": lambda table: dict(zip(table.column_names, table.columns, strict=True)),
}


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("frame", FRAMES)
def test_every_type_comes_back_from_a_slice_of_a_frame(frame, nulls):
    table = of_every_type(np.random.default_rng(1), nulls)
    table = pa.concat_tables([table[5:], table[:5]])

    assert values_of(read_table(FRAMES[frame](table))) == expected_of(table)


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (IDS, (19, 0), IDS),
        (IDS, (38, 2), IDS),
        ([1, 2], (38, 0), [1, 2]),
        ([1, None], (9, 0), [1, None]),
        ([*IDS, None], (38, 0), [*map(str, IDS), None]),
        ([10**30, 10**30 + 1], (38, 0), [str(10**30), str(10**30 + 1)]),
        (["0.07", "19.99", None, "-1234567.89"], (10, 2), [0.07, 19.99, None, -1234567.89]),
        (["0.333333333333333333", "1.1", "0"], (38, 18), [1 / 3, 1.1, 0]),
        (["900719925474099.11", "900719925474099.12"], (20, 2), ["900719925474099.11", "900719925474099.12"]),
        ([None, None], (9, 2), [None, None]),
    ],
)
def test_decimals_keep_their_digits(read, cells, kind, expected):
    column = pa.array([cell and Decimal(cell) for cell in cells], pa.decimal128(*kind))

    assert values_of(read(column))["x"] == expected
    assert values_of(read(column, types={"x": float}))["x"] == [cell and float(cell) for cell in cells]


def test_decimals_in_lists_and_frames():
    ids = list(map(Decimal, IDS))

    assert values_of(read_table(pd.DataFrame({"x": ids, "y": [ids, ids]}))) == {"x": IDS, "y": [IDS, IDS]}


def test_int96_holds_any_year(tmp_path):
    far = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1), None]
    near = pa.array([1, 2, 3], pa.timestamp("ns"))
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    table = pa.table({"far": far, "near": near, "in": [{"a": day} for day in far], "list": [[day] for day in far]})
    pq.write_table(table, tmp_path / "0.parquet", **options)
    pq.write_table(table[2:].set_column(0, "far", [[datetime.datetime(2024, 1, 1)]]), tmp_path / "1.parquet", **options)

    one = values_of(read_table(tmp_path / "0.parquet"))

    assert one == {"far": far, "near": [1, 2, 3], "in.a": far, "list": [[day] for day in far]}
    assert values_of(read_table(tmp_path, columns=["far"]))["far"] == [*far, datetime.datetime(2024, 1, 1)]
    with pytest.raises(DataError, match="9999-12-31"):
        read_table(tmp_path / "0.parquet", types={"far": "datetime64[ns]"})


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles", "+09:00"])
def test_a_day_is_the_one_in_its_own_zone(read, zone):
    times = pd.Series(pd.to_datetime(["2024-03-01 00:00", "2024-07-31 23:30", None])).dt.tz_localize(zone)

    assert values_of(read(times, types={"x": "datetime64[D]"}))["x"] == [*times[:2].dt.date, None]
    assert read(times, types={"x": "datetime64[M]"}).column("x").astype(str).tolist() == ["2024-03", "2024-07", "NaT"]
    np.testing.assert_array_equal(read(times).column("x"), times.dt.tz_convert(None))


@pytest.mark.parametrize("kind", ["float32", "int32", "bool"])
def test_a_missing_vector_is_nan(read, kind):
    beneath = pa.array(np.ones(6, kind))
    column = pa.FixedSizeListArray.from_arrays(beneath, 2, mask=pa.array([False, True, False]))

    np.testing.assert_array_equal(read(column).column("x"), [[1, 1], [np.nan] * 2, [1, 1]])
    with pytest.raises(DataError, match="nan"):
        read(column, types={"x": int})


def test_missing_tensors_embeddings_and_sequences(read):
    storage = pa.FixedSizeListArray.from_arrays(pa.array(np.arange(12)), 6, mask=pa.array([False, True]))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int64(), [2, 3]), storage)

    assert values_of(read(tensors))["x"] == [[[0, 1, 2], [3, 4, 5]], [[None] * 3] * 2]
    assert values_of(read([[0.5, 1.5], None]))["x"] == [[0.5, 1.5], [None, None]]
    assert values_of(read([[1, None], [2, 3]]))["x"] == [[1, None], [2, 3]]
    assert values_of(read([[1, 2], None]))["x"] == [[1, 2], []]
    assert values_of(read(pa.array([None, None], pa.list_(pa.float32(), 2))))["x"] == [[None, None]] * 2


def test_polars_categories_open(tmp_path):
    cells = ["high", None, "low"]
    frame = pl.DataFrame(
        [
            pl.Series("free", cells, pl.Categorical),
            pl.Series("enum", cells, pl.Enum(["low", "mid", "high"])),
            pl.Series("lists", [["a"], [], ["b", "a"]], pl.List(pl.Categorical)),
        ]
    ).with_columns(record=pl.struct("enum"))
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_ipc(tmp_path / "t.arrow")

    for source in (frame, tmp_path / "t.parquet", tmp_path / "t.arrow"):
        data = read_table(source, missing_values=["?"])
        assert values_of(data) == {"free": cells, "enum": cells, "lists": [["a"], [], ["b", "a"]], "record.enum": cells}
        orders = pickle.loads(pickle.dumps(data)).tree.root.source.category_orders
        assert orders == dict.fromkeys(["enum", "record.enum"], (("low", "mid", "high"),))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()), [str(uuid.UUID(int=7)), None]),
        (pa.array([[1], None, [2, 3]], pa.list_view(pa.int64())), [[1], [], [2, 3]]),
        (pa.compute.run_end_encode(pa.array([5, 5, None])), [5, 5, None]),
        (pa.array([b"a", None], pa.binary_view()), [b"a", None]),
        (pa.array(np.array([1.5, np.nan], "float16"), from_pandas=True), [1.5, None]),
        (pa.array([datetime.time(9, 30), None], pa.time32("s")), ["09:30:00", None]),
        (pa.array([{"a": 1}], pa.map_(pa.string(), pa.int64())), [[("a", 1)]]),
        (pd.array([True, None], "boolean"), [1, None]),
        (pd.Series([0, 1.5, np.nan], dtype="Sparse[float]"), [0, 1.5, None]),
        (pd.cut(pd.Series([1, 15, 99]), [0, 10, 20]), ["(0, 10]", "(10, 20]", None]),
        (pd.Series(["2024Q2", None], dtype="period[Q]"), [datetime.datetime(2024, 4, 1), None]),
        (pd.Series([1.234, "1,5", pd.NA]), [1.234, 1.5, None]),
        (pd.Series([10**30, 1]), [str(10**30), "1"]),
        ([datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 2, 9)], ["2024-01-01", "2024-01-02 09:00:00"]),
        (pl.Series([1, 2], dtype=pl.Int128), [1, 2]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (np.ma.array([[1, 2]], mask=[[False, True]]), [[1, None]]),
    ],
)
def test_rarer_types(column, expected):
    assert values_of(read_table({"x": column}))["x"] == expected


def test_series_and_polars_objects():
    assert values_of(read_table(pd.Series([1], name="x"))) == values_of(read_table(pl.Series("x", [1]))) == {"x": [1]}
    assert values_of(read_table(pl.DataFrame({"x": pl.Series(["a", "b"], dtype=pl.Object)}))) == {"x": ["a", "b"]}


def test_days_in_lists_and_in_several_zones():
    times = [pd.Timestamp("2024-03-01", tz=zone) for zone in ("America/New_York", "Europe/Berlin")]
    frame, day = pd.DataFrame({"x": times, "y": [times[1:], []]}), datetime.date(2024, 3, 1)

    assert values_of(read_table(frame, types=dict.fromkeys(frame, "datetime64[D]"))) == {
        "x": [day] * 2,
        "y": [[day], []],
    }


def test_marks_for_missing_values_match_exactly(read):
    assert values_of(read(IDS, missing_values=[IDS[0], 0.5, 10**30]))["x"] == [None, str(IDS[1])]
    assert values_of(read(pa.array([0, 200], "uint8"), missing_values=[-200, 0.5]))["x"] == [0, 200]
    assert values_of(read(pa.array([-99.9, 1], "float32"), missing_values=[-99.9, 1e300]))["x"] == [None, 1]
    assert values_of(read([Decimal("-99.90"), Decimal("1.25")], missing_values=[-99.9]))["x"] == [None, 1.25]
    assert values_of(read(pa.array([-1, 3]).dictionary_encode(), missing_values=[-1]))["x"] == [None, 3]


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        ([1, None], int),
        ([True, None], bool),
        ([2], bool),
        ([1e300], "float32"),
        ([2.0**63], int),
        (pa.array([2**63], "uint64"), int),
        (pa.array([None], pa.timestamp("ms")), int),
        ([45322.0], "datetime64[D]"),
        ([b"\xff"], str),
    ],
)
def test_a_value_that_the_type_cannot_hold_is_refused(read, column, kind):
    with pytest.raises(DataError, match="column 'x'"):
        read(column, types={"x": kind})


@pytest.mark.parametrize("index", [[2001, 2002, 2003], [5, 9, 6], ["a", "b", "c"]])
def test_a_named_index_is_a_column_however_pandas_stores_it(tmp_path, index):
    frame = pd.DataFrame({"id": index, "x": [0.5, 1.5, 2.5]}).set_index("id")
    frame.to_parquet(tmp_path / "t.parquet")

    assert values_of(read_table(tmp_path / "t.parquet")) == values_of(read_table(frame))
    assert values_of(read_table(tmp_path / "t.parquet", columns=["id"])) == {"id": index}


def test_an_index_of_several_levels():
    frame = pd.DataFrame({"x": [1, 2]})
    stacked = pd.concat({"a": frame, "b": frame})

    assert values_of(read_table(stacked)) == {"x": [1, 2, 1, 2], "level_0": ["a", "a", "b", "b"]}
    assert list(read_table(stacked.rename_axis(["x", "n"])).schema) == ["n", "x"]
    assert plain(read_table(frame.set_index("x", drop=False)).column("x")) == [1, 2]

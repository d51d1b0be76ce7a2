"""Values that users hand over come back as their own libraries give them, or are refused."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch

import stoker
from stoker import DataError, Loader, Plain, StokerError, concat, from_arrays, from_dataset

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NUMBERS = [*INTEGERS, "float16", "float32", "float64", "bool"]
BIG = 2**53 + 1


def extremes(dtype):
    if dtype == "bool":
        return np.array([True, False, False, True])
    limits = np.iinfo(dtype) if dtype in INTEGERS else np.finfo(dtype)
    return np.array([limits.min, limits.max, 0, 1 if dtype in INTEGERS else limits.tiny], dtype)


def batch_of(data, name="x", **options):
    return Loader(data, len(data), fields=name, workers=0, **options).batch(0, 0)


def as_python(values):
    values = values.tolist() if hasattr(values, "tolist") else values
    return [as_python(v) if isinstance(v, list | np.ndarray) else None if v != v else v for v in values]


WAYS_IN = {
    "from_arrays": lambda values: from_arrays(x=values),
    "rows": lambda values: from_arrays(x=list(values)),
    "from_dataset": lambda values: from_dataset([{"x": value} for value in values]),
    "map": lambda values: from_arrays(n=range(len(values))).map(lambda s: {"x": values[int(s["n"])]}),
    "map_batch": lambda values: from_arrays(n=range(len(values))).map_batch(lambda b: {"x": values}),
}
each_way = pytest.mark.parametrize("way", WAYS_IN.values(), ids=WAYS_IN)


@each_way
@pytest.mark.parametrize("holder", [np.array, np.ma.array, torch.from_numpy, pd.Series, lambda a: a.tolist()])
def test_extreme_numbers_are_unchanged(way, holder):
    for values in map(extremes, NUMBERS):
        assert batch_of(way(holder(values))).tolist() == values.tolist(), values.dtype


@pytest.mark.parametrize("way", [WAYS_IN["from_arrays"], WAYS_IN["map_batch"]], ids=["from_arrays", "map_batch"])
@pytest.mark.parametrize("holder", [lambda a: a.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow, lambda a: a])
def test_nulls_of_data_frames_stay_missing_and_round_nothing(way, holder):
    for cells in ([1, None, -3], [0.5, None, 2.0], [True, None, False], ["a", None, ""], [BIG, 1, -BIG]):
        assert as_python(batch_of(way(holder(pa.array(cells))))) == cells
    try:
        assert as_python(batch_of(way(holder(pa.array([BIG, None]))))) == [BIG, None]
    except StokerError as error:
        assert str(BIG) in str(error)


@each_way
@pytest.mark.parametrize("shape", [(4,), (2, 2), (2, 1, 2)])
def test_masked_floats_are_nan(way, shape):
    values = np.ma.masked_equal(np.float32([1, -999, 3, 4]).reshape(shape), -999)

    np.testing.assert_array_equal(batch_of(way(values)), values.filled(np.nan))


@each_way
@pytest.mark.parametrize("shape", [(4,), (2, 2)])
@pytest.mark.parametrize("dtype", ["int16", "bool"])
def test_masked_whole_numbers_never_show_what_is_beneath(way, shape, dtype):
    values = np.ma.array(np.ones(4, dtype), mask=[0, 1, 0, 0]).reshape(shape)

    try:
        assert as_python(np.ravel(batch_of(way(values), on_error="replace"))) == [1, None, 1, 1]
    except StokerError as error:
        assert "masked values" in str(error)


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: (v,), lambda v: {"in": v}, list])
@pytest.mark.parametrize("way", ["from_arrays", "from_dataset", "map"])
def test_masks_are_seen_inside_lists_tuples_and_dicts(way, wrap):
    found = batch_of(WAYS_IN[way]([wrap(np.ma.array([1.0, 7.0], mask=[0, 1]))] * 2))

    np.testing.assert_array_equal(np.ravel(found["in"] if isinstance(found, dict) else found), [1, np.nan] * 2)


@each_way
@pytest.mark.parametrize("values", [[BIG, 0.5], [np.array([BIG]), np.array([0.5])], [np.int64(BIG), np.nan]])
def test_a_large_integer_is_not_rounded_by_the_floats_beside_it(way, values):
    with pytest.raises(StokerError, match=str(BIG)):
        batch_of(way(values))


def test_series_with_one_index_in_two_orders_are_refused_and_the_advice_works():
    x, y = pd.Series([1, 2, 3]), pd.Series([10, 20, 30])[::-1]

    with pytest.raises(DataError, match=r"y=y.loc\[x.index\]"):
        from_arrays(x=x, y=y)
    assert from_arrays(x=x, y=y.loc[x.index]).column("y").tolist() == [10, 20, 30]
    assert from_arrays(x=x[::-1], y=y).column("y").tolist() == [30, 20, 10]
    assert from_arrays(x=x, y=y.set_axis([7, 8, 9])).column("y").tolist() == [30, 20, 10]


def test_a_series_whose_index_is_not_its_positions_and_a_sparse_matrix_are_refused():
    with pytest.raises(DataError, match="indexed by its labels"):
        from_dataset(pd.Series([1, 2], index=[1, 0]))
    with pytest.raises(DataError, match="toarray"):
        from_arrays(x=scipy.sparse.eye(3, format="csr"))
    assert batch_of(from_dataset(pd.Series([5, 6])), "value").tolist() == [5, 6]


@pytest.mark.parametrize("first", NUMBERS)
def test_concat_keeps_every_value_or_refuses(first):
    for second in NUMBERS:
        one, other = extremes(first), extremes(second)
        data = concat(from_arrays(x=one), from_arrays(x=other))
        rounds = np.result_type(one, other).kind == "f" and {first, second} & {"int64", "uint64"}
        for read in (batch_of, lambda data: data.column("x")):
            if rounds:
                with pytest.raises(StokerError, match="which float64 cannot"):
                    read(data)
            else:
                assert read(data).tolist() == one.tolist() + other.tolist()


def test_concat_widens_small_numbers_and_times_but_makes_no_number_a_duration():
    days, nanoseconds = np.array(["2020-01-01", "9999-12-31"], "M8[D]"), np.array(["2020-01-01T01"], "M8[ns]")

    assert batch_of(concat(from_arrays(x=[1]), from_arrays(x=[0.5]))).tolist() == [1, 0.5]
    assert list(batch_of(concat(from_arrays(x=days[:1]), from_arrays(x=nanoseconds)))) == [days[0], nanoseconds[0]]
    with pytest.raises(StokerError, match="9999-12-31"):
        batch_of(concat(from_arrays(x=days), from_arrays(x=nanoseconds)))
    with pytest.raises(DataError, match="mixes"):
        concat(from_arrays(x=[1]), from_arrays(x=np.array([1], "m8[s]")))


@pytest.mark.parametrize("target", INTEGERS)
def test_cast_keeps_whole_numbers_or_refuses(target):
    limits = np.iinfo(target)
    for value in (limits.min - 1, limits.min, limits.max, limits.max + 1, 0.5, np.nan):
        for column in ([value, 1], [str(value), "1"]):
            data = from_arrays(x=column).cast(x=Plain(dtype=target))
            if value in (limits.min, limits.max):
                assert batch_of(data).tolist() == [value, 1]
            else:
                with pytest.raises(StokerError, match="cannot"):
                    batch_of(data, on_error="replace")


def test_a_missing_value_is_cast_to_neither_a_word_nor_a_number():
    assert batch_of(from_arrays(x=[1.5, np.nan]).cast(x=Plain(dtype=str))) == ["1.5", None]
    with pytest.raises(StokerError, match="NaT"):
        batch_of(from_arrays(x=np.array(["NaT"], "M8[s]")).cast(x=Plain(dtype="int64")))


def test_padding_rounds_no_id():
    data = from_dataset([{"x": np.array([BIG])}, {"x": np.array([0.5, 1])}])

    with pytest.raises(StokerError, match=str(BIG)):
        batch_of(data, collate={"x": stoker.Pad()})


@pytest.mark.parametrize("to", ["torch", "jax"])
@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "bool"])
def test_frameworks_get_every_value_or_it_is_refused(to, dtype):
    values = extremes(dtype)

    if to == "jax" and dtype.endswith("int64"):
        with pytest.raises(StokerError, match="JAX_ENABLE_X64"):
            batch_of(from_arrays(x=values), to=to)
    else:
        assert batch_of(from_arrays(x=values), to=to).tolist() == values.tolist()


def test_pixels_never_become_infinite_in_a_narrower_type():
    data = from_arrays(x=np.full((1, 2, 2, 1), 1e5, "float32")).cast(x=stoker.Image())

    with pytest.raises(StokerError, match="float16 cannot"):
        batch_of(data, dtype="float16")


def hugging_face(feature, cells):
    features = datasets.Features(x=feature)
    # The library guesses a type for Python's numbers first, and overflows on the largest.
    column = cells if isinstance(feature, datasets.Array2D) else pa.array(cells, features.arrow_schema.types[0])
    return datasets.Dataset.from_dict({"x": column}, features)


def hugging_face_columns():
    for dtype in NUMBERS:
        cells, value = extremes(dtype).tolist(), datasets.Value(dtype)
        yield dtype, value, cells
        yield f"{dtype} and null", value, [*cells[:3], None]
        yield f"pairs of {dtype}", datasets.List(value, length=2), [cells[:2], cells[2:]] * 2
        yield f"lists of {dtype}", datasets.List(value), [cells, [], cells[:1], cells[1:]]
    yield "text", datasets.Value("string"), ["", " a\n", None, "007"]
    yield "bytes", datasets.Value("binary"), [b"", b"a\0", None, b"\xff"]
    yield "labels", datasets.ClassLabel(names=["a", "b"]), [1, 0, -1, None]
    yield "words", datasets.List(datasets.Value("string")), [["a", None], [], None, [""]]
    yield "nulls in lists", datasets.List(datasets.Value("float32")), [[1.0, None], [None], [], [2.0]]
    yield "ragged", datasets.List(datasets.List(datasets.Value("int64"))), [[[1], [2, BIG]], [[3]], [], [[], []]]
    yield "matrices", datasets.Array2D((1, 2), "int64"), [[[n, BIG]] for n in range(4)]


@pytest.mark.parametrize(("feature", "cells"), [pytest.param(*rest, id=name) for name, *rest in hugging_face_columns()])
def test_hugging_face_columns_are_what_the_library_gives(feature, cells):
    whole = hugging_face(feature, cells)
    source = datasets.concatenate_datasets([whole, whole.select([3, 1]).flatten_indices()]).shuffle(seed=0)

    found = batch_of(from_dataset(source), collate={"x": list})

    assert as_python(found) == source[:]["x"]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    "fixed", [lambda t: datasets.List(datasets.Value(t), length=2), lambda t: datasets.Array2D((1, 2), t)]
)
def test_a_missing_row_of_fixed_size_is_nan_or_refused(fixed, dtype):
    feature = fixed(dtype)
    row = np.ones(getattr(feature, "shape", 2), int).tolist()
    source = datasets.Dataset.from_dict({"x": [row, None, row]}, datasets.Features(x=feature))

    if dtype == "float32":
        assert as_python(batch_of(from_dataset(source)).reshape(3, 2)) == [[1, 1], [None, None], [1, 1]]
    else:
        with pytest.raises(StokerError, match="missing value"):
            batch_of(from_dataset(source), on_error="replace")


@pytest.mark.parametrize(("dtype", "value"), [("uint64", 2**63), ("float64", 1e300)])
def test_a_hugging_face_format_wraps_no_value_round(dtype, value):
    for feature, cell in ((datasets.Value(dtype), value), (datasets.List(datasets.Value(dtype)), [value])):
        source = hugging_face(feature, [cell])

        with pytest.raises(StokerError, match="cannot"):
            batch_of(from_dataset(source.with_format("torch")))

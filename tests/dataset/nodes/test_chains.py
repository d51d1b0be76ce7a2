"""Datasets that are built in a loop, and columns of a few rows that are taken from many."""

import pickle
import signal
import sys
import threading
import time
import tracemalloc
from functools import reduce

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import Loader, SampleError, concat, from_arrays
from stoker import transforms as T
from stoker.train.exporting.tracing import trace

TIMES = 1000


def table(values=(0, 1, 2, 3, 4, 5, 6)):
    return from_arrays(x=np.array(values, float), label=np.array(values) % 2)


def plus_one(sample):
    return {"x": sample["x"] + 1}


def turned(data):
    return data.subset(np.roll(np.arange(len(data)), 1))


#: What each does to a dataset the nth time, and to its values of x.
METHODS = {
    "concat": (lambda data, n: concat(data, table([n])), lambda x, n: [*x, n]),
    "concat in front": (lambda data, n: concat(table([n]), data), lambda x, n: [n, *x]),
    "subset": (lambda data, n: turned(data), lambda x, n: [x[-1], *x[:-1]]),
    "filter": (lambda data, n: data.filter(lambda sample: sample["x"] != n + 5), lambda x, n: x[:5]),
    "with_columns": (lambda data, n: data.with_columns(x=data.column("x") + 1), lambda x, n: [v + 1 for v in x]),
    "in turn": (lambda data, n: data.with_columns(**{f"c{n % 3}": np.full(len(data), n)}), lambda x, n: x),
    "rename": (lambda data, n: data.rename(x="y").rename(y="x"), lambda x, n: x),
    "select": (lambda data, n: data.select("label", "x"), lambda x, n: x),
    "cast": (lambda data, n: data.cast(x=stoker.Plain(dtype="float64")), lambda x, n: x),
    "transform": (lambda data, n: data.transform(T.Cast("x", "float64")), lambda x, n: x),
    "map": (lambda data, n: data.map(plus_one), lambda x, n: [v + 1 for v in x]),
}
FOLDED = ["concat", "concat in front", "subset", "filter", "with_columns", "in turn", "rename", "select"]
MIXED = ["concat", "subset", "in turn", "select", "rename", "cast", "map"]


def built(names, times=TIMES):
    data, x = table(), list(range(7))
    for n in range(times):
        method, effect = METHODS[names[n % len(names)]]
        data, x = method(data, n), effect(x, n)
    return data, x


@pytest.mark.parametrize("names", [*([name] for name in METHODS), MIXED], ids=[*METHODS, "mixed"])
def test_a_thousand_calls_give_a_dataset_that_works(names):
    limit = sys.getrecursionlimit()
    data, x = built(names)

    data = pickle.loads(pickle.dumps(data))
    loader = Loader(data, 500, fields="x")
    loader.load_state_dict(loader.state_dict())

    assert np.concatenate(list(loader)).tolist() == x
    assert data[-1]["x"] == x[-1]
    assert repr(data).startswith(f"Dataset of {len(x):,} samples")
    assert len(data.tree.unstepped().column("label")) == len(x)
    assert sys.getrecursionlimit() == limit


def test_a_long_chain_is_split_by_a_column_as_its_steps_leave_it():
    data, x = built(MIXED, 500)

    earlier, later = data.split(0.5, 0.5, by="x")

    assert max(x[row] for row in earlier.indices) < min(x[row] for row in later.indices)


@pytest.mark.parametrize("name", FOLDED)
def test_a_run_of_one_method_does_not_grow_deep(name):
    data, _ = built([name], 300)

    assert len([node for node in data.tree.root.walk() if node.parents]) < 25


def test_many_new_columns_keep_their_order_and_their_latest_values():
    names = [f"c{n}" for n in np.random.default_rng(0).integers(0, 150, 400)]

    data = reduce(lambda data, n: data.with_columns(**{names[n]: [n]}), range(400), from_arrays(x=[0]))

    assert list(data[0].items()) == list({"x": 0, **{name: n for n, name in enumerate(names)}}.items())


@pytest.mark.parametrize(
    ("names", "saved"),
    [
        (["concat", "concat in front"], "914ca38b2d8e64b60073ace9197d9ae7"),
        (["subset", "filter"], "d142edb1888e7fd4b6c6f4819e358a67"),
        (["in turn", "with_columns"], "f6a09afec0d81db61214a6f797319cc2"),
        (["concat", "subset", "in turn", "select", "rename", "cast"], "542bd8c5031bd1fa83c8cab8e540f803"),
    ],
)
def test_the_fingerprints_in_states_that_were_saved_without_folding_still_hold(names, saved):
    assert Loader(built(names, 60)[0]).state_dict()["data"] == saved


def test_indices_are_those_of_the_last_subset_however_many_came_before():
    data = table()
    for _ in range(40):
        before, data = data, turned(data)

        assert before.column("x")[data.indices].tolist() == data.column("x").tolist()


@pytest.mark.parametrize("name", ["concat", "subset"])
def test_a_step_that_was_fitted_on_rows_that_are_folded_away_is_still_kept_from_a_split(name):
    data, _ = built([name], 3)
    (step,) = T.fit(data, T.Standardize("x"))
    data = reduce(METHODS[name][0], range(30), data)

    with pytest.raises(stoker.DataError, match="fitted on the data before it was split"):
        data.split(0.5, 0.5)[0].transform(step)


def test_an_error_at_the_bottom_of_a_long_chain_names_its_row():
    data = table().map(lambda sample: {"x": 1 / int(sample["x"] - 4)})
    data = reduce(lambda data, _: data.map(plus_one), range(TIMES), data)

    with pytest.raises(SampleError, match=r"(?s)row 4.*division by zero"):
        data[4]


def test_a_class_that_was_filtered_out_stays_out_after_many_subsets(tmp_path):
    for number in range(40):
        Image.new("RGB", (4, 4)).save(tmp_path / f"{number}.png")
    rows = from_arrays(path=[f"{number}.png" for number in range(40)], label=list("abcd") * 10)
    for unwanted in "ac":
        rows = rows.filter(lambda sample, unwanted=unwanted: sample["label"] != unwanted).subset(slice(1, None))
        rows = reduce(lambda rows, _: turned(rows), range(12), rows)

    assert stoker.read_images(rows, root=tmp_path, path="path", labels="label").classes == ["b", "d"]


def test_rows_that_were_sorted_are_still_a_series_after_many_subsets():
    x = np.random.default_rng(0).permutation(60)
    data = reduce(lambda data, _: data.head(len(data) - 1), range(20), from_arrays(x=x).subset(x.argsort()))

    assert data.windows(3).column("x").tolist() == [[n, n + 1, n + 2] for n in range(38)]


def test_export_sees_that_a_column_was_replaced_in_a_long_chain():
    data = built(["cast"], 10)[0].with_columns(y=np.arange(7.0)).with_columns(y=np.zeros(7))

    with pytest.raises(stoker.StokerError, match="with_columns, which replaces 'y'"):
        trace(data.tree.root, frozenset("y"), [0])


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a signal to a thread.")
def test_ctrl_c_stops_the_code_at_the_bottom_of_a_long_chain():
    interrupted = threading.Event()

    def endless(sample):
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(1000):
                time.sleep(0.01)
        except KeyboardInterrupt:
            interrupted.set()
            raise

    data = reduce(lambda data, _: data.map(plus_one), range(400), table().map(endless))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            data[0]
    finally:
        signal.signal(signal.SIGINT, handler)

    assert interrupted.wait(5)


def series(rows=100_000):
    return from_arrays(x=np.arange(rows, dtype=float))


def signals():
    return from_arrays(x=np.arange(200_000.0).reshape(2, -1))


def named(data):
    return data.with_columns(path=np.arange(len(data)) % 2).join(from_arrays(path=[1, 0], y=np.ones((2, 200))), "path")


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: series().windows(200), "x"),
        (lambda: series().windows(1, 200), "x_next"),
        (lambda: concat(series().windows(200), series().windows(200)), "x"),
        (lambda: series().windows(200).cast(x=stoker.Plain()).rename(x="y").subset(slice(None, None, -1)), "y"),
        (lambda: signals().segments("x", 200, 1), "x"),
        (lambda: series(20_000).windows(200).spread("x", into="item"), "x"),
        (lambda: series(20_000).windows(200).spread("x", into="item"), "item"),
        (lambda: named(series(20_000)), "y"),
    ],
)
def test_a_column_of_a_few_rows_takes_the_memory_of_those_rows(make, name):
    data = make()
    part = data.subset(np.random.default_rng(0).choice(len(data), 100))

    # NumPy imports some of itself at first use.
    data.head(1).column(name)
    tracemalloc.start()
    try:
        values = part.column(name)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 6 * 160_000
    assert values.tolist() == [sample[name].tolist() for sample in part]
    assert part.head(0).column(name).shape == (0, *values.shape[1:])


def test_a_few_rows_of_a_concat_have_the_type_of_all_its_parts():
    data = concat(from_arrays(x=np.arange(100, dtype="uint8")), from_arrays(x=np.full(100, 0.5, "float32")))

    assert data.subset([7, 3]).column("x").dtype == "float32"
    assert data.subset([107, 3, 3]).column("x").tolist() == [0.5, 3, 3]


def test_windows_are_split_by_time_without_listing_the_times_of_them_all():
    windows = series().windows(100, 20)

    tracemalloc.start()
    try:
        earlier, later = windows.split(0.5, 0.5, by="x")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 8 * 120 * len(windows) / 4
    assert earlier[-1]["x_next"][-1] + 1 == later[0]["x"][0]


@pytest.mark.parametrize("dtype", ["float32", "uint8", "bool", "datetime64[s]", ">i4", "str"])
@pytest.mark.parametrize("size", [5, 300])
def test_batches_from_many_small_parts_are_their_rows(dtype, size):
    whole = np.arange(600).reshape(300, 2).astype(dtype)
    data = concat(*(from_arrays(x=part, y=part[:, 0]) for part in np.array_split(whole, 30)))

    for batch in Loader(data, size, shuffle=True):
        assert np.array_equal(batch["x"], whole[batch["index"]])
        assert np.array_equal(batch["y"], whole[batch["index"], 0])
        assert dtype == "str" or batch["x"].dtype == batch["y"].dtype == whole.dtype.newbyteorder("=")


@pytest.mark.parametrize("method", [lambda data: data.windows(2, 1), lambda data: concat(concat(data, data), data)])
def test_a_cache_notices_random_code_below_rows_that_are_rearranged(method, tmp_path):
    data = method(table().map(lambda sample: {"x": np.random.rand()})).cache(tmp_path, version=1)

    with pytest.raises(stoker.StokerError, match="would freeze one draw"):
        list(Loader(data, 4, workers=0))

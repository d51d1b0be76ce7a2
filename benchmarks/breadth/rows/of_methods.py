"""The methods that shape a dataset: with the epoch that follows them, and by themselves."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn import model_selection
from torch.utils.data import ConcatDataset, Subset, TensorDataset

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, loops, workload

BATCH = 64
LOOPED = {"1,000 rows": 1000, "10,000": 10_000}
CALLED = {"1,000 rows": 1000, "a million": 1_000_000}


def row(title, covers, goal, sizes):
    """As `workload`, for a function that needs no folder."""
    names = tuple(name if name == "concat" else f"Dataset.{name}" for name in covers.split())
    return lambda build: workload(title, names, goal, sizes)(lambda size, folder: build(size))


def numbers(count, width=16):
    rng = np.random.default_rng(0)
    return rng.random((count, width), np.float32), rng.integers(0, 10, count)


def tensors(*arrays):
    return TensorDataset(*map(torch.from_numpy, arrays))


def calls(ours, **plain):
    """Each contender is called once a turn. The keywords name the plain ways."""

    def turn(call):
        call()
        return 1

    return Contest(partial(turn, ours), {name.replace("_", "-"): partial(turn, call) for name, call in plain.items()})


@row("An epoch after `subset`, `head` and `split`", "subset head split indices", Goal.OWN, LOOPED)
def parts(count):
    x, y = numbers(2 * count)
    rows = np.random.default_rng(0).permutation(2 * count)
    train, _ = stoker.from_arrays(x=x, y=y).subset(rows).head(count).split(0.8, 0.2)
    return loops(train, Subset(tensors(x, y), rows[train.indices].tolist()), BATCH)


@row(
    "An epoch after `with_columns`, `rename`, `cast` and `select`", "with_columns rename cast select", Goal.OWN, LOOPED
)
def arranged(count):
    x, y = numbers(count, 64)
    data = stoker.from_arrays(flat=x, spare=y).with_columns(y=y).rename(flat="x")
    data = data.cast(x=stoker.Plain((8, 8))).select("x", "y")
    return loops(data, tensors(x.reshape(-1, 8, 8), y), BATCH)


@row("An epoch after `transform`", "transform", Goal.OWN, LOOPED)
def transformed(count):
    x, y = numbers(count)
    data = stoker.from_arrays(x=x, y=y)
    data = data.transform(*stoker.transforms.fit(data, stoker.transforms.Standardize("x")))
    return loops(data, tensors((x - x.mean(0)) / x.std(0), y), BATCH)


@row("An epoch after `concat` in a loop", "concat", Goal.OWN, {"3 parts": 3, "1,000": 1000})
def concatenated(count):
    pieces = [numbers(9000 // count) for _ in range(count)]
    data, *rest = (stoker.from_arrays(x=x, y=y) for x, y in pieces)
    for part in rest:
        data = stoker.concat(data, part)
    return loops(data, ConcatDataset([tensors(*piece) for piece in pieces]), BATCH)


@row("An epoch after `windows`", "windows", Goal.OWN, {"24 rows each": 24, "512": 512})
def windowed(length):
    x, _ = numbers(10_000, 8)
    series, span = torch.from_numpy(x), length + 6
    items = Items(len(x) - span + 1, lambda at: (series[at : at + length], series[at + length : at + span]))
    return loops(stoker.from_arrays(x=x).windows(length, 6), items, BATCH)


@row("An epoch after `segments`", "segments", Goal.OWN, {"64 values each": 64, "4,096": 4096})
def segmented(length):
    x, y = numbers(50, 100 * length)
    signals = torch.from_numpy(x)
    items = Items(5000, lambda at: (signals[at // 100, at % 100 * length : (at % 100 + 1) * length], y[at // 100]))
    return loops(stoker.from_arrays(x=x, y=y).segments("x", length), items, BATCH)


@row("An epoch of `segments` after a step", "segments", Goal.OWN, {"64 values each": 64, "1,024": 1024})
def segmented_after_a_step(length):
    x = np.random.default_rng(0).integers(-1000, 1000, (50, 100 * length), np.int16)
    signals = torch.from_numpy(x)
    items = Items(5000, lambda at: signals[at // 100, at % 100 * length : (at % 100 + 1) * length].float())
    data = stoker.from_arrays(x=x).transform(stoker.transforms.Cast("x", "float32"))
    return loops(data.segments("x", length), items, BATCH)


@row("An epoch after `spread`", "spread", Goal.OWN, LOOPED)
def spread(count):
    x, _ = numbers(count // 5)
    features = torch.from_numpy(x)
    captions = [[f"caption {n} of {at}" for n in range(3 + at % 5)] for at in range(len(x))]
    pairs = [(at, caption) for at, own in enumerate(captions) for caption in own]
    data = stoker.from_arrays(x=x, captions=captions).spread("captions", into="caption")
    items = Items(len(pairs), lambda at: (features[pairs[at][0]], pairs[at][1]))
    return loops(data, items, BATCH, fields=("x", "caption"))


@row("`subset` and `column`", "subset column", Goal.ONCE, CALLED)
def subset_column(count):
    x, y = numbers(count, 4)
    rows = np.random.default_rng(0).permutation(count)[: count // 2]
    data, frame = stoker.from_arrays(x=x, y=y), pd.DataFrame(x).assign(y=y)
    return calls(lambda: data.subset(rows).column("y"), pandas=lambda: frame.iloc[rows]["y"].to_numpy())


#: The method, its arguments, and scikit-learn's way for the labels and the groups.
SPLITS = {
    "`split`": ("split", {}, lambda y, groups: model_selection.train_test_split(np.arange(len(y)), test_size=0.2)),
    "`split` with `stratify`": (
        "split",
        {"stratify": "y"},
        lambda y, groups: model_selection.train_test_split(np.arange(len(y)), test_size=0.2, stratify=y),
    ),
    "`split` with `group`": (
        "split",
        {"group": "group"},
        lambda y, groups: next(model_selection.GroupShuffleSplit(1, test_size=0.2).split(y, y, groups)),
    ),
    "`folds` with `stratify`": (
        "folds",
        {"stratify": "y"},
        lambda y, groups: list(model_selection.StratifiedKFold(shuffle=True).split(y, y)),
    ),
    "`folds` with `group`": (
        "folds",
        {"group": "group"},
        lambda y, groups: list(model_selection.GroupKFold().split(y, y, groups)),
    ),
}


def add_split(title, method, options, plain):
    @row(title, method, Goal.ONCE, CALLED)
    def splitting(count):
        y, groups = np.random.default_rng(0).integers(0, [[10], [count // 20]], (2, count))
        data, shares = stoker.from_arrays(y=y, group=groups), (0.8, 0.2) if method == "split" else ()
        return calls(partial(getattr(data, method), *shares, **options), scikit_learn=partial(plain, y, groups))


for title, way in SPLITS.items():
    add_split(title, *way)


@row("`join`", "join", Goal.ONCE, {"1,000 rows": 1000, "200,000": 200_000})
def joining(count):
    paths = [f"train/{number:07}.jpg" for number in range(count)]
    files, table = (
        pd.DataFrame({"path": paths}),
        pd.DataFrame({"file": paths, "y": numbers(count, 1)[1]}).sample(frac=1),
    )
    data, labels = stoker.read_table(files), stoker.read_table(table)
    merge = partial(files.merge, table, "left", left_on="path", right_on="file", validate="one_to_one")
    return calls(lambda: data.join(labels, "file"), pandas=merge)


@row("`windows` with `group` and `by`", "windows", Goal.ONCE, CALLED)
def grouped_windows(count):
    day, store = np.divmod(np.arange(count), count // 200)
    frame = pd.DataFrame({"day": np.datetime64("2020-01-01") + day, "store": store, "x": numbers(count, 1)[0][:, 0]})
    data = stoker.read_table(frame)

    def starts():
        ordered = frame.sort_values(["store", "day"])
        return ordered, np.flatnonzero(ordered.groupby("store").cumcount(ascending=False) >= 24 + 6 - 1)

    return calls(lambda: data.windows(24, 6, group="store", by="day"), pandas=starts)


def frame_and_data(count):
    x, y = numbers(count, 4)
    frame = pd.DataFrame(x, columns=list("abcd")).assign(y=y)
    return frame, stoker.read_table(frame)


@row("`data[i]`", "__getitem__", Goal.OWN, CALLED)
def indexing(count):
    (frame, data), rows = frame_and_data(count), range(0, count, count // 500)
    return calls(lambda: [data[at] for at in rows], pandas=lambda: [frame.iloc[at] for at in rows])


@row("`for sample in data`", "__iter__", Goal.OWN, LOOPED)
def iterating(count):
    x, y = numbers(count)
    data, items = stoker.from_arrays(x=x, y=y), tensors(x, y)
    return calls(lambda: list(data), TensorDataset=lambda: list(items))


@row("`scan`", "scan", Goal.OWN, {"1,000 rows": 1000, "20,000": 20_000})
def scanning(count):
    x, y = numbers(count)
    data, loader = stoker.from_arrays(x=x, y=y), torch.utils.data.DataLoader(tensors(x, y), 1024)
    return calls(lambda: list(data.scan()), DataLoader=lambda: list(loader))

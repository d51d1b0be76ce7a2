"""Tables whose values have types: JSON, Parquet, Arrow, workbooks and data frames."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import torch

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, loops, workload

BATCH = 64


def mixed(rows):
    random = np.random.default_rng(0)
    numbers = {f"x{n}": random.random(rows) for n in range(4)}
    towns = np.array([f"town {n}" for n in range(20)])[random.integers(0, 20, rows)]
    return pd.DataFrame({"id": np.arange(rows), **numbers, "town": towns, "label": random.integers(0, 5, rows)})


def wide(rows):
    return pd.DataFrame(np.random.default_rng(0).integers(0, 256, (rows, 784)), columns=[f"p{n}" for n in range(784)])


def texts(rows):
    random = np.random.default_rng(0)
    words = np.array([f"word{n}" for n in range(5000)])
    lines = [" ".join(random.choice(words, 300)) for _ in range(50)]
    return pd.DataFrame({"text": [f"{row} {lines[row % 50]}" for row in range(rows)], "label": np.arange(rows) % 5})


def tokens(rows):
    random = np.random.default_rng(0)
    lists = [random.integers(0, 50_000, size) for size in random.integers(50, 300, rows)]
    return pd.DataFrame({"tokens": lists, "label": np.arange(rows) % 5})


def nested(rows):
    turns = [{"role": "user", "content": "What is the time?"}, {"role": "model", "content": "It is noon."}]
    users = [{"id": row, "home": {"town": f"town {row % 20}", "size": row / 7}} for row in range(rows)]
    return pd.DataFrame({"user": users, "messages": [turns] * rows})


def in_parts(frame, path):
    path.mkdir()
    for start in range(0, len(frame), 1000):
        frame[start : start + 1000].to_parquet(path / f"part-{start // 1000}.parquet", index=False)


#: A file's name, and how pandas writes and reads it.
FORMATS = {
    "JSON Lines": (
        "t.jsonl",
        partial(pd.DataFrame.to_json, orient="records", lines=True),
        partial(pd.read_json, lines=True),
    ),
    "JSON": ("t.json", partial(pd.DataFrame.to_json, orient="records"), pd.read_json),
    "JSON by columns": ("t.json", pd.DataFrame.to_json, pd.read_json),
    "Parquet": ("t.parquet", pd.DataFrame.to_parquet, pd.read_parquet),
    "Parquet parts": ("t", in_parts, pd.read_parquet),
    "Parquet partitions": ("t", partial(pd.DataFrame.to_parquet, partition_cols=["town"]), pd.read_parquet),
    "Feather": ("t.feather", pd.DataFrame.to_feather, pd.read_feather),
    "a workbook": ("t.xlsx", partial(pd.DataFrame.to_excel, index=False), partial(pd.read_excel, engine="calamine")),
}
SHAPES = {mixed: "", wide: " of 784 columns", texts: " of long texts", tokens: " of token lists", nested: " of records"}
OPENED = [
    ("JSON Lines", mixed, 100, 20_000),
    ("JSON Lines", texts, 100, 4000),
    ("JSON Lines", tokens, 100, 4000),
    ("JSON Lines", nested, 100, 10_000),
    ("JSON", mixed, 100, 20_000),
    ("JSON by columns", mixed, 100, 20_000),
    ("Parquet", mixed, 100, 500_000),
    ("Parquet", wide, 100, 5000),
    ("Parquet", texts, 100, 10_000),
    ("Parquet", tokens, 100, 10_000),
    ("Parquet parts", mixed, 4000, 100_000),
    ("Parquet partitions", mixed, 2000, 200_000),
    ("Feather", mixed, 100, 500_000),
    ("Feather", wide, 100, 5000),
    ("a workbook", mixed, 100, 3000),
]


def first_batch(source):
    data = stoker.read_table(source)
    next(iter(stoker.Loader(data, BATCH)))
    return len(data)


def first_rows(frame):
    frame.iloc[:BATCH].to_numpy()
    return len(frame)


def opening(form, shape):
    def build(rows, folder):
        name, write, read = FORMATS[form]
        write(shape(rows), path := folder / name)
        return Contest(partial(first_batch, path), {"pandas": lambda: first_rows(read(path))})

    return build


def sizes(*counts):
    return {f"{rows:,} rows": rows for rows in counts}


for form, shape, *counts in OPENED:
    workload(f"Opening {form}{SHAPES[shape]}", "read_table", Goal.OPENING, sizes(*counts))(opening(form, shape))


@workload("Opening a pandas frame", "read_table", Goal.OPENING, sizes(100, 500_000))
def pandas_frame(rows, folder):
    frame = mixed(rows)

    def arrays():
        # A dataset does not change with its frame, so it holds a copy.
        return len({name: frame[name].to_numpy(copy=True) for name in frame}["id"])

    return Contest(partial(first_batch, frame), {"pandas, a copy of each column": arrays})


@workload("Opening a Polars frame", "read_table", Goal.OPENING, sizes(100, 500_000))
def polars_frame(rows, folder):
    frame = pl.from_pandas(mixed(rows))
    return Contest(partial(first_batch, frame), {"pandas": lambda: first_rows(frame.to_pandas())})


def padded(samples):
    lists, labels = zip(*samples, strict=True)
    return torch.nn.utils.rnn.pad_sequence(lists, batch_first=True), torch.tensor(labels)


def epoch_of(shape, batch_size, folder):
    frame = shape(4096)
    frame = frame.drop(columns="town") if shape is mixed else frame
    frame.to_parquet(path := folder / "t.parquet")
    data, label = stoker.read_table(path), frame.pop(frame.columns[-1]).to_numpy()
    if shape is texts:
        x = frame["text"].tolist()
    elif shape is tokens:
        x = list(map(torch.tensor, frame["tokens"]))
    else:
        x = frame.to_numpy(np.float32)
        data = data.transform(stoker.transforms.Stack(list(frame), into="x"))
    items = Items(len(frame), lambda row: (x[row], label[row]))
    return loops(data, items, batch_size, {"collate_fn": padded} if shape is tokens else None)


for shape in (mixed, wide, texts, tokens):
    title, batches = f"An epoch of Parquet{SHAPES[shape]}", {"batches of 32": 32, "of 512": 512}
    workload(title, "read_table", Goal.OWN, batches)(lambda size, folder, shape=shape: epoch_of(shape, size, folder))

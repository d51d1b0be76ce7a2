"""Transforms of tables and text, with their fitting, beside doing the same beforehand and looping over the result."""

import re
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from sklearn import impute, preprocessing
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight

import stoker
from benchmarks.breadth.rows.of_detection import annotated, contest
from benchmarks.breadth.rows.of_images import tensor
from benchmarks.breadth.rows.of_tables import padded, texts
from benchmarks.breadth.workload import Contest, Goal, Items, epoch, loops, workload
from stoker import transforms as T

BATCH = 64
ROWS = 10_000
WIDTHS = {"4 columns": 4, "100": 100}


def numbers(width):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, width))).add_prefix("x")


def gaps(width):
    frame = numbers(width)
    return frame.mask(frame > 2)


def words(width):
    return numbers(width).abs().mul(2).astype(int).apply(lambda codes: pd.Series(list("abcdefghijkl"))[codes].array)


def first_epoch(data, steps, prepared, **options):
    """`steps` are fitted and an epoch is run. `prepared` does the same work at once, and gives a `Dataset`."""

    def ours(**workers):
        return epoch(stoker.Loader(data.transform(*T.fit(data, *steps)), BATCH, shuffle=True, to="torch", **workers))

    def plain():
        return epoch(torch.utils.data.DataLoader(prepared(), BATCH, shuffle=True, **options))

    return Contest(ours, {"beforehand, and a DataLoader": plain}, lambda: ours(workers=0))


def by_column(table, steps, transformer):
    def build(width, folder):
        frame, label = table(width), np.arange(ROWS) % 5

        def prepared():
            x = np.asarray(transformer.fit_transform(frame), np.float32)
            return Items(ROWS, lambda row: (x[row], label[row]))

        names = list(frame)
        data = stoker.read_table(frame.assign(label=label))
        return first_epoch(data, [*(step(names) for step in steps), T.Stack(names)], prepared)

    return build


def quartiles(names):
    return T.Bucketize(names, buckets=4)


as_it_is = preprocessing.FunctionTransformer()
filled_and_scaled = make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler())
BY_COLUMN = {
    "T.Stack": (numbers, [], as_it_is),
    "T.Cast": (numbers, [T.Cast], as_it_is),
    "T.Standardize": (numbers, [T.Standardize], preprocessing.StandardScaler()),
    "T.MinMax": (numbers, [T.MinMax], preprocessing.MinMaxScaler()),
    "T.Impute": (gaps, [T.Impute], impute.SimpleImputer()),
    "T.Bucketize": (numbers, [quartiles], preprocessing.KBinsDiscretizer(4, encode="ordinal")),
    "T.Ordinal": (words, [T.Ordinal], preprocessing.OrdinalEncoder()),
    "T.OneHot": (words, [T.OneHot], preprocessing.OneHotEncoder(sparse_output=False, dtype=np.float32)),
    "T.fit": (gaps, [lambda names: T.Impute(names, "median"), T.Standardize], filled_and_scaled),
}
for name, parts in BY_COLUMN.items():
    title = "`T.fit` of medians and scaling" if name == "T.fit" else f"`{name}`, fitted"
    workload(f"{title}, and an epoch", name, Goal.OWN, WIDTHS)(by_column(*parts))


@workload("`T.ClassWeights`, fitted, and an epoch", "T.ClassWeights", Goal.OWN, {"2 classes": 2, "1,000": 1000})
def class_weights(classes, folder):
    label = np.arange(ROWS) % classes

    def prepared():
        weight = compute_sample_weight("balanced", label).astype(np.float32)
        return Items(ROWS, lambda row: (label[row], weight[row]))

    return first_epoch(stoker.from_arrays(label=label), [T.ClassWeights()], prepared)


@workload("`T.Frame`", "T.Frame", Goal.OWN, {"256 values": 256, "16,000": 16_000})
def frames(length, folder):
    x = np.random.default_rng(0).random((1024, length), np.float32)
    signals = torch.from_numpy(x)
    items = Items(len(x), lambda row: signals[row].unfold(0, 64, 32))
    return loops(stoker.from_arrays(x=x).transform(T.Frame("x", 64, 32)), items, BATCH)


@workload("`T.Vocabulary`, fitted, and an epoch", "T.Vocabulary", Goal.OWN, {"10 words": (10, 4000), "300": (300, 500)})
def vocabulary(size, folder):
    length, rows = size
    frame = texts(rows)
    frame["text"] = [" ".join(text.split()[:length]) + "." for text in frame["text"]]
    lines, label = frame["text"].tolist(), frame["label"].to_numpy()

    def prepared():
        split = [re.findall(r"\w+|\S", line) for line in lines]
        counts = Counter(word for line in split for word in line)
        places = {word: place for place, (word, _) in enumerate(counts.most_common(), 2)}
        coded = [torch.tensor([places[word] for word in line]) for line in split]
        return Items(rows, lambda row: (coded[row], label[row]))

    return first_epoch(stoker.read_table(frame), [T.Vocabulary("text")], prepared, collate_fn=padded)


@workload("Photos with a table of boxes", ("T.Stack", "Dataset.cast"), Goal.OWN, {"160x120": 160, "640x480": 640})
def table_of_boxes(width: int, folder: Path) -> Contest:
    paths, boxes, labels, _ = annotated(width, folder)
    corners, side, classes = ["xmin", "ymin", "xmax", "ymax"], width // 2, [f"class {n}" for n in range(80)]
    frame = pd.DataFrame(np.concatenate(boxes), columns=corners).assign(
        file=np.repeat([Path(path).name for path in paths], list(map(len, boxes))),
        labels=np.array(classes)[np.concatenate(labels)],
    )
    data = stoker.read_images(paths).join(frame, on="file", gather=True)
    data = data.transform(T.Stack(corners, into="boxes", per_item=True))
    data = data.cast(boxes=stoker.Boxes(), labels=stoker.PerObject(classes=classes))

    def item(way, row):
        image = cv2.imread(paths[row], cv2.IMREAD_COLOR_RGB)
        moved = boxes[row] * side / np.float32(image.shape[1::-1] * 2)
        return tensor(cv2.resize(image, (side, side))), (torch.from_numpy(moved), torch.from_numpy(labels[row]))

    return contest(data.transform(T.Resize((side, side))), [("OpenCV, with the boxes grouped beforehand", None)], item)

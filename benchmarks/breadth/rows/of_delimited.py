"""Opening delimited text and taking its first batch."""

import numpy as np
import pandas as pd

import stoker
from benchmarks.breadth.workload import Contest, Goal, workload

BATCH = 64
WORDS = ["the", "film", "was", "long,", "and", "nobody", "left", "before", "its", "end.", "good", "story"]


def mixed(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "city": rng.choice(["Köln", "New York", "Rome", None], rows),
            "zip": [f"{code:05}" for code in rng.integers(0, 99_999, rows)],
            "when": (np.datetime64("2020-01-01T00:00:00") + rng.integers(0, 10**8, rows)).astype(str),
            "age": rng.integers(18, 90, rows),
            "price": rng.normal(50, 30, rows).round(2),
            "share": np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows).round(3)),
            "sold": rng.random(rows) < 0.5,
        }
    )


def floats(rows):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 10))).add_prefix("x")


def wide(shape):
    return pd.DataFrame(np.random.default_rng(0).integers(0, 256, shape)).add_prefix("pixel")


def reviews(rows):
    rng = np.random.default_rng(0)
    words = rng.choice([*WORDS * 4, '"great"', "well\nnow"], (rows, 60)).tolist()
    return pd.DataFrame({"review": list(map(" ".join, words)), "stars": rng.integers(1, 6, rows)})


def opening(path, **told):
    """pandas is told what stoker has to find out."""

    def ours():
        data = stoker.read_table(path)
        next(iter(stoker.Loader(data, BATCH)))
        return len(data)

    def plain():
        frame = pd.read_csv(path, **told)
        frame.iloc[:BATCH].to_numpy()
        return len(frame)

    return Contest(ours, {"pandas.read_csv": plain})


def saved(make, name, form):
    def build(size, folder):
        make(size).to_csv(folder / name, index=False, **form)
        return opening(folder / name, **form)

    return build


def rows(small, large):
    return {f"{small:,} rows": small, f"{large:,}": large}


for title, make, name, form, sizes in [
    ("CSV of mixed columns", mixed, "a.csv", {}, rows(150, 100_000)),
    ("CSV of floats with 17 digits", floats, "a.csv", {}, rows(1000, 20_000)),
    ("CSV of many columns", wide, "a.csv", {}, {"784 columns": (2000, 784), "5,000": (50, 5000)}),
    ("CSV with line breaks in its cells", reviews, "a.csv", {}, rows(1000, 20_000)),
    (
        "CSV with decimal commas, in Windows-1252",
        mixed,
        "a.csv",
        {"sep": ";", "decimal": ",", "encoding": "cp1252"},
        rows(1000, 30_000),
    ),
    ("Gzipped TSV", mixed, "a.tsv.gz", {"sep": "\t"}, rows(1000, 30_000)),
]:
    workload(f"Opening: {title}", "read_table", Goal.OPENING, sizes)(saved(make, name, form))


@workload("Opening: CSV with a title and a row of totals", "read_table", Goal.OPENING, rows(1000, 30_000))
def report(size, folder):
    frame, path = mixed(size)[["city", "age", "price"]], folder / "a.csv"
    totals = f"Total,{frame.age.sum()},{frame.price.sum():.2f}\n"
    path.write_text(f"Sales\n\n{frame.to_csv(index=False)}{totals}", "utf-8")
    return opening(path, skiprows=2, nrows=size)

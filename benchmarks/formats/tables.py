"""Opening a CSV file of 587,076 rows, against pandas, and then its batches.

python -m benchmarks.formats.tables
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import stoker
from benchmarks.compare import race, report

ROWS = 587_076
BATCH = 1024


def frame() -> pd.DataFrame:
    """Whole numbers, floats with gaps, categories, dates, and an id that differs in every row."""
    rng = np.random.default_rng(0)
    days = np.datetime_as_string(np.datetime64("2015-01-01") + np.arange(3000))
    return pd.DataFrame(
        {
            "listing": [f"L{number:07}" for number in rng.permutation(ROWS)],
            "date": rng.choice(days, ROWS),
            "city": rng.choice([f"City {number}" for number in range(300)], ROWS),
            "kind": rng.choice(["house", "flat", "room, shared"], ROWS),
            "rooms": rng.integers(0, 9, ROWS),
            "year": rng.integers(1900, 2024, ROWS),
            "price": rng.integers(10_000, 2_000_000, ROWS),
            "area": np.where(rng.random(ROWS) < 0.02, np.nan, rng.gamma(9, 10, ROWS).round(1)),
            "latitude": rng.uniform(25, 49, ROWS).round(6),
            "longitude": rng.uniform(-124, -67, ROWS).round(6),
            "sold": rng.random(ROWS) < 0.4,
        }
    )


def main() -> None:
    table = frame()
    numbers = list(table.select_dtypes("number"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for title, saved in (("mixed columns", table), ("numbers only", table[numbers])):
            saved.to_csv(path, index=False)
            data = stoker.read_table(path)
            for name in saved:
                np.testing.assert_array_equal(data.column(name).tolist(), saved[name].tolist())
            contenders = {
                "stoker": lambda: len(stoker.read_table(path)),
                "pandas.read_csv": lambda: len(pd.read_csv(path)),
                'pandas.read_csv(engine="pyarrow")': lambda: len(pd.read_csv(path, engine="pyarrow")),
            }
            report(f"Opening a CSV file of {ROWS:,} rows, {title}", race(contenders, 21), unit="Rows")

    loader = stoker.Loader(data, BATCH, shuffle=True, fields=tuple(numbers))
    arrays = [table[name].to_numpy() for name in numbers]

    def by_hand() -> int:
        order = np.random.default_rng().permutation(ROWS)
        batches = ([array[order[start : start + BATCH]] for array in arrays] for start in range(0, ROWS, BATCH))
        return sum(len(batch[0]) for batch in batches)

    rates = race({"stoker": lambda: sum(len(batch[0]) for batch in loader), "NumPy indexing": by_hand})
    report(f"Shuffled batches of {BATCH:,} rows", rates, unit="Rows")


if __name__ == "__main__":
    main()

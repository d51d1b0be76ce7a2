"""Forecast one column of a series from several, export the model, and serve it in the column's own units.

Usage: python examples/forecast.py [TABLE --time COLUMN --target COLUMN] [--run FOLDER]

TABLE has a row for each time, and numbers in its other columns. Without it, hourly power use is generated.
"""

import argparse

import numpy as np
import torch
from torch import nn

import stoker
from stoker import transforms as T

PAST, AHEAD = 24, 6


def generated(hours: int = 3000) -> dict[str, np.ndarray]:
    rng, hour = np.random.default_rng(0), np.arange(hours)
    temperature = 12 + 8 * np.sin(hour * 2 * np.pi / 24) + np.convolve(rng.normal(0, 1, hours), np.ones(12), "same")
    power = 5000 - 90 * np.roll(temperature, AHEAD) + rng.normal(0, 50, hours)
    return {"time": np.datetime64("2024-01-01T00:00") + 60 * hour, "temperature": temperature, "power": power}


def main(argv: list[str] | None = None) -> stoker.train.Bundle:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?")
    parser.add_argument("--time", default="time")
    parser.add_argument("--target", default="power")
    parser.add_argument("--run", default="runs/forecast")
    options = parser.parse_args(argv)

    table = stoker.read_table(options.table or generated())
    columns = [name for name in table.schema if name != options.time]
    earlier, later = table.split(0.8, 0.2, by=options.time)
    # The target is one of the features too, so Stack keeps the columns.
    steps = T.fit(earlier, T.Standardize(columns), T.Stack(columns, keep=True))
    train, held_out = (part.transform(*steps).windows(PAST, AHEAD, by=options.time) for part in (earlier, later))
    form = {"to": "torch", "device": "auto", "fields": ("features", f"{options.target}_next")}
    loader, validation = stoker.Loader(train, 64, shuffle=True, **form), stoker.Loader(held_out, 512, **form)

    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(PAST * len(columns), AHEAD))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    stoker.train.fit(model, optimizer, loader, validation, epochs=20, loss=nn.MSELoss(), run=options.run)
    path = stoker.train.export(model, validation, run=options.run, target=options.target)

    # Another process needs only this. The last window ends at the table's newest row.
    bundle = stoker.train.load(path)
    print(f"the next {AHEAD} values of {bundle.target}:", bundle.predict(table)[-1].round(1))
    return bundle


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None

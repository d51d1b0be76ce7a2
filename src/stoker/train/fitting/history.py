"""What each epoch of a run measured."""

import csv
import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stoker.core.extras import require
from stoker.storage.atomic import atomic_write
from stoker.tables.spreadsheets import as_cell


@dataclass
class History:
    """A row for each finished epoch, with `epoch` counted from 1.

    `fit` records `epoch`, `loss`, `val_loss`, the metrics, `lr` (the first parameter group's, at the epoch's start),
    `seconds` (without validation) and `wait_share`. That is the share of those seconds spent waiting for data, during
    which a GPU may still have had work queued.

    Args:
        rows: For each epoch, a dict of what it measured, such as "loss" and "val_loss".
        best_epoch: The epoch whose weights were kept, counted from 1; None if no epoch was judged.

    >>> history = History([{"epoch": 1, "val_loss": 1.0}, {"epoch": 2, "val_loss": 2.0}], best_epoch=1)
    >>> history["val_loss"], history.best
    ([1.0, 2.0], {'epoch': 1, 'val_loss': 1.0})
    """

    rows: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int | None = None

    def __getitem__(self, name: str) -> list[float]:
        """One figure's value in each epoch.

        Args:
            name: A key of the rows, such as "val_loss".
        """
        return [row[name] for row in self.rows]

    @property
    def best(self) -> dict[str, float]:
        """The row of the weights that were kept: the best epoch's, or the last if none was judged."""
        return self.rows[-1 if self.best_epoch is None else self.best_epoch - 1]

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write a line an epoch. Text that a spreadsheet would run as a formula gets a leading apostrophe.

        Args:
            path: The file to write or replace.
        """
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        lines: list[list[Any]] = [names, *([row.get(name) for name in names] for row in self.rows)]
        csv.writer(text := io.StringIO()).writerows(map(as_cell, line) for line in lines)
        with atomic_write(Path(path)) as file:
            file.write(text.getvalue().encode())

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the training and validation losses, and mark the best epoch.

        Args:
            path: The file to write or replace. Its suffix names the format, which is PNG without one.
        """
        # A figure made without pyplot needs no display, and leaves the user's figures alone.
        figure = require("matplotlib.figure", "train").Figure(figsize=(6.4, 4), layout="tight")
        axes = figure.subplots()
        for name, label in (("loss", "training"), ("val_loss", "validation")):
            if points := [(row["epoch"], row[name]) for row in self.rows if name in row]:
                axes.plot(*zip(*points, strict=True), marker=".", label=label)
        if self.best_epoch is not None:
            axes.axvline(self.best_epoch, color="grey", linestyle=":", label="best")
        axes.set(xlabel="epoch", ylabel="loss")
        axes.locator_params(axis="x", integer=True)
        axes.legend()
        with atomic_write(Path(path)) as file:
            figure.savefig(file, format=Path(path).suffix[1:] or "png")

"""Showing a run's progress, and writing its history."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from stoker.core.extras import require
from stoker.train.fitting.folders import Run
from stoker.train.fitting.history import History

_TIMES = ("epoch", "seconds", "wait_share")


class Reporter:
    """Its files are made from the whole history each time, so a resumed run neither lacks nor repeats an epoch."""

    def __init__(self, run: Run | None, epochs: int, tensorboard: bool, verbose: bool) -> None:
        self._run, self._epochs, self._tensorboard, self._verbose = run, epochs, tensorboard, verbose
        self._board: Any = None
        self._logged = 0

    def say(self, text: str) -> None:
        if self._verbose:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[float, float], None]]:
        """Gives a function to call after each batch, with the mean loss and the share of time spent waiting."""
        if not (self._verbose and sys.stderr is not None and sys.stderr.isatty()):
            yield lambda loss, wait_share: None
            return
        figures = "loss {task.fields[loss]:.4g}, waiting for data {task.fields[wait_share]:.0%}"
        columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), figures)
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=total, completed=done, loss=0.0, wait_share=0.0)
            yield lambda loss, wait_share: bar.update(task, advance=1, loss=loss, wait_share=wait_share)

    def end_epoch(self, history: History) -> None:
        row = history.rows[-1]
        figures = ", ".join(f"{name} {value:.4g}" for name, value in row.items() if name not in _TIMES)
        times = f"{row['seconds']:.1f} s, {row['wait_share']:.0%} waiting for data"
        best = "; the best so far" if history.best_epoch == row["epoch"] else ""
        self.say(f"epoch {row['epoch']}/{self._epochs}: {figures} ({times}){best}")
        self.write(history)

    def write(self, history: History) -> None:
        if self._run is None or not history.rows:
            return
        history.write_csv(self._run.output / "history.csv")
        if self._tensorboard:
            self._board = self._board or _new_board(self._run.output / "tensorboard")
            for row in history.rows[self._logged :]:
                for name in row.keys() - {"epoch"}:
                    self._board.add_scalar(name, row[name], row["epoch"])
            self._logged = len(history.rows)
            self._board.flush()

    def close(self, history: History) -> None:
        if self._board is not None:
            self._board.close()
        if self._run is not None and history.rows:
            history.plot(self._run.output / "loss.png")


def _new_board(folder: Path) -> Any:
    for earlier in folder.glob("events.*.fit"):
        earlier.unlink()
    # purge_step has a TensorBoard that is already running forget them too.
    return require("torch.utils.tensorboard", "train").SummaryWriter(str(folder), purge_step=0, filename_suffix=".fit")

"""What a row of the breadth benchmark is, and the plain way of looping that most rows compare with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import torch

import stoker
from stoker.devices.cpus import cpu_share

#: Does the work once, and returns how many samples that was.
Turn = Callable[[], int]


class Goal(Enum):
    """Whose work a row mostly is, which says how many times as fast as the plain way it should be."""

    OWN = "stoker's own work, in a loop", 2
    USERS = "the user's Python, for each row", 1
    OPENING = "opening a table and taking its first batch", 1
    LIBRARY = "one library's inflating or decoding", 1
    ONCE = "a call that is made once", 1

    @property
    def ratio(self) -> int:
        return self.value[1]


@dataclass
class Contest:
    ours: Turn
    #: The ways in which a user would do it without stoker, by name. The fastest counts.
    plain: dict[str, Turn]
    #: `ours` with `workers=0`, if it has a loader.
    inline: Turn | None = None


@dataclass
class Workload:
    title: str
    #: The public names that it times, such as "read_npy", "Dataset.map", "T.Resize", "to=jax" or "stoker inspect".
    covers: tuple[str, ...]
    goal: Goal
    #: For the small and the large input: what the table calls it, and what `build` is given.
    sizes: dict[str, Any]
    #: Gets one of `sizes` and an empty folder. It is not timed. A turn should take 0.05 to 0.3 seconds.
    build: Callable[[Any, Path], Contest] = field(repr=False)


WORKLOADS: list[Workload] = []


def workload(title: str, covers: str | tuple[str, ...], goal: Goal, sizes: dict[str, Any]):
    """Make a function the `build` of a new row."""

    def add(build):
        WORKLOADS.append(Workload(title, (covers,) if isinstance(covers, str) else covers, goal, sizes, build))
        return build

    return add


class Items(torch.utils.data.Dataset):
    """The `Dataset` that a user would write, around its `__getitem__`."""

    def __init__(self, length: int, item: Callable[[int], Any]) -> None:
        self.length, self.item = length, item

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, row: int) -> Any:
        return self.item(row)


def epoch(loader) -> int:
    for _ in loader:
        pass
    return len(loader.dataset)


def torch_loaders(items, batch_size: int, **options) -> dict[str, Turn]:
    """An epoch of torch's loader with each number of workers worth trying. They are kept, so starting is not timed."""
    options = {"shuffle": not {"sampler", "batch_sampler"} & set(options), **options}
    make = partial(torch.utils.data.DataLoader, items, batch_size, **options)
    return {
        f"DataLoader, {workers} workers": partial(epoch, make(num_workers=workers, persistent_workers=workers > 0))
        for workers in sorted({0, max(1, cpu_share() // 2), cpu_share()})
    }


def loops(data, items, batch_size: int, plain_options: dict | None = None, **options) -> Contest:
    """Shuffled epochs of `data` to torch with default settings, beside `items` in torch's loader."""
    make = partial(stoker.Loader, data, batch_size, **{"shuffle": "order" not in options, "to": "torch", **options})
    inline = None if "workers" in options else partial(epoch, make(workers=0))
    return Contest(partial(epoch, make()), torch_loaders(items, batch_size, **plain_options or {}), inline)

"""The drop-in behind a program's own torch DataLoaders, under `stoker run`, and the report on them."""

import atexit
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import torch

from stoker.torch.fetching.listening import listeners
from stoker.torch.loader import DataLoader

#: What has been printed, without its counts: a loader that is built anew for each epoch is reported once.
_printed: set[str] = set()
#: By the dataset's class: the report to print at the end, if no loop over one gets far enough for a better one.
_owed: dict[type, str | None] = {}


def loop(torchs: Callable[[Any], Iterator[Any]], loader: Any) -> Iterator[Any]:
    """Stands in for `DataLoader.__iter__`."""
    _begin()
    # The twin has the very same attributes, so persistent workers are kept on the program's loader.
    kind: Any = type(loader)
    twin = loader if isinstance(loader, DataLoader) else object.__new__(_with_the_drop_in(kind))
    twin.__dict__ = vars(loader)
    if type(twin)._get_iterator is not DataLoader._get_iterator:
        _print(f"stoker: {kind.__name__} has an iterator of its own, so it runs as it does without stoker.")
        return torchs(loader)
    if type(loader.dataset) not in _owed:
        _owed[type(loader.dataset)] = _report(twin)
    return torchs(twin)


@cache
def _begin() -> None:
    with suppress(FileNotFoundError):
        os.remove(os.environ.get("STOKER_RUN", ""))
    listeners.append(_tell)
    atexit.register(_print_what_is_owed)


@cache
def _with_the_drop_in(kind: type) -> Any:
    # A subclass's `__del__` may stop the workers.
    return (
        DataLoader
        if kind is torch.utils.data.DataLoader
        else type(kind.__name__, (kind, DataLoader), {"__del__": lambda self: None})
    )


def _tell(loader: Any) -> None:
    _owed[type(loader.dataset)] = None
    _print(_report(loader))


def _print_what_is_owed() -> None:
    for report in filter(None, _owed.values()):
        _print(report)


def _report(loader: Any) -> str:
    return f"stoker: {type(loader.dataset).__name__}: {DataLoader.explain(loader)}"


def _print(report: str) -> None:
    group = torch.distributed
    rank = group.get_rank() if group.is_available() and group.is_initialized() else os.environ.get("LOCAL_RANK", "0")
    gist = re.sub(r"[\d,]+", "", report)
    if str(rank) == "0" and gist not in _printed and torch.utils.data.get_worker_info() is None:
        _printed.add(gist)
        print(report, file=sys.stderr, flush=True)

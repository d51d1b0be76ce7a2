"""The drop-in behind a program's own torch DataLoaders, under `stoker run`, and the report on them."""

import atexit
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from stoker.torch.loader import DataLoader
from stoker.torch.recognising import is_subset

#: A loader is reported after so many batches, or at the end of a shorter loop.
_BATCHES = 4
#: What has been printed, without its counts: a loader that is built anew for each epoch is reported once.
_printed: set[Any] = set()
#: By the dataset's name: the report to print at the end, if no loop over one gets far enough for a better one.
_owed: dict[str, str | None] = {}


def loop(torchs: Callable[[Any], Iterator[Any]], loader: Any) -> Iterator[Any]:
    """Stands in for `DataLoader.__iter__`."""
    _begin()
    # The twin has the very same attributes, so persistent workers are kept on the program's loader.
    kind: Any = type(loader)
    twin = loader if isinstance(loader, DataLoader) else object.__new__(_with_the_drop_in(kind))
    twin.__dict__ = vars(loader)
    if type(twin)._get_iterator is not DataLoader._get_iterator:
        if _reports():
            _print(kind, f"stoker: {kind.__name__} has an iterator of its own, so it runs as it does without stoker.")
        return torchs(loader)
    iterator = torchs(twin)
    if twin._seen().delivered < _BATCHES and _reports():
        _report_soon(iterator, twin)
    return iterator


@cache
def _begin() -> None:
    with suppress(OSError):
        os.remove(os.environ.get("STOKER_RUN", ""))
    atexit.register(_print_what_is_owed)


@cache
def _with_the_drop_in(kind: type) -> Any:
    # A subclass's `__del__` may stop the workers.
    quiet = {"__del__": lambda self: None}
    return DataLoader if issubclass(DataLoader, kind) else type(kind.__name__, (kind, DataLoader), quiet)


def _reports() -> bool:
    """Whether this is the one process of its job that does."""
    group = torch.distributed
    rank = group.get_rank() if group.is_available() and group.is_initialized() else os.environ.get("LOCAL_RANK", "0")
    return str(rank) == "0" and torch.utils.data.get_worker_info() is None


def _report_soon(iterator: Any, loader: DataLoader[Any]) -> None:
    # Workers stop when the last reference to their iterator goes, so nothing here may hold it.
    weak, seen, copy = weakref.ref(iterator), loader._seen(), object.__new__(DataLoader)
    vars(copy).update({key: None if isinstance(own, _BaseDataLoaderIter) else own for key, own in vars(loader).items()})

    def count(batches: int) -> None:
        seen.delivered += batches
        name = _name_of(copy.dataset)
        if seen.delivered >= _BATCHES:
            vars(weak()).pop("_next_data", None)
            _owed[name], text = None, copy.explain()
            _print((name, copy.num_workers > 0, re.sub(r"[\d,]+", "", text.split(". ")[0])), f"stoker: {name}: {text}")
        elif name not in _owed:
            _owed[name] = f"stoker: {name}: {copy.explain()}"

    def next_data() -> Any:
        owner: Any = weak()
        try:
            batch = type(owner)._next_data(owner)
        except StopIteration:
            count(_BATCHES)
            raise
        count(1)
        return batch

    iterator._next_data = next_data


def _name_of(dataset: Any) -> str:
    return _name_of(dataset.dataset) if is_subset(dataset) else type(dataset).__name__


def _print_what_is_owed() -> None:
    for report in filter(None, _owed.values()):
        _print(report, report)


def _print(gist: Any, report: str) -> None:
    if gist not in _printed:
        _printed.add(gist)
        print(report, file=sys.stderr, flush=True)

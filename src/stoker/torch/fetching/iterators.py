"""torch's two iterators, around a `LazyFetcher`."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch.utils.data import DataLoader

from stoker.integrations.pillow import lazily
from stoker.integrations.torch_worker import wrap_fetchers
from stoker.torch.fetching.fetcher import WATCHED_BATCHES, LazyFetcher
from stoker.torch.fetching.seen import Seen
from stoker.torch.inline import UnmarkedIterator
from stoker.torch.sharing import SharingIterator

_receivers: "weakref.WeakValueDictionary[int, Seen]" = weakref.WeakValueDictionary()


class LazyIterator(UnmarkedIterator):
    def __init__(self, loader: DataLoader[Any], seen: Seen) -> None:
        super().__init__(loader)
        self._dataset_fetcher = LazyFetcher(self._dataset_fetcher, seen, WATCHED_BATCHES - seen.batches)


class LazyWorkers(SharingIterator):
    def __init__(self, loader: DataLoader[Any], seen: Seen) -> None:
        _receivers[id(seen)] = self._seen = seen
        # What this sets up, each forked worker would otherwise set up again in each epoch.
        with lazily():
            pass
        super().__init__(loader, partial(_Start, id(seen), WATCHED_BATCHES - seen.batches))


@dataclass
class _Start:
    """A `worker_init_fn` that runs the user's first."""

    receiver: int
    watches: int
    first: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        if self.first is not None:
            self.first(worker)
        wrap_fetchers(self._around)

    def _around(self, fetcher: Any) -> "_Reporting":
        watches, self.watches = self.watches, 0
        return _Reporting(LazyFetcher(fetcher, Seen(), watches), self.receiver)


@dataclass
class _Reporting:
    fetcher: LazyFetcher
    receiver: int
    #: How many more batches are reported even if they had no image. A report takes longer than the smallest batches.
    plain: int = 8

    def fetch(self, indices: Any) -> Any:
        batch, seen = self.fetcher.fetch(indices), self.fetcher.seen
        self.plain -= 1
        if self.plain < 0 and not (seen.pictures.opened or seen.tensors):
            return batch
        self.fetcher.seen = Seen()
        return _Report(batch, seen, self.receiver)


@dataclass
class _Report:
    """It is the batch alone once the main process has unpickled it."""

    batch: Any
    seen: Seen
    receiver: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.batch, self.seen, self.receiver)


def _received(batch: Any, seen: Seen, receiver: int) -> Any:
    if (total := _receivers.get(receiver)) is not None:
        total.add(seen)
    return batch

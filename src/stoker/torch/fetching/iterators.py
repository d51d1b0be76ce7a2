"""torch's two iterators, around a `LazyFetcher`."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch._C._autograd import _profiler_enabled
from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _SingleProcessDataLoaderIter

from stoker.integrations.torch_worker import wrap_fetchers
from stoker.torch.fetching.fetcher import WATCHED_BATCHES, LazyFetcher
from stoker.torch.fetching.seen import Seen
from stoker.torch.sharing import SharingIterator

_receivers: "weakref.WeakValueDictionary[int, Seen]" = weakref.WeakValueDictionary()


class LazyIterator(_SingleProcessDataLoaderIter):
    def __init__(self, loader: DataLoader[Any], seen: Seen) -> None:
        super().__init__(loader)
        self._dataset_fetcher = LazyFetcher(self._dataset_fetcher, seen, WATCHED_BATCHES - seen.batches)

    def __next__(self) -> Any:
        # torch marks each batch for its profiler, even if none is running. That takes longer than a small batch does.
        if _profiler_enabled() or self._IterableDataset_len_called is not None:
            return super().__next__()
        batch = self._next_data()  # type: ignore[no-untyped-call]
        self._num_yielded += 1
        return batch


class LazyWorkers(SharingIterator):
    def __init__(self, loader: DataLoader[Any], seen: Seen) -> None:
        _receivers[id(seen)] = self._seen = seen
        twin = copy_of(loader)
        vars(twin)["worker_init_fn"] = _Start(loader.worker_init_fn, id(seen), WATCHED_BATCHES - seen.batches)
        super().__init__(twin)


def copy_of(loader: DataLoader[Any]) -> Any:
    """It does not hold the persistent workers, so that they may hold it."""
    twin = object.__new__(type(loader))
    vars(twin).update(vars(loader), _iterator=None)
    return twin


@dataclass
class _Start:
    """A `worker_init_fn` that runs the user's first."""

    first: Callable[[int], None] | None
    receiver: int
    watches: int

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

    def fetch(self, indices: Any) -> "_Report":
        batch = self.fetcher.fetch(indices)
        seen, self.fetcher.seen = self.fetcher.seen, Seen()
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

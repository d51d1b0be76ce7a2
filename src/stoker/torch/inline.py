"""The engine in place of torch's fetching of one sample after another, in this process or a worker's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._C._autograd import _profiler_enabled
from torch.utils.data import DataLoader, get_worker_info
from torch.utils.data.dataloader import _SingleProcessDataLoaderIter

from stoker.torch.pictures import Pictures, holds_pictures
from stoker.torch.recognising import Unsure


class UnmarkedIterator(_SingleProcessDataLoaderIter):
    """torch marks each batch for its profiler, even if none is running. That takes longer than a small batch does."""

    def __next__(self) -> Any:
        if _profiler_enabled() or self._IterableDataset_len_called is not None:
            return super().__next__()
        batch = self._next_data()  # type: ignore[no-untyped-call]
        self._num_yielded += 1
        return batch


class InlineIterator(UnmarkedIterator):
    """torch's iterator without workers. A batch that `make` is unsure of is made torch's way."""

    def __init__(self, loader: DataLoader[Any], make: Callable[[Any], Any]) -> None:
        super().__init__(loader)
        self._dataset_fetcher = Fetcher(make, self._dataset_fetcher)


@dataclass
class Fetcher:
    make: Callable[[Any], Any]
    torchs: Any

    def fetch(self, indices: Any) -> Any:
        indices = indices if type(indices) is list else list(indices)
        try:
            return self.make(indices)
        except Unsure:
            pass
        return self.torchs.fetch(indices)


@dataclass
class EngineInWorker:
    """A `worker_init_fn` that runs the user's, and then gives the worker's copy of the dataset a `__getitems__`.

    torch calls that with a batch's indices. It stays the one that starts workers, seeds them and collates.
    """

    first: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        if self.first is not None:
            self.first(worker)
        info: Any = get_worker_info()
        dataset, pictures = info.dataset, Pictures(info.dataset, keep=2)
        if not holds_pictures(dataset):
            return

        def samples(indices: Any) -> list[Any]:
            indices = list(indices)
            try:
                return pictures.samples(indices, int(torch.empty((), dtype=torch.int64).random_()))
            except Unsure:
                pass
            return [dataset[index] for index in indices]

        vars(dataset).setdefault("__getitems__", samples)

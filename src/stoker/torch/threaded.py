"""Threads in place of torch's worker processes."""

import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import _BaseDataLoaderIter

from stoker.core.keys import key_of
from stoker.core.work import Crew
from stoker.devices.openmp import without_a_team

T = TypeVar("T")
#: Makes a batch from its indices and its seed.
Make = Callable[[list[Any], int, Crew], Any]


class _Epoch:
    """The batches under way. Each is made by one thread, which gives up once the epoch has `stopped`."""

    def __init__(self) -> None:
        self.stopped = False
        self.ahead: deque[Future[Any] | Callable[[], Any]] = deque()

    def spread(self, task: Callable[[int, int], T], count: int, least: int) -> list[T]:
        return [task(0, count)]

    def stop(self) -> None:
        self.stopped = True
        self.ahead.clear()


class ThreadedIterator(_BaseDataLoaderIter):
    """Asks the sampler and the generator for the same things at the same moments as torch's iterator with workers.

    With `threads=0`, a batch is made when it is asked for.
    """

    def __init__(self, loader: DataLoader[Any], make: Make, threads: int) -> None:
        super().__init__(loader)
        self._make, self._depth = make, (loader.prefetch_factor or 0) * loader.num_workers
        self._pool = ThreadPoolExecutor(threads, "stoker") if threads else None
        if self._pin_memory:
            devices = torch.get_device_module(self._pin_memory_device)
            self._make = partial(_pinned, make, devices, devices.current_device(), self._pin_memory_device)
        self._sent = self._epochs = 0
        self._stop: Callable[[], Any] = lambda: None
        self._reset(loader, first_iter=True)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._stop()
        self._epoch, self._epochs, self._sent = _Epoch(), self._epochs + 1, 0
        self._stop = weakref.finalize(self, self._epoch.stop)
        for _ in range(self._depth):
            self._send()

    def _send(self) -> None:
        try:
            # A batch sampler may yield the same list again and again.
            indices = list(self._next_index())  # type: ignore[no-untyped-call]
        except StopIteration:
            return
        seed = key_of(int(self._base_seed), self._epochs, self._sent)
        task = partial(_unless_stopped, self._make, indices, seed, self._epoch)
        try:
            self._epoch.ahead.append(task if self._pool is None else self._pool.submit(task))
        except RuntimeError:
            # A pool takes no work once the main thread has ended, though training may go on in another.
            self._epoch.ahead.append(task)
        self._sent += 1

    def _next_data(self) -> Any:
        ahead = self._epoch.ahead
        if not ahead:
            if not self._persistent_workers:
                self._shutdown_workers()
            raise StopIteration
        batch = ahead[0]
        if isinstance(batch, Future) and wait([batch], self._timeout or None).not_done:
            raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
        self._send()
        ahead.popleft()
        return batch.result() if isinstance(batch, Future) else batch()

    def _shutdown_workers(self) -> None:
        """Scripts call this, by torch's name, to end an iterator early."""
        self._stop()
        if self._pool is not None:
            self._pool.shutdown(wait=False)


def _unless_stopped(make: Make, indices: list[Any], seed: int, epoch: _Epoch) -> Any:
    return None if epoch.stopped else make(indices, seed, epoch)


def _pinned(make: Make, devices: Any, index: int, kind: str | None, *arguments: Any) -> Any:
    # Each thread has a current device of its own, and pinning would open a context on the first.
    devices.set_device(index)
    batch = make(*arguments)
    with without_a_team():
        return pin_memory(batch, kind)  # type: ignore[no-untyped-call]

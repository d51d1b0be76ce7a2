"""Threads in place of torch's worker processes."""

import weakref
from collections.abc import Callable
from functools import partial
from itertools import count, repeat
from math import inf
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import _BaseDataLoaderIter

from stoker.core.work import Crew
from stoker.devices.openmp import without_a_team
from stoker.loading.executors.scheduler import Late, Scheduler


class Job(NamedTuple):
    """A batch's indices, and the numbers that its seed is made of."""

    indices: list[Any]
    seed: int
    epoch: int
    number: int


Make = Callable[[Job, Crew], Any]


class _Limits(NamedTuple):
    threads: int
    ahead: int


class ThreadedIterator(_BaseDataLoaderIter):
    """Asks the sampler and the generator for the same things at the same moments as torch's iterator with workers.

    With `threads=0`, a batch is made when it is asked for.
    """

    def __init__(self, loader: DataLoader[Any], make: Make, threads: int) -> None:
        super().__init__(loader)
        self._make, self._limits = make, _Limits(threads, (loader.prefetch_factor or 0) * loader.num_workers)
        if self._pin_memory:
            devices = torch.get_device_module(self._pin_memory_device)
            self._make = partial(_pinned, make, devices, devices.current_device(), self._pin_memory_device)
        self._epochs = 0
        self._reset(loader, first_iter=True)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._epochs += 1
        # A batch sampler may yield the same list again and again, and may start over if `iter` is called on it.
        batches = map(list, map(next, repeat(self._sampler_iter)))
        jobs = map(Job, batches, repeat(int(self._base_seed)), repeat(self._epochs), count())
        if not first_iter:
            if self._scheduler.go_on_with(jobs):
                return
            self._cancel()
        # A thread that is still inside torch when Python exits would abort the process.
        self._scheduler: Scheduler[Job, Any] = Scheduler(jobs, self._make, self._limits, patience=None, helps=False)
        self._cancel: Callable[[], Any] = weakref.finalize(self, self._scheduler.cancel)

    def _next_data(self) -> Any:
        try:
            return self._scheduler.take(self._timeout or inf)
        except Late:
            raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds") from None
        except StopIteration:
            if not self._persistent_workers:
                self._cancel()
            raise

    def _shutdown_workers(self) -> None:
        """Scripts call this, by torch's name, to end an iterator early."""
        self._cancel()


def _pinned(make: Make, devices: Any, index: int, kind: str | None, *arguments: Any) -> Any:
    # Each thread has a current device of its own, and pinning would open a context on the first.
    devices.set_device(index)
    batch = make(*arguments)
    with without_a_team():
        return pin_memory(batch, kind)  # type: ignore[no-untyped-call]

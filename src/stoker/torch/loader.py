"""The drop-in for torch's DataLoader."""

import sys
from collections.abc import Callable
from typing import TypeVar

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from stoker.torch.inline import EngineInWorker
from stoker.torch.recognising import Unsure
from stoker.torch.routes import Route, may_have_a_route, route_for

T_co = TypeVar("T_co", covariant=True)


# There is no __init__: Lightning rebuilds a loader from its signature and its public attributes.
class DataLoader(torch.utils.data.DataLoader[T_co]):
    """torch's DataLoader, which runs what it recognises on stoker's engine and leaves the rest to torch.

    It takes the same arguments, delivers samples in the same order, and leaves torch's generators in the same
    state. It looks at the dataset at the start of each loop, and `explain` says what it found.

    Args:
        dataset: Any dataset that torch's loader takes. The engine runs a `TensorDataset`, and torchvision's
            `ImageFolder` with transforms that it knows, also inside a `Subset`, and the latter in a `ConcatDataset`.
        batch_size: How many samples a batch has. `None` gives single samples, and leaves the work to torch.
        shuffle: Whether each epoch has a new random order.
        sampler: Gives the samples' indices, in place of `shuffle`.
        batch_sampler: Gives each batch's list of indices, in place of `batch_size`, `shuffle`, `sampler` and
            `drop_last`.
        num_workers: How many workers make batches ahead. With 0, a batch is made when it is asked for. The engine
            uses threads for JPEGs and for large tensors, unless some of your own code expects a worker process.
        collate_fn: Makes a batch from a list of samples. With workers, your own runs in torch's worker processes.
        pin_memory: Whether batches are put in page-locked memory, from which they reach a GPU sooner.
        drop_last: Whether to leave out the last batch if it is smaller than the others.
        timeout: How many seconds to wait for a worker's batch before raising `RuntimeError`. 0 has no limit.
        worker_init_fn: Is called in each worker process at its start, with the worker's number. Giving one keeps the
            workers as processes, unless it is the one that Lightning adds for seeding.
        multiprocessing_context: How worker processes are started, such as "spawn". Threads do not use it.
        generator: The `torch.Generator` that draws the shuffled order and the workers' seeds.
        prefetch_factor: How many batches are made ahead for each worker. With workers, the default is 2.
        persistent_workers: Whether the workers, and their copy of the dataset, last from one epoch to the next.
        pin_memory_device: As in torch, which has deprecated it.
        in_order: If `False`, worker processes may deliver batches as they finish. Threads always keep the order.

    >>> rows = torch.utils.data.TensorDataset(torch.arange(5))
    >>> list(DataLoader(rows, batch_size=3))
    [[tensor([0, 1, 2])], [tensor([3, 4])]]
    """

    def explain(self) -> str:
        """Say whether stoker's engine or torch's own machinery makes the batches, and why.

        It reads no sample and draws no random number.

        >>> DataLoader(list(range(5)), batch_size=None).explain()
        "torch's own machinery makes the batches: batch_size=None asks for single samples."
        """
        route = self._route()
        # Persistent workers go on as they began.
        text = (self._iterator is not None and vars(self).get("_explanation")) or route.explanation
        if not _accelerating() or route.start is None:
            return text
        if route.pictures and self.num_workers:
            return f"{text} After Accelerate's prepare, the engine runs inside torch's worker processes."
        hint = " Give it num_workers=1 or more to keep the engine." if route.pictures else ""
        return f"{text} Accelerate's prepare replaces this loader with torch's own.{hint}"

    @property
    def worker_init_fn(self) -> Callable[[int], None] | None:
        # Accelerate builds a loader of torch's from this one's attributes. This is the one that can carry the engine.
        given = vars(self)["worker_init_fn"]
        if _accelerating() and self.num_workers and not isinstance(given, EngineInWorker) and self._route().pictures:
            return EngineInWorker(given)
        return given

    @worker_init_fn.setter
    def worker_init_fn(self, function: Callable[[int], None] | None) -> None:
        vars(self)["worker_init_fn"] = function

    def _get_iterator(self) -> _BaseDataLoaderIter:
        if may_have_a_route(self):
            route = self._route()
            vars(self)["_explanation"] = route.explanation
            if route.start is not None:
                return route.start(self)
        return super()._get_iterator()

    def _route(self) -> Route:
        try:
            return route_for(self)
        except Unsure as reason:
            return Route(f"torch's own machinery makes the batches: {reason}.", None)


def _accelerating() -> bool:
    """Whether the program has made an Accelerator."""
    state = sys.modules.get("accelerate.state")
    return state is not None and state.is_initialized()

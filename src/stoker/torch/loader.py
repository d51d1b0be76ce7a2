"""The drop-in for torch's DataLoader."""

from collections.abc import Callable
from typing import TypeVar

from torch.utils.data.dataloader import DataLoader as TorchLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter

from stoker.integrations.accelerate.rebuilding import carrying
from stoker.torch.fetching.explaining import explanation
from stoker.torch.fetching.iterators import LazyIterator, LazyWorkers
from stoker.torch.fetching.seen import Seen
from stoker.torch.recognising import Unsure
from stoker.torch.routes import Route, may_have_a_route, route_for

T_co = TypeVar("T_co", covariant=True)


# There is no __init__: Lightning rebuilds a loader from its signature and its public attributes.
class DataLoader(TorchLoader[T_co]):
    """torch's DataLoader, with the work on images done by stoker.

    It takes the same arguments, delivers samples in the same order, and leaves torch's generators in the same state.
    Datasets that it recognises run on stoker's engine, a batch at a time. Any other runs its own code and gives
    exactly torch's batches, while stoker decodes, crops, resizes and converts the images that it opens with Pillow.
    `explain` says what was sped up.

    Args:
        dataset: Any dataset that torch's loader takes. The engine runs a `TensorDataset`, and torchvision's
            `ImageFolder` and in-memory datasets with transforms that it knows, also inside a `Subset`.
        batch_size: How many samples a batch has. `None` gives single samples.
        shuffle: Whether each epoch has a new random order.
        sampler: Gives the samples' indices, in place of `shuffle`.
        batch_sampler: Gives each batch's list of indices, in place of `batch_size`, `shuffle`, `sampler` and
            `drop_last`.
        num_workers: How many workers make batches ahead. With 0, a batch is made when it is asked for. The engine
            mostly uses threads. Your own code runs in worker processes, as it does under torch.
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

    >>> import torch
    >>> rows = torch.utils.data.TensorDataset(torch.arange(5))
    >>> list(DataLoader(rows, batch_size=3))
    [[tensor([0, 1, 2])], [tensor([3, 4])]]
    """

    def explain(self) -> str:
        """Say what stoker speeds up, and the one change that would help most with the rest.

        It reads no sample and draws no random number. After a loop it also tells what that met, in workers too.

        >>> DataLoader(range(5)).explain().split(". ")[0]
        'stoker will speed up decoding and transforming the images that the dataset opens with Pillow, if any'
        """
        # Persistent workers go on as they began.
        route: Route = (self._iterator is not None and vars(self).get("_began")) or self._route()
        return route.explanation if route.start else explanation(self, route.explanation, self._seen())

    @property
    def worker_init_fn(self) -> Callable[[int], None] | None:
        given: Callable[[int], None] | None = vars(self)["worker_init_fn"]
        return carrying(given, DataLoader, {"_met": self._seen()})

    @worker_init_fn.setter
    def worker_init_fn(self, function: Callable[[int], None] | None) -> None:
        vars(self)["worker_init_fn"] = function

    def _get_iterator(self) -> _BaseDataLoaderIter:
        route = self._route() if self.persistent_workers or may_have_a_route(self) else None
        if self.persistent_workers:
            vars(self)["_began"] = route
        if route is not None and route.start is not None:
            return route.start(self)
        if not self.num_workers:
            return LazyIterator(self, self._seen())
        self.check_worker_number_rationality()
        return LazyWorkers(self, self._seen())

    def _route(self) -> Route:
        try:
            return route_for(self)
        except Unsure as reason:
            return Route(str(reason), None)

    def _seen(self) -> Seen:
        return vars(self).get("_met") or vars(self).setdefault("_met", Seen())

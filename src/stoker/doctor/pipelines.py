"""Running any kind of loader on the side, so that the user's own stays where it is."""

import copy
import multiprocessing
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from stoker.dataset.dataset import Dataset
from stoker.loading.loader import Loader

T = TypeVar("T")


def is_a(value: Any, package: str, *names: str) -> bool:
    """`isinstance`, for a library that may not be imported."""
    return any(kind.__name__ in names and kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def is_torch(pipeline: Any) -> bool:
    return is_a(pipeline, "torch", "DataLoader")


def is_torch_stream(pipeline: Any) -> bool:
    return is_torch(pipeline) and is_a(pipeline.dataset, "torch", "IterableDataset")


def is_keras(pipeline: Any) -> bool:
    return is_a(pipeline, "keras", "PyDataset")


def is_tf_data(pipeline: Any) -> bool:
    return is_a(pipeline, "tensorflow", "DatasetV2")


def pipeline_of(given: Any) -> Any:
    """Something to loop over, from an iterable or a function that returns one."""
    if is_a(given, "stoker", "Watched"):
        return pipeline_of(given.__wrapped__)
    if is_a(given, "stoker", "Feed"):
        return given.loader
    if is_keras(given) and isinstance(given, Iterator):
        return _by_number(given)
    if hasattr(given, "__iter__") or hasattr(given, "__getitem__"):
        if isinstance(given, str | bytes | dict):
            raise TypeError(f"expected a loader or another iterable of batches; got a {type(given).__name__}.")
        return given
    if callable(given):
        return _Anew(given)
    raise TypeError(f"expected a loader or another iterable of batches; got {type(given).__name__}.")


def _by_number(flow: Any) -> Any:
    """An `ImageDataGenerator`'s flow is also an endless iterator with a place of its own. `fit` reads it by number."""
    methods = {"__iter__": lambda self: map(self.__getitem__, range(len(self))), "__next__": None}
    twin = copy.copy(flow)
    twin.__class__ = type(type(flow).__name__, (type(flow),), methods)
    return twin


@dataclass(eq=False)
class _Anew:
    make: Callable[[], Iterable[Any]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.make())


def name_of(pipeline: Any) -> str:
    if isinstance(pipeline, Dataset):
        return "Dataset"
    if is_tf_data(pipeline):
        return "tf.data pipeline"
    return "generator" if isinstance(pipeline, _Anew) else type(pipeline).__name__


def twin_of(pipeline: Any, inline: bool = False) -> Any:
    """The same pipeline with a cursor of its own, where it has one. With `inline`, it works on the calling thread."""
    if isinstance(pipeline, Loader):
        twin, here = copy.copy(pipeline), {"workers": 0, "executor": "threads", "timeout": None}
        twin.engine = pipeline.engine.twin(counted=False, **(here if inline else {}))
        twin.set_epoch(pipeline.epoch)
        return twin
    if not is_torch(pipeline):
        return pipeline
    # Samplers may count their epochs.
    sampler, batch_sampler = _copied(pipeline.sampler), _copied(pipeline.batch_sampler)
    if getattr(batch_sampler, "sampler", None) is pipeline.sampler:
        batch_sampler.sampler = sampler
    changes = {"sampler": sampler, "batch_sampler": batch_sampler, "persistent_workers": False, "_iterator": None}
    return _changed(pipeline, **changes, pin_memory=False, **({"num_workers": 0, "timeout": 0} if inline else {}))


def replaying(loader: Any, batches: int) -> Any:
    """A torch loader that works inline, and reads the same first batches in every loop."""
    twin = twin_of(loader, inline=True)
    if is_torch_stream(loader):
        return twin
    name = "sampler" if twin.batch_sampler is None else "batch_sampler"
    return _changed(twin, **{name: list(islice(getattr(twin, name), batches))})


def _copied(sampler: Any) -> Any:
    return sampler if isinstance(sampler, Iterator) else copy.copy(sampler)


def _changed(loader: Any, **changes: Any) -> Any:
    # torch refuses to set these on a loader that has been built.
    twin = object.__new__(type(loader))
    vars(twin).update(vars(loader), **changes)
    return twin


def where_it_loads(loader: Any, job: Callable[[Any], T], batches: int) -> T:
    """Run `job` on a replaying twin of a torch loader, in a worker of its own if the loader has any.

    A dataset may rely on `worker_init_fn`, or open a file on first use that later workers must not inherit.
    """
    twin = replaying(loader, batches)
    if not loader.num_workers or multiprocessing.current_process().daemon:
        return job(twin)
    first = None
    if not is_torch_stream(loader):
        first = twin.sampler[:1] if twin.batch_sampler is None else [i for rows in twin.batch_sampler for i in rows][:1]
    host = sys.modules["torch"].utils.data.DataLoader(
        twin.dataset,
        batch_size=None,
        sampler=first,
        num_workers=1,
        prefetch_factor=1,
        collate_fn=_Once(job, twin),
        worker_init_fn=loader.worker_init_fn,
        multiprocessing_context=loader.multiprocessing_context,
        generator=loader.generator,
    )
    for result in host:
        return result
    return job(twin)


class _Once(Generic[T]):
    """A collating function that runs a job instead."""

    def __init__(self, job: Callable[[Any], T], twin: Any) -> None:
        self.job, self.twin, self.done = job, twin, False

    def __call__(self, sample: Any) -> T | None:
        done, self.done = self.done, True
        return None if done else self.job(self.twin)

"""Choosing what makes a loader's batches."""

import copy
import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from torch.utils.data.dataloader import _BaseDataLoaderIter

from stoker.core.keys import key_of
from stoker.core.protocols import describe
from stoker.dataset.dataset import Dataset
from stoker.torch.folders import is_folder
from stoker.torch.inline import EngineInWorker, Fetcher, InlineIterator
from stoker.torch.installed_pillow import check_pillow
from stoker.torch.nesting import parts_of, snapshot
from stoker.torch.pictures import Pictures, frozen, holds_pictures, recognised
from stoker.torch.recognising import Unsure, is_concat, is_subset, origin, stacks
from stoker.torch.replay import replay_of
from stoker.torch.sharing import SharingIterator
from stoker.torch.tensors import gathered, tensors_of
from stoker.torch.threaded import Job, ThreadedIterator

_BYTES_WORTH_A_THREAD = 1 << 20
_FILES_SAMPLED = 8
# The engine spends about as long on setting up a batch as torchvision does on a small picture.
_FEW_JPEGS, _FEW_OTHERS, _FEW_BYTES = 4, 8, 8 << 10
_LIGHTNING_SEEDING = "fabric.utilities.seed.pl_worker_init_function"


class Route(NamedTuple):
    explanation: str
    #: None leaves the loop to torch.
    start: Callable[[DataLoader[Any]], _BaseDataLoaderIter] | None
    pictures: bool = False


def route_for(loader: DataLoader[Any]) -> Route:
    """How stoker would run the loader's next loop. It raises `Unsure` for one that is left to torch."""
    dataset: Any = loader.dataset
    if isinstance(dataset, IterableDataset):
        raise Unsure(f"{type(dataset).__name__} is an IterableDataset")
    if isinstance(dataset, Dataset):
        raise Unsure("a stoker dataset is read a sample at a time here. Use stoker.Loader for it")
    if loader.batch_sampler is None:
        raise Unsure("batch_size=None asks for single samples")
    if loader.num_workers and not loader.prefetch_factor:
        raise Unsure("the workers have no prefetch_factor")
    if "__getitems__" in getattr(dataset, "__dict__", ()):
        raise Unsure(f"{type(dataset).__name__} overrides how samples are loaded")
    while is_subset(dataset):
        dataset = dataset.dataset
    return _for_tensors(loader) if isinstance(dataset, TensorDataset) else _for_pictures(loader)


def may_have_a_route(loader: DataLoader[Any]) -> bool:
    """A quick first look, so that the shortest loop over another kind of dataset loses no time."""
    dataset: Any = loader.dataset
    while is_subset(dataset) or is_concat(dataset):
        dataset = dataset.dataset if isinstance(dataset, Subset) else dataset.datasets[0]
    return stacks(loader.collate_fn) if isinstance(dataset, TensorDataset) else holds_pictures(dataset)


def _for_tensors(loader: DataLoader[Any]) -> Route:
    tensors = tensors_of(loader.dataset)
    if own := _own_code(loader):
        raise Unsure(f"the loader has {own}")
    text = "stoker's engine gathers each batch from the TensorDataset at once"
    if not loader.num_workers:
        return Route(f"{text}, in this process.", partial(InlineIterator, make=partial(gathered, loader.dataset)))
    rows = _batch_size(loader) or 1
    large = rows * sum(tensor.nbytes // max(len(tensor), 1) for tensor in tensors) >= _BYTES_WORTH_A_THREAD
    where = f"on {_threads(loader)}" if large else "in this process, since workers would only add to the time"
    return Route(f"{text}, {where}.", partial(_tensors_ahead, threads=loader.num_workers * large))


def _for_pictures(loader: DataLoader[Any]) -> Route:
    parts = list(parts_of(loader.dataset))
    recipes = list(dict.fromkeys(recognised(part)[1] for part in parts))
    check_pillow()
    folders = list(filter(is_folder, parts))
    jpegs = all(map(_mostly_jpegs, folders))
    rows = min(_batch_size(loader) or _FEW_OTHERS, sum(len(f.samples) for f in folders))
    if folders and (
        (rows < _FEW_JPEGS and rows * _file_bytes(folders[0]) < _FEW_BYTES) if jpegs else rows < _FEW_OTHERS
    ):
        raise Unsure(f"stoker gains nothing on batches of {rows}, unless the files are JPEGs of several kilobytes")
    steps = "; ".join(
        ", ".join(["decoding" if folders else "gathering", *map(describe, recipe.steps)]) for recipe in recipes
    )
    text = f"stoker's engine makes the pictures ({steps})"
    if not loader.num_workers:
        for recipe in recipes:
            replay_of(recipe).check()
        return Route(f"{text} in this process, since num_workers=0.", _pictures_inline, True)
    if own := _own_code(loader):
        why = f"the loader has {own}"
    elif any(part.target_transform is not None for part in parts):
        why = "the dataset has a target_transform"
    elif not jpegs:
        why = "files other than JPEGs go through Pillow, which holds the GIL for part of its work"
    else:
        return Route(f"{text} on {_threads(loader)}.", _pictures_on_threads, True)
    return Route(f"{text} inside torch's worker processes, since {why}.", _pictures_in_workers, True)


def _own_code(loader: DataLoader[Any]) -> str | None:
    """The user's code that expects to be given samples, or to run in a worker."""
    if not stacks(loader.collate_fn):
        return "a collate_fn"
    given = vars(loader)["worker_init_fn"]
    return "a worker_init_fn" if loader.num_workers and given is not None and _lightnings_rank(given) is None else None


def _batch_size(loader: DataLoader[Any]) -> int | None:
    size = getattr(loader.batch_sampler, "batch_size", None)
    return size if isinstance(size, int) else None


def _threads(loader: DataLoader[Any]) -> str:
    return f"{loader.num_workers} threads" if loader.num_workers > 1 else "a thread"


def _some_paths(folder: Any) -> list[str]:
    return [os.fsdecode(sample[0]) for sample in folder.samples[:: len(folder.samples) // _FILES_SAMPLED + 1]]


def _mostly_jpegs(folder: Any) -> bool:
    paths = _some_paths(folder)
    return 2 * sum(path.lower().endswith((".jpg", ".jpeg")) for path in paths) >= len(paths)


def _file_bytes(folder: Any) -> int:
    return max((os.path.getsize(path) for path in _some_paths(folder)[:2] if os.path.isfile(path)), default=0)


def _lightnings_rank(function: Any) -> int | None:
    """The rank in the `worker_init_fn` that `seed_everything(workers=True)` adds, which does nothing but seed."""
    if isinstance(function, partial) and origin(function.func).endswith(_LIGHTNING_SEEDING):
        return function.keywords.get("rank")
    return None


def _tensors_ahead(loader: DataLoader[Any], threads: int) -> _BaseDataLoaderIter:
    dataset = snapshot(loader.dataset, lambda part: {})
    fetcher = Fetcher(partial(gathered, dataset), _MapDatasetFetcher(dataset, True, loader.collate_fn, False))
    return ThreadedIterator(loader, lambda job, crew: fetcher.fetch(job.indices), threads)


def _pictures_inline(loader: DataLoader[Any]) -> _BaseDataLoaderIter:
    return InlineIterator(loader, partial(Pictures(loader.dataset, 2).batch, collate_fn=loader.collate_fn, seed=None))


def _pictures_on_threads(loader: DataLoader[Any]) -> _BaseDataLoaderIter:
    pictures, collate_fn = Pictures(snapshot(loader.dataset, frozen), loader.num_workers + 2), loader.collate_fn
    rank = _lightnings_rank(vars(loader)["worker_init_fn"]) or 0

    def make(job: Job, crew: Any) -> Any:
        seed = key_of(key_of(job.seed, job.epoch, job.number), rank)
        return pictures.batch(job.indices, collate_fn, seed, crew) if job.indices else collate_fn([])

    return ThreadedIterator(loader, make, loader.num_workers)


def _pictures_in_workers(loader: DataLoader[Any]) -> _BaseDataLoaderIter:
    twin = copy.copy(loader)
    if not isinstance(first := vars(loader)["worker_init_fn"], EngineInWorker):
        twin.worker_init_fn = EngineInWorker(first)
    return SharingIterator(twin)

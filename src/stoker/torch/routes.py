"""Choosing what makes a loader's batches."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from torch.utils.data.dataloader import _BaseDataLoaderIter

from stoker.core.keys import key_of
from stoker.core.protocols import describe
from stoker.dataset.dataset import Dataset
from stoker.integrations.pillow.installed import decodes_alike, is_unpatched, resizes_alike
from stoker.torch.datasets.folders import is_folder, suits_threads
from stoker.torch.datasets.nesting import parts_of, snapshot
from stoker.torch.datasets.tensors import gathered, tensors_of
from stoker.torch.fetching.iterators import LazyIterator
from stoker.torch.fetching.seen import Seen
from stoker.torch.inline import EngineInWorker, Fetcher, InlineIterator
from stoker.torch.pictures import Pictures, frozen, holds_pictures, recognised
from stoker.torch.recipe import Recipe
from stoker.torch.recognising import Unsure, is_concat, is_subset, origin, stacks
from stoker.torch.replay import replay_of
from stoker.torch.sharing import SharingIterator
from stoker.torch.threaded import Job, ThreadedIterator

_BYTES_WORTH_A_THREAD = 1 << 20
# Setting up a batch takes the engine as long as a small picture or two take torchvision, and holds the GIL.
_FEWEST_FILES, _FEWEST_ARRAYS, _ROWS_FOR_A_THREAD = 4, 2, 2
_LIGHTNING_SEEDING = "fabric.utilities.seed.pl_worker_init_function"


class Route(NamedTuple):
    explanation: str
    #: None leaves the loop to torch.
    start: Callable[[DataLoader[Any]], _BaseDataLoaderIter] | None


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
    recipes = [recognised(part)[1] for part in parts]
    _check_pillow(recipes)
    folders, rows = list(filter(is_folder, parts)), _batch_size(loader) or inf
    if rows < (_FEWEST_FILES if folders else _FEWEST_ARRAYS):
        raise Unsure(f"batches of {rows} are made sooner a sample at a time")
    first = "decoding" if folders else "gathering"
    steps = "; ".join(dict.fromkeys(", ".join([first, *map(describe, recipe.steps)]) for recipe in recipes))
    text = f"stoker's engine makes the pictures ({steps})"
    if rest := ", ".join(dict.fromkeys(describe(each) for recipe in recipes for each in recipe.rest)):
        text += f" and calls {rest} on each,"
    if not loader.num_workers:
        for recipe in recipes:
            replay_of(recipe).check()
        return Route(f"{text} in this process, since num_workers=0.", _PicturesInline)
    if own := _own_code(loader):
        why = f"the loader has {own}"
    elif rest:
        why = "stoker has no step for that"
    elif any(part.target_transform is not None for part in parts):
        why = "the dataset has a target_transform"
    elif rows < _ROWS_FOR_A_THREAD * loader.num_workers or not all(
        suits_threads(f, loader.num_workers) for f in folders
    ):
        why = "threads would wait for the GIL over such files or batches"
    else:
        return Route(f"{text} on {_threads(loader)}.", _pictures_on_threads)
    return Route(f"{text} inside torch's worker processes, since {why}.", _pictures_in_workers)


def _check_pillow(recipes: list[Recipe]) -> None:
    if not is_unpatched():
        raise Unsure("the program has replaced some of Pillow's methods")
    sized = (step for recipe in recipes for step in recipe.steps if hasattr(step, "size"))
    filters = {"bilinear", *(step.interpolation for step in sized if hasattr(step, "interpolation"))}
    if not (decodes_alike() and all(map(resizes_alike, filters))):
        raise Unsure("this build of Pillow decodes or resizes otherwise than the usual ones")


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


def _lightnings_rank(function: Any) -> int | None:
    """The rank in the `worker_init_fn` that `seed_everything(workers=True)` adds, which does nothing but seed."""
    if isinstance(function, partial) and origin(function.func).endswith(_LIGHTNING_SEEDING):
        return function.keywords.get("rank")
    return None


def _tensors_ahead(loader: DataLoader[Any], threads: int) -> _BaseDataLoaderIter:
    dataset = snapshot(loader.dataset, lambda part: {})
    fetcher = Fetcher(partial(gathered, dataset), _MapDatasetFetcher(dataset, True, loader.collate_fn, False))
    return ThreadedIterator(loader, lambda job, crew: fetcher.fetch(job.indices), threads)


class _PicturesInline(LazyIterator):
    """A batch that the engine is unsure of takes the route of any other dataset."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader, Seen())
        make = partial(Pictures(loader.dataset, 2).batch, collate_fn=loader.collate_fn, seed=None)
        self._dataset_fetcher = Fetcher(make, self._dataset_fetcher)


def _pictures_on_threads(loader: DataLoader[Any]) -> _BaseDataLoaderIter:
    pictures, collate_fn = Pictures(snapshot(loader.dataset, frozen), loader.num_workers + 2), loader.collate_fn
    rank = _lightnings_rank(vars(loader)["worker_init_fn"]) or 0

    def make(job: Job, crew: Any) -> Any:
        seed = key_of(key_of(job.seed, job.epoch, job.number), rank)
        return pictures.batch(job.indices, collate_fn, seed, crew) if job.indices else collate_fn([])

    return ThreadedIterator(loader, make, loader.num_workers)


def _pictures_in_workers(loader: DataLoader[Any]) -> _BaseDataLoaderIter:
    return SharingIterator(loader, EngineInWorker)

"""Loader: the only thing with a cursor."""

import copy
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from stoker.core.arguments import whole
from stoker.core.errors import SampleError
from stoker.core.protocols import Order
from stoker.dataset.dataset import Dataset
from stoker.loading.batch.objects import padded_alike
from stoker.loading.engine import Engine
from stoker.loading.library_hooks import LibraryHooks
from stoker.loading.plan.cursor import Place
from stoker.loading.settings import Settings
from stoker.loading.stats import Stats
from stoker.loading.torch_arguments import explaining_torchs_arguments
from stoker.orders.sequential import Sequential
from stoker.orders.shuffled import Shuffled


class Loader(LibraryHooks):
    """Delivers a dataset in batches. Each loop over it is one epoch.

    A batch is a pure function of the dataset, order, global batch size, seed, epoch and position.

    >>> import stoker
    >>> [x.tolist() for x in Loader(stoker.from_arrays(x=range(5)), 2, fields="x")]
    [[0, 1], [2, 3], [4]]

    Args:
        data: A stoker dataset. `stoker.from_dataset` makes one of a torch dataset.
        batch_size: How many samples a batch has on each rank.
        shuffle: Short for `order=Shuffled()`.
        order: Which samples an epoch has and in what order, such as `ByClass()` or `Weighted(column)`. It takes the
            place of torch's samplers. By default, every sample in the dataset's order.
        seed: Decides the shuffling and every random transform. Give all ranks the same one.
        remainder: What to do with a short batch: "keep" it, "drop" it, or "fill" it with repeated samples, for
            which the batch's `valid` is False.
        fields: Column names in the nesting that batches should have, such as `("image", "label")`. By default a
            batch is a dict of all columns, `index` and `valid`. On several ranks, an unshuffled loader with fields
            pads its last batch only if they name `valid`. `Detection(style)` gives batches as detectors take them.
        collate: Maps a column's name to `Pad` or to a function of the list of its values, in place of stacking.
            The length that a `Pad` gives to one column of objects holds for all their columns.
        to: The type of the batch's arrays: "numpy", "torch" or "jax".
        device: Where batches are put: the framework's device, a JAX sharding, or "auto".
        channels: "first" or "last". By default images are channels-first for torch only.
        dtype: The type of images and volumes that hold floats, such as "bfloat16".
        memory_format: "channels_last" lays torch's images and volumes out that way, in the same shape.
        workers: How many workers make batches; with 0 the loop's own thread does. By default, the fewest that
            keep the loop from waiting, and none where threads are measured to slow it down.
        executor: Whether workers are "threads", "processes" or tasks on a "ray" cluster.
        on_error: "raise" when a sample fails, or "replace" it with another, for which `valid` is False.
        max_errors: With `on_error="replace"`, raise once more than this many different samples have failed.
        timeout: If a loop waits this many seconds for a batch, raise a `SampleError` that says where it is stuck.
        rank, world_size: This process's number, and how many share the data. By default they are found from the
            running job. `world_size=1` turns sharding off.
        prefetch_bytes: The most memory in batches made ahead, beyond one.
    """

    @explaining_torchs_arguments
    def __init__(
        self,
        data: Dataset,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        order: Order | None = None,
        seed: int = 0,
        remainder: str = "keep",
        fields: Any = None,
        collate: Mapping[str, Callable[[list[Any]], Any]] | None = None,
        to: str = "numpy",
        device: Any = None,
        channels: str | None = None,
        dtype: Any = None,
        memory_format: Any = None,
        workers: int | None = None,
        executor: str = "threads",
        on_error: str = "raise",
        max_errors: int = 100,
        timeout: float | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch_bytes: int = 1 << 30,
    ) -> None:
        if not isinstance(data, Dataset):
            raise TypeError(f"Loader takes a stoker Dataset. Wrap the {type(data).__name__} in stoker.from_dataset.")
        if order is not None and shuffle:
            raise ValueError("pass shuffle=True or order=, not both. Every order but Sequential shuffles.")
        settings = Settings(
            batch_size=batch_size,
            order=order if order is not None else Shuffled() if shuffle else Sequential(),
            remainder=remainder,
            fields=fields,
            collate=padded_alike(data.schema, collate),
            to=to,
            device=device,
            channels=channels,
            dtype=dtype,
            memory_format=memory_format,
            workers=workers,
            executor=executor,
            on_error=on_error,
            max_errors=max_errors,
            timeout=timeout,
            rank=rank,
            world_size=world_size,
            prefetch_bytes=prefetch_bytes,
        )
        self.engine = Engine(data, settings, whole("seed", seed, None))
        # Wrong fields fail here, and not in the first loop.
        self.engine.workers.collator  # noqa: B018

    def __iter__(self) -> Iterator[Any]:
        """The batches of the next epoch, or the rest of the one that a loaded state was in."""
        return self.engine.loop()

    def __len__(self) -> int:
        """The number of batches in a whole epoch, the same on every rank."""
        return len(self.engine)

    def __repr__(self) -> str:
        """The batch size, order, seed and all settings that are not the defaults, then the dataset and its steps."""
        given, defaults = self.engine.settings, inspect.signature(Loader.__init__).parameters
        shown = {"batch_size": given.batch_size, "order": given.order, "seed": self.engine.seed}
        for name, value in vars(given).items():
            default = defaults[name].default
            if type(value) is not type(default) or value != default:
                shown.setdefault(name, value)
        settings = ", ".join(f"{name}={_brief(value)}" for name, value in shown.items())
        return f"{type(self).__name__}({settings})\n{textwrap.indent(repr(self.dataset), '  ')}"

    def batch(self, epoch: int, n: int) -> Any:
        """Make one batch again, exactly as a loop delivers it. The loader's place does not change.

        Args:
            epoch: The epoch's number, from 0.
            n: The batch's number in that epoch, from 0. A negative one counts from the end.
        """
        schedule = self.engine.schedule(Place(whole("epoch", epoch)))
        if not -len(schedule) <= whole("n", n, None) < len(schedule):
            raise IndexError(f"there is no batch {n} in an epoch of {len(schedule):,} batches.")
        return self.engine.workers.batch(schedule.job(n % len(schedule)))

    def coco_results(self, batch: Any, predictions: Any) -> list[dict[str, Any]]:
        """A detector's predictions on the original pictures, as pycocotools' `loadRes` takes them.

        Each object is a dict of `image_id`, `path`, `category_id`, `bbox` (left, top, width and height, in pixels) and
        `score`, with `keypoints` and `segmentation` if those were predicted. Ids and coordinates are the annotation
        file's. Where it has no ids, they are the sample's row and its class number in the dataset. Padding samples and
        substitutes are left out. It raises an error if the pixels may have moved without a record, as in a `Mosaic`.

        Args:
            batch: What this loader gave for its `Detection`.
            predictions: One entry an image. For "torchvision", what the model gives in evaluation mode. For
                "transformers", what the image processor's `post_process_object_detection` gives without `target_sizes`.
                For "yolo", what non-maximum suppression gives: rows of left, top, right, bottom, score and class.
        """
        return self.engine.workers.way_back.results(batch, predictions)

    def coco_truth(self) -> Any:
        """The whole dataset's objects before any transform, as the `pycocotools.coco.COCO` that scores `coco_results`.

        It is for data that has no COCO file. Crowds and VOC's difficult objects get `iscrowd`, so that they count
        neither for nor against a model. An object's `area` is that of its box.
        """
        from stoker.loading.detection.truth import truth_of

        return truth_of(self.dataset, self.engine.workers.targeting)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next loop. A loaded position within that epoch is kept.

        A training loop need not call this, since each loop over the loader is a new epoch.

        Args:
            epoch: The epoch's number, from 0.
        """
        cursor = self.engine.cursor
        cursor.move(cursor.next if cursor.next.epoch == whole("epoch", epoch) else Place(int(epoch)))

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as small JSON that is equal on all ranks."""
        return self.engine.state().to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved state, with the state's seed.

        Args:
            state: What `state_dict` gave, for the same data and order. The number of ranks and workers may differ.
        """
        self.engine.restore(state)

    def close(self) -> None:
        """Stop the workers, ending any loop under way, and free spare memory. A new loop starts new ones."""
        self.engine.close()

    def __enter__(self) -> Self:
        """The loader, which is closed at the end of the `with` block."""
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self) -> Self:
        """A loader with workers of its own, which shares this one's place, stats and errors."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), engine=copy.copy(self.engine))
        return other

    @property
    def dataset(self) -> Dataset:
        """The dataset that the loader was given."""
        return self.engine.data

    @property
    def classes(self) -> list[str] | None:
        """The class names as batches number them, if known. A detector needs `len(loader.classes)` of them."""
        return self.engine.workers.targeting.classes if self.engine.settings.detection else self.dataset.classes

    @property
    def batch_size(self) -> int:
        """How many samples a full batch has on this rank."""
        return self.engine.settings.batch_size

    @property
    def epoch(self) -> int:
        """The epoch of the next loop."""
        return self.engine.cursor.next.epoch

    @property
    def rank(self) -> int:
        """This process's number among those that share the data, from 0."""
        return self.engine.rank

    @property
    def world_size(self) -> int:
        """How many processes share the data."""
        return self.engine.world_size

    @property
    def device(self) -> Any:
        """Where batches are put."""
        return self.engine.workers.target.device

    @property
    def dropped(self) -> int:
        """How many samples `remainder="drop"` leaves out of the latest epoch, over all ranks."""
        return self.engine.dropped

    @property
    def errors(self) -> list[SampleError]:
        """The first failure of each sample that this rank has replaced."""
        return list(self.engine.log.failures.values())

    @property
    def stats(self) -> Stats:
        """How long loops have waited for batches, and the time of each stage of making them, so far."""
        return self.engine.stats

    @stats.setter
    def stats(self, stats: Stats) -> None:
        self.engine.stats = stats


def _brief(value: Any) -> str:
    """On one line, though an order may hold a weight for each row."""
    return textwrap.shorten(repr(value), 200, placeholder=" ...")


def numpy_engine(loader: Loader, taker: str) -> Engine:
    """The engine of a loader that a user has given to `taker`, which needs NumPy batches."""
    if not isinstance(loader, Loader):
        raise TypeError(f"{taker} takes a stoker.Loader; got {type(loader).__name__}.")
    if (to := loader.engine.settings.to) != "numpy":
        raise ValueError(f"{taker} converts and moves batches itself. Leave to={to!r} out of the Loader.")
    if loader.engine.settings.detection:
        raise ValueError(
            f"{taker} takes arrays, and Detection gives batches for torch's detectors. Name the columns, as in "
            'fields=("image", {"boxes": "boxes", "labels": "labels", "count": "boxes_length"}), which are padded.'
        )
    return loader.engine

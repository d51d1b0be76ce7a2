"""Timing the usual training recipe, on stoker and on torch's loader."""

import importlib.util
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from stoker import transforms as T
from stoker.columns.kinds import Image
from stoker.core.progress import progress
from stoker.dataset.dataset import Dataset
from stoker.loading.batch.any_columns import batchable


def training_recipe(data: Dataset, size: int) -> Dataset:
    return data.transform(
        T.RandomResizedCrop(size), T.RandomHorizontalFlip(), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
    )


def usual_work(data: Dataset, size: int) -> tuple[Dataset, dict[str, Any]]:
    """Any dataset with its images cropped, flipped and normalised, and how to collate what may not stack."""
    images = data.schema.named(Image)
    if images:
        data = data.transform(T.RandomResizedCrop(size, columns=images))
        # Keypoints are not mirrored unless it is known which of them swap.
        if all(getattr(kind, "flip_pairs", ()) is not None for kind in data.schema.values()):
            data = data.transform(T.RandomHorizontalFlip(columns=images))
    for name in images:
        kind = data.schema[name]
        if kind.dtype == "uint8":
            colours = (T.IMAGENET_MEAN, T.IMAGENET_STD) if (kind.shape or (0,))[-1] == 3 else ()
            data = data.transform(T.Normalize(*colours, columns=name))
    return batchable(data)


def samples_per_second(batches: Iterable[Any], seconds: float, description: str) -> float:
    """Loop over batches (one column, or a dict), epoch after epoch, for about this long after the first batch."""

    def sizes() -> Iterator[int]:
        while True:
            yield from (len(batch["index"] if isinstance(batch, dict) else batch) for batch in batches)

    counts = sizes()
    next(counts)
    start, total = perf_counter(), 0
    for count in progress(counts, description):
        total += count
        if perf_counter() - start >= seconds:
            break
    return total / (perf_counter() - start)


def torch_loader(paths: list[str], size: int, batch_size: int, workers: int) -> Any:
    """The same recipe in torch's DataLoader with torchvision, or None if they are not installed."""
    if not (importlib.util.find_spec("torch") and importlib.util.find_spec("torchvision")):
        return None
    from torch.utils.data import DataLoader
    from torchvision import transforms

    steps = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    pictures: Any = _Pictures(
        paths, transforms.Compose([*steps, transforms.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)])
    )
    return DataLoader(pictures, batch_size, shuffle=True, num_workers=workers, persistent_workers=workers > 0)


@dataclass
class _Pictures:
    paths: list[str]
    transform: Any

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        from PIL import Image

        with Image.open(self.paths[index]) as picture:
            return self.transform(picture.convert("RGB"))

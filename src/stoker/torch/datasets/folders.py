"""torchvision's ImageFolder, whose samples are files."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker.kernels.encoded import Encoded
from stoker.torch.recognising import Unsure, origin, stores

_MODULE = "torchvision.datasets.folder"
_FILES_SAMPLED = 8
# Python reads the header of each PNG or WebP file, which takes about as long as decoding this much of one.
_BYTES_FOR_A_THREAD = 4 << 10


class Folder:
    """Reads a dataset as torchvision's `DatasetFolder.__getitem__` does with its default loader."""

    channels = 3
    listings = ("samples",)

    def __init__(self, dataset: Any) -> None:
        name, loader = type(dataset).__name__, vars(dataset).get("loader")
        if (
            origin(type(dataset).__getitem__) != f"{_MODULE}.DatasetFolder.__getitem__"
            or not stores(dataset, "samples", "loader")
            or type(dataset.samples) not in (list, tuple, np.ndarray)
        ):
            raise Unsure(f"{name} overrides how samples are loaded")
        if origin(loader) == f"{_MODULE}.default_loader" and sys.modules["torchvision"].get_image_backend() == "PIL":
            loader = sys.modules[_MODULE].pil_loader
        if origin(loader) != f"{_MODULE}.pil_loader":
            raise Unsure(f"{name} opens its files with a loader other than torchvision's default")
        self._dataset = dataset

    def read(self, rows: Sequence[Any]) -> tuple[list[str], list[Any]]:
        samples = list(map(self._dataset.samples.__getitem__, rows))
        return [path if type(path) is str else os.fsdecode(path) for path, _ in samples], [
            target for _, target in samples
        ]

    def unopened(self, paths: Sequence[str]) -> Encoded:
        return Encoded(paths, "pillow")

    def sizes(self, pictures: Any) -> list[tuple[int, int]]:
        return list(map(tuple, pictures.sizes(np.arange(len(pictures.items))).tolist()))

    def opened(self, path: str) -> Any:
        return np.asarray(self._dataset.loader(path))


def is_folder(dataset: Any) -> bool:
    return isinstance(dataset, getattr(sys.modules.get(_MODULE), "DatasetFolder", ()))


def suits_threads(folder: Any, threads: int) -> bool:
    """Whether most of its files take so little of the GIL that this many threads seldom wait for it."""
    paths = [os.fsdecode(sample[0]) for sample in folder.samples[:: len(folder.samples) // _FILES_SAMPLED + 1]]
    return 2 * sum(_frees_the_gil(path, threads) for path in paths) >= len(paths)


def _frees_the_gil(path: str, threads: int) -> bool:
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".png", ".webp"):
        return os.path.isfile(path) and os.path.getsize(path) >= (threads - 1) * _BYTES_FOR_A_THREAD
    return suffix in (".jpg", ".jpeg")

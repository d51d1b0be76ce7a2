"""torchvision's datasets that hold all their pixels in one array: CIFAR, MNIST and its kin, SVHN and STL-10."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from stoker.core.values import Array
from stoker.kernels.pictures import InMemory
from stoker.torch.recognising import Unsure, origin, stores


class _Layout(NamedTuple):
    """What one `__getitem__` of torchvision's takes its attributes for."""

    #: The axes that a picture may have in `data`.
    axes: tuple[str, ...]
    labels: str = "targets"
    #: Whether `data` is a tensor, and not a NumPy array.
    tensor: bool = False
    #: Whether a label goes through `int`.
    whole: bool = True


_QMNIST = _Layout(("hw",), tensor=True, whole=False)
_LAYOUTS = {
    f"torchvision.datasets.{name}.__getitem__": layout
    for name, layout in {
        "cifar.CIFAR10": _Layout(("hwc", "hw"), whole=False),
        "mnist.MNIST": _Layout(("hw",), tensor=True),
        "mnist.QMNIST": _QMNIST,
        "usps.USPS": _Layout(("hw",)),
        "semeion.SEMEION": _Layout(("hw",), "labels"),
        "svhn.SVHN": _Layout(("chw",), "labels"),
        "stl10.STL10": _Layout(("chw",), "labels"),
    }.items()
}


class Arrays:
    """Reads a batch's rows at once, as the dataset's `__getitem__` reads one."""

    def __init__(self, dataset: Any) -> None:
        layout = _LAYOUTS.get(origin(type(dataset).__getitem__))
        if layout is None or not stores(dataset, "data", layout.labels):
            raise Unsure(f"{type(dataset).__name__} overrides how samples are loaded")
        if (pixels := _pixels(dataset.data, layout)) is None:
            raise Unsure(f"the data of {type(dataset).__name__} is no longer one array of 8-bit grey or RGB pictures")
        self._labels = getattr(dataset, layout.labels)
        if self._labels is None:
            raise Unsure(f"{type(dataset).__name__} has no labels")
        self._dataset, self._layout, self._pixels = dataset, layout, pixels
        self.channels: int = pixels.shape[3]
        self.listings = (layout.labels,)

    def read(self, rows: Sequence[Any]) -> tuple[Array, list[Any]]:
        if set(map(type, rows)) != {int}:
            rows = list(map(_number, rows))
        chosen = np.array(rows)
        return self._pixels[chosen], self._targets(rows, chosen)

    def unopened(self, pictures: Any) -> InMemory:
        return InMemory(pictures)

    def sizes(self, pictures: Any) -> list[tuple[int, int]]:
        return [self._pixels.shape[1:3]] * len(pictures.arrays)

    def _targets(self, rows: Sequence[int], chosen: Array) -> list[Any]:
        labels, first = self._labels, self._layout is _QMNIST and self._dataset.compat
        if not (self._layout.whole or first):
            return [labels[row] for row in rows]
        if type(labels) is torch.Tensor and labels.dtype is torch.int64 and labels.is_cpu:
            labels = labels.numpy()
        if type(labels) is np.ndarray and labels.dtype.kind in "iu" and labels.ndim == 1 + bool(first):
            return list((labels[chosen, 0] if first else labels[chosen]).tolist())
        return [int(self._labels[row][0] if first else self._labels[row]) for row in rows]


def is_in_memory(dataset: Any) -> bool:
    kind: type = type(dataset)
    return _descends(kind)


@lru_cache(maxsize=64)
def _descends(kind: type) -> bool:
    return any(f"{origin(parent)}.__getitem__" in _LAYOUTS for parent in kind.__mro__)


def _pixels(data: Any, layout: _Layout) -> Array | None:
    """A view shaped (pictures, height, width, channels), if Pillow would make each an L or RGB image."""
    if layout.tensor:
        if not (type(data) is torch.Tensor and data.dtype is torch.uint8 and data.is_cpu) or data.is_sparse:
            return None
        data = data.numpy()
    if type(data) not in (np.ndarray, np.memmap) or data.dtype != np.uint8 or not data.size:
        return None
    pixels = np.asarray(data)
    if pixels.ndim == 3:
        return pixels[..., None] if "hw" in layout.axes else None
    if pixels.ndim != 4 or layout.axes == ("hw",):
        return None
    pixels = pixels.transpose(0, 2, 3, 1) if "chw" in layout.axes else pixels
    return pixels if pixels.shape[3] == 3 else None


def _number(index: Any) -> int:
    if isinstance(index, bool) or np.ndim(index) or not hasattr(index, "__index__"):
        raise Unsure(f"the index {index!r} is not a row's number")
    return operator.index(index)

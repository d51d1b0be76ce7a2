"""What torch's, torchvision's and Hugging Face's datasets tell of themselves, without an item being read."""

import inspect
import os
import sys
from bisect import bisect_right
from collections.abc import Sized
from typing import Any

import numpy as np

from stoker.core.digest import digest
from stoker.core.nested import tensor_type
from stoker.core.values import Array, Indices, adopted, as_array
from stoker.readers.foreign.huggingface import HuggingFace, is_huggingface

_MOST_ITEMS = 1 << 36


def has_batches(obj: Any) -> bool:
    """Whether `__getitems__` stands for `__getitem__`, which it does not if a subclass has changed only that."""
    owner = next((cls for cls in type(obj).__mro__ if {"__getitem__", "__getitems__"} & vars(cls).keys()), object)
    return callable(vars(owner).get("__getitems__")) and (not is_subset(obj) or has_batches(obj.dataset))


def is_image_folder(obj: Any) -> bool:
    return type(obj).__module__ == "torchvision.datasets.folder"


def is_subset(obj: Any) -> bool:
    """Whether item i is item `indices[i]` of `dataset`, as in torch's Subset."""
    indices: Any = getattr(obj, "indices", None)
    listed = isinstance(indices, list | tuple | range) or getattr(indices, "ndim", 0) == 1
    if not listed or len(indices) != len(obj) or not isinstance(getattr(obj, "dataset", None), Sized):
        return False
    # A wrapper that forwards unknown attributes shows the indices of the dataset within it.
    if inspect.getattr_static(obj, "indices", None) is None:
        return False
    return all(hasattr(index, "__index__") for index in indices[:1])


def is_concat(obj: Any) -> bool:
    return hasattr(obj, "datasets") and hasattr(obj, "cumulative_sizes")


def identity(obj: Any) -> str:
    """What tells one dataset from another without reading an item, wherever its files lie."""
    if is_subset(obj):
        return digest(identity(obj.dataset), as_array(obj.indices))
    if is_concat(obj):
        return digest(*map(identity, obj.datasets))
    if is_image_folder(obj):
        return digest([os.path.basename(path) for path, _ in obj.samples])
    if is_huggingface(obj):
        return HuggingFace(obj.with_format(None)).fingerprint()
    return digest(type(obj).__name__, len(obj))


def stored_samples(obj: Any, numbers: dict[object, int]) -> Indices:
    """A number for each item, which is equal where two are one file, or one item of one dataset."""
    if is_subset(obj):
        return stored_samples(obj.dataset, numbers)[as_array(obj.indices).astype(np.int64)]
    if is_concat(obj):
        return np.concatenate([stored_samples(part, numbers) for part in obj.datasets])
    if is_image_folder(obj):
        return np.array([numbers.setdefault(os.path.abspath(path), len(numbers)) for path, _ in obj.samples], np.int64)
    return (numbers.setdefault(id(obj), len(numbers)) + 1) * _MOST_ITEMS + np.arange(len(obj))


def stored_item(obj: Any, row: int) -> tuple[Any, int]:
    """The dataset within Subsets and ConcatDatasets that holds an item, and its row there."""
    while is_subset(obj) or is_concat(obj):
        if is_subset(obj):
            obj, row = obj.dataset, int(obj.indices[row])
        else:
            part = bisect_right(obj.cumulative_sizes, row)
            obj, row = obj.datasets[part], row - [0, *obj.cumulative_sizes][part]
    return obj, row


def is_dense_tensor(value: Any) -> bool:
    """Whether this is a plain torch tensor on the CPU."""
    return type(value) is tensor_type() and value.is_cpu and value.layout == sys.modules["torch"].strided


def unwrapped(obj: Any) -> Any:
    return unwrapped(obj.dataset) if is_subset(obj) else obj


def listed_classes(obj: Any) -> Any:
    return getattr(obj.features.get("label"), "names", None) if is_huggingface(obj) else getattr(obj, "classes", None)


def class_lists(obj: Any) -> list[list[str]]:
    """The class names of each dataset within Subsets and ConcatDatasets that has any."""
    obj = unwrapped(obj)
    if is_concat(obj):
        return [names for part in obj.datasets for names in class_lists(part)]
    classes = listed_classes(obj)
    return [list(map(str, classes))] if isinstance(classes, list | tuple) else []


def listed_labels(obj: Any) -> Array | None:
    """The labels that a torch or torchvision dataset lists, if they are the ones that its items carry."""
    labels = None
    if is_subset(obj):
        labels = listed_labels(obj.dataset)
        labels = None if labels is None else labels[as_array(obj.indices)]
    elif is_concat(obj):
        parts = [labels for labels in map(listed_labels, obj.datasets) if labels is not None]
        labels = np.concatenate(parts) if parts else None
    elif is_huggingface(obj):
        labels = HuggingFace(obj.with_format(None)).stored("label") if "label" in obj.features else None
    elif getattr(obj, "target_transform", None) is None and hasattr(obj, "targets"):
        labels = adopted(obj.targets)
    # Items often carry floats in another precision or scale than the list does.
    whole = isinstance(labels, np.ndarray) and labels.dtype.kind in "biu" and labels.shape == (len(obj),)
    return labels if whole else None

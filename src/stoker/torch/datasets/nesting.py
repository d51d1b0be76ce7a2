"""Looking through any nesting of Subset and ConcatDataset, to the datasets that hold the samples."""

import bisect
import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.data import ConcatDataset, Subset

from stoker.torch.recognising import is_concat, is_subset


class Share(NamedTuple):
    """The samples of a batch that one dataset holds: their places in the batch, and their indices in the dataset."""

    dataset: Any
    slots: Sequence[int]
    rows: Sequence[Any]


def parts_of(dataset: Any) -> Iterator[Any]:
    if is_subset(dataset):
        yield from parts_of(dataset.dataset)
    elif is_concat(dataset):
        for part in dataset.datasets:
            yield from parts_of(part)
    else:
        yield dataset


def through_subsets(dataset: Any, indices: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    while is_subset(dataset):
        dataset, kept = dataset.dataset, dataset.indices
        # Taking a tensor's elements one at a time is slow.
        kept = kept.numpy() if type(kept) is torch.Tensor and kept.is_cpu else kept
        indices = [kept[index] for index in indices]
    return dataset, indices


def located(dataset: Any, indices: Sequence[Any], slots: Sequence[int]) -> list[Share]:
    dataset, indices = through_subsets(dataset, indices)
    if not is_concat(dataset):
        return [Share(dataset, slots, indices)]
    count, ends = len(dataset), dataset.cumulative_sizes
    found: dict[int, tuple[list[Any], list[int]]] = defaultdict(lambda: ([], []))
    for slot, index in zip(slots, indices, strict=True):
        if index < -count:
            raise ValueError(f"index {index} is out of range for {count:,} samples.")
        index = index + count if index < 0 else index
        part = bisect.bisect_right(ends, index)
        rows, places = found[part]
        rows.append(index - ends[part - 1] if part else index)
        places.append(slot)
    return [share for part, own in found.items() for share in located(dataset.datasets[part], *own)]


def snapshot(dataset: Any, frozen: Callable[[Any], dict[str, Any]]) -> Any:
    """A copy that later edits do not reach, as they do not reach a worker process's.

    `frozen` gives those attributes of a part that the copy may not share with it.
    """
    if is_subset(dataset):
        return Subset(snapshot(dataset.dataset, frozen), copied(dataset.indices))
    if is_concat(dataset):
        joined: Any = ConcatDataset(snapshot(part, frozen) for part in dataset.datasets)
        joined.cumulative_sizes = list(dataset.cumulative_sizes)
        return joined
    twin = object.__new__(type(dataset))
    vars(twin).update(vars(dataset) | frozen(dataset))
    return twin


def copied(values: Any) -> Any:
    return values.clone() if torch.is_tensor(values) else copy.copy(values)

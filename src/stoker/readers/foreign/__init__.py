"""Other libraries' datasets: anything with `__len__` and `__getitem__`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.dataset.dataset import Dataset
from stoker.readers.foreign.huggingface import HuggingFace, gives_its_table, is_huggingface
from stoker.readers.foreign.introspection import is_image_folder
from stoker.readers.foreign.source import Foreign


def from_dataset(
    obj: Any,
    names: Sequence[str] | None = None,
    columns: Mapping[str, Any] | None = None,
    *,
    thread_safe: bool | None = None,
) -> Dataset:
    """A dataset of anything with `__len__` and `__getitem__`. Its first item is read, to learn the columns.

    A later item with a key that the first lacks is refused, unless `select` or `fields` names the columns to use.
    A dataset that has `__getitems__` is asked for whole batches. A Hugging Face dataset is read from its Arrow table,
    with the kinds and classes of its features.

    An order or split that needs a column takes labels from `obj.targets` where there is one. Otherwise
    every item is read once, and its numbers and text are kept.

    What an item draws from `random`, `np.random`, torch or a generator that `obj` keeps follows from the loader's
    seed, the epoch and the sample's position, on any workers. The program's own draws are not affected.

    Args:
        obj: A torch or Hugging Face dataset, a list, or any other object with a length and items.
        names: The column name for each part of an item that is a tuple. By default a pair is ("image", "label") if it
            holds a Pillow image or comes from a torchvision-style dataset, and otherwise ("input", "label").
        columns: Further columns, by name, with a value for each item. They replace the items' own of the same name.
        thread_safe: Whether several threads may read items at once. By default only torchvision's own folder datasets
            are read so, since a shared file handle would silently mix items up.
    """
    if hasattr(obj, "iloc") and (obj.ndim > 1 or not np.array_equal(obj.index, np.arange(len(obj)))):
        raise DataError(
            f"a {type(obj).__name__} is indexed by its labels, not by position. "
            "Use stoker.read_table(frame), or stoker.from_arrays(name=series)."
        )
    if isinstance(obj, Dataset):
        data = obj
    elif is_huggingface(obj) and gives_its_table(obj):
        data = Dataset(HuggingFace(obj))
    else:
        thread_safe = is_image_folder(obj) if thread_safe is None else thread_safe
        data = Dataset(Foreign(obj, names, thread_safe, replaced=columns or ()))
    return data.with_columns(**columns) if columns else data

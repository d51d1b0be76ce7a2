"""Files that are not one dataset each: several sheets or splits in one, or one array a file."""

import ast
import contextlib
import os
import re
from typing import Any

import numpy as np

from stoker.core.errors import DataError, Refusal
from stoker.doctor.data.opening.layout import Site
from stoker.readers.caught_warnings import caught_warnings
from stoker.readers.format import Format
from stoker.storage.files.split_names import by_split

_CHOICE = re.compile(r"has several sheets: (.*?)(?: and [\d,]+ more)?\. Choose one with sheet=\.$")
_MOST_COLUMN_FILES = 8

#: A dataset within a file, and the reader's options that pick it.
Choice = tuple[Site, dict[str, Any]]


def splits_within(format: Format, path: str) -> list[Choice]:
    """Arrays such as x_train and x_test, or the groups train/ and val/."""
    if not format.named_arrays:
        return []
    try:
        with caught_warnings([]):
            names = format.reader(path, sample="file").schema
    except DataError:
        return []
    return [(Site(path, *split), {"columns": columns}) for split, columns in by_split(names).items()]


def choices_after(error: DataError, format: Format, path: str) -> list[Choice]:
    """What to read of a sound file that the reader refused for want of an option."""
    if sheets := _CHOICE.search(str(error)):
        names = ast.literal_eval(f"[{sheets[1]}]")
        roles = {name: role for (_, role), own in by_split(names).items() for name in own}
        roles |= {name: "alone" for name in names if name not in roles}
        return [(Site(path, name, role), {"sheet": name}) for name, role in roles.items()]
    # COCO keeps its annotations beside other lists.
    options = dict(format.last_resort or {"key": "annotations"})
    if (format.last_resort and not isinstance(error, Refusal)) or path.lower().endswith(".json"):
        with contextlib.suppress(DataError), caught_warnings([]):
            format.reader(path, **options)
            return [(Site(path), options)]
    return []


def are_whole_arrays(paths: list[str]) -> bool:
    """A few .npy files with names such as X and y. Those of single samples are numbered."""
    return len(paths) <= _MOST_COLUMN_FILES and all(
        re.fullmatch(r"\D+\.npy", os.path.basename(path)) and os.path.isfile(path) for path in paths
    )


def as_columns(paths: list[str]) -> dict[str, str] | None:
    """Each file by the name of its column, if they are plain arrays of one length in one folder."""
    try:
        arrays = [np.load(path, mmap_mode="r", allow_pickle=False) for path in paths]
    except (ValueError, OSError, EOFError):
        return None
    if not all(isinstance(array, np.ndarray) and array.ndim and not array.dtype.names for array in arrays):
        return None
    alike = len({(os.path.dirname(path), len(array)) for path, array in zip(paths, arrays, strict=True)}) == 1
    return {os.path.basename(path).removesuffix(".npy"): path for path in paths} if alike else None

"""Files that differ only in their arrays' values, as those from one loop of a script do.

Comparing their other bytes takes a small part of the time that h5py needs to open one.
"""

import math
import os
import sys
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

from stoker.readers.ndarrays.columns import Column, Contents
from stoker.readers.ndarrays.flat import Flat
from stoker.readers.ndarrays.spans import Spans
from stoker.storage.files.reading import FOR_READING, read_each

_MOST_BYTES = 64 << 10
_MOST_LAYOUTS = _MOST_ARRAYS = 256


class _Layout(NamedTuple):
    #: Where all but the values lie, and those bytes.
    starts: list[int]
    sizes: list[int]
    rest: list[bytes]
    #: Each column, and its block, without their file.
    columns: dict[str, tuple[tuple[Any, ...], tuple[Any, ...]]]
    unread: dict[str, str]


_LAYOUTS: dict[tuple[Hashable, int], _Layout] = {}


def contents_like_earlier(file: Spans, survey: Hashable, encoding: str) -> Contents | None:
    """What the file holds, if `survey` has seen one that is the same but for its values."""
    layout = _LAYOUTS.get((survey, file.state.size)) if file.state else None
    if layout is None or _bytes_at(file, layout.starts, layout.sizes) != layout.rest:
        return None
    columns = {name: Column(Flat(file, *block), *column) for name, (block, column) in layout.columns.items()}
    return Contents(file, encoding, columns, dict(layout.unread))


def is_flat(contents: Contents) -> bool:
    return len(contents.columns) <= _MOST_ARRAYS and all(type(own.block) is Flat for own in contents.columns.values())


def remember(contents: Contents, survey: Hashable) -> None:
    """For a file whose survey has read no values and no other file."""
    file, columns, ranges = contents.file, {}, []
    for name, own in contents.columns.items():
        if not isinstance(block := own.block, Flat):
            return
        described = own.fields, own.shape, own.dtype, own.item, own.encoding
        columns[name] = (block.offset, block.shape, block.dtype), described
        ranges.append((block.offset, block.offset + math.prod(block.shape) * block.dtype.itemsize))
    if file.state is None:
        return
    starts, sizes, end = [], [], 0
    for start, stop in [*sorted(ranges), (file.state.size, file.state.size)]:
        if start > end:
            starts.append(end)
            sizes.append(start - end)
        end = max(end, stop)
    if 0 < sum(sizes) <= _MOST_BYTES and (rest := _bytes_at(file, starts, sizes)):
        if len(_LAYOUTS) >= _MOST_LAYOUTS:
            _LAYOUTS.clear()
        _LAYOUTS[survey, file.state.size] = _Layout(starts, sizes, rest, columns, dict(contents.unread))


def _bytes_at(file: Spans, starts: list[int], sizes: list[int]) -> list[bytes] | None:
    """None if the file has changed, or if HDF5's lock does not show that nobody has it open for writing."""
    if sys.platform != "win32" and file.path is not None:
        import fcntl

        with suppress(OSError):
            descriptor = os.open(file.path, FOR_READING)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                found = read_each(descriptor, starts, sizes)
                # A child that was forked meanwhile would keep the lock.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            finally:
                os.close(descriptor)
            return None if file.changed() else found
    return None

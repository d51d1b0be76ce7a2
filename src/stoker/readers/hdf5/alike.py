"""Files whose datasets differ only in their sizes and values, as those from one loop of a script do.

h5py takes longer to open a small file than it takes to read it. So it says only once what such datasets are.
"""

import itertools
import math
import os
import sys
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from stoker.readers.hdf5.chunks import FEW_CHUNKS, Chunked
from stoker.readers.hdf5.skeleton import Stored, skeleton
from stoker.readers.ndarrays.columns import Block, Contents
from stoker.readers.ndarrays.flat import Flat
from stoker.readers.ndarrays.spans import Spans
from stoker.storage.files.reading import FOR_READING

_LEAST_FILES, _MOST_FORMS = 2, 256
#: By the survey and the forms of a file's datasets: the type and the filters of each.
_FORMS: dict[Hashable, list[tuple[np.dtype[Any], tuple[int, ...]]]] = {}


class Alike:
    """One file, and what `survey` has made of earlier ones like it."""

    def __init__(self, file: Spans, survey: Hashable) -> None:
        self._file, self._stored = file, (len(file.files) >= _LEAST_FILES and _skeleton_of(file)) or []
        self._key = survey, *(stored.form for stored in self._stored)

    def blocks(self) -> dict[str, Block] | None:
        """The file's datasets, if all are known."""
        types = _FORMS.get(self._key)
        return None if types is None else self._blocks(types)

    def remember(self, contents: Contents) -> None:
        """If h5py found just plain arrays, and found them where the skeleton has them."""
        found = list({id(column.block): column.block for column in contents.columns.values()}.values())
        if contents.unread or contents.aside or contents.refused or contents.blocked:
            return
        if not found or len(found) != len(self._stored) or not all(type(own) in (Flat, Chunked) for own in found):
            return
        types = [(own.dtype, getattr(own, "filters", ())) for own in found]
        blocks = self._blocks(types)
        if blocks and list(map(_place, blocks.values())) == list(map(_place, found)) and not self._file.changed():
            if len(_FORMS) >= _MOST_FORMS:
                _FORMS.clear()
            _FORMS[self._key] = types

    def _blocks(self, types: list[tuple[np.dtype[Any], tuple[int, ...]]]) -> dict[str, Block] | None:
        blocks = {}
        for stored, (dtype, filters) in zip(self._stored, types, strict=True):
            if (block := _block(self._file, stored, dtype, filters)) is None:
                return None
            blocks[stored.name] = block
        return blocks


def _block(file: Spans, stored: Stored, dtype: np.dtype[Any], filters: tuple[int, ...]) -> Block | None:
    """None unless all its values have been written."""
    assert file.state is not None
    name, _, shape, sides, pieces = stored
    if not pieces or not all(0 < piece[1] <= file.state.size - piece[0] for piece in pieces):
        return None
    if sides is None:
        offset, size = pieces[0]
        return Flat(file, offset, shape, dtype) if size == math.prod(shape) * dtype.itemsize else None
    counts = [-(-size // side) for size, side in zip(shape, sides, strict=False)]
    if sides[-1] != dtype.itemsize or not 0 < len(pieces) == math.prod(counts) <= FEW_CHUNKS:
        return None
    firsts = itertools.product(*map(range, itertools.repeat(0), shape, sides))
    if [piece[3:] for piece in pieces] != list(firsts):
        return None
    places = np.array([piece[:3] for piece in pieces], np.int64).reshape(*counts, 3)
    return Chunked(file, name, shape, dtype, sides[:-1], filters, places)


def _place(block: Any) -> tuple[Any, ...]:
    if isinstance(block, Flat):
        return block.shape, block.offset
    return block.shape, block.name, block.sides, block.places is None or block.places.tolist()


def _skeleton_of(file: Spans) -> list[Stored] | None:
    """None if the file has changed, or if HDF5's lock does not show that nobody has it open for writing."""
    if sys.platform != "win32" and file.path is not None and file.state is not None:
        import fcntl

        with suppress(OSError):
            descriptor = os.open(file.path, FOR_READING)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                found = skeleton(descriptor, file.state.size)
                # A child that was forked meanwhile would keep the lock.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            finally:
                os.close(descriptor)
            return None if file.changed() else found
    return None

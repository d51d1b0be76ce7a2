"""One process's use of a cache's file."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stoker.core.cache_folder import room
from stoker.core.errors import DataError, Refusal, warn
from stoker.core.locks import Lock
from stoker.core.values import Indices, evenly_spread
from stoker.core.work import CURRENT, Work
from stoker.dataset.cache.making import Making, difference, packed_rows
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Draw, Node, Read
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.tabular import Tabular
from stoker.storage.cache.home import announce, size_text
from stoker.storage.cache.packing import Packed
from stoker.storage.cache.row_file import RowFile
from stoker.storage.files.found import Files

_WORTH_SAYING = 10_000_000
_COMPARED_ROWS = 3
_NO_FILE = "/ /"


class Store:
    """A row file that reports its size, and steps aside with a warning when it cannot be written or believed.

    `node` makes the rows. It is `doubted` if it has the user's code, which may read what the file's key cannot see.
    """

    def __init__(self, path: Path, node: Node, about: dict[str, str], doubted: bool, making: Making) -> None:
        self._path, self._node, self._about, self._doubted, self._making = path, node, about, doubted, making
        self._file: RowFile | None = None
        self._writing, self._reported = True, False
        self._lock = Lock()

    def get(self, rows: Indices) -> tuple[list[Any], Callable[[], None] | None]:
        """Each row's bytes or None, and a check to call after using them."""
        with self._lock:
            self._check_not_random()
            if self._file is None and self._writing:
                self._open()
            if self._file is not None and not self._file.intact():
                self._file, self._writing = None, False
                warn(f"the cache {self._path} was cut short or cannot be read, so this run goes on without it.")
            file = self._file
        if file is None:
            return [None] * len(rows), None
        return file.get(rows), partial(self._check, file)

    def make(self, read: Read, rows: Indices, draw: Draw) -> dict[int, Packed]:
        try:
            packed = self._making.rows(read, rows, draw)
        finally:
            self._check_not_random()
        with self._lock:
            if self._file is not None and self._file.intact():
                self._write(self._file, packed)
        return packed

    def _check_not_random(self) -> None:
        if self._making.refusal:
            # The rows so far are draws too.
            with contextlib.suppress(OSError):
                self._path.unlink()
            raise Refusal(self._making.refusal)

    def _check(self, file: RowFile) -> None:
        if not file.intact():
            raise DataError(f"the cache {self._path} was cut short, or failed, while it was read.")

    def _open(self) -> None:
        # The user's code may read any file.
        sources = None if self._doubted else _source_files(self._node)
        try:
            file = RowFile(self._path, self._node.length, self._about, sources)
        except OSError as error:
            return self._give_up(error)
        changed = self._doubted and self._difference(file)
        if not changed:
            self._file = file
            return
        self._writing = False
        warn(
            f"the cache {self._path} is not used, because its {changed} is not what the steps give now. What their "
            "code reads has changed, or it is random. Give cache() a new version."
        )

    def _difference(self, file: RowFile) -> str | None:
        """Make a few rows afresh. They are the first to be stored, so two pipelines never fill one file together."""
        fresh: dict[int, Packed] = {}
        read = self._node.reader(None)
        rows = evenly_spread(self._node.length, _COMPARED_ROWS)
        token = CURRENT.set(Work())
        try:
            for row, kept in zip(rows.tolist(), file.get(rows), strict=True):
                make = packed_rows if kept else self._making.rows
                # A row that fails is reported when a batch needs it.
                with contextlib.suppress(Exception):
                    fresh |= make(read, np.array([row]), Draw(0, 0, range(row, row + 1)))
        finally:
            CURRENT.reset(token)
        self._check_not_random()
        kept_before = _kept(file, list(fresh))
        self._write(file, {row: packed for row, packed in fresh.items() if row not in kept_before})
        return difference(_kept(file, list(fresh)), fresh)

    def _write(self, file: RowFile, packed: dict[int, Packed]) -> None:
        if not (packed and self._writing):
            return
        try:
            if not self._reported:
                self._reported = True
                self._report(file.missing(), sum(map(len, packed.values())) / len(packed))
            file.put(packed)
        except FileNotFoundError:
            # It has been cleared. The next batch begins a new one.
            self._file = None
        except OSError as error:
            self._give_up(error)

    def _report(self, rows: int, each: float) -> None:
        folder, needed = self._path.parent, rows * each
        free = room(folder)
        if needed > free:
            warn(
                f"caching {rows:,} rows needs about {size_text(needed)}, but {folder} has room for {size_text(free)}. "
                "Rows that do not fit are made again in every epoch. Pass cache(folder=...), or run `stoker cache`."
            )
        elif needed >= _WORTH_SAYING:
            announce(f"caching {rows:,} rows, about {size_text(needed)}, in {folder} ({size_text(free)} free).")

    def _give_up(self, error: OSError) -> None:
        self._writing = False
        warn(
            f"cannot write the cache in {self._path.parent}: {error.strerror or error}. "
            "Rows that it lacks are made again in every epoch. Pass cache(folder=...), or run `stoker cache`."
        )


def _kept(file: RowFile, rows: list[int]) -> dict[int, Any]:
    return {row: packed for row, packed in zip(rows, file.get(np.array(rows, np.int64)), strict=True) if packed}


def _source_files(node: Node) -> Iterator[str]:
    """The files that a dataset's values come from, to tell who may read a copy of them.

    Where a source cannot tell, a name that nobody can read stands for them. Arrays beside files, such as their labels,
    are taken to be no more private than those.
    """
    leaves = node.all_of(Leaf)
    for leaf in [each for each in leaves if type(each.source) is not Arrays] or leaves:
        if held := [each for each in getattr(leaf.source, "__dict__", {}).values() if isinstance(each, Files)]:
            yield from (path for files in held for path in files.paths(np.arange(len(files))))
        elif isinstance(leaf.source, Tabular):
            yield from leaf.source.table.origin.paths
        else:
            yield _NO_FILE

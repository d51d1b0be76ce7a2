"""One sample for each row of the arrays, through all the files in turn."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array, Batch, Indices, common_shape
from stoker.readers.each_file import each_file, every_file
from stoker.readers.ndarrays.choosing import choose, require, require_alike, row_count
from stoker.readers.ndarrays.columns import Box, Column, Contents, Survey
from stoker.readers.ndarrays.flat import Flat
from stoker.readers.ndarrays.pictures import Pictures
from stoker.readers.ndarrays.source import ArraySource, batch_of, delivered
from stoker.readers.ndarrays.spans import Spans
from stoker.readers.paths import left_out_notes
from stoker.storage.files.found import Files

_CHEAP_ROW_BYTES = 1024
_CHEAP_COLUMN_BYTES = 64 << 20
# A long column is loaded once this share of its rows has been asked for, so that a first batch need not wait.
_SHARE_BEFORE_LOADING = 1 / 64
_FEW_ROWS = 8192


class ByRow(ArraySource):
    """Every file is surveyed at the start, for its length. Small columns are loaded when first asked for."""

    sample = "row"

    def __init__(self, files: Files, survey: Survey, wanted: Sequence[str] | None, pictures: Pictures) -> None:
        super().__init__(files, survey, pictures)
        surveyed = every_file(files, lambda file: survey(Spans(files, file, may_map=True)), f"Opening {files.root}")
        filled = (each for each in surveyed if any(math.prod(column.shape) for column in each.columns.values()))
        first = next(filled, surveyed[0])
        names, self.notes = choose(first, wanted, by_row=True)
        self.notes += left_out_notes(files)
        if wanted is None:
            require_alike(first, surveyed, names)
        self._begin(surveyed, names)
        for contents in surveyed:
            require(contents, names)
        self._starts = np.cumsum([0, *(row_count(contents, names) for contents in surveyed)])
        self._shapes = {name: _sample_shapes(surveyed, name) for name in names}
        for name, shapes in self._shapes.items():
            self._declare(name, [contents.columns[name] for contents in surveyed], common_shape(shapes.tolist()))
        self._mark_mixed_scales()
        self._cheap = {name for name in names if self._is_cheap(name)}
        blocks = [contents.columns[name].block for contents in surveyed for name in self._cheap]
        may_wait = files.on_disk and len(self) > _FEW_ROWS and all(getattr(own, "is_seekable", False) for own in blocks)
        self._rows_before_loading = int(len(self) * _SHARE_BEFORE_LOADING) if may_wait else 0
        self.in_memory = files.on_disk and self._cheap == set(names)
        self._opened = dict(enumerate(surveyed))
        self._states = [contents.file.state for contents in surveyed]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        batch: Batch = {}
        check = partial(self._check, rows)
        self._rows_before_loading -= len(rows)
        waits = self._rows_before_loading > 0 and len(rows)
        in_memory = self._cheap.intersection(tuple(self._loaded)) if waits else self._cheap
        for name in names:
            if name in in_memory:
                batch[name] = delivered(self._load(name)[rows])
            elif name in self.pictures.names:
                batch[name] = self.pictures.pending(self._samples(name, rows, views=True), check)
            else:
                values = self._samples(name, rows, views=False)
                batch[name] = delivered(values) if isinstance(values, np.ndarray) else values
        if not in_memory.issuperset(names):
            check()
        return batch

    def stored(self, name: str) -> Array | None:
        single = self.schema[name].shape == () and self._dtypes[name].kind != "O"
        return self._load(name) if single or name in self._cheap else None

    def locate(self, row: int) -> str:
        return self.files.locate(int(self._files_of(row)))

    def shard_bounds(self) -> Indices:
        return np.unique(self._starts)

    def stamp(self) -> str:
        # Loaded columns would otherwise be cached under the stamp of a file that has since been rewritten.
        self._check_files(list(self._opened))
        return super().stamp()

    def _is_cheap(self, name: str) -> bool:
        shapes, dtype = self._shapes[name], self._dtypes[name]
        if dtype.kind in "OT" or name in self.pictures.names or (shapes != shapes[0]).any():
            return False
        size = math.prod(shapes[0].tolist()) * dtype.itemsize
        return size <= _CHEAP_ROW_BYTES and size * len(self) <= _CHEAP_COLUMN_BYTES

    def _load(self, name: str) -> Array:
        if name not in self._loaded:
            parts = each_file(self.files, lambda file: self._all_of(name, file), len(self.files))
            values = np.ascontiguousarray(np.concatenate(parts))
            self._check_files(range(len(self.files)))
            self._loaded[name] = values
        return self._loaded[name]

    def _all_of(self, name: str, file: int) -> Array:
        return self._typed(name, self._contents(file).columns[name].whole())

    def _samples(self, name: str, rows: Indices, views: bool) -> Array | list[Array]:
        """Fresh values; with `views`, those in a mapped file are left where they lie."""

        def take(file: int, within: Indices) -> Array | list[Array]:
            held = self._opened.get(file)
            # The file is looked at after the reading, which for a guarded map is enough.
            if not (held and held.file.guarded and isinstance(held.columns[name].block, Flat)):
                held = self._contents(file)
            column, mapped = held.columns[name], None
            if views and isinstance(column.block, Flat) and column.block.dtype == column.dtype == self._dtypes[name]:
                mapped = column.block.mapped()
            return self._typed(name, column.take(within)) if mapped is None else [mapped[r] for r in within.tolist()]

        if len(self.files) == 1:
            return take(0, rows)
        homes = self._files_of(rows)
        within, numbers = rows - self._starts[homes], homes.tolist()
        files, mapped = set(numbers), self._mapped.setdefault(name, {})
        for file in files.difference(mapped) if self.files.on_disk else ():
            mapped[file] = self._as_it_lies(name, file)
        arrays = [own for own in map(mapped.get, numbers) if own is not None]
        if len(files) > 1 and len(arrays) == len(rows):
            lying = [own[row, ...] for own, row in zip(arrays, within.tolist(), strict=True)]
            return lying if views else batch_of(lying)
        if not files:
            return []
        order = np.argsort(homes, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(homes[order])) + 1)
        taken = each_file(self.files, lambda n: take(numbers[groups[n][0]], within[groups[n]]), len(groups))
        if len(taken) == 1:
            return taken[0]
        samples: list[Array] = [np.empty(0)] * len(rows)
        for slots, values in zip(groups, taken, strict=True):
            for place, slot in enumerate(slots.tolist()):
                samples[slot] = values[place] if views else np.asarray(values)[place, ...]
        return samples if views else batch_of(samples)

    def _as_it_lies(self, name: str, file: int) -> Array | None:
        contents = self._contents(file)
        block, dtype = contents.columns[name].block, self._dtypes[name]
        is_plain = isinstance(block, Flat) and block.dtype == dtype and dtype.kind in "biufc"
        mapped = block.mapped() if isinstance(block, Flat) and is_plain else None
        return mapped if contents.file.guarded else None

    def _contents(self, file: int) -> Contents:
        contents = self._opened.get(file)
        if contents is None:
            # In another process. It has to find the file that the dataset was opened on.
            spans = Spans(self.files, file, may_map=True)
            if self.files.on_disk and spans.differs(self._states[file]):
                raise self.files.changed(file)
            contents = self.survey(spans)
            require(contents, list(self.schema))
            length = self._starts[file + 1] - self._starts[file]
            if all(contents.columns[name].shape == (length, *shapes[file]) for name, shapes in self._shapes.items()):
                return self._opened.setdefault(file, contents)
        elif not contents.file.changed():
            return contents
        raise self.files.changed(file)

    def _check(self, rows: Indices) -> None:
        self._check_files([0] if len(self.files) == 1 else sorted(set(self._files_of(rows).tolist())))

    def _check_files(self, files: Sequence[int]) -> None:
        for file in files:
            self._contents(file)
        self.files.confirm(files)

    def _files_of(self, rows: Indices | int) -> Any:
        return self._starts.searchsorted(rows, side="right") - 1

    def _sample(self, name: str, row: int) -> tuple[Column, Box]:
        file = int(self._files_of(row))
        within = row - int(self._starts[file])
        return self._contents(file).columns[name], (slice(within, within + 1),)

    def _stored_shapes(self, name: str) -> Array:
        return np.repeat(self._shapes[name], np.diff(self._starts), axis=0)


def _sample_shapes(surveyed: list[Contents], name: str) -> Array:
    shapes = [contents.columns[name].shape for contents in surveyed]
    for contents, shape in zip(surveyed, shapes, strict=True):
        if len(shape) != len(shapes[0]):
            raise DataError(
                f"{name!r} has shape {shape} in {contents.file.name}, but {shapes[0]} in {surveyed[0].file.name}."
            )
    return np.array(shapes, np.int64)[:, 1:]

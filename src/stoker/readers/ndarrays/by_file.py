"""One sample for each file."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stoker.core.errors import DataError, Refusal, counted
from stoker.core.values import Array, Batch, Indices, common_shape
from stoker.readers.each_file import each_file, each_intact_file, every_file
from stoker.readers.ndarrays.choosing import candidates, choose, require
from stoker.readers.ndarrays.columns import Box, Column, Contents, Survey
from stoker.readers.ndarrays.pictures import Pictures
from stoker.readers.ndarrays.source import ArraySource, batch_of
from stoker.readers.ndarrays.spans import Spans
from stoker.storage.files.found import Files

_PROBED_FILES = 32
_REMEMBERED_FILES = 50_000
_BYTES_WORTH_A_THREAD = 256 << 10


class ByFile(ArraySource):
    """A few files are surveyed at the start, for the schema, and the others when they are read."""

    sample = "file"

    def __init__(self, files: Files, survey: Survey, wanted: Sequence[str] | None, pictures: Pictures) -> None:
        super().__init__(files, survey, pictures)
        surveyed = self._probe()
        names, self.notes = choose(surveyed[0], wanted, by_row=False)
        self._begin(surveyed, names)
        self._axes: dict[str, int] = {}
        self._single: set[str] = set()
        self._probed_shapes: dict[str, list[tuple[int, ...]]] = {}
        for name in names:
            columns = [contents.columns[name] for contents in surveyed if name in contents.columns]
            shapes = [column.shape for column in columns if len(column.shape) == len(columns[0].shape)]
            sure = len(shapes) == len(files)
            shape = common_shape(shapes)
            self._declare(name, columns, shape)
            kind = self.schema[name]
            if not sure and kind.shape:
                self.schema[name] = replace(kind, shape=(None,) * len(kind.shape))
            self._axes[name], self._probed_shapes[name] = len(shape), shapes
            if all(math.prod(shape) == 1 for shape in shapes) and self._slices_in_place(name):
                self._single.add(name)
        self._mark_mixed_scales()
        self._file_bytes = sum(math.prod(self._probed_shapes[name][0]) * self._dtypes[name].itemsize for name in names)
        self._worth_a_thread = 4 + _BYTES_WORTH_A_THREAD // max(self._file_bytes, 1)
        extra = {name for contents in surveyed for name in candidates(contents, None)}.difference(names)
        if extra and wanted is None:
            self.notes.append(
                f"Left out {counted(len(extra), 'array')} that the first file lacks, such as {min(extra)}."
            )

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        numbers = rows.tolist()
        samples = each_file(
            self.files, lambda slot: self._values(numbers[slot], names), len(numbers), self._worth_a_thread
        )
        batch: Batch = {}
        for place, name in enumerate(names):
            values = [sample[place] for sample in samples]
            is_image = name in self.pictures.names
            batch[name] = self.pictures.pending([value[()] for value in values]) if is_image else batch_of(values)
        return batch

    def stored(self, name: str) -> Array | None:
        """A single value in each file, such as a label. Asking for it opens every file."""
        if name in self._single and name not in self._loaded:
            values = every_file(self.files, lambda file: self._values(file, [name])[0], f"Reading {name}")
            if len({value.shape for value in values}) > 1:
                return None
            self._loaded[name] = np.stack(values)
        return self._loaded.get(name)

    def _probe(self) -> list[Contents]:
        """Files from all over the listing. A damaged one fails when it is read, unless all these are."""
        files = np.unique(np.linspace(0, len(self) - 1, _PROBED_FILES).round().astype(np.int64)).tolist()
        surveyed = each_intact_file(self.files, lambda slot: self._contents(files[slot]), len(files))
        return list(filter(None, surveyed)) or [self._contents(0)]

    def _values(self, file: int, names: Sequence[str]) -> list[Array]:
        contents = self._contents(file)
        columns = self._columns(contents, names)
        values = [self._typed(name, column.whole()) for name, column in columns.items()]
        if contents.file.changed():
            raise DataError(f"{contents.file.name} changed while it was read.")
        self.files.confirm((file,))
        return values

    def _columns(self, contents: Contents, names: Sequence[str]) -> dict[str, Column]:
        require(contents, names)
        self._check_conventions(contents)
        for name in names:
            shape = contents.columns[name].shape
            if len(shape) != self._axes[name]:
                raise Refusal(
                    f"{name!r} has shape {shape} in {contents.file.name}, but {self._axes[name]} axes in the first."
                )
        return {name: contents.columns[name] for name in names}

    def _contents(self, file: int) -> Contents:
        contents = self._opened.get(file)
        if contents is None or contents.file.changed():
            contents = self.survey(Spans(self.files, file, may_map=False))
            if len(self._opened) < _REMEMBERED_FILES or file in self._opened:
                self._opened[file] = contents
        return contents

    def _sample(self, name: str, row: int) -> tuple[Column, Box]:
        return self._columns(self._contents(row), [name])[name], ()

    def _stored_shapes(self, name: str) -> Array:
        shapes = every_file(self.files, lambda file: self._sample(name, file)[0].shape, f"Measuring {name}")
        return np.array(shapes, np.int64)

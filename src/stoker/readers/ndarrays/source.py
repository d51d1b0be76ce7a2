"""What the sources of one sample a row and one sample a file have in common."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stoker.columns import kinds
from stoker.columns.deferred import realized
from stoker.columns.kinds import Kind, Plain
from stoker.columns.widening import check_widening, with_mixed_scales
from stoker.core.conversion import converted
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Batch, Indices
from stoker.kernels.stack import stack
from stoker.readers.each_file import each_file
from stoker.readers.format import Format
from stoker.readers.ndarrays.choosing import require
from stoker.readers.ndarrays.columns import Box, Column, Contents, Survey, extent, whole_box
from stoker.readers.ndarrays.coordinates import Coordinates
from stoker.readers.ndarrays.pictures import Pictures
from stoker.storage.files.found import Files

_MEASURED_AT_ONCE = 256
_TINY_BYTES = 4096


class UnlikeUnits(Refusal):
    """Files count a column's times from different days, or in different steps."""


class ArraySource:
    """Columns from files of arrays. What is known of each file's layout stays out of pickles."""

    #: What a sample is: "row" or "file".
    sample: str

    def __init__(self, files: Files, survey: Survey, pictures: Pictures) -> None:
        self.files, self.survey, self.pictures = files, survey, pictures
        self.schema: dict[str, Kind] = {}
        self.notes: list[str] = []
        self._dtypes: dict[str, np.dtype[Any]] = {}
        self._surveyed_dtypes: dict[str, set[np.dtype[Any]]] = {}
        self._mixed_scales: set[str] = set()
        self._has_links = False
        self._interpreted: list[str] = []
        self._units: dict[str, str] = {}
        self._directions: dict[str, dict[str, str]] = {}
        self._coordinates: dict[str, dict[str, Coordinates]] = {}
        self._opened: dict[int, Contents] = {}
        self._loaded: dict[str, Array] = {}
        #: By column and file, the values that are delivered just as they lie in a map.
        self._mapped: dict[str, dict[int, Array | None]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_opened": {}, "_loaded": {}, "_mapped": {}}

    def __len__(self) -> int:
        raise NotImplementedError

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        raise NotImplementedError

    def _contents(self, file: int) -> Contents:
        raise NotImplementedError

    def _stored_shapes(self, name: str) -> Array:
        raise NotImplementedError

    def _sample(self, name: str, row: int) -> tuple[Column, Box]:
        """The column that holds a sample, and the start of a box that picks the sample out."""
        raise NotImplementedError

    def _check(self, rows: Indices) -> None:
        """Raise if what was just read of these rows may be of another version than the rest of the dataset."""

    def shapes(self, name: str) -> Array:
        """Each sample's shape, as an array of (rows, axes)."""
        if self._slices_in_place(name):
            return self._stored_shapes(name)
        batches = np.array_split(np.arange(len(self)), 1 + len(self) // _MEASURED_AT_ONCE)
        return np.array([np.shape(value) for rows in batches for value in self._whole(name, rows)], np.int64)

    def read_slices(self, name: str, rows: Indices, axis: int, starts: Indices, length: int) -> Array | list[Any]:
        """From each row, `length` values from its start along `axis` of the sample. Only they are read."""
        wholes = None if self._slices_in_place(name) else self._whole(name, rows)

        def piece(slot: int) -> Array:
            start = int(starts[slot])
            if wholes is not None:
                return np.take(wholes[slot], range(start, start + length), axis)
            column, outer = self._sample(name, int(rows[slot]))
            box = list(whole_box(column.shape[len(outer) :]))
            if not 0 <= start <= box[axis].stop - length:
                raise DataError(f"{name!r} has {box[axis].stop:,} values on axis {axis}, not {start + length:,}.")
            box[axis] = slice(start, start + length)
            return self._typed(name, column.box((*outer, *box)).reshape(extent(tuple(box))))

        pieces = batch_of(each_file(self.files, piece, len(rows)))
        self._check(rows)
        return pieces

    @property
    def format(self) -> Format:
        return self.survey.format

    def reader_options(self, names: Sequence[str]) -> dict[str, Any]:
        images = [name for name in names if name in self.pictures.names]
        options = {"columns": names, "sample": self.sample, **self.survey.options()}
        return options | ({"images": images, "channels": self.pictures.channels} if images else {})

    def fingerprint(self) -> str:
        return digest(self.files.fingerprint(), list(self.schema), *self._interpreted)

    def stamp(self) -> str:
        numbers = range(len(self.files) if self._has_links else 0)
        linked = [os.stat(path) for file in numbers for path in self._contents(file).linked]
        times = [(status.st_size, status.st_mtime_ns) for status in linked]
        return digest(self.files.stamp(), type(self).__name__, self.schema, self.pictures, self.survey, times)

    def _declare(self, name: str, columns: list[Column], shape: tuple[int | None, ...]) -> None:
        """Add a column to the schema, with a type that holds the values of all these files."""
        dtypes = {column.dtype for column in columns}
        if len(dtypes) > 1 and any(dtype.kind not in "biufc" for dtype in dtypes):
            raise DataError(f"{name!r} is {' and '.join(sorted(map(str, dtypes)))} in the files of {self.files.root}.")
        if self._check_widening(name, dtypes, len(shape)):
            self._mixed_scales.add(name)
        self._dtypes[name] = dtype = np.result_type(*dtypes)
        self._surveyed_dtypes[name] = dtypes
        kind: Kind = Plain(shape, dtype)
        if dtype.kind == "O":
            item = columns[0].item
            kind = Plain() if shape else Plain((), "bytes") if item is None else kinds.Sequence((None,), item)
        self.schema[name] = self.pictures.kind(name, kind) if name in self.pictures.names else kind

    def _mark_mixed_scales(self) -> None:
        """Once the kinds are final, since changing one drops the mark."""
        self.schema.update({name: with_mixed_scales(self.schema[name]) for name in self._mixed_scales})

    def _begin(self, surveyed: list[Contents], names: list[str]) -> None:
        require(surveyed[0], self.pictures.names)
        for name in set(self.pictures.names).difference(names):
            raise DataError(f"images names {name!r}, which is not among the columns: {', '.join(names)}.")
        self._has_links = any(contents.linked for contents in surveyed)
        self._interpreted = [name for name in names if name in surveyed[0].interpreted]
        self._units = {name: units for name, units in surveyed[0].units.items() if name in names}
        self._directions = {name: axes for name, axes in surveyed[0].directions.items() if name in names}
        self._coordinates = {name: axes for name, axes in surveyed[0].coordinates.items() if name in names}
        for contents in surveyed:
            self._check_conventions(contents)

    def _check_conventions(self, contents: Contents) -> None:
        for name, axes in self._directions.items():
            for axis, way in contents.directions.get(name, {}).items():
                if axes.get(axis, way) != way:
                    raise Refusal(
                        f"{name!r} has {axis} {way} in {contents.file.name}, but {axes[axis]} in the first file, so "
                        "one would be mirrored or turned against the other. Save them alike with xarray's sortby and "
                        "transpose, or pass unpack=False for the stored values."
                    )
        for name, usual in self._coordinates.items():
            for axis, own in contents.coordinates.get(name, {}).items():
                if usual.get(axis, own).clashes_with(own):
                    raise Refusal(
                        f"{name!r} has {axis} {own} in {contents.file.name}, but {usual[axis]} in the first file, so "
                        "one position would mean two things. Save them alike with xarray's sel or reindex. To take "
                        "them position for position, read each file by itself and concat them."
                    )
        for name, units in self._units.items():
            if contents.units.get(name, units) != units:
                raise UnlikeUnits(
                    f"{name!r} counts {contents.units[name]} in {contents.file.name}, but {units} in the first file. "
                    "Pass times=True if the calendar is Gregorian. Otherwise leave it out with columns=, "
                    "or pass unpack=False for the stored numbers."
                )

    def _typed(self, name: str, values: Array) -> Array:
        dtype = self._dtypes[name]
        if values.dtype == dtype:
            return values
        if values.dtype.kind not in "biufc" or dtype.kind not in "biufc":
            raise Refusal(f"{name!r} holds {values.dtype} values that do not fit {dtype}, its type in other files.")
        if values.dtype not in self._surveyed_dtypes[name]:
            self._check_widening(name, (values.dtype, dtype), len(self.schema[name].shape or ()))
        try:
            return converted(values, dtype, repr(name))
        except Refusal as error:
            raise Refusal(
                f"{error} Its {values.dtype} values do not fit {dtype}, its type in other files. "
                "Save the files in one type."
            ) from None

    def _check_widening(self, name: str, dtypes: Iterable[np.dtype[Any]], axes: int) -> bool:
        are_pictures = name in self.pictures.names
        return check_widening(f"{name!r} of {self.files.root}", dtypes, axes, are_pictures=are_pictures)

    def _slices_in_place(self, name: str) -> bool:
        return self._dtypes[name].kind != "O" and name not in self.pictures.names

    def _whole(self, name: str, rows: Indices) -> Any:
        return realized(self.read(rows, [name])[name]) if len(rows) else []


def delivered(values: Array) -> Array | list[Any]:
    """A batch's array, or a list of its text or objects."""
    return values.tolist() if values.dtype.kind in "OT" else values


def batch_of(samples: list[Array], keeps_own: bool = False) -> Array | list[Any]:
    """A copy of the samples: one array if they are numbers of one shape.

    With `keeps_own`, an array that has its own memory is used by nobody else, and need not be copied.
    """
    if not samples or samples[0].dtype.kind in "OT":
        return [sample.tolist() for sample in samples]
    if len({sample.shape for sample in samples}) > 1:
        return [own if keeps_own and own.flags.owndata and own.flags.carray else own.copy() for own in samples]
    # `np.stack` takes a microsecond for each sample.
    return np.array(samples, samples[0].dtype) if samples[0].nbytes <= _TINY_BYTES else stack(samples)

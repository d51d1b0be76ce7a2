"""One split of the data under examination, and how findings name its samples and word their fixes."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Raster, Volume
from stoker.columns.objects.groups import Group, groups_of
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, StokerError, counted
from stoker.core.values import Array, Indices
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.box_columns import stored_boxes, without_objects
from stoker.doctor.data.opening.calls import Call
from stoker.doctor.data.wording import short, verb
from stoker.storage.files.split_names import Role

MOST_LISTED = 10_000
NAMED_IN_A_FIX = 5
_THUMBNAILS = 8
_PATHS_AT_ONCE = 256
_NUMBERED = re.compile(r", (line|row) \d+$")


@dataclass(eq=False)
class Part:
    """`variable` is what the fixes call the dataset, and `name` what the messages call it, if it needs a name."""

    data: Dataset
    variable: str = "data"
    name: str = ""
    role: Role = "alone"
    #: Where it was read from, if the doctor opened it.
    path: str | None = None
    #: Columns that the doctor added or split by, which may well be constant.
    settled: tuple[str, ...] = ()
    #: Whether its file holds other parts too, as a workbook holds sheets.
    shares_file: bool = False
    #: The call that opened it, and how its rows are taken from what that gives.
    call: Call | None = None
    choose: Callable[[Dataset], Dataset] = lambda data: data
    #: The column of class labels, here or in the table.
    label: str | None = None
    labelling: "Labelling | None" = None
    #: For a training split, those that are held out.
    held_out: list["Part"] = field(default_factory=list)
    #: For each kind of finding, the rows that its fix leaves out.
    faulty: dict[str, Indices] = field(default_factory=dict)
    #: For the first files of each finding, the column and row to draw.
    shown: dict[str, tuple[str, int]] = field(default_factory=dict)
    #: For some of those, a box to draw on it, and the width and height that it counts in.
    marked: dict[str, Array] = field(default_factory=dict)
    _starts: dict[tuple[object, str], int] = field(default_factory=dict, init=False)

    def reopen(self, options: dict[str, Any]) -> None:
        """Read the same rows with further arguments."""
        assert self.call is not None
        self.call.options = self.call.options | options
        self.data = self.choose(self.call.open())
        for name in ("raw", "cheap"):
            vars(self).pop(name, None)

    @cached_property
    def raw(self) -> Dataset:
        """The data without its steps, which would hide duplicates and odd sizes."""
        return self.data.tree.unstepped()

    @property
    def schema(self) -> Schema:
        return self.raw.schema

    @property
    def length(self) -> int:
        return len(self.raw)

    @cached_property
    def pictures(self) -> tuple[str, ...]:
        return self.schema.named(Image, Volume)

    @cached_property
    def groups(self) -> list[Group]:
        return object_groups(self.schema)

    @cached_property
    def of_objects(self) -> set[str]:
        """The columns that the checks of objects read, and the scan does not."""
        return {name for group in self.groups for name in group.kinds}

    @cached_property
    def cheap(self) -> dict[str, Array]:
        """The columns in memory that hold one value a row. File names are left where they are."""
        found = {}
        for name, kind in self.schema.items():
            if (
                name not in ("path", *self.of_objects)
                and not isinstance(kind, Raster)
                and kind.shape in (None, (), (1,))
            ):
                try:
                    values = self.raw.tree.stored(name)
                except StokerError:
                    continue  # The scan finds the samples that fail.
                if values is not None and values.size == len(values) and _are_single(values):
                    found[name] = values.reshape(-1)
        return found

    @cached_property
    def heavy(self) -> tuple[str, ...]:
        return tuple(name for name in self.schema if name not in self.cheap and name not in ("path", *self.of_objects))

    @cached_property
    def repeats(self) -> bool:
        """Whether rows are meant to share a stored sample, as the captions of one picture do."""
        return self.raw.tree.has_overlaps()

    @cached_property
    def may_repeat_files(self) -> bool:
        """Whether a file may be listed twice on purpose, as in a union of a dataset and its flipped twin."""
        return self.repeats or (self.raw.tree.has_concat() and self._has_own_files)

    @property
    def where(self) -> str:
        return f" in {self.name}" if self.name else ""

    def dtype_kind(self, name: str) -> str:
        """NumPy's letter for a cheap column, with "T" for text, which a large table stores as objects."""
        kind = self.cheap[name].dtype.kind
        return "T" if kind == "U" or (self.schema[name].dtype, self.schema[name].shape) == ("str", ()) else kind

    def count(self, rows: Indices, noun: str = "sample") -> str:
        """Such as "3 samples in train"."""
        return counted(len(rows), noun) + self.where

    def saying(self, rows: Indices, does: str, noun: str = "sample") -> str:
        """Such as "3 samples in train have", for "has"."""
        return f"{self.count(rows, noun)} {verb(len(rows), does)}"

    def file(self, row: int, column: str | None = None) -> str | None:
        """The file that holds a row, or its value in one column."""
        for source, _, own in self.raw.tree.origins(column, np.array([row])) if column else ():
            if file_of := getattr(source, "file_of", None):
                return str(file_of(int(own[0]), column))
        return self.raw.tree.locate(row)

    def place(self, row: int, column: str | None = None) -> str:
        """A sample's file, followed by its line, frame or row where the file holds several."""
        file = self.file(row, column)
        if file is None:
            return f"{self.path}, row {row}" if self.path else f"row {row}{self.where}"
        if "frame" in self.cheap and (self.cheap["frame"][row : row + 2] != 0).any():
            return f"{short(file)}, frame {self.cheap['frame'][row]}"
        within = "" if self._has_own_files or _NUMBERED.search(file) else f", row {self._within(file, row)}"
        return short(file) + within + self.where * self.shares_file

    def places(self, rows: Indices, column: str | None = None) -> list[str]:
        """For a finding's `files`. The first few get thumbnails."""
        self.show(rows, column)
        return list(dict.fromkeys(self.place(row, column) for row in rows[:MOST_LISTED].tolist()))

    def show(self, rows: Indices, column: str | None = None) -> None:
        if drawn := column or next(iter(self.pictures), None):
            self.shown.update((self.place(row, column), (drawn, row)) for row in rows[:_THUMBNAILS].tolist())

    def show_boxes(self, places: list[str], rows: Indices, boxes: Array, column: str) -> None:
        """Give thumbnails with a box to places that are not these rows' own, such as lines of their label files."""
        # Their own files decide who may read the page.
        self.show(rows, column)
        for place, row, box in zip(places, rows[:_THUMBNAILS].tolist(), boxes, strict=False):
            self.shown[place], self.marked[place] = (column, row), box

    def paths(self, rows: Indices) -> list[str]:
        return list(self.raw.tree.read(rows, "path")["path"])

    def leaving_out(self, kind: str, rows: Indices, options: Mapping[str, str] | None = None, sure: bool = True) -> str:
        """The fix that drops these rows from the dataset. It holds whichever other fixes ran before it.

        Unless it is `sure` that they are faults, the dataset stays whole and the rest get another name.
        """
        self.faulty[kind] = np.union1d(self.faulty.get(kind, rows), rows)
        data = self.variable
        if paths := self._own_paths(rows):
            rest = f"{data}.subset([path not in {paths!r} for path in {data}.column('path')])"
        else:
            further = "".join(f", {name}={code}" for name, code in (options or {}).items())
            rest = f"stoker.doctor.without({data}, {kind!r}{further})"
        return f"{data} = {rest}" if sure else f"trimmed = {rest}  # use it only if they are faults"

    def _own_paths(self, rows: Indices) -> list[str]:
        """Those of a few rows, unless other rows have them too, as the other boxes of a picture do."""
        by_path = all("path" in schema for schema in (self.schema, self.data.schema))
        if not by_path or len(rows) > NAMED_IN_A_FIX or self.raw.tree.has_concat():
            return []
        paths = list(dict.fromkeys(self.paths(rows)))
        count = self.length
        pieces = (np.arange(start, min(start + _PATHS_AT_ONCE, count)) for start in range(0, count, _PATHS_AT_ONCE))
        return paths if sum(path in paths for piece in pieces for path in self.paths(piece)) == len(rows) else []

    def _within(self, file: str, row: int) -> int:
        """A row's number in its file. A source's rows go through its files in turn."""
        for source, _, own in self.raw.tree.origins(next(iter(self.schema)), np.array([row])):
            locate, last = getattr(source, "locate", None), int(own[0])
            if locate and locate(last) == file:
                if (source, file) not in self._starts:
                    self._starts[source, file] = bisect_left(range(last), True, key=lambda at: locate(at) == file)
                return last - self._starts[source, file]
        return row

    @cached_property
    def _has_own_files(self) -> bool:
        last, locate = self.length - 1, self.raw.tree.locate
        apart = last > 2 and all(locate(row) != locate(row + 1) for row in (0, last // 2, last - 1))
        by_file = any(hasattr(source, "file_of") for source in self.data.tree.sources())
        return "path" in self.schema or apart or by_file


@dataclass(frozen=True, eq=False)
class Labelling:
    """How the table's rows meet one part's samples."""

    table: Part
    on: str
    #: The table's rows that name a file of this part.
    used_rows: Indices
    #: Each sample's first row, or -1.
    rows_of_samples: Indices
    #: For each of `used_rows`, the first row of its file.
    first_rows: Indices
    #: The table has a row for each box, caption or the like, so that a file may have several, or none.
    gathers: bool
    #: The part's columns that the table has too, and that give way to it.
    clashing: list[str]

    def join(self, variable: str) -> str:
        """Code for the part with the table's columns, to train on. A picture without objects gets empty lists."""
        if not self.gathers:
            return self.rows(variable)
        table = "table"
        if without_objects(self.table.raw).any():
            columns = list(stored_boxes(self.table.raw))
            boxes = f"zip(*(table.column(name).tolist() for name in {columns!r}))"
            table = f"table.subset([any(x and x == x for cell in box for x in np.ravel(cell)) for box in {boxes}])"
        return f"{self._own(variable)}.join({table}, {self.on!r}, missing='keep', gather=True)"

    def rows(self, variable: str) -> str:
        """Code for the part's samples that have rows, with those rows."""
        return f"{self._own(variable)}.join(table, {self.on!r}, missing='drop'{', gather=True' * self.gathers})"

    def _own(self, variable: str) -> str:
        rest = f".select(*(name for name in {variable}.schema if name not in {self.clashing!r}))"
        return variable + rest * bool(self.clashing)


def object_groups(schema: Schema) -> list[Group]:
    """Objects that have no picture are checked as any other lists are."""
    try:
        return groups_of(schema)
    except DataError:
        return []


def _are_single(values: Array) -> bool:
    return values.dtype != object or all(isinstance(value, str | int | float | None) for value in values.flat)

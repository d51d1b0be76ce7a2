"""A whole table, typed."""

import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from stoker.core.redaction import redacted
from stoker.core.values import Array, Indices, Ragged, object_array
from stoker.tables.choices import Choices, Spelling
from stoker.tables.options import Options

#: Categories that would take more than this when spelt out share their strings, in an array of objects.
MOST_SPELT_BYTES = 128 << 20
_LONG_TEXT = 100
#: How much of each column is also kept as Python strings. They share one limit, since a concat may have hundreds.
_kept_bytes: dict[int, int] = {}

Texts = list[str | None]


class Lazy:
    """A column that gives batches as it is stored, and becomes one array only if that is asked for."""

    dtype: np.dtype[Any]

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, rows: Indices) -> Any:
        raise NotImplementedError

    @cached_property
    def array(self) -> Array:
        raise NotImplementedError


class _InArrow(Lazy):
    def __init__(self, cells: Any) -> None:
        self.cells = cells

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cells,)

    def __len__(self) -> int:
        return len(self.cells)


class Text(_InArrow):
    """A column of text, kept in Arrow's flat buffers. A missing cell is None."""

    dtype = np.dtypes.StringDType()

    _taken = 0
    _strings: Array | None = None

    def take(self, rows: Indices) -> Texts:
        if self._strings is not None:
            return cast(Texts, self._strings[rows].tolist())
        self._taken += len(rows)
        if self._taken > len(self):
            self._taken = 0
            self._keep_strings()
        return cast(Texts, self._holding(rows).take(rows).to_numpy(zero_copy_only=False).tolist())

    def _keep_strings(self) -> None:
        """Long texts are mostly decoding, which a second epoch need not repeat."""
        size = self.cells.nbytes
        if _LONG_TEXT * len(self) <= size <= MOST_SPELT_BYTES - sum(_kept_bytes.copy().values()):
            _kept_bytes[id(self)] = size
            weakref.finalize(self, _kept_bytes.pop, id(self), None)
            self._strings = self.cells.to_numpy(zero_copy_only=False)

    @cached_property
    def array(self) -> Array:
        return np.asarray(self.cells.to_numpy(zero_copy_only=False), text_type(bool(self.cells.null_count)))

    def _holding(self, rows: Indices) -> Any:
        """One array with these rows in their places. Taking from chunks would join them anew for each batch."""
        cells = self.cells
        if not hasattr(cells, "chunks"):
            return cells
        if cells.num_chunks > 1 and len(rows) and 0 <= rows.min() <= rows.max() < len(cells.chunk(0)):
            return cells.chunk(0)
        # Text over 2 GB needs the large kind.
        self.cells = cells = cells.chunk(0) if cells.num_chunks == 1 else cells.cast("large_string").combine_chunks()
        return cells


class Categories(Text):
    """A column of text that repeats, kept as codes and a dictionary."""

    def take(self, rows: Indices) -> Texts:
        words, codes = self.coded
        return cast(Texts, words[codes[rows]].tolist())

    @cached_property
    def coded(self) -> tuple[Array, Array]:
        """The words as objects, of which the last is None, and each row's place among them."""
        cells = self.cells.chunk(0)
        words = object_array([*cells.dictionary.to_numpy(zero_copy_only=False), None])
        codes = cells.indices.fill_null(len(words) - 1) if cells.null_count else cells.indices
        return words, codes.to_numpy()

    @cached_property
    def is_large(self) -> bool:
        words, codes = self.coded
        sizes = np.array([len(word or "") for word in words])
        # NumPy keeps a short string in the place of its pointer.
        return bool(np.where(sizes < 16, 0, sizes) @ np.bincount(codes, minlength=len(words)) > MOST_SPELT_BYTES)

    @cached_property
    def array(self) -> Array:
        words, codes = self.coded
        return words[codes] if self.is_large else words[codes].astype(text_type(bool(self.cells.null_count)))


class Objects(_InArrow):
    """A column of bytes, records or uneven lists. Each batch gets Python objects of its own."""

    dtype = np.dtype(object)

    def take(self, rows: Indices) -> list[Any]:
        taken: list[Any] = self.cells.take(rows).to_pylist()
        return taken

    @cached_property
    def array(self) -> Array:
        return object_array(self.cells.to_pylist())


def text_type(gaps: bool) -> np.dtype[Any]:
    return np.dtypes.StringDType(na_object=None) if gaps else np.dtypes.StringDType()


Column = Array | Ragged | Lazy


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the rows of a table stand in its files."""

    paths: list[str]
    #: The first row of each file.
    starts: Indices
    lines: list[Indices | range | None]

    def locate(self, row: int) -> str:
        file = int(self.starts.searchsorted(row, side="right")) - 1
        row, lines = row - int(self.starts[file]), self.lines[file]
        path = redacted(self.paths[file])
        return f"{path}, row {row}" if lines is None else f"{path}, line {lines[row]}"


@dataclass(frozen=True, eq=False)
class Table:
    columns: dict[str, Column]
    origin: Origin
    #: The folder that paths in the table are relative to; None for a data frame.
    folder: str | None
    notes: list[str]
    #: For each column of numbers, the rows that hold a word instead, and the word.
    strays: dict[str, dict[int, str]]
    #: How the table was read, and the names of all its columns, those that were left out included.
    options: Options
    header: list[str]
    #: For each column that is an ordered category, the orders of its levels that the files declare.
    category_orders: dict[str, tuple[tuple[Any, ...], ...]]
    #: What its first file's layout was found to be, and how its columns of numbers and dates are written.
    choices: Choices
    spellings: dict[str, Spelling]

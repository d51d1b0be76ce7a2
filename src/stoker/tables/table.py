"""A whole table, typed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stoker.core.redaction import redacted
from stoker.core.values import Array, Indices, Ragged
from stoker.tables.choices import Choices, Spelling
from stoker.tables.options import Options


class Text:
    """A column of text, kept in Arrow's flat buffers. A missing cell is None."""

    def __init__(self, cells: Any) -> None:
        self.cells = cells

    def __reduce__(self) -> tuple[Any, ...]:
        return Text, (self.cells,)

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Indices) -> list[str | None]:
        return list(self._joined.take(rows).to_numpy(zero_copy_only=False).tolist())

    @cached_property
    def array(self) -> Array:
        dtype = np.dtypes.StringDType(na_object=None) if self.cells.null_count else np.dtypes.StringDType()
        return np.asarray(self._joined.to_numpy(zero_copy_only=False), dtype)

    @cached_property
    def _joined(self) -> Any:
        # Taking from chunks would join them anew for each batch. Text over 2 GB needs the large kind.
        self.cells = self.cells.cast("large_string")
        self.cells = self.cells.combine_chunks() if hasattr(self.cells, "chunks") else self.cells
        return self.cells


class Numerals:
    """A column of text that is known to hold plain numbers. They are converted when first used."""

    def __init__(self, cells: Any, dtype: np.dtype[Any], convert: Callable[[Any], Any]) -> None:
        self._values, self.dtype, self._convert = cells, dtype, convert

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.array,)

    def __len__(self) -> int:
        return len(self._values)

    def take(self, rows: Indices) -> Array:
        return self.array.take(rows)

    @cached_property
    def array(self) -> Array:
        # The text is let go, and another thread may have done so already.
        values = self._values
        self._values = array = np.asarray(values if isinstance(values, np.ndarray) else self._convert(values))
        return array


Column = Array | Ragged | Text | Numerals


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

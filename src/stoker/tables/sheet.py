"""A table as it comes out of one file, before its columns get their types."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from stoker.core.errors import DataError, some
from stoker.core.values import Indices
from stoker.tables.choices import Choices
from stoker.tables.options import Options


@dataclass(eq=False)
class Sheet:
    #: The file's name, for messages.
    path: str
    cells: pa.Table
    #: The format has no types, so every cell is text.
    untyped: bool = False
    #: The line of the file on which each row starts, if it has lines.
    lines: Indices | range | None = None
    notes: list[str] = field(default_factory=list)
    #: Where each column stood among those of the file, if some may have been left out.
    places: list[int] | None = None
    #: The ordered categories whose order the file does not hold.
    lost_orders: Sequence[str] = ()
    choices: Choices = field(default_factory=Choices)
    #: Whether a cell may hold a point or a comma.
    has_marks: bool = True
    #: Where the file can be read again. It may hold a password.
    location: str | None = None

    def line_numbers(self) -> Indices:
        """`lines` as an array. NumPy would go through a range one by one."""
        assert self.lines is not None
        return np.arange(self.lines.start, self.lines.stop) if isinstance(self.lines, range) else np.asarray(self.lines)


def column_names(path: str, found: Sequence[str], options: Options) -> list[str]:
    """A different name for each column.

    >>> column_names("a.csv", ["", "x ", "x"], Options())
    ['column_0', 'x', 'x_2']
    """
    if options.names is not None:
        if len(set(options.names)) != len(found) or len(options.names) != len(found):
            raise DataError(
                f"{path} has {len(found)} columns, so it needs as many different names; got {some(options.names)}."
            )
        return list(options.names)
    wanted = [
        " ".join(unicodedata.normalize("NFC", name).split()) or f"column_{number}" for number, name in enumerate(found)
    ]
    taken, names = set(wanted), dict[str, None]()
    for name in wanted:
        unique, count = name, 1
        while unique in names or (count > 1 and unique in taken):
            count += 1
            unique = f"{name}_{count}"
        names[unique] = None
    return list(names)


def renamed(cells: pa.Table, names: Sequence[str]) -> pa.Table:
    """With other names for the columns, which keep their metadata."""
    fields = [each.with_name(name) for each, name in zip(cells.schema, names, strict=True)]
    return pa.Table.from_arrays(cells.columns, schema=pa.schema(fields))

"""A parsed table as a source of columns."""

from collections.abc import Mapping
from collections.abc import Sequence as Names
from typing import Any, NoReturn

import numpy as np

from stoker.columns.kinds import Sequence
from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.values import Array, Batch, Indices, Ragged
from stoker.dataset.nodes.stamps import stamp_of
from stoker.dataset.sources.arrays import Arrays
from stoker.tables.table import Categories, Lazy, Table


class Stray(str):
    """A word among numbers. Used as a number, it says where it stands."""

    complaint: str

    def refuse(self, *other: object) -> NoReturn:
        raise DataError(self.complaint)

    __float__ = __int__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = refuse
    __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = refuse


class Tabular(Arrays):
    """Columns that know their file and line. Reading a word that stands among numbers fails."""

    def __init__(self, table: Table) -> None:
        super().__init__(table.columns, sequence_kinds(table.columns))
        self.table, self.notes = table, table.notes
        self.category_orders = table.category_orders
        # Picking single numbers holds the GIL, however many columns there are.
        self.in_memory |= all(isinstance(c, Lazy) or getattr(c, "ndim", 0) == 1 for c in table.columns.values())
        self._stray_rows = {name: np.array(list(words)) for name, words in table.strays.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Tabular, (self.table,)

    def read(self, rows: Indices, names: Names[str]) -> Batch:
        for name, strays in self._stray_rows.items():
            if name in names and (found := np.isin(rows, strays)).any():
                self._stray(name, int(rows[found.argmax()])).refuse()
        return super().read(rows, names)

    def stored(self, name: str) -> Array:
        values = super().stored(name)
        if name in self._stray_rows:
            values = values.astype(object)
            for row in self.table.strays[name]:
                values[row] = self._stray(name, row)
        return values

    def locate(self, row: int) -> str:
        return self.table.origin.locate(row)

    def shard_bounds(self) -> Indices:
        """Each file is a shard."""
        return np.unique(np.append(self.table.origin.starts, len(self)))

    def stamp(self, trusting: bool = False) -> str | None:
        columns = self.table.columns.values()
        # Spelt out, large categories would take gigabytes.
        parts = [c.coded if isinstance(c, Categories) and c.is_large else getattr(c, "array", c) for c in columns]
        stamp = stamp_of((parts, self.schema), trusting)
        return stamp and digest(stamp, self.table.strays)

    def _stray(self, name: str, row: int) -> Stray:
        word = Stray(self.table.strays[name][row])
        word.complaint = (
            f"column {name!r} holds numbers, but {self.locate(row)} has {word!r}. Correct it, "
            f'or give read_table missing_values=[{word!r}] to make it NaN, or types={{"{name}": str}} to keep text.'
        )
        return word


def sequence_kinds(columns: Mapping[str, Any]) -> dict[str, Sequence]:
    """The kinds of those columns that hold lists of numbers."""
    ragged = {name: values.values for name, values in columns.items() if isinstance(values, Ragged)}
    numeric = {name: items for name, items in ragged.items() if items.dtype.kind in "biuf"}
    return {name: Sequence((None, *items.shape[1:]), items.dtype) for name, items in numeric.items()}

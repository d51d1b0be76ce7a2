"""Choosing rows with the user's function of cheap columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stoker.core.arguments import no_column
from stoker.core.errors import DataError
from stoker.core.nested import UNCHANGING
from stoker.core.values import Array
from stoker.dataset.nodes.node import Node
from stoker.dataset.sample import sample_error
from stoker.dataset.tracking.following import followed


def passing(node: Node, fn: Callable[[Mapping[str, Any]], Any], reads: Sequence[str] | None) -> tuple[Node, Array]:
    """The dataset, held to the values that `fn` saw, and whether `fn` is true of each row."""
    if not callable(fn):
        raise TypeError(f"filter takes a function of a sample; got {type(fn).__name__}. For a mask, use subset.")
    sample = _Sample(node, reads)
    flags = bytearray(node.length)
    for sample.row in range(node.length):
        try:
            flag = fn(sample)
            if type(flag) not in UNCHANGING and (isinstance(flag, Mapping | list) or getattr(flag, "size", 1) != 1):
                raise TypeError(f"the function must return True or False; got {flag!r:.60}.")
            if flag:
                flags[sample.row] = True
        except Exception as error:
            if error is sample.failure:
                raise
            raise sample_error(node, sample.row, "filter", error) from error
    return sample.node, np.frombuffer(flags, bool)


class _Sample(Mapping[str, Any]):
    """One row after another. A column is fetched when it is first asked for."""

    def __init__(self, node: Node, reads: Sequence[str] | None) -> None:
        self.node, self.row, self._reads = node, 0, reads
        #: Why a column could not be had, which is no fault of any one row.
        self.failure: DataError | None = None
        self._columns: dict[str, Array] = {}
        for name in reads or ():
            self._fetch(name)

    def __getitem__(self, name: str) -> Any:
        if (column := self._columns.get(name)) is None:
            try:
                if self._reads is not None:
                    raise no_column(name, self._reads)
                column = self._fetch(name)
            except DataError as error:
                self.failure = error
                raise
        value = column[self.row]
        if type(value) in UNCHANGING:
            return value
        return value.tolist() if isinstance(value, np.ndarray) and value.dtype.kind in "UT" else value

    def __contains__(self, name: object) -> bool:
        return name in tuple(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self._reads or self.node.schema)

    def __len__(self) -> int:
        return len(tuple(self))

    def _fetch(self, name: str) -> Array:
        self._columns[name], self.node, _ = followed(self.node, name)
        return self._columns[name]

"""Choosing rows with the user's function of cheap columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stoker.core.arguments import no_column
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.dataset.nodes.node import Node
from stoker.dataset.sample import sample_error
from stoker.dataset.tracking.following import followed


def passing(node: Node, fn: Callable[[Mapping[str, Any]], Any], reads: Sequence[str] | None) -> tuple[Node, Array]:
    """The dataset, held to the values that `fn` saw, and whether `fn` is true of each row."""
    if not callable(fn):
        raise TypeError(f"filter takes a function of a sample; got {type(fn).__name__}. For a mask, use subset.")
    sample = _Sample(node, reads)
    flags = np.empty(node.length, bool)
    for sample.row in range(node.length):
        try:
            flag = fn(sample)
            if isinstance(flag, Mapping | list) or getattr(flag, "size", 1) != 1:
                raise TypeError(f"the function must return True or False; got {flag!r:.60}.")
            flags[sample.row] = bool(flag)
        except Exception as error:
            if error is sample.failure:
                raise
            raise sample_error(node, sample.row, "filter", error) from error
    return sample.node, flags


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
        if name not in self._columns:
            try:
                if self._reads is not None:
                    raise no_column(name, self._reads)
                self._fetch(name)
            except DataError as error:
                self.failure = error
                raise
        value = self._columns[name][self.row]
        return value.tolist() if isinstance(value, np.ndarray) and value.dtype.kind in "UT" else value

    def __contains__(self, name: object) -> bool:
        return name in tuple(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self._reads or self.node.schema)

    def __len__(self) -> int:
        return len(tuple(self))

    def _fetch(self, name: str) -> None:
        self._columns[name], self.node, _ = followed(self.node, name)

"""The labels that a table's cells name."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from stoker.dataset.joining.names import composed
from stoker.dataset.joining.row_names import row_names, spelt, stored_column
from stoker.dataset.nodes.node import Node

#: Stands between the labels of a list, or of several columns, when they are written as one cell.
JOINT = "\x1f"
_FRACTION = re.compile(r"(-?[0-9]+[.,][0-9]*[1-9])0*")

Split = Callable[[str], list[str]]


def label_cells(table: Node, columns: Sequence[str]) -> list[str]:
    """Each row's labels as one text, which is empty where it has none."""
    each = [
        list(map(_text, stored_column(table, name).tolist())) if name in table.schema else row_names(table, name)[0]
        for name in columns
    ]
    return list(map(composed, each[0] if len(each) == 1 else map(JOINT.join, zip(*each, strict=True))))


def labels_in(cells: Iterable[str], split: Split) -> set[str]:
    return {label for cell in set(cells) for label in split(cell) if label}


def same_fractions(names: Iterable[object]) -> tuple[str, str] | None:
    """Two names that would be one number.

    >>> same_fractions(["1.10", "1.2", "1.1"]), same_fractions(["1", "1.0", "1.10"])
    (('1.1', '1.10'), None)
    """
    seen: dict[str, str] = {}
    for name in sorted(set(map(str, names))):
        if (number := _FRACTION.fullmatch(name)) and seen.setdefault(number[1], name) != name:
            return seen[number[1]], name
    return None


def _text(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, list | tuple | np.ndarray):
        return JOINT.join(map(_text, value.tolist() if isinstance(value, np.ndarray) else value))
    return value.decode(errors="replace") if isinstance(value, bytes) else spelt(value)

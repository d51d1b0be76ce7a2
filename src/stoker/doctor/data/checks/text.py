"""What text columns hold: numbers, categories, and one category spelt in several ways."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from stoker.core.classes import loosely
from stoker.core.values import Array, Indices

# With a leading zero it is a code, such as 007.
NUMERAL = re.compile(r"\s*[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
_ROWS_AT_ONCE = 1 << 16


def are_numerals(words: Iterable[Any]) -> Array:
    return np.array([isinstance(word, str) and bool(NUMERAL.fullmatch(word)) for word in words], bool)


def categories(values: Array) -> tuple[list[Any], Indices]:
    """A column's distinct values, and each row's number among them; -1 where a row has no value."""
    if values.dtype.kind in "biuf":
        distinct = np.unique(values)
        distinct = distinct[distinct == distinct]
        return distinct.tolist(), np.where(values == values, distinct.searchsorted(values), -1)
    numbers: dict[Any, int] = {}
    codes = np.empty(len(values), np.int64)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        cells = values[start : start + _ROWS_AT_ONCE].tolist()
        codes[start : start + len(cells)] = [
            -1 if cell is None or cell != cell else numbers.setdefault(cell, len(numbers)) for cell in cells
        ]
    return list(numbers), codes


def variants(names: list[Any], counts: Array, are_classes: bool) -> list[list[int]]:
    """Groups of names in use that differ only by case or spaces, each with its commonest first.

    The names of classes are also alike wherever readers take them so, as "big cat" and "big_cat", or "01" and "1".
    """
    groups = defaultdict(list)
    for number, name in enumerate(names):
        if isinstance(name, str) and counts[number]:
            groups["".join((loosely(name) if are_classes else name).split()).casefold()].append(number)
    return [sorted(group, key=lambda number: -counts[number]) for group in groups.values() if len(group) > 1]

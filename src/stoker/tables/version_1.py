"""The guesses that bundles of version 1 were trained on, and so need when they read a table."""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import pyarrow as pa

from stoker.tables.layout.forms import FILE_NAME, Row, is_number, is_word, is_year, numeric_columns
from stoker.tables.numbers import IDENTIFIER


def arrow_table(columns: dict[str, Any], quoted_numbers: bool = False) -> pa.Table:
    """A table of lists or pandas columns. One that mixes numbers and words is marked to be read as a CSV's is.

    With `quoted_numbers` so is all text, apart from ids and labels.
    """
    fields, arrays = [], []
    for name, values in columns.items():
        try:
            array, untyped = pa.array(values, from_pandas=True), False
        except (pa.ArrowException, OverflowError):
            array, untyped = _mixed(values)
        untyped |= quoted_numbers and array.type == pa.string() and not IDENTIFIER.fullmatch(name)
        fields.append(pa.field(name, array.type, metadata={"untyped": "1"} if untyped else None))
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _mixed(values: Iterable[Any]) -> tuple[pa.Array, bool]:
    items = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    try:
        return pa.array(items, from_pandas=True), False
    except (pa.ArrowException, OverflowError):
        texts = [json.dumps(item, default=str) if isinstance(item, list | dict) else item for item in items]
        return pa.array(
            ["" if text is None or (isinstance(text, float) and text != text) else str(text) for text in texts]
        ), True


def was_header(first: Row, body: list[Row]) -> bool:
    numeric = numeric_columns(body, len(first))
    cells = [first[column] for column in numeric]
    if any(map(is_word, cells)):
        return True
    if any(map(FILE_NAME.fullmatch, first)) or _recurs(first, [row for row in body if row != first], numeric):
        return False
    if not any(map(is_number, cells)):
        return bool(body) or not all(map(is_number, first))
    return _counts_up(first, body)


def _recurs(first: Row, body: list[Row], numeric: list[int]) -> bool:
    for column, cell in enumerate(first):
        below = [row[column] for row in body if column < len(row)]
        if cell and column not in numeric and cell in below and 2 * len(set(below)) <= len(below) + 1:
            return True
    return False


def _counts_up(first: Row, body: list[Row]) -> bool:
    run = [int(cell) for cell in first if cell.isascii() and cell.isdigit()]
    if not run or len(run) < sum(map(is_number, first)) or any(b != a + 1 for a, b in pairwise(run)):
        return False
    below = [row[n] for row in body for n, cell in enumerate(first[: len(row)]) if cell.isdigit() and row[n]]
    if is_year(str(run[0])):
        return len(run) > 1 and not all(map(is_year, below))
    return run[0] == 0 and (not first[0] or len(run) > 4 or not all(cell.lstrip("-").isdigit() for cell in below))

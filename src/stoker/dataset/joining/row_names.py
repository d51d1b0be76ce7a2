"""The file name that each row of a table gives."""

import re
import string
from typing import Any

from stoker.core.errors import DataError, Refusal
from stoker.core.values import EXACT_IN_FLOATS, Array
from stoker.dataset.joining.names import Paths
from stoker.dataset.nodes.node import Node

_TRAILING_ZEROS = re.compile(r"(?<=[0-9])(\.[0-9]*?)0+(?![0-9])")


def check_numbers_as_names(table: Node, fields: list[str], paths: Paths) -> None:
    """Refuse a column of floats whose digits no longer tell two files apart, as 1.1 stands for 1.10 too."""
    for name in fields:
        if not str(table.schema.kind(name).dtype).startswith("float"):
            continue
        values = stored_column(table, name)
        spellings: dict[str, str] = {}
        twins = (path for path in paths() if spellings.setdefault(_TRAILING_ZEROS.sub(r"\1", path), path) != path)
        twin = next(twins, None) if (values % 1 > 0).any() else None
        if twin or (abs(values) > EXACT_IN_FLOATS).any():
            raise Refusal(
                f"column {name!r} holds floats, which have lost digits that tell {twin or 'the files'} from others. "
                f'Read it as text, with read_table(..., types={{"{name}": str}}).'
            )


def row_names(table: Node, on: str) -> tuple[list[str], list[str]]:
    """The file name that a column or a pattern gives for each row, and the columns that it uses."""
    if not isinstance(on, str):
        raise TypeError(f'expected a column\'s name, or a pattern such as "{{patient}}/{{scan}}.dcm"; got {on!r}.')
    if on in table.schema or "{" not in on:
        return all_spelt(stored_column(table, on)), [on]
    pieces, fields = [], []
    try:
        for literal, field, spec, _ in string.Formatter().parse(on):
            pieces.append([literal] * table.length)
            if field is not None:
                fields.append(field)
                pieces.append(all_spelt(stored_column(table, field), spec or ""))
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"cannot make file names from the pattern {on!r}: {error}.") from error
    return list(map("".join, zip(*pieces, strict=True))), fields


def stored_column(node: Node, name: str) -> Array:
    node.schema.kind(name)
    values = node.stored(name)
    if values is None:
        raise DataError(f"column {name!r} is read or computed a batch at a time. Add its values with with_columns.")
    return values


def where(table: Node, row: int) -> str:
    return table.locate(row) or f"row {row}"


def all_spelt(values: Array, spec: str = "") -> list[str]:
    cells: list[Any] = values.tolist()
    is_text = values.dtype.kind in "UT" and values.ndim == 1 and not hasattr(values.dtype, "na_object")
    kinds = None if spec else {str} if is_text else set(map(type, cells))
    if kinds == {str}:
        return cells
    return list(map(str, cells)) if kinds == {int} else [spelt(cell, spec) for cell in cells]


def spelt(value: Any, spec: str = "") -> str:
    if value is None or value != value:
        return ""
    # One empty cell turns a column of whole numbers into floats.
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(value, str) and spec.endswith("d") and value.isdecimal():
        value = int(value)
    return str(value) if not spec or (isinstance(value, str) and spec.endswith("d")) else format(value, spec)

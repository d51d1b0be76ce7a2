"""JSON's values as columns. They have types of their own, so a string stays as it is written."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from stoker.core.errors import Refusal, some
from stoker.tables.column_types.mixed import mixed_cells
from stoker.tables.numbers import IDENTIFIER, NO_NUMBER
from stoker.tables.options import Options

Columns = dict[str, list[Any]]

_SORTS = {bool: "flag", int: "number", float: "number", str: "text", list: "list", dict: "object"}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9]|\.0)?")
_MOST_EMPTY_CELLS = 20_000_000
#: How deep records may be nested.
DEEPEST = 32


def sort_of(value: Any) -> str:
    return _SORTS[type(value)]


def _sorts(values: list[Any]) -> set[str]:
    return {_SORTS[kind] for kind in set(map(type, values)) - {type(None)}}


def fields_of(path: str, records: list[Any], prefix: str, options: Options) -> Columns:
    """A column for each key of these objects, or for those that `columns` asks for. A record may be None."""
    names = list(dict.fromkeys(name for record in records if record for name in record))
    if prefix and options.columns and not options.names:
        wanted = [*options.columns, *(options.types or {})]
        names = [name for name in names if any(f"{one}.".startswith(f"{prefix}{name}.") for one in wanted)]
    cells = len(names) * len(records)
    if cells > _MOST_EMPTY_CELLS and cells > 50 * sum(len(record) for record in records if record):
        if not options.columns:
            raise Refusal(
                f"{path} has {len(names):,} different keys{f' in {prefix[:-1]!r}' if prefix else ''}, such as "
                f"{some(map(repr, names), 3)}, and few rows have each. Name the columns to read with columns=[...]."
            )
        tops = {one.partition(".")[0] for one in options.columns} | set(options.columns)
        names = names if prefix else [name for name in names if name in tops]
    return {prefix + name: [record.get(name) if record else None for record in records] for name in names}


def json_table(path: str, columns: Columns, options: Options) -> pa.Table:
    """With a column for each field of a nested object, as `parent.field`."""
    flat = list(_flattened(path, columns, options, 0))
    return pa.Table.from_arrays([_array(name, values) for name, values in flat], [name for name, _ in flat])


def _flattened(path: str, columns: Columns, options: Options, depth: int) -> Iterator[tuple[str, list[Any]]]:
    if depth > DEEPEST:
        raise RecursionError
    for name, values in columns.items():
        if _sorts(values) == {"object"}:
            yield from _flattened(path, fields_of(path, values, f"{name}.", options), options, depth + 1)
        else:
            yield name, values


def _array(name: str, values: list[Any]) -> pa.Array:
    sorts = _sorts(values)
    if sorts == {"text", "number"} or sorts == {"text", "flag"}:
        # Python writes pandas' missing text as NaN.
        values = [None if value != value else value for value in values]
        if _are_numbers(name, values):
            return mixed_cells(values)
    # Given several sorts, Arrow would make true 1.0, and a string a list of its letters.
    elif len(sorts) <= 1 and (sorts != {"list"} or _are_even(values)):
        for kind in (None, pa.uint64()) if sorts == {"number"} and float not in map(type, values) else (None,):
            with contextlib.suppress(pa.ArrowException, OverflowError):
                return pa.array(values, kind, from_pandas=True)
        if sorts == {"number"}:
            return mixed_cells(values)
    return pa.array([value if isinstance(value, str | None) else _spelling(value) for value in values], pa.string())


def _spelling(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _are_even(lists: list[Any]) -> bool:
    """Whether the items at each depth are of one sort."""
    while lists:
        items = [item for one in lists if one for item in one]
        sorts = _sorts(items)
        if len(sorts) > 1:
            return False
        lists = items if sorts == {"list"} else []
    return True


def _are_numbers(name: str, values: list[Any]) -> bool:
    """Whether the strings among these numbers are the same numbers in quotes, missing marks, or a rare stray word."""
    texts = [value for value in values if isinstance(value, str)]
    numbers = len(values) - len(texts) - values.count(None)
    words = [text for text in texts if text.lower() not in NO_NUMBER and not _PLAIN_NUMBER.fullmatch(text)]
    rare = len(words) < numbers and len(words) <= max(1, 0.02 * numbers) and not IDENTIFIER.fullmatch(name)
    return numbers > 0 and (not words or (rare and not any(re.search("[0-9]", word) for word in words)))

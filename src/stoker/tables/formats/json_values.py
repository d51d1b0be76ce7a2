"""JSON's values as columns. They have types of their own, so a string stays as it is written."""

import contextlib
import json
import marshal
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, compress, repeat
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from stoker.core.errors import Refusal, some
from stoker.tables.column_types.mixed import mixed_cells
from stoker.tables.numbers import IDENTIFIER, NO_NUMBER
from stoker.tables.options import Options
from stoker.tables.sheet import column_names

Columns = dict[str, list[Any]]

_SORTS = {bool: "flag", int: "number", float: "number", str: "text", list: "list", dict: "object"}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9]|\.0)?")
_MOST_EMPTY_CELLS = 20_000_000
#: How `marshal` writes a small whole number and a float: a tag and then its bytes.
_MARSHALLED: dict[type, Any] = {
    int: (ord("i"), np.dtype("<i4"), np.int64),
    float: (ord("g"), np.dtype("<f8"), np.float64),
}
#: How deep records may be nested.
DEEPEST = 32


def sorts_in(values: Iterable[Any]) -> set[str]:
    return {_SORTS[kind] for kind in set(map(type, values)) - {type(None)}}


def by_key(records: Iterable[dict[str, Any]]) -> Columns:
    """The values that each key has, without gaps for the records that lack it."""
    found = defaultdict(list)
    for name, value in chain.from_iterable(map(dict.items, records)):
        found[name].append(value)
    return found


def fields_of(path: str, records: list[Any], prefix: str, options: Options) -> Columns:
    """A column for each key of these objects, or for those that `columns` asks for. A record may be None."""
    if None in records:
        nothing: dict[str, Any] = {}
        records = [record or nothing for record in records]
    filled = sum(map(len, records))
    if records and filled == len(records) * len(records[0]) and not (prefix and options.columns):
        with contextlib.suppress(KeyError):
            return {prefix + name: list(map(itemgetter(name), records)) for name in records[0]}
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if prefix and options.columns and not options.names:
        wanted = [*options.columns, *(options.types or {})]
        names = [name for name in names if any(f"{one}.".startswith(f"{prefix}{name}.") for one in wanted)]
    cells = len(names) * len(records)
    if cells > _MOST_EMPTY_CELLS and cells > 50 * filled:
        if not options.columns:
            raise _too_many_keys(path, names, prefix[:-1])
        tops = {one.partition(".")[0] for one in options.columns} | set(options.columns)
        names = names if prefix else [name for name in names if name in tops]
    if cells <= 8 * filled:
        return {prefix + name: list(map(dict.get, records, repeat(name))) for name in names}
    columns = {name: [None] * len(records) for name in names}
    for row, record in enumerate(records):
        for name in record.keys() & columns.keys():
            columns[name][row] = record[name]
    return {prefix + name: values for name, values in columns.items()}


def _too_many_keys(path: str, keys: list[str], parent: str, named: bool = False) -> Refusal:
    return Refusal(
        f"{path} has {len(keys):,} different keys{f' in {parent!r}' if parent else ''}, such as "
        f"{some(map(repr, keys), 3)}, and few rows have each. "
        + ("Leave that column out of columns=[...]." if named else "Name the columns to read with columns=[...].")
    )


def json_table(path: str, columns: Columns, options: Options) -> pa.Table:
    """With a column for each field of a nested object, as `parent.field`. Those that are not wanted are empty."""
    if not options.columns or options.names:
        for name, values in columns.items():
            _check_keys(path, name, values, options)
    flat = list(_flattened(path, columns, options, 0))
    names = [name for name, _ in flat]
    wanted = [True] * len(flat)
    if options.columns:
        asked = [*options.columns, *(options.types or {})]
        # Another file may have fields beneath the name.
        kept = {name[:end] for name in asked for end, mark in enumerate(f"{name}.") if mark == "."}
        wanted = [name in kept for name in column_names(path, names, options)]
        for name, values in compress(flat, wanted):
            _check_keys(path, name, values, options)
    arrays = [_array(*column) if use else pa.nulls(len(column[1])) for column, use in zip(flat, wanted, strict=True)]
    return pa.Table.from_arrays(arrays, names)


def _check_keys(path: str, name: str, values: list[Any], options: Options) -> None:
    """Refuse objects whose keys are data, before each row gets a cell for every key at every depth."""
    waiting, empty, most = [(name, values, len(values))], 0, (name, [name])
    while waiting:
        name, values, slots = waiting.pop()
        first = next(filter(None, values), None)
        # A column of several sorts becomes text.
        if not isinstance(first, list | dict) or len(sorts_in(values)) > 1:
            continue
        values = list(filter(None, values))
        if isinstance(first, list):
            if isinstance(next(filter(None, chain.from_iterable(values)), None), list | dict):
                items = list(chain.from_iterable(values))
                waiting.append((name, items, len(items)))
            continue
        keys, filled = list(dict.fromkeys(chain.from_iterable(values))), sum(map(len, values))
        if len(keys) * slots > 50 * filled:
            empty += len(keys) * slots
            most = max(most, (name, keys), key=lambda found: len(found[1]))
            if empty > _MOST_EMPTY_CELLS:
                raise _too_many_keys(path, most[1], most[0], bool(options.columns))
        if len(keys) * len(values) > 2 * filled:
            fields = by_key(values)
        else:
            fields = {key: list(map(dict.get, values, repeat(key))) for key in keys if _may_nest(values, key)}
        waiting += [(f"{name}.{key}", cells, slots) for key, cells in fields.items()]


def _may_nest(records: list[dict[str, Any]], key: str) -> bool:
    return isinstance(next(filter(None, map(dict.get, records, repeat(key))), None), list | dict)


def _flattened(path: str, columns: Columns, options: Options, depth: int) -> Iterator[tuple[str, list[Any]]]:
    if depth > DEEPEST:
        raise RecursionError
    for name, values in columns.items():
        if not isinstance(next(filter(None, values), {}), dict) or sorts_in(values) != {"object"}:
            yield name, values
        else:
            yield from _flattened(path, fields_of(path, values, f"{name}.", options), options, depth + 1)


def _array(name: str, values: list[Any]) -> pa.Array:
    if (numbers := _plain_numbers(values)) is not None:
        return numbers
    sorts = sorts_in(values)
    if sorts == {"text", "number"} or sorts == {"text", "flag"}:
        # Python writes pandas' missing text as NaN.
        values = [None if value != value else value for value in values]
        if _are_numbers(name, values):
            return mixed_cells(values)
    elif sorts == {"text"}:
        return pa.array(values, pa.string())
    # Given several sorts, Arrow would make true 1.0, and a string a list of its letters.
    elif sorts == {"list"}:
        with contextlib.suppress(pa.ArrowException, OverflowError):
            if (lists := _lists(values)) is not None:
                return lists
    elif len(sorts) <= 1:
        for kind in (None, pa.uint64()) if sorts == {"number"} and float not in map(type, values) else (None,):
            with contextlib.suppress(pa.ArrowException, OverflowError):
                return pa.array(values, kind, from_pandas=True)
        if sorts == {"number"}:
            return mixed_cells(values)
    return pa.array([value if isinstance(value, str | None) else _spelling(value) for value in values], pa.string())


def _plain_numbers(values: list[Any]) -> pa.Array | None:
    """The values, if all are small whole numbers or all are floats, and none is missing.

    `marshal` gives the type and the bytes of each in one pass, which is several times as fast as Arrow's two.
    """
    if not values or type(values[0]) not in _MARSHALLED or type(values[-1]) is not type(values[0]):
        return None
    tag, stored, dtype = _MARSHALLED[type(values[0])]
    written, size = marshal.dumps(values, 2), 1 + stored.itemsize
    # A list starts with a tag and four bytes of length.
    if written[5::size] != bytes([tag]) * len(values):
        return None
    numbers = np.ndarray(len(values), stored, written, 6, (size,)).astype(dtype)
    return None if np.isnan(numbers).any() else pa.array(numbers)


def _lists(lists: list[Any]) -> pa.Array | None:
    """None unless the items at each depth are of one sort."""
    missing = np.array([one is None for one in lists]) if None in lists else None
    lists = lists if missing is None else [one or [] for one in lists]
    items: list[Any] = []
    for one in lists:
        items += one
    if (cells := _plain_numbers(items)) is None:
        sorts = sorts_in(items)
        if len(sorts) > 1:
            return None
        cells = _lists(items) if sorts == {"list"} else pa.array(items, from_pandas=True)
    if cells is None:
        return None
    offsets = np.fromiter(accumulate(map(len, lists), initial=0), np.int64, len(lists) + 1)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return pa.ListArray.from_arrays(
        pa.array(offsets, pa.int32()), cells, mask=None if missing is None else pa.array(missing)
    )


def _spelling(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _are_numbers(name: str, values: list[Any]) -> bool:
    """Whether the strings among these numbers are the same numbers in quotes, missing marks, or a rare stray word."""
    texts = [value for value in values if isinstance(value, str)]
    numbers = len(values) - len(texts) - values.count(None)
    words = [text for text in texts if text.lower() not in NO_NUMBER and not _PLAIN_NUMBER.fullmatch(text)]
    rare = len(words) < numbers and len(words) <= max(1, 0.02 * numbers) and not IDENTIFIER.fullmatch(name)
    return numbers > 0 and (not words or (rare and not any(re.search("[0-9]", word) for word in words)))

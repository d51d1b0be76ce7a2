"""JSON and JSON Lines."""

import gc
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from stoker.core.errors import DataError, Refusal, some
from stoker.tables.formats.json_values import Columns, by_key, fields_of, json_table, sorts_in
from stoker.tables.options import Options
from stoker.tables.sheet import Sheet, column_names
from stoker.tables.version_1 import arrow_table

_NAMES_A_FILE = re.compile(r".+\.[A-Za-z][A-Za-z0-9]{1,3}")
_SURELY_ROWS = re.compile(
    r"(?i).+\.(jpe?g|png|bmp|gif|tiff?|webp|dcm|nii|gz|np[yz]|h5|wav|flac|mp[34]|txt)|[0-9]{4}-[0-9]{2}.*|-?[0-9]{9,}"
)
_LIKELY_ROWS = re.compile(r"-?[0-9.]+|.*[0-9]{3,}.*")
_NAMES_A_SAMPLE = re.compile(_NAMES_A_FILE.pattern + "|.*[0-9]{3,}.*|[0-9]+")


_decode = msgspec.json.Decoder().decode


def read_json(path: str, text: bytes, by_line: bool, options: Options) -> Sheet:
    # JSON has no cycles, and the collector would walk every list and record several times over.
    if collecting := gc.isenabled():
        gc.disable()
    try:
        return _sheet(path, text, by_line, options)
    except UnicodeEncodeError as error:
        raise DataError(f"{path} holds half of a character, in {error.object[: error.end][-40:]!a}.") from error
    except ValueError as error:
        raise DataError(f"cannot read {path}: {error}") from error
    finally:
        if collecting:
            gc.enable()


def _sheet(path: str, text: bytes, by_line: bool, options: Options) -> Sheet:
    if not re.search(rb"[!-~]", text) and not text.decode().strip():
        raise DataError(f"{path} is empty.")
    if not by_line or re.match(rb"\s*\[\s*\{", text):
        try:
            document = _value(text)
            if isinstance(document, dict) and _is_keyed(document) and _may_repeat(text, document):
                json.loads(text.decode(), object_pairs_hook=partial(_refuse_repeats, path))
            return Sheet(path, _table(path, _part(path, document, options.key), options))
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise _broken(path, error.lineno, error) from error
    records, blank = [], []
    for place, line in enumerate(text.splitlines() if b"\r" in text else _lines(text)):
        try:
            records.append(_decode(line))
        except msgspec.DecodeError:
            if not (spelt := line.decode()).strip():
                blank.append(place)
                continue
            try:
                records.append(json.loads(spelt))
            except json.JSONDecodeError as error:
                raise _broken(path, place + 1, error) from error
    lines = range(1, len(records) + len(blank) + 1)
    return Sheet(path, _table(path, records, options), lines=np.delete(lines, blank) if blank else lines)


def _lines(text: bytes) -> Iterable[bytes]:
    """One at a time, and with `memchr`, which `split` does not use."""
    return map(bytes.rstrip, io.BytesIO(text), repeat(b"\n"))


def _value(text: bytes) -> Any:
    try:
        return _decode(text)
    except msgspec.DecodeError:
        # Python's own parser takes the NaN that Python writes, and says where a mistake is.
        return json.loads(text.decode())


def _may_repeat(text: bytes, document: Any) -> bool:
    """Whether a key may have been lost to another of its name. Its colon would then be missing."""
    try:
        return b"\\u003" in text or msgspec.json.encode(document).count(b":") != text.count(b":")
    except (UnicodeError, OverflowError):
        return True


def _broken(path: str, line: int, error: json.JSONDecodeError) -> DataError:
    return DataError(f"{path}, line {line} is not valid JSON at column {error.colno}: {error.msg}.")


def _refuse_repeats(path: str, pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        key, count = Counter(key for key, _ in pairs).most_common(1)[0]
        raise DataError(f"{path} has the key {key!r} {count} times, and all but the last would be lost.")


def _part(path: str, document: Any, key: str | None) -> Any:
    """The part of a document that is the table."""
    if key is not None:
        if not isinstance(document, dict) or key not in document:
            keys = f"its keys are {some(map(repr, document))}" if isinstance(document, dict) else "it is not an object"
            raise DataError(f"{path} has no key {key!r}; {keys}.")
        return document[key]
    if not isinstance(document, dict) or _is_keyed(document):
        return document
    tables = [name for name, part in document.items() if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(tables) > 1:
        raise DataError(f"{path} holds several tables: {some(map(repr, tables))}. Choose one with key=.")
    return document[tables[0]] if tables else document


def _is_keyed(document: dict[str, Any]) -> bool:
    """Whether the keys name samples, as file names and ids do, and not columns."""
    return all(map(_NAMES_A_SAMPLE.fullmatch, document))


def _table(path: str, part: Any, options: Options) -> pa.Table:
    columns = _columns(path, part, options)
    return arrow_table(columns, True) if options.version_1 else json_table(path, columns, options)


def _columns(path: str, part: Any, options: Options) -> Columns:
    if isinstance(part, list):
        return _of_rows(path, part, options) if _are_rows(part, options) else _of_records(path, part, options)
    if not isinstance(part, dict):
        raise DataError(f"{path} holds a single value, not a list or an object.")
    values = list(part.values())
    # pandas writes a frame and a series so with orient="split".
    if {"columns", "data"} <= part.keys() <= {"columns", "data", "index"}:
        if not (isinstance(part["columns"], list) and isinstance(part["data"], list)):
            raise DataError(f'{path} has "columns" and "data", but they are not both lists.')
        return _with_index(_by_place(path, part["columns"], part["data"]), part.get("index"), options)
    is_series = part.keys() == {"name", "index", "data"} and not isinstance(part["name"], list)
    if is_series and isinstance(part["data"], list):
        return _with_index({str(part["name"] or "value"): part["data"]}, part["index"], options)
    if values and all(isinstance(value, dict) and value for value in values):
        if _are_columns(path, part, options):
            rows = _keys_of(values)
            columns = {
                name: list(cells.values() if list(cells) == rows else map(cells.get, rows))
                for name, cells in part.items()
            }
            return _with_index(columns, rows, options)
    elif all(isinstance(value, list) and len(value) == len(values[0]) for value in values) and (
        options.orient == "columns" or (options.orient is None and not _is_keyed(part))
    ):
        return part
    return _with_keys(_of_records(path, values, options), list(part))


def _keys_of(groups: list[dict[str, Any]]) -> list[str]:
    first = list(groups[0])
    return first if all(list(group) == first for group in groups) else list(dict.fromkeys(chain.from_iterable(groups)))


def _with_keys(columns: Columns, keys: list[Any]) -> Columns:
    return {"key_" if "key" in columns else "key": keys, **columns}


def _with_index(columns: Columns, index: Any, options: Options) -> Columns:
    """A frame's index is a column, unless it only numbers the rows. Dates are written as far longer numbers."""
    if options.version_1 or not isinstance(index, list) or any(len(one) != len(index) for one in columns.values()):
        return columns
    keys = list(map(str, index))
    digits, sizes = "".join(keys), set(map(len, keys))
    numbered = not keys or (digits.isascii() and digits.isdigit() and sizes <= set(range(1, 9)))
    return columns if numbered else _with_keys(columns, index)


def _by_place(path: str, header: list[Any], rows: list[Any]) -> Columns:
    names = column_names(path, list(map(str, header)), Options())
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise DataError(f"{path}, row {number} is not a list of {len(names)} values, one for each column.")
    return {name: list(map(itemgetter(number), rows)) for number, name in enumerate(names)}


def _are_rows(items: list[Any], options: Options) -> bool:
    """Whether these lists are rows of a table, as orient="values" writes them. Numbers alone are one array."""
    if options.version_1 or not items or not all(isinstance(row, list) and len(row) == len(items[0]) for row in items):
        return False
    return len(sorts_in(chain.from_iterable(items))) > 1


def _of_rows(path: str, rows: list[list[Any]], options: Options) -> Columns:
    named = all(isinstance(cell, str) for cell in rows[0]) if options.header is None else options.header
    return _by_place(path, rows[0], rows[1:]) if named else _by_place(path, [""] * len(rows[0]), rows)


def _of_records(path: str, records: list[Any], options: Options) -> Columns:
    if set(map(type, records)) - {dict}:
        return {"value": records}
    return fields_of(path, records, "", options)


def _are_columns(path: str, table: dict[str, dict[str, Any]], options: Options) -> bool:
    """Whether the outer keys name columns, or a `Refusal` if neither the keys nor the values' types show it.

    pandas writes a frame by its columns, or by its index.
    """
    if options.orient is not None:
        return options.orient == "columns"
    groups = list(table.values())
    inner = _keys_of(groups)
    if options.version_1:
        return not all(map(_NAMES_A_FILE.fullmatch, table)) and all(map(str.isdigit, inner))
    # A column has one type, so the side along which the types change is that of the columns.
    if (verdict := _by_types(groups, inner, sorts_in)) is not None:
        return verdict
    inner_rank, outer_rank = _rank(inner), _rank(table)
    if inner_rank != outer_rank:
        return inner_rank > outer_rank
    # pandas writes every cell, so objects with different keys are records.
    if len(inner) == 1 or any(len(group) < len(inner) for group in groups):
        return inner == ["0"]
    if (verdict := _by_types(groups, inner, _types_in)) is not None:
        return verdict
    raise Refusal(
        f"in {path}, the keys {some(map(repr, table), 3)} may name the columns or the rows, and so may "
        f'{some(map(repr, inner), 3)}. Give read_table orient="columns" if the former are the columns, as '
        'DataFrame.to_json() writes them, or orient="index" if they are the rows.'
    )


def _types_in(values: Iterable[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _by_types(groups: list[dict[str, Any]], keys: list[str], sorts: Callable[[Any], set[Any]]) -> bool | None:
    if len(sorts(chain.from_iterable(map(dict.values, groups)))) <= 1:
        return None
    even_within = all(len(sorts(group.values())) <= 1 for group in groups)
    even_across = all(len(sorts(values)) <= 1 for values in _across(groups, keys))
    return None if even_within == even_across else even_within


def _across(groups: list[dict[str, Any]], keys: list[str]) -> Iterable[Iterable[Any]]:
    if len(keys) * len(groups) > 2 * sum(map(len, groups)):
        return by_key(groups).values()
    return (map(dict.get, groups, repeat(key)) for key in keys)


def _rank(keys: Iterable[str]) -> int:
    """How much these keys look like the names of rows: files and dates, then 0, 1, 2, then ids."""
    keys = list(keys)
    if all(map(_SURELY_ROWS.fullmatch, keys)):
        return 3
    if set(keys) == set(map(str, range(len(keys)))):
        return 2
    return int(all(map(_LIKELY_ROWS.fullmatch, keys)) or all(map(_NAMES_A_FILE.fullmatch, keys)))

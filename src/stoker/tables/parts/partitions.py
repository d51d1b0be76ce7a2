"""Columns that are stored in the names of folders, as in `year=2024/label=cat/part-0.parquet`."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.tables.sheet import Sheet
from stoker.tables.text_cells import all_match

#: A folder of a partition, with its slash.
PARTITION = re.compile(r"(?<![^/])[^/=]+=[^/]*/")
_PLAIN = re.compile("[A-Za-z0-9][A-Za-z0-9_.-]*")
_CALENDAR = re.compile("(.*_)?(year|month|week|day|hour|minute)", re.IGNORECASE)
_FROM_DUCKDB = re.compile(r"/data_[0-9]+\.[^/]+$")


def add_partitions(sheets: list[Sheet], names: list[str]) -> None:
    """Give each file's sheet a column for each key that the file does not hold itself."""
    if not any(map(PARTITION.search, names)):
        return
    values = [_keys(name) for name in names]
    for key in dict.fromkeys(key for own in values for key in own):
        column = _typed(key, pa.array([own.get(key) for own in values], pa.string()))
        for place, sheet in enumerate(sheets):
            if key not in sheet.cells.schema.names:
                cells = _repeated(column[place : place + 1], len(sheet.cells))
                sheet.cells = sheet.cells.append_column(pa.field(key, cells.type, metadata={"typed": "1"}), cells)


def _repeated(one: pa.Array, rows: int) -> pa.Array:
    if one.type != pa.string():
        return pa.repeat(one[0], rows)
    codes = pa.nulls(rows, pa.int32()) if one.null_count else pa.array(np.zeros(rows, np.int32))
    return pa.DictionaryArray.from_arrays(codes, one[:0] if one.null_count else one, safe=False)


def _keys(name: str) -> dict[str, str | None]:
    pairs = (folder[:-1].partition("=") for folder in PARTITION.findall(name))
    found = {key: value if _PLAIN.fullmatch(value) else _unescaped(value) for key, _, value in pairs}
    # DuckDB spells a missing value NULL, which from other writers may be a word.
    return {key: None if value == "NULL" and _FROM_DUCKDB.search(name) else value for key, value in found.items()}


def _unescaped(value: str) -> str | None:
    import pyarrow.dataset

    # Under a plain key, so that nothing but the value can fail to be decoded.
    partitioning = pyarrow.dataset.HivePartitioning(pa.schema({"key": pa.string()}))
    try:
        found: str | None = pyarrow.dataset.get_partition_keys(partitioning.parse(f"key={value}/")).get("key")
    except (pa.ArrowInvalid, UnicodeError):
        return value.encode(errors="backslashreplace").decode()
    return found


def _typed(key: str, values: pa.Array) -> pa.Array:
    """Whole numbers or text, as pyarrow has it, except that 007 keeps its spelling unless it is part of a date."""
    whole = "^-?[0-9]{1,18}$" if _CALENDAR.fullmatch(key) else "^(0|-?[1-9][0-9]{0,17})$"
    numbers = pc.if_else(pc.equal(pc.utf8_lower(values), "null"), None, values)
    return numbers.cast(pa.int64()) if all_match(numbers, whole) else values

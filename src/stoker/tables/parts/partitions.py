"""Columns that are stored in the names of folders, as in `year=2024/label=cat/part-0.parquet`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from stoker.tables.sheet import Sheet
from stoker.tables.text_cells import all_match

#: A folder of a partition, with its slash.
PARTITION = re.compile(r"(?<![^/])[^/=]+=[^/]*/")
_CALENDAR = re.compile("(.*_)?(year|month|week|day|hour|minute)", re.IGNORECASE)
_FROM_DUCKDB = re.compile(r"/data_[0-9]+\.[^/]+$")


def add_partitions(sheets: list[Sheet], names: list[str]) -> None:
    """Give each file's sheet a column for each key that the file does not hold itself."""
    if not any(map(PARTITION.search, names)):
        return
    values = [_keys(name) for name in names]
    for key in dict.fromkeys(key for own in values for key in own):
        column = _typed(key, pa.array([own.get(key) for own in values], pa.string()))
        for sheet, value in zip(sheets, column, strict=True):
            if key not in sheet.cells.column_names:
                field = pa.field(key, column.type, metadata={"typed": "1"})
                sheet.cells = sheet.cells.append_column(field, pa.repeat(value, len(sheet.cells)))


def _keys(name: str) -> dict[str, str | None]:
    import pyarrow.dataset

    found: dict[str, str | None] = {}
    for folder in PARTITION.findall(name):
        key = folder.partition("=")[0]
        # One key at a time and under a plain name, so that nothing but the value can fail to be decoded.
        partitioning = pyarrow.dataset.HivePartitioning(pa.schema({"key": pa.string()}))
        try:
            parsed = partitioning.parse(f"key{folder.removeprefix(key)}")
            found[key] = pyarrow.dataset.get_partition_keys(parsed).get("key")
        except (pa.ArrowInvalid, UnicodeError):
            found[key] = folder[len(key) + 1 : -1].encode(errors="backslashreplace").decode()
    # DuckDB spells a missing value NULL, which from other writers may be a word.
    return {key: None if value == "NULL" and _FROM_DUCKDB.search(name) else value for key, value in found.items()}


def _typed(key: str, values: pa.Array) -> pa.Array:
    """Whole numbers or text, as pyarrow has it, except that 007 keeps its spelling unless it is part of a date."""
    whole = "^-?[0-9]{1,18}$" if _CALENDAR.fullmatch(key) else "^(0|-?[1-9][0-9]{0,17})$"
    numbers = pc.if_else(pc.equal(pc.utf8_lower(values), "null"), None, values)
    return numbers.cast(pa.int64()) if all_match(numbers, whole) else values

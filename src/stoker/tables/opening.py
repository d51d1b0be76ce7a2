"""From a path or a data frame to its sheets."""

import contextlib
import os
import re
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from stoker.core.errors import DataError, reason
from stoker.core.file_check import open_file
from stoker.core.redaction import redacted
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.inflating import inflated
from stoker.storage.maps import Map
from stoker.tables.column_types.mixed import MIXED
from stoker.tables.delimited import read_delimited
from stoker.tables.formats.columnar import lost_orders, read_columnar
from stoker.tables.formats.frames import table_of_frame
from stoker.tables.formats.json_values import DEEPEST
from stoker.tables.formats.workbook import read_workbook
from stoker.tables.options import BINARY_SUFFIXES, COMPRESSIONS, JSON_SUFFIXES, TEXT_SUFFIXES, Options
from stoker.tables.parts.partitions import add_partitions
from stoker.tables.parts.table_files import COLUMNAR, table_files, wanted_files
from stoker.tables.sheet import Sheet, column_names, renamed
from stoker.tables.text import Content, as_utf8
from stoker.tables.threads import in_threads

_SPARK_PART = re.compile("(^|/)part-[0-9]+[^/]*$")
_WORTH_MAPPING = 1 << 18
#: So few are read sooner than threads start, or are large enough for Arrow's own.
_FEW_PARTS = 8
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def sheets_of(source: Any, options: Options, local_copy: bool) -> tuple[list[Sheet], Files | None]:
    if not isinstance(source, str | os.PathLike | list | tuple):
        return [_named(Sheet("the table", table_of_frame(source, options)), options)], None
    if options.version_1:
        files = find_files(source, wanted_files(source), local_copy)
        return [_read(files, row, options) for row in range(len(files))], files
    files, rows, notes = table_files(source, local_copy)
    if len(rows) > 1:
        # Spark writes a file for a part without rows, and as text that file is empty.
        texts = (*TEXT_SUFFIXES, *JSON_SUFFIXES)
        spark = [row for row in rows if _SPARK_PART.search(name := files.name(row)) and name.endswith(texts)]
        empty = {row for row in spark if not files.version(row).size}
        rows = [row for row in rows if row not in empty] or rows
    names = files.names(np.array(rows))
    if (len(rows) > _FEW_PARTS or not files.on_disk) and all(name.endswith(COLUMNAR) for name in names):
        # Arrow reads these without the GIL, and a small one on a single thread.
        sheets = in_threads(partial(_read, files, options=options), rows)
    else:
        sheets = [_read(files, row, options) for row in rows]
    add_partitions(sheets, names)
    sheets[0].notes = [*notes, *sheets[0].notes]
    return sheets, files


def _read(files: Files, row: int, options: Options) -> Sheet:
    local = files.local_path(row)
    content, size = _content(files, row, local)
    location = files.locate(row)
    path = redacted(location)
    try:
        sheet = _parsed(path, files.name(row), content, options)
    except RecursionError:
        raise _too_deep(path) from None
    if getattr(content, "broken", False) or (local and size and min(len(content), os.stat(local).st_size) < size):
        raise DataError(f"{path} was cut short while it was read.")
    sheet.location = location
    return sheet


def _parsed(path: str, name: str, content: Content, options: Options) -> Sheet:
    rest, suffix = os.path.splitext(name.lower())
    try:
        if suffix in COMPRESSIONS:
            file = pa.BufferReader(pa.py_buffer(content))
            content = inflated(path, file, pa.CompressedInputStream(file, COMPRESSIONS[suffix]))
            suffix = os.path.splitext(rest)[1]
        if content[:8].startswith(_WORKBOOKS):
            return read_workbook(path, content[:], options)
        if (cells := read_columnar(content, options)) is not None:
            return _named(Sheet(path, cells, lost_orders=lost_orders(content, cells)), options)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"cannot read {path}: {reason(error)}") from error
    if suffix in BINARY_SUFFIXES:
        raise DataError(f"{path} does not start as a {suffix} file does. It holds {content[:40]!r}.")
    text = as_utf8(path, content, options.encoding, options.version_1)
    if suffix in JSON_SUFFIXES or (suffix not in TEXT_SUFFIXES and text[:64].lstrip().startswith((b"[", b"{"))):
        from stoker.tables.formats.records import read_json

        return _named(read_json(path, text[:], suffix in JSON_SUFFIXES[1:], options), options)
    return read_delimited(path, text, options)


def _content(files: Files, row: int, path: str | None) -> tuple[Content, int]:
    """With the size that a local file had when it was opened."""
    if path is not None:
        # The files of some network drives cannot be mapped.
        with contextlib.suppress(OSError, ValueError), open_file(path) as file:
            if size := os.fstat(file.fileno()).st_size:
                return Map.of(file.fileno()) if size > _WORTH_MAPPING else file.read(), size
    return files.contents(np.array([row]))[0], 0


def _too_deep(path: str) -> DataError:
    return DataError(f"{path} nests its values deeper than the limit of {DEEPEST} levels.")


def _is_record(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and kind != MIXED)


def _named(sheet: Sheet, options: Options) -> Sheet:
    """With a column for each field of a nested record, as `parent.field`."""
    cells = sheet.cells
    kinds = nested = [kind for kind in cells.schema.types if kind.num_fields]
    for _ in range(DEEPEST if nested else 0):
        kinds = [kind.field(number).type for kind in kinds for number in range(kind.num_fields)]
    if kinds:
        raise _too_deep(sheet.path)
    while nested and any(map(_is_record, cells.schema.types)):
        parts = [cells.select([number]) for number in range(cells.num_columns)]
        parts = [part.flatten() if _is_record(part.schema.types[0]) else part for part in parts]
        schema = pa.schema([field for part in parts for field in part.schema])
        cells = pa.Table.from_arrays([column for part in parts for column in part.columns], schema=schema)
    found = cells.schema.names
    names = column_names(sheet.path, found, options)
    sheet.choices.replaced = column_names(sheet.path, found, Options()) if options.names else []
    sheet.cells = cells if names == found else renamed(cells, names)
    return sheet

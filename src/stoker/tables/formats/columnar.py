"""Parquet and Arrow files."""

import contextlib
import importlib
import json
import math
import re
import weakref
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stoker.tables.column_types.columns import is_text
from stoker.tables.column_types.encodings import REPEATS, is_enum
from stoker.tables.options import Options
from stoker.tables.text import Content

#: Text that cannot be longer than this is spelt out sooner than the file is opened again.
_LITTLE_TEXT = 1 << 20
_PERIOD = b"ARROW:extension:name", b"pandas.period"
#: Starting Arrow's threads costs more than a smaller file does.
_THREADED_PARQUET_BYTES, _THREADED_ARROW_BYTES = 1 << 16, 1 << 20


def read_columnar(content: Content, options: Options) -> pa.Table | None:
    """None if the file is of another format."""
    cells = _stored(content, options)
    if cells is None or options.version_1:
        return cells
    if any(field.metadata and _PERIOD in field.metadata.items() for field in cells.schema):
        # Until pandas has told Arrow of its types, a month is a bare count of months.
        with contextlib.suppress(ImportError):
            importlib.import_module("pandas.core.arrays.arrow.extension_types")
            cells = _stored(content, options)
    return cells if options.names else _with_counted_index(cells)


def lost_orders(content: Content, cells: pa.Table) -> list[str]:
    """The columns that were ordered categories, and that a Parquet file holds without their list of levels."""
    if content[:4] != b"PAR1":
        return []
    import pyarrow.parquet

    lost = []
    # A column that the folders are named by is in the file's description only.
    with contextlib.suppress(TypeError, KeyError, ValueError, AttributeError):
        about = cells.schema.metadata[b"pandas"]
        described = json.loads(about)["columns"] if re.search(rb'"ordered": ?true', about) else []
        lost = [c["name"] for c in described if (c["metadata"] or {}).get("ordered")]
    lost = [name for name in lost if name not in cells.column_names]
    schema = cells.schema
    fields = [schema.field(number) for number, kind in enumerate(schema.types) if getattr(kind, "ordered", False)]
    ordered = {field.name for field in fields if not is_enum(field)}
    if ordered and len(cells):
        # Without a dictionary, Arrow calls the order in which the values first appear the declared one.
        group = pyarrow.parquet.read_metadata(pa.py_buffer(content)).row_group(0)
        chunks = map(group.column, range(group.num_columns))
        lost += [c.path_in_schema for c in chunks if c.path_in_schema in ordered and not c.has_dictionary_page]
    return lost


def _stored(content: Content, options: Options) -> pa.Table | None:
    if content[:4] == b"PAR1":
        return _parquet(pa.py_buffer(content), options)
    if content[:6] == b"ARROW1":
        return _arrow(pa.ipc.open_file, content)
    return _arrow(pa.ipc.open_stream, content) if content[:4] == b"\xff\xff\xff\xff" else None


def _arrow(opener: Any, content: Content) -> pa.Table:
    """Columns that are not compressed point into the content. A mapped file may change later, so they get a copy."""
    opener = partial(opener, options=pa.ipc.IpcReadOptions(use_threads=len(content) > _THREADED_ARROW_BYTES))
    view = memoryview(content)
    cells, in_use = opener(pa.py_buffer(view)).read_all(), weakref.ref(view)
    del view
    return cells if isinstance(content, bytes) or in_use() is None else opener(content[:]).read_all()


def _parquet(content: pa.Buffer, options: Options) -> pa.Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(content)
    about = file.metadata
    stored = list(map(about.schema.column, range(about.num_columns)))
    texts = [number for number, column in enumerate(stored) if column.physical_type == "BYTE_ARRAY"]
    if coded := _repeating(file, texts):
        file = pyarrow.parquet.ParquetFile(content, metadata=about, read_dictionary=coded)
    known = options.columns and not options.names and set(options.columns) <= set(file.schema_arrow.names)
    cells = file.read(options.columns if known else None, use_threads=len(content) > _THREADED_PARQUET_BYTES)
    paths = [column.path for column in stored if column.physical_type == "INT96"]
    if not paths:
        return cells
    names = [name for name in cells.column_names if any(f"{path}.".startswith(f"{name}.") for path in paths)]
    if not names or options.version_1:
        return cells
    # Spark's INT96 holds any year. Nanoseconds wrap around outside 1678 to 2261, and Arrow does not check.
    coarse = pyarrow.parquet.ParquetFile(content, coerce_int96_timestamp_unit="us").read(names)
    for name in names:
        if _overflows(coarse[name]):
            cells = cells.set_column(cells.column_names.index(name), name, coarse[name])
    return cells


def _repeating(file: Any, numbers: list[int]) -> list[str]:
    """Of these columns, the plain ones of text whose rows take so few bits that they must be codes of few words."""
    about = file.metadata
    if not numbers or not about.num_row_groups:
        return []
    group = max(map(about.row_group, range(min(about.num_row_groups, 8))), key=lambda one: one.num_rows)
    found = []
    for chunk in map(group.column, numbers):
        if chunk.has_dictionary_page and chunk.num_values:
            codes = chunk.total_compressed_size - max(0, chunk.data_page_offset - chunk.dictionary_page_offset)
            few = 8 * codes / chunk.num_values < math.log2(chunk.num_values / REPEATS)
            if few and (chunk.total_uncompressed_size - codes) * about.num_rows > _LITTLE_TEXT:
                found.append(chunk.path_in_schema)
    texts = {field.name for field in file.schema_arrow if is_text(field.type)} if found else set()
    return [name for name in found if name in texts]


def _overflows(column: pa.ChunkedArray) -> bool:
    """Whether it holds a time that nanoseconds cannot."""
    if pa.types.is_struct(column.type):
        return any(map(_overflows, column.flatten()))
    if column.type.num_fields:
        return not pa.types.is_map(column.type) and _overflows(pc.list_flatten(column))
    if column.type != pa.timestamp("us"):
        return False
    return bool((pc.max(pc.abs(column.cast(pa.int64()))).as_py() or 0) >= (1 << 63) // 1000)


def _with_counted_index(cells: pa.Table) -> pa.Table:
    """pandas stores an index of evenly spaced numbers, such as ids or years, only as its start, stop and step."""
    try:
        about = cells.schema.metadata[b"pandas"]
        # The description of a wide frame is long, and an index without a name is no column.
        if about.startswith((b'{"index_columns": [],', b'{"index_columns": [{"kind": "range", "name": null,')):
            return cells
        (index,) = json.loads(about)["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        fits = isinstance(name, str) and name not in cells.column_names and len(numbers) == len(cells)
        return cells.append_column(name, pa.array(numbers, pa.int64())) if fits else cells
    except (TypeError, KeyError, ValueError, OverflowError):
        return cells

"""Parquet and Arrow files."""

import contextlib
import importlib
import json

import pyarrow as pa
import pyarrow.compute as pc

from stoker.tables.options import Options
from stoker.tables.text import Content


def read_columnar(content: Content, options: Options) -> pa.Table | None:
    """None if the file is of another format."""
    cells = _stored(content, options)
    if cells is None or options.version_1:
        return cells
    if any((field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period" for field in cells.schema):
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
        described = json.loads(cells.schema.metadata[b"pandas"])["columns"]
        lost = [c["name"] for c in described if (c["metadata"] or {}).get("ordered")]
    lost = [name for name in lost if name not in cells.column_names]
    ordered = {f.name for f in cells.schema if getattr(f.type, "ordered", False) and not _is_enum(f)}
    if ordered and len(cells):
        # Without a dictionary, Arrow calls the order in which the values first appear the declared one.
        group = pyarrow.parquet.read_metadata(pa.py_buffer(content)).row_group(0)
        chunks = map(group.column, range(group.num_columns))
        lost += [c.path_in_schema for c in chunks if c.path_in_schema in ordered and not c.has_dictionary_page]
    return lost


def _stored(content: Content, options: Options) -> pa.Table | None:
    if content[:4] == b"PAR1":
        return _parquet(pa.py_buffer(content), options)
    # Arrow's own files are read without a copy, so they get one here: the file may change later.
    if content[:6] == b"ARROW1":
        return pa.ipc.open_file(content[:]).read_all()
    return pa.ipc.open_stream(content[:]).read_all() if content[:4] == b"\xff\xff\xff\xff" else None


def _parquet(content: pa.Buffer, options: Options) -> pa.Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(content)
    known = options.columns and not options.names and set(options.columns) <= set(file.schema_arrow.names)
    cells = file.read(options.columns if known else None)
    paths = [column.path for column in file.schema if column.physical_type == "INT96"]
    names = [name for name in cells.column_names if any(f"{path}.".startswith(f"{name}.") for path in paths)]
    if not names or options.version_1:
        return cells
    # Spark's INT96 holds any year. Nanoseconds wrap around outside 1678 to 2261, and Arrow does not check.
    coarse = pyarrow.parquet.ParquetFile(content, coerce_int96_timestamp_unit="us").read(names)
    for name in names:
        if _overflows(coarse[name]):
            cells = cells.set_column(cells.column_names.index(name), name, coarse[name])
    return cells


def _is_enum(field: pa.Field) -> bool:
    return b"_PL_ENUM_VALUES2" in (field.metadata or {})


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
        (index,) = json.loads(cells.schema.metadata[b"pandas"])["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        fits = isinstance(name, str) and name not in cells.column_names and len(numbers) == len(cells)
        return cells.append_column(name, pa.array(numbers, pa.int64())) if fits else cells
    except (TypeError, KeyError, ValueError, OverflowError):
        return cells

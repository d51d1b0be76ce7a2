"""pandas and Polars frames, and dicts of columns, as Arrow tables."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from stoker.core.errors import DataError, reason
from stoker.tables.column_types.columns import counts_days
from stoker.tables.column_types.mixed import mixed_cells
from stoker.tables.options import Options
from stoker.tables.sheet import column_names
from stoker.tables.version_1 import arrow_table


def table_of_frame(frame: Any, options: Options) -> pa.Table:
    if type(frame).__name__ == "LazyFrame":
        frame = frame.collect()
    elif type(frame).__name__ == "Series":
        frame = frame.to_frame()
    if hasattr(frame, "get_columns") and any(map(_is_polars_own, frame.get_columns())):
        frame = frame.to_dict()
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        columns = list(_with_index(frame).items())
        names = column_names("the table", [str(name) for name, _ in columns], Options())
        return _of_columns({name: values for name, (_, values) in zip(names, columns, strict=True)}, options)
    if isinstance(frame, Mapping):
        lengths = {str(name): len(values) for name, values in frame.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(f"columns must have one row a sample, but their lengths differ: {lengths}.")
        return _of_columns({str(name): values for name, values in frame.items()}, options)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(f"a table is a path, or a pandas, Polars or Arrow table; got {type(frame).__name__}.")
    try:
        return pa.table(frame)
    except pa.ArrowException as error:
        raise DataError(f"cannot read the table through Arrow: {reason(error)}") from error


def _is_polars_own(values: Any) -> bool:
    """Arrow lacks these types, and would be handed the objects' addresses."""
    return str(values.dtype) in ("Object", "Int128", "UInt128")


def _with_index(frame: Any) -> Any:
    """The index as columns, unless it only numbers the rows or repeats a column."""
    if any(name is not None and name not in list(frame.columns) for name in frame.index.names):
        repeated = [name for name in frame.index.names if name in frame.columns]
        return (frame.droplevel(repeated) if repeated else frame).reset_index()
    if frame.index.names == [None]:
        return frame.reset_index(names="") if frame.index.dtype.kind not in "iu" and "" not in frame else frame
    if not any(frame.index.names):
        # Last, so that the other columns keep their places.
        levels = {f"level_{n}": frame.index.get_level_values(n) for n in range(frame.index.nlevels)}
        return frame.assign(
            **{k: level for k, level in levels.items() if level.dtype.kind not in "iu" and k not in frame}
        )
    return frame


def _of_columns(columns: dict[str, Any], options: Options) -> pa.Table:
    if options.version_1:
        return arrow_table(columns)
    for name, wanted in (options.types or {}).items():
        # Arrow would move all the times of a list to the zone of the first.
        if name in columns and counts_days(wanted) and str(getattr(columns[name], "dtype", "object")) == "object":
            columns[name] = [v.date() if getattr(v, "tzinfo", None) else v for v in columns[name]]
    return pa.table({name: _array(values) for name, values in columns.items()})


def _array(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    dtype = getattr(values, "dtype", None)
    is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and hasattr(type(values), "iloc")
    if is_plain and (array := _of_one_type(values.to_numpy())) is not None:
        return array
    if hasattr(type(values), "to_arrow"):
        return _array(values.to_list()) if _is_polars_own(values) else values.to_arrow()
    if hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    elif hasattr(getattr(getattr(values, "dtype", None), "categories", None), "left"):
        # The intervals that pd.cut makes are names of bins.
        values = getattr(values, "cat", values).rename_categories(str)
    if (array := _of_one_type(values)) is not None:
        return array
    items = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    return mixed_cells(items) if (array := _of_one_type(items)) is None else array


def _of_one_type(values: Any) -> pa.Array | pa.ChunkedArray | None:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, ValueError):
        return None
    # Arrow takes the type from the first value, and would cut the times that follow a day.
    if pa.types.is_date32(array.type) and any(isinstance(v, datetime.datetime) and v == v for v in values):
        return None
    return array

"""Tables: CSV, Parquet, JSON, workbooks and data frames."""

from collections.abc import Mapping, Sequence
from typing import Any

from stoker.dataset.dataset import Dataset
from stoker.dataset.sources.given_columns import check_aligned
from stoker.dataset.sources.tabular import Tabular
from stoker.readers.format import Format
from stoker.tables.options import TABLES as TABLE_FILES
from stoker.tables.options import Options


def read_table(
    source: Any,
    *,
    columns: Sequence[str] | None = None,
    types: Mapping[str, Any] | None = None,
    missing_values: Sequence[Any] = (),
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip_rows: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    quote: str | None = "auto",
    encoding: str | None = None,
    strip: bool = True,
    sheet: str | int | None = None,
    key: str | None = None,
    header_rows: int | None = None,
    footer_rows: int | None = None,
    empty_rows: str | None = None,
    pad_rows: bool = False,
    orient: str | None = None,
    local_copy: bool = False,
) -> Dataset:
    """A table's columns, from files or from a pandas, Polars or Arrow table. It is read into memory.

    The layout of a text file or a worksheet is found from its content, and each option overrides one guess.
    Only delimited text has its types guessed: a value that is stored with a type keeps it.

    Args:
        source: A file, folder, glob or URL, or a list of them; a data frame; or a dict of columns. Part 10 follows
            part 9, a folder such as `label=cat` gives a column, and a folder of several splits is refused.
        columns: The columns to keep.
        types: For some columns, str, bool, a type of number, a datetime64 or a date format. A value that the type
            cannot hold is refused.
        missing_values: Further spellings of a missing cell.
        header: Whether the first row names the columns.
        names: The columns' names, in place of any in the file.
        skip_rows: How many rows stand above the table, empty ones included.
        separator: The character between cells. It is asked for where one line above lines such as `Action|Comedy`
            may name a single column or be the table's title. A backslash before a separator keeps it in the cell,
            if the file cannot be read otherwise.
        decimal: The decimal mark of numbers that are stored as text, "." or ",".
        quote: The character around cells that hold a separator; None if quotes are ordinary characters.
        encoding: The encoding of a text file.
        strip: Whether to remove the spaces around a text file's cells, and those that alone set two cells of a
            worksheet apart.
        sheet: The name or number of a workbook's sheet. By default, its only visible table. A single column of
            remarks beside a wider sheet is no table.
        key: The key of the table in a JSON object.
        header_rows: How many rows name the columns, a row of units included.
        footer_rows: How many rows below the table to leave out. 0 keeps rows that look like totals.
        empty_rows: "keep" makes an empty row a sample of missing values, and "drop" leaves it out.
        pad_rows: Whether a row with too few cells lacks its last ones.
        orient: Whether the outer keys of a JSON object of objects are "columns" or an "index".
        local_copy: Whether to keep a copy of a slow or remote file.

    >>> read_table({"id": ["007", "008"], "tokens": [[1, 2], [3]]})
    Dataset of 2 samples
      id      Plain(dtype='str')
      tokens  Sequence(shape=(None,), dtype='int64')
    """
    # The other arguments are the fields of `Options`.
    options = {name: value for name, value in locals().items() if name not in ("source", "local_copy")}
    from stoker.tables.parsing import parse_table

    if isinstance(source, Mapping):
        check_aligned(source)
    return Dataset(Tabular(parse_table(source, Options(**options), local_copy)))


TABLES = Format(**vars(TABLE_FILES), reader=read_table, describes_others=True)

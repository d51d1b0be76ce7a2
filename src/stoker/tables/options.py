"""What counts as a table file, and the options that override each guess about one."""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.arguments import one_of, settle, whole
from stoker.storage.file_types import FileType
from stoker.tables.choices import Choices

TEXT_SUFFIXES = (".csv", ".tsv", ".tab")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
BINARY_SUFFIXES = (".parquet", ".pq", ".feather", ".arrow", ".xlsx", ".xlsm", ".xls", ".ods")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

TABLES = FileType(
    "table",
    (*(plain + packed for plain in TEXT_SUFFIXES + JSON_SUFFIXES for packed in ("", *COMPRESSIONS)), *BINARY_SUFFIXES),
    lambda head: head.startswith((b"PAR1", b"ARROW1")),
)


@dataclass(frozen=True)
class Options:
    """The arguments of `read_table`, checked."""

    columns: Sequence[str] | None = None
    types: Mapping[str, Any] | None = None
    missing_values: Sequence[str] = ()
    header: bool | None = None
    names: Sequence[str] | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: str | None = None
    quote: str | None = "auto"
    encoding: str | None = None
    strip: bool = True
    sheet: str | int | None = None
    key: str | None = None
    header_rows: int | None = None
    footer_rows: int | None = None
    empty_rows: str | None = None
    pad_rows: bool = False
    orient: str | None = None
    #: No argument: a bundle of version 1 is reading, and needs the values that it was trained on.
    version_1: bool = False
    #: No argument: a later bundle is reading, and training's table settles what these rows leave open.
    trained: Choices | None = None

    def __post_init__(self) -> None:
        for name in ("columns", "names", "missing_values"):
            if (value := getattr(self, name)) is not None:
                several = np.iterable(value) and not isinstance(value, str)
                settle(self, **{name: tuple(map(str, value if several else [value]))})
        if self.types is not None and not isinstance(self.types, Mapping):
            raise TypeError(f'types maps columns to types, as in types={{"zip": str}}; got {self.types!r}.')
        settle(self, types={name: _dtype(name, kind) for name, kind in (self.types or {}).items()})
        if not isinstance(self.header, bool | None):
            raise TypeError("header is True or False. To pass over lines above the table, use skip_rows.")
        for name in ("skip_rows", "header_rows", "footer_rows"):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name))
        if self.header is not None and self.header_rows is not None and self.header != bool(self.header_rows):
            raise ValueError(f"header={self.header} and header_rows={self.header_rows} disagree. Pass one of them.")
        one_of("empty_rows", self.empty_rows, (None, "keep", "drop"))
        one_of("orient", self.orient, (None, "columns", "index"))
        one_of("decimal", self.decimal, (None, ".", ","))
        for name, value in (("separator", self.separator), ("quote", self.quote_mark)):
            if value is not None and (not isinstance(value, str) or len(value) != 1 or value in "\r\n"):
                raise ValueError(f"{name} must be one character; got {value!r}.")
        if self.encoding is not None:
            codecs.lookup(self.encoding)

    @property
    def quote_mark(self) -> str | None:
        return '"' if self.quote == "auto" else self.quote


def _dtype(name: str, kind: Any) -> np.dtype[Any]:
    if isinstance(kind, str) and "%" in kind:
        return np.dtype("datetime64[us]" if re.search("%[HIXc]", kind) else "datetime64[D]", metadata={"format": kind})
    dtype = np.dtype(kind)
    if dtype.kind not in "biufMUT":
        raise ValueError(
            f"the type of {name!r} must be str, bool, a type of number, datetime64 or a date format; got {kind!r}."
        )
    return dtype

"""What a table's content settled, which a few of its rows may no longer show. A bundle reads its inputs by it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Choices:
    """How a file was laid out."""

    #: The arguments of `read_table` that say what was found, such as the separator.
    options: dict[str, Any] = field(default_factory=dict)
    #: The header's rows as they are written. Without a header, the last row that was passed over.
    header: list[list[str]] = field(default_factory=list)
    #: Whether the file names its columns, and its own names if others were given.
    named: bool = True
    replaced: list[str] = field(default_factory=list)
    #: The places of the columns that have cells and no name.
    unnamed: list[int] = field(default_factory=list)
    #: How the rows start that were left out below the table.
    footer: list[str] = field(default_factory=list)
    #: The header lacks a cell above the names of the rows.
    row_names: bool = False
    #: Whether NA without quotes is a missing value; None unless the header is in quotes.
    bare_na: bool | None = None
    #: A backslash escapes the character after it.
    escapes: bool = False
    #: The decimal mark that the table as a whole shows.
    decimal: str | None = None

    @property
    def separator(self) -> str | None:
        return self.options.get("separator")


@dataclass
class Spelling:
    """How the numbers or dates of a column are written. None is for what no cell has shown."""

    #: The decimal mark, or "" if either may be meant.
    decimal: str | None = None
    #: The unit or currency sign beside each number, or "" for none.
    unit: str | None = None
    #: The format of its dates, as `strptime` takes it.
    dates: str | None = None
    #: Its numbers have points between the thousands.
    grouped: bool = False

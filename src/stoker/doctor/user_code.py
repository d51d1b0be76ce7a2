"""Telling the user's code from libraries, and naming its lines."""

import linecache
import os
from functools import lru_cache
from types import FunctionType
from typing import NamedTuple

from stoker.core.redaction import redacted_within
from stoker.integrations.libraries import is_library


@lru_cache(maxsize=4096)
def is_users(file: str) -> bool:
    return not (is_library(file) or file.startswith("<string>"))


def is_users_class(kind: type) -> bool:
    # A notebook's module has no file, so the methods are asked.
    codes = (item.__code__ for item in vars(kind).values() if isinstance(item, FunctionType))
    return any(is_users(code.co_filename) for code in codes)


class Line(NamedTuple):
    file: str
    number: int
    function: str

    @property
    def text(self) -> str:
        return redacted_within(linecache.getline(self.file, self.number).strip())

    @property
    def place(self) -> str:
        return f"{self.function.rpartition('<locals>.')[2]} ({os.path.basename(self.file)}:{self.number})"

    def __str__(self) -> str:
        return f"{self.place}, `{self.text}`" if self.text else self.place

"""How findings write paths, values and arguments."""

import os
import shlex
from collections.abc import Iterable
from keyword import iskeyword
from typing import Any

from stoker.core.errors import some
from stoker.core.redaction import redacted_within


def short(path: str) -> str:
    """A path as it is typed from the current folder."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def without_cwd(message: str) -> str:
    return message.replace(os.path.join(os.getcwd(), ""), "")


def keyword(name: str, code: str) -> str:
    """A keyword argument as code, whatever the column is called."""
    is_plain = name.isascii() and name.isidentifier() and not iskeyword(name)
    return f"{name}={code}" if is_plain else f"**{{{name!r}: {code}}}"


def quoted(values: Iterable[Any], limit: int = 5) -> str:
    texts = (redacted_within(repr(value)) for value in values)
    return some((text if len(text) < 80 else f"{text[:76]}..." for text in texts), limit)


def verb(count: int, one: str, many: str | None = None) -> str:
    """The form for so many things. Only an irregular one has to be given.

    >>> verb(1, "has"), verb(2, "has"), verb(2, "differs")
    ('has', 'have', 'differ')
    """
    return one if count == 1 else many or {"is": "are", "has": "have"}.get(one, one.removesuffix("s"))


def shell_path(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)

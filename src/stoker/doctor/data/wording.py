"""How findings write paths, values and arguments."""

import os
import shlex
from collections.abc import Iterable, Mapping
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
    return (
        f"{name}={code}"
        if name.isascii() and name.isidentifier() and not iskeyword(name)
        else f"**{{{name!r}: {code}}}"
    )


def keywords(options: Mapping[str, str]) -> str:
    return "".join(f", {name}={code}" for name, code in options.items())


def quoted(values: Iterable[Any], limit: int = 5) -> str:
    texts = (redacted_within(repr(value)) for value in values)
    return some((text if len(text) < 80 else f"{text[:76]}..." for text in texts), limit)


def verb(count: int, one: str, many: str) -> str:
    return one if count == 1 else many


def shell_path(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)

"""Telling the user's files from those of Python, of stoker and of installed packages."""

import os
import sysconfig
from typing import Any

_PLACES = (
    sysconfig.get_path("stdlib") + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    "<frozen ",
    "<attrs ",
)


def is_library(file: str) -> bool:
    return file.startswith(_PLACES) or "site-packages" in file or "dist-packages" in file


def is_theirs(function: Any) -> bool:
    """Whether it is Pillow's, torch's or timm's own. A wrapper can borrow a function's names, but not its globals."""
    return (
        getattr(function, "__globals__", {}).get("__name__", "").startswith(("PIL.", "timm.", "torch.", "torchvision."))
    )

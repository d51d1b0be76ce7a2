"""Telling the user's files from those of Python, of stoker and of installed packages."""

import os
import sysconfig

_PLACES = (
    sysconfig.get_path("stdlib") + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    "<frozen ",
    "<attrs ",
)


def is_library(file: str) -> bool:
    return file.startswith(_PLACES) or "site-packages" in file or "dist-packages" in file

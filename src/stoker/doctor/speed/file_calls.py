"""Seeing which files are opened and which folders listed.

An audit hook would see them all, but Python cannot remove one, and it slows every later `id()` and deep copy.
"""

import builtins
import contextlib
import functools
import io
import os
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from stoker.doctor.user_code import is_users

#: Is told the function's name, and the path.
Note = Callable[[str, Any], None]

_FUNCTIONS = ((builtins, "open"), (io, "open"), (os, "open"), (os, "listdir"), (os, "scandir"))
_lock = threading.Lock()
_notes: dict[int, Note] = {}
_replaced: list[tuple[Any, str, Any]] = []


@contextlib.contextmanager
def noted(note: Note) -> Iterator[None]:
    """Tell `note` of this thread's calls. The functions are wrapped only while some thread is in this block."""
    with _lock:
        if not _notes:
            _replaced[:] = [(module, name, getattr(module, name)) for module, name in _FUNCTIONS]
            for module, name, function in _replaced:
                setattr(module, name, _noting(name, function))
        _notes[threading.get_ident()] = note
    try:
        yield
    finally:
        with _lock:
            del _notes[threading.get_ident()]
            for module, name, function in () if _notes else _replaced:
                setattr(module, name, function)


def _noting(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if note := _notes.get(threading.get_ident()):
            note(name, args[0] if args else options.get("file", options.get("path", ".")))
        return function(*args, **options)

    return call


def note_unwrapped(function: Any, caller: FrameType, note: Note) -> None:
    """A built-in is about to run. It may have been imported by name, as tarfile and IPython do with `open`."""
    if function.__name__ not in ("open", "listdir", "scandir") or function.__module__ not in ("io", "_io", os.name):
        return
    frame: FrameType | None = caller
    while frame is not None and frame.f_code.co_filename != __file__:
        frame = frame.f_back
    if frame is not None:
        return
    if function.__name__ != "open":
        note(function.__name__, "")
    elif not is_users(caller.f_code.co_filename):
        # A library's function that opens a file is given its path before any other text.
        note("open", next((value for value in caller.f_locals.values() if isinstance(value, str | os.PathLike)), None))

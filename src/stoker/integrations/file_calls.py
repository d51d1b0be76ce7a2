"""Letting the doctor see which files a program opens and which folders it lists."""

import builtins
import functools
import io
import os
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any
from unittest.mock import patch

#: Is told the function's name, and the path.
Note = Callable[[str, Any], None]

_FUNCTIONS = ((builtins, "open"), (io, "open"), (os, "open"), (os, "listdir"), (os, "scandir"))
_lock = threading.Lock()
_notes: dict[int, Note] = {}
_patches = ExitStack()


@contextmanager
def noted(note: Note) -> Iterator[None]:
    """Tell `note` of this thread's calls.

    An audit hook would see them all, but Python cannot remove one, and it slows every later `id()` and deep copy.
    So the functions are wrapped, while any thread is in this block.
    """
    with _lock:
        for module, name in () if _notes else _FUNCTIONS:
            _patches.enter_context(patch.object(module, name, _noting(name, getattr(module, name))))
        _notes[threading.get_ident()] = note
    try:
        yield
    finally:
        with _lock:
            del _notes[threading.get_ident()]
            if not _notes:
                _patches.close()


def is_noted(caller: FrameType) -> bool:
    """Whether a frame lies within a call that `noted` has told of."""
    return any(frame.f_code.co_filename == __file__ for frame, _ in traceback.walk_stack(caller))


def _noting(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if note := _notes.get(threading.get_ident()):
            note(name, args[0] if args else options.get("file", options.get("path", ".")))
        return function(*args, **options)

    return call

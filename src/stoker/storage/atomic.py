"""Writing a file whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PRIVATE = 0o600


@contextmanager
def atomic_write(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it has been written without an error.

    Without a `mode` it has that of the file that it replaces. With one, a new folder for it is private.
    """
    with atomic_path(path, mode) as draft, open(draft, "wb") as file:
        yield file


@contextmanager
def atomic_path(path: Path, mode: int | None = None, durable: bool = True) -> Iterator[Path]:
    """As `atomic_write`, for code that opens the file itself.

    A file with a checksum need not be `durable`: a power cut may then damage it, and nothing waits for the disk.
    """
    path.parent.mkdir(0o777 if mode is None else 0o700, parents=True, exist_ok=True)
    if mode is None and path.is_file():
        mode = stat.S_IMODE(path.stat().st_mode)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.touch(0o666 if mode is None else PRIVATE, exist_ok=False)
        yield draft
        if durable:
            with open(draft, "r+b") as file:
                os.fsync(file.fileno())
        if mode is not None:
            # Some drives have no modes.
            with suppress(OSError):
                draft.chmod(mode)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)

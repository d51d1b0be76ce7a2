"""Telling the user what is put in the cache folder."""

import logging

from stoker.core.redaction import redacted


def announce(message: str) -> None:
    """Say what is being put on the disk. It goes to standard error unless logging is set up otherwise."""
    # A file's name need not be valid text, which a log file would refuse.
    logging.getLogger("stoker").warning("stoker: %s", redacted(message).encode(errors="backslashreplace").decode())


def size_text(size: float) -> str:
    """A number of bytes, for people.

    >>> size_text(12), size_text(2_345_000_000)
    ('12 bytes', '2.3 GB')
    """
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size:.0f} bytes"

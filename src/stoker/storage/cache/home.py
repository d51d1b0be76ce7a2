"""Where stoker keeps things between runs."""

import logging
import os
import shutil
from pathlib import Path

from stoker.core.redaction import redacted

_MOST_SPARED = 1 << 30


def cache_home() -> Path:
    """`$STOKER_CACHE`, or the user's cache folder."""
    if given := os.environ.get("STOKER_CACHE"):
        return Path(given).expanduser()
    import platformdirs

    return Path(platformdirs.user_cache_dir("stoker")).expanduser()


def room(folder: Path) -> int:
    """How many bytes stoker may still write there. It spares 1 GB of the disk, or 2% of a small one."""
    usage = shutil.disk_usage(folder)
    return max(usage.free - min(_MOST_SPARED, usage.total // 50), 0)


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

"""Where stoker keeps things between runs."""

import os
import shutil
from pathlib import Path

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

"""Where stoker keeps things between runs."""

import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_MOST_SPARED = 1 << 30


def cache_home() -> Path:
    """`$STOKER_CACHE`, or the user's cache folder. If that is missing and cannot be made, a temporary one."""
    if given := os.environ.get("STOKER_CACHE"):
        with suppress(RuntimeError):
            return Path(given).expanduser()
    else:
        import platformdirs

        # A user may have no home, which is a RuntimeError.
        with suppress(RuntimeError, KeyError):
            folder = Path(platformdirs.user_cache_dir("stoker")).expanduser()
            if os.path.isdir(folder) or _can_write(folder):
                return folder
    return _stand_in()


def writable_home() -> Path:
    """For what a reader cannot do without, since a read-only home may hold a cache folder."""
    home = cache_home()
    return home if os.environ.get("STOKER_CACHE") or _can_write(home) else _stand_in()


def room(folder: Path) -> int:
    """How many bytes stoker may still write there. It spares 1 GB of the disk, or 2% of a small one."""
    usage = shutil.disk_usage(folder)
    return max(usage.free - min(_MOST_SPARED, usage.total // 50), 0)


def claim_stand_in(folder: Path) -> None:
    """If `folder` is in the stand-in for a cache folder, make that. PermissionError unless it is the user's alone.

    A path that was safe need not be so later, or on another machine: temporary files are cleaned away, and another
    user who then makes the folder chooses what is read from it.
    """
    if sys.platform == "win32":
        return
    for each in (folder, *folder.parents):
        if each.name == _stand_in_name() and each.parent == Path(tempfile.gettempdir()):
            with suppress(FileExistsError):
                each.mkdir(0o700)
            status = each.lstat()
            if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
                raise PermissionError(f"{each} is not a private folder of this user")


def _can_write(folder: Path) -> bool:
    nearest = next(filter(os.path.exists, (folder, *folder.parents)), folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def _stand_in() -> Path:
    """The user's own folder among the temporary files; or else one that cannot be made, so that nothing is kept."""
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), _stand_in_name())
        claim_stand_in(folder)
        return folder
    return Path(os.devnull, "stoker")


def _stand_in_name() -> str:
    # On Windows each user has a temporary folder of their own.
    return "stoker-cache" if sys.platform == "win32" else f"stoker-cache-{os.geteuid()}"

"""Which files are data: those of a reader's type, and not what other programs leave among them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from stoker.core.file_check import start_of_file

HEAD_BYTES = 512

# What storage boxes, operating systems, office programs and Spark keep among the data, in lower case.
_HIDDEN = frozenset(
    {"@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "~snapshot", "lost+found", "__macosx"}
    | {"$recycle.bin", "system volume information", "thumbs.db", "ehthumbs.db", "desktop.ini", "_vti_cnf"}
    | {"__pycache__", "_temporary", "_success", "_metadata", "_common_metadata"}
)
_HIDDEN_STARTS = (".", "~$", "_started_", "_committed_")
# Backups and unfinished downloads start as the file itself does. Dask's own files are named 0.part.
_LEFTOVER = re.compile(
    r"(~|zone\.identifier|\.(crdownload|filepart|opdownload|!qb|!ut)"
    r"|\.[a-z]\w*(_original|\.(part|partial|download|incomplete|tmp|temp|bak|old|orig)))$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FileType:
    """Which files a reader wants: those with one of its suffixes, and others whose first bytes it recognises.

    A damaged file with the right suffix is thus listed, and fails by name when it is read.
    """

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], bool]
    #: Suffixes that are left out whatever the file begins with, as a raw photo begins like a TIFF.
    never: tuple[str, ...] = ()

    def accepts(self, path: str, named: bool = False) -> bool:
        """`named` says that the user asked for this very file."""
        if path.lower().endswith(self.suffixes):
            return True
        if path.lower().endswith(self.never):
            return False
        try:
            return self.recognises(start_of_file(path, HEAD_BYTES)) and (named or not is_leftover(path))
        except OSError:
            return False


def is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN_STARTS) or name.lower() in _HIDDEN


def lies_hidden(path: str) -> bool:
    return any(map(is_hidden, path.split("/")))


def is_leftover(path: str) -> bool:
    """Whether a file is a backup or an unfinished download. It is counted among the files that are left out."""
    return bool(_LEFTOVER.search(path))

"""Shards that a listing leaves out, because they have no known suffix and do not begin as the others do."""

import os
import re

import numpy as np

from stoker.core.errors import DataError, some
from stoker.storage.files import Files, find_files
from stoker.storage.finding import Where
from stoker.storage.listing import FileType

_EVERY_FILE = FileType("any", ("",), lambda head: True)
_NUMBER = re.compile(r"\d+")
# A compressed shard without records is not quite empty.
_LARGEST_EMPTY_SHARD = 24


def check_none_lost(source: Where, files: Files, wanted: FileType) -> None:
    """Raise if a file was left out whose name differs from those of the others only in its numbers."""
    doubtful = {_NUMBER.sub("0", suffix) for suffix in files.left_out if not suffix.endswith(wanted.suffixes)}
    if not doubtful:
        return
    names = files.names(np.arange(len(files)))
    patterns = set(_NUMBER.sub("0", "\0".join(names)).split("\0"))
    if doubtful.isdisjoint(os.path.splitext(pattern)[1].lower() for pattern in patterns):
        return
    everything = find_files(source, _EVERY_FILE)
    others = sorted(set(everything.names(np.arange(len(everything)))).difference(names))
    alike = [name for name in others if _NUMBER.sub("0", name) in patterns]
    sizes = [version.size if version else 0 for version in files.place.versions(alike)]
    if lost := [name for name, size in zip(alike, sizes, strict=True) if size > _LARGEST_EMPTY_SHARD]:
        raise DataError(
            f"{files.root} holds files that are named like its {wanted.name} files, but are of another format or "
            f"damaged at their start: {some(lost)}. Replace them, or name the others in a list."
        )

"""Shards that the names of the others call for, and that are missing or left out of the listing."""

import os
import re
from collections import defaultdict

import numpy as np

from stoker.core.errors import DataError, some
from stoker.storage.files import Files, find_files
from stoker.storage.finding import Where, normal
from stoker.storage.listing import FileType

_EVERY_FILE = FileType("any", ("",), lambda head: True)
_NUMBER = re.compile(r"\d+")
_ONE_OF = re.compile(r"(.*?)(\d+)([-_]of[-_]\d+.*)")
# A compressed shard without records is not quite empty.
_LARGEST_EMPTY_SHARD = 24


def check_none_lost(source: Where, files: Files, wanted: FileType) -> None:
    _check_none_left_out(source, files, wanted)
    if isinstance(source, str | os.PathLike) and normal(source).rstrip("/") == files.root.rstrip("/"):
        _check_no_hole(source, files)


def _check_no_hole(source: Where, files: Files) -> None:
    """The first few shards of a series are often fetched on purpose, but not all except one in the middle."""
    if not _ONE_OF.fullmatch(files.name(0)):
        return
    # An empty shard is in no listing of its type, and is not lost.
    files = find_files(source, _EVERY_FILE) if files.left_out else files
    series: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for found in filter(None, map(_ONE_OF.fullmatch, files.names(np.arange(len(files))))):
        series[found[1], found[3]][int(found[2])] = found[2]
    for (start, end), held in series.items():
        if 2 * len(held) > max(held) - min(held) + 1 > len(held):
            width = len(held[min(held)])
            lost = (f"{start}{number:0{width}}{end}" for number in range(min(held), max(held)) if number not in held)
            raise DataError(
                f"{files.root} lacks {some(lost)}. Fetch what is missing, or read the others with a glob: "
                f"{files.place.locate(f'{start}*{end}')!r}."
            )


def _check_none_left_out(source: Where, files: Files, wanted: FileType) -> None:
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

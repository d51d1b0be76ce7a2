"""Shards that the names of the others call for, and that are missing or left out of the listing."""

import os
import re
from collections import defaultdict
from collections.abc import Collection

from stoker.core.errors import DataError, some
from stoker.storage.file_types import FileType
from stoker.storage.files.finding import Where
from stoker.storage.files.found import Files, find_files

_EVERY_FILE = FileType("any", ("",), lambda head: True)
_NUMBER = re.compile(r"\d+")
_ONE_OF = re.compile(r"(.*?)(\d+)([-_]of[-_](\d+).*)")
# A compressed shard without records is not quite empty.
_LARGEST_EMPTY_SHARD = 24


def check_none_lost(source: Where, files: Files, wanted: FileType) -> None:
    _check_none_left_out(source, files, wanted)
    if files.is_root(source):
        _check_series(source, files)


def _check_series(source: Where, files: Files) -> None:
    if not _ONE_OF.fullmatch(files.name(0)):
        return
    own = _series_of(files)
    # An empty shard is in no listing of its type, and is not lost.
    every = _series_of(find_files(source, _EVERY_FILE)) if files.left_out else own
    for start, end, count in own:
        held = every[start, end, count] | own[start, end, count]
        if lost := _lost(held.keys(), count):
            names = (f"{start}{number:0{len(held[min(held)])}}{end}" for number in lost)
            raise DataError(
                f"{files.root} lacks {some(names)}. Fetch what is missing, or read the others with a glob: "
                f"{files.place.locate(f'{start}*{end}')!r}."
            )


def _series_of(files: Files) -> dict[tuple[str, str, int], dict[int, str]]:
    """For what comes before and after a series' numbers, and its count: each number's spelling."""
    series: dict[tuple[str, str, int], dict[int, str]] = defaultdict(dict)
    for found in filter(None, map(_ONE_OF.fullmatch, files.names())):
        series[found[1], found[3], int(found[4])][int(found[2])] = found[2]
    return series


def _lost(held: Collection[int], count: int) -> list[int]:
    """A part of a series is often fetched on purpose, but not all except its last shard, or one in the middle."""
    first, last = min(held), max(held)
    if len(held) > 1 and 0 < count - len(held) <= max(1, count // 10) and last <= count:
        # A series is numbered from 0, or from 1 up to its count.
        first, last = (min(first, 1), count) if last == count else (0, count - 1)
    numbers = range(first, last + 1)
    return [number for number in numbers if number not in held] if 2 * len(held) > len(numbers) else []


def _check_none_left_out(source: Where, files: Files, wanted: FileType) -> None:
    """Raise if a file was left out whose name differs from those of the others only in its numbers."""
    doubtful = {_NUMBER.sub("0", suffix) for suffix in files.left_out if not suffix.endswith(wanted.suffixes)}
    if not doubtful:
        return
    names = files.names()
    patterns = set(_NUMBER.sub("0", "\0".join(names)).split("\0"))
    if doubtful.isdisjoint(os.path.splitext(pattern)[1].lower() for pattern in patterns):
        return
    everything = find_files(source, _EVERY_FILE)
    others = sorted(set(everything.names()).difference(names))
    alike = [name for name in others if _NUMBER.sub("0", name) in patterns]
    sizes = [version.size if version else 0 for version in files.place.versions(alike)]
    if lost := [name for name, size in zip(alike, sizes, strict=True) if size > _LARGEST_EMPTY_SHARD]:
        raise DataError(
            f"{files.root} holds files that are named like its {wanted.name} files, but are of another format or "
            f"damaged at their start: {some(lost)}. Replace them, or name the others in a list."
        )

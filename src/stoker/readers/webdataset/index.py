"""One pass over a tar file: its members, grouped into samples by their names."""

import contextlib
import posixpath
import re
import tarfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np

from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array
from stoker.readers.webdataset.samples import stray_keys
from stoker.storage.cache.index_store import Index
from stoker.storage.file_types import is_hidden

FORMAT = "tar6"
WHOLE_NUMBERS = ("cls", "cls2", "class", "count", "index", "inx", "id")

BLOCK = 512
_MOST_SUFFIXES = 1000
_LONGEST_MEMBER = (1 << 31) - 1
_LONGEST_HEADER = 1 << 20
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e|copying|changelog|citation)\.(md|txt|rst|cff)", re.IGNORECASE)
_PICTURE_OR_ARRAY = re.compile(r"\.(jpe?g|png|webp|bmp|tiff?|npy)$", re.IGNORECASE)
_EXTENDED = (b"L", b"K", b"x", b"X", b"g")
# The header of an ordinary file: its size and its checksum, among numbers that are all in octal.
_ORDINARY = re.compile(rb"(?s).{100}(?:[0-7]{7}\0){3}([0-7]{11})\0[0-7]{11}\0([0-7]{6})\0 0.{172}[0\0]{16}.{167}")


class _Member(tarfile.TarInfo):
    """tarfile would read as much as an extended header claims, and takes long over fields that are not needed here."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Any:
        start = archive.fileobj.tell()
        block = archive.fileobj.read(BLOCK)
        found = not archive.pax_headers and _ORDINARY.fullmatch(block)
        # The checksum counts its own field as spaces.
        if found and int(found[2], 8) == sum(block) - sum(block[148:156]) + 8 * ord(" "):
            name, folder = block[:100].partition(b"\0")[0], block[345:500].partition(b"\0")[0]
            member = cls((folder + b"/" + name if folder else name).decode(archive.encoding, archive.errors))
            member.size, member.offset, member.offset_data = int(found[1], 8), start, start + BLOCK
            archive.offset = member.offset_data + member.size + -member.size % BLOCK
            return member
        if block[156:157] in _EXTENDED:
            with contextlib.suppress(tarfile.HeaderError):
                if not 0 <= (size := cls.frombuf(block, archive.encoding, archive.errors).size) <= _LONGEST_HEADER:
                    raise tarfile.ReadError(f"a header claims {size:,} bytes, and the limit is 1 MiB")
        archive.fileobj.seek(start)
        return super().fromtarfile(archive)


def scan(file: BinaryIO, where: str, dot: str) -> Index:
    """For each suffix, each sample's member and any class numbers.

    A member is its offset, its size and its header's checksum; or -1 thrice if the sample has none.
    Its suffix begins at the "first" `dot` in its name, or at the "last".
    """
    keys: list[str] = []
    latest: dict[str, int] = {}
    places: dict[str, dict[int, tuple[int, int, int]]] = {}
    numbers: dict[str, dict[int, int]] = {}
    spellings: dict[tuple[str, str], str] = {}
    order: list[int] = []
    members = list(_members(file, where))
    named, others = _of_samples([name for name, _, _ in members], dot)
    for name, offset, size in members:
        if name not in named:
            continue
        key, suffix = named[name]
        if (other := spellings.setdefault((key, suffix), name)) != name:
            raise Refusal(f"{where} holds {other} and {name}, which would share the column {suffix!r}. Rename one.")
        column = places.setdefault(suffix, {})
        if len(places) > _MOST_SUFFIXES:
            raise Refusal(
                f"{where} has more than the limit of {_MOST_SUFFIXES:,} suffixes, such as {suffix}. "
                "A member's suffix begins at the first dot in its name, unless you pass dot='last'."
            )
        # tar keeps no order within a folder, so a sample's members need not be neighbours.
        if key not in latest or latest[key] in column:
            latest[key] = len(keys)
            keys.append(key)
        order.append(latest[key])
        file.seek(offset - BLOCK)
        column[latest[key]] = offset, size, zlib.crc32(file.read(BLOCK))
        if suffix.rpartition(".")[2] in WHOLE_NUMBERS and size < 19:
            text = file.read(size).strip()
            if text.removeprefix(b"-").isdigit():
                numbers.setdefault(suffix, {})[latest[key]] = int(text)

    if len(latest) < len(keys):
        _check_repeats(keys, places, order, where)
    arrays: dict[str, Array] = {
        "keys": np.frombuffer("\0".join([*keys, ""]).encode(errors="backslashreplace"), np.uint8)
    }
    for suffix, column in places.items():
        arrays[f"places:{suffix}"] = table = np.full((len(keys), 3), -1, np.int64)
        table[list(column)] = list(column.values())
        if len(numbers.get(suffix, ())) == len(column):
            arrays[f"numbers:{suffix}"] = np.array([numbers[suffix].get(row, 0) for row in range(len(keys))], np.int64)
    counts = {suffix: len(column) for suffix, column in places.items()}
    return Index({"samples": len(keys), "suffixes": counts, "others": [len(others), others[:3]]}, arrays)


def _of_samples(names: list[str], dot: str) -> tuple[dict[str, tuple[str, str]], list[str]]:
    """The key and suffix of each member of a sample, and the names of the others that are not hidden."""
    # Among texts, a README may well be a sample.
    of_pictures = any(map(_PICTURE_OR_ARRAY.search, names))
    names = [name for name in names if not any(is_hidden(part) for part in name.split("/") if part != "..")]
    named = {}
    for name in names:
        folder, slash, base = name.rpartition("/")
        stem, suffix = _parted(base, dot)
        is_readme = of_pictures and _ABOUT_THE_DATA.fullmatch(base)
        if suffix and not is_readme and not (name.startswith("__") and name.partition("/")[0].endswith("__")):
            named[name] = folder + slash + stem, suffix.lower()
    if strays := stray_keys(named.values()):
        named = {name: parts for name, parts in named.items() if parts[0] not in strays}
    return named, [name for name in names if name not in named]


def _parted(name: str, dot: str) -> tuple[str, str]:
    """A member's name before its suffix, and the suffix."""
    end = len(name) - len(".gz") if name.lower().endswith(".gz") and name.count(".") > 1 else len(name)
    at = name.find(".") if dot == "first" else name.rfind(".", 0, end)
    return (name, "") if at < 0 else (name[:at], name[at + 1 :])


def _check_repeats(keys: list[str], places: Mapping[str, Collection[int]], order: list[int], where: str) -> None:
    """Samples may share a key if they have the same suffixes, or if each is plainly a run of neighbours."""
    suffixes: dict[int, set[str]] = defaultdict(set)
    for suffix, rows in places.items():
        for row in rows:
            suffixes[row].add(suffix)
    runs = Counter(row for row, _ in groupby(order))
    sharing: dict[str, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        sharing[key].append(row)
    for key, rows in sharing.items():
        unlike = any(suffixes[row] != suffixes[rows[0]] for row in rows)
        if unlike and any(runs[row] > 1 or len(suffixes[row]) == 1 for row in rows):
            raise Refusal(
                f"{where} holds {key}.{min(suffixes[rows[0]] & suffixes[rows[1]])} more than once, and it is not clear "
                "which belongs with the key's other members. Give each sample a name of its own. If the later one "
                "is an update, extract the file and pack it again."
            )


def _members(file: BinaryIO, where: str) -> Iterator[tuple[str, int, int]]:
    """The name, offset and size of each file. Archives that were joined end to end are read as one."""
    start = 0
    seen: dict[str, tuple[int, int]] = {}
    while True:
        file.seek(start)
        try:
            with tarfile.open(fileobj=file, mode="r:", tarinfo=_Member) as archive:
                for member in archive:
                    name = posixpath.normpath(member.name)
                    if not 0 <= member.size <= _LONGEST_MEMBER:
                        raise DataError(f"{name} in {where} claims {member.size:,} bytes, and the limit is 2 GiB.")
                    if member.issparse():
                        raise DataError(f"{name} in {where} is stored as a sparse file. Pack it without --sparse.")
                    if member.islnk() or member.issym():
                        folder = posixpath.dirname(name) if member.issym() else ""
                        target = posixpath.normpath(posixpath.join(folder, member.linkname))
                        if target not in seen:
                            raise DataError(f"{name} in {where} is a link to {target}. Pack it with tar --dereference.")
                        seen[name] = seen[target]
                    elif member.isfile():
                        seen[name] = member.offset_data, member.size
                    else:
                        continue
                    start = member.offset
                    yield name, *seen[name]
                start = archive.offset
        except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
            raise DataError(
                f"{where} is not a tar file, or is damaged or cut short after byte {start}: {error}."
            ) from error
        # tarfile stops without a word at a header that is damaged or missing.
        file.seek(start)
        if file.read(BLOCK) != bytes(BLOCK):
            raise DataError(f"{where} is damaged or cut short at byte {start}, after {len(seen):,} members.")
        while (block := file.read(BLOCK)) and not any(block):
            pass
        if not block:
            return
        start = file.tell() - len(block)

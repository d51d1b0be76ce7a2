"""Finding the file that a name means."""

import operator
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from stoker.core.redaction import redacted_within
from stoker.core.values import Array, Indices

MISSING, AMBIGUOUS = -1, -2

_COMPRESSED = ("gz", "bz2", "xz", "zst")
#: Those characters of ASCII that `strip` takes off.
_BLANKS = [letter for letter in map(chr, range(128)) if letter.isspace()]
_LEADING_ZEROS = re.compile(r"(?<![^/\0])0+(?=[0-9]+(?:[/\0]|$|\.[a-z]))")

Spelling = Callable[[Sequence[str]], Sequence[str]]
Paths = Callable[[], Sequence[str]]


@dataclass(frozen=True, eq=False)
class Matches:
    """For each name, its file's number or MISSING or AMBIGUOUS."""

    files: Indices
    #: For each ambiguous name, the files that it could mean.
    rivals: dict[int, list[int]]


def stem(path: str) -> str:
    """A path without its suffix. The last number of a dotted identifier is no suffix.

    >>> stem("a/b.c.png"), stem("scan.nii.gz"), stem("v1.x/notes"), stem("1.2.840")
    ('a/b.c', 'scan', 'v1.x/notes', '1.2.840')
    """
    head, _, suffix = path.rpartition(".")
    if not head or "/" in suffix or suffix.isdigit():
        return path
    return stem(head) if suffix.lower() in _COMPRESSED else head


def _stems(paths: Sequence[str]) -> list[str]:
    """Most folders have one suffix, which is then found once."""
    first = paths[0] if paths else ""
    suffix = first[len(stem(first)) :]
    if suffix and suffix.split(".")[1].lower() not in _COMPRESSED and all(map(str.endswith, paths, repeat(suffix))):
        stems = list(map(str.removesuffix, paths, repeat(suffix)))
        if all(stems):
            return stems
    return list(map(stem, paths))


def match(names: Sequence[str], paths: Sequence[str], full_paths: Paths | None = None) -> Matches:
    """Give each name the path that it matches most closely, with or without that path's suffix.

    A name that is no path may be the end of one, or of one of the `full_paths`. After that it may differ
    in letter case and in the leading zeros of whole numbers. A path that has a name is closed to looser ones:
    beside `007`, the name `7` means another file. Two names that only loosely fit one path are both ambiguous.

    >>> match(["b", "1", "c", "d"], ["x/001.png", "b.png", "d.jpg", "d.png"]).files
    array([ 1,  0, -1, -2])
    """
    # The readers' paths have lost the secrets of their URLs.
    if "://" in "\0".join(names) and set(paths).isdisjoint(filter(None, names)):
        names = redacted_within(list(names))
    found = Matches(np.full(len(names), MISSING), {})
    waiting, taken = np.arange(len(names)), np.zeros(len(paths), bool)

    def left() -> list[str]:
        return list(names) if len(waiting) == len(names) else [names[row] for row in waiting.tolist()]

    ends = [_ends(spell, left, paths, full_paths) for spell in (_tidied, _loosened)]
    for attempts in (_whole_paths(left, paths), *ends):
        for spell, targets in attempts:
            files, rivals = _looked_up(spell(left()), targets)
            found.files[waiting] = np.where(np.isin(files, np.flatnonzero(taken)), MISSING, files)
            found.rivals.update({int(waiting[slot]): rivals[slot] for slot in rivals})
            waiting = waiting[files == MISSING]
            if not len(waiting):
                break
        if attempts is ends[1]:
            _withdraw_shared(found, names, taken)
        if not len(waiting):
            break
        taken[found.files[found.files >= 0]] = True
        if taken.all():
            break
    return found


def _withdraw_shared(found: Matches, names: Sequence[str], taken: Array) -> None:
    """Ids such as `aB` and `Ab`, or `07` and `7`, are two samples, and the file `ab` or `007` is at most one."""
    rows = np.flatnonzero((found.files >= 0) & ~taken[found.files.clip(0)]).tolist()
    spellings: dict[int, set[str]] = defaultdict(set)
    for row, name in zip(rows, _tidied([names[row] for row in rows]), strict=True):
        spellings[int(found.files[row])].add(stem(name.rpartition("/")[2]))
    for row in rows:
        if len(spellings[file := int(found.files[row])]) > 1:
            found.files[row], found.rivals[row] = AMBIGUOUS, [file]


def composed(name: str) -> str:
    """One spelling for an accented letter. macOS stores the accent apart from its letter, and keyboards do not."""
    return unicodedata.normalize("NFC", name)


def _whole_paths(left: Paths, paths: Sequence[str]) -> Iterator[tuple[Spelling, Sequence[str]]]:
    """Ways to spell the names, each with the paths spelt alike. Each is worked out only if names are left."""
    if _lack("/", left(), paths) and _lack("/", _tidied(left()), _tidied(paths)):
        return
    for spell in (list, _tidied):
        spelt = spell(paths)
        if spell is _tidied and spelt == list(paths) and spell(left()) == left():
            return
        yield spell, spelt
        yield spell, _stems(spelt)


def _ends(
    spell: Spelling, left: Paths, paths: Sequence[str], full_paths: Paths | None
) -> Iterator[tuple[Spelling, Sequence[str]]]:
    """As `_whole_paths`, with as many of each path's last parts as some name has."""
    depths = sorted({count + 1 for count in set(map(str.count, _tidied(left()), repeat("/")))}, reverse=True)
    paths = full_paths() if full_paths is not None and depths[0] > 1 else paths
    nested = any(map(operator.contains, paths, repeat("/")))
    if not nested and spell is _tidied:
        return
    for bare in (False, True):
        spelt = spell(_stems(paths) if bare else paths)
        for depth in depths if nested else depths[:1]:
            yield spell, _last_parts(spelt, depth) if nested else spelt


def _lack(mark: str, names: Sequence[str], paths: Sequence[str]) -> bool:
    """Whether every path has a mark that no name has, so that none need be looked up."""
    return mark not in "".join(names) and all(map(operator.contains, paths, repeat(mark)))


def _last_parts(paths: Sequence[str], depth: int) -> list[str]:
    if depth == 1:
        return [path.rpartition("/")[2] for path in paths]
    return ["/".join(path.rsplit("/", depth)[-depth:]) for path in paths]


def _tidied(names: Sequence[str]) -> list[str]:
    whole = "/".join(names)
    if whole.isascii() and not any(mark in whole for mark in (*_BLANKS, "\\", "./")):
        return list(names)
    return [composed(name).strip().replace("\\", "/").removeprefix("./") for name in names]


def _loosened(names: Sequence[str]) -> list[str]:
    folded = [name.casefold().replace("\0", "") for name in _tidied(names)]
    return _LEADING_ZEROS.sub("", "\0".join(folded)).split("\0") if folded else []


def _looked_up(names: Sequence[str], targets: Sequence[str]) -> tuple[Indices, dict[int, list[int]]]:
    files, rivals = np.full(len(names), MISSING), {}
    if _lack(".", names, targets) or not targets:
        return files, {}
    # Sorted hashes meet in half the time of a dict, which jumps about in memory.
    sought, held = (np.fromiter(map(hash, each), np.int64, len(each)) for each in (names, targets))
    slots, order = sought.argsort(), held.argsort()
    rising = held[order]
    files[slots] = order[rising[:-1].searchsorted(sought[slots])]
    files[np.array(targets, object)[files] != np.array(names, object)] = MISSING
    if len(twice := rising[1:][rising[1:] == rising[:-1]]):
        shared = defaultdict(list)
        for number in np.flatnonzero(np.isin(held, twice)).tolist():
            shared[targets[number]].append(number)
        for slot in np.flatnonzero(np.isin(sought, twice)).tolist():
            if len(numbers := shared[names[slot]]) > 1:
                rivals[slot] = numbers
            files[slot] = AMBIGUOUS if slot in rivals else next(iter(numbers), MISSING)
    return files, rivals

"""Finding the file that a name means."""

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
    for spell in (list, _tidied):
        spelt = spell(paths)
        if spell is _tidied and spelt == list(paths) and spell(left()) == left():
            return
        yield spell, spelt
        yield spell, [stem(path) for path in spelt]


def _ends(
    spell: Spelling, left: Paths, paths: Sequence[str], full_paths: Paths | None
) -> Iterator[tuple[Spelling, Sequence[str]]]:
    """As `_whole_paths`, with as many of each path's last parts as some name has."""
    depths = sorted({name.count("/") + 1 for name in _tidied(left())}, reverse=True)
    paths = full_paths() if full_paths is not None and depths[0] > 1 else paths
    nested = any("/" in path for path in paths)
    if not nested and spell is _tidied:
        return
    for bare in (False, True):
        spelt = spell(list(map(stem, paths)) if bare else paths)
        for depth in depths if nested else depths[:1]:
            yield spell, _last_parts(spelt, depth) if nested else spelt


def _last_parts(paths: Sequence[str], depth: int) -> list[str]:
    if depth == 1:
        return [path.rpartition("/")[2] for path in paths]
    return ["/".join(path.rsplit("/", depth)[-depth:]) for path in paths]


def _tidied(names: Sequence[str]) -> list[str]:
    whole = "/".join(names)
    if whole.isascii() and whole.isprintable() and not any(mark in whole for mark in (" ", "\\", "./")):
        return list(names)
    return [composed(name).strip().replace("\\", "/").removeprefix("./") for name in names]


def _loosened(names: Sequence[str]) -> list[str]:
    folded = [name.casefold().replace("\0", "") for name in _tidied(names)]
    return _LEADING_ZEROS.sub("", "\0".join(folded)).split("\0") if folded else []


def _looked_up(names: Sequence[str], targets: Sequence[str]) -> tuple[Indices, dict[int, list[int]]]:
    last = dict(zip(targets, range(len(targets)), strict=True))
    files = np.fromiter(map(last.get, names, repeat(MISSING)), np.int64, len(names))
    if len(last) == len(targets):
        return files, {}
    shared: dict[int, list[int]] = {}
    for number, target in enumerate(targets):
        if last[target] != number:
            shared.setdefault(last[target], [last[target]]).insert(-1, number)
    slots = np.flatnonzero(np.isin(files, list(shared)))
    rivals = {slot: shared[file] for slot, file in zip(slots.tolist(), files[slots].tolist(), strict=True)}
    files[slots] = AMBIGUOUS
    return files, rivals

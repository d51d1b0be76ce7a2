"""Refusing a tree of files, one a sample, in which several splits lie in folders of their own."""

import glob
import re
from collections import Counter, defaultdict

from stoker.core.errors import Refusal, SplitsRefusal, some
from stoker.storage.file_types import FileType
from stoker.storage.files.finding import Where
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.split_names import by_split, by_word, family, may_name_a_split, role_of, splits_among

_MOST_SPLITS = 6
_VEHICLE = re.compile(
    r"(bus|car|truck|lorry|tram|van|boat|ship|(air|aero)?plane|(motor)?bike|(bi|motor)cycle|taxi)(e?s)?", re.IGNORECASE
)
_OF_A_PROJECT = re.compile(
    r"(doc|fig(ure)?|plot|(ex|s)ample|asset|output|result|preview|demo|log|run|notebook|screenshot|extra|misc"
    r"|image|img|vis(uali[sz]ation)?|prediction)s?",
    re.IGNORECASE,
)


def find_samples(source: Where, wanted: FileType, local_copy: bool = False) -> Files:
    """As `find_files`, but a folder that holds several splits is refused. A glob or a list may name several."""
    files = find_files(source, wanted, local_copy)
    if files.is_root(source):
        check_no_split_folders(files)
    return files


def check_no_split_folders(files: Files, first_level: int = 0) -> None:
    """Look for folders such as train and test side by side, `first_level` folders below the root or deeper."""
    if not may_name_a_split("\0".join(files.prefixes)):
        return
    filled = [prefix.split("/")[:-1] for prefix, count in zip(files.prefixes, files.counts, strict=True) if count]
    for level in range(first_level, max(map(len, filled))):
        children: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for parts in (parts for parts in filled if len(parts) > level):
            children[tuple(parts[:level])].add(parts[level])
        for parent, names in children.items():
            splits = splits_among(sorted(names))
            # Deep in a tree, "test" and "eval" may be two sessions of an experiment.
            if by_split(splits) if level else splits:
                raise _mixed(files, parent, splits, list(children))


def splits_by_content(files: Files) -> list[str]:
    """The root's folders that are splits by what they hold, where their names alone do not settle it."""
    inner: dict[str, set[str]] = defaultdict(set)
    sizes = Counter[str]()
    for prefix, count in zip(files.prefixes, files.counts.tolist(), strict=True):
        if prefix and count:
            top, below = prefix.split("/")[:2]
            inner[top] |= {below} - {""}
            sizes[top] += count
    named = [own[0] for own in by_word(sizes).values()]
    if named and (sharing := [name for name in named[1:] if len(inner[named[0]] & inner[name]) > 1]):
        return [named[0], *sharing]
    plain = [name for name in named if not family(name)]
    if not plain or role_of(plain[0]) != "training":
        return []
    return _beside_training(plain[0], inner) or _among_others(plain, sizes)


def _beside_training(training: str, inner: dict[str, set[str]]) -> list[str]:
    """As train/ and unseen/, or train/, query/ and gallery/. Beside bus/, a train is a class however it is divided."""
    if len(inner[training]) < 2 or any(map(_VEHICLE.fullmatch, inner)):
        return []
    holders = Counter(name for names in inner.values() for name in names)
    sharing = [top for top, names in inner.items() if top != training and sum(holders[n] > 1 for n in names) > 1]
    return [training, *sharing] if 0 < len(sharing) < _MOST_SPLITS else []


def _among_others(splits: list[str], sizes: Counter[str]) -> list[str]:
    """As classes, "train" and "test" are words like the rest. As splits, one is the largest, or the rest no classes."""
    others = [name for name in sizes if name not in splits]
    is_largest = all(sizes[splits[0]] > size for name, size in sizes.items() if name != splits[0])
    in_a_project = 2 * sum(_OF_A_PROJECT.fullmatch(name) is not None for name in others) >= len(others)
    return splits if by_split(splits) and (is_largest or in_a_project) else []


def _mixed(files: Files, holder: tuple[str, ...], splits: list[str], parents: list[tuple[str, ...]]) -> Refusal:
    above = [names[0] if len(set(names)) == 1 else "*" for names in zip(*parents, strict=True)]
    escape = glob.escape if "*" in above else str
    sources = [files.place.locate("/".join(n if n == "*" else escape(n) for n in [*above, name])) for name in splits]
    return SplitsRefusal(
        f"{files.root} holds the folders {some('/'.join([*holder, name]) for name in splits)}, which look like splits, "
        f"and would be mixed. Read one at a time: {' or '.join(map(repr, sources))}. "
        f"To read them all as one dataset, name them with a glob: {files.place.locate('**')!r}.",
        dict(zip(splits, sources, strict=True)),
    )

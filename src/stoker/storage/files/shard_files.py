"""The files of a dataset whose rows run on from one file to the next."""

import glob
import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase

from stoker.core.errors import SplitsRefusal, some
from stoker.storage.file_types import FileType
from stoker.storage.files.finding import Where
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.listing import Folder, joined
from stoker.storage.files.split_names import family, words_in

# The digits of a UUID or a hash count nothing.
_NUMBER = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}|[0-9]+")
_DIGITS = 32


def find_shards(source: Where, wanted: FileType, local_copy: bool = False) -> Files:
    """As `find_files`, but part 10 follows part 9, and a folder that holds several splits is refused.

    A list keeps its order. A glob or a list may name several splits, since it says what is wanted.
    """
    files = find_files(source, wanted, local_copy, arrange=_in_natural_order)
    if files.is_root(source):
        _check_one_split(files)
    return files


def _in_natural_order(folders: list[Folder]) -> list[Folder]:
    def arranged(folder: Folder) -> Folder:
        return replace(folder, names=joined(sorted(folder.files(), key=_padded)))

    def place(folder: Folder) -> list[tuple[str, str]]:
        return [(_padded(part), part) for part in folder.prefix.split("/")]

    return sorted(map(arranged, folders), key=place)


def _padded(name: str) -> str:
    """With numbers of one width, so that names whose numbers are padded already keep their text order."""
    return _NUMBER.sub(lambda number: number[0].zfill(_DIGITS), name)


def _check_one_split(files: Files) -> None:
    names = files.names()
    if not words_in("\0".join(names)):
        return
    mentioned = [Counter(word for word, _, _ in words_in(name)) for name in names]
    # A word that every file has is part of the dataset's own name, as in test_scores.
    shared = Counter({word: min(words[word] for words in mentioned) for word in mentioned[0]})
    splits: dict[frozenset[str], list[str]] = defaultdict(list)
    for name, words in zip(names, mentioned, strict=True):
        splits[frozenset(words - shared)].append(name)
    families = Counter(kin for own in splits.values() for kin in set(map(family, own)))
    named = {words: own for words, own in splits.items() if words}
    # Among many files that are named otherwise, "train" and "test tube" are things.
    mostly_named = len(named) > 1 and 2 * sum(map(len, named.values())) > len(names)
    if not mostly_named and max(families.values()) == 1:
        return
    shown = named if len(named) > 1 else splits
    sources = {"-".join(sorted(words)) or "rest": _source_of(files, own, words, names) for words, own in shown.items()}
    choices = " or ".join(map(repr, sources.values()))
    raise SplitsRefusal(
        f"{files.root} holds {some(own[0] for own in shown.values())}, which look like splits, and would be mixed. "
        f"Read one at a time: {choices}. To read them all as one dataset, name them with a glob or a list.",
        sources,
    )


def _source_of(files: Files, own: list[str], words: frozenset[str], names: list[str]) -> str | list[str]:
    """A glob that names just these files, or else the shortest list that does."""
    ways = [list(dict.fromkeys(way)) for way in zip(*(_patterns(name, words) for name in own), strict=True)]
    others = set(names).difference(own)
    exact = (way for way in sorted(ways, key=len) if not any(_matches(name, each) for each in way for name in others))
    paths = [files.place.locate(pattern) for pattern in next(exact, own)]
    return paths[0] if len(paths) == 1 else paths


def _patterns(name: str, words: frozenset[str]) -> tuple[str, str, str]:
    """Three globs that match a name: by its start, by its split's word alone, and by all but its numbers."""
    numberless = re.sub("[0-9]+", "*", glob.escape(name))
    spans = [(start, stop) for word, start, stop in words_in(name) if word in words]
    if not spans:
        return numberless, numberless, numberless
    start, stop = spans[-1]
    rest, slash, _ = name[stop:].partition("/")
    ending = glob.escape(rest) + "/*" if slash else "*" + glob.escape(os.path.splitext("*" + rest)[1])
    anywhere = "*/" * name.count("/", 0, start) + "*" + name[start:stop] + ending
    return glob.escape(name[:stop]) + ending, anywhere, numberless


def _matches(name: str, pattern: str) -> bool:
    """Whether a glob matches a file or one of its folders."""
    parts, patterns = name.split("/"), pattern.split("/")
    return len(parts) >= len(patterns) and all(map(fnmatchcase, parts, patterns))

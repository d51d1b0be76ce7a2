"""Finding the splits that lie beside a held-out one, so that a class has one number in all of them."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from stoker.core.classes import following, places_in
from stoker.core.errors import Refusal, some
from stoker.storage.file_types import is_hidden
from stoker.storage.files.finding import Place, place_at
from stoker.storage.files.split_names import SPLITS, family, words_in
from stoker.storage.urls import split_path

# How far up a path the split's name may stand, as in val/images or val/annotations/labels.csv.
_LEVELS = 3
_SHARD_NUMBER = re.compile(r"[0-9]+-of-[0-9]+[^.]*|(?<=part[-._])[0-9].*(?=\.\w+$)")
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_PARTITION = re.compile(r"(\w+=)([^:]*)")
# How near two names are: alike but for the split's word, alike but for numbers and words such as "images", or neither.
_TWIN, _KIN, _STRANGER = range(3)


class _Sibling(NamedTuple):
    rank: int
    distance: int
    path: str


def earlier_classes(
    path: str, own: Collection[str], classes_at: Callable[[str], list[str]], is_file: bool = False
) -> list[str]:
    """The classes of a held-out split's training sibling, and then the new ones of the splits in between.

    Without a training sibling, validation stands in for it. With no sibling, there are none.

    Args:
        path: The folder or file of the split, on disk or behind a URL.
        own: Its classes.
        classes_at: Gives the classes of a sibling, in its own order.
        is_file: Whether the split is a file. The shards of a sibling are then named by a glob.
    """
    known: list[str] = []
    for _, siblings in groupby(sorted(_earlier_splits(path, is_file)), lambda sibling: sibling.rank):
        nearest = _nearest(siblings, own, classes_at)
        if known:
            for classes in nearest.values():
                known = following(known, classes) if places_in(known, classes) else known
        elif nearest:
            known = _agreed(path, own, nearest, is_file)
        if known and len(places_in(known, own)) in (0, len(own)):
            break
    return known


def glob_of(paths: Sequence[str], root: str) -> str:
    """One name for the files of a split. It leaves open the partitions under `root`, and names made up at writing.

    >>> glob_of(["/val/a/x_1.csv", "/val/b/x_2.csv"], "/val"), glob_of(["/val/a.csv", "/val/b.csv"], "/val")
    ('/val/*/x_*.csv', '/val/*.csv')
    >>> glob_of(["/n=1/val/kind=cat/0123456789abcdef0123456789abcdef-0.parquet"], "/n=1/val")
    '/n=1/val/kind=*/*.parquet'
    """

    def opened(name: str) -> str:
        partition = _PARTITION.fullmatch(name)
        if _UUID.search(name) and not words_in(name):
            return "*" + os.path.splitext(name)[1]
        return f"{partition[1]}*" if partition and not words_in(partition[2]) else name

    def covering(names: Collection[str]) -> str:
        numberless = set(map(_numberless, names))
        if len(numberless) > 1:
            return "*" + os.path.splitext(min(names))[1]
        return min(names) if len(set(names)) == 1 else numberless.pop()

    depth = root.partition("::")[0].rstrip("/").count("/") + 1
    parts = [[*names[:depth], *map(opened, names[depth:])] for names in (path.split("/") for path in paths)]
    return "/".join(map(covering, zip(*parts, strict=True))) if len(set(map(len, parts))) == 1 else paths[0]


def training_glob(name: str) -> str | None:
    """A glob for the training sibling of a name that mentions a held-out split.

    >>> training_glob("*/valid/*.jpg"), training_glob("*/train/*.jpg"), training_glob("*.jpg")
    ('*/[Tt][Rr][Aa][Ii][Nn]*/*.jpg', None, None)
    """
    if not words_in(name) or _word(name).startswith("train"):
        return None
    before, after = _around(name)
    return f"{before}[Tt][Rr][Aa][Ii][Nn]*{after.lstrip('*')}"


def training_spellings(name: str) -> list[str]:
    """What the training sibling of a held-out sheet or key may be called.

    >>> training_spellings("Test set")[:3], training_spellings("annotations")
    (['train set', 'Train set', 'TRAIN set'], [])
    """
    if training_glob(name) is None:
        return []
    words = (spell(word) for word in ("train", "training") for spell in (str.lower, str.title, str.upper))
    return [word.join(_around(name)) for word in words]


def _numberless(name: str) -> str:
    stem, suffix = os.path.splitext(_SHARD_NUMBER.sub("*", name))
    return re.sub("[0-9]+", "*", stem) + suffix


def _nearest(
    siblings: Iterator[_Sibling], own: Collection[str], classes_at: Callable[[str], list[str]]
) -> dict[str, list[str]]:
    """The classes of the siblings whose names are nearest. A stranger has to prove its kinship by its classes."""
    for distance, alike in groupby(siblings, lambda sibling: sibling.distance):
        found = {sibling.path: classes for sibling in alike if (classes := classes_at(sibling.path))}
        if distance == _STRANGER:
            found = {path: classes for path, classes in found.items() if 2 * len(places_in(classes, own)) > len(own)}
        if found:
            return found
    return {}


def _agreed(path: str, own: Collection[str], siblings: dict[str, list[str]], is_file: bool) -> list[str]:
    if len(siblings) == 1:
        return next(iter(siblings.values()))
    sharing = {sibling: classes for sibling, classes in siblings.items() if places_in(classes, own)}
    numberings = {tuple(places_in(following(classes, own), own).values()) for classes in sharing.values()}
    # The whole numbers of a table are their own numbers.
    if len(numberings) > 1 and not (is_file and all(name.isdecimal() for name in own)):
        raise Refusal(
            f"{path} lies beside {some(sharing)}, which number their classes differently. "
            "Pass the classes of the one that you train on, as in classes=train.classes."
        )
    return max((sharing or siblings).values(), key=len)


def _earlier_splits(path: str, is_file: bool) -> list[_Sibling]:
    below: list[str] = []
    for level in range(_LEVELS):
        path, name = split_path(path)
        # The first part of a URL is a host or a bucket.
        if not name or (path.endswith("://") and path != "memory://"):
            break
        name = _SHARD_NUMBER.sub("*", name) if is_file and not level else name
        if words_in(name):
            if _word(name).startswith("train"):
                break
            if found := list(_beside(place_at(path), name, below, is_file)):
                return found
        below.insert(0, name)
    return []


def _beside(place: Place, name: str, below: list[str], is_file: bool) -> Iterator[_Sibling]:
    """The siblings of `name`, and in each, what stands for the path `below` it."""
    others = _names(place, "", name, files=is_file and not below)
    if others is None:
        # A web server may serve the folders, and not list their parent.
        others = ["train".join(_around(name))]
    for other in others:
        if not words_in(other) or SPLITS.index(_word(other)) >= SPLITS.index(_word(name)):
            continue
        distance = _distance(name, other)
        if distance == _STRANGER and len(words_in(name) + words_in(other)) > 2:
            continue
        if inner := _counterpart(place, other, below, is_file):
            # A level such as "images" may be lacking, but dev/pets need have nothing to do with training.
            if inner.count("/") < len(below) and any(family(part) for part in below if part not in inner.split("/")):
                distance = _STRANGER
            yield _Sibling(SPLITS.index(_word(other)), distance, place.locate(inner))


def _counterpart(place: Place, path: str, below: list[str], is_file: bool) -> str | None:
    """A sibling may lack a level of folders, as train does beside test/images, but not the file."""
    word = _word(path)
    for level, name in enumerate(below, 1):
        wants_file = is_file and level == len(below)
        is_glob = "*" in path or ("*" in name and not words_in(name))
        others = [name] if is_glob else _names(place, f"{path}/", name, wants_file) or []
        renamed = (other for other in others if words_in(name) and words_in(other) and _word(other) == word)
        found = name if name in others else next((o for o in renamed if _distance(name, o) != _STRANGER), None)
        if found is None and wants_file:
            return None
        path = f"{path}/{found}" if found else path
    return path


def _names(place: Place, folder: str, like: str, files: bool) -> list[str] | None:
    """The files or the subfolders of a folder. Shards are named by a glob, as the name that they are `like` is."""
    entries = place.entries(folder)
    if entries is None:
        return None
    names = (name for name, is_folder in entries.items() if is_folder != files and not is_hidden(name))
    if "*" in like:
        return sorted(set(map(_numberless, names)))
    return sorted({_SHARD_NUMBER.sub("*", name) if files else name for name in names})


def _word(name: str) -> str:
    """The last, so that test_scores_train is for training."""
    return words_in(name)[-1][0]


def _around(name: str) -> list[str]:
    """What stands before and after that word."""
    _, start, stop = words_in(name)[-1]
    return [name[:start], name[stop:]]


def _distance(name: str, other: str) -> int:
    if list(map(str.lower, _around(name))) == list(map(str.lower, _around(other))):
        return _TWIN
    return _KIN if family(name) == family(other) and len(words_in(name)) == len(words_in(other)) else _STRANGER

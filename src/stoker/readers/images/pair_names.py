"""Finding the file that is each image's pair, by name."""

import os
import re
from string import digits

import numpy as np

from stoker.core.errors import DataError, some, warn
from stoker.core.values import Indices
from stoker.dataset.joining.mask_pairing import match_stems, told_apart, unshare
from stoker.dataset.joining.names import MISSING, stem
from stoker.dataset.joining.unmatched import settled
from stoker.storage.files.found import Files
from stoker.storage.files.listing import folder_of
from stoker.storage.files.split_names import words_in

_SEPARATOR = re.compile("[-_ ]")


def without_pairs(files: Files, others: Files, name: str) -> Files:
    """A source may hold its pairs' files too. They are no images, and their folders are no classes."""
    own = _told_apart(files, others, name)[0]
    if len(own) == len(files):
        return files
    pieces = np.split(own, own.searchsorted(files.counts.cumsum()[:-1]))
    folders = [
        folder_of([each.removeprefix(prefix) for each in files.names(rows)], prefix)
        for prefix, rows in zip(files.prefixes, pieces, strict=True)
        if len(rows)
    ]
    return Files(files.root, folders, files.local_copy, pattern=files.pattern, place=files.place)


def _told_apart(files: Files, others: Files, name: str) -> tuple[Indices, Indices]:
    try:
        return told_apart(files, others)
    except DataError:
        raise DataError(
            f"cannot tell the images from the {name} in {files.root}. "
            f'Give each a pattern, as in "set/*_LR.png", paired={{"{name}": "set/*_HR.png"}}.'
        ) from None


def pair_by_name(files: Files, rows: Indices, others: Files, name: str, missing: str) -> tuple[Indices, Indices]:
    """The places among these `rows` of `files` that have a pair among the `others`, and that pair's row."""
    own, theirs = _told_apart(files, others, name)
    places = np.flatnonzero(np.isin(rows, own))
    distinct, back = np.unique(rows[places], return_inverse=True)
    names, other_names = files.names(distinct), others.names(theirs)
    stems = [[stem(each) for each in side] for side in (names, other_names)]
    found = match_stems(*stems)
    if (found.files == MISSING).all():
        found = match_stems(*map(_untagged, map(_without_shared_words, stems)))
    uses = unshare(found, len(theirs))
    failure = f"cannot pair the files in {files.root} with those in {others.root}, such as {other_names[0]}."
    advice = ' Where names differ otherwise, list the pairs in a table, and pass path=["a", "b"].'
    settled(found, missing, failure, ("files", name), names.__getitem__, other_names.__getitem__, advice)
    if (uses == 0).any() and missing == "raise" and len(distinct) == len(own) > 1:
        spare = [other_names[row] for row in np.flatnonzero(uses == 0).tolist()]
        warn(f"{len(spare):,} files in {others.root} have no image: {some(spare)}.")
    matches = found.files[back]
    return places[matches >= 0], theirs[matches[matches >= 0]]


def _without_shared_words(stems: list[str]) -> list[str]:
    """Without the words that every file's name has, wherever they stand, unless they name a split.

    >>> _without_shared_words(["a/1_NOISY_SRGB_010", "b/2_NOISY_SRGB_010"])
    ['a/1_010', 'b/2_010']
    """
    parted = [(folder + slash, _SEPARATOR.split(name)) for folder, slash, name in (s.rpartition("/") for s in stems)]
    shared = set.intersection(*(set(words) for _, words in parted)) if len(stems) > 1 else set()
    tags = {word for word in shared if word.isalpha() and not words_in(word)}
    return [folder + ("_".join(word for word in words if word not in tags) or "_") for folder, words in parted]


def _untagged(stems: list[str]) -> list[str]:
    """Without what all the files' names begin and end with, unless that is part of a number or names a split.

    >>> _untagged(["0001x4", "0011x4"]), _untagged(["a/rgb_10", "b/rgb_11"]), _untagged(["val_1", "val_2"])
    (['0001', '0011'], ['a/10', 'b/11'], ['val_1', 'val_2'])
    """
    folders, slashes, names = zip(*(each.rpartition("/") for each in stems), strict=True)
    start = _shared_start(list(names))
    end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
    if words_in(start) or words_in(end) or len(set(names)) < 2:
        return stems
    bare = (name[len(start) :].removesuffix(end) for name in names)
    return list(map("".join, zip(folders, slashes, bare, strict=True)))


def _shared_start(names: list[str]) -> str:
    return os.path.commonprefix(names).rstrip(digits)  # noqa: RUF071

"""Further pictures of each sample: finding their files, and laying them on the first."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from string import digits
from typing import Any

import numpy as np

from stoker.columns.deferred import interleaved, taken
from stoker.columns.further_rows import blaming
from stoker.columns.kinds import Image
from stoker.columns.pairs.kinds import Measured, Paired, Unrelated
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal, some, warn
from stoker.core.values import Array, Batch, Indices, evenly_spread
from stoker.dataset.joining.mask_pairing import match_stems, told_apart
from stoker.dataset.joining.names import AMBIGUOUS, MISSING, stem
from stoker.dataset.joining.unmatched import settled
from stoker.dataset.nodes.columns import Beside, Renamed
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.rows import Rows
from stoker.kernels.codecs.direct.opening import headers
from stoker.kernels.codecs.mask_frames import aligned
from stoker.kernels.codecs.options import Mode, PixelOptions
from stoker.kernels.codecs.page import Page, size_text, turned_size
from stoker.kernels.codecs.picture_file import opened
from stoker.kernels.geometry import same_shape
from stoker.readers.images.files import ImageFiles
from stoker.readers.late_refusals import early_check
from stoker.readers.picture_modes import image_kind
from stoker.storage.files.found import Files
from stoker.storage.files.listing import folder_of
from stoker.storage.files.split_names import words_in
from stoker.storage.remote.failures import if_readable

_PAIRS_SAMPLED = 8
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
    uses = np.bincount(found.files[found.files >= 0], minlength=len(theirs))
    # One pair for a.jpg and a.png, or for cat/1.jpg and dog/1.jpg, is wrong for one of them.
    for row in np.flatnonzero((found.files >= 0) & (uses[found.files] > 1)).tolist():
        found.rivals[row], found.files[row] = [int(found.files[row])], AMBIGUOUS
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


def with_pair(
    node: Node,
    name: str,
    first: tuple[ImageFiles, Indices],
    second: tuple[Files, Indices],
    modes: Mapping[str, Mode],
    is_related: bool = True,
) -> Node:
    """Add the column `name`. `first` and `second` have the files and the rows of each sample's two pictures."""
    (pictures, rows), (files, own) = first, second
    sampled = evenly_spread(len(rows), _PAIRS_SAMPLED).tolist()
    found = [(at, _header(pictures.files, rows[at], pictures), _header(files, own[at], pictures)) for at in sampled]
    pairs = [(at, page, other) for at, page, other in found if page and other]
    are_measurements = is_related and _are_measurements(name, [each[1:] for each in pairs], pictures.mode, modes)
    mode = modes.get(name, None if are_measurements else pictures.mode)
    # The bands are those of the first picture, and mean something else in a picture of another sort.
    has_bands = all(page.channels == other.channels for _, page, other in pairs)
    options = pictures.options if has_bands else replace(pictures.options, bands=None)
    source, kind = ImageFiles(files, mode, pictures.fast_decode, options), image_kind(mode)
    source.check(own)
    beside = Renamed(Rows(Leaf(source), own), {"image": name})
    if not is_related:
        return _Beside(node, beside, Unrelated(kind.shape, kind.dtype))
    scales = set()
    for at, page, other in pairs:
        try:
            with early_check():
                size = aligned(np.broadcast_to(0, other.size), *_laying(other, page, options), name).shape
                scales.add(turned_size(page.size, 1 if options.exif is False else page.orientation)[0] / size[0])
        except Refusal as error:
            raise Refusal(
                f"cannot pair {files.locate(int(own[at]))} with {pictures.files.locate(int(rows[at]))}: {error}"
            ) from None
    factor = scales.pop() if len(scales) == 1 else math.inf
    coarser = int(factor) if factor.is_integer() else 1
    sort = Measured if are_measurements else Paired
    kind = sort(kind.shape, kind.dtype, of="image", coarser=coarser, scale=1 / factor, is_flush=options.stretch_masks)
    return _Beside(node, beside, kind)


def _header(files: Files, row: int, like: ImageFiles) -> Page | None:
    """Damage waits for its batch, where `on_error` applies."""
    with suppress(OSError), if_readable(), opened(files.open(int(row)), like.options, exact=True) as pages:
        return pages[0]()
    return None


def _are_measurements(name: str, pairs: list[tuple[Page, Page]], first: Mode, modes: Mapping[str, Mode]) -> bool:
    """Whether the second pictures have one channel, and are not as the `first` mode delivers those beside them."""
    maps = [(page, other) for page, other in pairs if other.channels == 1 and other.palette is None]
    are_deeper = any(page.dtype != other.dtype for page, other in maps)
    if name not in modes and are_deeper and len(maps) < len(pairs):
        raise Refusal(
            f"some files of {name!r} are measurements of one channel, such as depths, and others are colour pictures. "
            f'Leave the pictures out with a pattern, or to read all as pictures, pass mode={{"{name}": "RGB"}}.'
        )
    if modes.get(name) or len(maps) < len(pairs):
        return False
    is_asked = name in modes and first is not None
    return is_asked or are_deeper or (first != "L" and any(page.colours != "L" for page, _ in maps))


def _laying(other: Page, page: Page, options: PixelOptions) -> tuple[int, Page, PixelOptions]:
    upright = turned_size(page.size, page.orientation)
    if not any(same_shape(turned_size(other.size, turn), upright) for turn in (1, other.orientation, page.orientation)):
        raise Refusal(
            f"one is {size_text(turned_size(other.size, other.orientation))} and the other {size_text(upright)}, so "
            "they do not show the same area. Unrelated pictures come from lookup, or from a table with paired=False."
        )
    return other.orientation, page, replace(options, stretch_masks=False)


class _Beside(Beside):
    """A further picture. One that is a pair turns with its photo, so it needs that one's header."""

    looks_elsewhere = True

    def __init__(self, node: Node, second: Node, kind: Image) -> None:
        super().__init__(node, second)
        (self.name,) = second.schema
        self.schema = Schema({**self.schema, self.name: kind}, self.schema)

    def reader(self, wanted: Wanted) -> Read:
        (first, second), name, is_pair = self.parents, self.name, bool(self.schema[self.name].of)
        if wanted is not None and name not in wanted:
            return first.reader(wanted)
        read = first.reader(wanted and (wanted - {name}).union(["image"] * is_pair))
        read_second = second.reader(frozenset([name]))

        def laid(rows: Indices, draw: Draw, photos: Any) -> Batch:
            found = read_second(rows, draw)
            return {name: _laid_on(found[name], photos, name)} if is_pair and found else found

        def read_both(rows: Indices, draw: Draw) -> Batch:
            batch = read(rows, draw)
            make = partial(laid, rows, draw, batch.get("image"))
            batch = {**batch, **blaming(make, second, rows, f"the column {name!r}", is_beside=True)}
            return {column: values for column, values in batch.items() if wanted is None or column in wanted}

        return read_both


def _laid_on(pictures: Any, photos: Any, name: str) -> Any:
    """Unread pictures, of which those are decoded and turned whose photos EXIF turns."""
    own, turned = pictures.parts[0].pictures, dict[int, Array]()
    options, items = own.options, photos.parts[0].pictures.items
    for slot, item in enumerate(items):
        try:
            (page,) = headers(item, photos.parts[0].pictures.options, [0])[1]
        except DataError:
            # It fails in its own column.
            continue
        if page.orientation != 1:
            (other,) = headers(own.items[slot], options, [0])[1]
            if other.orientation != page.orientation:
                stored = replace(own, items=[own.items[slot]], options=replace(options, exif=False))
                pixels = pictures.of(stored, 1).realize()[0]
                turned[slot] = np.ascontiguousarray(aligned(pixels, *_laying(other, page, options), name))
    if not turned:
        return pictures
    slots = np.array(list(turned))
    rest = np.setdiff1d(np.arange(len(items)), slots)
    pieces = [list(turned.values()), *([taken(pictures, rest)] if len(rest) else [])]
    return interleaved([slots, rest][: len(pieces)], pieces, len(items))

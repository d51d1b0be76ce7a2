"""Further pictures of each sample: what sort they are, and how they lie on the first."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.deferred import interleaved, taken
from stoker.columns.further_rows import blaming
from stoker.columns.kinds import Image
from stoker.columns.pairs.kinds import Measured, Paired, Unrelated
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Batch, Indices, evenly_spread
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
from stoker.storage.remote.failures import if_readable

_PAIRS_SAMPLED = 8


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

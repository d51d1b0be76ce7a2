"""Laying objects from a table on their photo, which EXIF may turn."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from stoker.columns.objects.kinds import Boxes, Keypoints, Objects
from stoker.columns.objects.turning import placed
from stoker.core import work
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array
from stoker.dataset.sources.masks import untouched
from stoker.kernels.codecs.direct.opening import headers
from stoker.kernels.codecs.options import FixedOptions
from stoker.kernels.codecs.page import Page, turned, turned_size
from stoker.kernels.encoded import Encoded

#: Labelling tools let a box stick out of its image by this many pixels.
_OVERHANG = 2
_SMALL_BYTES = 32 << 10


def upright(name: str, kind: Objects, values: Any, pictures: Any) -> Any:
    """The objects that fit only their photo's stored frame, turned with it. Those that may be in either are refused."""
    # YOLO's format is always for the upright photo.
    is_yolo = isinstance(kind, Boxes) and kind.normalized and kind.format == "cxcywh"
    if is_yolo or not isinstance(values, list) or not untouched(pictures, Encoded):
        return values
    for slot, page, can_choose in _turned_pages(pictures, values):
        fits_upright = _fits(kind, values[slot], turned_size(page.size, page.orientation))
        fits_stored = _fits(kind, values[slot], page.size)
        if fits_stored == fits_upright or getattr(kind, "normalized", False):
            if not can_choose:
                continue
            raise Refusal(
                f"the picture has the EXIF orientation {page.orientation}, and {name!r} may be for it turned or not. "
                "Pass exif=True to the reader if the objects were drawn on upright pictures, or exif=False if on the "
                "stored pixels."
            )
        if fits_stored:
            values[slot] = _turned(kind, values[slot], page)
    return values


def _turned_pages(pictures: Any, values: list[Array]) -> Iterator[tuple[int, Page, bool]]:
    """The slot and header of each turned photo that has objects, and whether its reader takes `exif=`."""
    for part in pictures.parts:
        files = part.pictures
        if files.options.exif is None and files.mode != "pillow":
            for slot, item in zip(part.slots.tolist(), _items(files), strict=True):
                # A file that does not open fails in its own column.
                with suppress(DataError):
                    if len(values[slot]) and (page := headers(item, files.options, [0])[1][0]).orientation != 1:
                        yield slot, page, not isinstance(files.options, FixedOptions)


def _items(files: Encoded) -> Sequence[str | bytes]:
    """Small files are read whole, which spares the decoder opening them again."""
    items: Sequence[str | bytes] = files.items
    with suppress(DataError):
        if len(files.held(np.arange(1))[0]) < _SMALL_BYTES:
            items = files.held(np.arange(len(items)))
    work.enter("cast")
    return items


def _fits(kind: Objects, objects: Array, size: tuple[int, int]) -> bool:
    if not isinstance(kind, Boxes | Keypoints):
        return objects.shape[1:] == size
    farthest = objects[:, 2:] if isinstance(kind, Boxes) else objects[..., :2]
    return bool((farthest <= np.add(size[::-1], _OVERHANG)).all())


def _turned(kind: Objects, objects: Array, page: Page) -> Array:
    if not isinstance(kind, Boxes | Keypoints):
        return np.ascontiguousarray(turned(objects.transpose(1, 2, 0), page.orientation).transpose(2, 0, 1))
    points = objects.reshape(-1, 2, 2) if isinstance(kind, Boxes) else objects[..., :2]
    frame, size = np.array([[*page.size, page.orientation]]), np.array([turned_size(page.size, page.orientation)])
    points = placed(points, frame, size).astype(np.float32)
    if isinstance(kind, Boxes):
        return np.sort(points, axis=1).reshape(-1, 4)
    return np.concatenate([points * (objects[..., 2:] > 0), objects[..., 2:]], axis=2)

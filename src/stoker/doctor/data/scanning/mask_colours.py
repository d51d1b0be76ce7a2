"""The colours that a dataset's masks were drawn in, beneath any blur or JPEG noise."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker.columns.kinds import Mask
from stoker.columns.pending import Pending
from stoker.core.errors import DataError
from stoker.core.values import Array, evenly_spread
from stoker.dataset.sources.masks import EncodedMasks
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.encoded import content_of
from stoker.kernels import pillow
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.codecs.picture_file import JPEG

_MASKS_READ = 256
_MOST_COLOURS = 256
#: A colour that was drawn fills squares of this side, and at least this share of its pixels lie in them.
_SIDE, _SOLID = 3, 0.1
#: How far JPEG moves a flat colour.
_NOISE = 24


def drawn_colours(parts: list[Part]) -> dict[Any, int] | None:
    """As `mask_colors`: grey levels keep their values, and colours are numbered from the darkest."""
    pixels, solid, noise = Counter[tuple[int, ...]](), Counter[tuple[int, ...]](), 0
    for content in (content for part in parts for content in _mask_files(part)):
        with contextlib.suppress(DataError):
            mask = pillow.decode(content, None, options=PixelOptions(pages="first"))
            colours = mask[..., :3] if mask.shape[2] > 2 else mask[..., :1].repeat(3, axis=2)
            codes = colours.astype(np.int64) @ [1 << 32, 1 << 16, 1]
            pixels.update(_counts(codes))
            solid.update(_counts(_within_squares(codes)))
            noise = max(noise, _NOISE * content.startswith(JPEG))
    drawn: list[tuple[int, ...]] = []
    for colour, count in solid.most_common(16 * _MOST_COLOURS):
        if count >= _SOLID * pixels[colour] and all(np.abs(np.subtract(colour, each)).max() > noise for each in drawn):
            drawn.append(colour)
            if len(drawn) > _MOST_COLOURS:
                return None
    if len(drawn) < 2:
        return None
    if all(len(set(colour)) == 1 for colour in drawn):
        return {colour[0]: colour[0] for colour in sorted(drawn)}
    return {colour: number for number, colour in enumerate(sorted(drawn))}


def _mask_files(part: Part) -> Iterator[bytes]:
    rows = evenly_spread(part.length, _MASKS_READ)
    for name in part.schema.named(Mask):
        for row in rows[:, None]:
            with contextlib.suppress(DataError):
                masks = part.raw.tree.read(row, name)[name]
                if isinstance(masks, Pending) and isinstance(files := masks.parts[0].pictures, EncodedMasks):
                    yield content_of(files.items[0])


def _within_squares(codes: Array) -> Array:
    if min(codes.shape) < _SIDE:
        return codes
    height, width = (side - _SIDE + 1 for side in codes.shape)
    corner = codes[:height, :width]
    same = [corner == codes[y : y + height, x : x + width] for y in range(_SIDE) for x in range(_SIDE)]
    return np.asarray(corner[np.all(same, axis=0)])


def _counts(codes: Array) -> dict[tuple[int, ...], int]:
    distinct, counts = (each.tolist() for each in np.unique(codes, return_counts=True))
    return {(code >> 32, code >> 16 & 0xFFFF, code & 0xFFFF): n for code, n in zip(distinct, counts, strict=True)}

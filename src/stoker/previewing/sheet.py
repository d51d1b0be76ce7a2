"""A picture of batches."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stoker.core.values import Array

_GAP = 4
_LINE = 18
_TINT = 0.45
_MOST_IN_LEGEND = 64


class Tile(NamedTuple):
    """uint8 RGB pixels, the words under them, and class numbers to lay over them."""

    pixels: Array
    label: str = ""
    mask: Array | None = None


def draw_sheet(rows: Sequence[tuple[str, Sequence[Tile]]], side: int, legend: Mapping[int, str] | None = None) -> Any:
    """A Pillow picture with a row for each caption and its tiles, each fitted into a square of `side`.

    `legend` names the mask values that are tinted.
    """
    from PIL import Image, ImageDraw, ImageFont

    colours = {number: _colour(place) for place, number in enumerate(legend or ())}
    listed = list((legend or {}).items())[:_MOST_IN_LEGEND]
    font = ImageFont.load_default(13)
    labelled = any(tile.label for _, tiles in rows for tile in tiles)
    across, down = side + _GAP, _LINE + side + _LINE * labelled + _GAP
    width = _GAP + max(max(across * len(tiles), int(font.getlength(caption)) + _GAP) for caption, tiles in rows)
    per_line = width // across
    sheet = Image.new("RGB", (width, down * len(rows) + _LINE * -(-len(listed) // per_line)), "white")
    draw = ImageDraw.Draw(sheet)

    def write(x: int, y: int, text: str, room: int) -> None:
        text = " ".join(text[:300].split())
        while font.getlength(text) > room and len(text) > 3:
            text = text[:-4] + "..."
        draw.text((x, y + 2), text, "black", font)

    for row, (caption, tiles) in enumerate(rows):
        write(_GAP, row * down, caption, width)
        for column, tile in enumerate(tiles):
            x, y, picture = _GAP + column * across, row * down + _LINE, _fitted(tile, side, colours)
            sheet.paste(picture, (x + (side - picture.width) // 2, y + (side - picture.height) // 2))
            write(x, y + side, tile.label, side)
    for place, (number, name) in enumerate(listed):
        x, y = _GAP + place % per_line * across, down * len(rows) + place // per_line * _LINE
        draw.rectangle((x, y + 3, x + 12, y + 15), colours[number])
        write(x + _LINE, y, name, side - _LINE)
    return sheet


def _colour(place: int) -> tuple[int, int, int]:
    """A bright colour, far from those before it."""
    hue, saturation, value = place * 0.381966 % 1, (1, 0.5, 1)[place // 5 % 3], (1, 1, 0.6)[place // 5 % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
    return red, green, blue


def _fitted(tile: Tile, side: int, colours: Mapping[int, tuple[int, int, int]]) -> Any:
    from PIL import Image

    height, width = tile.pixels.shape[:2]
    size = tuple(max(1, round(length * side / max(height, width))) for length in (width, height))
    # Small pictures are shown as the blocks that they are.
    filter = Image.Resampling.NEAREST if 2 * max(height, width) <= side else Image.Resampling.BILINEAR
    picture = Image.fromarray(np.ascontiguousarray(tile.pixels)).resize((size[0], size[1]), filter)
    if tile.mask is None:
        return picture
    mask = np.asarray(Image.fromarray(tile.mask.astype(np.int32)).resize(picture.size, Image.Resampling.NEAREST))
    numbers, places = np.unique(mask, return_inverse=True)
    tints = np.array([colours.get(number, (0, 0, 0)) for number in numbers.tolist()])[places.reshape(mask.shape)]
    pixels = np.asarray(picture)
    return Image.fromarray(np.where(mask[..., None], pixels + _TINT * (tints - pixels), pixels).astype(np.uint8))

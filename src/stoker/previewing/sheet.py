"""A picture of batches."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stoker.core.values import Array
from stoker.previewing.fonts import font_for
from stoker.previewing.objects import TINT, Colour, Drawn, colour_of, draw_objects

_GAP = 4
_LINE, _FONT = 18, 13
_MOST_IN_LEGEND, _WIDEST_IN_LEGEND = 64, 180


class Tile(NamedTuple):
    """uint8 RGB pixels, the words under them, and class numbers and objects to lay over them."""

    pixels: Array
    label: str = ""
    mask: Array | None = None
    objects: Sequence[Drawn] = ()


def draw_sheet(rows: Sequence[tuple[str, Sequence[Tile]]], side: int, legend: Mapping[int, str] | None = None) -> Any:
    """A Pillow picture with a row for each caption and its tiles, each fitted into a square of `side`.

    `legend` names the mask values that are tinted.
    """
    from PIL import Image, ImageDraw

    colours = {number: colour_of(place) for place, number in enumerate(legend or ())}
    classes = {each.name: each.colour for _, tiles in rows for tile in tiles for each in tile.objects if each.name}
    listed = [*((name, colours[n]) for n, name in (legend or {}).items()), *sorted(classes.items())][:_MOST_IN_LEGEND]
    labelled = any(tile.label for _, tiles in rows for tile in tiles)
    across, down = side + _GAP, _LINE + side + _LINE * labelled + _GAP
    longest = max(int(font_for(caption, _FONT).getlength(caption)) for caption, _ in rows)
    width = _GAP + max(longest + _GAP, *(across * len(tiles) for _, tiles in rows))
    cell = min(across, _WIDEST_IN_LEGEND)
    per_line = width // cell
    sheet = Image.new("RGB", (width, down * len(rows) + _LINE * -(-len(listed) // per_line)), "white")
    draw = ImageDraw.Draw(sheet)

    def write(x: int, y: int, text: str, room: int) -> None:
        text = " ".join(text[:300].split())
        font = font_for(text, _FONT)
        while font.getlength(text) > room and len(text) > 3:
            text = text[:-4] + "..."
        draw.text((x, y + 2), text, "black", font)

    for row, (caption, tiles) in enumerate(rows):
        write(_GAP, row * down, caption, width)
        for column, tile in enumerate(tiles):
            x, y, picture = _GAP + column * across, row * down + _LINE, fitted(tile, side, colours)
            sheet.paste(picture, (x + (side - picture.width) // 2, y + (side - picture.height) // 2))
            write(x, y + side, tile.label, side)
    for place, (name, colour) in enumerate(listed):
        x, y = _GAP + place % per_line * cell, down * len(rows) + place // per_line * _LINE
        draw.rectangle((x, y + 3, x + 12, y + 15), colour)
        write(x + _LINE, y, name, cell - _GAP - _LINE)
    return sheet


def fitted(tile: Tile, side: int, colours: Mapping[int, Colour]) -> Any:
    """The tile as a Pillow picture whose longer side is `side`. `colours` are those of its mask's values."""
    from PIL import Image

    height, width = tile.pixels.shape[:2]
    size = tuple(max(1, round(length * side / max(height, width))) for length in (width, height))
    # Small pictures are shown as the blocks that they are.
    filter = Image.Resampling.NEAREST if 2 * max(height, width) <= side else Image.Resampling.BILINEAR
    picture = Image.fromarray(np.ascontiguousarray(tile.pixels)).resize((size[0], size[1]), filter)
    if tile.objects:
        draw_objects(picture, tile.objects, (height, width))
    if tile.mask is None:
        return picture
    mask = np.asarray(Image.fromarray(tile.mask.astype(np.int32)).resize(picture.size, Image.Resampling.NEAREST))
    numbers, places = np.unique(mask, return_inverse=True)
    tints = np.array([colours.get(number, (0, 0, 0)) for number in numbers.tolist()])[places.reshape(mask.shape)]
    pixels = np.asarray(picture)
    return Image.fromarray(np.where(mask[..., None], pixels + TINT * (tints - pixels), pixels).astype(np.uint8))

"""Drawing a picture's objects: masks, boxes, keypoints and class names."""

import colorsys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stoker.core.values import Array
from stoker.previewing.fonts import font_for

Colour = tuple[int, int, int]

TINT = 0.45
_TAG_HEIGHT, _LONGEST_TAG, _DOT = 13, 20, 2.5


class Drawn(NamedTuple):
    """One object, in the pixels of its picture."""

    name: str
    colour: Colour
    box: Array | None = None
    keypoints: Array | None = None
    mask: Array | None = None


def colour_of(place: int) -> Colour:
    """A bright colour, far from those before it."""
    hue, saturation, value = place * 0.381966 % 1, (1, 0.5, 1)[place // 5 % 3], (1, 1, 0.6)[place // 5 % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
    return red, green, blue


def draw_objects(picture: Any, objects: Sequence[Drawn], size: Sequence[int]) -> None:
    """Draw on a Pillow picture that has been resized from this (height, width)."""
    from PIL import Image, ImageDraw

    scale, last = np.divide(picture.size, size[::-1]), np.subtract(picture.size, 1)
    draw = ImageDraw.Draw(picture)
    for each in objects:
        if each.mask is not None:
            mask = Image.fromarray(np.uint8(255 * TINT) * (each.mask != 0))
            picture.paste(each.colour, mask=mask.resize(picture.size, Image.Resampling.BOX))
    for each in objects:
        if each.box is not None and np.isfinite(each.box).all():
            corners = np.sort(each.box.reshape(2, 2), axis=0) * scale
            draw.rectangle(corners.clip(0, last).ravel().tolist(), outline=each.colour, width=2)
    tags: list[tuple[float, float, float]] = []
    for each in objects:
        if each.name and (corner := _corner(each)) is not None:
            name = " ".join(each.name.split())
            name = name if len(name) <= _LONGEST_TAG else f"{name[: _LONGEST_TAG - 3]}..."
            font = font_for(name, _TAG_HEIGHT - 2)
            width = font.getlength(name) + 3
            x, y = np.minimum(corner * scale - (0, _TAG_HEIGHT), last - (width, _TAG_HEIGHT)).clip(0).tolist()
            # In a crowd a name that would hide another is left out, and the legend tells its colour.
            if not any(x < right and left < x + width and abs(y - top) < _TAG_HEIGHT for left, right, top in tags):
                tags.append((x, x + width, y))
                draw.rectangle((x, y, x + width, y + _TAG_HEIGHT), each.colour)
                is_light = np.dot(each.colour, (0.3, 0.59, 0.11)) > 120
                draw.text((round(x) + 2, round(y)), name, "black" if is_light else "white", font)
    for each in objects:
        for number, (x, y, visibility) in enumerate(() if each.keypoints is None else each.keypoints.tolist()):
            # Each point has a colour of its own, so that a left and a right that were not swapped show.
            if visibility > 0 and np.isfinite(x + y):
                x, y = (x, y) * scale
                draw.ellipse((x - _DOT, y - _DOT, x + _DOT, y + _DOT), colour_of(number), "black")


def _corner(drawn: Drawn) -> Array | None:
    """The top left of an object."""
    if drawn.box is not None:
        points = drawn.box.reshape(2, 2)
    elif drawn.mask is not None:
        points = np.argwhere(drawn.mask)[:, ::-1]
    else:
        points = np.empty((0, 2)) if drawn.keypoints is None else drawn.keypoints[drawn.keypoints[:, 2] > 0, :2]
    return points.min(axis=0) if len(points) and np.isfinite(points).all() else None

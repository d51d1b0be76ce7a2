"""The same geometry done by stoker's kernels and by Pillow."""

import io

import numpy as np
from PIL import Image, ImageOps

from stoker import geometry
from stoker.columns.pending import Pending
from stoker.core.work import CURRENT, Work
from stoker.kernels.encoded import Encoded


def upright(content, mode="RGB"):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert(mode)


def random_moves(rng, height, width, longest=70):
    """A few crops (some sticking out), flips and resizes, as (name, arguments)."""
    moves = []
    for name in rng.choice(["crop", "crop", "flip", "flip", "resize", "resize", "overhang"], rng.integers(1, 5)):
        if name == "flip":
            moves.append(("flip", int(rng.integers(2))))
        elif name == "resize":
            height, width = rng.integers(1, longest, 2).tolist()
            moves.append(("resize", height, width, str(rng.choice(["bilinear", "lanczos", "bicubic", "nearest"]))))
        else:
            margin = 9 if name == "overhang" else 0
            top, bottom = sorted(rng.choice(np.arange(-margin, height + margin + 1), 2, replace=False).tolist())
            left, right = sorted(rng.choice(np.arange(-margin, width + margin + 1), 2, replace=False).tolist())
            height, width = bottom - top, right - left
            moves.append(("crop", top, left, height, width))
    return moves


def by_pillow(picture, moves):
    for name, *arguments in moves:
        if name == "flip":
            picture = ImageOps.mirror(picture) if arguments[0] else ImageOps.flip(picture)
        elif name == "resize":
            picture = picture.resize(arguments[1::-1], Image.Resampling[arguments[2].upper()])
        else:
            top, left, height, width = arguments
            picture = picture.crop((left, top, left + width, top + height))
    return np.atleast_3d(np.asarray(picture))


def moved(pending, moves):
    def draw(sizes, slots):
        for name, *arguments in moves:
            if name == "flip":
                record = geometry.Flip(sizes, arguments[0] - 2, np.ones(len(slots), bool))
            elif name == "resize":
                record = geometry.Resize(sizes, np.reshape(arguments[:2], (2, 1)), arguments[2])
            else:
                record = geometry.Crop(sizes, *np.reshape(arguments, (2, 2, 1))[::-1])
            sizes = record.after
            yield record

    return pending.then(draw, "test")


def decoded(contents, moves=(), **options):
    """The pictures, and how many took each decoder."""
    work = Work()
    token = CURRENT.set(work)
    try:
        return moved(Pending.of(Encoded(contents, **options), len(contents)), moves).realize(), work.counts
    finally:
        CURRENT.reset(token)

"""Small files, and random programs on them, to run with plain Pillow and inside `lazily()`."""

import copy
import io
import pickle
import random
import re
import warnings
from functools import cache

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps, ImageStat, PngImagePlugin

from stoker.integrations.pillow import lazily


def photo(width=112, height=90, seed=0):
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (9, 9, 3), np.uint8)).resize((width, height))
    return Image.fromarray((np.asarray(coarse) + rng.normal(0, 12, (height, width, 3))).clip(0, 255).astype(np.uint8))


def encoded(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112], tags[0x010F] = orientation, "maker"
    return tags.tobytes()


def with_text_after_pixels(png, *more):
    tail = io.BytesIO()
    PngImagePlugin.putchunk(tail, b"tEXt", b"note\0late")
    for chunk in more:
        PngImagePlugin.putchunk(tail, *chunk)
    return png[:-12] + tail.getvalue() + png[-12:]


@cache
def files():
    rgb, other = photo(), photo(75, 131, 1)
    grey, palette, clear = rgb.convert("L"), rgb.quantize(20), rgb.copy()
    clear.putalpha(grey)
    return {
        "plain.jpg": encoded(rgb, "JPEG"),
        "tall.jpg": encoded(other, "JPEG"),
        "full.jpg": encoded(other, "JPEG", quality=95, subsampling=0, dpi=(300, 200), comment=b"hello"),
        "profile.jpg": encoded(rgb, "JPEG", icc_profile=b"colours" * 40, optimize=True),
        "restarts.jpg": encoded(rgb, "JPEG", restart_marker_blocks=5),
        "trailing.jpg": encoded(rgb, "JPEG") + b"\xff\xc0 more",
        "grey.jpg": encoded(grey, "JPEG"),
        "turned.jpg": encoded(rgb, "JPEG", exif=exif(6)),
        "mirrored.jpg": encoded(other, "JPEG", exif=exif(2)),
        "bad-exif.jpg": encoded(rgb, "JPEG", exif=exif(3)[:-9]),
        "progressive.jpg": encoded(rgb, "JPEG", progressive=True),
        "cmyk.jpg": encoded(rgb.convert("CMYK"), "JPEG"),
        "pair.mpo": encoded(rgb, "MPO", save_all=True, append_images=[other]),
        "tiny.jpg": encoded(photo(12, 9), "JPEG"),
        "plain.png": encoded(rgb, "PNG"),
        "long.png": encoded(photo(210, 160), "PNG"),
        "grey.png": encoded(grey, "PNG"),
        "keyed.png": encoded(rgb, "PNG", transparency=rgb.getpixel((3, 3))),
        "late-text.png": with_text_after_pixels(encoded(rgb, "PNG")),
        "late-exif.png": with_text_after_pixels(encoded(rgb, "PNG"), (b"eXIf", exif(6)[6:])),
        "grey-alpha.png": encoded(clear.convert("LA"), "PNG"),
        "palette.png": encoded(palette, "PNG", bits=8),
        "few-bits.png": encoded(rgb.quantize(4), "PNG"),
        "clear-palette.png": encoded(palette, "PNG", transparency=bytes(range(20))),
        "alpha.png": encoded(clear, "PNG"),
        "deep.png": encoded(Image.fromarray(np.asarray(grey).astype(np.uint16) * 201), "PNG"),
        "moving.png": encoded(rgb, "PNG", save_all=True, append_images=[ImageOps.mirror(rgb)]),
        "plain.webp": encoded(rgb, "WEBP"),
        "exact.webp": encoded(other, "WEBP", lossless=True, exif=exif(8)),
        "alpha.webp": encoded(clear, "WEBP"),
        "moving.webp": encoded(rgb, "WEBP", save_all=True, append_images=[ImageOps.mirror(rgb)]),
        "plain.bmp": encoded(rgb, "BMP"),
    }


def box(picture, rng):
    (width, height), spill = picture.size, rng.choice([0, 0, 0, 20])
    left, right = sorted(rng.randint(-spill, width + spill) for _ in "ab")
    top, bottom = sorted(rng.randint(-spill, height + spill) for _ in "ab")
    sides = left, top, right, bottom
    odd = [list(sides), tuple(side + 0.5 for side in sides), tuple(np.array(sides)), np.array(sides), sides[::-1], None]
    return sides if rng.random() < 0.8 else rng.choice([*odd, sides[:3], (0, 0, width, height), (*sides[:3], np.nan)])


def size(picture, rng):
    sides = rng.choice([picture.width, rng.randint(1, 150), rng.randint(40, 150)]), rng.randint(1, 150)
    odd = [picture.size, list(sides), np.array(sides), tuple(np.array(sides)), (0, 5), (-1, 5), (9.0, 9.0), 7]
    return sides if rng.random() < 0.85 else rng.choice(odd)


def through_access(picture, rng):
    access = picture.load()
    rng.choice([picture.copy, picture.close, lambda: picture.thumbnail((30, 30)), picture.load])()
    access[0, 0] = 7
    return access[0, 0], access[-1, -1]


def leave(picture, rng):
    with picture:
        return picture.size


def overwritten(array):
    before = array.copy(), array.flags.writeable
    if array.flags.writeable:
        array[...] = 0
    return before


def through_array(picture, rng):
    array = np.array(picture)
    made = Image.fromarray(array[::-1] if rng.random() < 0.3 else array)
    array[...] = 1
    return made


RECORDED = [
    lambda p, r: p.convert(r.choice(["RGB", "RGB", "L", None])),
    lambda p, r: p.crop(box(p, r)),
    lambda p, r: p.crop(box=box(p, r)),
    lambda p, r: p.resize(size(p, r), r.choice([0, 1, 2, 3, Image.Resampling.BILINEAR])),
    lambda p, r: p.resize(size=size(p, r), resample=r.choice([None, 0, 2, 4, 5, 99, "x"])),
    lambda p, r: p.transpose(r.choice([0, 0, 1, *Image.Transpose, 9])),
    lambda p, r: r.choice([p.copy, lambda: copy.copy(p), lambda: p.rotate(90, expand=True)])(),
    lambda p, r: ImageOps.expand(p, r.choice([3, (2, 5), (1, 0, 4, 9), -2, [1, 2]]), r.choice([0, 0, (0, 0, 0), 9])),
    lambda p, r: ImageOps.expand(p, border=(4, 3, 2, 1), fill=r.choice([0, (0,), "red", (1, 2, 3)])),
    lambda p, r: ImageOps.exif_transpose(p),
    lambda p, r: p.load() is None,
    lambda p, r: overwritten(r.choice([np.array, np.asarray])(p)),
    through_array,
]
OTHERS = [
    lambda p, r: p.convert(r.choice(["RGBA", "1", "P", "F", "HSV", "YCbCr", "nonsense"])),
    lambda p, r: p.convert("L", (0.3, 0.3, 0.3, 0)),
    lambda p, r: p.resize((40, 30), 2, (1, 1, p.width, p.height)),
    lambda p, r: p.resize((9, 9), reducing_gap=r.choice([2.0, 0.5])),
    lambda p, r: p.thumbnail((r.randint(10, 200), 50)),
    lambda p, r: p.draft(r.choice(["RGB", "L", None]), r.choice([(30, 30), (500, 500), None])),
    lambda p, r: p.reduce(2),
    lambda p, r: p.rotate(r.uniform(0, 360), r.choice([0, 2, 3])),
    lambda p, r: p.filter(r.choice([ImageFilter.GaussianBlur(1.2), ImageFilter.SHARPEN])),
    lambda p, r: p.point(lambda value: 255 - value),
    lambda p, r: r.choice(p.split()),
    lambda p, r: p.getchannel(0),
    lambda p, r: p.quantize(8),
    lambda p, r: p.paste(r.randint(0, 255), (2, 2, 30, 30)),
    lambda p, r: p.paste(p.transpose(0), (5, 5)),
    lambda p, r: p.putpixel((0, 0), 3),
    lambda p, r: p.putalpha(100),
    lambda p, r: p.putpalette(list(range(255, -1, -1)) * 3, r.choice(["RGB", "RGB;L"])),
    lambda p, r: p.putdata([1, 2, 3]),
    lambda p, r: p.frombytes(bytes(p.width * p.height * 4)),
    lambda p, r: ImageDraw.Draw(p).line((0, 0, 50, 40), 200, 3),
    lambda p, r: ImageOps.exif_transpose(p, in_place=True),
    lambda p, r: r.choice([ImageOps.fit, ImageOps.pad, ImageOps.contain])(p, (50, 40)),
    lambda p, r: r.choice([ImageOps.autocontrast, ImageOps.equalize, ImageOps.grayscale, ImageOps.mirror])(p),
    lambda p, r: r.choice([ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness])(p).enhance(1.3),
    lambda p, r: Image.blend(p, p.transpose(1), 0.3),
    lambda p, r: ImageChops.difference(p, p.copy()),
    lambda p, r: ImageStat.Stat(p).mean,
    lambda p, r: getattr(p, r.choice(["histogram", "getbbox", "getextrema", "getpalette", "getbands", "entropy"]))(),
    lambda p, r: p.getpixel((0, 0)),
    lambda p, r: p.tobytes("raw", r.choice(["BGR", "L"])),
    lambda p, r: dict(p.getexif()),
    lambda p, r: p.info.update(transparency=5 if len(p.getbands()) == 1 else (1, 2, 3)),
    lambda p, r: p.info.update(note=[r.random()]),
    lambda p, r: (p.im.size, p.im.mode),
    lambda p, r: bool(p.readonly),
    lambda p, r: getattr(p, r.choice(["text", "n_frames", "quantization", "layer", "applist", "tile", "filename"])),
    lambda p, r: (p == p.copy(), p.copy() == p.copy().rotate(180).rotate(180), p.copy() == Image.new("L", (1, 1))),
    lambda p, r: pickle.loads(pickle.dumps(p, r.choice([2, 5]))),
    lambda p, r: copy.deepcopy(p),
    lambda p, r: encoded(p, "BMP"),
    lambda p, r: encoded(p, "JPEG", quality=r.choice([80, "keep"])),
    lambda p, r: p.seek(r.choice([0, 1])),
    lambda p, r: p.verify(),
    lambda p, r: p.close(),
    leave,
    through_access,
]


def described(value):
    """What can be seen of a value without asking for a picture's pixels."""
    if isinstance(value, Image.Image):
        has_file = getattr(value, "fp", None) is not None
        return type(value), value.mode, value.size, value.format, repr(value.info), has_file, described(repr(value))
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.dtype == object or value.tobytes()
    if isinstance(value, tuple):
        return tuple(map(described, value))
    return re.sub("0x[0-9A-Fa-f]+", "", value) if isinstance(value, str) else value


def outcome(call, *args):
    """A call's result, and a record of it, or of its error, with its warnings."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)
        try:
            result = call(*args)
        except Exception as error:
            result = type(error), str(error)
    return result, (described(result), [(each.category, str(each.message)) for each in warned])


def pixels(picture):
    return picture.tobytes(), picture.getpalette(), picture


def run(seed, opener, steps=9):
    """The records of a random program on the picture that `opener` gives, and on those made from it."""
    rng = random.Random(seed)
    picture, record = outcome(opener)
    pictures, records = [picture] if isinstance(picture, Image.Image) else [], [record]
    for _ in range(steps if pictures else 0):
        call = rng.choice(RECORDED if rng.random() < 0.75 else OTHERS)
        result, record = outcome(call, pictures[-1] if rng.random() < 0.65 else rng.choice(pictures), rng)
        records.append((call.__code__.co_firstlineno, record))
        if isinstance(result, Image.Image):
            pictures.append(result)
    rng.shuffle(pictures)
    return records + [outcome(pixels, picture)[1] for picture in pictures]


def difference(got, expected):
    """The first part of two records that differs."""
    if type(got) is type(expected) and isinstance(got, dict):
        return difference(sorted(got.items()), sorted(expected.items()))
    if type(got) is type(expected) and isinstance(got, (list, tuple)):
        for mine, theirs in zip(got, expected, strict=False):
            if mine != theirs:
                return f"{mine!r:.40} ... {difference(mine, theirs)}"
    return f"{got!r:.300} is not {expected!r:.300}"


def assert_as_pillow(program, *args):
    """Run a program both ways, and give the tally of the lazy run."""
    expected = outcome(program, *args)[1]
    with lazily() as tally:
        got = outcome(program, *args)[1]
    assert got == expected, difference(got, expected)
    return tally

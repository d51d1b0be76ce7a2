"""Writing small picture files, and reading them back with `read_images`."""

import ast
import re
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps

from stoker import read_images
from tests.kernels.jpegs import oriented
from tests.samples import encoded


def only_image(path, **options):
    return read_images(path, **options)[0]["image"]


def pasted(error, name, number=0):
    """An argument as an error's message spells it."""
    found = re.findall(rf'{name}=(\{{[^}}]*\}}|\[[^\]]*\]|"[^"]*"|\w+)', str(error.value))[number]
    return {name: eval(found) if " for " in found else ast.literal_eval(found)}


def noise(shape, dtype, seed=0):
    """Values of every size that the type holds, with its extremes."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        values = (rng.standard_normal(shape) * 1000).astype(dtype)
        values.flat[:4] = np.nan, np.inf, np.finfo(dtype).min, np.finfo(dtype).tiny
        return values
    values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return values


def png(values, bits, colour_type, **chunks):
    """A PNG of the depths that Pillow does not write, by the specification."""
    height, width = values.shape[:2]
    if bits == 16:
        rows = values.astype(">u2").reshape(height, -1).view(np.uint8)
    else:
        rows = np.unpackbits(values.astype(np.uint8)[..., None], axis=-1)[..., 8 - bits :]
        rows = np.packbits(rows.reshape(height, -1), axis=1)
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name.encode() + data + struct.pack(">I", zlib.crc32(name.encode() + data))
        for name, data in parts.items()
    )


def corner(height, width):
    """A mask that no turn or mirroring leaves as it is."""
    mask = np.zeros((height, width), np.uint8)
    mask[: height // 2, : width // 4] = 1
    return mask


def shown(pixels, orientation):
    """Stored pixels as Pillow turns them upright."""
    picture = Image.fromarray(pixels)
    picture.getexif()[0x0112] = orientation
    return np.asarray(ImageOps.exif_transpose(picture))


def photo_of(mask, orientation=1, format="JPEG"):
    """A file that is white where the mask is not 0."""
    return encoded(np.dstack([(mask > 0) * np.uint8(255)] * 3), format, exif=oriented(orientation), quality=95)


def assert_aligned(image, mask):
    assert np.array_equal(image[..., 0] > 127, mask > 0)

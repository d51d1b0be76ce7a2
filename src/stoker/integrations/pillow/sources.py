"""Where a lazy picture's pixels come from: an array, or a JPEG that is yet to be decoded. Neither ever changes."""

import io
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.pictures import Decoded, Finish

Axis = tuple[int, int, int, int, int, int, int, int, int]

_SLOT = np.zeros(1, np.int64)
_NO_LIMIT = 1 << 62
_BYTES = Finish("nearest")
#: An EXIF segment with orientation 5. The decoder follows a file's first one.
_SWAPPING = bytes.fromhex("ffe1 0022 457869660000 4d4d002a00000008 0001 0112 0003 00000001 00050000 00000000")


def whole(length: int) -> Axis:
    """The row of a geometry table that leaves an axis as it is."""
    return 0, length, 0, length, 0, length, 0, 0, length


class Source:
    """A (height, width, channels) array, or the content of a JPEG that Pillow could not fail to decode.

    A JPEG is decoded to `shape`: to grey if that has one channel, and with its axes swapped if `swapped`.
    """

    __slots__ = ("data", "shape", "swapped", "uses")

    #: How often the latest JPEG was used. A program that takes several views of one photo does so of the next too.
    latest = [0]  # noqa: RUF012

    def __init__(self, data: Array | bytes, shape: tuple[int, ...], swapped: bool = False) -> None:
        self.data, self.shape, self.swapped, self.uses = data, shape, swapped, [0]

    @property
    def nbytes(self) -> int:
        data = self.data
        return len(data) if isinstance(data, bytes) else data.nbytes

    def render(self, axes: tuple[Axis, Axis], finish: Finish, out: Array, channels: int) -> None:
        """Write a part. Only a JPEG's first use decodes no more than that part."""
        data, table = self.data, np.array((axes,), np.int32)
        self.uses[0] += 1
        if isinstance(data, bytes) and self.uses[0] == 1:
            before, Source.latest = Source.latest, self.uses
            # The decoder cannot make three channels of the grey of a colour photo.
            if before[0] < 2 and channels == self.shape[2] and _render_jpeg(data, self.swapped, table, finish, out):
                return
        array = self.array()
        if channels != self.shape[2]:
            array = np.broadcast_to(array, (*self.shape[:2], channels))
        Decoded([array], _SLOT).render(table, finish, [out])

    def array(self) -> Array:
        """All the pixels, only to be read."""
        data = self.data
        if isinstance(data, bytes):
            pixels = np.empty(self.shape, np.uint8)
            table = np.array(((whole(self.shape[0]), whole(self.shape[1])),), np.int32)
            if not _render_jpeg(data, self.swapped, table, _BYTES, pixels):
                picture = _PlainJpeg(io.BytesIO(data)).convert("L" if self.shape[2] == 1 else "RGB")
                pixels = array_of(picture.transpose(Image.Transpose.TRANSPOSE) if self.swapped else picture)
            data = self.data = pixels
        return data


class _PlainJpeg(JpegImagePlugin.JpegImageFile):
    """Subclasses are never made lazy."""


def sound_jpeg(content: bytes, scan: int) -> tuple[int, int, int] | None:
    """The shape of a JPEG that the native decoder takes, if no marker but restarts lies between `scan` and its end.

    libjpeg only warns of any other damage, so Pillow would load such a file without an error.
    """
    height, width, channels = native.engine().open([content], False, 0, _NO_LIMIT, False)
    stream = np.frombuffer(content, np.uint8)[scan:]
    markers = stream[1:].take((stream[:-1] == 0xFF).nonzero()[0]).tobytes()
    is_whole = markers.translate(None, b"\0\xd0\xd1\xd2\xd3\xd4\xd5\xd6\xd7").startswith(b"\xd9")
    return (height, width, channels) if channels and is_whole else None


def _render_jpeg(content: bytes, swapped: bool, table: Array, finish: Finish, out: Array) -> bool:
    """False if its stream proves irregular."""
    engine = native.engine()
    engine.open([content[:2] + _SWAPPING + content[2:] if swapped else content], False, 0, _NO_LIMIT, swapped)
    return not engine.render_jpegs([0], [1], table, [out], *finish.native_arguments())[0]


def array_of(picture: Image.Image) -> Array:
    """A copy of the pixels of a real L or RGB picture, only to be read."""
    return np.frombuffer(picture.tobytes(), np.uint8).reshape(picture.height, picture.width, -1)


def real_picture(array: Array, mode: str | None = None) -> Any:
    """A plain Pillow picture with a copy of these pixels."""
    picture = Image.new(mode or ("L" if array.shape[2] == 1 else "RGB"), array.shape[1::-1], None)
    picture.frombytes(np.ascontiguousarray(array).data)
    return picture

"""Where a lazy picture's pixels come from: an array, or a JPEG that is yet to be decoded. Neither ever changes."""

import io
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.jpegs import Jpegs
from stoker.kernels.pictures import Decoded, Finish

Axis = tuple[int, int, int, int, int, int, int, int, int]

_SLOT = np.zeros(1, np.int64)
_NO_LIMIT = 1 << 62
_BYTES = Finish("nearest")


def whole(length: int) -> Axis:
    """The row of a geometry table that leaves an axis as it is."""
    return 0, length, 0, length, 0, length, 0, 0, length


class Source:
    """A (height, width, channels) array, or the content of a JPEG that Pillow could not fail to decode."""

    __slots__ = ("data", "shape", "uses")

    #: How often the latest JPEG was used. A program that takes several views of one photo does so of the next too.
    latest = [0]  # noqa: RUF012

    def __init__(self, data: Array | bytes, shape: tuple[int, ...]) -> None:
        self.data, self.shape, self.uses = data, shape, [0]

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
            if before[0] < 2:
                _render_jpeg(data, table, finish, out, channels)
                return
        _render_array(self.array(), table, finish, out, channels)

    def array(self) -> Array:
        """All the pixels, only to be read."""
        data = self.data
        if isinstance(data, bytes):
            pixels = np.empty(self.shape, np.uint8)
            table = np.array(((whole(self.shape[0]), whole(self.shape[1])),), np.int32)
            _render_jpeg(data, table, _BYTES, pixels, self.shape[2])
            data = self.data = pixels
        return data


def sound_jpeg(content: bytes, scan: int) -> tuple[int, int, int] | None:
    """The shape of a JPEG that the native decoder takes, if no marker but restarts lies between `scan` and its end.

    libjpeg only warns of any other damage, so Pillow would load such a file without an error.
    """
    height, width, channels = native.engine().open([content], False, 0, _NO_LIMIT, False)
    stream = np.frombuffer(content, np.uint8)[scan:]
    markers = stream[1:].take((stream[:-1] == 0xFF).nonzero()[0]).tobytes()
    is_whole = markers.translate(None, b"\0\xd0\xd1\xd2\xd3\xd4\xd5\xd6\xd7").startswith(b"\xd9")
    return (height, width, channels) if channels and is_whole else None


def _render_jpeg(content: bytes, table: Array, finish: Finish, out: Array, channels: int) -> None:
    engine = native.engine()
    engine.open([content], False, 0, _NO_LIMIT, False)
    Jpegs(engine, _SLOT, _SLOT, channels, lambda _: _with_channels(_by_pillow(content), channels)).render(
        table, finish, [out]
    )


def _render_array(array: Array, table: Array, finish: Finish, out: Array, channels: int) -> None:
    Decoded([_with_channels(array, channels)], _SLOT).render(table, finish, [out])


def _with_channels(array: Array, channels: int) -> Array:
    if array.shape[2] == channels:
        return array
    if channels == 3:
        return np.broadcast_to(array, (*array.shape[:2], 3))
    return np.asarray(real_picture(array).convert("L"))[..., None]


class _PlainJpeg(JpegImagePlugin.JpegImageFile):
    """Subclasses are never made lazy."""


def _by_pillow(content: bytes) -> Array:
    return np.atleast_3d(np.asarray(_PlainJpeg(io.BytesIO(content))))


def real_picture(array: Array) -> Any:
    """A plain Pillow picture with a copy of these pixels."""
    picture = Image.new("L" if array.shape[2] == 1 else "RGB", array.shape[1::-1], None)
    picture.frombytes(np.ascontiguousarray(array).data)
    return picture

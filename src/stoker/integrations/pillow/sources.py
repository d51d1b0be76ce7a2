"""Where a lazy picture's pixels come from: an array, or a JPEG that is yet to be decoded. Neither ever changes."""

import io
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from stoker.core.values import Array
from stoker.integrations.pillow.scope import THREAD
from stoker.kernels import native
from stoker.kernels.pictures import Decoded, Finish

Axis = tuple[int, int, int, int, int, int, int, int, int]

_BYTES = Finish("nearest")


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
        self.shape, self.swapped, self.uses = shape, swapped, [0]
        self._hold(data)

    def _hold(self, data: Array | bytes) -> None:
        self.data = data
        if scope := THREAD.scope:
            scope.bytes += self.nbytes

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
        Decoded([array]).render(table, finish, [out])

    def array(self) -> Array:
        """All the pixels, only to be read."""
        data = self.data
        if isinstance(data, bytes):
            pixels = np.empty(self.shape, np.uint8)
            table = np.array(((whole(self.shape[0]), whole(self.shape[1])),), np.int32)
            if not _render_jpeg(data, self.swapped, table, _BYTES, pixels):
                picture = _PlainJpeg(io.BytesIO(data)).convert("L" if self.shape[2] == 1 else "RGB")
                pixels = array_of(picture.transpose(Image.Transpose.TRANSPOSE) if self.swapped else picture)
            self._hold(data := pixels)
        return data


class _PlainJpeg(JpegImagePlugin.JpegImageFile):
    """Subclasses are never made lazy."""


def _render_jpeg(content: bytes, swapped: bool, table: Array, finish: Finish, out: Array) -> bool:
    """False if its stream proves irregular."""
    return native.engine().render_jpeg(content, swapped, table, [out], *finish.native_arguments())


def array_of(picture: Image.Image) -> Array:
    """A copy of the pixels of a real L or RGB picture, only to be read."""
    return np.frombuffer(picture.tobytes(), np.uint8).reshape(picture.height, picture.width, -1)


def real_picture(array: Array, mode: str | None = None) -> Any:
    """A plain Pillow picture with a copy of these pixels."""
    picture = Image.new(mode or ("L" if array.shape[2] == 1 else "RGB"), array.shape[1::-1], None)
    picture.frombytes(np.ascontiguousarray(array).data)
    return picture

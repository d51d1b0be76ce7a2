"""Reading one image, for code that does its own loading."""

import os
from typing import Any, Literal

import numpy as np

from stoker.columns.action import NO_KEYS
from stoker.core.arguments import one_of
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.encoded import Encoded
from stoker.kernels.geometry import Geometry
from stoker.kernels.pictures import Decoded, Finish, Group
from stoker.transforms.geometry.resize import Resize

_ONLY_ROW = np.arange(1)
_USUAL = PixelOptions()


def imread(
    source: str | os.PathLike[str] | bytes,
    mode: Literal["RGB", "BGR", "L"],
    *,
    size: int | tuple[int, int] | None = None,
    **options: Any,
) -> Array:
    """Decode one image to a uint8 array, with the pixels that `read_images` gives.

    A photo is turned upright, as in `cv2.imread`. Unlike there, transparent pixels are laid on white, and a missing or
    damaged file raises `DataError`. It may be called from many threads at once.

    Args:
        source: A local file's path, or its content.
        mode: "RGB", or "BGR" for code that called `cv2.imread`, give (height, width, 3). "L" gives (height, width).
        size: Resize as `T.Resize` does, in the same pass: to (height, width), or the shorter side to one number.
        options: `exif`, `background`, `pages` and `bands`, as in `read_images`. `background=None` drops alpha, as
            OpenCV does.

    >>> imread(b"P6 2 1 255 \\xff\\0\\0\\0\\0\\xff", "BGR").tolist()
    [[[0, 0, 255], [255, 0, 0]]]
    """
    one_of("mode", mode, ("RGB", "BGR", "L"))
    item: Any = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else os.fsdecode(source)
    resize = None if size is None else Resize(size)
    if size is not None and np.size(size) > 2:
        raise ValueError(f"size must be one number or (height, width); got {size!r}.")
    encoded = Encoded([item], "L" if mode == "L" else "RGB", options=_checked(options, mode) if options else _USUAL)
    try:
        _, group = next(encoded.groups(_ONLY_ROW))
        geometry = Geometry(group.sizes)
        if resize is not None:
            geometry.resize(next(resize.draw(geometry.sizes, NO_KEYS)).after, "bilinear")
        pixels = _rendered(group, geometry, channels_first=mode == "BGR")
    except DataError as error:
        raise type(error)(f"{item if isinstance(item, str) else 'the image'}: {error}") from error
    if mode == "BGR":
        # The kernel joins planes several times as fast as NumPy reverses channels.
        planes = Decoded([pixels[::-1].transpose(1, 2, 0)])
        return _rendered(planes, Geometry(planes.sizes), channels_first=False)
    return pixels[..., 0] if mode == "L" else pixels


def _checked(options: dict[str, Any], mode: str) -> PixelOptions:
    for name in options.keys() - {"exif", "background", "pages", "bands"}:
        raise TypeError(f"imread() got an unexpected keyword argument {name!r}")
    one_of("pages", options.get("pages"), (None, "first", "channels"))
    checked = PixelOptions(**options)
    checked.check_mode(mode)
    return checked


def _rendered(group: Group, geometry: Geometry, channels_first: bool) -> Array:
    size = geometry.sizes[:, 0].tolist()
    out = np.empty((group.channels, *size) if channels_first else (*size, group.channels), np.uint8)
    group.render(geometry.rows(), Finish(geometry.filter or "nearest", channels_first=channels_first), [out])
    return out

"""Reading one image, for code that does its own loading.

It joins the decoders as `kernels/encoded.py` does for a batch, whose planning costs more than a small image's pixels.
"""

import os
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stoker.columns.action import NO_KEYS
from stoker.core.arguments import one_of
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.kernels import native, pillow
from stoker.kernels.codecs.colours import contiguous, pixels_in
from stoker.kernels.codecs.direct.group import channels_as_stored, with_channels
from stoker.kernels.codecs.direct.opening import still_of
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.geometry import Geometry
from stoker.kernels.jpegs import Jpegs
from stoker.kernels.pictures import Decoded, Finish, Group
from stoker.transforms.geometry.resize import Resize

_RESIZING, _COPYING = Finish("bilinear"), Finish("nearest")
_ONLY_SLOT, _BGR = np.arange(1), np.array([2, 1, 0])
#: NumPy has moved so many before the fused kernel is called.
_FEW_VALUES = 8192


def imread(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview | Array,
    mode: Literal["RGB", "BGR", "L"],
    *,
    size: int | tuple[int, int] | None = None,
    **options: Any,
) -> Array:
    """Decode one image to a new uint8 array, with the pixels that `read_images` gives.

    A photo is turned upright, as in `cv2.imread`. Unlike there, transparent pixels are laid on white, and the result
    is never None: a missing file raises `FileNotFoundError`, and a damaged one `DataError`. It may be called from many
    threads at once.

    Args:
        source: A local file's path, or its content: bytes, or a flat uint8 array as `cv2.imdecode` takes.
        mode: "RGB", or "BGR" for code that called `cv2.imread`, give (height, width, 3). "L" gives (height, width).
        size: Resize as `T.Resize` does, in the same pass: to (height, width), or the shorter side to one number.
            `cv2.resize` takes the width first, and does not antialias.
        options: `exif`, `background`, `pages` and `bands`, as in `read_images`. `background=None` drops alpha, as
            OpenCV does.

    >>> imread(b"P6 2 1 255 \\xff\\0\\0\\0\\0\\xff", "BGR").tolist()
    [[[0, 0, 255], [255, 0, 0]]]
    """
    one_of("mode", mode, ("RGB", "BGR", "L"))
    resize = None if size is None else _call_cached(_resize, size=size)
    checked = _call_cached(_options, **options)
    checked.check_mode(mode)
    item = _item(source)
    try:
        pixels = _pixels(_opened(item, "L" if mode == "L" else "RGB", checked), resize, mode == "BGR")
    except DataError as error:
        raise type(error)(f"{item if isinstance(item, str) else 'the image'}: {error}") from error
    return pixels[..., 0] if mode == "L" else pixels


def _call_cached(function: Any, **arguments: Any) -> Any:
    try:
        return function(**arguments)
    except TypeError:  # A list cannot be a cache's key. Any other error comes again.
        pass
    return function.__wrapped__(**arguments)


@lru_cache(64, typed=True)
def _resize(size: Any) -> Resize:
    if np.size(size) > 2:
        raise ValueError(f"size must be one number or (height, width); got {size!r}.")
    return Resize(size)


@lru_cache(64, typed=True)
def _options(**options: Any) -> PixelOptions:
    for name in options.keys() - {"exif", "background", "pages", "bands"}:
        raise TypeError(f"imread() got an unexpected keyword argument {name!r}")
    one_of("pages", options.get("pages"), (None, "first", "channels"))
    return PixelOptions(**options)


def _item(source: Any) -> str | bytes:
    """A path as str, or a content as bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    if not isinstance(source, np.ndarray):
        raise TypeError(f"imread takes a path or bytes, such as an open file's read(); got {type(source).__name__}.")
    if source.dtype != np.uint8 or source.squeeze().ndim > 1:
        raise TypeError(f"a file's content is a flat uint8 array; got {source.dtype} shaped {source.shape}.")
    return source.tobytes()


def _opened(item: str | bytes, mode: str, options: PixelOptions) -> Group:
    decode, content = partial(pillow.decode, mode=mode, options=options), item
    engine = None if options.bands else native.engine()
    if engine:
        *size, is_jpeg = engine.open([item], isinstance(item, str), 0, pillow.pixel_limit(), options.exif is not False)
        if is_jpeg:
            return Jpegs(engine, _ONLY_SLOT, np.array([size]), len(mode), decode)
        content = engine.content(0) or item
    if isinstance(content, str):
        content = Path(content).read_bytes()
    if engine and (still := still_of(content)) and (stored := still.whole()) is not None:
        if channels := channels_as_stored(still.form, mode, options):
            return Decoded([with_channels(stored, still.form, channels)])
        return Decoded([pixels_in(still.page(stored), mode, options)])
    return Decoded([decode(content)])


def _pixels(group: Group, resize: Resize | None, reverse_channels: bool) -> Array:
    pixels = _rendered(group, resize) if resize or not isinstance(group, Decoded) else group.arrays[0]
    if reverse_channels and pixels.size <= _FEW_VALUES:
        return pixels.take(_BGR, 2)
    if reverse_channels:
        return _rendered(Decoded([pixels[..., ::-1]], None if resize else group.sizes), None)
    pixels = contiguous(pixels)
    return pixels if pixels.flags.writeable else pixels.copy()


def _rendered(group: Group, resize: Resize | None) -> Array:
    table, size = _planned(*group.sizes.tolist()[0], resize)
    out = np.empty((*size, group.channels), np.uint8)
    group.render(table, _RESIZING if resize else _COPYING, [out])
    return out


@lru_cache(256)
def _planned(height: int, width: int, resize: Resize | None) -> tuple[Array, list[int]]:
    geometry = Geometry(np.array([(height, width)]))
    if resize is not None:
        geometry.resize(next(resize.draw(geometry.sizes, NO_KEYS)).after, "bilinear")
    return geometry.rows(), geometry.sizes[:, 0].tolist()

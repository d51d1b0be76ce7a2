"""What bundles and checkpoints keep of how a source was read."""

from collections.abc import Sequence
from typing import Any

from stoker.columns.kinds import Image, Volume
from stoker.kernels.codecs.options import PixelOptions
from stoker.readers.format import Rereadable

_PIXEL_OPTIONS = ("exif", "background", "pages", "bands")


def reader_of(source: Any, names: Sequence[str]) -> dict[str, Any] | None:
    """The `name` of the reader, and the `options` with which it gives these columns."""
    if not isinstance(source, Rereadable):
        return None
    return {"name": source.format.reader_name, "options": source.reader_options(names)}


def pixels_of(source: Any) -> dict[str, Any] | None:
    """The options that its pictures are decoded with."""
    options = getattr(source, "pixel_options", None)
    has_pictures = any(isinstance(kind, Image | Volume) for kind in source.schema.values())
    return saved_pixels(options) if has_pictures and isinstance(options, PixelOptions) else None


def saved_pixels(options: PixelOptions) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _PIXEL_OPTIONS}

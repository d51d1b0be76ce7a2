"""Opened files as lazy pictures.

Pillow reads the header as ever, so the picture's attributes, and what `Image.open` raises or warns of, are its own.
Only `load` differs. It reads the file at the same moment, and hands it back to Pillow unless it is sure of the result.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from PIL import Image, ImageFile

from stoker.integrations.patching import wrap
from stoker.integrations.pillow.formats import FORMATS, Format, is_small, shape_of
from stoker.integrations.pillow.hooks import hook_if_lazy
from stoker.integrations.pillow.picture import Pending, access
from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.scope import THREAD
from stoker.integrations.pillow.sources import real_picture


def install() -> None:
    # Every format's opener calls this.
    wrap(ImageFile.__name__, "ImageFile.__init__", _opening)
    hook_if_lazy(ImageFile.ImageFile.load, _load)
    hook_if_lazy(Image.Image.load, access)


class _Opened(NamedTuple):
    """A picture's `_lazy` until it is loaded. If its mode is not L or RGB, it turns real then."""

    format: Format
    #: The length of the header, and the parts that Pillow meant to decode.
    header: int
    tiles: list[Any]
    content: bytes | None
    plan: None = None


def _opening(read_header: Callable[..., None], picture: Any, /, *args: Any, **kwargs: Any) -> None:
    read_header(picture, *args, **kwargs)
    scope, kind = THREAD.scope, type(picture)
    if scope is None or kind.__module__.startswith("stoker."):
        return
    scope.tally.opened += 1
    scope.opened_size = picture.size
    format = FORMATS.get(kind.__module__)
    spared = scope.hindrance or (f"{picture.format} files" if format is None else format.spared(picture))
    if spared:
        scope.tally.fallbacks[spared] += 1
    elif format:
        header = picture.fp.tell()
        picture._lazy = _Opened(format, header, picture.tile[:], _content(picture) if format.reads_at_once else None)
        if "load" in vars(kind):
            wrap(kind.__module__, f"{kind.__name__}.load", _loading)
        scope.watch(picture)


def _loading(load: Callable[[Any], Any], picture: Any) -> Any:
    """The `load` of a format that has its own."""
    return (picture._lazy and _load(picture)) or load(picture)


def _load(picture: Any) -> Any:
    opened, scope = picture._lazy, THREAD.scope
    if isinstance(opened, _Opened) and vars(picture).pop("_lazy", None) and scope and picture._im is None:
        if _loads(picture, opened):
            scope.tally.fused += 1
        else:
            scope.tally.fallbacks[_kind_of(picture)] += 1
    return access(picture)


def _loads(picture: Any, opened: _Opened) -> bool:
    """Load a picture, and leave it and its file as `ImageFile.load` does. False if Pillow is to."""
    format, header, tiles, content, _ = opened
    if picture.tile != tiles or picture.decoderconfig:
        return False
    if not format.reads_at_once:
        content = _content(picture)
    if not content or (data := format.data(picture, content, header)) is None:
        return False
    if isinstance(data, bytes) or (picture.mode in ("L", "RGB") and not is_small(picture)):
        del picture._im
        picture._lazy = Pending(Plan.of(data, shape_of(picture)))
    else:
        picture.im = real_picture(data, picture.mode).im
    picture.map, picture.tile, picture.readonly = None, [], 0
    if format.finish:
        format.finish(picture, content, header)
    if picture._exclusive_fp and picture.fp:
        picture.fp.close()
    picture.fp = None
    return True


def _content(picture: Any) -> bytes | None:
    try:
        picture.fp.seek(0)
        return bytes(picture.fp.read())
    except Exception:
        # Pillow meets the same trouble, and words it its own way.
        return None


def _kind_of(picture: Any) -> str:
    if picture.decoderconfig:
        return "Image.draft"
    if picture.mode in ("CMYK", "1"):
        return f"{picture.format} files of mode {picture.mode}"
    return f"unusual {picture.format} files"

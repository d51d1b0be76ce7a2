"""Opened files as lazy pictures.

Pillow reads the header as ever, so the picture's attributes, and what `Image.open` raises or warns of, are its own.
Only `load` differs. It reads the file at the same moment, and hands it back to Pillow unless it is sure of the result.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from PIL import ImageFile

from stoker.integrations.pillow.formats import FORMATS, Format, is_small, shape_of
from stoker.integrations.pillow.picture import Lazy, Pending, set_class
from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.scope import THREAD, Scope
from stoker.integrations.pillow.sources import real_picture


class _Opened(NamedTuple):
    format: Format
    #: The length of the header, and the parts that Pillow meant to decode.
    header: int
    tiles: list[Any]
    content: bytes | None


def opening(read_header: Callable[..., None], picture: Any, *args: Any, **kwargs: Any) -> None:
    """`ImageFile.__init__`, which every format's opener calls."""
    read_header(picture, *args, **kwargs)
    scope, kind = THREAD.scope, picture.__class__
    if scope is None or kind.__module__.startswith("stoker."):
        return
    scope.tally.opened += 1
    format = FORMATS.get(kind.__module__)
    spared = scope.hindrance or (f"{picture.format} files" if format is None else format.spared(picture))
    if spared:
        scope.tally.fallbacks[spared] += 1
    elif format:
        header = picture.fp.tell()
        picture._opened = _Opened(format, header, picture.tile[:], _content(picture) if format.reads_at_once else None)
        set_class(picture, _lazy_class(kind))
        scope.watch(picture)


@cache
def _lazy_class(real: type[ImageFile.ImageFile]) -> type:
    return type(real.__name__, (_LazyFile, real), {"_real": real, "__module__": __name__})


class _LazyFile(Lazy):
    """It has `_opened` until it is loaded. If its mode is not L or RGB, it turns real then."""

    def load(self) -> Any:
        opened, scope = self.__dict__.pop("_opened", None), THREAD.scope
        if opened is not None and scope is not None and self._im is None:
            if _loads(self, opened, scope):
                scope.tally.fused += 1
            else:
                scope.tally.fallbacks[_kind_of(self)] += 1
        return Lazy.load(self)


def _loads(picture: Any, opened: _Opened, scope: Scope) -> bool:
    """Load a picture, and leave it and its file as `ImageFile.load` does. False if Pillow is to."""
    format, header, tiles, content = opened
    if picture.tile != tiles or picture.decoderconfig:
        return False
    if not format.reads_at_once:
        content = _content(picture)
    if not content or (data := format.data(picture, content, header)) is None:
        return False
    if isinstance(data, bytes) or (picture.mode in ("L", "RGB") and not is_small(picture)):
        plan = Plan.of(data, shape_of(picture))
        picture._pending = Pending(plan)
        del picture._im
        scope.watch(picture, plan.source.nbytes)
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

"""Opened files as lazy pictures.

Pillow reads the header as ever, so the picture's attributes, and what `Image.open` raises or warns of, are its own.
Only `load` differs. It reads the file at the same moment, and hands it back to Pillow unless it is sure of the result.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from PIL import Image, ImageFile

from stoker.integrations.pillow.agreement import decodes_alike
from stoker.integrations.pillow.picture import Lazy, Pending, set_class
from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.scope import THREAD
from stoker.integrations.pillow.sources import sound_jpeg
from stoker.kernels import native

# Below this, recording calls costs about what it saves.
_FEWEST_PIXELS = 64 * 64
_CLASSES = {"PIL.JpegImagePlugin"}


def opening(read_header: Callable[..., None], picture: Any, *args: Any, **kwargs: Any) -> None:
    """`ImageFile.__init__`, which every format's opener calls."""
    read_header(picture, *args, **kwargs)
    scope, kind = THREAD.scope, picture.__class__
    if scope is None or kind.__module__.startswith("stoker."):
        return
    scope.tally.opened += 1
    width, height = picture.size
    if width * height < _FEWEST_PIXELS:
        scope.tally.fallbacks["small pictures"] += 1
    elif kind.__module__ not in _CLASSES or "mp" in picture.info:
        scope.tally.fallbacks[f"{'MPO' if 'mp' in picture.info else picture.format} files"] += 1
    elif native.engine() is not None:
        picture._opened = picture.fp.tell(), picture.tile[:]
        set_class(picture, _lazy_class(kind))
        scope.watch(picture)


@cache
def _lazy_class(real: type[ImageFile.ImageFile]) -> type:
    return type(real.__name__, (_LazyFile, real), {"_real": real, "__module__": __name__})


class _LazyFile(Lazy):
    """Until it is loaded it has `_opened`: where its header ends, and the tiles that Pillow meant to decode."""

    def load(self: Any) -> Any:
        state, scope = vars(self), THREAD.scope
        opened = state.pop("_opened", None)
        if opened is not None and scope is not None and state["_im"] is None:
            plan = _plan_for(self, *opened)
            if plan is None:
                scope.tally.fallbacks[_kind_of(self)] += 1
            else:
                scope.tally.fused += 1
                state["_pending"] = Pending(plan)
                del state["_im"]
                _end_loading(self)
                scope.watch(self, plan.source.nbytes)
        return Lazy.load(self)


def _plan_for(picture: Any, header_end: int, tiles: list[Any]) -> Plan | None:
    if picture.tile != tiles or picture.decoderconfig or "jpeg" in Image.DECODERS or not decodes_alike():
        return None
    try:
        picture.fp.seek(0)
        content = bytes(picture.fp.read())
    except Exception:
        # Pillow meets the same trouble, and words it its own way.
        return None
    shape = picture.height, picture.width, len(picture.mode)
    return Plan.of(content, shape) if sound_jpeg(content, header_end) == shape else None


def _end_loading(picture: Any) -> None:
    """Leave the picture and its file as `ImageFile.load` does."""
    picture.map, picture.tile, picture.readonly = None, [], 0
    if picture._exclusive_fp:
        picture.fp.close()
    picture.fp = None


def _kind_of(picture: Any) -> str:
    if picture.decoderconfig:
        return "Image.draft"
    return (
        f"{picture.format} files of mode {picture.mode}"
        if picture.mode == "CMYK"
        else f"unusual {picture.format} files"
    )

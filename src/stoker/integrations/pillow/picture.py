"""The lazy picture, and how it turns into a real one.

It is of Pillow's own class, which keeps pixels in the attribute `_im`. A lazy picture has none, only a plan for them in
`_lazy`. So whatever reaches for `_im`, be it a method, a module or a C extension, finds the descriptor below, which
makes the pixels. Methods that can do without them are hooked.
"""

import sys
from types import FrameType
from typing import Any

from PIL import Image

from stoker.core.values import Array
from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.scope import THREAD
from stoker.integrations.pillow.sources import array_of

_BLANK = {name: value for name, value in vars(Image.Image()).items() if name != "_im"}
# Pillow 13 copies the lists in `info` too.
_copied_info = getattr(Image.Image, "_copy_info", lambda picture: picture.info.copy())


class Pending:
    """One picture's pixels: a plan for them, and then Pillow's own."""

    __slots__ = ("core", "plan", "uses")

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.core: Any = None
        self.uses = 0

    def used(self) -> Plan:
        """The plan, for one more use. A resize that several would repeat is done once."""
        self.uses += 1
        return self.done() if self.uses > 1 and self.plan.filter else self.plan

    def done(self) -> Plan:
        """Run the plan, and go on from its result."""
        plan = self.plan = self.plan.run()
        return plan


class _Pixels:
    """Stands in for `_im` until the picture has its own."""

    def __get__(self, picture: Any, kind: type | None = None) -> Any:
        if picture is None:
            return self
        _count_fallback(picture, _pillow_call(sys._getframe(1)))
        if "_im" not in vars(settle(picture)):
            raise AttributeError(f"{type(picture).__name__!r} object has no attribute '_im'")
        return picture._im


Image.Image._im, Image.Image._lazy = _Pixels(), None  # type: ignore[assignment, attr-defined]


class _BoundAccess:
    # As slots, the special methods can be Pillow's own, so that a loop over pixels runs no Python of ours.
    __slots__ = ("__getitem__", "__setitem__", "_pending", "_picture", "getpixel", "putpixel")


class _Access(_BoundAccess):
    """What `load` returns. Most callers drop it, so the pixels are made when it is first used."""

    __slots__ = ()

    def __init__(self: Any, picture: Image.Image, pending: Pending) -> None:
        self._picture, self._pending = picture, pending

    def _bound(self: Any) -> Any:
        _count_fallback(self._picture, "Image.load")
        settle(self._picture)
        # A picture that was closed, or given other pixels, has left these to this object.
        access = (self._pending.core or self._pending.plan.core()).pixel_access(0)
        self.__class__ = _BoundAccess
        self.__getitem__, self.__setitem__ = access.__getitem__, access.__setitem__
        self.getpixel, self.putpixel = access.__getitem__, access.__setitem__
        self._picture = self._pending = None
        return self

    def __getitem__(self, xy: Any) -> Any:
        return self._bound()[xy]

    def __setitem__(self, xy: Any, colour: Any) -> None:
        self._bound()[xy] = colour

    getpixel, putpixel = __getitem__, __setitem__


def access(picture: Any) -> Any:
    """What `load` returns for a picture that stays lazy."""
    pending = _pending(picture)
    return _Access(picture, pending) if pending and picture.palette is None else None


def settle(picture: Any) -> Any:
    """Make a picture real, in place. Several threads may do so at once."""
    state, pending = vars(picture), _pending(picture)
    if pending is not None:
        pending.core = state.setdefault("_im", pending.plan.core())
    state.pop("_lazy", None)
    return picture


def _pending(picture: Any) -> Pending | None:
    lazy = picture._lazy
    if lazy is None or lazy.plan is None:
        return None
    state = picture.__dict__
    if state.get("_im", lazy) is None:
        # It is a blank picture that has taken over a lazy one's attributes.
        del state["_im"]
    # It may have been closed, or given other pixels.
    return None if "_im" in state else lazy


def pending_of(picture: Any) -> Pending | None:
    """None if Pillow holds the pixels. An opened file is loaded first, which raises what Pillow would."""
    if (lazy := picture._lazy) and lazy.plan is None:
        picture.load()
    return _pending(picture)


def is_lazy(value: object) -> bool:
    """Whether this is a picture whose pixels Pillow does not hold. An opened file is loaded, as by its `load`.

    Args:
        value: Anything.
    """
    return isinstance(value, Image.Image) and pending_of(value) is not None


def derived(plan: Plan, like: Image.Image | None) -> Image.Image:
    """A new picture with a copy of another's `info`."""
    picture = object.__new__(Image.Image)
    picture.__dict__ = {
        **_BLANK,
        "_mode": "L" if plan.channels == 1 else "RGB",
        "_size": (plan.columns[-1], plan.rows[-1]),
        "info": {} if like is None else _copied_info(like),
        "_lazy": Pending(plan),
    }
    scope = THREAD.scope
    if scope is None:
        return settle(picture)
    scope.watch(picture)
    return picture


def around(array: Array, like: Image.Image | None = None) -> Image.Image:
    """A picture that takes over an array, which nothing may write to any more. It is lazy inside `lazily()`.

    Args:
        array: uint8, shaped (height, width) or (height, width, 1 or 3).
        like: A picture whose `info` the new one copies.
    """
    array = array if array.ndim == 3 else array[..., None]
    return derived(Plan.of(array, array.shape), like)


def pixels_of(
    picture: Image.Image, *, lookup: Array | None = None, channels_first: bool = False, out: Array | None = None
) -> Array:
    """A picture's pixels in an array of their own, shaped (height, width, channels), from one fused pass.

    Args:
        picture: Any Pillow picture of mode L or RGB that is not empty, lazy or not.
        lookup: A float32 table shaped (channels, 256), which makes each value `lookup[channel, value]`.
        channels_first: Whether the shape is (channels, height, width) instead.
        out: A contiguous array to write to.
    """
    pending = pending_of(picture)
    if pending is not None:
        return pending.used().render(lookup, channels_first, out)
    if picture.mode not in ("L", "RGB"):
        raise ValueError(f"expected a picture of mode L or RGB; got {picture.mode}.")
    array = array_of(picture)
    return Plan.of(array, array.shape).render(lookup, channels_first, out)


def _count_fallback(picture: Image.Image, reason: str) -> None:
    """After a crop or resize, one costs little, and the program could do no better."""
    if THREAD.scope is not None and picture.size == THREAD.scope.opened_size:
        THREAD.scope.tally.fallbacks[reason] += 1


def _pillow_call(frame: FrameType | None) -> str:
    """The function of Pillow's through which the program came to this frame."""
    call = "Image.im"
    while frame is not None and (module := frame.f_globals.get("__name__", "")).startswith(("PIL.", "stoker.integ")):
        if module.startswith("PIL."):
            call = f"{module[4:]}.{frame.f_code.co_name}"
        frame = frame.f_back
    return call

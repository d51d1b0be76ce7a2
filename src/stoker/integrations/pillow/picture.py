"""The lazy picture, and how it turns into a real one.

Pillow keeps a picture's pixels in the attribute `_im`. A lazy picture has none, only a plan for them. So whatever
reaches for `_im`, be it a method, a module or a C extension, finds the descriptor below, which makes the pixels and
gives the picture its real class back. Methods that can do without are added with `lazy_method`.
"""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from PIL import Image

from stoker.core.values import Array
from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.scope import THREAD
from stoker.integrations.pillow.sources import array_of, real_picture

F = TypeVar("F", bound=Callable[..., Any])

set_class = vars(object)["__class__"].__set__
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
        _count_fallback(_pillow_call(sys._getframe(1)))
        settle(picture)
        return vars(picture)["_im"]


class Lazy(Image.Image):
    """A picture of mode L or RGB that stands for one of the class `_real`."""

    _real: type[Image.Image] = Image.Image
    _im = _Pixels()
    # Pillow compares classes in `==`, and names them in `repr`. fastai gives pictures classes of its own.
    __class__ = property(
        lambda self: getattr(type(self), "_real", type(self)), lambda self, kind: set_class(settle(self), kind)
    )

    def load(self) -> Any:
        pending = _pending(self)
        if pending is None or self.palette is not None:
            return settle(self).load()
        return _Access(self, pending)

    def putpalette(self, *args: Any, **kwargs: Any) -> None:
        # It changes the mode without asking for the pixels.
        settle(self).putpalette(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return settle(self).__reduce_ex__(protocol)


# Python's own messages name the type.
Lazy.__name__ = "Image"


class _BoundAccess:
    # As slots, the special methods can be Pillow's own, so that a loop over pixels runs no Python of ours.
    __slots__ = ("__getitem__", "__setitem__", "_pending", "_picture", "getpixel", "putpixel")


class _Access(_BoundAccess):
    """What `load` returns. Most callers drop it, so the pixels are made when it is first used."""

    __slots__ = ()

    def __init__(self: Any, picture: Image.Image, pending: Pending) -> None:
        self._picture, self._pending = picture, pending

    def _bound(self: Any) -> Any:
        _count_fallback("Image.load")
        settle(self._picture)
        # A picture that was closed, or given other pixels, has left these to this object.
        access = (self._pending.core or real_picture(self._pending.plan.array()).im).pixel_access(0)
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


def settle(picture: Any) -> Any:
    """Make a picture real, in place. Several threads may do so at once."""
    state, pending = vars(picture), _pending(picture)
    if pending is not None:
        pending.core = state.setdefault("_im", real_picture(pending.plan.array()).im)
    state.pop("_pending", None)
    state.pop("_opened", None)
    set_class(picture, picture.__class__)
    return picture


def _pending(picture: Any) -> Pending | None:
    state = picture.__dict__
    pending = state.get("_pending")
    return None if "_im" in state else pending


def pending_of(picture: Any) -> Pending | None:
    """None if Pillow holds the pixels. An opened file is loaded first, which raises what Pillow would."""
    state = picture.__dict__
    if "_opened" in state:
        picture.load()
    pending = state.get("_pending")
    return None if "_im" in state else pending


def is_lazy(value: object) -> bool:
    """Whether this is a picture whose pixels Pillow does not hold. An opened file is loaded, as by its `load`.

    Args:
        value: Anything.
    """
    return isinstance(value, Lazy) and pending_of(value) is not None


def lazy_method(method: F) -> F:
    """Have lazy pictures try this function in place of Pillow's method of the same name.

    Where it returns `NotImplemented`, Pillow's runs. It checks its arguments before it loads, if Pillow's does.
    """
    name = method.__name__

    @functools.wraps(getattr(Image.Image, name))
    def tried(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        return getattr(self.__class__, name)(self, *args, **kwargs) if result is NotImplemented else result

    setattr(Lazy, name, tried)
    return method


def derived(plan: Plan, like: Image.Image | None, held: int = 0) -> Image.Image:
    """A new picture with a copy of another's `info`. `held` is the size of its source, if that is new."""
    picture = object.__new__(Lazy)
    picture.__dict__ = {
        **_BLANK,
        "_mode": "L" if plan.channels == 1 else "RGB",
        "_size": (plan.columns[-1], plan.rows[-1]),
        "info": {} if like is None else _copied_info(like),
        "_pending": Pending(plan),
    }
    scope = THREAD.scope
    if scope is None:
        return settle(picture)
    scope.watch(picture, held)
    return picture


def around(array: Array, like: Image.Image | None = None) -> Image.Image:
    """A picture that takes over an array, which nothing may write to any more. It is lazy inside `lazily()`.

    Args:
        array: uint8, shaped (height, width) or (height, width, 1 or 3).
        like: A picture whose `info` the new one copies.
    """
    array = array if array.ndim == 3 else array[..., None]
    return derived(Plan.of(array, array.shape), like, array.nbytes)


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


def _count_fallback(reason: str) -> None:
    if THREAD.scope is not None:
        THREAD.scope.tally.fallbacks[reason] += 1


def _pillow_call(frame: FrameType | None) -> str:
    """The function of Pillow's through which the program came to this frame."""
    call = "Image.im"
    while frame is not None and (module := frame.f_globals.get("__name__", "")).startswith(("PIL.", "stoker.integ")):
        if module.startswith("PIL."):
            call = f"{module[4:]}.{frame.f_code.co_name}"
        frame = frame.f_back
    return call

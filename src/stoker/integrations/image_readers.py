"""Finding out whether a dataset reads its images with a library that the drop-in cannot speed up.

Programs import these functions by name, and OpenCV's are native. So they are not wrapped: the first calls of a batch
are watched through Python's hook for profilers.
"""

import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

_READERS = {
    "cv2": ("imread", "imdecode"),
    "torchvision.io": ("read_image", "decode_image", "decode_jpeg", "decode_png"),
    "skimage.io": ("imread",),
    "imageio": ("imread",),
    "imageio.v2": ("imread",),
    "imageio.v3": ("imread",),
    "matplotlib.image": ("imread",),
    "matplotlib.pyplot": ("imread",),
}
# Enough for a look-up in pandas before the file is read, and under a millisecond in all.
_EVENTS = 2000


def watched(found: Callable[[str], None], function: Callable[[Any], Any], argument: Any) -> Any:
    """Call a function, and tell `found` of the first reader that it calls, if that comes soon."""
    readers, left = {id(getattr(reader, "__code__", reader)): name for reader, name in _imported()}, _EVENTS
    if not readers or sys.getprofile() is not None:
        return function(argument)

    def see(frame: FrameType, event: str, native: Any) -> None:
        nonlocal left
        name = readers.get(id(native if event == "c_call" else frame.f_code))
        left -= 1
        if name or not left:
            sys.setprofile(None)
        if name:
            found(name)

    sys.setprofile(see)
    try:
        return function(argument)
    finally:
        if sys.getprofile() is see:
            sys.setprofile(None)


def reader_named_in(function: Any) -> str | None:
    """The reader that a function is, or that its own code names."""
    readers = {id(reader): name for reader, name in _imported()}
    code, variables = getattr(function, "__code__", None), getattr(function, "__globals__", {})
    names = code.co_names if type(code) is CodeType else ()
    values = [function, *(variables.get(name) for name in names)]
    # Twice, for `torchvision.io.read_image`.
    for _ in range(2):
        values += [vars(value).get(name) for value in values if isinstance(value, ModuleType) for name in names]
    return next((readers[id(value)] for value in values if id(value) in readers), None)


def _imported() -> Iterator[tuple[Any, str]]:
    for module, names in _READERS.items():
        variables = getattr(sys.modules.get(module), "__dict__", {})
        yield from ((variables[name], f"{module}.{name}") for name in names if name in variables)

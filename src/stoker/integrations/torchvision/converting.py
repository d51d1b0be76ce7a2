"""A run of transforms that treat each pixel by itself, as a table of what they make of each level.

The table, and the tensor's class and layout, come from running the real transforms on an image of all 256 levels.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from stoker.core.values import Array
from stoker.integrations.pillow import around, is_lazy, pixels_of
from stoker.integrations.torchvision.diverting import THREAD, Fusing

#: Stands for a mode, for a uint8 array of three channels.
ARRAY = "array"
_CHANNELS = {"L": 1, "RGB": 3, ARRAY: 3}
_NUMBERS = frozenset({bool, int, float, np.float32, np.float64})
_HEIGHT, _WIDTH = 8, 32
_MOST_KEPT = 256


class Conversion(NamedTuple):
    #: None for uint8.
    lookup: Array | None
    #: Whether each channel is a plane of its own in memory.
    planar: bool
    kind: type[torch.Tensor]

    def __call__(self, fusing: Fusing, image: Any, mode: str) -> torch.Tensor:
        picture = around(image) if mode == ARRAY else image
        channels, (width, height) = _CHANNELS[mode], picture.size
        array = fusing.empty((channels, height, width), np.uint8 if self.lookup is None else np.float32, self.planar)
        out = array if self.planar else array.transpose(1, 2, 0)
        if self.lookup is None and not self.planar and not is_lazy(picture):
            # There is nothing to fuse, and the pass takes a while to set up.
            out.data.cast("B")[:] = picture.tobytes()
        else:
            pixels_of(picture, lookup=self.lookup, channels_first=self.planar, out=out)
        tensor = torch.from_numpy(array)
        fusing.tensors += 1
        return tensor if self.kind is torch.Tensor else tensor.as_subclass(self.kind)


_conversions: dict[Any, Conversion | None] = {}


def mode_of(value: Any) -> str | None:
    """The mode of an image that the fused pass takes. A side of one pixel would leave the tensor's strides open."""
    if type(value) is np.ndarray:
        is_rgb = value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] == 3 and min(value.shape) > 1
        return ARRAY if is_rgb and value.flags.carray and is_unwatched() else None
    is_taken = _is_picture(type(value)) and value.mode in _CHANNELS and min(value.size) > 1  # type: ignore[arg-type]
    return value.mode if is_taken and is_unwatched() else None


def mode_once_loaded(value: Any) -> str | None:
    """Loading a file may change its mode, or turn it."""
    if (mode := mode_of(value)) and getattr(value, "tile", None):
        value.load()
        return mode_of(value)
    return mode


def is_unwatched() -> bool:
    """Whether no mode, such as `torch.device`, has to see the operators."""
    return not torch.overrides.has_torch_function_unary(None)


def frozen(value: Any) -> Any:
    """A setting as a key, or None unless it is the same for all of a channel's pixels."""
    kind = type(value)
    if kind is tuple or kind is list:
        return tuple(value) if _NUMBERS.issuperset(map(type, value)) else None
    if kind is np.ndarray or (kind is torch.Tensor and not value.requires_grad and value.is_cpu):
        return (kind, value.dtype, value.ndim, *value.reshape(-1).tolist()) if value.ndim <= 1 else None
    return value if kind in _NUMBERS or kind is torch.dtype else None


@lru_cache(maxsize=64)
def _is_picture(kind: type) -> bool:
    return issubclass(kind, Image.Image) and kind.__module__.startswith(("PIL.", "stoker."))


def conversion_by(calls: Sequence[Callable[[Any], Any]], settings: Any, mode: str) -> Conversion | None:
    """What the calls do to an image of this mode. `settings` must hold all that their result depends on."""
    key = settings, mode, torch.get_default_dtype()
    try:
        return _conversions[key]
    except KeyError:
        if len(_conversions) >= _MOST_KEPT:
            _conversions.clear()
    conversion = _conversions[key] = _tried(calls, mode)
    return conversion


def _tried(calls: Sequence[Callable[[Any], Any]], mode: str) -> Conversion | None:
    levels, channels = np.arange(256, dtype=np.uint8), _CHANNELS[mode]
    value: Any = levels.repeat(channels).reshape(_HEIGHT, _WIDTH, channels)
    if mode != ARRAY:
        value = Image.frombytes(mode, (_WIDTH, _HEIGHT), value.tobytes())
    fusing, THREAD.fusing = THREAD.fusing, None
    try:
        for call in calls:
            value = call(value)
    except Exception:
        # They will raise it again for the real image.
        return None
    finally:
        THREAD.fusing = fusing
    layouts: dict[tuple[int, ...], bool] = {(256, _WIDTH, 1): True, (1, _WIDTH * channels, channels): False}
    if not torch.is_tensor(value) or value.shape != (channels, _HEIGHT, _WIDTH) or value.stride() not in layouts:
        return None
    table = value.as_subclass(torch.Tensor).reshape(channels, 256)
    if table.dtype == torch.float32:
        return Conversion(table.numpy().copy(), layouts[value.stride()], type(value))
    unchanged = table.dtype == torch.uint8 and (table.numpy() == levels).all()
    return Conversion(None, layouts[value.stride()], type(value)) if unchanged else None


def call_function(fusing: Fusing, original: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """In place of `to_tensor` and `pil_to_tensor`."""
    mode = mode_once_loaded(arguments[0]) if len(arguments) == 1 and not keywords else None
    if mode and (conversion := conversion_by([original], original, mode)):
        return conversion(fusing, arguments[0], mode)
    return original(*arguments, **keywords)

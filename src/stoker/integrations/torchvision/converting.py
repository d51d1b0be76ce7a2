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
from stoker.integrations.pillow import pixels_of
from stoker.integrations.torchvision.diverting import THREAD, Fusing

CHANNELS = {"L": 1, "RGB": 3}
_HEIGHT, _WIDTH = 8, 32
_MOST_KEPT = 256


class Conversion(NamedTuple):
    #: None for uint8.
    lookup: Array | None
    #: Whether each channel is a plane of its own in memory.
    planar: bool
    kind: type[torch.Tensor]

    def __call__(self, fusing: Fusing, picture: Image.Image) -> torch.Tensor:
        channels, (width, height) = CHANNELS[picture.mode], picture.size
        array = fusing.empty((channels, height, width), np.uint8 if self.lookup is None else np.float32, self.planar)
        out = array if self.planar else array.transpose(1, 2, 0)
        pixels_of(picture, lookup=self.lookup, channels_first=self.planar, out=out)
        tensor = torch.from_numpy(array)
        fusing.tensors += 1
        return tensor if self.kind is torch.Tensor else tensor.as_subclass(self.kind)


_conversions: dict[Any, Conversion | None] = {}


def is_convertible(value: Any) -> bool:
    """A side of one pixel leaves the strides open, and a mode such as `torch.device` has to see the operators."""
    return (
        isinstance(value, Image.Image)
        and value.mode in CHANNELS
        and min(value.size) > 1
        and _is_plain(type(value))  # type: ignore[arg-type]
        and not torch.overrides.has_torch_function_unary(None)
    )


@lru_cache(maxsize=64)
def _is_plain(kind: type) -> bool:
    return kind.__module__.startswith(("PIL.", "stoker."))


def conversion_by(calls: Sequence[Callable[[Any], Any]], settings: Any, mode: str) -> Conversion | None:
    """What the calls do to an image of this mode. `settings` must hold all that their result depends on."""
    key = settings, mode, torch.get_default_dtype()
    try:
        return _conversions[key]
    except KeyError:
        if len(_conversions) >= _MOST_KEPT:
            _conversions.clear()
    conversion = _conversions[key] = _tried(calls, CHANNELS[mode])
    return conversion


def _tried(calls: Sequence[Callable[[Any], Any]], channels: int) -> Conversion | None:
    levels = np.arange(256, dtype=np.uint8)
    value: Any = Image.frombytes("L" if channels == 1 else "RGB", (_WIDTH, _HEIGHT), levels.repeat(channels).tobytes())
    fusing, THREAD.fusing = THREAD.fusing, None
    try:
        for call in calls:
            value = call(value)
    except Exception:
        # They will raise it again for the real image.
        return None
    finally:
        THREAD.fusing = fusing
    layouts = {(256, _WIDTH, 1): True, (1, _WIDTH * channels, channels): False}
    if value.shape != (channels, _HEIGHT, _WIDTH) or value.stride() not in layouts:
        return None
    table = value.as_subclass(torch.Tensor).reshape(channels, 256)
    if table.dtype == torch.float32:
        return Conversion(table.numpy().copy(), layouts[value.stride()], type(value))
    unchanged = table.dtype == torch.uint8 and (table.numpy() == levels).all()
    return Conversion(None, layouts[value.stride()], type(value)) if unchanged else None


def call_function(fusing: Fusing, original: Callable[[Any], Any], *arguments: Any) -> Any:
    """In place of `to_tensor` and `pil_to_tensor`."""
    if len(arguments) == 1 and is_convertible(picture := arguments[0]):
        conversion = conversion_by([original], original, picture.mode)
        if conversion is not None:
            return conversion(fusing, picture)
    return original(*arguments)

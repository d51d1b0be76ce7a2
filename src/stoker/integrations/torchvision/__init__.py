"""torchvision's conversions of Pillow images to tensors, in the same pass as the crop and resize that were recorded.

torchvision has no hook for this, so a few of its functions are diverted. They do as before outside `fused`.
"""

import sys
from collections.abc import Callable
from typing import Any

from stoker.integrations.torchvision import composing, converting, normalizing
from stoker.integrations.torchvision.diverting import THREAD, Fusing, divert, fresh

__all__ = ["Fusing", "fresh", "fused"]

_WAITING: list[tuple[Any, ...]] = [
    ("torchvision.transforms.transforms", "Compose.__call__", composing.call_steps, composing.STRANGERS),
    ("torchvision.transforms.v2._container", "Compose.forward", composing.call_steps, composing.STRANGERS),
    ("torchvision.transforms._presets", "ImageClassification.forward", composing.call_classification),
    ("torchvision.transforms.functional", "to_tensor", converting.call_function),
    ("torchvision.transforms.functional", "pil_to_tensor", converting.call_function),
    ("torchvision.transforms.functional", "normalize", normalizing.call_normalize),
]


def fused(fusing: Fusing, function: Callable[[Any], Any], argument: Any) -> Any:
    """Call a function, with the conversions of this thread fused meanwhile."""
    global _WAITING
    # The program may import torchvision, or its v2, at any time.
    if _WAITING and "torchvision" in sys.modules:
        _WAITING = [place for place in _WAITING if place[0] not in sys.modules or not divert(*place)]
    outer, THREAD.fusing, fusing.intact = THREAD.fusing, fusing, None
    try:
        return function(argument)
    finally:
        THREAD.fusing = outer

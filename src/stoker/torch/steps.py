"""stoker's step for each torchvision transform that it has, from the attributes that the transform really uses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from stoker import transforms as T
from stoker.columns.action import Step
from stoker.torch.recognising import Unsure
from stoker.transforms.mixing.policies import OPERATIONS

_V2 = "torchvision.transforms.v2."
_MODULES = ("torchvision.transforms.", "torch.nn.modules.")
_ARGUMENTS = {
    "Resize": ("size", "interpolation", "max_size"),
    "CenterCrop": ("size",),
    "RandomCrop": ("size", "padding", "pad_if_needed", "fill", "padding_mode"),
    "RandomResizedCrop": ("size", "scale", "ratio", "interpolation"),
    "RandomHorizontalFlip": ("p",),
    "RandomVerticalFlip": ("p",),
    "RandomRotation": ("degrees", "interpolation", "expand", "center", "fill"),
    "RandomAffine": ("degrees", "translate", "scale", "shear", "interpolation", "fill", "center"),
    "ColorJitter": ("brightness", "contrast", "saturation", "hue"),
    "Grayscale": ("num_output_channels",),
    "GaussianBlur": ("kernel_size", "sigma"),
    "RandAugment": ("num_ops", "magnitude", "num_magnitude_bins", "interpolation", "fill"),
    "TrivialAugmentWide": ("num_magnitude_bins", "interpolation", "fill"),
    "RandomErasing": ("p", "scale", "ratio", "value"),
}
_RESIZES = ("Resize", "RandomResizedCrop")


@dataclass(frozen=True)
class RandomCropV2(T.RandomCrop):
    """v2's, which takes a number from torch's generator only for an axis that has room."""


def name_of(transform: Any) -> str:
    """The name of one of torchvision's own transforms. A subclass, or one with hooks, may do anything."""
    kind = type(transform)
    if (kind.__module__, kind.__name__) == ("timm.data.transforms", "MaybeToTensor"):
        return "ToTensor"
    if not kind.__module__.startswith(_MODULES):
        raise unknown(transform)
    own = vars(transform)
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks") or any(map(callable, own.values())):
        raise unknown(transform)
    return kind.__name__


def unknown(transform: Any) -> Unsure:
    return Unsure(f"stoker has no step for the transform {getattr(transform, '__name__', type(transform).__name__)}")


def flattened(transforms: Any) -> Iterator[tuple[str, Any]]:
    """Each transform and its name, with those inside a Compose in its place."""
    for transform in transforms:
        name = name_of(transform)
        if name in ("Compose", "Sequential"):
            yield from flattened(transform.transforms if name == "Compose" else transform)
        elif name != "Identity":
            yield name, transform


def picture_step(name: str, transform: Any, dtype: torch.dtype | None) -> Step:
    """The step for a transform of tensors of this type; None is for Pillow's pictures."""
    if name == "RandomGrayscale" and dtype != torch.float32:
        return T.RandomApply([T.Grayscale(3)], transform.p)
    if name == "RandomApply":
        return T.RandomApply(_run(transform.transforms, dtype), transform.p)
    if name == "RandomChoice":
        return T.RandomChoice([T.RandomApply(_run([t], dtype), 1) for t in transform.transforms], transform.p)
    if name not in _ARGUMENTS:
        raise unknown(transform)
    if (name == "RandomErasing") != (dtype == torch.float32):
        raise Unsure(f"{name} comes {'after' if dtype == torch.float32 else 'before'} the picture has become floats")
    given = {argument: plain(getattr(transform, argument)) for argument in _ARGUMENTS[name]}
    if type(transform).__module__.startswith(_V2):
        given |= _private_arguments(name, transform)
        name = "RandomCropV2" if name == "RandomCrop" else name
    smooth = given.get("interpolation") in ("bilinear", 2)
    if name in _RESIZES and dtype is not None and not (smooth and transform.antialias):
        raise Unsure(f"stoker has {name} on tensors only as antialiased bilinear")
    if name not in _RESIZES and not smooth and given.get("interpolation", 0) not in ("nearest", 0):
        raise Unsure(f"stoker has torchvision's {name} only as nearest and bilinear")
    if given.get("expand") or given.get("center"):
        raise Unsure(f"stoker rounds otherwise than torchvision in {name} with expand or center")
    if given.get("pad_if_needed") and given["padding_mode"] != "constant":
        raise Unsure("stoker has torchvision's pad_if_needed only with a constant fill")
    fill = given.get("fill") or 0
    if not all(level in range(256) for level in (fill if isinstance(fill, tuple) else [fill])):
        raise Unsure(f"the fill of {name} is not made of whole numbers from 0 to 255")
    return built(name, *given.values())


@lru_cache(maxsize=256)
def built(name: str, *arguments: Any) -> Step:
    """Checking a step's arguments takes too long to do for every batch."""
    return (RandomCropV2 if name == "RandomCropV2" else getattr(T, name))(*arguments)


def plain(value: Any) -> Any:
    """An argument as something that hashes."""
    if isinstance(value, (list, tuple)):
        return tuple(map(plain, value))
    if isinstance(value, Enum):
        return value.value
    return plain(value.tolist()) if isinstance(value, (np.ndarray, torch.Tensor)) else value


def _run(transforms: Any, dtype: torch.dtype | None) -> list[Step]:
    return [picture_step(name, transform, dtype) for name, transform in flattened(transforms)]


def _private_arguments(name: str, transform: Any) -> dict[str, Any]:
    """v2 keeps some arguments in another form, and ignores later changes to the public attribute."""
    given = {}
    if "fill" in _ARGUMENTS[name]:
        if set(transform._fill) != {"others"}:
            raise Unsure(f"{name} has a fill for each type")
        given["fill"] = plain(transform._fill["others"])
    if "ratio" in _ARGUMENTS[name]:
        pairs = zip(transform._log_ratio.tolist(), transform.ratio, strict=True)
        if any(abs(logarithm - math.log(ratio)) > 1e-6 for logarithm, ratio in pairs):
            raise Unsure(f"the ratio of {name} was changed after it was built")
    if len(getattr(transform, "_AUGMENTATION_SPACE", OPERATIONS)) != len(OPERATIONS):
        raise Unsure(f"{name} has other operations than the usual")
    if name == "RandomCrop" and transform.padding is not None:
        left, right, top, bottom = transform.padding
        given["padding"] = (left, top, right, bottom)
    if name == "RandomErasing" and transform.value is None:
        given["value"] = "random"
    return given

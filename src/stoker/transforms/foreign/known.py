"""stoker's step for each torchvision transform that it has, from the attributes that the transform really uses."""

import math
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from stoker import transforms as T
from stoker.columns.action import Step
from stoker.core.errors import reason
from stoker.transforms.foreign import of_timm
from stoker.transforms.foreign.parts import Part, Unknown, parts_of, plain
from stoker.transforms.geometry.base import Geometric
from stoker.transforms.mixing.auto_augment import pairs_of
from stoker.transforms.mixing.policies import OPERATIONS

_ARGUMENTS: dict[str, tuple[str, ...]] = {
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
    "RandomSolarize": ("threshold", "p"),
    "AutoAugment": ("policy", "interpolation", "fill"),
    "RandAugment": ("num_ops", "magnitude", "num_magnitude_bins", "interpolation", "fill"),
    "TrivialAugmentWide": ("num_magnitude_bins", "interpolation", "fill"),
    "RandomErasing": ("p", "scale", "ratio", "value"),
}
#: These are taken only for a dataset with objects. stoker has them with draws of its own, and not torch's.
_OF_DETECTION = {
    "RandomIoUCrop": ("min_scale", "max_scale", "min_aspect_ratio", "max_aspect_ratio", "options", "trials"),
    "RandomZoomOut": ("fill", "side_range", "p"),
    "RandomPhotometricDistort": ("brightness", "contrast", "saturation", "hue", "p"),
    "ScaleJitter": ("target_size", "scale_range", "interpolation"),
    "RandomShortestSize": ("min_size", "max_size", "interpolation"),
    "SanitizeBoundingBoxes": ("min_size", "min_area"),
}
_ARGUMENTS |= _OF_DETECTION
_RESIZES = ("Resize", "RandomResizedCrop", "ScaleJitter", "RandomShortestSize")
_POLICIES = ("AutoAugment", "RandAugment", "TrivialAugmentWide")
_ON_ANY_TYPE = (
    *_RESIZES,
    "CenterCrop",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
    "RandomIoUCrop",
    "SanitizeBoundingBoxes",
)

ERASERS = ("RandomErasing", "timm.RandomErasing")
#: Those that make a tensor of a Pillow image: of floats from 0 to 1, and of the levels as they are.
TO_FLOATS = ("ToTensor", "timm.MaybeToTensor")
TO_LEVELS = ("PILToTensor", "ToImage", "timm.MaybePILToTensor")
TO_DTYPE = ("ToDtype", "ConvertImageDtype")


class Form(NamedTuple):
    """What the other library would hold of an image by now."""

    #: A tensor's type. None stands for a Pillow image.
    dtype: str | None = None
    #: Whether the tensor is a `tv_tensors.Image`.
    wrapped: bool = False
    channels: int | None = 3
    #: Whether the steps' variants will warp Pillow images as Pillow does.
    warps_exactly: bool = False
    has_objects: bool = False
    #: Whether a step has clipped their boxes to the image.
    is_clipped: bool = False


#: Gives the step to use in place of the one that a part was translated to.
Variant = Callable[[Step, Part, Form], Step]


def translated(part: Part, form: Form, variant: Variant = lambda step, part, form: step) -> tuple[Step | None, Form]:
    """The step for a part, if it changes any value, and the form afterwards. It raises `Unknown` if there is none."""
    try:
        if (after := _converted(part, form)) is not None:
            if after.dtype != "float32" or form.dtype == "float32":
                return None, after
            return _built("Normalize", scale=None if getattr(part.transform, "scale", True) else 1), after
        if part.name == "Normalize" and form.dtype == "float32":
            return _built("Normalize", plain(part.transform.mean), plain(part.transform.std)), form
        step = _nested(part, form, variant)
    except (AttributeError, TypeError, ValueError) as error:
        raise Unknown(f"stoker's steps do not take the transform's arguments ({reason(error).rstrip('.')})") from None
    if form.has_objects and isinstance(step, Geometric | T.RandomIoUCrop):
        form = form._replace(is_clipped=True)
    return step, form._replace(channels=getattr(step, "num_output_channels", form.channels))


def _converted(part: Part, form: Form) -> Form | None:
    """The form after a part that changes nothing else."""
    name, is_pillow = part.name, form.dtype is None
    if name in TO_DTYPE and not is_pillow:
        return _of_type(part.transform.dtype, form)
    if name in TO_FLOATS and is_pillow:
        return _of_type(sys.modules["torch"].get_default_dtype(), form)
    if name == "ToImage" or (name in TO_LEVELS and is_pillow):
        return form._replace(dtype=form.dtype or "uint8", wrapped=name == "ToImage")
    if name == "ToPILImage" and form.dtype == "uint8" and part.transform.mode is None:
        return form._replace(dtype=None, wrapped=False)
    if name == "ToPureTensor":
        return form._replace(wrapped=False)
    if form.has_objects and name == "ConvertBoundingBoxFormat":
        return form if plain(part.transform.format).upper() == "XYXY" else None
    if form.is_clipped and name == "ClampBoundingBoxes":
        return form
    return form if name.startswith("timm.Maybe") else None


def _of_type(dtype: Any, form: Form) -> Form:
    name = str(dtype).removeprefix("torch.")
    if name != form.dtype and (name != "float32" or form.dtype not in (None, "uint8")):
        raise Unknown(f"the transform converts pictures to {dtype}")
    return form._replace(dtype=name)


def _nested(part: Part, form: Form, variant: Variant) -> Step:
    def run(transforms: Any) -> list[Step]:
        return [_nested(inner, form, variant) for inner in parts_of(transforms)]

    name, transform = part
    if name == "RandomApply":
        return variant(T.RandomApply(run(transform.transforms), transform.p), part, form)
    if name == "RandomChoice":
        return T.RandomChoice([T.RandomApply(run([each]), 1) for each in transform.transforms], transform.p)
    return variant(_step(part, form), part, form)


def _step(part: Part, form: Form) -> Step:
    name, transform = part
    if name in _OF_DETECTION and not form.has_objects:
        raise part.unknown()
    if name in ERASERS and form.dtype != "float32":
        raise Unknown(f"{name} comes before the picture has become floats")
    if name in _ARGUMENTS and name not in (*_ON_ANY_TYPE, *ERASERS) and form.dtype not in (None, "uint8"):
        raise Unknown(f"{name} comes after the picture has become {form.dtype}")
    match name, form.dtype:
        case "RandomGrayscale", None | "uint8" if form.channels == 3:
            return T.RandomApply([_built("Grayscale", 3)], transform.p)
        case "timm.RandomResizedCropAndInterpolation", None:
            return of_timm.resized_crop(transform)
        case "timm.RandAugment", None:
            return of_timm.rand_augment(transform)
        case "timm.RandomErasing", _:
            return of_timm.erasing(transform)
    if name not in _ARGUMENTS:
        raise part.unknown()
    given = {argument: plain(getattr(transform, argument)) for argument in _ARGUMENTS[name]}
    given |= _private_arguments(part, form) if part.is_v2 else {}
    if name == "RandomIoUCrop":
        given["sampler_options"] = given.pop("options")
    _check(part, given, form)
    return _built(name, **given)


@lru_cache(maxsize=256)
def _built(name: str, /, *arguments: Any, **options: Any) -> Step:
    """Checking a step's arguments takes too long to do for every batch."""
    step: Step = getattr(T, name)(*arguments, **options)
    return step


def _check(part: Part, given: dict[str, Any], form: Form) -> None:
    """Raise for the arguments with which stoker's namesake would give other pixels."""
    name, transform = part
    filter = given.get("interpolation", "nearest")
    if name in _RESIZES and form.dtype and not (filter in ("bilinear", 2) and transform.antialias):
        raise Unknown(f"stoker has {name} on tensors only as antialiased bilinear")
    is_pillows = name in _RESIZES or (form.dtype is None and (name == "AutoAugment" or form.warps_exactly))
    if not is_pillows and filter not in ("nearest", 0, "bilinear", 2):
        raise Unknown(f"stoker has torchvision's {name} only as nearest and bilinear")
    if given.get("expand") or given.get("center"):
        raise Unknown(f"stoker rounds otherwise than torchvision in {name} with expand or center")
    if given.get("pad_if_needed") and given["padding_mode"] != "constant":
        raise Unknown("stoker has torchvision's pad_if_needed only with a constant fill")
    if not is_levels(given.get("fill") or 0):
        raise Unknown(f"the fill of {name} is not made of whole numbers from 0 to 255")
    if name == "Grayscale" and form.dtype and form.channels != 3 and not part.is_v2:
        raise Unknown("v1's Grayscale leaves a tensor of one channel as it is")
    if not (given.get("threshold", 0) == 0 or 1 <= given["threshold"] <= 255):
        raise Unknown(f"the threshold of {name} is not a level from 0 to 255")
    if name == "AutoAugment":
        pairs = tuple(transform._policies if part.is_v2 else transform.policies)
        if not _are_pairs_of(given["policy"], pairs):
            raise Unknown("AutoAugment has other operations than its policy's")


def is_levels(fill: Any) -> bool:
    return all(level in range(256) for level in (fill if isinstance(fill, tuple) else [fill]))


@lru_cache(maxsize=16)
def _are_pairs_of(policy: str, pairs: Any) -> bool:
    def spelt(name: str, p: float, level: int | None) -> tuple[str, float, int]:
        return name.lower().replace("color", "saturation").replace("_", ""), p, level or 0

    ours, theirs = ([[spelt(*operation) for operation in pair] for pair in each] for each in (pairs_of(policy), pairs))
    return ours == theirs


def _private_arguments(part: Part, form: Form) -> dict[str, Any]:
    """v2 keeps some arguments in another form, and ignores later changes to the public attribute."""
    name, transform = part
    given = _fills(part, form) if "fill" in _ARGUMENTS[name] else {}
    if "ratio" in _ARGUMENTS[name]:
        pairs = zip(transform._log_ratio.tolist(), transform.ratio, strict=True)
        if any(abs(logarithm - math.log(ratio)) > 1e-6 for logarithm, ratio in pairs):
            raise Unknown(f"the ratio of {name} was changed after it was built")
    if len(getattr(transform, "_AUGMENTATION_SPACE", OPERATIONS)) != len(OPERATIONS):
        raise Unknown(f"{name} has other operations than the usual")
    if name == "RandomCrop" and transform.padding is not None:
        left, right, top, bottom = transform.padding
        given["padding"] = (left, top, right, bottom)
    if name == "RandomErasing" and transform.value is None:
        given["value"] = "random"
    return given


def _fills(part: Part, form: Form) -> dict[str, Any]:
    """v2 looks a fill up by the very type of what it fills, and gives masks the one for "others" too."""
    fills, types = part.transform._fill, sys.modules["torchvision.tv_tensors"]
    if form.dtype is None and any(getattr(key, "__module__", "").startswith("PIL.") for key in fills):
        raise Unknown(f"{part.name} has a fill for a class of Pillow's")
    image = form.dtype and (types.Image if form.wrapped else sys.modules["torch"].Tensor)
    others = plain(fills.get("others"))
    # torchvision fails on a mask in a policy, and with a fill for each channel.
    for_masks = None if part.name in _POLICIES or isinstance(others, tuple) else others
    return {"fill": plain(fills.get(image, others)) or 0, "mask_fill": _whole(fills.get(types.Mask, for_masks) or 0)}


def _whole(number: Any) -> Any:
    return int(number) if isinstance(number, float) and number.is_integer() else number

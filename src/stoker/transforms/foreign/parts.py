"""Taking another library's transform apart, and naming the parts that are that library's own."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from stoker.core.protocols import describe

_TORCHS, _TIMMS, _V2 = ("torchvision.transforms.", "torch.nn.modules."), "timm.data.", "torchvision.transforms.v2."
_METHODS = ("__call__", "forward", "transform", "get_params", "make_params", "_augmentation_space")
_CONTAINERS = ("RandomApply", "RandomChoice", "RandomOrder")
#: These give back the form that they got.
_RECOLOURING = (
    *("ColorJitter", "GaussianBlur", "GaussianNoise", "Grayscale", "JPEG", "Normalize", "RGB", "RandomAdjustSharpness"),
    *("RandomAutocontrast", "RandomChannelPermutation", "RandomEqualize", "RandomGrayscale", "RandomInvert"),
    *("RandomPhotometricDistort", "RandomPosterize", "RandomSolarize", "RandomErasing", "timm.RandomErasing"),
)
CONVERTING = (
    *("ConvertImageDtype", "PILToTensor", "ToDtype", "ToImage", "ToPILImage", "ToPureTensor", "ToTensor"),
    *("timm.MaybePILToTensor", "timm.MaybeToTensor", "timm.ToNumpy", "timm.ToTensor"),
)


class Unknown(Exception):
    """stoker has no step that is sure to do what a transform does. The message says why."""


class Part(NamedTuple):
    #: Its class's name, after "timm." for timm's. Empty for the user's own code, which may do anything.
    name: str
    transform: Any

    @property
    def is_v2(self) -> bool:
        return type(self.transform).__module__.startswith(_V2)

    def unknown(self) -> Unknown:
        return Unknown(f"stoker has no step for the transform {describe(self.transform)}")


def is_foreign(transform: object) -> bool:
    """Whether it is one of torchvision's or timm's transforms, a module of torch's, or of a subclass."""
    return callable(transform) and any(k.__module__.startswith((*_TORCHS, _TIMMS)) for k in type(transform).__mro__)


def parts_of(transforms: Iterable[Any]) -> Iterator[Part]:
    """Each transform, with those that a Compose or a classifier's preset runs in its place."""
    for transform in transforms:
        name = _name_of(transform)
        if name in ("Compose", "Sequential"):
            yield from parts_of(transform.transforms if name == "Compose" else transform)
        elif name == "ImageClassification":
            yield from parts_of(_preset(transform))
        elif name != "Identity":
            yield Part(name, transform)


def leaves(parts: Iterable[Part]) -> Iterator[Part]:
    """The parts, with those that one of them may run by chance in its place."""
    for part in parts:
        yield from leaves(parts_of(part.transform.transforms)) if part.name in _CONTAINERS else [part]


def move_no_pixel(parts: Iterable[Part]) -> bool:
    """Whether they are known to change only the colours and the form of an image."""
    return all(
        name in (*_RECOLOURING, *CONVERTING) and not isinstance(getattr(transform, "dtype", None), dict)
        for name, transform in leaves(parts)
    )


def plain(value: Any) -> Any:
    """An argument as something that hashes."""
    if isinstance(value, (list, tuple)):
        return tuple(map(plain, value))
    if isinstance(value, Enum):
        return value.value
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def _name_of(transform: Any) -> str:
    """A subclass has none, and nor has a transform with hooks or with a function of the user's, in it or its class."""
    module, name = type(transform).__module__, type(transform).__name__
    if not module.startswith((*_TORCHS, _TIMMS)):
        return ""
    own = getattr(transform, "__dict__", {})
    if name == "SanitizeBoundingBoxes":
        # stoker's step knows the objects' columns by their kinds.
        own = {key: value for key, value in own.items() if not key.endswith("labels_getter")}
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks") or any(map(callable, own.values())):
        return ""
    # A wrapper may borrow a function's name and module, but not its globals.
    scopes = (getattr(getattr(type(transform), method, None), "__globals__", None) for method in _METHODS)
    if "_AUGMENTATION_SPACE" in own or any(s and not s["__name__"].startswith((*_TORCHS, _TIMMS)) for s in scopes):
        return ""
    return f"timm.{name}" if module.startswith(_TIMMS) else name


def _preset(preset: Any) -> list[Any]:
    import torch
    from torchvision import transforms as v1

    return [
        v1.Resize(preset.resize_size, preset.interpolation, antialias=preset.antialias),
        v1.CenterCrop(preset.crop_size),
        v1.PILToTensor(),
        v1.ConvertImageDtype(torch.float32),
        v1.Normalize(preset.mean, preset.std),
    ]

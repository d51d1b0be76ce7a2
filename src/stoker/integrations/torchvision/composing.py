"""Running a `Compose` whose conversion, from `ToTensor` to `Normalize`, is one step.

Every attribute is read at every call, so edits take effect as they would. Subclasses and hooks are called as they are.
"""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch.nn.modules import module as modules

from stoker.integrations.libraries import is_theirs
from stoker.integrations.torchvision.converting import ARRAY, conversion_by, frozen, mode_of, mode_once_loaded
from stoker.integrations.torchvision.diverting import Fusing, function_at
from stoker.integrations.torchvision.moving import flipped, resized_crop


class _Known(NamedTuple):
    #: "holds" other transforms, "starts" a conversion, "follows" in one, or "moves" pixels.
    role: str
    settings: tuple[str, ...] = ()
    #: A shorter way to what it makes of a Pillow image.
    direct: Callable[[Any, Any], Any] | None = None


_V1, _V2, _TIMM = "torchvision.transforms.transforms", "torchvision.transforms.v2", "timm.data.transforms"
_FUNCTIONAL = "torchvision.transforms.functional"
_NORMALIZE = _Known("follows", ("mean", "std", "inplace"))
_MOVES = {
    "Resize": _Known("moves"),
    "CenterCrop": _Known("moves"),
    "RandomCrop": _Known("moves"),
    "RandomResizedCrop": _Known("moves", direct=resized_crop),
    "RandomHorizontalFlip": _Known("", direct=partial(flipped, Image.Transpose.FLIP_LEFT_RIGHT)),
    "RandomVerticalFlip": _Known("", direct=partial(flipped, Image.Transpose.FLIP_TOP_BOTTOM)),
}
_KNOWN = {
    (_V1, "Compose"): _Known("holds"),
    (_V1, "ToTensor"): _Known("starts"),
    (_V1, "PILToTensor"): _Known("starts"),
    (_V1, "ConvertImageDtype"): _Known("follows", ("dtype",)),
    (_V1, "Normalize"): _NORMALIZE,
    (_V2, "Compose"): _Known("holds"),
    (_V2, "ToTensor"): _Known("starts"),
    (_V2, "PILToTensor"): _Known("starts"),
    (_V2, "ToImage"): _Known("starts"),
    (_V2, "ToPureTensor"): _Known("follows"),
    (_V2, "ConvertImageDtype"): _Known("follows", ("dtype",)),
    (_V2, "ToDtype"): _Known("follows", ("dtype", "scale")),
    (_V2, "Normalize"): _NORMALIZE,
    (_TIMM, "MaybeToTensor"): _Known("starts"),
    (_TIMM, "MaybePILToTensor"): _Known("starts"),
    **{(module, name): known for module in (_V1, _V2) for name, known in _MOVES.items()},
}
_UNKNOWN = _Known("")
_METHODS = ("__call__", "forward", "transform", "check_inputs", "make_params", "get_params")
_OVERRIDES = frozenset({*_METHODS, "_transformed_types"})
_FUNCTIONS = {
    _FUNCTIONAL: "to_tensor pil_to_tensor convert_image_dtype normalize resized_crop crop resize hflip vflip",
    "torchvision.transforms._functional_tensor": "convert_image_dtype normalize",
    "torchvision.transforms._functional_pil": "crop resize hflip vflip",
    "torchvision.transforms.v2.functional": "to_image pil_to_tensor to_dtype normalize resized_crop horizontal_flip "
    "vertical_flip",
}
_LISTS = (list, tuple)
_MOST_CLASSES = 1024
#: The known classes that have been met, and the others.
_met: list[type] = []
STRANGERS: set[type] = set()


def call_steps(fusing: Fusing, transforms: Sequence[Any], value: Any) -> Any:
    has_hooks = modules._global_forward_hooks or modules._global_forward_pre_hooks
    steps, at = [(step, _UNKNOWN) for step in transforms] if has_hooks else _flattened(transforms, []), 0
    while at < len(steps):
        step, known = steps[at]
        mode = mode_once_loaded(value) if known.role == "starts" else known.direct and mode_of(value)
        if mode and _is_intact(fusing):
            count, result = _converted(fusing, steps[at:], value, mode) or (1, _directly(step, known, value, mode))
            if result is not None:
                value, at = result, at + count
                continue
        value, at = step(value), at + 1
    return value


def call_classification(fusing: Fusing, original: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """In place of the `forward` of a classifier's `weights.transforms()`."""
    if keywords or len(arguments) != 2:
        return original(*arguments, **keywords)
    preset, picture = arguments
    mode = mode_of(picture)
    numbers = (frozen(preset.mean), frozen(preset.std)) if mode and mode != ARRAY else (None,)
    if None in numbers or not _is_intact(fusing):
        return original(*arguments, **keywords)
    functional = sys.modules[_FUNCTIONAL]
    calls = [
        functional.pil_to_tensor,
        partial(functional.convert_image_dtype, dtype=torch.float32),
        partial(functional.normalize, mean=preset.mean, std=preset.std),
    ]
    value = functional.resize(picture, preset.resize_size, preset.interpolation, antialias=preset.antialias)
    value = functional.center_crop(value, preset.crop_size)
    if (mode := mode_once_loaded(value)) and (conversion := conversion_by(calls, (original, *numbers), mode)):
        return conversion(fusing, value, mode)
    for call in calls:
        value = call(value)
    return value


def _converted(fusing: Fusing, steps: list[tuple[Any, _Known]], value: Any, mode: str) -> tuple[int, Any] | None:
    """How many of the first steps make one conversion, and its result."""
    run, settings = _run_in(steps)
    conversion = conversion_by(run, settings, mode) if run else None
    if conversion is None:
        return None
    if len(run) < len(steps) and steps[len(run)][1].role == "moves" and mode != ARRAY:
        fusing.early = type(run[0]).__name__, type(steps[len(run)][0]).__name__
    return len(run), conversion(fusing, value, mode)


def _directly(step: Any, known: _Known, value: Any, mode: str) -> Any:
    is_usual = mode != ARRAY and _is_bare(step) and torch.get_default_dtype() == torch.float32
    return known.direct(step, value) if known.direct and is_usual else None


@lru_cache(maxsize=_MOST_CLASSES)
def _known(kind: type) -> _Known:
    place = _V2 if kind.__module__.startswith(_V2) else kind.__module__, kind.__name__
    if place not in _KNOWN or function_at(*place) is not kind:
        if len(STRANGERS) < _MOST_CLASSES:
            STRANGERS.add(kind)
        return _UNKNOWN
    if kind not in _met:
        _met.append(kind)
    return _KNOWN[place]


def _flattened(transforms: Sequence[Any], steps: list[tuple[Any, _Known]]) -> list[tuple[Any, _Known]]:
    for transform in transforms:
        known = _known(kind := type(transform))  # type: ignore[arg-type]
        if known.role == "holds" and _listed(transform) and _is_bare(transform) and _is_original(kind):
            _flattened(transform.transforms, steps)
        else:
            steps.append((transform, known))
    return steps


def _run_in(steps: list[tuple[Any, _Known]]) -> tuple[list[Any], tuple[Any, ...]]:
    """The first steps that make one conversion, and their settings."""
    run: list[Any] = []
    settings: list[Any] = []
    wrapped = False
    for step, known in steps:
        kind = type(step)
        # What v1 makes of a `tv_tensors.Image` depends on `set_return_type`.
        if known.role not in ("starts", "follows") or not _is_bare(step) or (wrapped and kind.__module__ == _V1):
            break
        own = [frozen(getattr(step, name, None)) for name in known.settings]
        if None in own:
            break
        run.append(step)
        settings += kind, *own
        wrapped = wrapped or kind.__name__ == "ToImage"
    return run, tuple(settings)


def _listed(compose: Any) -> Any:
    """A property, or a list that is a module, would have to be read as torchvision reads it."""
    transforms = compose.__dict__.get("transforms")
    return transforms if type(transforms) in _LISTS else None


def _is_bare(transform: Any) -> bool:
    """Whether nothing has been hung on this one transform."""
    own = vars(transform)
    hooks = own.get("_forward_hooks") or own.get("_forward_pre_hooks") or own.get("_compiled_call_impl")
    return not hooks and own.keys().isdisjoint(_OVERRIDES)


def _is_original(kind: type) -> bool:
    return all(is_theirs(method) for name in _METHODS if (method := getattr(kind, name, None)) is not None)


def _is_intact(fusing: Fusing) -> bool:
    """Whether the program has replaced none of the code that is being passed over."""
    if fusing.intact != len(_met):
        getters, originals = _code_of(len(_met))
        code = [get(owner) for get, owner in getters]
        if code != originals and all(is_theirs(function) for functions in code for function in functions):
            originals[:] = code
        fusing.intact = len(_met) if code == originals else None
    return fusing.intact is not None


@lru_cache(maxsize=1)
def _code_of(classes: int) -> tuple[list[tuple[Any, Any]], list[Any]]:
    """How to get the functions of the first so many known classes, and a list for what they were when last checked."""
    owners: list[tuple[Any, Any]] = [(sys.modules.get(at), names.split()) for at, names in _FUNCTIONS.items()]
    # With one name alone, `attrgetter` would give no tuple.
    owners += [(kind, ("__call__", *_METHODS)) for kind in _met[:classes]]
    found = [([name for name in names if hasattr(owner, name)], owner) for owner, names in owners]
    return [(attrgetter(*names), owner) for names, owner in found if names], []

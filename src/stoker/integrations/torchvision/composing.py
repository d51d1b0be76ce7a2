"""Running a `Compose` whose conversion, from `ToTensor` to `Normalize`, is one step.

Every attribute is read at every call, so edits take effect as they would. Subclasses and hooks are called as they are.
"""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.modules import module as modules

from stoker.integrations.torchvision.converting import conversion_by, is_convertible
from stoker.integrations.torchvision.diverting import Fusing, function_at, is_theirs


class _Known(NamedTuple):
    #: "holds" other transforms, "starts" a conversion, "follows" in one, or "moves" pixels.
    role: str
    settings: tuple[str, ...] = ()


_V1, _V2, _TIMM = "torchvision.transforms.transforms", "torchvision.transforms.v2", "timm.data.transforms"
_NORMALIZE = _Known("follows", ("mean", "std", "inplace"))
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
    **{
        (module, name): _Known("moves")
        for module in (_V1, _V2)
        for name in ("Resize", "RandomResizedCrop", "CenterCrop", "RandomCrop")
    },
}
_UNKNOWN = _Known("")
_METHODS = ("__call__", "forward", "transform", "check_inputs", "make_params")
_FUNCTIONS = {
    "torchvision.transforms.functional": ("to_tensor", "pil_to_tensor", "convert_image_dtype", "normalize"),
    "torchvision.transforms._functional_tensor": ("convert_image_dtype", "normalize"),
    "torchvision.transforms.v2.functional": ("to_image", "pil_to_tensor", "to_dtype", "normalize"),
}
_NUMBERS = frozenset({bool, int, float, np.float32, np.float64})
#: The known classes that have been met.
_met: list[type] = []


def call_compose(fusing: Fusing, original: Callable[..., Any], compose: Any, *inputs: Any) -> Any:
    if len(inputs) != 1 or not _is_listed(compose) or _has_global_hooks():
        return original(compose, *inputs)
    steps, value, at = _flattened(compose.transforms, []), inputs[0], 0
    while at < len(steps):
        step, known = steps[at]
        if known.role == "starts" and is_convertible(value) and _is_intact(fusing):
            run, settings = _run_in(steps[at:])
            if run and (conversion := conversion_by(run, settings, value.mode)):
                value, at = conversion(fusing, value), at + len(run)
                if at < len(steps) and steps[at][1].role == "moves":
                    fusing.early = type(step).__name__, type(steps[at][0]).__name__
                continue
        value, at = step(value), at + 1
    return value


@lru_cache(maxsize=1024)
def _known(kind: type) -> _Known:
    place = _V2 if kind.__module__.startswith(_V2) else kind.__module__, kind.__name__
    if place not in _KNOWN or function_at(*place) is not kind:
        return _UNKNOWN
    _met.append(kind)
    return _KNOWN[place]


def _flattened(transforms: Sequence[Any], steps: list[tuple[Any, _Known]]) -> list[tuple[Any, _Known]]:
    for transform in transforms:
        known = _known(kind := type(transform))  # type: ignore[arg-type]
        if known.role == "holds" and _is_listed(transform) and _is_bare(transform) and _is_original(kind):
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
        own = [_frozen(getattr(step, name, None)) for name in known.settings]
        if None in own:
            break
        run.append(step)
        settings += kind, *own
        wrapped = wrapped or kind.__name__ == "ToImage"
    return run, tuple(settings)


def _frozen(value: Any) -> Any:
    """A setting as a key, or None unless it is the same for all of a channel's pixels."""
    kind = type(value)
    if kind is tuple or kind is list:
        return tuple(value) if _NUMBERS.issuperset(map(type, value)) else None
    if kind is np.ndarray or (kind is torch.Tensor and not value.requires_grad and value.is_cpu):
        return (kind, value.dtype, value.ndim, *value.reshape(-1).tolist()) if value.ndim <= 1 else None
    return value if kind in _NUMBERS or kind is torch.dtype else None


def _is_listed(compose: Any) -> bool:
    transforms = vars(compose).get("transforms")
    return type(transforms) in (list, tuple) and bool(transforms) and not hasattr(type(compose), "transforms")


def _is_bare(transform: Any) -> bool:
    """Whether nothing has been hung on this one transform."""
    own = vars(transform)
    hooks = own.get("_forward_hooks") or own.get("_forward_pre_hooks") or own.get("_compiled_call_impl")
    return not hooks and own.keys().isdisjoint(_METHODS) and "_transformed_types" not in own


def _has_global_hooks() -> bool:
    return bool(modules._global_forward_hooks or modules._global_forward_pre_hooks)


def _is_original(kind: type) -> bool:
    return all(is_theirs(method) for name in _METHODS if (method := getattr(kind, name, None)) is not None)


def _is_intact(fusing: Fusing) -> bool:
    if fusing.intact != len(_met):
        functions = (function_at(at, name) for at, names in _FUNCTIONS.items() if at in sys.modules for name in names)
        intact = all(map(is_theirs, functions)) and all(map(_is_original, _met))
        fusing.intact = len(_met) if intact else None
    return fusing.intact is not None

"""`functional.normalize` without its copy of the image, and without making tensors of its numbers each time."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from stoker.integrations.libraries import is_theirs
from stoker.integrations.torchvision.converting import frozen, is_unwatched
from stoker.integrations.torchvision.diverting import Fusing, function_at


def call_normalize(fusing: Fusing, original: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    try:
        tensor, mean, std, inplace = _named(*arguments, **keywords)
    except TypeError:
        return original(*arguments, **keywords)
    is_usual = inplace is False and _is_planar(tensor) and type(mean) in (tuple, list) and type(std) in (tuple, list)
    numbers = _tensors(frozen(mean), frozen(std), len(tensor)) if is_usual and is_unwatched() else None
    if numbers is None or not is_theirs(function_at("torchvision.transforms._functional_tensor", "normalize")):
        return original(tensor, mean, std, inplace)
    out = torch.from_numpy(fusing.empty(tuple(tensor.shape), np.float32, True))
    return torch.sub(tensor, numbers[0], out=out).div_(numbers[1])


def _named(tensor: Any, mean: Any, std: Any, inplace: Any = False) -> tuple[Any, Any, Any, Any]:
    return tensor, mean, std, inplace


def _is_planar(tensor: Any) -> bool:
    if type(tensor) is not torch.Tensor or tensor.dtype != torch.float32 or tensor.layout is not torch.strided:
        return False
    if tensor.is_nested or tensor.ndim != 3 or not tensor.is_cpu or tensor.requires_grad:
        return False
    _, height, width = tensor.shape
    return height * width > 0 and tensor.stride() == (height * width, width, 1)


@lru_cache(maxsize=64)
def _tensors(mean: Any, std: Any, channels: int) -> list[torch.Tensor] | None:
    if mean is None or std is None or not {len(mean), len(std)} <= {1, channels}:
        return None
    numbers = [torch.tensor(values, dtype=torch.float32).view(-1, 1, 1) for values in (mean, std)]
    return numbers if numbers[1].all() else None

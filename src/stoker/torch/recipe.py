"""A dataset's whole transform as stoker's steps."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from stoker import transforms as T
from stoker.columns.action import NO_KEYS, Action, Step
from stoker.columns.kinds import Image
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, reason
from stoker.core.keys import key_of, keys_at
from stoker.core.values import Indices
from stoker.torch.recognising import Unsure
from stoker.torch.steps import built, flattened, picture_step, plain

_TO_FLOATS = T.Normalize()


class Recipe(NamedTuple):
    """Steps that end in what the transform gives: a tensor, which is a `tv_tensors.Image` if `wrapped`."""

    steps: tuple[Any, ...]
    wrapped: bool

    @property
    def actions(self) -> tuple[Action, ...]:
        return _actions(self.steps)

    def applied(self, pictures: Pending, seed: int, slots: Indices) -> Pending:
        """The pictures at these slots of a batch, with the steps added."""
        for number, action in enumerate(self.actions):
            keys = keys_at(key_of(seed, number), slots) if action.random else NO_KEYS
            pictures = action.run({"image": pictures}, keys)["image"]
        return pictures


def recipe_of(transform: Any) -> Recipe:
    sample = _Sample([])
    try:
        for name, part in flattened([] if transform is None else [transform]):
            sample.undergo(name, part)
        recipe = Recipe(tuple(sample.steps), sample.wrapped)
        _actions(recipe.steps)
    except (AttributeError, DataError, TypeError, ValueError) as error:
        raise Unsure(f"stoker's steps do not take the transform's arguments ({reason(error).rstrip('.')})") from None
    if sample.dtype is None:
        raise Unsure("the transform does not end in a tensor")
    return recipe


@dataclass
class _Sample:
    """What a picture has been through, and what it is by now. A `dtype` of None is a picture of Pillow's."""

    steps: list[Step]
    dtype: torch.dtype | None = None
    wrapped: bool = False

    def undergo(self, name: str, transform: Any) -> None:
        if name == "ImageClassification" and self.dtype is None:
            self.steps.append(built("Resize", plain(transform.resize_size), plain(transform.interpolation)))
            self.steps.append(built("CenterCrop", plain(transform.crop_size)))
            self._convert(torch.float32, True)
            self._normalize(transform)
        elif name == "ToTensor" and self.dtype is None:
            self._convert(torch.get_default_dtype(), True)
        elif name == "ToImage" or (name == "PILToTensor" and self.dtype is None):
            self.dtype, self.wrapped = self.dtype or torch.uint8, name == "ToImage"
        elif name == "ToPureTensor":
            self.wrapped = False
        elif name in ("ToDtype", "ConvertImageDtype") and self.dtype is not None:
            self._convert(transform.dtype, name == "ConvertImageDtype" or transform.scale)
        elif name == "Normalize" and self.dtype == torch.float32:
            self._normalize(transform)
        else:
            self.steps.append(picture_step(name, transform, self.dtype))

    def _convert(self, dtype: Any, scale: bool) -> None:
        if dtype == self.dtype:
            return
        if dtype != torch.float32:
            raise Unsure(f"the transform converts pictures to {dtype}")
        self.steps.append(_TO_FLOATS if scale else T.Normalize(scale=1))
        self.dtype = dtype

    def _normalize(self, transform: Any) -> None:
        step: Any = built("Normalize", plain(transform.mean), plain(transform.std))
        if self.steps[-1] is _TO_FLOATS:
            self.steps[-1] = step
        elif self.steps[-1] == T.Normalize(scale=1):
            self.steps[-1] = replace(step, scale=1)
        else:
            self.steps.append(step)


@lru_cache(maxsize=64)
def _actions(steps: tuple[Step, ...]) -> tuple[Action, ...]:
    schema, actions = Schema({"image": Image((None, None, 3), "uint8")}), []
    for step in steps:
        actions.append(step.bind(schema))
        schema = Schema(actions[-1].writes or {})
    return tuple(actions)

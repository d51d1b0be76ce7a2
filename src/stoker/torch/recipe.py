"""A dataset's whole transform as stoker's steps."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from stoker.columns.action import NO_KEYS, Action, Step
from stoker.columns.kinds import Image
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, reason
from stoker.core.keys import key_of, keys_at
from stoker.core.values import Indices
from stoker.torch.floats import Call, Floats, LateNormalize, as_to_tensor, by_class
from stoker.torch.recognising import Unsure
from stoker.torch.steps import built, flattened, picture_step, plain


class Recipe(NamedTuple):
    """Steps that end in what the transform gives: a tensor, which is a `tv_tensors.Image` if `wrapped`."""

    steps: tuple[Any, ...]
    wrapped: bool
    #: Those of the uint8 pictures that it takes: 3 for RGB, or 1 for Pillow's mode "L".
    channels: int = 3

    @property
    def actions(self) -> tuple[Action, ...]:
        return _actions(self.steps, self.channels)

    def applied(self, pictures: Pending, seed: int, slots: Indices) -> Pending:
        """The pictures at these slots of a batch, with the steps added."""
        for number, action in enumerate(self.actions):
            keys = keys_at(key_of(seed, number), slots) if action.random else NO_KEYS
            pictures = action.run({"image": pictures}, keys)["image"]
        return pictures


def recipe_of(transform: Any, channels: int = 3) -> Recipe:
    sample = _Sample([])
    try:
        for name, part in flattened([] if transform is None else [transform]):
            sample.undergo(name, part)
        recipe = Recipe(tuple(sample.steps), sample.wrapped, channels)
        _actions(recipe.steps, channels)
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
            from torchvision.transforms import ConvertImageDtype, Normalize

            self._convert(torch.float32, (by_class, (ConvertImageDtype, torch.float32)))
            self._normalize(Normalize, transform)
        elif name == "ToTensor" and self.dtype is None:
            self._convert(torch.get_default_dtype(), (as_to_tensor, ()))
        elif name == "ToImage" or (name == "PILToTensor" and self.dtype is None):
            self.dtype, self.wrapped = self.dtype or torch.uint8, name == "ToImage"
        elif name == "ToPureTensor":
            self.wrapped = False
        elif name in ("ToDtype", "ConvertImageDtype") and self.dtype is not None:
            scale = (transform.scale,) if name == "ToDtype" else ()
            self._convert(transform.dtype, (by_class, (type(transform), transform.dtype, *scale)))
        elif name == "Normalize" and self.dtype == torch.float32:
            self._normalize(type(transform), transform)
        else:
            self.steps.append(picture_step(name, transform, self.dtype))

    def _convert(self, dtype: Any, call: Call) -> None:
        if dtype == self.dtype:
            return
        if dtype != torch.float32:
            raise Unsure(f"the transform converts pictures to {dtype}")
        self.steps.append(Floats((call,)))
        self.dtype = dtype

    def _normalize(self, kind: type, transform: Any) -> None:
        numbers = plain(transform.mean), plain(transform.std)
        if isinstance(last := self.steps[-1], Floats):
            self.steps[-1] = Floats((*last.calls, (by_class, (kind, *numbers))))
        else:
            self.steps.append(LateNormalize(*numbers))


@lru_cache(maxsize=64)
def _actions(steps: tuple[Step, ...], channels: int) -> tuple[Action, ...]:
    schema, actions = Schema({"image": Image((None, None, channels), "uint8")}), []
    for step in steps:
        actions.append(step.bind(schema))
        schema = Schema(actions[-1].writes or {})
    return tuple(actions)

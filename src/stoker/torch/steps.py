"""The drop-in's own steps, which keep torchvision's very rounding and its use of the generators."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from stoker import transforms as T
from stoker.columns.action import Action
from stoker.columns.pending import Pending
from stoker.columns.records import Pad, Record
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, reason
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch
from stoker.torch.augments import Affine, Policy, Rotation
from stoker.transforms.colour.adjusting import PillowColorJitter
from stoker.transforms.foreign.known import ERASERS, TO_FLOATS, Form, is_levels
from stoker.transforms.foreign.parts import Part, plain
from stoker.transforms.geometry.base import Geometric
from stoker.transforms.geometry.moving import Size

#: A function of a tensor, and its further arguments.
Call = tuple[Callable[..., Any], tuple[Any, ...]]


@dataclass(frozen=True)
class RandomCropV2(T.RandomCrop):
    """v2's, which takes a number from torch's generator only for an axis that has room."""


@dataclass(frozen=True)
class TimmResizedCrop(T.RandomResizedCrop):
    """timm's, which draws from Python's generator and not from torch's."""


@dataclass(frozen=True)
class TimmErasing(T.RandomErasing):
    """timm's, which draws from Python's generator too."""


@dataclass(frozen=True)
class PillowApply(T.RandomApply):
    """On Pillow images, where the steps in it give torchvision's very pixels."""

    #: v1's RandomApply also applies them if the chance equals `p`.
    inclusive: bool = False
    __name__ = "RandomApply"


@dataclass(frozen=True)
class Margins(Geometric):
    """torchvision's Pad. It takes the arguments of a RandomCrop's padding."""

    crop: Any
    __name__ = "Pad"

    @classmethod
    def of(cls, part: Part) -> "Margins":
        pad = part.transform
        fills = pad._fill if part.is_v2 else {"others": pad.fill}
        if fills.keys() != {"others"} or not is_levels(fill := plain(fills["others"]) or 0):
            raise part.unknown()
        return _margins(plain(pad.padding), fill, pad.padding_mode)

    def _size_after(self, size: Size) -> Size:
        return None, None

    def draw(self, sizes: Array, keys: Keys) -> list[Record]:
        left, top, right, bottom = self.crop.padding or (0, 0, 0, 0)
        start, end = np.array([[[top], [left]], [[bottom], [right]]])
        return [Pad(sizes, start, end, self.crop.padding_mode, self.crop.fill)]


@lru_cache(maxsize=16)
def _margins(padding: Any, fill: Any, mode: str) -> Margins:
    return Margins(T.RandomCrop(1, padding, fill=fill, padding_mode=mode))


@dataclass(frozen=True)
class Floats:
    """Looks each uint8 pixel up in a table of what torchvision's own `calls` make of its level."""

    calls: tuple[Call, ...]
    __name__ = "Normalize"

    def bind(self, schema: Schema) -> Action:
        kind: Any = schema["image"]
        self.table(kind.shape[-1])

        def run(batch: Batch, keys: Keys) -> Batch:
            return {"image": Pending.around(batch["image"]).toned("Normalize", self._tone)}

        return Action(run, ("image",), {"image": replace(kind, dtype="float32")}, columnwise=True, deferred=True)

    @lru_cache(maxsize=64)  # noqa: B019
    def table(self, channels: int) -> Array:
        """Float32, shaped (channels, 256)."""
        levels = torch.from_numpy(np.tile(np.arange(256, dtype=np.uint8), (channels, 1, 1)))
        try:
            for function, arguments in self.calls:
                levels = function(levels, *arguments)
        except RuntimeError as error:
            raise DataError(reason(error)) from None
        if levels.shape != (channels, 1, 256):
            raise DataError(f"Normalize has values for {len(levels)} channels, but the image has {channels}.")
        return levels[:, 0].numpy()

    def _tone(self, dtype: np.dtype[Any], channels: int) -> tuple[Array, None]:
        return self.table(channels), None


@dataclass(frozen=True)
class LateNormalize:
    """Normalizes pixels that have been erased since they became floats, and so are in no table."""

    mean: Any
    std: Any
    __name__ = "Normalize"

    def bind(self, schema: Schema) -> Action:
        kind: Any = schema["image"]
        mean, std = (np.broadcast_to(np.float32(values), kind.shape[-1]) for values in (self.mean, self.std))
        if not std.all():
            raise DataError("a std is zero.")

        def edit(pictures: list[Array]) -> None:
            for picture in pictures:
                for plane, centre, spread in zip(np.moveaxis(picture, 2, 0), mean, std, strict=True):
                    plane -= centre
                    plane /= spread

        def run(batch: Batch, keys: Keys) -> Batch:
            return {"image": Pending.edited(batch["image"], "Normalize", edit)}

        return Action(run, ("image",), {"image": kind}, columnwise=True, deferred=True)


def variant_of(step: Any, part: Part, form: Form) -> Any:
    """The drop-in's own kind of this step if it has one, and else the step."""
    is_timms, is_pillow = part.name.startswith("timm."), form.dtype is None
    match step:
        case T.RandomCrop() if part.is_v2:
            return _rebuilt(step, RandomCropV2)
        case T.RandomResizedCrop() | T.RandomErasing() if is_timms:
            return _rebuilt(step, TimmErasing if part.name in ERASERS else TimmResizedCrop)
        case T.ColorJitter() if is_pillow:
            return _rebuilt(step, PillowColorJitter)
        case T.RandomApply() if is_pillow:
            return PillowApply(step.transforms, step.p, part.name == "RandomApply" and not part.is_v2)
        case T.RandomRotation() if is_pillow:
            return Rotation(step)
        case T.RandomAffine() if is_pillow:
            return Affine(step, len(part.transform.shear or ()) // 2)
        case T.AutoAugment() | T.RandAugment() | T.TrivialAugmentWide() if is_pillow:
            return Policy(step, type(part.transform), part.is_v2)
    return step


@lru_cache(maxsize=64)
def _rebuilt(step: Any, kind: type) -> Any:
    return kind(**{field.name: getattr(step, field.name) for field in fields(step)})


def call_of(part: Part) -> Call:
    """What does to a tensor of levels what this conversion or Normalize does."""
    if part.name in TO_FLOATS:
        return _as_to_tensor, ()
    names = {"Normalize": ("mean", "std"), "ToDtype": ("dtype", "scale")}.get(part.name, ("dtype",))
    return _by_class, (type(part.transform), *(plain(getattr(part.transform, name)) for name in names))


def _as_to_tensor(levels: torch.Tensor) -> torch.Tensor:
    from torchvision.transforms.functional import to_tensor

    return torch.as_tensor(to_tensor(levels.permute(1, 2, 0).numpy()))


def _by_class(levels: torch.Tensor, kind: type, *arguments: Any) -> torch.Tensor:
    """A transform of this class is built afresh, since the user's own may change while its table is kept."""
    return torch.as_tensor(kind(*arguments)(levels))
